//! Commands whose long part runs on another thread, on frozen values, while other clients go on.
//!
//! One that only reads took effect when it began. One that writes takes effect when it ends, so its
//! keys must not change meanwhile: writes that name them wait. If one changes all the same, by
//! expiry or by a script that did not declare it, the command is told so.

use std::time::Duration;

use ahash::HashMap;
use resp::{Reply, Requests};
use store::Key;

use super::keyspace::Version;
use super::workers::{Worker, Workers};
use super::{Engine, Host, Modes, Origin};
use crate::command::{Args, Context, Errand, Finish, Flags, KeyFlags, Leeway};
use crate::mail::{Call, ClientKey};
use crate::persistence::Round;
use crate::process::threads;

/// So many errands compute at once even on few cores, so that a long one does not hold up all others.
const LEAST_ROOM: usize = 4;

enum Phase {
    /// With the round of the log that must pass first.
    Queued(Errand, Round),
    Running(Worker),
    /// With the time that its work took.
    Done(Finish, Duration),
}

struct Underway {
    /// It goes on if its client leaves.
    client: Option<ClientKey>,
    request: Requests,
    call: Call,
    database: usize,
    writes: bool,
    is_remote: bool,
    /// Each key, with its version and whether it was there.
    locks: Vec<(Box<[u8]>, Version, bool)>,
    phase: Option<Phase>,
}

#[derive(Default)]
pub(super) struct Errands {
    underway: Vec<Underway>,
    workers: Workers,
    /// By key hash: how many errands hold it.
    locked: HashMap<u64, usize>,
    /// Writers that wait for a lock.
    pub parked: Vec<ClientKey>,
}

impl Errands {
    #[inline]
    pub fn has_locks(&self) -> bool {
        !self.locked.is_empty()
    }

    pub fn forget(&mut self, key: ClientKey) {
        self.parked.retain(|&other| other != key);
        for underway in self.underway.iter_mut().filter(|it| it.client == Some(key)) {
            underway.client = None;
            let is_pointless = !underway.writes && !underway.is_remote;
            if let Some(queued) =
                underway.phase.take_if(|it| is_pointless && matches!(it, Phase::Queued(..)))
            {
                let give_up: Finish = Box::new(move |cx, _| {
                    cx.keys.discard(queued);
                    Ok(())
                });
                underway.phase = Some(Phase::Done(give_up, Duration::ZERO));
            }
        }
    }

    /// Whether this request could change a locked key.
    pub fn obstructs(&self, args: Args<'_>) -> bool {
        let command = args.command();
        if command.key_specs.is_empty() && command.flags.contains(Flags::WRITE) {
            // A local errand can be run again. Overlapping ones would hold a flush up for ever.
            return self.underway.iter().any(|it| it.is_remote);
        }
        let keys = command.find_keys(*args).unwrap_or_default();
        keys.into_iter().any(|(index, _)| self.locked.contains_key(&args.key(index).hash))
    }
}

impl Engine {
    pub(super) fn begin_errand(&mut self, key: ClientKey, args: Args<'_>, errand: Errand) {
        let (client, keyspace) = (&self.clients[key], &mut self.executor.keyspace);
        let (database, is_remote) = (client.database as usize, errand.is_remote);
        let mut keys = args.command().find_keys(*args).unwrap_or_default();
        let writes = keys.iter().any(|(_, flags)| !flags.contains(KeyFlags::RO));
        // A caching client must not get a key's invalidation before the reply that it is about.
        keys.retain(|_| writes || client.modes.contains(Modes::TRACKING));
        let lock = |(index, _)| {
            let name: Key<'_> = args.key(index);
            *self.errands.locked.entry(name.hash).or_default() += 1;
            let exists = keyspace.in_database(database, |keys| keys.view(name).is_some());
            (name.bytes.into(), keyspace.watches.add(database, name.bytes), exists)
        };
        let (locks, mut request) = (keys.into_iter().map(lock).collect(), Requests::default());
        request.push(*args);
        let round = if is_remote { keyspace.unlogged.revealed } else { 0 };
        let phase = Some(Phase::Queued(errand, round));
        self.errands.underway.push(Underway {
            client: Some(key),
            request,
            call: args.call(),
            database,
            writes,
            is_remote,
            locks,
            phase,
        });
    }

    /// Starts the errands that can start, and finishes those that are done.
    pub(super) fn tend_errands(&mut self, host: &dyn Host) {
        let mut index = 0;
        while let Some(underway) = self.errands.underway.get_mut(index) {
            let must_wait = underway.writes && self.pause.is_some();
            let phase = match underway.phase.take().expect("it is put back") {
                Phase::Queued(errand, round)
                    if round <= self.holding.logged && self.has_room_for(&errand) =>
                {
                    self.start_errand(errand, host)
                }
                Phase::Running(worker) => match worker.result() {
                    Some((finish, took)) => {
                        self.errands.workers.take_back(worker);
                        Phase::Done(finish, took)
                    }
                    None => Phase::Running(worker),
                },
                phase => phase,
            };
            match phase {
                Phase::Done(finish, took) if !must_wait => {
                    let underway = self.errands.underway.remove(index);
                    self.finish_errand(underway, finish, took);
                }
                phase => {
                    self.errands.underway[index].phase = Some(phase);
                    index += 1;
                }
            }
        }
    }

    fn has_room_for(&self, errand: &Errand) -> bool {
        let computes =
            |it: &&Underway| !it.is_remote && matches!(it.phase, Some(Phase::Running(_)));
        let room = threads::spare_cores().max(LEAST_ROOM);
        errand.is_remote || self.errands.underway.iter().filter(computes).count() < room
    }

    fn start_errand(&mut self, Errand { work, .. }: Errand, host: &dyn Host) -> Phase {
        let (cpus, main) = (&self.executor.config.bio_cpulist, &host.shared().waker);
        match self.errands.workers.assign(work, cpus, main) {
            Ok(worker) => Phase::Running(worker),
            Err(error) => {
                let error = format!("ERR Cannot start a thread: {error}");
                Phase::Done(Box::new(move |_, _| Err(error.into())), Duration::ZERO)
            }
        }
    }

    fn finish_errand(
        &mut self,
        Underway { client, request, call, database, writes, locks, .. }: Underway,
        finish: Finish,
        took: Duration,
    ) {
        let (outer, args) = (self.act_for(client), Args::new(request.get(0), &call));
        self.executor.begin(database as u32);
        let (keyspace, mut is_intact) = (&mut self.executor.keyspace, true);
        for (name, version, existed) in &locks {
            let key = Key::new(name);
            is_intact &= keyspace.watches.version(database, name) == *version
                && keyspace.view(key).is_some() == *existed;
            keyspace.watches.remove(database, name);
            let holders = self.errands.locked.get_mut(&key.hash).expect("it was locked");
            *holders -= 1;
            if *holders == 0 {
                self.errands.locked.remove(&key.hash);
            }
        }
        // Another's writes come first in the stream of a server that has become its replica.
        let is_overruled = self.replication.is_replica() && writes;
        let written = locks.first().filter(|_| writes);
        let refusal = written.and_then(|(name, ..)| self.refusal_of_late_write(Key::new(name)));
        let refusal = refusal.or_else(|| self.role_refusal().filter(|_| is_overruled));
        let finish = |cx: &mut Context<'_>| refusal.map_or_else(|| finish(cx, is_intact), Err);

        let mut unwanted = Reply::default();
        client.inspect(|&key| self.clients.post(key, &mut self.outboxes));
        let reply = client.map_or(&mut unwanted, |key| {
            let reply = &mut self.outboxes[self.clients[key].io_loop].reply;
            reply.set_protocol(self.clients[key].protocol);
            reply
        });
        let clock = &self.executor.clock;
        let started = clock.ticks().saturating_sub(clock.ticks_in(took));
        self.executor.call_since(started, finish, args, reply, Leeway::None);
        self.executor.end();
        self.executor.notable.iter_mut().for_each(|notable| notable.is_sliced = true);
        self.announce_changes(client);
        if let Some(key) = client {
            self.record_if_notable(key, args, Origin::Client);
            self.track_reads(key, args);
            self.end_wait(key);
        }
        self.executor.notable = None;
        self.act_for(outer);
        self.serve_ready_keys();
        self.runnable.extend(self.errands.parked.drain(..));
        // It may hold the last reference to a large argument.
        self.executor.keyspace.discard((request, unwanted));
    }
}

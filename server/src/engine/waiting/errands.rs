//! Commands whose long part runs on another thread, on frozen values, while other clients go on.
//!
//! One that only reads took effect when it began. One that writes takes effect when it ends, so its
//! keys must not change meanwhile: writes that name them wait. If one changes all the same, by
//! expiry or by a script that did not declare it, the command is told so.

use std::time::Duration;

use resp::Reply;
use store::Key;

use super::locks::Locks;
use super::workers::{Worker, Workers};
use crate::command::{Args, Context, Errand, Error, Finish, Flags, KeptRequest, KeyFlags, Leeway};
use crate::engine::diagnosis::latency::Event;
use crate::engine::keyspace::Version;
use crate::engine::{Engine, Host, Modes, Origin};
use crate::mail::{Action, ClientKey};
use crate::persistence::Round;
use crate::process::threads;

/// So many errands compute at once even on few cores, so that a long one does not hold up all others.
const LEAST_ROOM: usize = 4;
/// After so many errands whose keys changed under them, a command runs on the main thread.
const MOST_ATTEMPTS: usize = 3;
/// The lock that remote errands hold against flushes and swaps. A local errand can be run again.
const EVERY_KEY: u64 = 0;

enum Phase {
    /// With the round of the log that must pass first.
    Queued(Errand, Round),
    Running(Worker),
    /// With the time that its work took.
    Done(Finish, Duration),
}

/// A key as it was when its errand began.
struct Seen {
    name: Box<[u8]>,
    version: Version,
    existed: bool,
}

struct Underway {
    /// Absent once it has been closed. Only a remote errand then still takes effect.
    client: Option<ClientKey>,
    request: KeptRequest,
    database: usize,
    writes: bool,
    is_remote: bool,
    attempt: usize,
    /// Of a write, or of a read that its client will cache.
    keys: Vec<Seen>,
    phase: Option<Phase>,
}

impl Underway {
    fn locks(&self) -> impl Iterator<Item = u64> {
        let keys = self.keys.iter().filter(|_| self.writes).map(|seen| Key::new(&seen.name).hash);
        keys.chain(self.is_remote.then_some(EVERY_KEY))
    }

    fn is_unwanted(&self) -> bool {
        self.client.is_none() && !self.is_remote
    }
}

#[derive(Default)]
pub(in crate::engine) struct Errands {
    underway: Vec<Underway>,
    workers: Workers,
    pub locks: Locks,
}

impl Errands {
    pub fn is_writing_for(&self, key: ClientKey) -> bool {
        self.underway.iter().any(|it| it.client == Some(key) && it.writes)
    }
}

/// The locks that could stand in the way of a request.
pub(in crate::engine) fn locks_for(args: Args<'_>) -> impl Iterator<Item = u64> {
    let command = args.command();
    let is_of_all = command.key_specs.is_empty() && command.flags.contains(Flags::WRITE);
    let keys = command.find_keys(*args).unwrap_or_default().into_iter();
    keys.map(move |(index, _)| args.key(index).hash).chain(is_of_all.then_some(EVERY_KEY))
}

impl Engine {
    pub(in crate::engine) fn begin_errand(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        errand: Errand,
    ) {
        let (client, keyspace) = (&self.clients[key], &mut self.executor.keyspace);
        let (database, is_remote) = (client.database as usize, errand.is_remote);
        let mut keys = args.command().find_keys(*args).unwrap_or_default();
        let writes = keys.iter().any(|(_, flags)| !flags.contains(KeyFlags::RO));
        keys.retain(|_| writes || client.modes.contains(Modes::TRACKING));
        let see = |(index, _)| {
            let name: Key<'_> = args.key(index);
            let existed = keyspace.in_database(database, |keys| keys.view(name).is_some());
            let version = keyspace.watches.add(database, name.bytes);
            Seen { name: name.bytes.into(), version, existed }
        };
        let keys = keys.into_iter().map(see).collect();
        let round = if is_remote { keyspace.unlogged.revealed } else { 0 };
        let underway = Underway {
            client: Some(key),
            request: KeptRequest::of(args),
            database,
            writes,
            is_remote,
            attempt: 1,
            keys,
            phase: Some(Phase::Queued(errand, round)),
        };
        underway.locks().for_each(|lock| self.errands.locks.take(lock));
        self.errands.underway.push(underway);
    }

    pub(in crate::engine) fn forget_errands_of(&mut self, key: ClientKey) {
        self.errands.locks.leave(key, &mut self.runnable);
        for underway in &mut self.errands.underway {
            underway.client.take_if(|client| *client == key);
        }
    }

    /// Starts the errands that can start, and finishes those that are done.
    pub(in crate::engine) fn tend_errands(&mut self, host: &dyn Host) {
        let mut index = 0;
        while let Some(underway) = self.errands.underway.get_mut(index) {
            let (must_wait, is_unwanted) =
                (underway.writes && self.pause.is_some(), underway.is_unwanted());
            let phase = match underway.phase.take().expect("it is put back") {
                Phase::Queued(errand, round)
                    if !is_unwanted
                        && round <= self.holding.logged
                        && self.has_room_for(&errand) =>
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
                Phase::Queued(..) | Phase::Done(..) if is_unwanted => {
                    let underway = self.errands.underway.remove(index);
                    self.let_go_of_keys(&underway);
                    self.executor.keyspace.discard((underway.request, phase));
                }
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

    /// Starts a step in the errand's database, and returns those of its keys that have changed.
    fn let_go_of_keys<'a>(&mut self, underway: &'a Underway) -> Vec<&'a [u8]> {
        self.executor.begin(underway.database as u32);
        underway.locks().for_each(|lock| self.errands.locks.give_back(lock, &mut self.runnable));
        let keyspace = &mut self.executor.keyspace;
        let changed = underway.keys.iter().filter(|Seen { name, version, existed }| {
            let is_same = keyspace.watches.version(underway.database, name) == *version
                && keyspace.view(Key::new(name)).is_some() == *existed;
            keyspace.watches.remove(underway.database, name);
            !is_same
        });
        changed.map(|seen| &*seen.name).collect()
    }

    /// What has come to stand in the way of a write since it was checked.
    fn refusal_at_end(
        &mut self,
        client: Option<ClientKey>,
        args: Args<'_>,
        first_key: &[u8],
    ) -> Option<Error> {
        let lacks_room = args.command().flags.contains(Flags::DENYOOM) && self.is_out_of_memory();
        (self.refusal_of_late_write(client, Key::new(first_key)))
            // Another's writes come first in the stream of a server that has become its replica.
            .or_else(|| self.role_refusal().filter(|_| self.replication.is_replica()))
            .or(lacks_room.then_some(Error::OUT_OF_MEMORY))
    }

    fn finish_errand(&mut self, underway: Underway, finish: Finish, took: Duration) {
        let Underway { client, writes, attempt, .. } = underway;
        let args = underway.request.args();
        let (outer, changed) = (self.act_for(client), self.let_go_of_keys(&underway));
        let written = underway.keys.first().filter(|_| writes);
        let refusal = written.and_then(|seen| self.refusal_at_end(client, args, &seen.name));
        let finish = |cx: &mut Context<'_>| match refusal {
            None => finish(cx, changed.is_empty() || !writes),
            Some(error) => {
                cx.keys.discard(finish);
                Err(error)
            }
        };
        let leeway = match client {
            None => Leeway::None,
            Some(_) if attempt < MOST_ATTEMPTS => Leeway::Full,
            Some(_) => Leeway::MayBlock,
        };

        let mut unwanted = Reply::default();
        client.inspect(|&key| self.clients.post(key, &mut self.outboxes));
        let reply = client.map_or(&mut unwanted, |key| {
            let reply = &mut self.outboxes[self.clients[key].io_loop].reply;
            reply.set_protocol(self.clients[key].protocol);
            reply
        });
        let (resumed, took) = (self.executor.clock.ticks(), self.executor.clock.ticks_in(took));
        let wait =
            self.executor.call_since(resumed.saturating_sub(took), finish, args, reply, leeway);
        self.executor.end();
        self.executor.notable.iter_mut().for_each(|notable| notable.is_sliced = true);
        let clock = &self.executor.clock;
        self.note_delay(Event::Command, clock.duration_of(clock.ticks() - resumed));
        self.announce_changes(client);
        match (client, wait) {
            (None, _) => self.executor.notable = None,
            (Some(key), Some(wait)) => {
                let others = self.errands.underway.len();
                if !self.begin_wait(key, args, *wait) {
                    self.disconnect(key, Action::Finish);
                }
                self.errands.underway[others..].iter_mut().for_each(|it| it.attempt += attempt);
            }
            (Some(key), None) => {
                self.record_if_notable(key, args, Origin::Client);
                self.track_reads(key, args);
                // It may have heard of these before the reply that it is about to cache.
                changed.iter().filter(|_| !writes).for_each(|name| self.invalidate_for(key, name));
                self.end_wait(key);
            }
        }
        self.act_for(outer);
        self.serve_ready_keys();
        // It may hold the last reference to a large argument.
        if args.size() + unwanted.weight() > resp::CHUNK_SIZE {
            self.executor.keyspace.discard((underway.request, unwanted));
        }
    }
}

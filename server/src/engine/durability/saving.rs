//! Runs one snapshot at a time, and paces its walk by how fast its thread writes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bitflags::bitflags;
use tracing::{info, warn};

use super::appending::AofState;
use crate::config::{CpuList, REDIS_VERSION};
use crate::engine::{Clock, Engine, Host, Targets};
use crate::mail::ClientKey;
use crate::persistence::aof::{Log, Rewrite};
use crate::persistence::disk::File;
use crate::persistence::{Contents, Position, Preamble, Snapshot};

/// Copies go to the snapshot thread in loads of this size.
const LOAD_BYTES: usize = 128 << 10;
/// Writers pause at this much, or at this share of the data if that is more.
const WRITER_LIMIT: usize = 8 << 20;
const WRITER_SHARE: usize = 25;
/// Writers also pause while this much waits for the log. Those that hang up do not wait for it.
const LOG_LIMIT: usize = 32 << 20;

bitflags! {
    /// What a snapshot is for. Of several that wait, the first goes first.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Purposes: u8 {
        const SYNC = 1;
        const SAVE = 1 << 1;
        const REWRITE = 1 << 2;
        /// The save that follows FLUSHALL. Redis does it at once, so no client is told of it.
        const QUIET_SAVE = 1 << 3;
    }
}

/// The record of one kind of snapshot.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub begun: u64,
    pub ended: u64,
    pub failures_in_a_row: u32,
    /// On the clock's uptime.
    pub last_start: Duration,
    pub last_duration: Option<Duration>,
}

struct Running {
    purpose: Purposes,
    snapshot: Snapshot,
    changes: u64,
    is_cancelled: bool,
}

#[derive(Default)]
pub struct Saving {
    pub wanted: Purposes,
    running: Option<Running>,
    pub saves: Tally,
    pub rewrites: Tally,
    syncs: Tally,
    /// The time since the epoch of the last good save, and the keyspace's changes at its cut.
    pub saved_at: Duration,
    pub saved_changes: u64,
    /// Writers that wait for the snapshot thread or the log; `None` while both keep up.
    pub(in crate::engine) parked: Option<Vec<ClientKey>>,
}

impl Saving {
    pub(in crate::engine) fn new(clock: &Clock) -> Self {
        Self { saved_at: clock.since_epoch(), ..Self::default() }
    }

    pub fn running(&self) -> Option<Purposes> {
        self.running.as_ref().filter(|it| !it.is_cancelled).map(|running| running.purpose)
    }

    /// The keys that the running snapshot has written, and all that it will.
    pub fn keys(&self) -> (usize, usize) {
        self.running.as_ref().map_or((0, 0), |it| (it.snapshot.keys_written(), it.snapshot.keys))
    }

    pub fn queued_bytes(&self) -> usize {
        self.running.as_ref().map_or(0, |running| running.snapshot.queued())
    }

    fn tally(&mut self, purpose: Purposes) -> &mut Tally {
        match purpose {
            Purposes::SYNC => &mut self.syncs,
            Purposes::REWRITE => &mut self.rewrites,
            _ => &mut self.saves,
        }
    }
}

pub(in crate::engine) type Job = Box<dyn FnOnce(Contents) -> io::Result<()> + Send>;

impl Engine {
    /// Makes the cut for the first snapshot that is wanted, if none runs. Call it between steps.
    pub fn start_wanted_snapshot(&mut self, host: &dyn Host) {
        let Some(purpose) = self.saving.wanted.iter().next() else { return };
        if self.saving.running.is_some()
            || self.executor.keyspace.is_capturing()
            || self.loading.is_some()
        {
            return;
        }
        let (job, cpus) = match purpose {
            Purposes::REWRITE => self.rewrite_job(host),
            Purposes::SYNC => (self.sync_job(host), self.executor.config.bgsave_cpulist.clone()),
            _ => {
                let save = self.saver();
                let job: Job = Box::new(move |contents| save(contents).map(drop));
                (job, self.executor.config.bgsave_cpulist.clone())
            }
        };
        self.saving.wanted -= purpose;
        if purpose == Purposes::SAVE {
            self.saving.wanted -= Purposes::QUIET_SAVE;
        }
        let tally = self.saving.tally(purpose);
        (tally.begun, tally.last_start) = (tally.begun + 1, self.executor.clock.uptime());
        let snapshot = Snapshot::start(self.preamble(purpose), &cpus, &host.shared().waker, job);
        let changes = self.executor.keyspace.changes();
        self.saving.running = Some(Running { purpose, snapshot, changes, is_cancelled: false });
        self.executor.keyspace.begin_capture();
        self.update_sync_policy();
    }

    /// What writes the dump, and gives back the file.
    pub(in crate::engine) fn saver(
        &mut self,
    ) -> impl FnOnce(Contents) -> io::Result<Arc<dyn File>> + use<> {
        self.submit_round();
        let config = &self.executor.config;
        let (dump, is_paced) = (self.storage.dump(config), config.rdb_save_incremental_fsync);
        let threads = self.appending.threads.as_ref().filter(|_| self.appending.is_whole());
        let aof = threads.map(|it| (self.storage.aof.clone(), it.log.clone(), it.run(Log::flush)));
        info!("Saving to {}", dump.path.display());
        move |contents: Contents| {
            let _turn = dump.wait_for_turn()?;
            let aof = aof.as_ref().map(|(folder, log, flushed)| {
                let _ = flushed.recv();
                (folder, &**log)
            });
            dump.save(aof, is_paced, |out| contents.write_rdb(out))
        }
    }

    fn rewrite_job(&mut self, host: &dyn Host) -> (Job, CpuList) {
        info!("Rewriting the AOF");
        let threads = self.log_threads(host).cloned();
        self.submit_round();
        self.executor.keyspace.effects.restart(Targets::AOF);
        let (config, folder, state) =
            (&self.executor.config, self.storage.aof.clone(), self.appending.state);
        let (is_rdb, keeps_history) = (config.aof_use_rdb_preamble, config.aof_disable_auto_gc);
        let (is_paced, has_log) = (config.aof_rewrite_incremental_fsync, state != AofState::Off);
        let dump = (!self.appending.is_whole()).then(|| self.storage.dump(config));
        let begun = self.storage.claim_aof(&folder).and_then(|claim| {
            let threads = threads?;
            let begin = move |log: &_| {
                Rewrite::begin(folder, has_log.then_some(log), is_rdb, keeps_history)
            };
            Ok((threads.run(begin), threads, claim))
        });
        let job = move |contents: Contents| {
            let (begun, threads, _claim) = begun?;
            let rewrite = begun.recv().map_err(io::Error::other)??;
            let outcome =
                rewrite.finish(has_log.then_some(&threads.log), dump.as_ref(), is_paced, |out| {
                    match is_rdb {
                        true => contents.write_rdb(out),
                        false => contents.write_commands(out),
                    }
                });
            // Rounds that waited for a sound file can now be counted as logged.
            threads.run(|_| {});
            outcome
        };
        (Box::new(job), config.aof_rewrite_cpulist.clone())
    }

    fn preamble(&mut self, purpose: Purposes) -> Preamble {
        let position = self.stream_position().filter(|_| purpose != Purposes::REWRITE);
        let (config, databases) = (&self.executor.config, self.executor.keyspace.databases());
        let libraries = self.library_sources();
        let for_libraries = (!libraries.is_empty()).then_some(rdb::FUNCTIONS_VERSION);
        let versions = databases.iter().map(rdb::lowest_version).chain(for_libraries);
        Preamble {
            options: rdb::WriteOptions {
                version: versions.max().expect("there is a database"),
                compress: config.rdbcompression,
                checksum: config.rdbchecksum,
            },
            aux: [
                ("redis-ver", REDIS_VERSION.into()),
                ("redis-bits", usize::BITS.to_string()),
                ("ctime", self.executor.clock.since_epoch().as_secs().to_string()),
                ("used-mem", self.used_memory().to_string()),
                ("aof-base", u8::from(purpose == Purposes::REWRITE).to_string()),
                ("ringkv-ver", env!("CARGO_PKG_VERSION").into()),
                // No two dumps look alike at their ends, even without a checksum.
                ("ringkv-dump-id", format!("{:016x}", fastrand::u64(..))),
            ]
            .into_iter()
            .chain(position.into_iter().flat_map(Position::aux))
            .collect(),
            libraries,
            sizes: databases.iter().map(|it| (it.len(), it.keys_with_deadline())).collect(),
            access: self.executor.keyspace.access.at(self.executor.clock.now()),
            delay_per_key: Duration::from_micros(config.rdb_key_save_delay.max(0) as u64),
        }
    }

    /// Whether a step of the walk could be taken now.
    pub(in crate::engine) fn can_walk(&self) -> bool {
        let is_wanted = self.saving.running().is_some();
        self.executor.keyspace.is_capturing()
            && (!is_wanted || self.saving.queued_bytes() < Snapshot::WALK_LIMIT)
    }

    /// Takes one step of the walk. Returns false if it cannot.
    pub(in crate::engine) fn step_walk(&mut self) -> bool {
        if !self.can_walk() {
            return false;
        }
        let last = self.executor.keyspace.step_capture();
        if let Some((load, running)) = last.zip(self.saving.running.as_ref()) {
            running.snapshot.send(load);
            running.snapshot.send_end();
        }
        self.send_copies();
        true
    }

    /// Passes on what the walk and the writers have copied, and has writers wait if too much does.
    pub(in crate::engine) fn send_copies(&mut self) {
        let mut is_behind = self.aof_backlog() > LOG_LIMIT && self.appending.failure.is_none();
        let (keyspace, saving) = (&mut self.executor.keyspace, &mut self.saving);
        let limit = WRITER_LIMIT.max(keyspace.footprint() / WRITER_SHARE);
        if let Some((load, running)) = keyspace.captured().zip(saving.running.as_ref()) {
            if load.cost() >= LOAD_BYTES {
                running.snapshot.send(std::mem::take(load));
            }
            is_behind |= running.snapshot.queued() > limit;
        }
        match is_behind {
            true => _ = saving.parked.get_or_insert_default(),
            false => self.runnable.extend(saving.parked.take().into_iter().flatten()),
        }
    }

    pub(in crate::engine) fn cancel_snapshot(&mut self, purposes: Purposes) {
        if let Some(running) =
            self.saving.running.as_mut().filter(|it| purposes.contains(it.purpose))
        {
            running.is_cancelled = true;
            running.snapshot.cancel();
            self.executor.keyspace.abandon_capture();
        }
    }

    /// Notes the end of a snapshot, and starts the next.
    pub(in crate::engine) fn tend_snapshot(&mut self, host: &dyn Host) {
        if let Some(outcome) = self.saving.running.as_ref().and_then(|it| it.snapshot.outcome()) {
            let running = self.saving.running.take().expect("it has an outcome");
            self.executor.keyspace.abandon_capture();
            self.conclude_snapshot(&running, outcome);
            self.update_sync_policy();
            self.conditions.recheck();
        }
        self.send_copies();
        self.start_wanted_snapshot(host);
    }

    fn conclude_snapshot(&mut self, running: &Running, outcome: io::Result<()>) {
        let (clock, tally) = (&self.executor.clock, self.saving.tally(running.purpose));
        let (is_rewrite, took) =
            (running.purpose == Purposes::REWRITE, clock.uptime() - tally.last_start);
        let what = match running.purpose {
            Purposes::SYNC => "snapshot for replicas",
            Purposes::REWRITE => "rewrite of the AOF",
            _ => "save",
        };
        (tally.ended, tally.last_duration) = (tally.ended + 1, Some(took));
        match outcome {
            _ if running.is_cancelled => info!("The {what} was cancelled"),
            Err(error) => {
                tally.failures_in_a_row += 1;
                warn!("The {what} failed: {error}");
            }
            Ok(()) => {
                tally.failures_in_a_row = 0;
                info!(
                    "The {what} is done: {} keys in {:.3} seconds",
                    running.snapshot.keys,
                    took.as_secs_f64()
                );
                if running.purpose.intersects(Purposes::SAVE | Purposes::QUIET_SAVE) {
                    (self.saving.saved_at, self.saving.saved_changes) =
                        (clock.since_epoch(), running.changes);
                } else if is_rewrite && self.appending.state == AofState::Starting {
                    self.appending.state = AofState::On;
                }
            }
        }
    }

    /// Takes a snapshot in place of any that runs, and answers nobody until it ends.
    pub fn snapshot_now(&mut self, purpose: Purposes, host: &dyn Host) -> bool {
        let mut later = std::mem::take(&mut self.saving.wanted);
        later |= self.saving.running().unwrap_or_default();
        self.cancel_snapshot(Purposes::all());
        self.saving.wanted = purpose;
        while !self.saving.wanted.is_empty() || self.saving.running.is_some() {
            self.executor.clock.advance();
            self.tend_snapshot(host);
            if !self.step_walk() && self.saving.running.is_some() {
                std::thread::park();
            }
        }
        self.saving.wanted = later - purpose;
        self.saving.tally(purpose).failures_in_a_row == 0
    }

    /// Whether a client would be told that a save is under way.
    pub fn is_saving(&self) -> bool {
        match self.saving.running() {
            None | Some(Purposes::QUIET_SAVE) => self.saving.wanted.contains(Purposes::SAVE),
            Some(purpose) => purpose != Purposes::REWRITE,
        }
    }
}

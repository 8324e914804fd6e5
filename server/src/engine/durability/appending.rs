//! The main thread's side of the AOF: hands rounds of effects to the log, and follows its progress.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use resp::Mark;

use super::saving::Purposes;
use crate::engine::{Engine, Host, Targets, Ticks};
use crate::mail::RETAINED_BYTES;
use crate::persistence::Round;
use crate::persistence::aof::{Log, LogThreads, Progress, RoundBytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AofState {
    #[default]
    Off,
    /// Turned on at run time; it promises nothing until its first rewrite ends.
    Starting,
    On,
}

/// The share of the last round's time for which the next may be kept open.
const GATHERING_SHARE: Ticks = 2;
const LONGEST_GATHERING: Duration = Duration::from_millis(5);

/// Under `always`, the clients that one sync has let go are given a moment to come back and share
/// the next. Otherwise they would settle into two groups that take turns, at half the rate.
struct Gathering {
    runs: usize,
    until: Ticks,
}

#[derive(Default)]
pub struct Appending {
    pub state: AofState,
    /// Started when first needed.
    pub(in crate::engine) threads: Option<LogThreads>,
    submitted: Round,
    submitted_at: Ticks,
    gathering: Option<Gathering>,
    synced: Round,
    /// The last round's effects. Their buffer is used again once the log has let go of it.
    effects: RoundBytes,
    submitted_bytes: usize,
    last_timestamp: u64,
    pub failure: Option<String>,
}

impl Appending {
    pub fn progress(&self) -> Option<&Progress> {
        self.threads.as_ref().map(|threads| &threads.log.progress)
    }

    #[inline]
    pub(in crate::engine) fn note_arrival(&mut self, runs: usize) {
        self.gathering.iter_mut().for_each(|it| it.runs = it.runs.saturating_sub(runs));
    }

    pub(in crate::engine) fn next_deadline(&self) -> Option<Ticks> {
        self.gathering.as_ref().map(|gathering| gathering.until)
    }

    pub(in crate::engine) fn is_broken(&self) -> bool {
        self.progress().is_some_and(|progress| progress.is_broken.load(Acquire))
    }

    /// Whether the files on disk hold every write that has been acknowledged.
    pub(in crate::engine) fn is_whole(&self) -> bool {
        self.state == AofState::On && !self.is_broken()
    }

    /// Whether the writes of this round would survive a power cut.
    pub fn has_synced(&self, round: Round) -> bool {
        self.is_whole() && round <= self.synced
    }
}

impl Engine {
    /// Returns the log, for the loader to open.
    pub(in crate::engine) fn start_log(&mut self, host: &dyn Host) -> io::Result<Arc<Log>> {
        let log = self.log_threads(host)?.log.clone();
        self.appending.state = AofState::On;
        self.update_sync_policy();
        Ok(log)
    }

    pub(in crate::engine) fn log_threads(&mut self, host: &dyn Host) -> io::Result<&LogThreads> {
        let threads = match self.appending.threads.take() {
            Some(threads) => threads,
            None => LogThreads::start(&self.executor.config.bio_cpulist, &host.shared().waker)?,
        };
        Ok(self.appending.threads.insert(threads))
    }

    /// Turns the AOF on or off, as `appendonly` says.
    pub fn follow_appendonly(&mut self, host: &dyn Host) -> io::Result<()> {
        match (self.executor.config.appendonly, self.appending.state) {
            _ if self.loading.is_some() => {}
            (true, AofState::Off) => {
                self.log_threads(host)?;
                self.restart_aof();
            }
            (false, AofState::Starting | AofState::On) => self.stop_aof(AofState::Off),
            _ => {}
        }
        self.update_sync_policy();
        Ok(())
    }

    /// For data that the AOF does not lead to: builds the AOF anew from memory.
    pub fn restart_aof(&mut self) {
        if self.executor.config.appendonly {
            self.stop_aof(AofState::Starting);
            self.saving.wanted |= Purposes::REWRITE;
        }
    }

    fn stop_aof(&mut self, state: AofState) {
        self.cancel_snapshot(Purposes::REWRITE);
        self.saving.wanted -= Purposes::REWRITE;
        self.submit_round();
        self.appending.threads.iter().for_each(|threads| drop(threads.run(Log::close)));
        self.appending.state = state;
        self.update_modes();
        self.conditions.recheck();
    }

    pub(in crate::engine) fn update_sync_policy(&self) {
        let config = &self.executor.config;
        let syncs = !(config.no_appendfsync_on_rewrite && self.saving.running().is_some());
        if let Some(threads) = &self.appending.threads {
            let asks = |policy| syncs && config.appendfsync == policy;
            threads.set_policy(asks("always"), asks("everysec"));
        }
    }

    /// Releases what the log has passed, and gives it the next round once it is idle.
    #[inline]
    pub(in crate::engine) fn pump_log(&mut self) {
        let Some(progress) = self.appending.progress() else { return };
        let (logged, synced) = (progress.logged.load(Acquire), progress.synced.load(Acquire));
        if progress.is_failing.load(Relaxed) != self.appending.failure.is_some() {
            self.appending.failure = progress.failure();
        }
        if std::mem::replace(&mut self.appending.synced, synced) != synced {
            self.conditions.recheck();
        }
        if logged > self.holding.logged {
            let runs = self.release_through(logged);
            self.send_copies();
            let (now, aof) = (self.executor.clock.ticks(), &mut self.appending);
            aof.gathering = (self.executor.config.appendfsync == "always").then(|| Gathering {
                runs,
                until: now
                    + ((now - aof.submitted_at) / GATHERING_SHARE)
                        .min(self.executor.clock.ticks_in(LONGEST_GATHERING)),
            });
        }
        let now = self.executor.clock.ticks();
        self.appending.gathering.take_if(|gathering| gathering.runs == 0 || gathering.until <= now);
        if logged >= self.appending.submitted && self.appending.gathering.is_none() {
            self.submit_round();
        }
    }

    /// Closes the open round, if anything has happened in it.
    pub(in crate::engine) fn submit_round(&mut self) {
        let (keyspace, aof) = (&mut self.executor.keyspace, &mut self.appending);
        let Some(threads) = &aof.threads else { return };
        // A long script may be half done. Its writes stay behind, and hold every reader.
        let is_in_step = keyspace.effects.is_in_step(Targets::AOF);
        if !keyspace.effects.has_any(Targets::AOF)
            && (is_in_step || !keyspace.unlogged.has_open_writes())
        {
            return;
        }
        if Arc::strong_count(&aof.effects) > 1 {
            aof.effects = Arc::default();
        }
        let effects = Arc::get_mut(&mut aof.effects).and_then(|it| it.get_mut().ok());
        let effects = effects.expect("it is not shared");
        effects.clear(RETAINED_BYTES);
        keyspace.effects.take(Targets::AOF, effects);
        let seconds = self.executor.clock.now() / 1000;
        if self.executor.config.aof_timestamp_enabled && aof.last_timestamp != seconds {
            aof.last_timestamp = seconds;
            effects.insert(Mark::default(), |out| out.raw(format!("#TS:{seconds}\r\n").as_bytes()));
        }
        aof.submitted_at = self.executor.clock.ticks();
        (aof.submitted, aof.submitted_bytes) = (keyspace.unlogged.submit(), effects.weight());
        match aof.submitted_bytes > 4 * RETAINED_BYTES {
            // The log thread frees a large one.
            true => threads.append(aof.submitted, std::mem::take(&mut aof.effects)),
            false => threads.append(aof.submitted, aof.effects.clone()),
        }
        if is_in_step {
            keyspace.unlogged.note_write_of_all();
        }
    }

    /// Waits until the finished steps are written and synced, or that has failed.
    pub(in crate::engine) fn flush_log(&mut self) -> bool {
        self.submit_round();
        let Some(threads) = &self.appending.threads else { return true };
        let flushed = threads.run(|log| {
            log.flush();
            log.sync();
            log.progress.failure().is_none()
        });
        let is_flushed = flushed.recv().unwrap_or(false);
        self.pump_log();
        is_flushed
    }

    /// Once this round is logged, every write so far is.
    pub(in crate::engine) fn last_round_with_writes(&self) -> Round {
        self.appending.submitted + u64::from(self.executor.keyspace.unlogged.has_open_writes())
    }

    /// The bytes of effects that wait for the log.
    pub fn aof_backlog(&self) -> usize {
        let is_submitted = self.appending.submitted > self.holding.logged;
        self.executor.keyspace.effects.bytes(Targets::AOF)
            + if is_submitted { self.appending.submitted_bytes } else { 0 }
    }
}

//! Work that no request asks for, done in short slices between batches.

use std::time::Duration;

use super::memory::client_limit;
use super::{Client, Clock, Engine, Host, Ticks};
use crate::engine::diagnosis::Samples;
use crate::engine::diagnosis::latency::Event;

/// The interval of expiry sweeps and of sampling.
const BEAT: Duration = Duration::from_millis(100);
const SHORTEST_SLICE: Duration = Duration::from_micros(100);
const LONGEST_SLICE: Duration = Duration::from_micros(500);
/// The time after which one client's run gives way to others.
const RUN_SHARE: Duration = Duration::from_micros(500);
const HTTP_WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Background {
    pub run_share: Ticks,
    next_beat: Ticks,
    /// When the last slice ended.
    last_slice: Ticks,
    /// Whether the keyspace's upkeep is unfinished.
    tidying: bool,
    next_http_warning: Ticks,
    samples: Samples,
}

impl Background {
    pub fn new(clock: &Clock) -> Self {
        Self {
            run_share: clock.ticks_in(RUN_SHARE),
            next_beat: 0,
            last_slice: clock.ticks(),
            tidying: false,
            next_http_warning: 0,
            samples: Samples::new(),
        }
    }

    pub fn may_warn_of_http(&mut self, clock: &Clock) -> bool {
        let is_due = clock.ticks() >= self.next_http_warning;
        if is_due {
            self.next_http_warning = clock.ticks() + clock.ticks_in(HTTP_WARNING_INTERVAL);
        }
        is_due
    }
}

impl Engine {
    /// How long the main thread may sleep if no batch comes.
    pub fn time_to_spare(&self) -> Duration {
        let is_loading = self.loading.as_ref().is_some_and(|loading| loading.is_behind);
        if self.has_sliced_work() || !self.runnable.is_empty() || is_loading {
            return Duration::ZERO;
        }
        let next = self.background.next_beat.min(self.waits.next_deadline().unwrap_or(Ticks::MAX));
        let next = next.min(self.conditions.next_deadline().unwrap_or(Ticks::MAX));
        let next = next.min(self.appending.next_deadline().unwrap_or(Ticks::MAX));
        let next =
            next.min(self.pause.as_ref().and_then(|pause| pause.until).unwrap_or(Ticks::MAX));
        let clock = &self.executor.clock;
        let spare = clock.duration_of(next.saturating_sub(clock.ticks()));
        let spare =
            spare.min(self.limit_of_clients().map_or(spare, |_| client_limit::LONGEST_SLEEP));
        spare.min(self.replication.wants_prompt_turn().unwrap_or(spare))
    }

    pub fn work_in_background(&mut self, host: &mut dyn Host) {
        self.executor.clock.advance();
        self.time_out_blocked_clients();
        if self
            .pause
            .as_ref()
            .and_then(|pause| pause.until)
            .is_some_and(|until| until <= self.executor.clock.ticks())
        {
            self.unpause();
        }
        let clock = &self.executor.clock;
        if clock.ticks() >= self.background.next_beat {
            self.background.next_beat = clock.ticks() + clock.ticks_in(BEAT);
            self.background.tidying = true;
            let memory = self.used_memory();
            self.background.samples.note_memory(memory, clock.since_epoch());
            self.sample_for_diagnosis(host);
            self.schedule_snapshots();
            self.check_replication();
            crate::net::kept::close_idle();
        }
        if let Err(error) = self.step_loading(host) {
            self.fail(error);
        }
        if std::mem::take(&mut self.executor.keyspace.was_emptied) {
            self.save_after_flush();
        }
        self.tend_replication(host);
        self.tend_cluster();
        self.tend_shutdown(host);
        if self.stopping {
            return;
        }
        self.tend_snapshot(host);
        self.watch_waste(host);
        if self.has_sliced_work() {
            self.run_slice();
        }
        self.note_excess();
        self.limit_clients();
        self.pump_log();
        self.check_conditions();
        self.tend_errands(host);
        self.background.last_slice = self.executor.clock.ticks();
        self.work_through_batch(host);
    }

    fn has_sliced_work(&self) -> bool {
        self.background.tidying
            || self.waits.has_jobs()
            || self.can_walk()
            || (self.pause.is_none()
                && self.cluster.as_ref().is_some_and(|node| node.has_keys_to_drop()))
            || self.should_evict()
            || self.executor.defrag.has_work()
    }

    /// A slice lasts as long as the batches before it did, so that upkeep keeps pace with them.
    fn run_slice(&mut self) {
        let clock = &self.executor.clock;
        let length = (clock.ticks() - self.background.last_slice)
            .clamp(clock.ticks_in(SHORTEST_SLICE), clock.ticks_in(LONGEST_SLICE));
        let end = clock.ticks() + length;
        while self.executor.clock.ticks() < end {
            if self.background.tidying {
                self.executor.keyspace.set_time(self.executor.clock.now());
                let limit = self.executor.config.tracking_table_max_keys;
                let trimmed = self.tracking.trim(&mut self.clients, limit, &mut self.executor.rng);
                self.background.tidying = trimmed || self.executor.keyspace.tidy();
                self.announce_changes(None);
                self.note_delay_since_reading(Event::ExpireCycle);
            }
            let stepped = self.step_job()
                | self.step_walk()
                | self.drop_abandoned_keys()
                | self.step_eviction()
                | self.executor.step_defrag();
            if self.executor.keyspace.has_ready_keys() {
                self.serve_ready_keys();
            }
            self.note_delay_since_reading(Event::BackgroundSlice);
            if !stepped && !self.background.tidying {
                break;
            }
        }
    }

    pub fn samples(&mut self) -> &mut Samples {
        &mut self.background.samples
    }

    /// What `maxmemory` limits: the data, the clients' fixed state, and what the start took.
    #[inline]
    pub fn used_memory(&self) -> usize {
        let clients = self.clients.count() * size_of::<Client>();
        self.background.samples.startup_memory + self.executor.keyspace.footprint() + clients
    }
}

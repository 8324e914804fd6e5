//! Feeds the slow log, the latency monitor and HOTKEYS.
//!
//! They share one comparison per command: the executor sets a command aside as [`Notable`] if it
//! took long enough to interest any of them.

mod buffers;
mod histogram;
pub mod hotkeys;
pub mod latency;
mod load;
mod samples;
pub mod slowlog;

pub use buffers::BufferPeaks;
pub use histogram::{Distribution, Histogram};
use load::ThreadLoad;
pub use samples::{Sample, Samples};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Engine, Host, Modes, Origin, Stats, Ticks};
use crate::command::{Args, Flags};
use crate::mail::{ClientKey, Peer};
use hotkeys::{Moment, Survey};
use latency::{Event, Latency, Spike};
use slowlog::{SlowEntry, Slowlog};

/// Higher than any duration, and still safe to add to a reading.
pub(super) const NEVER: Ticks = Ticks::MAX / 2;

pub(super) struct Notable {
    pub ticks: Ticks,
    pub reply_bytes: usize,
    /// It ran in slices or on another thread, and held up no other client.
    pub is_sliced: bool,
}

#[derive(Default)]
pub struct Diagnosis {
    pub slowlog: Slowlog,
    pub latency: Latency,
    pub hotkeys: Option<Survey>,
    pub load: ThreadLoad,
    pub buffers: BufferPeaks,
}

impl Diagnosis {
    pub fn running_survey(&mut self) -> Option<&mut Survey> {
        self.hotkeys.as_mut().filter(|survey| survey.end.is_none())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Ready,
    Loading,
    /// A replica that refuses reads while its link is down.
    Stale,
    Stopping,
}

impl Engine {
    pub fn health(&self) -> Health {
        match () {
            () if self.stopping || self.is_draining() => Health::Stopping,
            () if self.lacks_data() => Health::Loading,
            () if self.is_stale() => Health::Stale,
            () => Health::Ready,
        }
    }

    /// Call it when a directive changes, or HOTKEYS starts or stops.
    pub fn tune_diagnosis(&mut self) {
        let executor = &mut self.executor;
        let (config, clock) = (&executor.config, &executor.clock);
        let thresholds = [
            u64::try_from(config.slowlog_log_slower_than).ok().map(Duration::from_micros),
            Some(Duration::from_millis(config.latency_monitor_threshold))
                .filter(|it| !it.is_zero()),
            self.diagnosis.running_survey().map(|_| Duration::ZERO),
        ];
        let lowest = thresholds.into_iter().flatten().min();
        executor.notable_from = lowest.map_or(NEVER, |duration| clock.ticks_in(duration));
        executor.stats.track_latency(config.latency_tracking);
    }

    pub fn reset_stats(&mut self) {
        self.executor.stats = Stats::new(self.registry);
        self.tune_diagnosis();
    }

    pub fn stop_survey(&mut self) -> bool {
        let Some(survey) = self.diagnosis.running_survey() else { return false };
        survey.end = Some(Moment::at(self.executor.clock.since_epoch()));
        self.tune_diagnosis();
        true
    }

    /// Call it after each command, or after the last of a stretch.
    #[inline(always)]
    pub(super) fn record_if_notable(&mut self, key: ClientKey, args: Args<'_>, origin: Origin) {
        if self.executor.notable.is_some() {
            self.record_notable(key, args, origin);
        }
    }

    #[cold]
    fn record_notable(&mut self, key: ClientKey, args: Args<'_>, origin: Origin) {
        let Some(notable) = self.executor.notable.take() else { return };
        if self.loading.is_some() && self.clients[key].modes.contains(Modes::REPLAYING) {
            return;
        }
        let (command, duration) = (args.command(), self.executor.clock.duration_of(notable.ticks));
        if !notable.is_sliced {
            let is_fast = command.flags.contains(Flags::FAST);
            self.note_delay(if is_fast { Event::FastCommand } else { Event::Command }, duration);
        }
        // EXEC is accounted for by its commands, and a script's calls by the script.
        if !command.flags.contains(Flags::SKIP_SLOWLOG) {
            let threshold = u128::try_from(self.executor.config.slowlog_log_slower_than);
            if threshold.is_ok_and(|micros| duration.as_micros() >= micros)
                && self.executor.config.slowlog_max_len > 0
            {
                self.log_slow(key, args, duration);
            }
            if let Some(survey) = self.diagnosis.running_survey()
                && origin != Origin::Script
                && command.name != "hotkeys|start"
            {
                let start = self.executor.clock.ticks();
                survey.add(args, notable.ticks, notable.reply_bytes);
                self.executor.clock.advance();
                survey.overhead += self.executor.clock.ticks() - start;
                return;
            }
        }
        // So that the next command is not charged for this.
        self.executor.clock.advance();
    }

    fn log_slow(&mut self, key: ClientKey, args: Args<'_>, duration: Duration) {
        let (client, config) = (&self.clients[key], &self.executor.config);
        let address = match client.peer {
            Peer::Tcp { remote, .. } => remote.to_string(),
            Peer::Unix => format!("{}:0", config.unixsocket.clone().unwrap_or_default().display()),
        };
        let (time, words) = (self.executor.clock.since_epoch(), slowlog::abridged(args, config));
        let client_name = client.labels.name.clone();
        let entry = SlowEntry { id: 0, time, duration, words, address, client_name };
        self.diagnosis.slowlog.add(entry, config);
        self.executor.stats.commands[args.command().id].slow.add(duration);
    }

    /// For background work that began at the clock's last reading.
    #[inline]
    pub(super) fn note_delay_since_reading(&mut self, event: Event) {
        let start = self.executor.clock.ticks();
        self.executor.clock.advance();
        if self.executor.config.latency_monitor_threshold != 0 {
            let clock = &self.executor.clock;
            self.note_delay(event, clock.duration_of(clock.ticks() - start));
        }
    }

    pub(super) fn note_delay(&mut self, event: Event, duration: Duration) {
        let millis = duration.as_millis() as u64;
        if (1..=millis).contains(&self.executor.config.latency_monitor_threshold) {
            let unix_seconds = self.executor.clock.since_epoch().as_secs();
            self.diagnosis.latency.add(event, Spike { unix_seconds, millis });
        }
    }

    /// The part of the engine's regular beat.
    pub(super) fn sample_for_diagnosis(&mut self, host: &dyn Host) {
        let (uptime, now) = (self.executor.clock.uptime(), self.executor.clock.since_epoch());
        let sample = Sample::of(self, &host.shared().traffic);
        self.samples().add(sample);
        self.diagnosis.load.sample(uptime, host.shared());
        self.diagnosis.buffers.sample(uptime, &self.clients);
        if self.diagnosis.running_survey().is_some_and(|survey| survey.is_overdue(now)) {
            self.stop_survey();
        }
        if let Some(log) = self.appending.progress() {
            let [write, sync] = [&log.slowest_write_micros, &log.slowest_sync_micros]
                .map(|micros| Duration::from_micros(micros.swap(0, Relaxed)));
            let is_awaited = self.executor.config.appendfsync == "always";
            self.note_delay(Event::AofWrite, write);
            self.note_delay(if is_awaited { Event::AofFsyncAlways } else { Event::AofFsync }, sync);
        }
    }
}

//! What the engine counts.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Ticks;
use crate::command::{Command, Error, Registry};
use crate::engine::diagnosis::Histogram;

/// Scripts can invent error codes, so only this many are told apart.
const ERROR_CODES: usize = 128;

#[derive(Clone, Default)]
pub struct CommandStats {
    pub calls: u64,
    pub ticks: Ticks,
    pub histogram: Option<Box<Histogram>>,
    pub rejected: u64,
    pub failed: u64,
    pub slow: SlowCalls,
}

/// The calls that entered the slow log.
#[derive(Clone, Copy, Default)]
pub struct SlowCalls {
    pub count: u64,
    pub sum_millis: f64,
    pub max_millis: f64,
}

impl SlowCalls {
    pub(super) fn add(&mut self, duration: Duration) {
        let millis = duration.as_secs_f64() * 1e3;
        *self = self.with(Self { count: 1, sum_millis: millis, max_millis: millis });
    }

    fn with(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum_millis: self.sum_millis + other.sum_millis,
            max_millis: self.max_millis.max(other.max_millis),
        }
    }
}

/// What an I/O loop has handed to the engine.
#[derive(Clone, Copy, Default)]
pub struct BatchCounts {
    pub batches: u64,
    pub runs: u64,
    pub requests: u64,
}

impl BatchCounts {
    fn with(self, other: Self) -> Self {
        Self {
            batches: self.batches + other.batches,
            runs: self.runs + other.runs,
            requests: self.requests + other.requests,
        }
    }
}

#[derive(Default)]
pub struct Stats {
    /// By command id.
    pub commands: Vec<CommandStats>,
    tracks_latency: bool,
    /// By I/O loop.
    intake: Vec<BatchCounts>,
    pub errors: BTreeMap<Vec<u8>, u64>,
    pub error_replies: u64,
    pub evicted_scripts: u64,
    pub connections_received: u64,
    pub connections_rejected: u64,
    pub evicted_clients: u64,
}

impl Stats {
    pub fn new(registry: &Registry) -> Self {
        Self { commands: vec![CommandStats::default(); registry.id_limit()], ..Self::default() }
    }

    pub fn commands_processed(&self) -> u64 {
        self.commands.iter().map(|command| command.calls).sum()
    }

    #[inline(always)]
    pub(super) fn count_call(&mut self, command: &Command, ticks: Ticks) {
        let stats = &mut self.commands[command.id];
        stats.calls += 1;
        stats.ticks += ticks;
        match &mut stats.histogram {
            Some(histogram) => histogram.record(ticks),
            empty if self.tracks_latency => *empty = Some(Histogram::starting_with(ticks)),
            None => {}
        }
    }

    pub(super) fn track_latency(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.tracks_latency, is_on) && !is_on {
            self.commands.iter_mut().for_each(|command| command.histogram = None);
        }
    }

    pub fn slow_calls(&self) -> SlowCalls {
        self.commands.iter().fold(SlowCalls::default(), |sum, command| sum.with(command.slow))
    }

    #[inline]
    pub(super) fn count_batch(&mut self, io_loop: usize, runs: usize, requests: usize) {
        if self.intake.len() <= io_loop {
            self.intake.resize(io_loop + 1, BatchCounts::default());
        }
        let batch = BatchCounts { batches: 1, runs: runs as u64, requests: requests as u64 };
        self.intake[io_loop] = self.intake[io_loop].with(batch);
    }

    pub fn intake(&self, io_loop: usize) -> BatchCounts {
        self.intake.get(io_loop).copied().unwrap_or_default()
    }

    pub fn total_intake(&self) -> BatchCounts {
        self.intake.iter().copied().fold(BatchCounts::default(), BatchCounts::with)
    }

    pub(super) fn count_failure(&mut self, command: &Command, error: &Error) {
        self.commands[command.id].failed += 1;
        self.count_error(error);
    }

    pub fn count_rejection(&mut self, command: Option<&Command>, error: &Error) {
        if let Some(command) = command {
            self.commands[command.id].rejected += 1;
        }
        self.count_error(error);
    }

    pub fn count_error(&mut self, error: &Error) {
        self.error_replies += 1;
        if let Some(count) = self.errors.get_mut(error.code()) {
            *count += 1;
        } else if self.errors.len() < ERROR_CODES {
            self.errors.insert(error.code().into(), 1);
        }
    }
}

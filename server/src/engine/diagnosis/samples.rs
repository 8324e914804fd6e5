//! Figures that need regular sampling: recent rates, and the peak of memory.

use std::collections::VecDeque;
use std::time::Duration;

use crate::engine::Engine;
use crate::net::Traffic;
use crate::process::allocator;

/// Rates are averaged over this many samples.
const WINDOW: usize = 16;

/// The counters whose rates INFO gives.
#[derive(Clone, Copy)]
pub struct Sample {
    uptime: Duration,
    pub commands: u64,
    /// With those of replication.
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub replication_in: u64,
    pub replication_out: u64,
}

impl Sample {
    pub fn of(engine: &Engine, traffic: &[Traffic]) -> Self {
        let replication = engine.replication.counts;
        let from_clients: u64 = traffic.iter().map(|traffic| traffic.bytes_in.get()).sum();
        Self {
            uptime: engine.executor.clock.uptime(),
            commands: engine.executor.stats.commands_processed(),
            // Replicas are served by the I/O loops, but a primary is read by a thread of its own.
            bytes_in: from_clients + replication.bytes_in,
            bytes_out: traffic.iter().map(|traffic| traffic.bytes_out.get()).sum(),
            replication_in: replication.bytes_in,
            replication_out: replication.bytes_out,
        }
    }
}

pub struct Samples {
    recent: VecDeque<Sample>,
    pub startup_memory: usize,
    pub peak_memory: usize,
    /// Since the epoch.
    pub peak_time: Duration,
    /// Random, and new at each start.
    pub run_id: String,
}

impl Samples {
    pub(crate) fn new() -> Self {
        Self {
            recent: VecDeque::new(),
            startup_memory: allocator::usage().map_or(0, |usage| usage.allocated),
            peak_memory: 0,
            peak_time: Duration::ZERO,
            run_id: std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect(),
        }
    }

    pub fn reset(&mut self) {
        self.recent.clear();
    }

    pub fn note_memory(&mut self, memory: usize, since_epoch: Duration) {
        if memory > self.peak_memory {
            (self.peak_memory, self.peak_time) = (memory, since_epoch);
        }
    }

    pub fn add(&mut self, sample: Sample) {
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(sample);
    }

    pub fn per_second(&self, counter: impl Fn(&Sample) -> u64) -> f64 {
        match (self.recent.front(), self.recent.back()) {
            (Some(first), Some(last)) if last.uptime > first.uptime => {
                let seconds = (last.uptime - first.uptime).as_secs_f64();
                counter(last).saturating_sub(counter(first)) as f64 / seconds
            }
            _ => 0.0,
        }
    }
}

//! How busy each thread has lately been.

use std::collections::VecDeque;
use std::time::Duration;

use nix::unistd::{Pid, gettid};

use crate::net::Shared;
use crate::process::thread_cpu_time;

/// Busy shares are averaged over this many samples.
const WINDOW: usize = 21;

/// The CPU time of the main thread and each I/O thread. They sleep when idle, so it is all work.
#[derive(Default)]
pub struct ThreadLoad(VecDeque<(Duration, Vec<Duration>)>);

impl ThreadLoad {
    pub fn sample(&mut self, uptime: Duration, shared: &Shared) {
        let others = shared.traffic.iter().filter(|_| !shared.is_inline());
        let ids = others.map(|traffic| Pid::from_raw(traffic.thread_id.get() as i32));
        let times = std::iter::once(gettid()).chain(ids).map(thread_cpu_time).collect();
        if self.0.len() == WINDOW {
            self.0.pop_front();
        }
        self.0.push_back((uptime, times));
    }

    pub fn busy_share(&self, thread: usize) -> f64 {
        match (self.0.front(), self.0.back()) {
            (Some((start, before)), Some((end, after))) if end > start => after[thread]
                .saturating_sub(before[thread])
                .div_duration_f64(*end - *start)
                .min(1.0),
            _ => 0.0,
        }
    }

    pub fn cpu_time(&self, thread: usize) -> Duration {
        self.0.back().map_or(Duration::ZERO, |(_, times)| times[thread])
    }
}

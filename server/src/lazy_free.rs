//! The thread that drops large values, so that no client waits for that.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};

use store::Garbage;

use crate::observe::Total;
use crate::process::{CpuList, threads};

#[derive(Default)]
struct Counts {
    received: AtomicU64,
    freed: Total,
}

/// The queue has no limit of its own: it holds only memory that was live a moment ago, and freeing
/// is faster than building.
#[derive(Clone)]
pub struct LazyFree {
    queue: Sender<Garbage>,
    counts: Arc<Counts>,
}

impl LazyFree {
    pub fn start(cpus: &CpuList) -> io::Result<Self> {
        let (queue, garbage) = channel::<Garbage>();
        let counts = Arc::<Counts>::default();
        let shared = counts.clone();
        threads::spawn("lazy-free", cpus, move || {
            for item in garbage {
                drop(item);
                shared.freed.add(1);
            }
        })?;
        Ok(Self { queue, counts })
    }

    pub fn discard(&self, garbage: Garbage) {
        self.counts.received.fetch_add(1, Relaxed);
        self.queue.send(garbage).expect("the thread lives as long as a sender does");
    }

    pub fn freed(&self) -> u64 {
        self.counts.freed.get()
    }

    pub fn reset_count(&self) {
        self.counts.freed.reset();
    }

    pub fn pending(&self) -> u64 {
        self.counts.received.load(Relaxed).saturating_sub(self.counts.freed.counter.get())
    }
}

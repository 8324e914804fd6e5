//! The thread that drops large values, so that no client waits for that.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};

use store::{Database, Garbage};

use crate::config::CpuList;
use crate::counter::Total;
use crate::process::threads;

enum Chore {
    Drop(Garbage),
    Run(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
struct Counts {
    received: AtomicU64,
    freed: Total,
}

/// INFO counts each key of a flushed database.
fn objects_in(garbage: &Garbage) -> usize {
    garbage.downcast_ref().map_or(1, Database::len)
}

/// The queue has no limit of its own: it holds only memory that was live a moment ago, and freeing
/// is faster than building.
#[derive(Clone)]
pub struct LazyFree {
    queue: Sender<Chore>,
    counts: Arc<Counts>,
}

impl LazyFree {
    pub fn start(cpus: &CpuList) -> io::Result<Self> {
        let (queue, chores) = channel();
        let counts = Arc::<Counts>::default();
        let shared = counts.clone();
        threads::spawn("lazy-free", cpus, move || {
            for chore in chores {
                match chore {
                    Chore::Drop(garbage) => {
                        let objects = objects_in(&garbage);
                        drop(garbage);
                        shared.freed.add(objects);
                    }
                    Chore::Run(work) => work(),
                }
            }
        })?;
        Ok(Self { queue, counts })
    }

    pub fn discard(&self, garbage: Garbage) {
        self.counts.received.fetch_add(objects_in(&garbage) as u64, Relaxed);
        self.send(Chore::Drop(garbage));
    }

    /// For other slow work on memory.
    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        self.send(Chore::Run(Box::new(work)));
    }

    fn send(&self, chore: Chore) {
        self.queue.send(chore).expect("the thread lives as long as a sender does");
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

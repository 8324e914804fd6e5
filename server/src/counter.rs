//! A figure that one thread keeps and any thread reads.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// With one writer, adding needs no atomic instruction.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0.store(self.get() + amount as u64, Relaxed);
    }

    #[inline]
    pub fn set(&self, value: usize) {
        self.0.store(value as u64, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A counter that a second thread can set back to zero.
#[derive(Debug, Default)]
pub struct Total {
    pub counter: Counter,
    at_reset: Counter,
}

impl Total {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.counter.add(amount);
    }

    pub fn get(&self) -> u64 {
        self.counter.get().saturating_sub(self.at_reset.get())
    }

    pub fn reset(&self) {
        self.at_reset.set(self.counter.get() as usize);
    }
}

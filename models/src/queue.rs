//! `rtrb`, as the lanes use it: each side publishes its position by a release and reads the other's
//! by an acquire. It holds one item, so that a short scenario fills it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::cell::UnsafeCell;

pub struct RingBuffer<T> {
    slot: UnsafeCell<Option<T>>,
    pushed: AtomicUsize,
    popped: AtomicUsize,
}

pub struct Producer<T>(Arc<RingBuffer<T>>, usize);
pub struct Consumer<T>(Arc<RingBuffer<T>>, usize);

// SAFETY: loom fails a run in which two accesses to the slot are not ordered.
unsafe impl<T: Send> Sync for RingBuffer<T> {}

impl<T> RingBuffer<T> {
    pub fn new(_capacity: usize) -> (Producer<T>, Consumer<T>) {
        let (pushed, popped) = Default::default();
        let shared = Arc::new(Self { slot: UnsafeCell::new(None), pushed, popped });
        (Producer(shared.clone(), 0), Consumer(shared, 0))
    }

    fn replace(&self, item: Option<T>) -> Option<T> {
        // SAFETY: as for `Sync`.
        self.slot.with_mut(|slot| unsafe { slot.replace(item) })
    }
}

impl<T> Producer<T> {
    pub fn is_full(&self) -> bool {
        self.0.popped.load(Acquire) < self.1
    }

    pub fn push(&mut self, item: T) -> Result<(), T> {
        if self.is_full() {
            return Err(item);
        }
        self.0.replace(Some(item));
        self.1 += 1;
        self.0.pushed.store(self.1, Release);
        Ok(())
    }
}

impl<T> Consumer<T> {
    pub fn is_empty(&self) -> bool {
        self.0.pushed.load(Acquire) == self.1
    }

    pub fn pop(&mut self) -> Result<T, ()> {
        if self.is_empty() {
            return Err(());
        }
        let item = self.0.replace(None).expect("it was pushed");
        self.1 += 1;
        self.0.popped.store(self.1, Release);
        Ok(item)
    }
}

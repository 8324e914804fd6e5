//! A lock-free queue between two threads whose buffers travel back empty to be filled again.

use rtrb::{Consumer, Producer, RingBuffer};

const CAPACITY: usize = 32;
/// More empty buffers than this are dropped.
const SPARES: usize = 4;

pub fn lane<T>() -> (Sender<T>, Receiver<T>) {
    let (send_full, receive_full) = RingBuffer::new(CAPACITY);
    let (send_empty, receive_empty) = RingBuffer::new(SPARES);
    (
        Sender { full: send_full, empty: receive_empty },
        Receiver { full: receive_full, empty: send_empty },
    )
}

pub struct Sender<T> {
    full: Producer<T>,
    empty: Consumer<T>,
}

impl<T: Default> Sender<T> {
    /// Swaps `buffer` for an empty one. If the lane is full, returns false and leaves it alone.
    pub fn send(&mut self, buffer: &mut T) -> bool {
        !self.full.is_full() && {
            let full = std::mem::replace(buffer, self.empty.pop().unwrap_or_default());
            self.full.push(full).is_ok()
        }
    }
}

pub struct Receiver<T> {
    full: Consumer<T>,
    empty: Producer<T>,
}

impl<T> Receiver<T> {
    pub fn is_empty(&self) -> bool {
        self.full.is_empty()
    }

    /// Swaps the empty `buffer` for the next full one, if there is one.
    pub fn receive(&mut self, buffer: &mut T) -> bool {
        let Ok(full) = self.full.pop() else { return false };
        let _ = self.empty.push(std::mem::replace(buffer, full));
        true
    }
}

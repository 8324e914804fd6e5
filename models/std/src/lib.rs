//! The standard library, with loom's atomics, channels and threads. A crate that depends on it
//! under the name `std` is modelled without a change to its source.

pub use std::*;

pub mod sync {
    pub use std::sync::Arc;

    pub use loom::sync::mpsc;

    pub mod atomic {
        pub use loom::sync::atomic::{AtomicUsize, Ordering, fence};

        #[derive(Default)]
        pub struct AtomicBool(loom::sync::atomic::AtomicBool);

        impl AtomicBool {
            pub fn new(value: bool) -> Self {
                Self(value.into())
            }

            pub fn load(&self, order: Ordering) -> bool {
                self.0.load(order)
            }

            /// loom leaves a store unordered with another thread's swap that came before it, and so
            /// lets that thread read its own older value for ever. No processor does.
            pub fn store(&self, value: bool, order: Ordering) {
                self.0.swap(value, order);
            }

            pub fn swap(&self, value: bool, order: Ordering) -> bool {
                self.0.swap(value, order)
            }
        }
    }
}

pub mod thread {
    use std::sync::Arc;
    use std::time::Duration;

    use loom::sync::{Condvar, Mutex};
    pub use loom::thread::JoinHandle;

    /// A shorter wait is a retry. A longer one never ends by itself, so that a lost wake-up is a
    /// deadlock, which loom reports.
    const RETRY: Duration = Duration::from_millis(1);

    /// One pending wake-up at most, as with a parked thread or an edge-triggered descriptor.
    #[derive(Default)]
    pub struct Token(Mutex<bool>, Condvar);

    impl Token {
        pub fn give(&self) {
            *self.0.lock().unwrap() = true;
            self.1.notify_one();
        }

        pub fn wait(&self, timeout: Duration) {
            if timeout < RETRY {
                return loom::thread::yield_now();
            }
            let mut is_given = self.0.lock().unwrap();
            while !std::mem::take(&mut *is_given) {
                is_given = self.1.wait(is_given).unwrap();
            }
        }
    }

    #[derive(Clone, Default)]
    pub struct Thread(Arc<Token>);

    impl Thread {
        pub fn unpark(&self) {
            self.0.give();
        }
    }

    loom::thread_local!(static CURRENT: Thread = Thread::default());

    pub fn current() -> Thread {
        CURRENT.with(Thread::clone)
    }

    pub fn park_timeout(timeout: Duration) {
        current().0.wait(timeout);
    }
}

pub mod os {
    /// The only descriptor that a model waits on is a doorbell's.
    pub mod fd {
        pub type BorrowedFd<'a> = &'a crate::thread::Token;

        pub trait AsFd {
            fn as_fd(&self) -> BorrowedFd<'_>;
        }
    }
}

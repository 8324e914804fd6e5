//! Wakes a sleeping ring from another thread, with no system call while it is awake.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::time::Duration;

use nix::sys::eventfd::{EfdFlags, EventFd};

/// The sleeper calls [`arm`](Self::arm), looks for work once more, and only then waits. The other
/// thread publishes its work and then calls [`ring`](Self::ring). The two fences make sure that at
/// least one of them sees the other.
pub struct Doorbell {
    armed: AtomicBool,
    /// Watched edge-triggered and never read: each write is one wake-up.
    event: EventFd,
}

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Self { armed: AtomicBool::new(false), event })
    }

    pub fn arm(&self) {
        self.armed.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    /// How long to wait: `timeout`, unless `has_work`, which is asked once a ring cannot be missed.
    #[inline]
    pub fn prepare(&self, timeout: Duration, has_work: impl FnOnce() -> bool) -> Duration {
        if !timeout.is_zero() {
            self.arm();
        }
        if has_work() { Duration::ZERO } else { timeout }
    }

    pub fn disarm(&self) {
        self.armed.store(false, Ordering::Relaxed);
    }

    pub fn ring(&self) {
        fence(Ordering::SeqCst);
        if self.armed.load(Ordering::Relaxed) && self.armed.swap(false, Ordering::Relaxed) {
            self.event.write(1).expect("an eventfd takes 2^64 writes");
        }
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

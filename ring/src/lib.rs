//! Sockets and wake-ups as completions, on io_uring or epoll.
//!
//! A [`Ring`] owns sockets and everything in flight on them. Its methods only record what the
//! caller wants; [`Ring::turn`] then tells the kernel, in one submission on io_uring, and reports
//! what happened.

mod doorbell;
mod epoll;
mod inlet;
mod output;
mod sockets;
mod uring;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use doorbell::Doorbell;
pub use socket2::Socket;
use sockets::{Role, Sockets};

/// Shared bytes that are sent without being copied.
pub type Chunk = Arc<Vec<u8>>;

/// Names a socket until its [`Event::Closed`]. The numbers are small and are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SocketId(u32);

impl SocketId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub enum Event<'a> {
    /// A listener produced a connection. It belongs to no ring until one adopts it.
    Accepted { listener: SocketId, socket: Socket },
    /// Accepting failed, typically for lack of descriptors. The listener rests, then tries again.
    AcceptFailed(io::Error),
    /// The bytes may be changed where they are, to decrypt them.
    Received(SocketId, &'a mut [u8]),
    /// The buffer given to [`Ring::receive_into`], with some bytes added.
    Filled(SocketId, Vec<u8>),
    /// The peer will send nothing more. It may still be reading.
    EndOfInput(SocketId),
    /// The kernel took some output; this many bytes are still queued.
    Sent(SocketId, usize),
    /// The socket was closed, on request or because it failed. This is its last event.
    Closed(SocketId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    IoUring,
    Epoll,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub backend: Backend,
    /// Optional io_uring features. Each is used only if it is on here and the kernel has it.
    pub defer_taskrun: bool,
    pub no_iowait: bool,
    pub multishot_receive: bool,
    /// Submission queue entries; the completion queue has eight times as many.
    pub queue_entries: u32,
    /// Receive buffers shared by all sockets: a power of two.
    pub buffer_count: u16,
    pub buffer_size: usize,
}

impl Options {
    pub fn new(backend: Backend) -> Self {
        Self {
            backend,
            defer_taskrun: true,
            no_iowait: true,
            multishot_receive: true,
            queue_entries: 512,
            buffer_count: 64,
            buffer_size: 32 * 1024,
        }
    }
}

enum Driver {
    IoUring(Box<uring::Driver>),
    Epoll(epoll::Driver),
}

/// One thread's sockets. Create it on the thread that uses it.
pub struct Ring {
    driver: Driver,
    sockets: Sockets,
}

impl Ring {
    /// Ringing `doorbell` from another thread ends the wait in [`Ring::turn`].
    /// An error says why the backend cannot be used here.
    pub fn new(options: &Options, doorbell: Arc<Doorbell>) -> io::Result<Self> {
        let driver = match options.backend {
            Backend::IoUring => Driver::IoUring(Box::new(uring::Driver::new(options, doorbell)?)),
            Backend::Epoll => Driver::Epoll(epoll::Driver::new(options, doorbell)?),
        };
        Ok(Self { driver, sockets: Sockets::default() })
    }

    /// Starts accepting on a listening socket.
    pub fn listen(&mut self, listener: Socket) -> SocketId {
        self.sockets.insert(listener, Role::Listener)
    }

    /// Takes over a connected socket and starts receiving on it.
    pub fn adopt(&mut self, socket: Socket) -> SocketId {
        self.sockets.insert(socket, Role::Stream)
    }

    /// Queues a copy of `bytes`. The queue has no limit: watch [`Ring::unsent`].
    #[inline]
    pub fn send(&mut self, id: SocketId, bytes: &[u8]) {
        self.sockets.send(id, bytes);
    }

    /// Has `write` append about `size` bytes straight to the queue.
    #[inline]
    pub fn send_with<T>(
        &mut self,
        id: SocketId,
        size: usize,
        write: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        self.sockets.send_with(id, size, write)
    }

    pub fn send_chunk(&mut self, id: SocketId, chunk: Chunk) {
        self.sockets.change(id).output.push_chunk(chunk);
    }

    /// Bytes queued on the socket that the kernel has not taken yet.
    #[inline]
    pub fn unsent(&self, id: SocketId) -> usize {
        self.sockets.get(id).output.len()
    }

    /// Has the socket's next bytes, up to `room` of them, appended to `buffer`. No other input is
    /// reported before the buffer comes back, which it does not if the input ends first.
    pub fn receive_into(&mut self, id: SocketId, buffer: Vec<u8>, room: usize) {
        let state = self.sockets.change(id);
        assert!(state.inlet.is_none(), "the last buffer has not come back");
        state.inlet = Some(inlet::Inlet::new(buffer, room));
    }

    /// Pauses or resumes receiving. Data already on its way still arrives after a pause.
    pub fn set_receiving(&mut self, id: SocketId, receiving: bool) {
        self.sockets.change(id).paused = !receiving;
    }

    /// Closes the socket and discards its queued output. [`Event::Closed`] follows.
    pub fn close(&mut self, id: SocketId) {
        self.sockets.change(id).closing = true;
    }

    /// For a few bytes before [`Ring::close`]. They are lost if other output is still queued, or if
    /// the socket does not take them at once.
    pub fn send_farewell(&mut self, id: SocketId, bytes: &[u8]) {
        let state = self.sockets.get(id);
        if state.output.is_empty() && !state.closing {
            let _ = state.socket.send_with_flags(bytes, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
        }
    }

    /// Submits what was asked for since the last turn, waits up to `timeout` for something to
    /// happen, and reports each event. `None` waits without limit.
    pub fn turn(
        &mut self,
        timeout: Option<Duration>,
        mut on_event: impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        let timeout = self.sockets.wake_rested_listeners(timeout);
        match &mut self.driver {
            Driver::IoUring(driver) => driver.turn(&mut self.sockets, timeout, &mut on_event),
            Driver::Epoll(driver) => driver.turn(&mut self.sockets, timeout, &mut on_event),
        }
    }

    /// System calls made so far to wait, send, receive and accept.
    pub fn system_calls(&self) -> u64 {
        match &self.driver {
            Driver::IoUring(driver) => driver.system_calls,
            Driver::Epoll(driver) => driver.system_calls,
        }
    }
}

impl Drop for Ring {
    /// The kernel may use a request's buffers until it completes, so wait for every one.
    fn drop(&mut self) {
        for id in self.sockets.ids() {
            self.close(id);
        }
        while !self.sockets.is_empty() {
            if self.turn(None, |_| {}).is_err() {
                std::process::abort();
            }
        }
    }
}

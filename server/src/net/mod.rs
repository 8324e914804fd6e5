//! Sockets to batches and outboxes to sockets, on the main thread or on I/O threads.

mod connection;
mod dial;
mod input;
mod io_loop;
mod io_thread;
mod lane;
mod listeners;
mod output;
mod secure;
mod shared;
mod waker;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use dial::{Outbound, dial};
use io_loop::IoLoop;
use io_thread::IoThread;
pub use listeners::{BIND_PATIENCE, ListenError, Listeners, Port, bind_all};
use ring::{Backend, Doorbell, Options, Ring, Socket};
pub use shared::{Shared, Traffic};
pub use waker::Waker;

use crate::config::{Config, IoBackend};
use crate::mail::{Batch, Outbox};

/// How soon a full lane is tried again.
const LANE_RETRY: Duration = Duration::from_micros(200);

/// The ring options that the configuration and this host allow, and the reason, for the log.
pub fn choose_backend(config: &Config) -> io::Result<(Options, String)> {
    let enabled = |feature| !config.io_uring_disable.iter().any(|name| name == feature);
    let uring = Options {
        defer_taskrun: enabled("defer-taskrun"),
        no_iowait: enabled("no-iowait"),
        multishot_receive: enabled("multishot-receive"),
        ..Options::new(Backend::IoUring)
    };
    let epoll = Options::new(Backend::Epoll);
    let probe = || Ring::new(&uring, Arc::new(Doorbell::new()?)).map(drop);
    match config.io_backend {
        IoBackend::Epoll => Ok((epoll, "set by io-backend".into())),
        IoBackend::IoUring => match probe() {
            Ok(()) => Ok((uring, "set by io-backend".into())),
            Err(error) => Err(io::Error::other(format!("io_uring is unavailable: {error}"))),
        },
        IoBackend::Auto => Ok(match probe() {
            Ok(()) => (uring, "this kernel offers it".into()),
            Err(error) => (epoll, format!("io_uring is unavailable: {error}")),
        }),
    }
}

enum Loops {
    Inline(Box<IoLoop>),
    Threads { threads: Vec<IoThread>, lane_was_full: bool },
}

/// The main thread's side of all I/O. Each I/O loop has a number, which is that of its outbox.
pub struct Network {
    loops: Loops,
    shared: Arc<Shared>,
}

impl Network {
    /// `threads` counts the main thread, which runs the only loop itself if it is alone.
    pub fn start(config: &Config, options: &Options, shared: Arc<Shared>) -> io::Result<Self> {
        let loops = if shared.is_inline() {
            Loops::Inline(Box::new(IoLoop::new(0, options, shared.clone())?))
        } else {
            let start = |number| IoThread::start(number, options, &config.server_cpulist, &shared);
            let threads = (0..shared.loops()).map(start).collect::<io::Result<_>>()?;
            Loops::Threads { threads, lane_was_full: false }
        };
        Ok(Self { loops, shared })
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub fn listen(&mut self, listener: Socket, port: Port) {
        match &mut self.loops {
            Loops::Inline(io) => io.listen(listener, port),
            Loops::Threads { threads, .. } => threads[0].listen(listener, port),
        }
    }

    /// Waits up to `timeout` for a batch, or for the [`Waker`].
    pub fn wait(&mut self, timeout: Duration) {
        match &mut self.loops {
            Loops::Inline(io) => {
                let timeout = if io.batch().is_empty() { timeout } else { Duration::ZERO };
                io.turn(timeout, || self.shared.waker.take());
                self.shared.waker.take();
            }
            Loops::Threads { threads, lane_was_full } => {
                let timeout = if *lane_was_full { timeout.min(LANE_RETRY) } else { timeout };
                if !timeout.is_zero() && !threads.iter().any(IoThread::has_batch) {
                    std::thread::park_timeout(timeout);
                }
            }
        }
    }

    /// Swaps loop `number`'s next batch, if it has one, with the empty `batch`.
    pub fn receive(&mut self, number: usize, batch: &mut Batch) -> bool {
        match &mut self.loops {
            Loops::Inline(io) => {
                std::mem::swap(io.batch(), batch);
                !batch.is_empty()
            }
            Loops::Threads { threads, .. } => threads[number].receive(batch),
        }
    }

    /// Passes on the outboxes' contents. One whose lane is full keeps them for the next call.
    pub fn send(&mut self, outboxes: &mut [Outbox]) {
        match &mut self.loops {
            Loops::Inline(io) => io.deliver(&mut outboxes[0]),
            Loops::Threads { threads, lane_was_full } => {
                *lane_was_full = false;
                for (thread, outbox) in threads.iter_mut().zip(outboxes) {
                    *lane_was_full |= !outbox.is_empty() && !thread.send(outbox);
                }
            }
        }
    }

    /// Gives queued replies one chance to leave, and closes every socket.
    pub fn stop(self) {
        match self.loops {
            Loops::Inline(io) => io.stop(),
            Loops::Threads { threads, .. } => threads.into_iter().for_each(IoThread::stop),
        }
    }
}

//! The main thread's side of all I/O: where it sleeps, and how batches and outboxes change hands.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ring::{Options, Socket};

use super::io_loop::IoLoop;
use super::io_thread::{IoThread, LANE_RETRY};
use super::{Port, Shared};
use crate::config::Config;
use crate::mail::{Batch, Outbox};

enum Loops {
    Inline(Box<IoLoop>),
    Threads { threads: Vec<IoThread>, lane_was_full: bool },
}

/// Each I/O loop has a number, which is that of its outbox.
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

    /// Waits up to `timeout` for a batch, or for the [`Waker`](super::Waker).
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

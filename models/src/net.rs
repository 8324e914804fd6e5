//! The server's `net`, with an I/O loop that has numbers for requests and replies.

#[path = "../../server/src/net/io_thread.rs"]
mod io_thread;
#[path = "../../server/src/net/lane.rs"]
mod lane;
#[path = "../../server/src/net/network.rs"]
mod network;
#[path = "../../server/src/net/waker.rs"]
mod waker;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use network::Network;
use ring::Doorbell;
use waker::Waker;

pub struct Port;

pub struct Shared {
    doorbells: Vec<Arc<Doorbell>>,
    pub waker: Waker,
    is_inline: bool,
    /// Set before the main thread is woken, and ordered by nothing else.
    pub has_news: AtomicBool,
}

impl Shared {
    pub fn new(is_inline: bool) -> Arc<Self> {
        let doorbell = Arc::new(Doorbell::new().unwrap());
        let (waker, has_news) =
            (Waker::new(is_inline.then(|| doorbell.clone())), AtomicBool::new(false));
        Arc::new(Self { doorbells: vec![doorbell], waker, is_inline, has_news })
    }

    fn is_inline(&self) -> bool {
        self.is_inline
    }

    fn loops(&self) -> usize {
        1
    }
}

mod io_loop {
    use std::io;
    use std::sync::Arc;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    use ring::{Options, Socket};

    use super::{Port, Shared};
    use crate::mail::{Batch, Outbox};

    pub struct IoLoop {
        shared: Arc<Shared>,
        batch: Batch,
        requests: u8,
        sent: u8,
        answered: u8,
    }

    impl IoLoop {
        pub fn new(_number: usize, options: &Options, shared: Arc<Shared>) -> io::Result<Self> {
            Ok(Self {
                shared,
                batch: Batch::new(),
                requests: options.requests,
                sent: 0,
                answered: 0,
            })
        }

        pub fn batch(&mut self) -> &mut Batch {
            &mut self.batch
        }

        pub fn listen(&mut self, _listener: Socket, _port: Port) {}

        pub fn turn(&mut self, timeout: Duration, has_mail: impl FnOnce() -> bool) {
            let (doorbell, has_input) = (&self.shared.doorbells[0], self.sent < self.requests);
            let timeout =
                doorbell.prepare(if has_input { Duration::ZERO } else { timeout }, has_mail);
            if !timeout.is_zero() {
                doorbell.descriptor().wait(timeout);
            }
            doorbell.disarm();
            if has_input {
                self.batch.push(self.sent);
                self.sent += 1;
            }
        }

        /// The last reply is news for the main thread.
        pub fn deliver(&mut self, outbox: &mut Outbox) {
            for reply in outbox.drain(..) {
                assert_eq!(reply, self.answered, "replies come once each, and in order");
                self.answered += 1;
                if self.answered == self.requests {
                    self.shared.has_news.store(true, Relaxed);
                    self.shared.waker.wake();
                }
            }
        }

        pub fn stop(self) {
            assert_eq!(self.answered, self.requests);
        }
    }
}

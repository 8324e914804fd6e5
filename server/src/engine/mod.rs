//! The main thread's state machine: batches and time in, outboxes and effects out.
//!
//! It makes no system call of its own, so tests and benchmarks drive it without a socket.

mod admission;
mod background;
mod clients;
mod clock;
mod dispatch;
mod effects;
mod executor;
mod keyspace;
mod runs;
mod stats;
mod waits;

use std::collections::VecDeque;

use background::Background;
pub use clients::{Client, Clients};
pub use clock::{Clock, Ticks};
pub use effects::{Effects, Rewrite};
pub use executor::Executor;
pub use keyspace::{Change, Class, Keyspace, Listing};
use resp::Reply;
use ring::Backend;
pub use stats::{CommandStats, Stats};
use store::Garbage;
use waits::Waits;

use crate::command::Registry;
use crate::config::{Config, SetError};
use crate::mail::{Batch, ClientKey, Notice, Outbox};
use crate::net::Shared;

/// What commands about the server need from the process around the engine.
pub trait Host {
    fn shared(&self) -> &Shared;
    fn backend(&self) -> Backend;
    /// Brings listeners, limits and the log in line with `new`, or leaves them all as in `old`.
    fn reconfigure(&mut self, old: &Config, new: &Config) -> Result<(), SetError>;
}

pub struct Engine {
    pub executor: Executor,
    pub clients: Clients,
    pub registry: &'static Registry,
    waits: Waits,
    /// Clients whose wait is over, and whose backlog can run.
    runnable: VecDeque<ClientKey>,
    background: Background,
    /// One for each I/O loop.
    outboxes: Vec<Outbox>,
    /// Lent to commands that cannot write straight into an outbox.
    spare_reply: Reply,
    stopping: bool,
}

impl Engine {
    pub fn new(config: Config, registry: &'static Registry, clock: Clock, io_loops: usize) -> Self {
        Self {
            background: Background::new(&clock),
            executor: Executor::new(config, registry, clock),
            clients: Clients::new(io_loops),
            registry,
            waits: Waits::default(),
            runnable: VecDeque::new(),
            outboxes: (0..io_loops).map(|_| Outbox::default()).collect(),
            spare_reply: Reply::default(),
            stopping: false,
        }
    }

    /// Executes a batch, and leaves it empty.
    pub fn execute(&mut self, batch: &mut Batch, host: &mut dyn Host) {
        self.executor.clock.advance();
        // First, so that nothing in this batch hands work to a client known to be gone.
        for notice in &batch.notices {
            if let Notice::InputEnded(client) | Notice::Closed(client) = *notice {
                self.end_input(client);
            }
        }
        self.executor.keyspace.prefetch_start(&batch.work.calls);
        for run in &batch.runs {
            self.run_from_batch(run.client, &batch.work, run.range.clone(), host);
        }
        for notice in batch.notices.drain(..) {
            match notice {
                Notice::Accepted(socket, peer) => self.admit(socket, peer),
                Notice::Resume(client) => self.runnable.push_back(client),
                Notice::InputEnded(_) => {}
                Notice::Closed(client) => self.forget(client),
            }
        }
        self.run_backlogs(host);
        batch.clear();
    }

    pub fn outboxes(&mut self) -> &mut [Outbox] {
        &mut self.outboxes
    }

    /// What the lazy-free thread should drop.
    pub fn garbage(&mut self) -> impl Iterator<Item = Garbage> {
        self.executor.keyspace.garbage()
    }

    /// Executes nothing more, and has the main loop end.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    #[inline]
    fn outbox_of(&mut self, client: ClientKey) -> &mut Outbox {
        &mut self.outboxes[self.clients[client].io_loop]
    }
}

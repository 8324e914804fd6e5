//! An engine with no network: requests go in as batches, and time moves when it is told to.

use std::sync::Arc;
use std::time::Duration;

use resp::Mark;
use ring::{Backend, Socket};
use ringkv_server::command::Registry;
use ringkv_server::commands;
use ringkv_server::config::{Config, CpuList, SetError};
use ringkv_server::engine::{Clock, Engine, Host};
use ringkv_server::lazy_free::LazyFree;
use ringkv_server::mail::{Action, Batch, ClientKey, Notice, Outbox, Peer, Run};
use ringkv_server::net::Shared;
use socket2::{Domain, Type};

struct NoNetwork(Shared);

impl Host for NoNetwork {
    fn shared(&self) -> &Shared {
        &self.0
    }

    fn backend(&self) -> Backend {
        Backend::Epoll
    }

    fn reconfigure(&mut self, _: &Config, _: &Config) -> Result<(), SetError> {
        Ok(())
    }

    fn send(&mut self, _: &mut [Outbox]) {}

    fn receive(&mut self, _: usize, _: &mut Batch) -> bool {
        false
    }
}

pub struct Rig {
    pub engine: Engine,
    host: NoNetwork,
    batch: Batch,
    time: Arc<quanta::Mock>,
    /// By client: the replies not yet taken.
    replies: Vec<Vec<u8>>,
    closed: Vec<ClientKey>,
}

impl Rig {
    /// Its clients are numbered from zero.
    pub fn new(clients: usize, since_epoch: Duration) -> Self {
        let (registry, (clock, time)) =
            (Registry::new(commands::all()), Clock::manual(since_epoch));
        let lazy_free = LazyFree::start(&CpuList::default()).unwrap();
        let mut rig = Self {
            engine: Engine::new(
                Config { save: Vec::new(), appendonly: false, ..Config::default() },
                registry,
                clock,
                1,
            ),
            host: NoNetwork(Shared::new(1, registry, lazy_free).unwrap()),
            batch: Batch::default(),
            time,
            replies: vec![Vec::new(); clients],
            closed: Vec::new(),
        };
        for _ in 0..clients {
            let unconnected = Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
            rig.batch.notices.push(Notice::Accepted(unconnected, Peer::Unix));
        }
        rig.execute();
        rig
    }

    /// Adds a run to the next batch, as an I/O loop would.
    pub fn queue<R>(&mut self, client: u32, requests: impl IntoIterator<Item = R>)
    where
        R: IntoIterator<Item: AsRef<[u8]>>,
    {
        let work = &mut self.batch.work;
        let start = work.calls.len();
        requests.into_iter().for_each(|words| work.requests.push_words(words));
        work.prepare(self.engine.registry, 0);
        self.batch.runs.push(Run { client: ClientKey(client), range: start..work.calls.len() });
    }

    /// The connection breaks.
    pub fn close(&mut self, client: u32) {
        self.closed.push(ClientKey(client));
        self.batch.notices.push(Notice::Closed(ClientKey(client)));
        self.execute();
    }

    pub fn execute(&mut self) {
        self.engine.execute(&mut self.batch, &mut self.host);
        self.collect();
    }

    /// Moves the clock on, and gives background work one slice.
    pub fn wait(&mut self, time: Duration) {
        self.time.increment(time);
        self.engine.work_in_background(&mut self.host);
        self.collect();
    }

    pub fn take_replies(&mut self, client: u32) -> Vec<u8> {
        std::mem::take(&mut self.replies[client as usize])
    }

    fn collect(&mut self) {
        let (outbox, mut start) = (&mut self.engine.release_output()[0], Mark::default());
        for delivery in outbox.deliveries.drain(..) {
            let range = std::mem::replace(&mut start, delivery.end)..delivery.end;
            outbox.reply.take_flat(range, &mut self.replies[delivery.client.index()]);
            if matches!(delivery.action, Action::Yield) && !self.closed.contains(&delivery.client) {
                self.batch.notices.push(Notice::Resume(delivery.client));
            }
        }
        outbox.reply.clear(usize::MAX);
        self.engine.garbage().for_each(drop);
    }
}

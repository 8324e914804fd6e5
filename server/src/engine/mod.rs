//! The main thread's state machine: batches and time in, outboxes and effects out.
//!
//! Sockets and files belong to other threads, so tests and benchmarks drive it without a socket.

mod access;
mod admission;
mod background;
mod busy;
mod checks;
mod clients;
mod clock;
mod cluster;
mod description;
pub mod diagnosis;
mod dispatch;
mod durability;
mod effects;
mod executor;
mod keyspace;
mod memory;
mod monitor;
mod notifications;
mod pubsub;
mod replication;
mod runs;
mod stats;
mod tracking;
mod transaction;
mod waiting;

use std::collections::VecDeque;
use std::rc::Rc;

pub use self::cluster::{ClusterNode, Misdirected, slot_of, slot_of_name};
pub use access::explain as explain_denial;
use background::Background;
use busy::Busy;
pub use clients::{Client, Clients, Modes};
pub use clock::{Clock, Ticks};
use diagnosis::Diagnosis;
pub use diagnosis::Health;
pub use dispatch::Origin;
pub use durability::appending::AofState;
use durability::appending::Appending;
use durability::holding::Holding;
use durability::loading::{LoadCounts, Loading};
use durability::saving::Saving;
pub use durability::saving::{Purposes, Tally};
use durability::shutdown::Draining;
pub use durability::shutdown::Shutdown;
pub use effects::{Effects, Rewrite, Targets};
pub use executor::Executor;
pub use keyspace::{Change, Class, Filter, Keyspace, Listing, Subkeys};
use memory::client_limit::ClientLimit;
pub use pubsub::{PubSub, Topic};
use replication::Replication;
pub use replication::{Following, LinkState, Stage};
use resp::Reply;
use ring::Backend;
pub use stats::{BatchCounts, CommandStats, SlowCalls, Stats};
use store::Garbage;
pub use tracking::{Scope, Tracking, TrackingMode};
use transaction::Transaction;
use waiting::conditions::Conditions;
use waiting::errands::Errands;
use waiting::pause::Pause;
use waiting::waits::Waits;

use crate::acl::Acl;
use crate::command::Registry;
use crate::config::{Config, SetError};
use crate::mail::{Batch, ClientKey, Notice, Outbox, Run, Work};
use crate::net::Shared;
use crate::persistence::Storage;
use crate::process::{adjust_oom_score, logging};
use crate::scripting::Scripting;

/// What commands need from the process around the engine.
pub trait Host {
    fn shared(&self) -> &Shared;
    fn backend(&self) -> Backend;
    /// Brings listeners, limits and the log in line with `new`, or leaves them all as in `old`.
    fn reconfigure(&mut self, old: &Config, new: &Config) -> Result<(), SetError>;
    /// For a long command: starts sending the outboxes' contents, without waiting.
    fn send(&mut self, outboxes: &mut [Outbox]);
    /// For a long command: swaps an I/O loop's next batch, if it has one, with the empty `batch`.
    fn receive(&mut self, io_loop: usize, batch: &mut Batch) -> bool;
}

pub struct Engine {
    pub executor: Executor,
    pub clients: Clients,
    pub acl: Acl,
    pub pubsub: PubSub,
    pub tracking: Tracking,
    pub scripting: Scripting,
    pub diagnosis: Diagnosis,
    pub registry: &'static Registry,
    pub storage: Storage,
    pub saving: Saving,
    pub appending: Appending,
    pub replication: Replication,
    /// Set in cluster mode.
    pub cluster: Option<Box<ClusterNode>>,
    slot_sample: cluster::SlotSample,
    loading: Option<Loading>,
    pub last_load: LoadCounts,
    holding: Holding,
    conditions: Conditions,
    errands: Errands,
    monitors: Vec<ClientKey>,
    waits: Waits,
    pause: Option<Pause>,
    busy: Option<Busy>,
    background: Background,
    client_limit: ClientLimit,
    /// What is left of the current batch. It is here so that a long command can get it answered.
    work: Rc<Work>,
    runs: VecDeque<Run>,
    notices: VecDeque<Notice>,
    /// Clients whose wait is over, and whose backlog can run.
    runnable: VecDeque<ClientKey>,
    /// One for each I/O loop.
    outboxes: Vec<Outbox>,
    /// Lent to commands that cannot write straight into an outbox.
    spare_reply: Option<Box<Reply>>,
    spare_transaction: Option<Box<Transaction>>,
    transaction_began_out_of_memory: bool,
    draining: Option<Draining>,
    stopping: bool,
    /// Why it stopped, if it was not asked to.
    pub failure: Option<std::io::Error>,
}

impl Engine {
    pub fn new(config: Config, registry: &'static Registry, clock: Clock, io_loops: usize) -> Self {
        let mut engine = Self {
            background: Background::new(&clock),
            client_limit: ClientLimit::default(),
            storage: Storage::new(&config),
            saving: Saving::new(&clock),
            appending: Appending::default(),
            replication: Replication::default(),
            cluster: None,
            slot_sample: Default::default(),
            loading: None,
            last_load: LoadCounts::default(),
            holding: Holding::new(io_loops),
            conditions: Conditions::default(),
            errands: Errands::default(),
            acl: Acl::new(&config, registry),
            executor: Executor::new(config, registry, clock),
            clients: Clients::new(io_loops),
            pubsub: PubSub::default(),
            tracking: Tracking::default(),
            scripting: Scripting::default(),
            diagnosis: Diagnosis::default(),
            transaction_began_out_of_memory: false,
            registry,
            monitors: Vec::new(),
            waits: Waits::default(),
            pause: None,
            busy: None,
            work: Rc::default(),
            runs: VecDeque::new(),
            notices: VecDeque::new(),
            runnable: VecDeque::new(),
            outboxes: (0..io_loops).map(|_| Outbox::default()).collect(),
            spare_reply: None,
            spare_transaction: None,
            draining: None,
            stopping: false,
            failure: None,
        };
        engine.update_journal();
        engine.tune_diagnosis();
        engine.configure_memory();
        engine
    }

    /// Executes a batch, and leaves it empty.
    pub fn execute(&mut self, batch: &mut Batch, host: &mut dyn Host) {
        self.executor.clock.advance();
        if self.busy.is_none() {
            self.take_cluster_events();
        }
        // First, so that nothing in this batch hands work to a client known to be gone.
        for notice in &batch.notices {
            if let Notice::InputEnded(client) | Notice::Closed(client) = *notice {
                self.end_input(client);
            }
        }
        self.executor.keyspace.prefetch_start(&batch.work.calls);
        self.appending.note_arrival(batch.runs.len());
        if let Some(run) = batch.runs.first() {
            let io_loop = self.clients[run.client].io_loop;
            self.executor.stats.count_batch(io_loop, batch.runs.len(), batch.work.calls.len());
        }
        self.runs.extend(batch.runs.drain(..));
        self.notices.extend(batch.notices.drain(..));
        self.swap_work(&mut batch.work);
        self.limit_clients();
        self.work_through_batch(host);
        self.swap_work(&mut batch.work);
        self.send_copies();
        batch.clear();
    }

    fn swap_work(&mut self, work: &mut Work) {
        match Rc::get_mut(&mut self.work) {
            Some(current) => std::mem::swap(current, work),
            // A long command from the batch before is still running.
            None => self.work = Rc::new(std::mem::take(work)),
        }
    }

    fn work_through_batch(&mut self, host: &mut dyn Host) {
        let work = self.work.clone();
        while let Some(run) = self.runs.pop_front() {
            self.run_from_batch(run.client, &work, run.range, host);
        }
        for _ in 0..self.notices.len() {
            match self.notices.pop_front().expect("counted") {
                Notice::Accepted(socket, peer) => self.admit(socket, peer),
                Notice::Certified(client, name) => self.log_in_by_certificate(client, name),
                Notice::Resume(client) => self.resume(client),
                Notice::InputEnded(_) => {}
                Notice::Closed(client)
                    if self.is_running(client) || self.outlives_connection(client) =>
                {
                    self.notices.push_back(Notice::Closed(client));
                }
                Notice::Closed(client) => self.forget(client),
            }
        }
        self.run_backlogs(host);
    }

    /// After a change of role, pause or logging: tells the keyspace who takes its effects and whether
    /// its keys may expire, and gives the process its role's log mark and OOM score.
    fn update_modes(&mut self) {
        let (keyspace, is_loading) = (&mut self.executor.keyspace, self.loading.is_some());
        let logs = self.appending.state != AofState::Off && !is_loading;
        keyspace.effects.set_consumer(Targets::AOF, logs);
        keyspace.unlogged.is_enabled = logs;
        keyspace
            .effects
            .set_consumer(Targets::REPLICAS, self.replication.takes_effects() && !is_loading);
        keyspace.keeps_expired =
            self.pause.is_some() || is_loading || self.replication.is_replica();
        keyspace.is_of_replica = self.replication.is_replica();
        logging::set_role(self.replication.is_replica());
        if let Err(error) = adjust_oom_score(&self.executor.config) {
            tracing::warn!("Cannot set the OOM score: {error}");
        }
        self.update_may_evict();
    }

    /// What the lazy-free thread should drop.
    pub fn garbage(&mut self) -> impl Iterator<Item = Garbage> {
        self.executor.keyspace.garbage()
    }

    #[inline]
    fn outbox_of(&mut self, client: ClientKey) -> &mut Outbox {
        &mut self.outboxes[self.clients[client].io_loop]
    }
}

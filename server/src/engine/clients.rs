//! Each client's state on the main thread, and its inbox of messages that it did not ask for.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use bitflags::bitflags;
use resp::{Protocol, Reply};
use slab::Slab;

use super::Ticks;
use super::pubsub::Subscriptions;
use super::tracking::TrackingMode;
use super::transaction::{Transaction, Watched};
use crate::acl::UserId;
use crate::command::{Args, Command};
use crate::mail::{Action, Class, ClientKey, Gauges, Outbox, Peer, Profile, Work};
use crate::persistence::Round;

const RETAINED_INBOX: usize = 16 * 1024;

/// The rest of a run, copied out of its batch because its client has to wait.
#[derive(Default)]
pub(super) struct RestOfRun {
    pub work: Work,
    pub next: usize,
}

impl RestOfRun {
    pub fn copy(work: &Work, range: Range<usize>) -> Box<Self> {
        let mut backlog = Box::<Self>::default();
        range.for_each(|index| backlog.work.push(work.requests.get(index), work.calls[index]));
        backlog
    }

    pub fn is_done(&self) -> bool {
        self.next == self.work.calls.len()
    }
}

/// What a client has said about itself.
#[derive(Default)]
pub struct Labels {
    pub name: Vec<u8>,
    pub library: Vec<u8>,
    pub library_version: Vec<u8>,
}

bitflags! {
    /// What sets a client apart from a plain one, so that a plain one costs a single test.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Modes: u16 {
        const QUEUEING = 1 << 0;
        const SUBSCRIBED = 1 << 1;
        const TRACKING = 1 << 2;
        const MONITORING = 1 << 3;
        const NO_REPLIES = 1 << 4;
        /// Set by CLIENT REPLY SKIP, and turned into `SKIP_REPLY` for the command after it.
        const SKIP_NEXT_REPLY = 1 << 5;
        const SKIP_REPLY = 1 << 6;
        const NO_TOUCH = 1 << 7;
        const NO_EVICT = 1 << 8;
        /// It applies an AOF, or a primary's commands.
        const REPLAYING = 1 << 9;
        const REPLICA = 1 << 10;
        /// Until the end of the next command or transaction.
        const ASKING = 1 << 11;
        const READS_REPLICA = 1 << 12;
    }
}

pub struct Client {
    pub database: u32,
    pub protocol: Protocol,
    pub modes: Modes,
    pub user: UserId,
    pub authenticated: bool,
    /// Set to close the connection after the current reply. Nothing more of it is executed.
    pub closing: bool,
    pub last_command: Option<&'static Command>,
    pub last_active: Ticks,
    pub commands: u64,
    /// The number of its I/O loop.
    pub io_loop: usize,
    /// The last round of the log that it may have seen a write of.
    pub awaits: Round,
    /// The offset in the replication stream that follows its last write.
    pub wrote_through: u64,
    /// Messages that wait for the log.
    pub(super) held_bytes: usize,
    pub(super) has_messages: bool,
    pub(super) input_ended: bool,
    /// Whether its backlog waits for the I/O loop's [`crate::mail::Notice::Resume`].
    pub(super) has_yielded: bool,
    /// Its connection has closed, but not all of its requests have run.
    pub(super) is_orphan: bool,
    pub(super) backlog: Option<Box<RestOfRun>>,
    pub transaction: Option<Box<Transaction>>,
    pub watched: Watched,
    pub(super) watched_bytes: usize,
    pub subscriptions: Subscriptions,
    pub tracking: Option<Box<TrackingMode>>,
    inbox: Reply,
    pub id: u64,
    pub peer: Peer,
    pub descriptor: i32,
    pub connected: Ticks,
    pub labels: Labels,
    pub gauges: Arc<Gauges>,
}

impl Client {
    #[inline]
    pub(super) fn profile(&self) -> Profile {
        Profile { authenticated: self.authenticated, database: self.database, class: self.class() }
    }

    #[inline]
    pub fn class(&self) -> Class {
        match self.modes {
            modes if modes.contains(Modes::REPLICA) => Class::Replica,
            modes if modes.contains(Modes::SUBSCRIBED) => Class::Subscriber,
            modes if modes.contains(Modes::MONITORING) => Class::Monitor,
            _ => Class::Normal,
        }
    }

    /// The client that gets this one's invalidations: 0 for itself, and -1 if it is not tracking.
    pub fn redirect_id(&self) -> i64 {
        self.tracking.as_ref().map_or(-1, |mode| mode.redirect.unwrap_or(0) as i64)
    }

    /// The queued requests, if this command is the EXEC that runs them.
    pub(super) fn transaction_run_by(&self, args: Args<'_>) -> Option<&Transaction> {
        self.transaction.as_deref().filter(|_| args.command().name == "exec")
    }

    pub(super) fn is_muted(&self) -> bool {
        self.modes.intersects(Modes::NO_REPLIES | Modes::SKIP_NEXT_REPLY | Modes::SKIP_REPLY)
    }
}

pub struct Clients {
    slab: Slab<Client>,
    /// Leaves out those that are disconnected and only wait for their socket to close.
    by_id: BTreeMap<u64, ClientKey>,
    with_messages: Vec<ClientKey>,
    /// Whether messages were made since they were last charged, and the round that they all await.
    has_new_messages: bool,
    messages_await: Round,
    /// Clients on each I/O loop.
    loads: Vec<usize>,
    last_id: u64,
}

impl Clients {
    pub(super) fn new(io_loops: usize) -> Self {
        Self {
            slab: Slab::new(),
            by_id: BTreeMap::new(),
            with_messages: Vec::new(),
            has_new_messages: false,
            messages_await: 0,
            loads: vec![0; io_loops],
            last_id: 0,
        }
    }

    /// With those that are still closing.
    pub(super) fn connections(&self) -> usize {
        self.slab.len()
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn per_io_loop(&self) -> &[usize] {
        &self.loads
    }

    pub fn with_id(&self, id: u64) -> Option<ClientKey> {
        self.by_id.get(&id).copied()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (ClientKey, &Client)> {
        self.by_id.values().map(|&key| (key, &self[key]))
    }

    /// The clients from this id on.
    pub fn onward_from(&self, id: u64) -> impl Iterator<Item = &Client> {
        self.by_id.range(id..).map(|(_, &key)| &self[key])
    }

    /// Where to encode a push or a monitor line for a client, in its protocol. The message leaves
    /// between two of the client's replies, never inside one.
    #[inline]
    pub fn inbox(&mut self, key: ClientKey) -> &mut Reply {
        let client = &mut self.slab[key.index()];
        if !std::mem::replace(&mut client.has_messages, true) {
            self.with_messages.push(key);
        }
        self.has_new_messages = true;
        client.inbox.set_protocol(client.protocol);
        &mut client.inbox
    }

    /// The messages made since the last call may reveal writes of this round.
    #[inline]
    pub(super) fn charge_messages(&mut self, round: Round) {
        if std::mem::take(&mut self.has_new_messages) {
            self.messages_await = self.messages_await.max(round);
        }
    }

    pub(super) fn get_mut(&mut self, key: ClientKey) -> Option<&mut Client> {
        self.slab.get_mut(key.index())
    }

    /// Moves a client's messages to the end of its replies so far.
    #[inline]
    pub(super) fn post(&mut self, key: ClientKey, outboxes: &mut [Outbox]) {
        if !self.with_messages.is_empty() {
            self.post_inbox(key, outboxes);
        }
    }

    fn post_inbox(&mut self, key: ClientKey, outboxes: &mut [Outbox]) {
        let client = &mut self.slab[key.index()];
        if client.has_messages {
            client.has_messages = false;
            client.awaits = client.awaits.max(self.messages_await);
            let outbox = &mut outboxes[client.io_loop];
            outbox.reply.append(&mut client.inbox);
            outbox.deliver(key, Action::Nothing);
            client.inbox.clear(RETAINED_INBOX);
        }
    }

    pub(super) fn post_all(&mut self, outboxes: &mut [Outbox]) {
        while let Some(key) = self.with_messages.pop() {
            if self.slab.contains(key.index()) {
                self.post_inbox(key, outboxes);
            }
        }
        self.messages_await = 0;
    }

    /// The client goes to the I/O loop that has the fewest.
    pub(super) fn add(&mut self, peer: Peer, descriptor: i32, now: Ticks) -> ClientKey {
        let io_loop = (0..self.loads.len()).min_by_key(|&at| self.loads[at]).expect("a loop");
        self.loads[io_loop] += 1;
        self.last_id += 1;
        let key = ClientKey(self.slab.insert(Client {
            database: 0,
            protocol: Protocol::default(),
            modes: Modes::empty(),
            user: UserId::DEFAULT,
            authenticated: false,
            closing: false,
            last_command: None,
            last_active: now,
            commands: 0,
            io_loop,
            awaits: 0,
            wrote_through: 0,
            held_bytes: 0,
            has_messages: false,
            input_ended: false,
            has_yielded: false,
            is_orphan: false,
            backlog: None,
            transaction: None,
            watched: Watched::default(),
            watched_bytes: 0,
            subscriptions: Subscriptions::default(),
            tracking: None,
            inbox: Reply::default(),
            id: self.last_id,
            peer,
            descriptor,
            connected: now,
            labels: Labels::default(),
            gauges: Arc::default(),
        }) as u32);
        self.by_id.insert(self.last_id, key);
        key
    }

    pub(super) fn unlist(&mut self, key: ClientKey) {
        self[key].user = UserId::NOBODY;
        self.by_id.remove(&self.slab[key.index()].id);
    }

    pub(super) fn remove(&mut self, key: ClientKey) {
        self.loads[self.slab.remove(key.index()).io_loop] -= 1;
    }
}

impl Index<ClientKey> for Clients {
    type Output = Client;

    #[inline]
    fn index(&self, key: ClientKey) -> &Client {
        &self.slab[key.index()]
    }
}

impl IndexMut<ClientKey> for Clients {
    #[inline]
    fn index_mut(&mut self, key: ClientKey) -> &mut Client {
        &mut self.slab[key.index()]
    }
}

//! What the I/O side and the engine say to each other.
//!
//! Requests go in a [`Batch`] and replies come back in an [`Outbox`]. A connection has at most one
//! [`Run`] of requests with the engine at a time; what it sends meanwhile waits on its I/O thread.

use std::fmt;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use resp::{Arguments, Mark, Reply, Requests};
use ring::Socket;

use crate::command::{Args, Call, Registry};
use crate::config::{OutputLimit, OutputLimits};
use crate::counter::Counter;

/// The buffer space that a recycled batch or outbox keeps.
pub const RETAINED_BYTES: usize = 256 * 1024;
/// A client with this much unsent output is not executed until it has read some.
pub const HIGH_WATER_MARK: usize = 1024 * 1024;

/// Names a client from [`Action::Adopt`] until [`Notice::Closed`]. The numbers are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientKey(pub u32);

impl ClientKey {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Requests, each with its [`Call`].
#[derive(Default)]
pub struct Work {
    pub requests: Requests,
    pub calls: Vec<Call>,
}

impl Work {
    pub fn push(&mut self, request: Arguments<'_>, call: Call) {
        self.requests.push(request);
        self.calls.push(call);
    }

    #[inline(always)]
    pub fn args(&self, index: usize) -> Args<'_> {
        Args::new(self.requests.get(index), &self.calls[index])
    }

    /// Prepares the requests that have no call yet.
    #[inline(always)]
    pub fn prepare(&mut self, registry: &'static Registry, database: u32) {
        let new = self.calls.len()..self.requests.len();
        self.calls.extend(new.map(|at| Call::prepare(registry, self.requests.get(at), database)));
    }

    pub fn clear(&mut self) {
        self.requests.clear(RETAINED_BYTES);
        self.calls.clear();
    }
}

/// Consecutive requests of one client.
pub struct Run {
    pub client: ClientKey,
    pub range: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Tcp { remote: SocketAddr, local: SocketAddr, is_tls: bool },
    Unix,
}

impl Peer {
    pub fn is_tls(&self) -> bool {
        matches!(self, Self::Tcp { is_tls: true, .. })
    }

    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp { remote, .. } => remote.ip().to_canonical().is_loopback(),
            Self::Unix => true,
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { remote, .. } => remote.fmt(out),
            Self::Unix => out.write_str("a client on the Unix socket"),
        }
    }
}

pub enum Notice {
    Accepted(Socket, Peer),
    /// The common name in its certificate. It sends no request until it hears [`Action::Ready`].
    Certified(ClientKey, Vec<u8>),
    /// The answer to [`Action::Yield`]: there is room for more replies.
    Resume(ClientKey),
    /// The client will send nothing more, though requests that it did send may follow.
    InputEnded(ClientKey),
    Closed(ClientKey),
}

/// All that one turn of an I/O loop brought in.
#[derive(Default)]
pub struct Batch {
    pub work: Work,
    pub runs: Vec<Run>,
    pub notices: Vec<Notice>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.notices.is_empty()
    }

    pub fn clear(&mut self) {
        self.work.clear();
        self.runs.clear();
        self.notices.clear();
    }
}

/// What the I/O side needs to know of a client's state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    pub authenticated: bool,
    pub database: u32,
    pub class: Class,
}

/// Decides a client's output limit. Only a normal client is closed for being idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    #[default]
    Normal,
    Monitor,
    Subscriber,
    /// The engine paces what it is sent, and applies its limit.
    Replica,
}

impl Class {
    pub fn limit(self, limits: &OutputLimits) -> OutputLimit {
        match self {
            Self::Normal | Self::Monitor => limits.normal,
            Self::Subscriber => limits.pubsub,
            Self::Replica => OutputLimit::default(),
        }
    }
}

/// A connection's figures, kept by its I/O loop for CLIENT LIST.
#[derive(Debug, Default)]
pub struct Gauges {
    pub bytes_in: Counter,
    pub bytes_out: Counter,
    /// Bytes that wait to be executed, and to be sent.
    pub input: Counter,
    pub output: Counter,
    pub output_pieces: Counter,
}

/// What the I/O side does with a connection once it has queued a delivery's bytes.
#[derive(Debug)]
pub enum Action {
    Nothing,
    Adopt {
        socket: Socket,
        is_tls: bool,
        profile: Profile,
        gauges: Arc<Gauges>,
    },
    /// The run is finished: send the next.
    Ready(Profile),
    /// Its class has changed in the middle of a run, which may not finish for a long time.
    Classify(Class),
    /// The run is held up by a command that waits.
    Wait,
    /// The run has had its share: say [`Notice::Resume`] once the output is below the mark.
    Yield,
    /// Close once the output is sent.
    Finish,
    /// Close now.
    Close,
}

pub struct Delivery {
    pub client: ClientKey,
    /// Its bytes run from the previous delivery's end to here.
    pub end: Mark,
    pub action: Action,
}

/// Output for the clients of one I/O thread, in order.
#[derive(Default)]
pub struct Outbox {
    pub reply: Reply,
    pub deliveries: Vec<Delivery>,
}

impl Outbox {
    /// Addresses what was encoded since the last delivery.
    #[inline]
    pub fn deliver(&mut self, client: ClientKey, action: Action) {
        let end = self.reply.mark();
        match self.deliveries.last_mut() {
            Some(last) if last.client == client && matches!(last.action, Action::Nothing) => {
                (last.end, last.action) = (end, action);
            }
            _ => self.deliveries.push(Delivery { client, end, action }),
        }
    }

    /// Moves all of `other` to the end.
    pub fn append(&mut self, other: &mut Self) {
        if self.is_empty() {
            return std::mem::swap(self, other);
        }
        let mut start = Mark::default();
        for Delivery { client, end, action } in other.deliveries.drain(..) {
            other.reply.take(std::mem::replace(&mut start, end)..end, |part| self.reply.add(part));
            self.deliver(client, action);
        }
        other.reply.clear(RETAINED_BYTES);
    }

    pub fn drop_undelivered(&mut self) {
        self.reply.rewind(self.deliveries.last().map_or_else(Mark::default, |last| last.end));
    }

    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }
}

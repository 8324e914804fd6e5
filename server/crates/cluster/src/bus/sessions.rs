//! TLS on the links that have it. The bytes of other links pass through.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ring::{Chunk, Ring, SocketId};
use tls::{Context, Error, HANDSHAKE_TIMEOUT, Session};
use tracing::warn;

/// A link that fails is opened again ten times a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// Accepted links whose handshake is not complete.
const MOST_STRANGERS: usize = 256;

pub type Begin = fn(&Context) -> Result<Session, Error>;

#[derive(Default)]
pub struct Sessions {
    pub context: Option<Arc<Context>>,
    by_socket: HashMap<SocketId, Session>,
    /// With the time at which each began.
    handshakes: HashMap<SocketId, Instant>,
    /// The accepted ones among them, oldest first, and some that have completed since.
    strangers: VecDeque<SocketId>,
    /// Sockets whose input left something to do.
    unfinished: Vec<(SocketId, Result<(), Error>)>,
    last_warning: Option<Instant>,
}

impl Sessions {
    pub fn new(context: Option<Arc<Context>>) -> Self {
        Self { context, ..Self::default() }
    }

    pub fn open(&mut self, socket: SocketId, begin: Begin, ring: &mut Ring) {
        match self.context.as_deref().map(begin) {
            None => {}
            Some(Err(error)) => self.fail(socket, &error, ring),
            Some(Ok(session)) => {
                self.by_socket.insert(socket, session);
                self.handshakes.insert(socket, Instant::now());
                self.send(socket, Chunk::default(), ring);
            }
        }
    }

    /// Past the limit the oldest handshake gives way, so that stalled ones keep no node out.
    pub fn note_accepted(&mut self, socket: SocketId, ring: &mut Ring) {
        self.strangers.push_back(socket);
        self.strangers.retain(|it| self.handshakes.contains_key(it));
        let excess = self.strangers.len().saturating_sub(MOST_STRANGERS);
        self.strangers.drain(..excess).for_each(|oldest| ring.close(oldest));
    }

    pub fn forget(&mut self, socket: SocketId) {
        self.by_socket.remove(&socket);
        self.handshakes.remove(&socket);
        self.strangers.retain(|other| *other != socket);
        self.unfinished.retain(|(other, _)| *other != socket);
    }

    pub fn receive(&mut self, socket: SocketId, bytes: &mut [u8], mut deliver: impl FnMut(&[u8])) {
        let Some(session) = self.by_socket.get_mut(&socket) else { return deliver(bytes) };
        let outcome = session.receive(bytes, deliver);
        if !session.is_handshaking() {
            self.handshakes.remove(&socket);
        }
        if outcome.is_err() || session.has_output() {
            self.unfinished.push((socket, outcome));
        }
    }

    /// Returns how many bytes now wait to be sent.
    pub fn send(&mut self, socket: SocketId, bytes: Chunk, ring: &mut Ring) -> usize {
        let Some(session) = self.by_socket.get_mut(&socket) else {
            ring.send_chunk(socket, bytes);
            return ring.unsent(socket);
        };
        let outcome = ring.send_with(socket, bytes.len(), |out| session.send(&bytes, out));
        let unsent = ring.unsent(socket) + session.withheld();
        outcome.unwrap_or_else(|error| self.fail(socket, &error, ring));
        unsent
    }

    /// Answers handshakes, and closes the sockets whose sessions have failed or are too slow.
    pub fn tend(&mut self, ring: &mut Ring) {
        for (socket, outcome) in std::mem::take(&mut self.unfinished) {
            match outcome {
                Ok(()) => _ = self.send(socket, Chunk::default(), ring),
                Err(error) => self.fail(socket, &error, ring),
            }
        }
        let slow = self.handshakes.extract_if(|_, began| began.elapsed() > HANDSHAKE_TIMEOUT);
        slow.for_each(|(socket, _)| ring.close(socket));
    }

    fn fail(&mut self, socket: SocketId, error: &Error, ring: &mut Ring) {
        if self.last_warning.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
            self.last_warning = Some(Instant::now());
            warn!("A cluster bus link has failed: {error}");
        }
        ring.close(socket);
    }
}

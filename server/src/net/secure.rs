//! A client's TLS: a handshake that waits for its turn, and replies gathered into records.

use std::net::SocketAddr;

use tls::{HANDSHAKE_TIMEOUT, RECORD_SIZE, Session};
use tracing::debug;

use super::output::Wire;

/// The most plaintext that is encrypted into one piece of the socket's queue.
const PIECE_SIZE: usize = 4 * RECORD_SIZE;

pub struct Secure {
    pub session: Session,
    /// Until it is complete, or has failed.
    pub handshake: Option<Handshake>,
    /// Whether the last record has been queued.
    has_ended: bool,
}

#[derive(Default)]
pub struct Handshake {
    pub peer: Option<SocketAddr>,
    /// What has arrived since its last turn.
    pub input: Vec<u8>,
    pub is_queued: bool,
    seconds_waited: u64,
}

impl Handshake {
    /// Call this once a second. Time in the queue is not the client's fault, and does not count.
    pub fn times_out(&mut self) -> bool {
        self.seconds_waited += u64::from(!self.is_queued);
        self.seconds_waited > HANDSHAKE_TIMEOUT.as_secs()
    }
}

impl Secure {
    pub fn new(session: Session, peer: Option<SocketAddr>) -> Box<Self> {
        let handshake = Some(Handshake { peer, ..Handshake::default() });
        Box::new(Self { session, handshake, has_ended: false })
    }

    /// Queues whole records, and leaves the rest for [`Secure::flush`].
    pub fn write(&mut self, mut bytes: &[u8], wire: &mut Wire<'_>) {
        if !wire.unsealed.is_empty() {
            let room = (RECORD_SIZE - wire.unsealed.len()).min(bytes.len());
            wire.unsealed.extend_from_slice(bytes.split_off(..room).expect("within its length"));
            if wire.unsealed.len() == RECORD_SIZE {
                self.flush(wire);
            }
        }
        let (whole, rest) = bytes.split_at(bytes.len() - bytes.len() % RECORD_SIZE);
        whole.chunks(PIECE_SIZE).for_each(|piece| self.seal(piece, wire));
        wire.unsealed.extend_from_slice(rest);
    }

    pub fn flush(&mut self, wire: &mut Wire<'_>) {
        if !wire.unsealed.is_empty() || self.session.has_output() {
            let mut plain = std::mem::take(wire.unsealed);
            self.seal(&plain, wire);
            plain.clear();
            *wire.unsealed = plain;
        }
    }

    /// Queues the alert that says why the session ends.
    pub fn end(&mut self, wire: &mut Wire<'_>) {
        self.session.close();
        self.flush(wire);
        self.has_ended = true;
    }

    /// Tells the client, if that takes no waiting, that the closing of its socket is meant.
    pub fn end_at_once(&mut self, wire: &mut Wire<'_>) {
        if !std::mem::replace(&mut self.has_ended, true) && self.handshake.is_none() {
            let mut alert = Vec::new();
            self.session.close();
            if self.session.send(&[], &mut alert).is_ok() {
                wire.ring.send_farewell(wire.socket, &alert);
            }
        }
    }

    fn seal(&mut self, plain: &[u8], wire: &mut Wire<'_>) {
        if self.has_ended {
            return;
        }
        let encrypt = |out: &mut Vec<u8>| self.session.send(plain, out);
        if let Err(error) = wire.ring.send_with(wire.socket, plain.len(), encrypt) {
            debug!("Closing a client: {error}");
            wire.ring.close(wire.socket);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_times_out_only_while_it_waits_for_the_client() {
        let mut handshake = Handshake { is_queued: true, ..Handshake::default() };
        assert!((0..60).all(|_| !handshake.times_out()));
        handshake.is_queued = false;
        assert_eq!((0..60).position(|_| handshake.times_out()), Some(10));
    }
}

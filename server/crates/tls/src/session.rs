//! One connection's TLS, as bytes in and bytes out. An idle session holds no buffer.

use std::time::Duration;

use rustls::CommonState;
use rustls::client::UnbufferedClientConnection;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncryptError, InsufficientSizeError, UnbufferedStatus,
};

use crate::certificate::Certificate;

/// The most plaintext in one record.
pub const RECORD_SIZE: usize = 16 * 1024;
/// How long an accepted connection may take over its handshake.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that any suite adds to a record.
const RECORD_OVERHEAD: usize = 29;
/// A handshake message has at most 64 KB, but a peer could spread it over tiny records.
const LARGEST_PARTIAL: usize = 128 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("TLS: {0}")]
    Protocol(#[from] rustls::Error),
    #[error("TLS: a message is too large")]
    TooLarge,
    #[error("TLS: the session has ended")]
    Ended,
}

pub(crate) enum Side {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

pub struct Session {
    side: Side,
    /// The start of a record, or of a handshake message.
    partial: Vec<u8>,
    /// Records that go out before any other.
    pending: Vec<u8>,
    /// Plaintext that waits for the end of the handshake.
    early: Vec<u8>,
    has_failed: bool,
    input_ended: bool,
}

/// What to do once all input is used up.
#[derive(Clone, Copy)]
enum Then<'a> {
    Rest,
    Send(&'a [u8]),
    Close,
}

enum Progress {
    More,
    InputEnded,
    Done,
}

impl Session {
    pub(crate) fn new(side: Side) -> Result<Self, Error> {
        let (partial, pending, early) = Default::default();
        let mut new = Self { side, partial, pending, early, has_failed: false, input_ended: false };
        new.receive(&mut [], |_| {}).map(|()| new)
    }

    pub fn is_handshaking(&self) -> bool {
        self.state().is_handshaking()
    }

    /// Whether the peer has said that it will send no more.
    pub fn input_ended(&self) -> bool {
        self.input_ended
    }

    /// Whether [`Session::send`] has something of its own to send, such as a handshake message.
    pub fn has_output(&self) -> bool {
        !self.pending.is_empty()
    }

    /// The plaintext that waits for the end of the handshake, in bytes.
    pub fn withheld(&self) -> usize {
        self.early.len()
    }

    /// That of the peer's certificate, once it is verified.
    pub fn peer_common_name(&self) -> Option<&[u8]> {
        let chain = self.state().peer_certificates().filter(|_| !self.is_handshaking())?;
        Certificate::parse(chain.first()?)?.common_name()
    }

    /// Decrypts `bytes` where they are, and gives each record to `deliver`. After an error, the
    /// alert that explains it can still be sent.
    pub fn receive(
        &mut self,
        bytes: &mut [u8],
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        if self.input_ended {
            return Ok(());
        }
        let (mut partial, mut out) =
            (std::mem::take(&mut self.partial), std::mem::take(&mut self.pending));
        let used = if partial.is_empty() {
            let used = self.run(bytes, &mut deliver, Then::Rest, &mut out);
            used.map(|used| partial.extend_from_slice(&bytes[used..]))
        } else {
            partial.extend_from_slice(bytes);
            let used = self.run(&mut partial, &mut deliver, Then::Rest, &mut out);
            used.map(|used| drop(partial.drain(..used)))
        };
        self.pending = out;
        used?;
        if partial.len() > LARGEST_PARTIAL {
            self.has_failed = true;
            return Err(Error::TooLarge);
        } else if !partial.is_empty() {
            self.partial = partial;
        }
        if !self.early.is_empty() && !self.is_handshaking() {
            let early = std::mem::take(&mut self.early);
            self.queue(Then::Send(&early))?;
        }
        Ok(())
    }

    /// Appends what is due to `out`, and then `plain` in as few records as hold it.
    pub fn send(&mut self, plain: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        if self.has_output() {
            out.extend_from_slice(&std::mem::take(&mut self.pending));
        }
        match plain {
            [] => {}
            _ if self.is_handshaking() && !self.has_failed => self.early.extend_from_slice(plain),
            _ => return self.write(Then::Send(plain), out),
        }
        Ok(())
    }

    /// Has the next [`Session::send`] tell the peer that nothing follows.
    pub fn close(&mut self) {
        let _ = self.queue(Then::Close);
    }

    fn queue(&mut self, then: Then<'_>) -> Result<(), Error> {
        let mut out = std::mem::take(&mut self.pending);
        let outcome = self.write(then, &mut out);
        self.pending = out;
        outcome
    }

    /// rustls must be shown the partial input, since it remembers positions in it.
    fn write(&mut self, then: Then<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        let mut partial = std::mem::take(&mut self.partial);
        let used = self.run(&mut partial, &mut |_| {}, then, out)?;
        partial.drain(..used);
        self.partial = partial;
        Ok(())
    }

    fn state(&self) -> &CommonState {
        match &self.side {
            Side::Client(connection) => connection,
            Side::Server(connection) => connection,
        }
    }

    /// Returns how much of `input` is used up.
    fn run(
        &mut self,
        input: &mut [u8],
        deliver: &mut dyn FnMut(&[u8]),
        then: Then<'_>,
        out: &mut Vec<u8>,
    ) -> Result<usize, Error> {
        let (mut used, mut failure) = (0, self.has_failed.then_some(Error::Ended));
        // After a failure, it goes on only to collect the alert.
        while failure.is_none() || self.state().wants_write() {
            let rest = &mut input[used..];
            let (discard, progress) = match &mut self.side {
                Side::Client(it) => step(it.process_tls_records(rest), deliver, then, out),
                Side::Server(it) => step(it.process_tls_records(rest), deliver, then, out),
            };
            used += discard;
            match progress {
                Ok(Progress::More) => {}
                Ok(Progress::InputEnded) => self.input_ended = true,
                Ok(Progress::Done) => return Ok(used),
                Err(error) => (failure, self.has_failed) = (Some(error), true),
            }
        }
        Err(failure.expect("the loop has ended"))
    }
}

fn step<Data>(
    UnbufferedStatus { mut discard, state }: UnbufferedStatus<'_, '_, Data>,
    deliver: &mut dyn FnMut(&[u8]),
    then: Then<'_>,
    out: &mut Vec<u8>,
) -> (usize, Result<Progress, Error>) {
    let progress = state.map_err(Error::from).and_then(|state| match (state, then) {
        (ConnectionState::ReadTraffic(mut records), _) => {
            while let Some(record) = records.next_record().transpose()? {
                discard += record.discard;
                deliver(record.payload);
            }
            Ok(Progress::More)
        }
        (ConnectionState::EncodeTlsData(mut message), _) => {
            let encode = |space: &mut [u8]| match message.encode(space) {
                Err(EncodeError::InsufficientSize(lack)) => Err(Some(lack)),
                outcome => outcome.or(Err(None)),
            };
            append(out, 0, encode).map(|()| Progress::More)
        }
        (ConnectionState::TransmitTlsData(transmission), _) => {
            transmission.done();
            Ok(Progress::More)
        }
        (ConnectionState::PeerClosed, _) => Ok(Progress::InputEnded),
        (ConnectionState::WriteTraffic(mut writer), Then::Send(plain)) => {
            let size = plain.len() + plain.len().div_ceil(RECORD_SIZE) * RECORD_OVERHEAD;
            append(out, size, |space| writer.encrypt(plain, space).map_err(lack_in))
                .map(|()| Progress::Done)
        }
        (ConnectionState::WriteTraffic(mut writer), Then::Close) => {
            append(out, 0, |space| writer.queue_close_notify(space).map_err(lack_in))
                .map(|()| Progress::Done)
        }
        (_, Then::Send(_)) => Err(Error::Ended),
        _ => Ok(Progress::Done),
    });
    (discard, progress)
}

fn lack_in(error: EncryptError) -> Option<InsufficientSizeError> {
    match error {
        EncryptError::InsufficientSize(lack) => Some(lack),
        EncryptError::EncryptExhausted => None,
    }
}

/// Gives `fill` room at the end of `out`: `size` bytes at first, and then what it says it lacks.
fn append(
    out: &mut Vec<u8>,
    mut size: usize,
    mut fill: impl FnMut(&mut [u8]) -> Result<usize, Option<InsufficientSizeError>>,
) -> Result<(), Error> {
    let start = out.len();
    loop {
        out.resize(start + size, 0);
        match fill(&mut out[start..]) {
            Err(Some(lack)) => size = lack.required_size,
            outcome => {
                out.truncate(start + outcome.unwrap_or(0));
                return outcome.map(drop).or(Err(Error::Ended));
            }
        }
    }
}

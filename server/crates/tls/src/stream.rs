//! A blocking connection, with or without TLS.

use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::{Connector, RECORD_SIZE, Session};

const BUFFER: usize = 64 << 10;

/// Reads are buffered. One thread may read while one other writes to a [`Stream::writer`].
pub struct Stream {
    socket: TcpStream,
    /// Never locked while waiting for the socket.
    session: Option<Arc<Mutex<Session>>>,
    received: Vec<u8>,
    decrypted: Vec<u8>,
    /// What is still to be read: of `decrypted` with TLS, and of `received` without.
    unread: std::ops::Range<usize>,
}

impl Stream {
    /// With a connector, it returns once the handshake is complete.
    pub fn open(socket: TcpStream, tls: Option<&Connector>) -> io::Result<Self> {
        let session = tls.map(Connector::connect).transpose().map_err(io::Error::other)?;
        let mut stream = Self::new(socket, session.map(|session| Arc::new(session.into())));
        while stream.session().is_some_and(|session| session.is_handshaking()) {
            (&stream).flush()?;
            match stream.receive() {
                Ok(0) => return Err(io::Error::other("TLS: the peer left during the handshake")),
                Ok(_) => {}
                Err(error) => return (&stream).flush().and(Err(error)),
            }
        }
        (&stream).flush().map(|()| stream)
    }

    /// Another handle on the connection, only for writing.
    pub fn writer(&self) -> io::Result<Self> {
        Ok(Self::new(self.socket.try_clone()?, self.session.clone()))
    }

    /// For a caller that goes on without blocking. Nothing may be unread, and no writer left.
    pub fn into_parts(self) -> (TcpStream, Option<Session>) {
        let alone = |shared| Mutex::into_inner(Arc::into_inner(shared)?).ok();
        (self.socket, self.session.map(|shared| alone(shared).expect("no writer is left")))
    }

    /// For its options and addresses, and to shut it down.
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    pub fn is_encrypted(&self) -> bool {
        self.session.is_some()
    }

    fn new(socket: TcpStream, session: Option<Arc<Mutex<Session>>>) -> Self {
        Self { socket, session, received: Vec::new(), decrypted: Vec::new(), unread: 0..0 }
    }

    fn session(&self) -> Option<MutexGuard<'_, Session>> {
        self.session.as_deref().map(lock)
    }

    /// Reads from the socket once. Returns zero at the end of input.
    fn receive(&mut self) -> io::Result<usize> {
        if self.session().is_some_and(|session| session.input_ended()) {
            return Ok(0);
        }
        self.received.resize(BUFFER, 0);
        let len = loop {
            match self.socket.read(&mut self.received) {
                // A read with a timeout fails like this if the process is stopped and continued.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        self.unread = 0..len;
        if let Some(session) = &self.session {
            self.decrypted.clear();
            let keep = |plain: &[u8]| self.decrypted.extend_from_slice(plain);
            let outcome = lock(session).receive(&mut self.received[..len], keep);
            self.unread = 0..self.decrypted.len();
            outcome.map_err(io::Error::other)?;
        }
        Ok(len)
    }
}

fn lock(session: &Mutex<Session>) -> MutexGuard<'_, Session> {
    session.lock().expect("a panic ends the process")
}

impl BufRead for Stream {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() && self.receive()? > 0 {}
        let bytes = if self.is_encrypted() { &self.decrypted } else { &self.received };
        Ok(&bytes[self.unread.clone()])
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        self.unread.start += len;
    }
}

impl Read for Stream {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(session) = &self.session else { return (&self.socket).write(bytes) };
        let (bytes, mut records) = (&bytes[..bytes.len().min(4 * RECORD_SIZE)], Vec::new());
        lock(session).send(bytes, &mut records).map_err(io::Error::other)?;
        (&self.socket).write_all(&records).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.is_encrypted() { self.write(&[]).map(drop) } else { Ok(()) }
    }
}

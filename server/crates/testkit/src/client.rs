//! A blocking client. Methods named `try_*` return errors; the others panic, as a test wants.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr};
use std::path::Path;
use std::time::Duration;
use std::{fmt, str::FromStr};

use socket2::{SockAddr, Socket, Type};

use crate::notation::{abridge, parse_command};
use crate::{PATIENCE, Reply, matches};

/// Encodes a command as a RESP array.
pub fn encode(arguments: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", arguments.len()).into_bytes();
    for argument in arguments {
        let argument = argument.as_ref();
        bytes.extend_from_slice(format!("${}\r\n", argument.len()).as_bytes());
        bytes.extend_from_slice(argument);
        bytes.extend_from_slice(b"\r\n");
    }
    bytes
}

/// What came of waiting on a connection.
#[derive(Debug, PartialEq, Eq)]
pub enum Received {
    Reply(Reply),
    Nothing,
    Closed,
}

impl Received {
    pub const NOTHING: &str = "(nothing yet)";
    pub const CLOSED: &str = "(closed)";

    /// Like [`matches`], with the patterns `(nothing yet)` and `(closed)`.
    pub fn matches(&self, pattern: &str) -> bool {
        match self {
            Self::Reply(reply) => matches(pattern, reply),
            _ => pattern == self.to_string(),
        }
    }
}

impl fmt::Display for Received {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reply(reply) => reply.fmt(f),
            Self::Nothing => f.write_str(Self::NOTHING),
            Self::Closed => f.write_str(Self::CLOSED),
        }
    }
}

pub struct Client {
    input: BufReader<Socket>,
}

impl Client {
    pub fn try_connect(address: impl Into<SocketAddr>) -> io::Result<Self> {
        let client = Self::open(&address.into().into())?;
        client.socket().set_tcp_nodelay(true)?;
        Ok(client)
    }

    pub fn try_connect_unix(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open(&SockAddr::unix(path)?)
    }

    fn open(address: &SockAddr) -> io::Result<Self> {
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.connect(address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { input: BufReader::new(socket) })
    }

    pub fn socket(&self) -> &Socket {
        self.input.get_ref()
    }

    pub fn try_send_raw(&self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.socket().write_all(bytes.as_ref())
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.input)
    }

    pub fn try_call(&mut self, arguments: &[impl AsRef<[u8]>]) -> io::Result<Reply> {
        self.try_send_raw(encode(arguments))?;
        self.try_read()
    }

    /// Waits up to `limit` for a reply to begin.
    pub fn try_receive(&mut self, limit: Duration) -> io::Result<Received> {
        if self.input.buffer().is_empty() {
            self.socket().set_read_timeout(Some(limit))?;
            let at_end = self.input.fill_buf().map(<[u8]>::is_empty);
            self.socket().set_read_timeout(Some(PATIENCE))?;
            match at_end.map_err(|error| (error.kind(), error)) {
                Ok(false) => {}
                Ok(true) | Err((ErrorKind::ConnectionReset, _)) => return Ok(Received::Closed),
                Err((ErrorKind::WouldBlock, _)) => return Ok(Received::Nothing),
                Err((ErrorKind::Interrupted, _)) => return self.try_receive(limit),
                Err((_, error)) => return Err(error),
            }
        }
        self.try_read().map(Received::Reply)
    }

    #[track_caller]
    pub fn send_raw(&self, bytes: impl AsRef<[u8]>) {
        self.try_send_raw(bytes).expect("the server takes the request");
    }

    /// Sends a command written in the [notation](crate::notation) of transcripts.
    #[track_caller]
    pub fn send(&self, command: &str) {
        self.send_raw(encode(&parse_command(command).expect("a well-quoted command")));
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("the server replies")
    }

    #[track_caller]
    pub fn call(&mut self, command: &str) -> Reply {
        self.send(command);
        self.read()
    }

    /// Asserts that what arrives next [matches](Received::matches) `pattern`.
    #[track_caller]
    pub fn expect(&mut self, pattern: &str) {
        let limit = crate::transcript::time_allowed(pattern);
        let received = self.try_receive(limit).expect("a well-formed reply");
        assert!(received.matches(pattern), "expected {pattern}\n     got {}", abridge(received));
    }

    /// Sends `command` and asserts that its reply matches `pattern`.
    #[track_caller]
    pub fn check(&mut self, command: &str, pattern: &str) {
        self.send(command);
        self.expect(pattern);
    }

    /// One field of `INFO everything`.
    pub fn try_info<T: FromStr>(&mut self, field: &str) -> Option<T> {
        let info = self.try_call(&["INFO", "everything"]).ok()?.text();
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        value.parse().ok()
    }

    #[track_caller]
    pub fn info<T: FromStr>(&mut self, field: &str) -> T {
        let Some(value) = self.try_info(field) else {
            panic!("INFO has no usable field {field}");
        };
        value
    }

    /// Ends the input of the server, and keeps reading.
    #[track_caller]
    pub fn half_close(&self) {
        self.socket().shutdown(Shutdown::Write).expect("the connection is open");
    }

    /// Drops the connection with a TCP reset.
    #[track_caller]
    pub fn reset(self) {
        self.socket().set_linger(Some(Duration::ZERO)).expect("the socket takes SO_LINGER");
    }
}

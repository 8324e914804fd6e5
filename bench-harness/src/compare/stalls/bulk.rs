//! A connection that discards replies without parsing them, so that it never is the limit.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use socket2::Socket;
use testkit::encode;

use crate::compare::servers::Server;

const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const PONG: &[u8] = b"+PONG\r\n";
const BUFFER_BYTES: usize = 256 << 10;

pub struct Bulk {
    socket: Socket,
    buffer: Vec<u8>,
}

pub fn request(line: &str) -> Vec<u8> {
    encode(&line.split(' ').collect::<Vec<_>>())
}

impl Bulk {
    pub fn connect(server: &Server) -> Result<Self> {
        Ok(Self { socket: server.target.connect()?, buffer: vec![0; BUFFER_BYTES] })
    }

    /// Sends `requests` so many times over, and reads meanwhile. The first reply must be no error.
    pub fn exchange(&mut self, requests: &[u8], times: u64) -> Result<()> {
        let Self { socket, buffer } = self;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // The reader reports a broken connection.
                let mut all = (0..times).map(|_| requests).chain([PING]);
                all.try_for_each(|bytes| (&*socket).write_all(bytes))
            });
            discard_until(socket, buffer, PONG)
        })
    }

    /// Each batch is made while the server works on the one before.
    pub fn feed(&mut self, mut batches: impl Iterator<Item = Vec<u8>>) -> Result<()> {
        let mut next = batches.next();
        while let Some(mut batch) = next {
            batch.extend(PING);
            self.socket.write_all(&batch)?;
            next = batches.next();
            discard_until(&self.socket, &mut self.buffer, PONG)?;
        }
        Ok(())
    }

    /// Asks for a snapshot as a replica does.
    pub fn sync(&mut self) -> Result<()> {
        self.exchange(&request("REPLCONF capa eof"), 1)?;
        self.socket.write_all(&request("PSYNC ? -1"))?;
        let mark = loop {
            let line = self.line()?;
            ensure!(!line.starts_with(b"-"), "PSYNC answers {}", line.escape_ascii());
            if let Some(mark) = line.strip_prefix(b"$") {
                break mark.strip_prefix(b"EOF:").context("the sync is not diskless")?.to_vec();
            }
        };
        discard_until(&self.socket, &mut self.buffer, mark.trim_ascii())
    }

    fn line(&mut self) -> Result<Vec<u8>> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while byte != *b"\n" {
            self.socket.read_exact(&mut byte)?;
            line.extend(byte);
        }
        Ok(line)
    }
}

fn discard_until(mut socket: &Socket, buffer: &mut [u8], end: &[u8]) -> Result<()> {
    let mut tail = Vec::<u8>::new();
    while tail != end {
        let length = socket.read(buffer)?;
        ensure!(length > 0, "the server closed the connection");
        let is_error = tail.is_empty() && buffer[0] == b'-';
        ensure!(!is_error, "the answer is {}", buffer[..length.min(200)].escape_ascii());
        tail.extend(&buffer[length.saturating_sub(end.len())..length]);
        tail.drain(..tail.len().saturating_sub(end.len()));
    }
    Ok(())
}

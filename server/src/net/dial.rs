//! A blocking connection to another server, for a thread of its own.

use std::io::{self, BufRead, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use resp::Reply;
use socket2::{Domain, Socket, Type};
use tls::{Connector, Stream};

const BUFFER: usize = 64 << 10;
const LONGEST_LINE: u64 = 4096;

pub struct Outbound {
    pub stream: Stream,
}

/// Tries each address of `host`. `timeout` also limits every later read and write.
pub fn dial(
    host: &str,
    port: u16,
    source: Option<IpAddr>,
    timeout: Duration,
    tls: Option<&Connector>,
) -> io::Result<Outbound> {
    let connect = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if let Some(source) = source {
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        socket.connect_timeout(&address.into(), timeout)?;
        socket.set_tcp_nodelay(true)?;
        let socket = TcpStream::from(socket);
        set_timeout(&socket, timeout).map(|()| socket)
    };
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| connect(address));
    }
    Ok(Outbound { stream: Stream::open(outcome?, tls)? })
}

fn set_timeout(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))
}

impl Outbound {
    /// Not for reading or writing, which would bypass TLS.
    pub fn socket(&self) -> &TcpStream {
        self.stream.socket()
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        set_timeout(self.socket(), timeout)
    }

    pub fn send(&self, words: &[&[u8]]) -> io::Result<()> {
        let mut pipeline = self.pipeline();
        pipeline.push(words).and_then(|()| pipeline.flush())
    }

    pub fn pipeline(&self) -> Pipeline<'_> {
        Pipeline { link: self, unsent: Reply::default() }
    }

    /// The next line that is not empty: a server sends empty ones to show that it is alive.
    pub fn line(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let mut line = Vec::new();
            (&mut self.stream).take(LONGEST_LINE).read_until(b'\n', &mut line)?;
            match line.trim_ascii_end() {
                _ if line.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ if !line.ends_with(b"\n") => {
                    return Err(io::Error::other("it does not speak RESP"));
                }
                [] => {}
                text => return Ok(text.to_vec()),
            }
        }
    }

    /// For a request that is answered with one line.
    pub fn ask(&mut self, words: &[&[u8]]) -> io::Result<Vec<u8>> {
        self.send(words).and_then(|()| self.line())
    }
}

/// Requests that share their writes. The last of them leave with [`Pipeline::flush`].
pub struct Pipeline<'a> {
    link: &'a Outbound,
    unsent: Reply,
}

impl Pipeline<'_> {
    pub fn push(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        self.unsent.array(words.len());
        for word in words.iter().map(AsRef::as_ref) {
            self.unsent.bulk_header(word.len());
            // In pieces, so that a large word is never held twice.
            for piece in word.chunks(BUFFER) {
                self.unsent.raw(piece);
                if self.unsent.bytes().len() >= BUFFER {
                    self.flush()?;
                }
            }
            self.unsent.bulk_end();
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        (&self.link.stream).write_all(self.unsent.bytes())?;
        self.unsent.clear(usize::MAX);
        Ok(())
    }
}

//! The server under load.

use std::fmt;
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use socket2::Socket;
use testkit::Reply;
use tls::{Connector, Session, Stream};

use super::PATIENCE;

pub enum Target {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
    Tls(Box<Target>, Connector),
}

pub fn handshake(port: &Target, connector: &Connector) -> Result<Stream> {
    let socket = port.connect()?;
    socket.set_read_timeout(Some(PATIENCE))?;
    Stream::open(socket.into(), Some(connector))
        .with_context(|| format!("cannot connect to {port}"))
}

pub fn switch_to_resp3(mut socket: &Socket) -> Result<()> {
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(&testkit::encode(&["HELLO", "3"]))?;
    let reply = Reply::read(&mut BufReader::new(socket))?;
    ensure!(matches!(reply, Reply::Map(_)), "HELLO 3 is answered with {reply}");
    Ok(())
}

impl Target {
    /// With its session, if it uses TLS.
    pub fn open(&self) -> Result<(Socket, Option<Session>)> {
        let Self::Tls(port, connector) = self else { return Ok((self.connect()?, None)) };
        let (socket, session) = handshake(port, connector)?.into_parts();
        Ok((socket.into(), session))
    }

    pub fn connect(&self) -> Result<Socket> {
        let socket = match self {
            Self::Tcp { host, port } => TcpStream::connect((&**host, *port)).and_then(|stream| {
                let socket = Socket::from(stream);
                socket.set_tcp_nodelay(true)?;
                // Close by reset: rounds of thousands of connections would leave every local port
                // in TIME_WAIT.
                socket.set_linger(Some(Duration::ZERO))?;
                Ok(socket)
            }),
            Self::Unix(path) => UnixStream::connect(path).map(Socket::from),
            Self::Tls(..) => bail!("this workload does not run over TLS"),
        };
        socket.with_context(|| format!("cannot connect to {self}"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => write!(formatter, "{host}:{port}"),
            Self::Unix(path) => write!(formatter, "{}", path.display()),
            Self::Tls(port, _) => port.fmt(formatter),
        }
    }
}

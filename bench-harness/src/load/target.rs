//! The server under load.

use std::fmt;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::Socket;

pub enum Target {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl Target {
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
        };
        socket.with_context(|| format!("cannot connect to {self}"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => write!(formatter, "{host}:{port}"),
            Self::Unix(path) => write!(formatter, "{}", path.display()),
        }
    }
}

//! Opens and closes the listening sockets. A ring accepts on a duplicate of each.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::libc::{EAFNOSUPPORT, EPROTONOSUPPORT};
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};
use tracing::info;

use super::Network;
use crate::config::Config;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {place}: {cause}")]
pub struct ListenError {
    place: String,
    cause: io::Error,
}

fn failed_at(place: impl ToString) -> impl Fn(io::Error) -> ListenError {
    move |cause| ListenError { place: place.to_string(), cause }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Plain,
    Tls,
}

impl Port {
    pub fn of(self, config: &Config) -> u16 {
        match self {
            Self::Plain => config.port,
            Self::Tls => config.tls_port,
        }
    }
}

#[derive(Default)]
pub struct Listeners {
    tcp: Vec<(Port, Socket)>,
    unix_path: Option<PathBuf>,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.tcp.is_empty() && self.unix_path.is_none()
    }

    pub fn open_tcp(
        &mut self,
        port: Port,
        config: &Config,
        patience: Duration,
        network: &mut Network,
    ) -> Result<(), ListenError> {
        for socket in bind_all(config, port.of(config), patience)? {
            network.listen(socket.try_clone().map_err(failed_at(port.of(config)))?, port);
            self.tcp.push((port, socket));
        }
        Ok(())
    }

    pub fn open_unix(&mut self, config: &Config, network: &mut Network) -> Result<(), ListenError> {
        let Some(path) = &config.unixsocket else { return Ok(()) };
        network.listen(bind_unix(path, config).map_err(failed_at(path.display()))?, Port::Plain);
        self.unix_path = Some(std::path::absolute(path).map_err(failed_at(path.display()))?);
        info!("Listening on {}", path.display());
        Ok(())
    }

    pub fn set_keepalive(&self, seconds: u32) -> io::Result<()> {
        self.tcp.iter().try_for_each(|(_, socket)| set_keepalive(socket, seconds))
    }

    /// Shutting a listener down frees its port at once, and makes the ring drop its duplicate.
    pub fn close_tcp(&mut self, port: Port) {
        for (_, socket) in self.tcp.extract_if(.., |(its, _)| *its == port) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        self.close_tcp(Port::Plain);
        self.close_tcp(Port::Tls);
        if let Some(path) = &self.unix_path {
            let _ = fs::remove_file(path);
        }
    }
}

/// How long a port that is in use is waited for at the start: the kernel takes a moment to release
/// that of a killed process which used io_uring.
pub const BIND_PATIENCE: Duration = Duration::from_secs(2);

/// Listens on `port`, unless that is zero, at every address of `bind`.
pub fn bind_all(
    config: &Config,
    port: u16,
    patience: Duration,
) -> Result<Vec<Socket>, ListenError> {
    let (give_up, mut sockets) = (Instant::now() + patience, Vec::new());
    for bind in config.bind.iter().filter(|_| port != 0) {
        let address = SocketAddr::new(bind.ip, port);
        let socket = loop {
            match bind_tcp(address, config) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < give_up => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                result => break result,
            }
        };
        match socket {
            Err(error) if is_absent(&error, bind.optional) => {
                info!("Not listening on {address}: {error}")
            }
            socket => {
                sockets.push(socket.map_err(failed_at(address))?);
                info!("Listening on {address}");
            }
        }
    }
    Ok(sockets)
}

fn is_absent(error: &io::Error, optional: bool) -> bool {
    matches!(error.raw_os_error(), Some(EAFNOSUPPORT | EPROTONOSUPPORT))
        || (optional && error.kind() == ErrorKind::AddrNotAvailable)
}

/// Accepted sockets inherit these options, which saves system calls on each.
fn bind_tcp(address: SocketAddr, config: &Config) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    set_keepalive(&socket, config.tcp_keepalive)?;
    socket.bind(&address.into())?;
    socket.listen(config.tcp_backlog as i32)?;
    Ok(socket)
}

fn bind_unix(path: &Path, config: &Config) -> io::Result<Socket> {
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    if config.unixsocketperm != 0 {
        fs::set_permissions(path, Permissions::from_mode(config.unixsocketperm))?;
    }
    socket.listen(config.tcp_backlog as i32)?;
    Ok(socket)
}

/// A dead peer is noticed after about twice `seconds`.
fn set_keepalive(socket: &Socket, seconds: u32) -> io::Result<()> {
    const KERNEL_LIMIT: u32 = 32767;
    if seconds == 0 {
        return socket.set_keepalive(false);
    }
    let idle = Duration::from_secs(seconds.min(KERNEL_LIMIT).into());
    let interval = (idle / 3).max(Duration::from_secs(1));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3),
    )
}

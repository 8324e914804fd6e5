//! The links' sockets.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use ring::{Backend, Chunk, Doorbell, Event, Ring, Socket, SocketId};
use socket2::{Domain, TcpKeepalive, Type};
use tracing::{debug, warn};

use super::sessions::{Begin, Sessions};
use super::shared::Shared;
use crate::{Cluster, Host, LinkId};

/// Ends links whose peer vanished without closing them, and that nothing is sent on.
const KEEPALIVE: Duration = Duration::from_secs(30);

type Resolved = (LinkId, io::Result<SocketAddr>);

pub struct Sockets {
    ring: Ring,
    doorbell: Arc<Doorbell>,
    source: Option<IpAddr>,
    /// `None` while a name is being resolved.
    by_link: HashMap<LinkId, Option<SocketId>>,
    by_socket: HashMap<SocketId, LinkId>,
    pub sessions: Sessions,
    resolved: (Sender<Resolved>, Receiver<Resolved>),
}

impl Sockets {
    pub fn new(
        doorbell: &Arc<Doorbell>,
        listeners: Vec<Socket>,
        source: Option<IpAddr>,
        tls: Option<Arc<tls::Context>>,
    ) -> io::Result<Self> {
        // The bus has little traffic, and epoll works everywhere.
        let mut ring = Ring::new(&ring::Options::new(Backend::Epoll), Arc::clone(doorbell))?;
        for listener in listeners {
            ring.listen(listener);
        }
        Ok(Self {
            ring,
            doorbell: Arc::clone(doorbell),
            source,
            by_link: HashMap::new(),
            by_socket: HashMap::new(),
            sessions: Sessions::new(tls),
            resolved: mpsc::channel(),
        })
    }

    /// Sends what is queued, waits up to `timeout`, and tells the cluster what happened.
    pub fn turn(
        &mut self,
        timeout: Duration,
        cluster: &mut Cluster,
        shared: &Shared,
    ) -> io::Result<()> {
        let (mut accepted, mut ended) = (Vec::new(), Vec::new());
        self.ring.turn(Some(timeout), |event| match event {
            Event::Accepted { socket, .. } => accepted.push(socket),
            Event::AcceptFailed(error) => warn!("Cannot accept a cluster bus link: {error}"),
            Event::Received(socket, bytes) => {
                if let Some(&link) = self.by_socket.get(&socket) {
                    cluster.observe(shared.now(), shared.facts());
                    self.sessions.receive(socket, bytes, |plain| cluster.received(link, plain));
                }
            }
            Event::Sent(socket, unsent) => {
                if let Some(&link) = self.by_socket.get(&socket) {
                    cluster.backlog(link, unsent);
                }
            }
            Event::EndOfInput(socket) => ended.extend(self.by_socket.get(&socket).copied()),
            Event::Closed(socket) => {
                self.sessions.forget(socket);
                if let Some(link) = self.by_socket.remove(&socket) {
                    self.by_link.remove(&link);
                    cluster.closed(link);
                }
            }
            Event::Filled(..) => unreachable!("no buffer is lent to the ring"),
        })?;

        cluster.observe(shared.now(), shared.facts());
        self.sessions.tend(&mut self.ring);
        for link in ended {
            self.close(link);
            cluster.closed(link);
        }
        for socket in accepted {
            if let Err(error) = self.accept(socket, cluster) {
                debug!("A cluster bus link ended as it was accepted: {error}");
            }
        }
        while let Ok((link, address)) = self.resolved.1.try_recv() {
            if self.by_link.remove(&link).is_some() {
                self.dial(link, address, cluster);
            }
        }
        Ok(())
    }

    pub fn connect(&mut self, link: LinkId, host: Host, port: u16, cluster: &mut Cluster) {
        if let Ok(ip) = host.as_str().parse() {
            return self.dial(link, Ok(SocketAddr::new(ip, port)), cluster);
        }
        // A slow name server must not hold up the other links.
        let (resolved, doorbell) = (self.resolved.0.clone(), Arc::clone(&self.doorbell));
        let lookup = thread::Builder::new().name("cluster-dns".into()).spawn(move || {
            let found = (host.as_str(), port).to_socket_addrs().and_then(|addresses| {
                addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound.into())
            });
            let _ = resolved.send((link, found));
            doorbell.ring();
        });
        match lookup {
            Ok(_) => _ = self.by_link.insert(link, None),
            Err(error) => self.dial(link, Err(error), cluster),
        }
    }

    pub fn send(&mut self, link: LinkId, bytes: Chunk, cluster: &mut Cluster) {
        if let Some(&Some(socket)) = self.by_link.get(&link) {
            cluster.backlog(link, self.sessions.send(socket, bytes, &mut self.ring));
        }
    }

    pub fn close(&mut self, link: LinkId) {
        if let Some(Some(socket)) = self.by_link.remove(&link) {
            self.by_socket.remove(&socket);
            self.ring.close(socket);
        }
    }

    fn accept(&mut self, socket: Socket, cluster: &mut Cluster) -> io::Result<()> {
        tune(&socket)?;
        let ip = |address: socket2::SockAddr| {
            address.as_socket().map(|address| address.ip()).ok_or(io::ErrorKind::Unsupported)
        };
        let link = cluster.accepted(ip(socket.peer_addr()?)?, ip(socket.local_addr()?)?);
        let socket = self.adopt(link, socket, tls::Context::accept_node);
        self.sessions.note_accepted(socket, &mut self.ring);
        Ok(())
    }

    /// The link counts as connected at once: the ring holds its output until it is, and reports
    /// a failure as the end of its input.
    fn dial(&mut self, link: LinkId, address: io::Result<SocketAddr>, cluster: &mut Cluster) {
        match address.and_then(|address| start_connecting(address, self.source)) {
            Ok(socket) => {
                self.adopt(link, socket, |context| context.connector.connect());
                cluster.connected(link);
            }
            Err(error) => {
                debug!("Cannot open a cluster bus link: {error}");
                cluster.closed(link);
            }
        }
    }

    fn adopt(&mut self, link: LinkId, socket: Socket, begin: Begin) -> SocketId {
        let socket = self.ring.adopt(socket);
        self.sessions.open(socket, begin, &mut self.ring);
        self.by_link.insert(link, Some(socket));
        self.by_socket.insert(socket, link);
        socket
    }
}

fn start_connecting(address: SocketAddr, source: Option<IpAddr>) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    tune(&socket)?;
    if let Some(source) = source.filter(|source| source.is_ipv4() == address.is_ipv4()) {
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => socket.take_error()?.map_or(Ok(socket), Err),
    }
}

fn tune(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))
}

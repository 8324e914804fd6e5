//! One ring and its connections. The same loop runs inline and on I/O threads.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use resp::{Mark, Reply};
use ring::{Event, Options, Ring, Socket, SocketId};
use tracing::{debug, warn};

use super::connection::{Connection, Intake};
use super::output::{Output, Wire};
use super::secure::Secure;
use super::shared::Settings;
use super::{Port, Shared};
use crate::mail::{Action, Batch, Delivery, Notice, Outbox, Peer, RETAINED_BYTES};

const SECOND: Duration = Duration::from_secs(1);
/// A lack of descriptors, or a failed handshake, is a warning at most this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// A turn starts no further TLS handshake after this long.
const HANDSHAKE_SHARE: Duration = Duration::from_micros(500);

pub struct IoLoop {
    number: usize,
    shared: Arc<Shared>,
    ring: Ring,
    /// By socket; a listener has none.
    connections: Vec<Option<Connection>>,
    /// By client key.
    sockets: Vec<Option<SocketId>>,
    /// Connections to advance in this turn or the next.
    listed: Vec<SocketId>,
    tls_listeners: Vec<SocketId>,
    /// Connections whose handshake has input, in order of arrival.
    handshakes: VecDeque<SocketId>,
    /// Whether any handshake may need timing out.
    has_handshakes: bool,
    unsealed: Vec<u8>,
    batch: Batch,
    settings: Settings,
    slice: Reply,
    last_timer_check: Instant,
    last_accept_warning: Option<Instant>,
    last_handshake_warning: Option<Instant>,
}

impl IoLoop {
    pub fn new(number: usize, options: &Options, shared: Arc<Shared>) -> io::Result<Self> {
        shared.traffic[number].thread_id.set(nix::unistd::gettid().as_raw() as usize);
        Ok(Self {
            number,
            ring: Ring::new(options, shared.doorbells[number].clone())?,
            shared,
            connections: Vec::new(),
            sockets: Vec::new(),
            listed: Vec::new(),
            tls_listeners: Vec::new(),
            handshakes: VecDeque::new(),
            has_handshakes: false,
            unsealed: Vec::new(),
            batch: Batch::default(),
            settings: Settings::default(),
            slice: Reply::default(),
            last_timer_check: Instant::now(),
            last_accept_warning: None,
            last_handshake_warning: None,
        })
    }

    /// The batch being built. Take it by swapping in an empty one.
    pub fn batch(&mut self) -> &mut Batch {
        &mut self.batch
    }

    pub fn listen(&mut self, listener: Socket, port: Port) {
        let socket = self.ring.listen(listener);
        self.tls_listeners.extend((port == Port::Tls).then_some(socket));
        place(&mut self.connections, socket.index(), None);
    }

    /// Sends, receives and parses. It sleeps up to `timeout` unless `has_mail`, which is asked at
    /// the last moment at which the doorbell cannot be missed.
    pub fn turn(&mut self, timeout: Duration, has_mail: impl FnOnce() -> bool) {
        let may_sleep = !timeout.is_zero() && self.listed.is_empty() && self.handshakes.is_empty();
        let timeout = if may_sleep { timeout.min(self.time_to_timers()) } else { Duration::ZERO };
        self.collect_events(self.shared.doorbells[self.number].prepare(timeout, has_mail));
        self.advance_listed();
        if !self.handshakes.is_empty() {
            self.shake_hands();
        }
        self.check_timers();
    }

    fn collect_events(&mut self, timeout: Duration) {
        let (shared, traffic) = (&*self.shared, &self.shared.traffic[self.number]);
        let doorbell = &shared.doorbells[self.number];
        let result = self.ring.turn(Some(timeout), |event| {
            doorbell.disarm();
            // After waking, so that a CONFIG SET holds for everything sent after its reply.
            shared.refresh(&mut self.settings);
            let settings = &self.settings;
            let batch = &mut self.batch;
            let socket = match event {
                Event::Accepted { listener, socket } => {
                    return announce(socket, self.tls_listeners.contains(&listener), batch);
                }
                Event::AcceptFailed(error) => {
                    return warn_of(
                        &format!("Cannot accept a connection: {error}"),
                        &mut self.last_accept_warning,
                    );
                }
                Event::Closed(socket) => {
                    let Some(connection) = self.connections[socket.index()].take() else {
                        return self.tls_listeners.retain(|&it| it != socket);
                    };
                    self.sockets[connection.client.index()] = None;
                    batch.notices.push(Notice::Closed(connection.client));
                    return connection.output.discard(&shared.lazy_free);
                }
                Event::Received(socket, _)
                | Event::Filled(socket, _)
                | Event::EndOfInput(socket)
                | Event::Sent(socket, _) => socket,
            };
            let connection = self.connections[socket.index()].as_mut().expect("an adopted socket");
            let needs_advancing = match event {
                Event::Received(_, bytes) => {
                    traffic.reads.add(1);
                    let intake = &mut Intake { batch, registry: shared.registry, settings };
                    connection.receive(bytes, intake, traffic)
                }
                Event::Filled(_, buffer) => {
                    traffic.reads.add(1);
                    connection.receive_lent(buffer, traffic);
                    true
                }
                Event::Sent(_, unsent) => {
                    connection.output.measure(unsent);
                    traffic.writes.add(1);
                    connection.idle_seconds = 0;
                    connection.waits_for_sending()
                }
                _ => {
                    connection.end_input(batch);
                    true
                }
            };
            if needs_advancing && !std::mem::replace(&mut connection.listed, true) {
                self.listed.push(socket);
            }
        });
        result.expect("the kernel refused to wait for I/O");
        doorbell.disarm();
        shared.refresh(&mut self.settings);
        traffic.system_calls.counter.set(self.ring.system_calls() as usize);
    }

    fn advance_listed(&mut self) {
        if self.listed.is_empty() {
            return;
        }
        let (shared, traffic) = (&*self.shared, &self.shared.traffic[self.number]);
        shared.refresh(&mut self.settings);
        let settings = &self.settings;
        let intake = &mut Intake { batch: &mut self.batch, registry: shared.registry, settings };
        let mut finished = Vec::new();
        self.listed.retain(|&socket| {
            let Some(connection) = &mut self.connections[socket.index()] else { return false };
            let wire =
                &mut Wire { ring: &mut self.ring, socket, traffic, unsealed: &mut self.unsealed };
            if connection.output.can_stream(wire) {
                connection.output.stream(wire, &mut self.slice, &mut finished);
            }
            self.handshakes.extend(connection.asks_for_a_turn(wire).then_some(socket));
            connection.listed = connection.advance(wire, intake);
            connection.listed
        });
        // They may hold the last references to large values. Together they cost one wake-up.
        if !finished.is_empty() {
            shared.lazy_free.discard(Box::new(finished));
        }
    }

    /// A handshake costs as much as thousands of requests, so a turn takes on only a few.
    fn shake_hands(&mut self) {
        let (shared, traffic) = (&*self.shared, &self.shared.traffic[self.number]);
        let (settings, started) = (&self.settings, Instant::now());
        let intake = &mut Intake { batch: &mut self.batch, registry: shared.registry, settings };
        while started.elapsed() < HANDSHAKE_SHARE
            && let Some(socket) = self.handshakes.pop_front()
        {
            let Some(connection) = &mut self.connections[socket.index()] else { continue };
            let wire =
                &mut Wire { ring: &mut self.ring, socket, traffic, unsealed: &mut self.unsealed };
            if let Err(error) = connection.shake_hands(wire, intake) {
                warn_of(&format!("Cannot accept {error}"), &mut self.last_handshake_warning);
            }
            if connection.advance(wire, intake) && !std::mem::replace(&mut connection.listed, true)
            {
                self.listed.push(socket);
            }
        }
    }

    /// Queues the engine's output on its connections, and leaves `outbox` empty.
    pub fn deliver(&mut self, outbox: &mut Outbox) {
        let (shared, traffic) = (&*self.shared, &self.shared.traffic[self.number]);
        shared.refresh(&mut self.settings);
        let settings = &self.settings;
        let intake = &mut Intake { batch: &mut self.batch, registry: shared.registry, settings };
        let mut start = Mark::default();
        for Delivery { client, end, action } in outbox.deliveries.drain(..) {
            let range = std::mem::replace(&mut start, end)..end;
            let Some(&Some(socket)) = self.sockets.get(client.index()) else {
                // Any bytes are for a connection whose closing the engine had not heard of.
                outbox.reply.take(range, |_| {});
                if let Action::Adopt { socket, is_tls, profile, gauges } = action {
                    let tls = if is_tls { begin_tls(&socket, settings) } else { None };
                    let socket = self.ring.adopt(socket);
                    if is_tls && tls.is_none() {
                        self.ring.close(socket);
                    }
                    self.has_handshakes |= is_tls;
                    let connection = Connection::new(client, profile, Output::new(gauges, tls));
                    place(&mut self.connections, socket.index(), Some(connection));
                    place(&mut self.sockets, client.index(), Some(socket));
                }
                continue;
            };
            let connection = self.connections[socket.index()].as_mut().expect("an adopted socket");
            let wire =
                &mut Wire { ring: &mut self.ring, socket, traffic, unsealed: &mut self.unsealed };
            connection.write(&mut outbox.reply, range, wire);
            connection.apply(&action, wire);
            if connection.advance(wire, intake) && !std::mem::replace(&mut connection.listed, true)
            {
                self.listed.push(socket);
            }
        }
        outbox.reply.clear(RETAINED_BYTES);
    }

    fn time_to_timers(&self) -> Duration {
        let Settings { idle_timeout, output_limits: limits, .. } = self.settings;
        let has_timers = idle_timeout != 0
            || self.has_handshakes
            || limits.normal.soft_bytes != 0
            || limits.pubsub.soft_bytes != 0;
        if has_timers { SECOND.saturating_sub(self.last_timer_check.elapsed()) } else { SECOND }
    }

    /// Once a second: closes idle clients and slow handshakes, and has clients over a soft output
    /// limit looked at again.
    fn check_timers(&mut self) {
        if !self.time_to_timers().is_zero() {
            return;
        }
        let idle_timeout = self.settings.idle_timeout;
        (self.last_timer_check, self.has_handshakes) = (Instant::now(), false);
        for &socket in self.sockets.iter().flatten() {
            let connection = self.connections[socket.index()].as_mut().expect("an adopted socket");
            let is_timed = idle_timeout != 0 && connection.can_time_out();
            connection.idle_seconds = if is_timed { connection.idle_seconds + 1 } else { 0 };
            let times_out = connection.handshake().map(|handshake| handshake.times_out());
            self.has_handshakes |= times_out.is_some();
            if connection.idle_seconds > idle_timeout || times_out == Some(true) {
                debug!("Closing an idle client");
                let traffic = &self.shared.traffic[self.number];
                connection.close(&mut Wire {
                    ring: &mut self.ring,
                    socket,
                    traffic,
                    unsealed: &mut self.unsealed,
                });
            } else if connection.output.is_over_soft_limit()
                && !std::mem::replace(&mut connection.listed, true)
            {
                self.listed.push(socket);
            }
        }
    }

    pub fn stop(mut self) {
        self.collect_events(Duration::ZERO);
    }
}

/// There is no context only if the port was opened by a CONFIG SET that then failed.
fn begin_tls(socket: &Socket, settings: &Settings) -> Option<Box<Secure>> {
    let peer = socket.peer_addr().ok().and_then(|address| address.as_socket());
    Some(Secure::new(settings.tls.as_ref()?.accept_client().ok()?, peer))
}

fn announce(socket: Socket, is_tls: bool, batch: &mut Batch) {
    // Without addresses, the peer has already reset the connection.
    let (Ok(remote), Ok(local)) = (socket.peer_addr(), socket.local_addr()) else { return };
    let peer = match remote.as_socket().zip(local.as_socket()) {
        Some((remote, local)) => Peer::Tcp { remote, local, is_tls },
        None => Peer::Unix,
    };
    batch.notices.push(Notice::Accepted(socket, peer));
}

fn warn_of(trouble: &str, last_warning: &mut Option<Instant>) {
    if last_warning.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
        *last_warning = Some(Instant::now());
        warn!("{trouble}");
    } else {
        debug!("{trouble}");
    }
}

fn place<T>(list: &mut Vec<Option<T>>, index: usize, value: Option<T>) {
    list.resize_with(list.len().max(index + 1), || None);
    list[index] = value;
}

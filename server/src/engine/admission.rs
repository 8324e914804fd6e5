//! Clients arriving and leaving.

use std::os::fd::AsRawFd;

use resp::Protocol;
use ring::Socket;
use tracing::debug;

use super::{Engine, Modes};
use crate::acl::UserId;
use crate::mail::{Action, ClientKey, Peer};

const TOO_MANY: &str = "ERR max number of clients reached";
const PROTECTED: &str = "DENIED Redis is running in protected mode because protected mode is \
    enabled and no password is set for the default user. In this mode connections are only accepted \
    from the loopback interface. To let other hosts connect, set a password with requirepass; or, \
    on a network that you trust, turn protected-mode off in the configuration, on the command line \
    or with CONFIG SET from this host.";

impl Engine {
    pub(super) fn admit(&mut self, socket: Socket, peer: Peer) {
        let (config, stats) = (&self.executor.config, &mut self.executor.stats);
        let has_no_password = self.acl.user(UserId::DEFAULT).needs_no_password();
        let refusal = if self.clients.count() >= config.maxclients as usize {
            Some(TOO_MANY)
        } else {
            (config.protected_mode && has_no_password && !peer.is_local()).then_some(PROTECTED)
        };
        let is_crowded = self.clients.connections() >= config.maxclients as usize;
        let key = self.clients.add(peer, socket.as_raw_fd(), self.executor.clock.ticks());
        let client = &mut self.clients[key];
        client.authenticated = !self.acl.requires_login();
        let outbox = &mut self.outboxes[client.io_loop];
        let (is_tls, profile, gauges) = (peer.is_tls(), client.profile(), client.gauges.clone());
        outbox.deliver(key, Action::Adopt { socket, is_tls, profile, gauges });
        match refusal {
            None => {
                stats.connections_received += 1;
                debug!("Accepted {peer}");
            }
            // The error would have to wait for a handshake, and hold a descriptor meanwhile.
            Some(_) if is_tls && is_crowded => {
                stats.connections_rejected += 1;
                self.kill(key);
            }
            Some(error) => {
                stats.connections_rejected += 1;
                outbox.reply.error(error);
                self.disconnect(key, Action::Finish);
            }
        }
    }

    /// A client that can send nothing more waits for nothing, so that a dead worker takes no job.
    pub(super) fn end_input(&mut self, key: ClientKey) {
        self.clients[key].input_ended = true;
        if self.is_blocked(key) {
            self.disconnect(key, Action::Finish);
        }
    }

    /// Puts the client's output under the limit of its class from now on.
    pub fn classify(&mut self, key: ClientKey) {
        let class = self.clients[key].class();
        self.outbox_of(key).deliver(key, Action::Classify(class));
    }

    /// Closes another client's connection at once. Call it between replies of the current client.
    pub fn kill(&mut self, key: ClientKey) {
        self.disconnect(key, Action::Close);
    }

    /// Ends all that the client has going on, and has its I/O loop close the socket.
    pub(super) fn disconnect(&mut self, key: ClientKey, how: Action) {
        self.release(key);
        self.outbox_of(key).deliver(key, how);
    }

    /// What a client sent before it hung up is executed, even if some of it has had to wait.
    pub(super) fn outlives_connection(&mut self, key: ClientKey) -> bool {
        let client = &mut self.clients[key];
        client.is_orphan = (client.backlog.as_ref())
            .is_some_and(|backlog| !backlog.is_done() || self.errands.is_writing_for(key));
        self.resume(key);
        self.clients[key].is_orphan
    }

    pub(super) fn forget(&mut self, key: ClientKey) {
        debug!("Closed {}", self.clients[key].peer);
        self.release(key);
        self.holding.forget(key);
        self.clients.remove(key);
    }

    fn release(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        client.closing = true;
        if client.backlog.take().is_some() {
            self.unblock(key);
            self.abandon_job(key);
            self.conditions.forget(key);
            self.forget_errands_of(key);
            self.saving.parked.iter_mut().for_each(|parked| parked.retain(|&other| other != key));
            self.runnable.retain(|&other| other != key);
            self.pause.iter_mut().for_each(|pause| pause.held.retain(|&other| other != key));
        }
        self.forget_replica(key);
        self.leave_modes(key);
        self.clients.unlist(key);
    }

    fn leave_modes(&mut self, key: ClientKey) {
        self.discard_transaction(key);
        self.pubsub.unsubscribe_all(&mut self.clients, key);
        self.stop_tracking(key);
        self.monitors.retain(|&monitor| monitor != key);
        self.clients[key].modes = Modes::empty();
    }

    /// Puts a connection back as it was when it opened.
    pub fn reset(&mut self, key: ClientKey) {
        self.leave_modes(key);
        let client = &mut self.clients[key];
        (client.database, client.protocol, client.labels.name) = (0, Protocol::Resp2, Vec::new());
        (client.user, client.authenticated) = (UserId::DEFAULT, !self.acl.requires_login());
    }
}

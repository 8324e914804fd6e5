//! Clients arriving and leaving.

use ring::Socket;
use tracing::debug;

use super::Engine;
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
        let is_open = config.requirepass.is_empty();
        let refusal = if self.clients.count() >= config.maxclients as usize {
            Some(TOO_MANY)
        } else {
            (config.protected_mode && is_open && !peer.is_local()).then_some(PROTECTED)
        };
        let key = self.clients.add(peer, is_open);
        let client = &mut self.clients[key];
        let outbox = &mut self.outboxes[client.io_loop];
        outbox.deliver(key, Action::Adopt(socket, client.profile()));
        match refusal {
            None => {
                stats.connections_received += 1;
                debug!("Accepted {peer}");
            }
            Some(error) => {
                stats.connections_rejected += 1;
                client.closing = true;
                outbox.reply.error(error);
                outbox.deliver(key, Action::Finish);
            }
        }
    }

    /// A client that can send nothing more waits for nothing, so that a dead worker takes no job.
    pub(super) fn end_input(&mut self, key: ClientKey) {
        self.clients[key].input_ended = true;
        if self.unblock(key).is_some() {
            self.disconnect(key);
        }
    }

    /// Closes the connection once the replies so far are sent.
    pub(super) fn disconnect(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        (client.closing, client.backlog) = (true, None);
        self.outbox_of(key).deliver(key, Action::Finish);
    }

    pub(super) fn forget(&mut self, key: ClientKey) {
        debug!("Closed {}", self.clients[key].peer);
        self.unblock(key);
        self.abandon_job(key);
        self.runnable.retain(|&runnable| runnable != key);
        self.clients.remove(key);
    }
}

//! Whether a request belongs on this node, by Redis' rules.

use cluster::{Endpoint, Routing, Slot};
use store::Key;

use super::slot_of;
use crate::command::{Args, Error, Flags};
use crate::engine::{Engine, Modes};
use crate::mail::ClientKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misdirected {
    CrossSlot,
    Unserved,
    Down,
    OnlyReads,
    /// Some of its keys have moved, and some have not.
    Split,
    Ask(Slot),
    Moved(Slot),
}

impl Misdirected {
    /// A redirection names the port for a client that does or does not use TLS.
    pub fn error(self, routing: &Routing, is_tls: bool) -> Error {
        let redirect = |code, slot, target: Option<&Endpoint>| {
            let Endpoint { preferred, address, .. } = target.expect("the routing named it");
            format!(
                "{code} {slot} {}:{}",
                preferred.as_deref().unwrap_or(""),
                address.client_port(is_tls)
            )
            .into()
        };
        match self {
            Self::CrossSlot => Error::new("CROSSSLOT Keys in request don't hash to the same slot"),
            Self::Unserved => Error::new("CLUSTERDOWN Hash slot not served"),
            Self::Down => Error::new("CLUSTERDOWN The cluster is down"),
            Self::OnlyReads => {
                Error::new("CLUSTERDOWN The cluster is down and only accepts read commands")
            }
            Self::Split => Error::new("TRYAGAIN Multiple keys request during rehashing of slot"),
            Self::Ask(slot) => redirect("ASK", slot, routing.migrating_to(slot)),
            Self::Moved(slot) => redirect("MOVED", slot, routing.owner(slot)),
        }
    }
}

impl Engine {
    /// The slot of a request that is served here, if it names any key or shard channel. `flags`
    /// include those of what it would run.
    pub fn route(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        flags: Flags,
    ) -> Result<Option<Slot>, Misdirected> {
        let (Some(node), client) = (&self.cluster, &self.clients[key]) else { return Ok(None) };
        let transaction = client.transaction_run_by(args);
        let requests = transaction.into_iter().flat_map(|it| it.requests()).chain([args]);
        let (mut names, mut keys) = (Vec::<Key<'_>>::new(), 0);
        for request in requests {
            let before = names.len();
            names.extend(
                request.command().find_routed(*request).into_iter().map(|index| request.key(index)),
            );
            keys += if request.command().flags.contains(Flags::PUBSUB) {
                0
            } else {
                names.len() - before
            };
        }
        let Some(slot) = names.first().copied().map(slot_of) else { return Ok(None) };
        let (routing, config) = (node.bus.routing(), &self.executor.config);
        let (is_for_channels, writes) = (keys == 0, flags.contains(Flags::WRITE));
        if names.iter().any(|&name| slot_of(name) != slot) {
            return Err(Misdirected::CrossSlot);
        } else if routing.owner(slot).is_none() {
            return Err(Misdirected::Unserved);
        }
        match routing.is_up() {
            false if is_for_channels && !config.cluster_allow_pubsubshard_when_down => {
                return Err(Misdirected::Down);
            }
            false if !is_for_channels && !config.cluster_allow_reads_when_down => {
                return Err(Misdirected::Down);
            }
            false if writes => return Err(Misdirected::OnlyReads),
            _ => {}
        }

        let is_leaving = routing.is_mine(slot) && routing.migrating_to(slot).is_some();
        let is_arriving = !is_leaving && routing.importing_from(slot).is_some();
        if is_leaving || is_arriving {
            let keyspace = &mut self.executor.keyspace;
            let missing =
                names.iter().filter(|&&name| !is_for_channels && !keyspace.holds(name)).count();
            let is_asking = client.modes.contains(Modes::ASKING) || flags.contains(Flags::ASKING);
            let has_several = names.iter().any(|name| name.bytes != names[0].bytes);
            match missing {
                _ if args.command().name == "migrate" => return Ok(Some(slot)),
                1.. if is_leaving && missing < names.len() => return Err(Misdirected::Split),
                1.. if is_leaving => return Err(Misdirected::Ask(slot)),
                1.. if is_asking && has_several => return Err(Misdirected::Split),
                _ if is_asking => return Ok(Some(slot)),
                _ => {}
            }
        }
        let reads_copy =
            !writes && (is_for_channels || client.modes.contains(Modes::READS_REPLICA));
        match routing.is_mine(slot) || (reads_copy && routing.is_replicated(slot)) {
            true => Ok(Some(slot)),
            false => Err(Misdirected::Moved(slot)),
        }
    }

    /// For a write that was let in earlier: the redirection, if its slot has left since.
    pub(in crate::engine) fn refusal_of_late_write(
        &self,
        client: Option<ClientKey>,
        key: Key<'_>,
    ) -> Option<Error> {
        let (routing, slot) = (self.cluster.as_ref()?.bus.routing(), slot_of(key));
        let has_left = !routing.holds_or_imports(slot) && routing.owner(slot).is_some();
        let is_tls = client.is_some_and(|client| self.clients[client].peer.is_tls());
        has_left.then(|| Misdirected::Moved(slot).error(routing, is_tls))
    }

    pub fn misdirection_error(&self, client: ClientKey, why: Misdirected) -> Error {
        let routing = self.cluster.as_ref().expect("cluster mode is on").bus.routing();
        why.error(routing, self.clients[client].peer.is_tls())
    }
}

//! What a node tells of its view: the routing snapshot and the CLUSTER subcommands that only read.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::Cluster;
use super::roster::{Key, ME};
use crate::wire::KIND_NAMES;
use crate::{
    Endpoint, Error, Millis, NodeId, PreferredEndpoint, Routing, Secret, ShardId, Slot, SlotSet,
};

/// The fields of CLUSTER INFO about whole-slot migration, which never runs here.
const SLOT_MIGRATION_FIELDS: [&str; 7] = [
    "active_tasks",
    "active_trim_running",
    "active_trim_current_job_keys",
    "active_trim_current_job_trimmed",
    "stats_active_trim_started",
    "stats_active_trim_completed",
    "stats_active_trim_cancelled",
];

/// An entry of CLUSTER SLOTS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotRange {
    pub first: Slot,
    pub last: Slot,
    /// The owner, then its replicas that have data and have not failed.
    pub nodes: Vec<Endpoint>,
}

/// An entry of CLUSTER SHARDS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shard {
    pub slots: SlotSet,
    pub nodes: Vec<ShardNode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardNode {
    pub endpoint: Endpoint,
    /// `master` or `replica`
    pub role: &'static str,
    pub replication_offset: u64,
    /// `online`, `loading` or `fail`
    pub health: &'static str,
}

/// An entry of CLUSTER LINKS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkReport {
    /// `to` or `from`
    pub direction: &'static str,
    pub node: NodeId,
    pub created_at: Millis,
    /// `r`, or `rw` while bytes wait to be sent.
    pub events: &'static str,
    pub unsent: usize,
}

impl Cluster {
    pub fn my_id(&self) -> NodeId {
        self.nodes[ME].id()
    }

    pub fn my_shard_id(&self) -> ShardId {
        self.nodes[ME].shard
    }

    pub fn internal_secret(&self) -> Secret {
        self.secret
    }

    pub fn routing(&self) -> Routing {
        let mut endpoints = vec![self.endpoint(ME)];
        let mut positions = BTreeMap::from([(ME, Routing::MYSELF)]);
        let mut position = |key| {
            *positions.entry(key).or_insert_with(|| {
                endpoints.push(self.endpoint(key));
                endpoints.len() as u16 - 1
            })
        };
        let mut owners = Box::new([Routing::NOBODY; Slot::COUNT]);
        for (key, node) in self.nodes.iter() {
            for (first, last) in node.slots().ranges() {
                owners[first.index()..=last.index()].fill(position(key));
            }
        }
        let primary = self.nodes[ME].primary().map(&mut position);
        let [migrating, importing] = [&self.migrating, &self.importing]
            .map(|marks| marks.iter().map(|(&slot, &peer)| (slot, position(peer))).collect());
        let mine = self.nodes[ME].slots().clone();
        Routing { is_up: self.is_up, endpoints, primary, owners, mine, migrating, importing }
    }

    /// CLUSTER NODES, for a client that does or does not use TLS.
    pub fn nodes_text(&self, tls: bool) -> String {
        self.nodes.iter().map(|(key, _)| format!("{}\n", self.line(key).for_client(tls))).collect()
    }

    /// CLUSTER REPLICAS
    pub fn replicas(&self, id: &[u8], tls: bool) -> Result<Vec<String>, Error> {
        let key = self.named(id, Error::UnknownNode)?;
        if self.nodes[key].is_replica() {
            return Err(Error::ReplicasOfReplica);
        }
        let replicas = self.nodes.replicas_of(key);
        Ok(replicas.map(|(key, _)| self.line(key).for_client(tls).to_string()).collect())
    }

    pub fn count_failure_reports(&self, id: &[u8]) -> Result<usize, Error> {
        self.named(id, Error::UnknownNode).map(|key| self.count_reports(key))
    }

    /// CLUSTER INFO
    pub fn info_text(&self) -> String {
        let mut text = format!("cluster_state:{}\r\n", if self.is_up { "ok" } else { "fail" });
        let mut field = |name: &str, value: u64| {
            write!(text, "{name}:{value}\r\n").expect("a string takes any text");
        };
        let census = self.census();
        for (name, count) in [
            ("cluster_slots_assigned", census.assigned),
            ("cluster_slots_ok", census.assigned - census.suspected - census.failed),
            ("cluster_slots_pfail", census.suspected),
            ("cluster_slots_fail", census.failed),
            ("cluster_known_nodes", self.nodes.len()),
            ("cluster_size", census.voters),
        ] {
            field(name, count as u64);
        }
        field("cluster_current_epoch", self.current_epoch);
        field("cluster_my_epoch", self.nodes[self.nodes.leader_of(ME)].config_epoch);
        for (verb, counts) in [("sent", self.links.sent), ("received", self.links.received)] {
            for (kind, count) in KIND_NAMES.iter().zip(counts).filter(|&(_, count)| count > 0) {
                field(&format!("cluster_stats_messages_{kind}_{verb}"), count);
            }
            field(&format!("cluster_stats_messages_{verb}"), counts.iter().sum());
        }
        field("total_cluster_links_buffer_limit_exceeded", self.links.overflows);
        for name in SLOT_MIGRATION_FIELDS {
            field(&format!("cluster_slot_migration_{name}"), 0);
        }
        text
    }

    pub fn slot_ranges(&self) -> Vec<SlotRange> {
        let mut ranges = Vec::new();
        for (owner, node) in self.nodes.iter().filter(|(_, node)| node.slot_count() > 0) {
            let replicas = self.nodes.replicas_of(owner).map(|(key, _)| key);
            let replicas = replicas.filter(|&key| self.availability(key) == "online");
            let nodes: Vec<_> =
                [owner].into_iter().chain(replicas).map(|key| self.endpoint(key)).collect();
            let owned = node.slots().ranges();
            ranges.extend(owned.map(|(first, last)| SlotRange {
                first,
                last,
                nodes: nodes.clone(),
            }));
        }
        ranges.sort_by_key(|range| range.first);
        ranges
    }

    pub fn shards(&self) -> Vec<Shard> {
        let mut shards = BTreeMap::<ShardId, Shard>::new();
        for (key, node) in self.nodes.iter().filter(|(_, node)| node.handshake.is_none()) {
            let shard = shards.entry(node.shard).or_default();
            shard.slots = shard.slots.union(node.slots());
            let entry = ShardNode {
                endpoint: self.endpoint(key),
                role: if node.is_replica() { "replica" } else { "master" },
                replication_offset: self.offset(key),
                health: self.availability(key),
            };
            shard.nodes.insert(if node.is_voter() { 0 } else { shard.nodes.len() }, entry);
        }
        shards.into_values().collect()
    }

    /// The open links, and the bytes that wait to be sent on them.
    pub fn link_totals(&self) -> (usize, usize) {
        (self.links.open.len(), self.links.open.values().map(|link| link.unsent).sum())
    }

    pub fn links(&self) -> Vec<LinkReport> {
        let ends = self.nodes.iter().flat_map(|(_, node)| {
            [("to", node.id(), node.outbound), ("from", node.id(), node.inbound)]
        });
        ends.filter_map(|(direction, node, link)| {
            let link = self.links.open.get(&link?)?;
            let events = if link.unsent > 0 { "rw" } else { "r" };
            Some(LinkReport {
                direction,
                node,
                created_at: link.created_at,
                events,
                unsent: link.unsent,
            })
        })
        .collect()
    }

    fn offset(&self, key: Key) -> u64 {
        if key == ME { self.facts.replication_offset } else { self.nodes[key].replication_offset }
    }

    fn availability(&self, key: Key) -> &'static str {
        match &self.nodes[key] {
            node if node.is_failed() => "fail",
            node if node.is_replica() && self.offset(key) == 0 => "loading",
            _ => "online",
        }
    }

    fn endpoint(&self, key: Key) -> Endpoint {
        let node = &self.nodes[key];
        let preferred = match self.settings.preferred_endpoint_type {
            PreferredEndpoint::Ip => Some(node.address.host.to_string()),
            PreferredEndpoint::Hostname if node.hostname.is_empty() => Some("?".into()),
            PreferredEndpoint::Hostname => Some(node.hostname.clone()),
            PreferredEndpoint::Unknown => None,
        };
        Endpoint {
            id: node.id(),
            address: node.address,
            hostname: node.hostname.clone(),
            preferred,
        }
    }
}

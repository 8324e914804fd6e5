//! Cluster mode as the main thread sees it. The protocol runs on the bus thread, and tells this
//! side what to do.

mod compatibility;
mod events;
mod routing;
mod usage;

use std::error::Error;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cluster::bus::{self, Handle};
use cluster::{Host as Announced, PreferredEndpoint, PrimaryLink, Settings, Slot, SlotSet};
pub(super) use compatibility::SlotSample;
pub use routing::Misdirected;
use store::Key;
use usage::SlotUsage;

use super::{Engine, Host, LinkState};
use crate::command::Call;
use crate::config::Config;
use crate::net;

pub struct ClusterNode {
    pub bus: Handle,
    /// The slots for which a command with one key needs no further look.
    served: SlotSet,
    /// Slots that are another node's now, and whose keys are being removed.
    abandoned: SlotSet,
    /// Set when the bus may have finished an operation.
    has_news: Arc<AtomicBool>,
    counts_usage: bool,
    /// By slot, or empty.
    usage: Vec<SlotUsage>,
}

/// In cluster mode, a key's hash carries its slot.
#[inline]
pub fn slot_of(key: Key<'_>) -> Slot {
    Slot::new(Key::part_of(key.hash)).expect("there are as many parts as slots")
}

/// In any mode.
pub fn slot_of_name(name: &[u8]) -> Slot {
    Slot::new(Key::part_of_name(name)).expect("there are as many parts as slots")
}

impl ClusterNode {
    /// Call this before any key is hashed.
    pub fn prepare_keys() {
        Key::divide_into_parts();
    }

    #[inline(always)]
    pub(super) fn serves(&self, key_hash: u64) -> bool {
        self.served.contains(slot_of(Key { bytes: b"", hash: key_hash }))
    }

    pub fn served_slots(&self) -> &SlotSet {
        &self.served
    }

    pub(super) fn has_keys_to_drop(&self) -> bool {
        !self.abandoned.is_empty()
    }

    /// Whether these data commands need no further look to run as one transaction.
    pub(super) fn serves_together(&self, calls: &[Call]) -> bool {
        calls.iter().all(|call| {
            call.command.is_some_and(|command| command.has_one_key)
                && Key::part_of(call.key_hash) == Key::part_of(calls[0].key_hash)
                && self.serves(call.key_hash)
        })
    }
}

impl Engine {
    pub fn configure_cluster(&mut self) {
        let (Some(node), config) = (&mut self.cluster, &self.executor.config) else { return };
        let settings = settings(config);
        node.bus.run(|cluster| cluster.reconfigure(settings));
        node.bus.set_tls(config.cluster_tls());
        node.counts_usage = counts_usage(config);
        self.note_served_slots();
    }

    /// Starts the bus. It answers other nodes while the data loads.
    pub fn join_cluster(&mut self, host: &dyn Host) -> Result<(), Box<dyn Error>> {
        let (config, has_news) = (&self.executor.config, Arc::<AtomicBool>::default());
        let settings = settings(config);
        let (name, client_port) =
            if config.tls_cluster { ("tls-port", config.tls_port) } else { ("port", config.port) };
        let port = settings.listening_bus_port().filter(|_| client_port != 0).ok_or_else(|| {
            format!("cluster mode needs a `{name}` up to 55535, or a `{name}` and a `cluster-port`")
        })?;
        let (news, main) = (has_news.clone(), host.shared().waker.clone());
        let bus = bus::start(bus::Options {
            settings,
            conf_path: config.dir.join(OsStr::from_bytes(&config.cluster_config_file)),
            listeners: net::bind_all(config, port, net::BIND_PATIENCE)?,
            source: config.source_address()?,
            tls: config.cluster_tls(),
            wake: Box::new(move || {
                news.store(true, Ordering::Release);
                main.wake();
            }),
        })?;
        tracing::info!("Cluster mode is on. This node is {}", bus.routing().myself().id);
        let ((served, abandoned, usage), counts_usage) = (Default::default(), counts_usage(config));
        let node = ClusterNode { bus, served, abandoned, has_news, counts_usage, usage };
        self.cluster = Some(Box::new(node));
        self.take_cluster_events();
        self.note_routing();
        Ok(())
    }

    /// After a load: claims the slots that have keys and no owner, and gives up others' keys.
    pub(super) fn match_slots_to_keys(&mut self) {
        let Some(node) = &mut self.cluster else { return };
        let database = &self.executor.keyspace.databases()[0];
        let occupied =
            SlotSet::all().iter().filter(|slot| database.len_of_part(slot.index()) > 0).collect();
        let foreign = node.bus.run(move |cluster| cluster.adopt_slots_with_keys(&occupied)).wait();
        if let Some(foreign) = foreign.ok().filter(|slots| !slots.is_empty()) {
            tracing::warn!("Removing the loaded keys of slots that other nodes own: {foreign}");
            node.abandoned = foreign;
        }
        self.take_cluster_events();
    }

    /// Call this in every turn of the main loop, between steps.
    pub(super) fn tend_cluster(&mut self) {
        self.take_cluster_events();
        let Some(node) = &self.cluster else { return };
        if node.has_news.swap(false, Ordering::Acquire) {
            self.conditions.recheck();
        }
        let (now, uptime) = (node.bus.now(), self.executor.clock.uptime());
        let on_bus_clock =
            |time| now.saturating_sub(uptime.saturating_sub(time).as_millis() as u64);
        let link =
            self.replication.following.as_ref().map(|following| match following.down_since {
                _ if following.state == LinkState::Up => {
                    PrimaryLink::Up { heard_at: on_bus_clock(following.last_io) }
                }
                Some(since) if self.replication.history.backlog.is_some() => {
                    PrimaryLink::Down { since: on_bus_clock(since) }
                }
                _ => PrimaryLink::NeverSynced,
            });
        node.bus.set_primary_link(link.unwrap_or_default());
        // A replica at offset zero is shown as loading.
        let has_copy = !matches!(link, Some(PrimaryLink::NeverSynced));
        node.bus.set_replication_offset(if has_copy { self.stream_end() } else { 0 });
    }
}

fn counts_usage(config: &Config) -> bool {
    config.has_slot_stats("cpu") || config.has_slot_stats("net")
}

fn settings(config: &Config) -> Settings {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Settings {
        port: config.port,
        tls_port: config.tls_port,
        bus_port: config.cluster_port,
        tls: config.tls_cluster,
        replica_ping_period: u64::from(config.repl_ping_replica_period) * 1000,
        max_message_size: (config.proto_max_bulk_len as usize).saturating_mul(2),
        node_timeout: config.cluster_node_timeout,
        ping_interval: config.cluster_ping_interval,
        require_full_coverage: config.cluster_require_full_coverage,
        allow_replica_migration: config.cluster_allow_replica_migration,
        migration_barrier: config.cluster_migration_barrier,
        replica_no_failover: config.cluster_replica_no_failover,
        replica_validity_factor: config.cluster_replica_validity_factor,
        announce_ip: Announced::parse(&config.cluster_announce_ip).unwrap_or_default(),
        announce_hostname: text(&config.cluster_announce_hostname),
        announce_human_nodename: text(&config.cluster_announce_human_nodename),
        announce_port: config.cluster_announce_port,
        announce_tls_port: config.cluster_announce_tls_port,
        announce_bus_port: config.cluster_announce_bus_port,
        preferred_endpoint_type: match config.cluster_preferred_endpoint_type {
            "ip" => PreferredEndpoint::Ip,
            "hostname" => PreferredEndpoint::Hostname,
            _ => PreferredEndpoint::Unknown,
        },
        link_sendbuf_limit: config.cluster_link_sendbuf_limit as usize,
    }
}

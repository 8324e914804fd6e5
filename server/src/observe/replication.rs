//! INFO's section on replication.

use std::sync::atomic::Ordering::Relaxed;

use super::info::{Report, Text};
use crate::engine::{Engine, Following, LinkState, Stage};
use crate::persistence::Id;

pub(super) fn write(Report { engine, text, .. }: &mut Report<'_>) {
    let (this, config, now) =
        (&engine.replication, &engine.executor.config, engine.executor.clock.uptime());
    text.field("role", if this.is_replica() { "slave" } else { "master" });
    this.following.iter().for_each(|following| link(engine, following, text));
    text.field("connected_slaves", this.replicas.len());
    if config.min_replicas_to_write > 0 && config.min_replicas_max_lag > 0 {
        text.field("min_slaves_good_slaves", this.good_replicas);
    }
    for (number, replica) in this.replicas.iter().enumerate() {
        let state = match replica.stage {
            Stage::AwaitsSnapshot | Stage::Receives { has_begun: false, .. } => "wait_bgsave",
            Stage::Receives { .. } | Stage::Loads => "send_bulk",
            Stage::Online => "online",
        };
        let (host, port) =
            (replica.host(&engine.clients[replica.client]), replica.introduction.port);
        let lag = if replica.is_online() { (now - replica.last_ack).as_secs() } else { 0 };
        let offset = replica.acknowledged.unwrap_or(0);
        text.field(
            format_args!("slave{number}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    text.field(
        "master_failover_state",
        match (&this.failover, this.is_replica()) {
            (None, _) => "no-failover",
            (_, false) => "waiting-for-sync",
            (_, true) => "failover-in-progress",
        },
    );
    let (history, backlog) = (&this.history, this.history.backlog.as_ref());
    text.field("master_replid", history.id);
    text.field("master_replid2", history.earlier.map_or(Id::NONE, |(id, _)| id));
    text.field("master_repl_offset", engine.stream_end());
    text.field("second_repl_offset", history.earlier.map_or(-1, |(_, offset)| offset as i64 + 1));
    text.field("repl_backlog_active", u8::from(backlog.is_some()));
    text.field("repl_backlog_size", config.repl_backlog_size);
    text.field("repl_backlog_first_byte_offset", backlog.map_or(0, |it| it.range().start + 1));
    text.field(
        "repl_backlog_histlen",
        backlog.map_or(0, |it| engine.stream_end() - it.range().start),
    );
    text.field("repl_spilled_bytes", spooled(engine).1);
}

fn link(engine: &Engine, following: &Following, text: &mut Text) {
    let (config, now) = (&engine.executor.config, engine.executor.clock.uptime());
    let (is_up, history) = (following.state == LinkState::Up, &engine.replication.history);
    // Sentinel promotes the highest offset, so data that is at none must not claim one.
    let offset = history.backlog.as_ref().map_or(0, |_| history.offset());
    let shared = following.link.as_ref().map(|link| &link.shared);
    let silence = (now - following.last_io).as_secs() as i64;
    text.field("master_host", &following.primary.host);
    text.field("master_port", following.primary.port);
    text.field("master_link_status", if is_up { "up" } else { "down" });
    text.field("master_last_io_seconds_ago", if is_up { silence } else { -1 });
    text.field("master_sync_in_progress", u8::from(following.state == LinkState::Syncing));
    let read =
        shared.filter(|_| is_up).map(|it| following.first_offset + it.stream_bytes.load(Relaxed));
    text.field("slave_read_repl_offset", read.unwrap_or(offset));
    text.field("slave_repl_offset", offset);
    let (in_memory, on_disk) = shared.and_then(|it| it.spool.get()).map_or((0, 0), |it| it.sizes());
    text.field("replica_full_sync_buffer_size", in_memory as u64 + on_disk);
    text.field("master_current_sync_attempts", following.attempts);
    text.field("master_total_sync_attempts", engine.replication.counts.attempts);
    if let Some(shared) = shared.filter(|_| following.state == LinkState::Syncing) {
        let (total, read) =
            (shared.snapshot_size.load(Relaxed), shared.snapshot_bytes.load(Relaxed));
        text.field("master_sync_total_bytes", total);
        text.field("master_sync_read_bytes", read);
        text.field("master_sync_left_bytes", total as i64 - read as i64);
        text.decimal(
            "master_sync_perc",
            if total > 0 { read as f64 * 100.0 / total as f64 } else { 0.0 },
        );
        text.field("master_sync_last_io_seconds_ago", silence);
    }
    let outage = following.down_since.map(|since| now - since);
    if is_up {
        text.field("master_link_up_since_seconds", (now - following.up_since).as_secs());
    } else {
        text.field("master_link_down_since_seconds", outage.map_or(-1, |it| it.as_secs() as i64));
    }
    text.field(
        "total_disconnect_time_sec",
        (following.time_down + outage.unwrap_or_default()).as_secs(),
    );
    if let LinkState::Stopped(cause) = &following.state {
        text.field("master_link_stop_reason", cause);
    }
    // Zero keeps Sentinel from promoting it.
    text.field("slave_priority", if engine.is_emptied() { 0 } else { config.replica_priority });
    text.field("slave_read_only", u8::from(config.replica_read_only));
    text.field("replica_announced", u8::from(config.replica_announced));
}

/// The bytes in the spools of both roles: in memory, and on disk.
fn spooled(engine: &Engine) -> (usize, u64) {
    let link = engine.replication.following.as_ref().and_then(|following| following.link.as_ref());
    let own = link.and_then(|link| link.shared.spool.get()).map(|spool| spool.sizes());
    let all = engine.replication.replicas.iter().map(|replica| replica.spooled()).chain(own);
    all.fold((0, 0), |sum, sizes| (sum.0 + sizes.0, sum.1 + sizes.1))
}

/// The bytes of the backlog, and those that are held beyond it for replicas.
pub(super) fn memory(engine: &Engine) -> (usize, usize) {
    let held = engine.replication.history.backlog.as_ref().map_or(0, |backlog| backlog.len());
    let backlog = held.min(engine.executor.config.repl_backlog_size);
    (backlog as usize, (held - backlog) as usize + spooled(engine).0)
}

/// Its part of the section of statistics.
pub(super) fn stats(engine: &Engine, text: &mut Text) {
    let counts = engine.replication.counts;
    text.field("total_net_repl_input_bytes", counts.bytes_in);
    text.field("total_net_repl_output_bytes", counts.bytes_out);
    text.field("slave_expires_tracked_keys", engine.replication.local.keys_with_deadline());
    text.field("sync_full", counts.full_syncs);
    text.field("sync_partial_ok", counts.partial_syncs);
    text.field("sync_partial_err", counts.refused_partial_syncs);
}

//! The text of INFO, under Redis' section and field names. Every value is measured.

use std::fmt::{Display, Write};
use std::time::Duration;

use crate::config::REDIS_VERSION;
use crate::counter::Total;
use crate::engine::diagnosis::Sample;
use crate::engine::{Client, Engine, Host, Modes, Topic};
use crate::net::Traffic;
use crate::process;

/// A client counts as active for this long after a request.
const ACTIVE_WITHIN: Duration = Duration::from_millis(512);

struct Section {
    title: &'static str,
    by_default: bool,
    write: fn(&mut Report<'_>),
}

const SECTIONS: &[Section] = &[
    Section { title: "Server", by_default: true, write: server },
    Section { title: "Clients", by_default: true, write: clients },
    Section { title: "Memory", by_default: true, write: super::memory::write },
    Section { title: "Persistence", by_default: true, write: super::persistence::write },
    Section { title: "Threads", by_default: true, write: super::threads::write },
    Section { title: "Stats", by_default: true, write: stats },
    Section { title: "Replication", by_default: true, write: super::replication::write },
    Section { title: "CPU", by_default: true, write: cpu },
    Section { title: "Hotkeys", by_default: true, write: hotkeys },
    Section { title: "Modules", by_default: true, write: |_| {} },
    Section { title: "Commandstats", by_default: false, write: super::commands::calls },
    Section { title: "Errorstats", by_default: true, write: super::commands::errors },
    Section { title: "Latencystats", by_default: false, write: super::commands::percentiles },
    Section { title: "Cluster", by_default: true, write: cluster },
    Section { title: "Keyspace", by_default: true, write: keyspace },
];

/// The named sections, or the default ones. `all` and `everything` name them all.
pub fn render(engine: &mut Engine, host: &dyn Host, names: &[&[u8]]) -> String {
    let is_named =
        |name: &str| names.iter().any(|asked| asked.eq_ignore_ascii_case(name.as_bytes()));
    let (all, defaults) =
        (is_named("all") || is_named("everything"), names.is_empty() || is_named("default"));
    let mut report = Report { engine, host, text: Text(String::new()) };
    for section in SECTIONS {
        if all || (defaults && section.by_default) || is_named(section.title) {
            let gap = if report.text.0.is_empty() { "" } else { "\r\n" };
            report.text.0 += &format!("{gap}# {}\r\n", section.title);
            (section.write)(&mut report);
        }
    }
    report.text.0
}

pub(super) struct Report<'a> {
    pub engine: &'a mut Engine,
    pub host: &'a dyn Host,
    pub text: Text,
}

pub(super) struct Text(String);

impl Text {
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        let start = self.0.len();
        let _ = write!(self.0, "{name}:{value}");
        if self.0[start..].contains(['\r', '\n']) {
            let line = self.0.split_off(start);
            self.0 += &line.replace(['\r', '\n'], " ");
        }
        self.0 += "\r\n";
    }

    pub fn size(&mut self, name: &str, bytes: u64) {
        self.field(name, bytes);
        self.field(format_args!("{name}_human"), human_size(bytes));
    }

    pub fn decimal(&mut self, name: &str, value: f64) {
        self.field(name, format_args!("{value:.2}"));
    }

    fn seconds(&mut self, name: &str, time: Duration) {
        self.field(name, format_args!("{:.6}", time.as_secs_f64()));
    }
}

pub(super) fn human_size(bytes: u64) -> String {
    let unit = (bytes.max(1).ilog2() / 10).min(5) as usize;
    let scaled = bytes as f64 / (1u64 << (10 * unit)) as f64;
    format!("{scaled:.*}{}", unit.min(1) * 2, ["B", "K", "M", "G", "T", "P"][unit])
}

fn server(Report { engine, host, text }: &mut Report<'_>) {
    text.field("redis_version", REDIS_VERSION);
    text.field("ringkv_version", env!("CARGO_PKG_VERSION"));
    text.field("redis_mode", if engine.cluster.is_some() { "cluster" } else { "standalone" });
    if let Ok(os) = nix::sys::utsname::uname() {
        let parts = [os.sysname(), os.release(), os.machine()].map(|part| part.to_string_lossy());
        text.field("os", parts.join(" "));
    }
    text.field("arch_bits", usize::BITS);
    text.field("multiplexing_api", host.backend().name());
    text.field("process_id", std::process::id());
    text.field("process_supervised", process::Supervisor::find(&engine.executor.config).name());
    text.field("run_id", &engine.samples().run_id);
    let (config, clock) = (&engine.executor.config, &engine.executor.clock);
    text.field("tcp_port", if config.port == 0 { config.tls_port } else { config.port });
    text.field("server_time_usec", clock.since_epoch().as_micros());
    text.field("uptime_in_seconds", clock.uptime().as_secs());
    text.field("uptime_in_days", clock.uptime().as_secs() / (24 * 60 * 60));
    text.field("lru_clock", engine.executor.keyspace.access.seconds());
    text.field("executable", std::env::current_exe().unwrap_or_default().display());
    text.field("config_file", config.file.clone().unwrap_or_default().display());
    text.field("io_threads_active", u8::from(!host.shared().is_inline()));
    let binds = String::from_iter(config.bind.iter().map(|bind| format!("bind={bind},")));
    if config.port != 0 {
        text.field("listener0", format_args!("name=tcp,{binds}port={}", config.port));
    }
    if let Some(path) = &config.unixsocket {
        text.field("listener1", format_args!("name=unix,bind={}", path.display()));
    }
    if config.tls_port != 0 {
        text.field("listener2", format_args!("name=tls,{binds}port={}", config.tls_port));
    }
}

fn clients(Report { engine, text, .. }: &mut Report<'_>) {
    text.field("connected_clients", engine.clients.count() - engine.replication.replicas.len());
    text.field("cluster_connections", engine.cluster.as_ref().map_or(0, |it| it.bus.connections()));
    text.field("maxclients", engine.executor.config.maxclients);
    let [input, output] = engine.diagnosis.buffers.recent(&engine.clients);
    text.field("client_recent_max_input_buffer", input);
    text.field("client_recent_max_output_buffer", output);
    text.field("blocked_clients", engine.blocked_clients());
    let count = |test: fn(&Client) -> bool| {
        engine.clients.iter().filter(|(_, client)| test(client)).count()
    };
    text.field("tracking_clients", engine.tracking.clients());
    text.field("pubsub_clients", count(|client| client.modes.contains(Modes::SUBSCRIBED)));
    text.field("watching_clients", count(|client| !client.watched.is_empty()));
    let clock = &engine.executor.clock;
    let since = clock.ticks().saturating_sub(clock.ticks_in(ACTIVE_WITHIN));
    let active = engine.clients.iter().filter(|(_, client)| client.last_active >= since);
    text.field("active_clients", active.count());
    text.field("total_watched_keys", engine.executor.keyspace.watches.keys());
    let (actions, left) = engine.pause_state();
    text.field("paused_actions", actions);
    text.field("paused_timeout_milliseconds", left.as_millis());
    text.field("clients_in_timeout_table", engine.clients_with_timeout());
    text.field("total_blocking_keys", engine.executor.keyspace.keys_with_waiters());
    text.field("total_blocking_keys_on_nokey", engine.keys_awaiting_loss());
}

fn stats(Report { engine, host, text }: &mut Report<'_>) {
    let total = |counter: fn(&Traffic) -> &Total| -> u64 {
        host.shared().traffic.iter().map(|traffic| counter(traffic).get()).sum()
    };
    let samples = engine.samples();
    text.field("instantaneous_ops_per_sec", samples.per_second(|sample| sample.commands) as u64);
    let mut rate = |name, bytes: fn(&Sample) -> u64| {
        text.decimal(name, samples.per_second(bytes) / 1024.0);
    };
    rate("instantaneous_input_kbps", |sample| sample.bytes_in);
    rate("instantaneous_output_kbps", |sample| sample.bytes_out);
    rate("instantaneous_input_repl_kbps", |sample| sample.replication_in);
    rate("instantaneous_output_repl_kbps", |sample| sample.replication_out);
    let now = Sample::of(engine, &host.shared().traffic);
    let (stats, counts) = (&engine.executor.stats, engine.executor.keyspace.counts);
    text.field("total_connections_received", stats.connections_received);
    text.field("total_commands_processed", now.commands);
    text.field("total_net_input_bytes", now.bytes_in);
    text.field("total_net_output_bytes", now.bytes_out);
    text.field("migrate_cached_sockets", crate::net::kept::count());
    text.field("rejected_connections", stats.connections_rejected);
    super::replication::stats(engine, text);
    text.field("expired_subkeys", counts.expired_members);
    text.field("expired_keys", counts.expired_keys);
    super::memory::write_counts(engine, text);
    text.field("evicted_scripts", stats.evicted_scripts);
    text.field("keyspace_hits", counts.hits);
    text.field("keyspace_misses", counts.misses);
    for (name, topic) in
        ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"].iter().zip(Topic::ALL)
    {
        text.field(name, engine.pubsub.topics(topic).len());
    }
    for (name, size) in ["keys", "items", "prefixes"].iter().zip(engine.tracking.sizes()) {
        text.field(format_args!("tracking_total_{name}"), size);
    }
    text.field(
        "client_output_buffer_limit_disconnections",
        total(|traffic| &traffic.output_limit_closes) + engine.replication.counts.limit_closes,
    );
    let reasons = ["cmd", "key", "auth", "channel", "tls_cert"];
    for (reason, total) in reasons.iter().zip(engine.acl.log.totals) {
        text.field(format_args!("acl_access_denied_{reason}"), total);
    }
    if engine.samples_compatibility() {
        text.field("cluster_incompatible_ops", counts.unfit_for_cluster);
    }
    text.field("total_error_replies", stats.error_replies);
    text.field("total_reads_processed", total(|traffic| &traffic.reads));
    text.field("total_writes_processed", total(|traffic| &traffic.writes));
    text.field(
        "client_query_buffer_limit_disconnections",
        total(|traffic| &traffic.input_limit_closes),
    );
    let if_threaded = |count| if host.shared().is_inline() { 0 } else { count };
    text.field("io_threaded_reads_processed", if_threaded(total(|traffic| &traffic.reads)));
    text.field("io_threaded_writes_processed", if_threaded(total(|traffic| &traffic.writes)));
    // ringkv never forks.
    text.field("latest_fork_usec", 0);
    text.field("total_forks", 0);
    let intake = stats.total_intake();
    text.field("eventloop_cycles_with_clients_processing", intake.batches);
    text.field("total_client_processing_events", intake.runs);
    text.field("avg_pipeline_length_sum", intake.requests);
    text.field("avg_pipeline_length_cnt", intake.runs);
    text.decimal("avg_pipeline_length", intake.requests as f64 / intake.runs.max(1) as f64);
    let slow = stats.slow_calls();
    text.field("slowlog_commands_count", slow.count);
    text.decimal("slowlog_commands_time_ms_max", slow.max_millis);
    text.decimal("slowlog_commands_time_ms_sum", slow.sum_millis);
}

fn cpu(Report { text, .. }: &mut Report<'_>) {
    let times = process::cpu_times();
    for (suffix, time) in
        [("", times.process), ("_children", times.children), ("_main_thread", times.thread)]
    {
        text.seconds(&format!("used_cpu_sys{suffix}"), time.system);
        text.seconds(&format!("used_cpu_user{suffix}"), time.user);
    }
}

fn hotkeys(Report { engine, text, .. }: &mut Report<'_>) {
    if let Some(survey) = &engine.diagnosis.hotkeys {
        let overhead = engine.executor.clock.duration_of(survey.overhead);
        text.field("hotkeys-tracking-active", u8::from(survey.end.is_none()));
        text.field("hotkeys-cmd-cpu-time", overhead.as_millis());
    }
}

fn cluster(Report { engine, text, .. }: &mut Report<'_>) {
    text.field("cluster_enabled", u8::from(engine.cluster.is_some()));
}

fn keyspace(Report { engine, text, .. }: &mut Report<'_>) {
    let keyspace = &engine.executor.keyspace;
    for (number, database) in
        keyspace.databases().iter().enumerate().filter(|(_, db)| !db.is_empty())
    {
        text.field(
            format_args!("db{number}"),
            format_args!(
                "keys={},expires={},avg_ttl={},subexpiry={}",
                database.len(),
                database.keys_with_deadline(),
                database.mean_deadline().unwrap_or(0).saturating_sub(keyspace.now()),
                database.keys_with_member_deadline(),
            ),
        );
    }
}

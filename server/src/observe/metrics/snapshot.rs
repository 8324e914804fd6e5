//! The engine's figures at one instant, and their metrics.
//!
//! Most come by way of INFO's text, so that the two never disagree.

use std::collections::BTreeMap;
use std::time::Duration;

use super::exposition::{Exposition, Kind, Labels};
use super::names::{self, COUNTERS, ERROR_CODES, GAUGES};
use crate::config::Config;
use crate::engine::diagnosis::Distribution;
use crate::engine::diagnosis::latency::Spike;
use crate::engine::{Engine, Health, Host};
use crate::observe::info;

/// From 1 µs to about 8 s.
const HISTOGRAM_BUCKETS: usize = 24;

pub struct Snapshot {
    info: String,
    config: Config,
    health: Health,
    durations: Vec<(&'static str, Duration, Distribution)>,
    spikes: Vec<(&'static str, Spike)>,
    slowlog_length: usize,
    /// Its id and duration.
    last_slow: (u64, Duration),
}

impl Snapshot {
    pub fn take(engine: &mut Engine, host: &dyn Host) -> Self {
        let info = info::render(engine, host, &[b"default", b"commandstats"]);
        let (executor, slow) = (&engine.executor, &engine.diagnosis.slowlog.entries);
        let durations = engine.registry.all().filter_map(|command| {
            let distribution = Distribution::of_command(command, executor)?;
            let sum = executor.clock.duration_of(executor.stats.commands[command.id].ticks);
            Some((command.name, sum, distribution))
        });
        let events = engine.diagnosis.latency.events.iter();
        Self {
            info,
            config: executor.config.clone(),
            health: engine.health(),
            durations: durations.collect(),
            spikes: events.map(|(event, series)| (event.name(), series.latest())).collect(),
            slowlog_length: slow.len(),
            last_slow: slow.front().map(|entry| (entry.id, entry.duration)).unwrap_or_default(),
        }
    }

    pub fn render(&self) -> String {
        let info = Fields(self.info.lines().filter_map(|line| line.split_once(':')).collect());
        let mut out = Exposition::default();
        for (list, kind) in [(GAUGES, Kind::Gauge), (COUNTERS, Kind::Counter)] {
            for (field, metric) in names::pairs(list) {
                info.copy(field, (&format!("redis_{metric}"), kind), &[], 1.0, &mut out);
            }
        }
        self.server(&info, &mut out);
        self.databases(&info, &mut out);
        self.delays(&mut out);
        commands(&info, &mut out);
        replication(&info, &mut out);
        threads(&info, &mut out);
        out.to_string()
    }

    fn server(&self, info: &Fields<'_>, out: &mut Exposition) {
        let mut gauge = |name, source, labels: Labels<'_>, value| {
            out.family(name, Kind::Gauge, source).add(labels, value);
        };
        gauge("redis_up", "the scrape, which was answered", &[], 1.0);
        gauge("ringkv_ready", "/health", &[], (self.health == Health::Ready).into());
        let identity = [
            "master_replid",
            "maxmemory_policy",
            "os",
            "process_id",
            "redis_mode",
            "redis_version",
            "role",
            "run_id",
            "tcp_port",
        ];
        gauge("redis_instance_info", "INFO", &identity.map(|name| (name, info.text(name))), 1.0);
        let build =
            [("version", info.text("ringkv_version")), ("io_backend", info.text("io_backend"))];
        gauge("ringkv_build_info", "INFO", &build, 1.0);
        if let Some((now, uptime)) =
            info.number("server_time_usec").zip(info.number("uptime_in_seconds"))
        {
            gauge("redis_start_time_seconds", "INFO", &[], (now / 1e6).floor() - uptime);
        }

        let config = &self.config;
        gauge("redis_config_maxclients", "CONFIG GET", &[], config.maxclients.into());
        gauge("redis_config_maxmemory", "CONFIG GET", &[], config.maxmemory as f64);
        let limits = config.client_output_buffer_limit;
        for (class, limit) in
            [("normal", limits.normal), ("slave", limits.replica), ("pubsub", limits.pubsub)]
        {
            let [hard, soft] = ["hard", "soft"].map(|kind| [("class", class), ("limit", kind)]);
            let bytes = "redis_config_client_output_buffer_limit_bytes";
            gauge(bytes, "CONFIG GET", &hard, limit.hard_bytes as f64);
            gauge(bytes, "CONFIG GET", &soft, limit.soft_bytes as f64);
            let seconds = "redis_config_client_output_buffer_limit_overcome_seconds";
            gauge(seconds, "CONFIG GET", &soft, limit.soft_seconds as f64);
        }
        info.copy("io_threads", ("redis_config_io_threads", Kind::Gauge), &[], 1.0, out);
        info.copy("latest_fork_usec", ("redis_latest_fork_seconds", Kind::Gauge), &[], 1e6, out);
        info.copy(
            "slowlog_commands_count",
            ("ringkv_slow_commands_total", Kind::Counter),
            &[],
            1.0,
            out,
        );
    }

    fn databases(&self, info: &Fields<'_>, out: &mut Exposition) {
        for name in (0..self.config.databases).map(|number| format!("db{number}")) {
            let line = info.0.get(&*name).unwrap_or(&"keys=0,expires=0");
            for (field, metric, divisor) in [
                ("keys", "redis_db_keys", 1.0),
                ("expires", "redis_db_keys_expiring", 1.0),
                ("avg_ttl", "redis_db_avg_ttl_seconds", 1e3),
            ] {
                Fields::within(line).copy(
                    field,
                    (metric, Kind::Gauge),
                    &[("db", &name)],
                    divisor,
                    out,
                );
            }
        }
    }

    fn delays(&self, out: &mut Exposition) {
        let mut gauge = |name, source, labels: Labels<'_>, value| {
            out.family(name, Kind::Gauge, source).add(labels, value);
        };
        let (id, duration) = self.last_slow;
        gauge("redis_slowlog_length", "SLOWLOG LEN", &[], self.slowlog_length as f64);
        gauge("redis_slowlog_last_id", "SLOWLOG GET", &[], id as f64);
        gauge(
            "redis_last_slow_execution_duration_seconds",
            "SLOWLOG GET",
            &[],
            duration.as_secs_f64(),
        );
        for &(event, Spike { unix_seconds, millis }) in &self.spikes {
            let (source, labels) = ("LATENCY LATEST", &[("event_name", event)]);
            gauge("redis_latency_spike_last", source, labels, unix_seconds as f64);
            gauge("redis_latency_spike_duration_seconds", source, labels, millis as f64 / 1e3);
        }

        let mut percentiles = self.config.latency_tracking_info_percentiles.clone();
        percentiles.sort_by(f64::total_cmp);
        percentiles.dedup();
        for (name, sum, durations) in &self.durations {
            let (command, count) = (("cmd", *name), durations.count() as f64);
            let totals = [("_sum", sum.as_micros() as f64), ("_count", count)];
            let mut family =
                out.family("redis_commands_latencies_usec", Kind::Histogram, "LATENCY HISTOGRAM");
            // Every bucket, used or not, so that commands and servers can be summed.
            for (bound, count) in durations.by_doubling().take(HISTOGRAM_BUCKETS) {
                family.add_part("_bucket", &[command, ("le", &bound.to_string())], count as f64);
            }
            family.add_part("_bucket", &[command, ("le", "+Inf")], count);
            totals.iter().for_each(|&(suffix, value)| family.add_part(suffix, &[command], value));

            let mut family =
                out.family("redis_latency_percentiles_usec", Kind::Summary, "INFO latencystats");
            for &at in &percentiles {
                family.add(
                    &[command, ("quantile", &at.to_string())],
                    durations.percentile_micros(at),
                );
            }
            totals.iter().for_each(|&(suffix, value)| family.add_part(suffix, &[command], value));
        }
    }
}

fn commands(info: &Fields<'_>, out: &mut Exposition) {
    for (name, line) in info.lines("cmdstat_") {
        for (field, metric, divisor) in [
            ("calls", "redis_commands_total", 1.0),
            ("usec", "redis_commands_duration_seconds_total", 1e6),
            ("rejected_calls", "redis_commands_rejected_calls_total", 1.0),
            ("failed_calls", "redis_commands_failed_calls_total", 1.0),
        ] {
            line.copy(field, (metric, Kind::Counter), &[("cmd", name)], divisor, out);
        }
    }
    let mut errors = BTreeMap::<_, f64>::new();
    for (code, line) in info.lines("errorstat_") {
        let known = ERROR_CODES.split_whitespace().find(|&known| known == code);
        *errors.entry(known.unwrap_or("other")).or_default() += line.number("count").unwrap_or(0.0);
    }
    for (code, count) in errors {
        out.family("redis_errors_total", Kind::Counter, "INFO errorstats")
            .add(&[("err", code)], count);
    }
}

fn replication(info: &Fields<'_>, out: &mut Exposition) {
    for (_, line) in info.lines("slave") {
        let labels = [("slave_ip", "ip"), ("slave_port", "port"), ("slave_state", "state")]
            .map(|(label, field)| (label, line.text(field)));
        line.copy("offset", ("redis_connected_slave_offset_bytes", Kind::Gauge), &labels, 1.0, out);
        line.copy("lag", ("redis_connected_slave_lag_seconds", Kind::Gauge), &labels, 1.0, out);
    }
    if info.text("role") == "slave" {
        let [host, port] = ["master_host", "master_port"].map(|name| (name, info.text(name)));
        for (field, metric) in [
            ("master_link_status", "redis_master_link_up"),
            ("master_last_io_seconds_ago", "redis_master_last_io_seconds_ago"),
            ("master_sync_in_progress", "redis_master_sync_in_progress"),
            ("slave_repl_offset", "redis_slave_repl_offset"),
        ] {
            info.copy(field, (metric, Kind::Gauge), &[host, port], 1.0, out);
        }
        let labels = [host, port, ("read_only", info.text("slave_read_only"))];
        out.family("redis_slave_info", Kind::Gauge, "INFO").add(&labels, 1.0);
    }
}

fn threads(info: &Fields<'_>, out: &mut Exposition) {
    for (number, line) in info.lines("io_thread_") {
        for (field, metric) in [
            ("clients", ("ringkv_thread_clients", Kind::Gauge)),
            ("cpu_seconds", ("ringkv_thread_cpu_seconds_total", Kind::Counter)),
            ("batches", ("ringkv_thread_batches_total", Kind::Counter)),
            ("requests", ("ringkv_thread_requests_total", Kind::Counter)),
            ("system_calls", ("ringkv_thread_system_calls_total", Kind::Counter)),
        ] {
            line.copy(field, metric, &[("thread", number)], 1.0, out);
        }
    }
}

/// INFO's fields, or the `name=value` pairs within one of them.
struct Fields<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Fields<'a> {
    fn within(line: &'a str) -> Self {
        Self(line.split(',').filter_map(|pair| pair.split_once('=')).collect())
    }

    /// The fields that begin with `prefix`, by the rest of their names.
    fn lines(&self, prefix: &str) -> impl Iterator<Item = (&'a str, Self)> {
        let fields = self.0.iter();
        fields
            .filter_map(move |(name, line)| Some((name.strip_prefix(prefix)?, Self::within(line))))
    }

    fn text(&self, name: &str) -> &'a str {
        self.0.get(name).copied().unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<f64> {
        match self.text(name) {
            "ok" | "up" => Some(1.0),
            "err" | "down" => Some(0.0),
            text => text.parse().ok(),
        }
    }

    /// A field that is absent gives no metric.
    fn copy(
        &self,
        field: &str,
        (metric, kind): (&str, Kind),
        labels: Labels<'_>,
        divisor: f64,
        out: &mut Exposition,
    ) {
        if let Some(value) = self.number(field) {
            out.family(metric, kind, &format!("{field} in INFO")).add(labels, value / divisor);
        }
    }
}

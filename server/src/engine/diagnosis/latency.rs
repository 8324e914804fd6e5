//! Delays above `latency-monitor-threshold`, by cause, and what LATENCY says about them.

use std::collections::{BTreeMap, VecDeque};

use crate::config::Config;

/// The seconds with a spike that are remembered of each event.
const HISTORY: usize = 160;
const GRAPH_COLUMNS: usize = 80;
const GRAPH_ROWS: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Command,
    FastCommand,
    ExpireCycle,
    BackgroundSlice,
    AofWrite,
    AofFsyncAlways,
    AofFsync,
}

impl Event {
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::FastCommand => "fast-command",
            Self::ExpireCycle => "expire-cycle",
            Self::BackgroundSlice => "background-slice",
            Self::AofWrite => "aof-write",
            Self::AofFsyncAlways => "aof-fsync-always",
            Self::AofFsync => "aof-fsync",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Command => {
                "A command or script held up all clients. SLOWLOG GET names it, and `redis-cli \
                 --keystats` finds large keys."
            }
            Self::FastCommand | Self::ExpireCycle | Self::BackgroundSlice => {
                "This work takes microseconds, so the main thread probably lost its CPU or waited \
                 for memory. Look for swapping, a CPU quota or a busy neighbour with `ringkv-server \
                 --check` and `redis-cli --intrinsic-latency 10` on this host."
            }
            Self::AofWrite => {
                "The disk was slow to take a write, and replies about the keys written waited for \
                 it. Look for other users of that disk; `no-appendfsync-on-rewrite yes` helps if it \
                 happens during snapshots."
            }
            Self::AofFsyncAlways => {
                "Each write waits for a sync of the disk. Use a faster disk, or `appendfsync \
                 everysec` if a power cut may cost a second of writes."
            }
            Self::AofFsync => {
                "The disk was slow to sync. No client waited for it, but WAITAOF does, and a power \
                 cut would have cost that much more."
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Spike {
    pub unix_seconds: u64,
    pub millis: u64,
}

#[derive(Default)]
pub struct Series {
    /// The worst of each second, oldest first. Never empty.
    pub spikes: VecDeque<Spike>,
    pub worst_ever: u64,
}

impl Series {
    pub fn latest(&self) -> Spike {
        self.spikes[self.spikes.len() - 1]
    }

    /// A column for each of the latest spikes, with its age written downwards beneath it.
    pub fn graph(&self, event: Event, now: u64) -> String {
        let skipped = self.spikes.len().saturating_sub(GRAPH_COLUMNS);
        let spikes: Vec<_> = self.spikes.iter().skip(skipped).collect();
        let high = spikes.iter().map(|spike| spike.millis).max().unwrap_or(0);
        let low = spikes.iter().map(|spike| spike.millis).min().unwrap_or(0);
        let (name, worst, rule) = (event.name(), self.worst_ever, "-".repeat(GRAPH_COLUMNS));
        let mut text =
            format!("{name} - high {high} ms, low {low} ms (all time high {worst} ms)\n{rule}\n");
        for row in (0..GRAPH_ROWS).rev() {
            let reaches = |spike: &Spike| spike.millis * GRAPH_ROWS > row * high;
            text.extend(spikes.iter().map(|spike| if reaches(spike) { '#' } else { ' ' }));
            text.push('\n');
        }
        let ages: Vec<_> = spikes.iter().map(|spike| age(now, spike.unix_seconds)).collect();
        for row in 0..ages.iter().map(String::len).max().unwrap_or(0) {
            text.push('\n');
            text.extend(ages.iter().map(|age| age.chars().nth(row).unwrap_or(' ')));
        }
        text + "\n"
    }
}

fn age(now: u64, then: u64) -> String {
    match now.saturating_sub(then) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

#[derive(Default)]
pub struct Latency {
    pub events: BTreeMap<Event, Series>,
}

impl Latency {
    pub fn add(&mut self, event: Event, spike: Spike) {
        let series = self.events.entry(event).or_default();
        series.worst_ever = series.worst_ever.max(spike.millis);
        match series.spikes.back_mut() {
            Some(last) if last.unix_seconds == spike.unix_seconds => {
                last.millis = last.millis.max(spike.millis);
            }
            _ => series.spikes.push_back(spike),
        }
        if series.spikes.len() > HISTORY {
            series.spikes.pop_front();
        }
    }

    pub fn named(&self, name: &[u8]) -> Option<(Event, &Series)> {
        let found = self.events.iter().find(|(event, _)| event.name().as_bytes() == name);
        found.map(|(&event, series)| (event, series))
    }

    pub fn report(&self, config: &Config, now: u64) -> String {
        let threshold = config.latency_monitor_threshold;
        if self.events.is_empty() && threshold == 0 {
            return "The latency monitor is off. To record every delay of 10 ms or more, run CONFIG \
                    SET latency-monitor-threshold 10.\n"
                .into();
        } else if self.events.is_empty() {
            return format!(
                "No delay of {threshold} ms or more is on record. If clients see one, INFO threads \
                 tells whether requests are queueing; otherwise look at the network and the \
                 clients.\n"
            );
        }
        let mut text = String::new();
        for (event, series) in &self.events {
            let (count, worst) = (series.spikes.len() as u64, series.worst_ever);
            let mean = series.spikes.iter().map(|spike| spike.millis).sum::<u64>() / count;
            let (name, last) = (event.name(), age(now, series.latest().unix_seconds));
            text += &format!(
                "{name}: spikes in {count} s, {mean} ms on average, the last {last} ago; the worst \
                 ever {worst} ms.\n  {}\n\n",
                event.advice()
            );
        }
        let slow = u64::try_from(config.slowlog_log_slower_than);
        if self.events.contains_key(&Event::Command)
            && threshold > 0
            && !slow.is_ok_and(|micros| micros <= threshold.saturating_mul(1000))
        {
            text += &format!(
                "The slow log can miss these commands. Run CONFIG SET slowlog-log-slower-than {}.\n",
                threshold.saturating_mul(1000)
            );
        }
        text
    }
}

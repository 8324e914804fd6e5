//! The results of a comparison, and their Markdown form.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::servers::{Contender, Cpus};

#[derive(Serialize)]
pub struct Report {
    pub host: String,
    pub versions: BTreeMap<Contender, String>,
    pub contenders: Vec<Contender>,
    pub cpus: Cpus,
    pub rounds: u32,
    pub round_seconds: f64,
    /// The load of the latency rows, in commands a second.
    pub rate: f64,
    pub rows: Vec<Row>,
    pub summaries: Vec<Summary>,
}

/// How ringkv does against the better peer over a group of rows.
#[derive(Serialize)]
pub struct Summary {
    name: String,
    /// How many rows have ringkv and a peer.
    ratios: usize,
    geometric_mean: f64,
    worst: f64,
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, ratios, geometric_mean, worst } = self;
        write!(
            formatter,
            "{name}: the geometric mean of {ratios} ratios is {geometric_mean:.2}x, and the worst is {worst:.2}x."
        )
    }
}

/// What a row compares.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Figure {
    #[serde(rename = "commands_per_second")]
    Throughput,
    #[serde(rename = "p99_micros")]
    P99,
    #[serde(rename = "main_thread_nanos_per_command")]
    MainThreadCpu,
    #[serde(rename = "io_thread_nanos_per_command")]
    IoThreadCpu,
    #[serde(rename = "projected_commands_per_second")]
    Projection,
    #[serde(rename = "resident_bytes_per_item")]
    Memory,
    #[serde(rename = "extra_memory_percent")]
    ExtraMemory,
    #[serde(rename = "milliseconds")]
    Time,
    #[serde(rename = "resident_over_wanted_bytes")]
    Overshoot,
    #[serde(rename = "hit_percent")]
    HitRatio,
    #[serde(rename = "percent_of_throughput")]
    Share,
}

impl Figure {
    pub fn format(self, value: f64) -> String {
        match self {
            Self::Throughput if value >= 1e6 => format!("{:.2}M/s", value / 1e6),
            Self::Throughput if value >= 1e4 => format!("{:.1}k/s", value / 1e3),
            Self::Throughput => format!("{value:.0}/s"),
            Self::P99 => format!("{value:.0} µs"),
            Self::Projection => format!("{} projected", Self::Throughput.format(value)),
            Self::MainThreadCpu | Self::IoThreadCpu => format!("{value:.0} ns"),
            Self::Memory => format!("{value:.1} B"),
            Self::ExtraMemory | Self::Share => format!("{value:.1}%"),
            Self::Overshoot => format!("{value:.3}x"),
            Self::HitRatio => format!("{value:.2}%"),
            Self::Time => format!("{value:.1} ms"),
        }
    }

    /// How many times better `value` is than `other`.
    pub fn advantage(self, value: f64, other: f64) -> f64 {
        if matches!(self, Self::Throughput | Self::Projection | Self::HitRatio | Self::Share) {
            value / other
        } else {
            other / value
        }
    }
}

#[derive(Serialize)]
pub struct Round {
    pub io_threads: usize,
    pub commands_per_second: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    pub p999_micros: f64,
    pub max_micros: f64,
    pub server_nanos_per_command: f64,
    pub main_thread_nanos_per_command: f64,
    pub server_cpu_share: f64,
    pub generator_cpu_share: f64,
}

#[derive(Serialize)]
pub struct Cell {
    pub value: f64,
    /// Empty unless it is a figure of steady load.
    pub rounds: Vec<Round>,
}

impl Cell {
    pub fn median(figure: Figure, rounds: Vec<Round>) -> Self {
        let value = median(&rounds, |round| match figure {
            Figure::Throughput => round.commands_per_second,
            Figure::P99 => round.p99_micros,
            Figure::MainThreadCpu => round.main_thread_nanos_per_command,
            _ => unreachable!("it is not a figure of steady load"),
        });
        Self { value, rounds }
    }

    pub fn median_of(samples: &[f64]) -> Self {
        Self { value: median(samples, |&sample| sample), rounds: Vec::new() }
    }

    fn markdown(&self, figure: Figure) -> String {
        let value = figure.format(self.value);
        if self.rounds.is_empty() {
            return value;
        }
        let server = 100.0 * median(&self.rounds, |round| round.server_cpu_share);
        let generator = 100.0 * median(&self.rounds, |round| round.generator_cpu_share);
        let threads = match self.rounds[0].io_threads {
            1 => String::new(),
            count => format!(" t{count}"),
        };
        format!("{value} ({server:.0}/{generator:.0}){threads}")
    }
}

pub fn median<T>(rounds: &[T], of: impl Fn(&T) -> f64) -> f64 {
    let mut values: Vec<_> = rounds.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub figure: Figure,
    pub cells: BTreeMap<Contender, Cell>,
}

impl Row {
    /// The best value of the contenders that `among` accepts.
    pub fn best(&self, among: impl Fn(Contender) -> bool) -> Option<f64> {
        (self.cells.iter().filter(|(who, _)| among(**who)).map(|(_, cell)| cell.value))
            .reduce(|a, b| if self.figure.advantage(a, b) >= 1.0 { a } else { b })
    }

    fn ringkv_against(&self, among: impl Fn(Contender) -> bool) -> Option<f64> {
        Some(self.figure.advantage(self.cells.get(&Contender::Ringkv)?.value, self.best(among)?))
    }
}

/// Sorts the rows worst first, with those that have no ratio last.
pub fn rank(name: String, rows: &mut [Row]) -> Option<Summary> {
    let ratio = |row: &Row| row.ringkv_against(Contender::is_peer);
    let place = |row: &Row| ratio(row).unwrap_or(f64::INFINITY);
    rows.sort_by(|a, b| place(a).total_cmp(&place(b)));
    let ratios: Vec<_> = rows.iter().filter_map(ratio).collect();
    let mean_log = ratios.iter().map(|it| it.ln()).sum::<f64>() / ratios.len() as f64;
    Some(Summary {
        name,
        ratios: ratios.len(),
        geometric_mean: mean_log.exp(),
        worst: *ratios.first()?,
    })
}

impl Report {
    pub fn table_head(&self) -> String {
        let names = self.contenders.iter().map(|who| Some(who.name().to_owned()));
        let columns: Vec<_> =
            names.chain(["vs better peer", "of ceiling"].map(|it| Some(it.to_owned()))).collect();
        let rule = vec![Some("---:".to_owned()); columns.len()];
        table_line("Scenario", columns) + &table_line("---", rule)
    }

    pub fn table_row(&self, row: &Row) -> String {
        let cell = |who| row.cells.get(who).map(|cell| cell.markdown(row.figure));
        let peers = row.ringkv_against(Contender::is_peer);
        let ceiling = row.ringkv_against(|who| who == Contender::Ceiling);
        let ratios = [
            peers.map(|ratio| format!("{ratio:.2}x")),
            ceiling.map(|ratio| format!("{:.0}%", 100.0 * ratio)),
        ];
        table_line(&row.name, self.contenders.iter().map(cell).chain(ratios))
    }

    pub fn markdown(&self) -> String {
        let Self { host, cpus, rounds, round_seconds, rate, .. } = self;
        let rows: String = self.rows.iter().map(|row| self.table_row(row)).collect();
        let summaries: String = self.summaries.iter().map(|it| format!("{it}\n\n")).collect();
        let versions: String = self.versions.values().map(|it| format!("- `{it}`\n")).collect();
        format!(
            "{}{rows}\n{summaries}\
             Timed figures are medians of {rounds} interleaved rounds of {round_seconds} s, and \
             p99 is taken at {rate} commands a second. In brackets: the percentage of a core that \
             the server and the generator used; where only the second is near 100, the generator \
             was the limit. A mark such as t2 gives io-threads. Ratios are ringkv's, and higher is better.\n\n\
             - {host}; server on CPU {}, its I/O threads on CPU {}, load on CPU {}\n{versions}",
            self.table_head(),
            cpus.server,
            cpus.io,
            cpus.load,
        )
    }
}

/// Padded, so that it also reads as a table on a terminal.
fn table_line(name: &str, cells: impl IntoIterator<Item = Option<String>>) -> String {
    let padded = |cell: Option<String>| format!(" {:>18} |", cell.as_deref().unwrap_or("–"));
    format!("| {name:32} |{}\n", cells.into_iter().map(padded).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_ranked_worst_first_and_only_ratios_count() {
        let row = |(name, ringkv, redis): (&str, f64, Option<f64>)| {
            let values = [(Contender::Ringkv, Some(ringkv)), (Contender::Redis, redis)];
            let cells =
                values.into_iter().filter_map(|(who, it)| Some((who, Cell::median_of(&[it?]))));
            Row { name: name.into(), figure: Figure::Throughput, cells: cells.collect() }
        };
        let mut rows =
            [("alone", 1.0, None), ("fast", 8.0, Some(1.0)), ("slow", 1.0, Some(2.0))].map(row);
        assert_eq!(
            rank("all".into(), &mut rows).unwrap().to_string(),
            "all: the geometric mean of 2 ratios is 2.00x, and the worst is 0.50x."
        );
        assert_eq!(rows.map(|row| row.name), ["slow", "fast", "alone"]);
    }

    #[test]
    fn ringkv_is_held_against_the_better_peer_whichever_way_is_better() {
        use Contender::{Ceiling, Redis, Ringkv, Valkey};
        for (figure, ratio) in [(Figure::Throughput, 0.25), (Figure::P99, 2.0)] {
            let cells = [(Ringkv, 10.0), (Redis, 20.0), (Valkey, 40.0), (Ceiling, 80.0)]
                .map(|(who, value)| (who, Cell { value, rounds: Vec::new() }));
            let row = Row { name: String::new(), figure, cells: cells.into() };
            assert_eq!(row.ringkv_against(Contender::is_peer), Some(ratio));
        }
    }
}

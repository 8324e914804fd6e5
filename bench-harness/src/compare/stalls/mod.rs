//! How long a bystander waits while one heavy thing happens.

mod bulk;
mod bystander;
mod data;
mod events;
mod plot;
mod scheduling;
mod slow_disk;
mod stage;

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::Bench;
use super::persistence::take_turns;
use super::report::{Cell, Figure, Row};
use crate::cli;
use events::EVENTS;
use stage::Stage;

#[derive(Args)]
#[group(id = "stalls")]
pub struct Options {
    /// Multiplies every size in the stalls suite.
    #[arg(long, default_value = "1", value_parser = cli::positive)]
    scale: f64,
    /// A redis.conf for ringkv in the stalls suite. Its address and paths are overridden, but its
    /// `dir` must exist.
    #[arg(long, value_name = "PATH", value_parser = |it: &str| path::absolute(it))]
    ringkv_config: Option<PathBuf>,
}

/// One run of an event, in milliseconds.
#[derive(Clone, Copy)]
struct Outcome {
    wait: f64,
    stretch: f64,
    time: f64,
}

/// The end of a row's name, its heading in the plot, and its value.
type Column = (&'static str, &'static str, fn(&Outcome) -> f64);

const COLUMNS: [Column; 3] = [
    ("wait", "The bystander's longest wait", |it| it.wait),
    ("cpu", "Main thread's longest stretch (CPU)", |it| it.stretch),
    ("time", "The event's own time", |it| it.time),
];

pub fn run(
    bench: &Bench,
    options: &Options,
    out: &Path,
    mut on_row: impl FnMut(Row),
) -> Result<()> {
    let contenders: Vec<_> = bench.programs.iter().map(|program| program.contender).collect();
    let stages = bench.programs.iter().map(|program| Stage::new(bench, program, options));
    let (mut stages, mut lines) = (stages.collect::<Result<Vec<_>>>()?, Vec::new());
    for event in EVENTS.iter().filter(|event| bench.wants(event.name)) {
        let mut outcomes = vec![Vec::new(); stages.len()];
        take_turns(bench, event.name, Figure::Time, &contenders, |at| {
            let outcome = stages[at].play(event).with_context(|| stages[at].server.describe())?;
            outcomes[at].push(outcome);
            Ok(outcome.wait)
        })?;
        let row = |(suffix, _, value): Column| {
            let cell = |all: &Vec<_>| Cell::median_of(&all.iter().map(value).collect::<Vec<_>>());
            let cells = contenders.iter().copied().zip(outcomes.iter().map(cell)).collect();
            Row { name: format!("{}-{suffix}", event.name), figure: Figure::Time, cells }
        };
        COLUMNS.map(row).into_iter().for_each(&mut on_row);
        lines.push((event.name, COLUMNS.map(row)));
    }
    if lines.is_empty() {
        return Ok(());
    }
    plot::draw(&contenders, &lines, &out.join("stalls.svg"))
}

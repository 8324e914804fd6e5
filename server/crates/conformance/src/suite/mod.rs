//! Runs Redis' own Tcl suite against a server.

mod list;
mod unit;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use testkit::Launch;

const LIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/suite/skipped.txt");
const FAILURE_LINES: usize = 6;
const FAILURE_COLUMNS: usize = 400;

#[derive(Args)]
pub struct Options {
    /// The folder that holds the suite's tests/ (see scripts/install-suite)
    #[arg(long, value_name = "FOLDER", env = "RINGKV_SUITE")]
    suite: PathBuf,
    /// Test the real Redis instead, with all the tests that can pass on it
    #[arg(long)]
    baseline: bool,
    /// Run the server as a cluster of one node, without the tests that a cluster would refuse
    #[arg(long)]
    cluster: bool,
    /// Also run the tests listed under a section, such as "internals"
    #[arg(long, value_name = "SECTION")]
    also: Vec<String>,
    /// Run only the test of this name, or those that match /REGEX
    #[arg(long, value_name = "TEST")]
    only: Vec<String>,
    /// Units such as "multi" or "type/list" [default: all]
    units: Vec<String>,
}

pub fn run(options: &Options, server: &Launch, redis: &Launch) -> Result<()> {
    let launch = if options.baseline { redis } else { server };
    let text = fs::read_to_string(LIST).context(LIST)?;
    let mut entries = list::parse(&text)?;
    entries.retain(|entry| {
        let is_wanted = options.baseline || options.also.iter().any(|name| name == entry.section);
        entry.is_never_run() || !is_wanted
    });
    let units = if options.units.is_empty() { all(&options.suite)? } else { options.units.clone() };

    let (mut passed, mut failed) = (0, 0);
    let mut skipped = BTreeMap::<&str, usize>::new();
    for name in &units {
        let entries: Vec<_> = entries.iter().filter(|entry| entry.applies_to(name)).collect();
        let patterns: Vec<_> = entries.iter().map(|entry| entry.pattern).collect();
        let start = Instant::now();
        let outcome = unit::run(options, name, &patterns, launch)?;
        let (failures, listed) = (outcome.failures.len(), outcome.listed.len());
        println!(
            "{name:24} {:4} passed {failures:3} failed {listed:3} skipped {:4} s",
            outcome.passed,
            start.elapsed().as_secs()
        );
        outcome.failures.iter().for_each(|failure| show(failure));
        for (position, entry) in entries.iter().enumerate() {
            let count = outcome.listed.iter().filter(|&&listed| listed == position).count();
            *skipped.entry(entry.section).or_default() += count;
            if count == 0
                && !options.cluster
                && !entry.is_general()
                && !entry.is_never_run()
                && failures == 0
            {
                println!("  listed, but matches nothing: {}", entry.pattern);
            }
        }
        passed += outcome.passed;
        failed += failures;
    }
    println!();
    for (section, count) in skipped.iter().filter(|(_, count)| **count > 0) {
        println!("{count:4} skipped: {section}");
    }
    println!("{passed} passed, {failed} failed, {} skipped", skipped.values().sum::<usize>());
    ensure!(failed == 0, "some tests failed");
    ensure!(passed > 0, "no test ran");
    Ok(())
}

fn all(suite: &Path) -> Result<Vec<String>> {
    let mut units = Vec::new();
    for folder in ["", "type/"] {
        for file in fs::read_dir(suite.join("tests/unit").join(folder))? {
            let name = file?.file_name();
            let name = name.to_str().and_then(|name| name.strip_suffix(".tcl"));
            units.extend(name.map(|name| format!("{folder}{name}")));
        }
    }
    units.sort();
    Ok(units)
}

fn show(failure: &str) {
    let before_stack_trace = failure.split("\n    while executing").next().unwrap_or_default();
    for (number, line) in before_stack_trace.lines().take(FAILURE_LINES).enumerate() {
        let margin = if number == 0 { "  FAILED " } else { "      " };
        println!("{margin}{line:.FAILURE_COLUMNS$}");
    }
}

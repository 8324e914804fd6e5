//! The command line.

mod load;

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Parser, value_parser};

use crate::workload::table::{UNTIMED, workloads};
use crate::workload::template::{NUMBERS, Script};
use crate::workload::{Size, Workload};
use crate::{ceiling, compare};

/// Benchmarks for RESP servers.
#[derive(Parser)]
#[command(name = "ringkv-bench", version)]
pub enum Command {
    /// Put load on a running server, and check every reply. Overwrites the workload's keys.
    Load(load::Options),
    /// Start ringkv, Redis, Valkey and the ceiling, and measure them in turns.
    Compare(compare::Options),
    /// Answer one workload without doing any work. Load it with `load --ceiling`, giving both the
    /// same workload and sizes.
    Ceiling {
        /// Port on 127.0.0.1; 0 takes a free one.
        #[arg(short, long, default_value_t = 0)]
        port: u16,
        #[command(flatten)]
        job: Job,
    },
    /// List the workloads.
    Workloads,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Load(options) => load::run(&options),
            Self::Compare(options) => compare::run(&options),
            Self::Ceiling { port, job } => ceiling::serve(port, &job.script()?, job.connections()),
            Self::Workloads => {
                for Workload { name, exchange, .. } in workloads() {
                    writeln!(std::io::stdout(), "{name:24} {}", exchange.0.replace('\n', " "))?;
                }
                for (name, reason) in UNTIMED {
                    writeln!(std::io::stdout(), "{name:24} is not timed: {reason}")?;
                }
                Ok(())
            }
        }
    }
}

/// What the generator and the ceiling must agree on.
#[derive(Args)]
pub struct Job {
    /// One of `ringkv-bench workloads`.
    #[arg(short, long, default_value = "get", value_parser = Workload::named)]
    workload: &'static Workload,
    /// Number of keys [default: that of the workload's small data]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..=i64::from(NUMBERS)))]
    keys: Option<u32>,
    /// Members of each collection [default: 10, or 1,000 bits]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..=i64::from(NUMBERS)))]
    members: Option<u32>,
    /// Bytes in a value. The first eight tie it to its key.
    #[arg(short = 'd', long, default_value_t = 32, value_parser = value_parser!(u32).range(8..=512 << 20))]
    value_size: u32,
    /// Number of connections.
    #[arg(short, long, default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
    connections: u32,
}

impl Job {
    fn script(&self) -> Result<Script> {
        let (data, name) = (self.workload.data, self.workload.name);
        let members = self.members.unwrap_or(data.small.members);
        let usual = data.small.members;
        ensure!(members == usual || data.medium.is_some(), "{name} has no members");
        ensure!(
            self.workload.fits(members),
            "{name} reads {usual} members, so its collections cannot have {members}"
        );
        let keys = self.keys.unwrap_or(data.small.keys);
        Ok(self.workload.script(Size { keys, members, value_bytes: self.value_size as usize }))
    }

    fn connections(&self) -> usize {
        self.connections as usize
    }
}

pub fn positive(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    ensure!((1e-3..=1e9).contains(&number), "must be between 0.001 and 1,000,000,000");
    Ok(number)
}

pub fn seconds(text: &str) -> Result<Duration> {
    positive(text).map(Duration::from_secs_f64)
}

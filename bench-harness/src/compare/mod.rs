//! `ringkv-bench compare`: side-by-side runs.

mod cluster;
mod coverage;
mod hits;
mod limit;
mod memory;
mod persistence;
mod plot;
mod replication;
mod report;
mod scaling;
mod servers;
mod setup;
mod speed;
mod stalls;
mod suites;
mod tls;

use std::fs;
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};

use crate::workload::interface::Interface;
use crate::workload::{Size, Workload};
use crate::{cli, host};
use persistence::Data;
use report::{Report, Row};
use servers::{Contender, Cpus, Program};
use suites::{Scenario, Suite};

#[derive(Args)]
pub struct Options {
    /// The suites to run.
    #[arg(value_enum, default_value = "core")]
    suites: Vec<Suite>,
    /// Run only these rows. A name matches whole words of a row's: `get-depth16`, `depth64`,
    /// `zadd` or `large`.
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<String>,
    /// The servers to measure.
    #[arg(short, long, value_delimiter = ',', default_value = "ringkv,redis,valkey,ceiling")]
    servers: Vec<Contender>,
    /// The interfaces that the core and types suites run through, one after another.
    #[arg(long, value_delimiter = ',', default_value = "resp2", value_name = "INTERFACES")]
    through: Vec<Interface>,
    /// Commands that a connection sends at once in the types suite.
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u16).range(1..))]
    depth: u16,
    /// Each server's io-threads. With several, as in `1,2`, the core, types and tls suites keep each
    /// server's best, and the stalls suite takes the first.
    #[arg(long, default_value = "1", value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..))]
    io_threads: Vec<u8>,
    /// Rounds for each server and row.
    #[arg(short, long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Length of a round.
    #[arg(short = 't', long, default_value = "0.5", value_parser = cli::seconds)]
    seconds: Duration,
    /// Commands a second in the p99 rows.
    #[arg(long, default_value = "50000", value_parser = cli::positive)]
    rate: f64,
    /// Keys in the persistence, replication and cluster suites.
    #[arg(long, default_value_t = 3_000_000, value_parser = value_parser!(u32).range(1..))]
    keys: u32,
    #[command(flatten)]
    stalls: stalls::Options,
    /// The ringkv program [default: ringkv-server beside this program]
    #[arg(long, value_name = "PATH")]
    ringkv: Option<PathBuf>,
    /// The folder that holds redis/bin and valkey/bin, as printed by scripts/install-peers.
    #[arg(long, value_name = "FOLDER")]
    peers: Option<PathBuf>,
    /// Where results.md, results.json and results.svg go.
    #[arg(long, value_name = "FOLDER", default_value = "target/compare")]
    out: PathBuf,
    /// The server's CPU [default: the first usable one]
    #[arg(long, value_name = "CPU")]
    server_cpu: Option<usize>,
    /// The generator's CPU [default: the second]
    #[arg(long, value_name = "CPU")]
    load_cpu: Option<usize>,
    /// The CPU of the server's I/O threads [default: the third, or else the generator's]
    #[arg(long, value_name = "CPU")]
    io_cpu: Option<usize>,
    /// More arguments for ringkv, such as `-- --io-backend epoll`.
    #[arg(last = true)]
    ringkv_arguments: Vec<String>,
}

/// How this comparison is run.
struct Bench {
    programs: Vec<Program>,
    with_ceiling: bool,
    cpus: Cpus,
    /// For a server that is not pinned: all but the generator's, unless that would leave only one.
    shared_cpus: Vec<usize>,
    usable_cpus: Vec<usize>,
    io_threads: Vec<usize>,
    rounds: u32,
    round_time: Duration,
    only: Vec<String>,
}

impl Bench {
    fn ringkv(&self) -> Option<&Program> {
        self.programs.iter().find(|it| it.contender == Contender::Ringkv)
    }

    /// A CPU for each thread beside the main one, as far as the host has them.
    fn io_cpus(&self, io_threads: usize) -> Vec<usize> {
        let Cpus { server, load, io } = self.cpus;
        let spare =
            self.usable_cpus.iter().copied().filter(|cpu| ![server, load, io].contains(cpu));
        [io].into_iter().chain(spare.take(io_threads.saturating_sub(2))).collect()
    }

    fn wants(&self, row: &str) -> bool {
        let words = |name: &str| format!("-{}-", name.to_ascii_lowercase());
        self.only.is_empty() || self.only.iter().any(|name| words(row).contains(&words(name)))
    }
}

impl Options {
    fn program(&self, contender: Contender) -> Result<Option<Program>> {
        let peers = || self.peers.as_ref().context("give --peers, or use scripts/compare");
        let (path, extra_arguments) = match contender {
            Contender::Ringkv => {
                let beside = std::env::current_exe()?.with_file_name("ringkv-server");
                (self.ringkv.clone().unwrap_or(beside), self.ringkv_arguments.clone())
            }
            Contender::Redis => (peers()?.join("redis/bin/redis-server"), Vec::new()),
            Contender::Valkey => (peers()?.join("valkey/bin/valkey-server"), Vec::new()),
            Contender::Ceiling => return Ok(None),
        };
        // Servers start in their own folders.
        Ok(Some(Program { contender, path: path::absolute(path)?, extra_arguments }))
    }

    fn cpus(&self) -> Result<Cpus> {
        let chosen = [self.server_cpu, self.load_cpu, self.io_cpu];
        let usable = host::usable_cpus()?;
        let mut free = usable.iter().copied().filter(|&cpu| !chosen.contains(&Some(cpu)));
        let server = self.server_cpu.or_else(|| free.next()).unwrap_or(usable[0]);
        let load = self.load_cpu.or_else(|| free.next()).unwrap_or(server);
        if server == load {
            eprintln!("warning: the server and the generator share a CPU");
        }
        Ok(Cpus { server, load, io: self.io_cpu.or_else(|| free.next()).unwrap_or(load) })
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut contenders = options.servers.clone();
    contenders.sort();
    contenders.dedup();
    let programs = contenders.iter().filter_map(|&who| options.program(who).transpose());
    let (cpus, mut shared_cpus) = (options.cpus()?, host::usable_cpus()?);
    if shared_cpus.len() > 2 {
        shared_cpus.retain(|&cpu| cpu != cpus.load);
    }
    let bench = Bench {
        programs: programs.collect::<Result<_>>()?,
        with_ceiling: contenders.contains(&Contender::Ceiling),
        cpus,
        shared_cpus,
        usable_cpus: host::usable_cpus()?,
        io_threads: options.io_threads.iter().map(|&count| count.into()).collect(),
        rounds: options.rounds,
        round_time: options.seconds,
        only: options.only.clone(),
    };
    let versions = bench.programs.iter().map(|it| Ok((it.contender, it.version()?)));
    let mut report = Report {
        host: host::describe()?,
        versions: versions.collect::<Result<_>>()?,
        contenders,
        cpus: bench.cpus,
        rounds: bench.rounds,
        round_seconds: bench.round_time.as_secs_f64(),
        rate: options.rate,
        rows: Vec::new(),
        summaries: Vec::new(),
    };
    let out = &options.out;
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    host::pin(host::THIS_THREAD, bench.cpus.load)?;

    if let Some(program) = bench.ringkv().filter(|_| options.suites.contains(&Suite::Types)) {
        coverage::check(&program.start(1, bench.cpus)?)?;
    }

    let data = Data { writes: Workload::named("set")?, size: Size::new(options.keys, 1) };
    print!("{}", report.table_head());
    let runs = options.suites.iter().flat_map(|&suite| {
        let varies = matches!(suite, Suite::Core | Suite::Types);
        let interfaces = if varies { &options.through[..] } else { &[Interface::Resp2] };
        interfaces.iter().map(move |&through| (suite, through))
    });
    for (suite, through) in runs {
        let first_row = report.rows.len();
        let mut on_row = |row: Row| {
            if !row.cells.is_empty() {
                print!("{}", report.table_row(&row));
                report.rows.push(row);
            }
        };
        let wanted = |scenarios: Vec<Scenario>| -> Vec<_> {
            let carried = scenarios.into_iter().filter_map(|it| it.through(through));
            carried.filter(|it| bench.wants(&it.name)).collect()
        };
        match suite {
            Suite::Core => speed::run(&bench, &wanted(suites::core(options.rate)), on_row),
            Suite::Types => {
                speed::run(&bench, &wanted(suites::types(options.depth.into())), on_row)
            }
            Suite::Scaling => scaling::run(&bench, on_row),
            Suite::Memory => memory::run(&bench, on_row),
            Suite::Limit => limit::run(&bench, on_row),
            Suite::Cluster => {
                let peers = options.peers.as_ref().context("give --peers, for its redis-cli")?;
                cluster::run(&bench, options.keys, &peers.join("redis/bin/redis-cli"), on_row)
            }
            Suite::Stalls => stalls::run(&bench, &options.stalls, out, on_row),
            Suite::Tls => tls::run(&bench, on_row),
            Suite::Hits => hits::run(&bench, on_row),
            Suite::Persistence => {
                persistence::run(&bench, &data, &mut on_row)?;
                speed::run(&bench, &wanted(suites::logged(data.writes, data.size)), on_row)
            }
            Suite::Replication => replication::run(&bench, &data, on_row),
        }?;
        if suite == Suite::Types {
            let name = format!("Through {} at depth {}", through.name(), options.depth);
            report.summaries.extend(report::rank(name, &mut report.rows[first_row..]));
        }
        // A long run that fails later keeps what it has measured.
        fs::write(out.join("results.md"), report.markdown())?;
        fs::write(out.join("results.json"), serde_json::to_string_pretty(&report)?)?;
    }
    ensure!(!report.rows.is_empty(), "these suites have no row for this --only and --servers");

    for summary in &report.summaries {
        println!("\n{summary}");
    }
    plot::draw(&report, &out.join("results.svg"))?;
    eprintln!("wrote results.md, results.json and results.svg in {}", out.display());
    Ok(())
}

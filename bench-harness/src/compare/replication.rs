//! Measures each server with a replica of its own kind. Every round has a fresh pair.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testkit::Client;
use testkit::replication::Frozen;

use super::Bench;
use super::persistence::{Data, POLL, growth_during, millis_since, take_turns};
use super::report::{Figure, Row};
use super::servers::{Program, Server};
use crate::load::preload::preload;
use crate::load::target::Target;
use crate::load::{Generator, Limit, Traffic};

const PATIENCE: Duration = Duration::from_secs(600);
const BACKLOG_BYTES: u64 = 64 << 20;
/// What suits the peers best: no limit that drops a replica, and no file on its side.
const SETTINGS: [[&str; 2]; 6] = [
    ["--repl-diskless-sync-delay", "0"],
    ["--repl-diskless-load", "on-empty-db"],
    ["--client-output-buffer-limit", "replica 0 0 0"],
    ["--repl-backlog-size", "64mb"],
    ["--repl-timeout", "3600"],
    ["--hz", "200"],
];

type Measure = (&'static str, Figure, fn(&Pair<'_>) -> Result<f64>);

const MEASURES: &[Measure] = &[
    ("set-replica-depth16", Figure::Throughput, |pair| pair.write_rate(16)),
    ("set-replica-depth64", Figure::Throughput, |pair| pair.write_rate(64)),
    ("replica-apply", Figure::Throughput, |pair| pair.apply_rate()),
    ("full-sync-time", Figure::Time, |pair| pair.sync_time()),
    ("full-sync-memory", Figure::ExtraMemory, |pair| pair.growth_during_sync()),
];

pub fn run(bench: &Bench, data: &Data, mut on_row: impl FnMut(Row)) -> Result<()> {
    let contenders: Vec<_> = bench.programs.iter().map(|program| program.contender).collect();
    for &(name, figure, measure) in MEASURES.iter().filter(|(name, ..)| bench.wants(name)) {
        on_row(take_turns(bench, name, figure, &contenders, |at| {
            let pair = Pair::start(bench, &bench.programs[at], data)?;
            measure(&pair).with_context(|| pair.replica.describe())
        })?);
    }
    Ok(())
}

/// A primary that holds the data, and an empty server to become its replica.
struct Pair<'a> {
    bench: &'a Bench,
    data: &'a Data,
    primary: Server,
    replica: Server,
}

impl<'a> Pair<'a> {
    fn start(bench: &'a Bench, program: &Program, data: &'a Data) -> Result<Self> {
        let start = || program.start_unpinned(SETTINGS.as_flattened(), &bench.shared_cpus);
        let (primary, replica) = (start()?, start()?);
        preload(&primary.target, data.writes.data, data.size, |_| {})?;
        Ok(Self { bench, data, primary, replica })
    }

    /// Returns once the replica has loaded the snapshot.
    fn sync(&self, mut meanwhile: impl FnMut() -> Result<()>) -> Result<()> {
        let Target::Tcp { host, port } = &self.primary.target else { unreachable!("it is ours") };
        let mut replica = self.replica.client()?;
        replica.try_call(&["REPLICAOF", host, &port.to_string()])?;
        poll(|| {
            meanwhile()?;
            Ok(field::<String>(&mut replica, "master_link_status")? == "up")
        })
    }

    fn offset(&self) -> Result<u64> {
        field(&mut self.primary.client()?, "master_repl_offset")
    }

    fn catch_up_with(&self, offset: u64) -> Result<()> {
        let mut replica = self.replica.client()?;
        poll(|| Ok(field::<u64>(&mut replica, "slave_repl_offset")? >= offset))?;
        let syncs: u64 = self.primary.client()?.try_info("sync_full").context("sync_full")?;
        ensure!(syncs == 1, "the replica took {syncs} full syncs");
        Ok(())
    }

    /// The load of a primary whose replica follows.
    fn writers(&self, depth: usize) -> Result<Generator> {
        let (script, traffic) =
            (self.data.writes.script(self.data.size), Traffic { depth, ..Traffic::default() });
        self.sync(|| Ok(()))?;
        let mut load = Generator::connect(&self.primary.target, script, traffic, 1)?;
        load.run(Limit::Time(self.bench.round_time / 5), |_| {})?;
        self.catch_up_with(self.offset()?).map(|()| load)
    }

    /// The time runs until the replica has applied the writes, so that falling behind gains nothing.
    fn write_rate(&self, depth: usize) -> Result<f64> {
        let (mut load, start) = (self.writers(depth)?, Instant::now());
        let commands = load.run(Limit::Time(self.bench.round_time), |_| {})?.commands();
        self.catch_up_with(self.offset()?)?;
        Ok(commands as f64 / start.elapsed().as_secs_f64())
    }

    /// The writes pile up while the replica is stopped, so that nothing else limits it.
    fn apply_rate(&self) -> Result<f64> {
        let mut load = self.writers(64)?;
        let frozen = Frozen::new(self.replica.pid().as_raw() as u32);
        let commands = load.run(Limit::Requests(self.data.size.keys.into()), |_| {})?.commands();
        let (offset, start) = (self.offset()?, Instant::now());
        drop(frozen);
        self.catch_up_with(offset)?;
        Ok(commands as f64 / start.elapsed().as_secs_f64())
    }

    fn sync_time(&self) -> Result<f64> {
        let start = Instant::now();
        self.sync(|| Ok(()))?;
        let (millis, keys) = (millis_since(start), self.replica.client()?.try_call(&["DBSIZE"])?);
        ensure!(keys.integer() == Some(self.data.size.keys.into()), "DBSIZE answers {keys}");
        Ok(millis)
    }

    /// A first sync and more writes fill the backlog, so the growth is what comes on top of that.
    fn growth_during_sync(&self) -> Result<f64> {
        let (mut load, mut replica) = (self.writers(64)?, self.replica.client()?);
        replica.try_call(&["REPLICAOF", "NO", "ONE"])?;
        replica.try_call(&["FLUSHALL", "SYNC"])?;
        while self.offset()? < BACKLOG_BYTES {
            load.run(Limit::Requests(50_000), |_| {})?;
        }
        growth_during(&self.primary, self.data, |watch| self.sync(watch))
    }
}

fn field<T: std::str::FromStr>(client: &mut Client, name: &str) -> Result<T> {
    let info = client.try_call(&["INFO", "replication"])?.text();
    let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.and_then(|value| value.parse().ok()).with_context(|| format!("INFO lacks {name}"))
}

pub fn poll(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed() < PATIENCE, "the server does not get there");
        std::thread::sleep(POLL / 5);
    }
    Ok(())
}

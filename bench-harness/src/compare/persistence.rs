//! Measures what happens once: a save, a rewrite or a restart. Servers take turns, round by round.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testkit::{Client, Reply};

use super::Bench;
use super::report::{Cell, Figure, Row};
use super::servers::{Contender, Server};
use crate::host;
use crate::load::preload::preload;
use crate::load::{Generator, Limit, Outcome, Traffic};
use crate::progress::Progress;
use crate::workload::{Size, Workload};

pub const POLL: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(600);
/// Load is sent in stretches of this length, until the save has ended.
const STRETCH: Duration = Duration::from_millis(100);
/// Commands a second while pauses are looked for: one every 100 µs.
const PROBING_RATE: f64 = 10_000.0;
/// A peer notices on a tick of this timer that its child has ended.
const QUICK_TIMER: [&str; 2] = ["--hz", "200"];

/// The command that starts some work, and INFO's fields on whether it runs and how it went.
pub struct Job(&'static str, &'static str, &'static str);

pub const SAVE: Job = Job("BGSAVE", "rdb_bgsave_in_progress", "rdb_last_bgsave_status");
pub const REWRITE: Job =
    Job("BGREWRITEAOF", "aof_rewrite_in_progress", "aof_last_bgrewrite_status");

pub struct Data {
    pub writes: &'static Workload,
    pub size: Size,
}

type Measure = (&'static str, Figure, fn(&mut Server, &Data) -> Result<f64>);

const WITH_DUMP: &[Measure] = &[
    ("bgsave-time", Figure::Time, |server, _| SAVE.time(server)),
    ("bgsave-pause", Figure::Time, longest_pause),
    ("bgsave-memory", Figure::ExtraMemory, extra_memory),
    ("restart-rdb", Figure::Time, |server, data| {
        SAVE.time(server).and_then(|_| restart(server, data))
    }),
];
/// The restart comes first, while the AOF is still one SET for each key.
const WITH_AOF: &[Measure] = &[
    ("restart-aof", Figure::Time, restart),
    ("rewrite-time", Figure::Time, |server, _| REWRITE.time(server)),
];

/// No rewrite starts by itself, since it would run on into another server's round.
pub fn with_aof(policy: &str) -> [&str; 6] {
    ["--appendonly", "yes", "--appendfsync", policy, "--auto-aof-rewrite-percentage", "0"]
}

pub fn run(bench: &Bench, data: &Data, mut on_row: impl FnMut(Row)) -> Result<()> {
    let Data { writes, size } = *data;
    for (measures, arguments) in [(WITH_DUMP, &[][..]), (WITH_AOF, &with_aof("everysec"))] {
        let wanted: Vec<_> = measures.iter().filter(|(name, ..)| bench.wants(name)).collect();
        let mut servers = Vec::new();
        for program in bench.programs.iter().filter(|_| !wanted.is_empty()) {
            let arguments = [arguments, &QUICK_TIMER].concat();
            let server = program.start_unpinned(&arguments, &bench.shared_cpus)?;
            let progress = Progress::new(format!("preload {}", server.contender.name()));
            preload(&server.target, writes.data, size, move |share| progress.set(share))?;
            servers.push(server);
        }
        let contenders: Vec<_> = servers.iter().map(|server| server.contender).collect();
        for &(name, figure, measure) in wanted {
            on_row(take_turns(bench, name, figure, &contenders, |at| {
                measure(&mut servers[at], data).with_context(|| servers[at].describe())
            })?);
        }
    }
    Ok(())
}

/// `measure` is given the position of the contender whose turn it is.
pub fn take_turns(
    bench: &Bench,
    name: &'static str,
    figure: Figure,
    contenders: &[Contender],
    mut measure: impl FnMut(usize) -> Result<f64>,
) -> Result<Row> {
    let (progress, mut samples) = (Progress::new(name), vec![Vec::new(); contenders.len()]);
    for round in 0..bench.rounds as usize {
        for at in (round..round + contenders.len()).map(|turn| turn % contenders.len()) {
            samples[at].push(measure(at).context(name)?);
        }
        progress.set((round + 1) as f64 / f64::from(bench.rounds));
    }
    let cells = contenders.iter().zip(&samples).map(|(&who, all)| (who, Cell::median_of(all)));
    Ok(Row { name: name.into(), figure, cells: cells.collect() })
}

impl Job {
    fn run(&self, mut client: Client, mut meanwhile: impl FnMut() -> Result<()>) -> Result<()> {
        let (Self(command, running, status), start) = (self, Instant::now());
        let reply = client.try_call(&[command])?;
        ensure!(reply.bytes().ends_with(b" started"), "{command} answers {reply}");
        while client.try_info::<u8>(running).context(*running)? == 1 {
            ensure!(start.elapsed() < PATIENCE, "{command} does not end");
            meanwhile()?;
            std::thread::sleep(POLL);
        }
        ensure!(client.try_info::<String>(status).as_deref() == Some("ok"), "{command} failed");
        Ok(())
    }

    pub fn time(&self, server: &Server) -> Result<f64> {
        let (client, start) = (server.client()?, Instant::now());
        self.run(client, || Ok(())).map(|()| millis_since(start))
    }
}

pub fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// From the start of the process until it serves all keys.
fn restart(server: &mut Server, data: &Data) -> Result<f64> {
    let start = server.restart()?;
    let mut client = server.client()?;
    loop {
        let reply = client.try_call(&["DBSIZE"])?;
        if !reply.bytes().starts_with(b"LOADING") || start.elapsed() > PATIENCE {
            ensure!(reply == Reply::Integer(data.size.keys.into()), "DBSIZE answers {reply}");
            return Ok(millis_since(start));
        }
        std::thread::sleep(POLL);
    }
}

/// Writes from before `work` until after it.
pub fn under_load(
    server: &Server,
    data: &Data,
    traffic: Traffic,
    work: impl FnOnce() -> Result<()> + Send,
) -> Result<Vec<Outcome>> {
    let mut load = Generator::connect(&server.target, data.writes.script(data.size), traffic, 1)?;
    load.run(Limit::Time(3 * STRETCH), |_| {})?;
    std::thread::scope(|scope| {
        let working = scope.spawn(|| {
            std::thread::sleep(POLL);
            work()
        });
        let mut stretches = Vec::new();
        while !working.is_finished() {
            stretches.push(load.run(Limit::Time(STRETCH), |_| {})?);
        }
        working.join().expect("it does not panic").map(|()| stretches)
    })
}

fn longest_pause(server: &mut Server, data: &Data) -> Result<f64> {
    let (traffic, client) =
        (Traffic { rate: Some(PROBING_RATE), ..Traffic::default() }, server.client()?);
    let stretches = under_load(server, data, traffic, || SAVE.run(client, || Ok(())))?;
    Ok(stretches.iter().map(|it| it.latency_micros(100.0) / 1e3).fold(0.0, f64::max))
}

fn extra_memory(server: &mut Server, data: &Data) -> Result<f64> {
    let client = server.client()?;
    growth_during(server, data, |watch| SAVE.run(client, watch))
}

/// The peak under writes, as a percentage of what was resident before. `work` keeps calling what
/// it is given.
pub fn growth_during(
    server: &Server,
    data: &Data,
    work: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<()> + Send,
) -> Result<f64> {
    let (traffic, pid, mut sizes) =
        (Traffic { depth: 64, ..Traffic::default() }, server.pid(), Vec::new());
    let mut watch = || {
        // Each reading walks the page tables, and holds up the server's page faults meanwhile.
        std::thread::sleep(4 * POLL);
        host::resident_with_children(pid).map(|bytes| sizes.push(bytes as f64))
    };
    under_load(server, data, traffic, || watch().and_then(|()| work(&mut watch)))?;
    Ok(100.0 * (sizes.iter().copied().fold(0.0, f64::max) / sizes[0] - 1.0))
}

//! Runs timed scenarios in interleaved rounds, so that a noisy moment hits every server alike.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::report::{Cell, Figure, Round, Row};
use super::servers::{Contender, Server};
use super::suites::Scenario;
use super::{Bench, coverage, setup};
use crate::host;
use crate::load::check::WrongReply;
use crate::load::{Generator, Limit};
use crate::progress::Progress;
use crate::workload::interface::Interface;

/// The warm-up before each round, as a share of its length.
pub const WARM_UP: f64 = 0.1;

pub fn run(bench: &Bench, scenarios: &[Scenario], mut on_row: impl FnMut(Row)) -> Result<()> {
    let mut waiting: Vec<_> = scenarios.iter().collect();
    while let Some(&first) = waiting.first() {
        let loaded = start_loaded(bench, first).context(first.name.clone())?;
        for scenario in waiting.extract_if(.., |it| it.shares_servers_with(first)) {
            on_row(measure(bench, scenario, &loaded).context(scenario.name.clone())?);
        }
    }
    Ok(())
}

/// The main thread's CPU time is ringkv's own measure: a peer may spin while it waits.
/// The ceiling has no log, subscribers or other interface.
fn takes_part(contender: Contender, scenario: &Scenario) -> bool {
    let is_plain = scenario.appendfsync.is_none()
        && scenario.through == Interface::Resp2
        && scenario.workload.subscribers == 0;
    (scenario.figure != Figure::MainThreadCpu || contender == Contender::Ringkv)
        && (is_plain || contender != Contender::Ceiling)
}

/// One server of each kind for each count of I/O threads.
fn start_loaded(bench: &Bench, scenario: &Scenario) -> Result<Vec<Server>> {
    let counts = scenario.io_threads.map_or_else(|| bench.io_threads.clone(), |count| vec![count]);
    let mut servers = Vec::new();
    for program in bench.programs.iter().filter(|it| takes_part(it.contender, scenario)) {
        for &io_threads in &counts {
            servers.push(setup::start(bench, program, io_threads, scenario)?);
        }
    }
    // All start first, since a new cluster node of a peer refuses commands for two seconds.
    servers.into_iter().filter_map(|it| setup::prepare(it, scenario).transpose()).collect()
}

/// A server that lacks a command is left out of the row. Any other wrong reply ends the run.
pub fn if_supported<T>(result: Result<T>, server: &Server) -> Result<Option<T>> {
    if let Err(error) = &result
        && let Some(command) = error.downcast_ref().and_then(WrongReply::unknown_command)
    {
        note_absence(server, command);
        return Ok(None);
    }
    result.map(Some).with_context(|| server.describe())
}

fn note_absence(server: &Server, command: &str) {
    eprintln!("{} is left out: it has no {}", server.contender.name(), command.to_uppercase());
}

pub fn measure(bench: &Bench, scenario: &Scenario, loaded: &[Server]) -> Result<Row> {
    let Scenario { workload, size, traffic, figure, .. } = *scenario;
    let ceiling = (bench.with_ceiling && takes_part(Contender::Ceiling, scenario))
        .then(|| Server::ceiling(workload, size, traffic.connections, bench.cpus.server))
        .transpose()?;
    let mut servers = Vec::new();
    for server in loaded {
        match coverage::lacking(server, workload)? {
            Some(command) => note_absence(server, &command),
            None => servers.push((server, Vec::new())),
        }
    }
    servers.extend(ceiling.iter().map(|server| (server, Vec::new())));

    let progress = Progress::new(&scenario.name);
    for round in 0..bench.rounds {
        for (server, rounds) in &mut servers {
            let result = run_round(bench, scenario, server, round.into());
            rounds.push(result.with_context(|| server.describe())?);
        }
        // No server always goes first.
        let first = servers.len().min(1);
        servers.rotate_left(first);
        progress.set(f64::from(round + 1) / f64::from(bench.rounds));
    }
    let mut cells = BTreeMap::<_, Cell>::new();
    for (server, rounds) in servers {
        let cell = Cell::median(figure, rounds);
        let best = cells.get(&server.contender);
        if best.is_none_or(|best| figure.advantage(cell.value, best.value) > 1.0) {
            cells.insert(server.contender, cell);
        }
    }
    Ok(Row { name: scenario.name.clone(), figure, cells })
}

pub fn run_round(bench: &Bench, scenario: &Scenario, server: &Server, round: u64) -> Result<Round> {
    let mut script = scenario.through.script(scenario.workload, scenario.size);
    if server.contender == Contender::Ceiling {
        script = script.for_ceiling();
    }
    // Seed 0 is the preload's, whose random digits must not come again.
    let mut generator = Generator::connect(&server.target, script, scenario.traffic, round + 1)?;
    generator.run(Limit::Time(bench.round_time.mul_f64(WARM_UP)), |_| {})?;

    let pid = server.pid();
    let (all_before, main_before) = (host::cpu_time(pid)?, host::main_thread_cpu_time(pid)?);
    let outcome = generator.run(Limit::Time(bench.round_time), |_| {})?;
    let all_threads = host::cpu_time(pid)? - all_before;
    let main_thread = host::main_thread_cpu_time(pid)? - main_before;
    Ok(Round {
        io_threads: server.io_threads,
        commands_per_second: outcome.per_second(),
        p50_micros: outcome.latency_micros(50.0),
        p99_micros: outcome.latency_micros(99.0),
        p999_micros: outcome.latency_micros(99.9),
        max_micros: outcome.latency_micros(100.0),
        server_nanos_per_command: all_threads.as_nanos() as f64 / outcome.commands() as f64,
        main_thread_nanos_per_command: main_thread.as_nanos() as f64 / outcome.commands() as f64,
        server_cpu_share: outcome.cpu_share(all_threads),
        generator_cpu_share: outcome.cpu_share(outcome.generator_cpu),
    })
}

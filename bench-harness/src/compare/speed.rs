//! Runs timed scenarios in interleaved rounds, so that a noisy moment hits every server alike.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::persistence::with_aof;
use super::report::{Cell, Figure, Round, Row};
use super::servers::{Contender, Server};
use super::suites::Scenario;
use super::{Bench, tls};
use crate::host;
use crate::load::check::WrongReply;
use crate::load::preload::preload;
use crate::load::{Generator, Limit};
use crate::progress::Progress;

/// The warm-up before each round, as a share of its length.
const WARM_UP: f64 = 0.2;

pub fn run(bench: &Bench, scenarios: &[Scenario], mut on_row: impl FnMut(Row)) -> Result<()> {
    for group in scenarios.chunk_by(Scenario::shares_servers_with) {
        let loaded = start_loaded(bench, &group[0])?;
        for scenario in group {
            on_row(measure(bench, scenario, &loaded).context(scenario.name.clone())?);
        }
    }
    Ok(())
}

/// The main thread's CPU time is ringkv's own measure: a peer may spin while it waits.
/// The ceiling has no log, subscribers or TLS.
fn takes_part(contender: Contender, scenario: &Scenario) -> bool {
    (scenario.figure != Figure::MainThreadCpu || contender == Contender::Ringkv)
        && (scenario.appendfsync.is_none() || contender != Contender::Ceiling)
        && (!scenario.is_tls || contender != Contender::Ceiling)
        && (scenario.workload.subscribers == 0 || contender != Contender::Ceiling)
}

fn start_loaded(bench: &Bench, scenario: &Scenario) -> Result<Vec<Server>> {
    let mut servers = Vec::new();
    for program in bench.programs.iter().filter(|it| takes_part(it.contender, scenario)) {
        let mut server = match scenario.appendfsync {
            None => program.start(scenario.io_threads, bench.cpus),
            Some(policy) => program.start_unpinned(&with_aof(policy), &bench.shared_cpus),
        }?;
        let progress = Progress::new(format!("preload {}", server.contender.name()));
        let (data, size) = (scenario.workload.data, scenario.size);
        let result = preload(&server.target, data, size, move |share| progress.set(share));
        if if_supported(result, &server)?.is_some() {
            if scenario.is_tls {
                tls::secure(&mut server, tls::RSA)?;
            }
            servers.push(server);
        }
    }
    Ok(servers)
}

/// A server that lacks a command is left out of the row. Any other wrong reply ends the run.
pub fn if_supported<T>(result: Result<T>, server: &Server) -> Result<Option<T>> {
    if let Err(error) = &result
        && let Some(command) = error.downcast_ref().and_then(WrongReply::unknown_command)
    {
        eprintln!("{} is left out: it has no {command}", server.contender.name());
        return Ok(None);
    }
    result.map(Some).with_context(|| server.describe())
}

pub fn measure(bench: &Bench, scenario: &Scenario, loaded: &[Server]) -> Result<Row> {
    let Scenario { workload, size, traffic, figure, .. } = *scenario;
    let ceiling = (bench.with_ceiling && takes_part(Contender::Ceiling, scenario))
        .then(|| Server::ceiling(workload, size, traffic.connections, bench.cpus.server))
        .transpose()?;
    let mut servers: Vec<_> = loaded.iter().chain(&ceiling).collect();

    let progress = Progress::new(&scenario.name);
    let mut rounds = BTreeMap::<_, Vec<_>>::new();
    for round in 0..bench.rounds {
        let mut remaining = Vec::new();
        for server in servers {
            let result = run_round(bench, scenario, server, round.into());
            if let Some(result) = if_supported(result, server)? {
                rounds.entry(server.contender).or_default().push(result);
                remaining.push(server);
            }
        }
        // No server always goes first.
        servers = remaining;
        let first = servers.len().min(1);
        servers.rotate_left(first);
        progress.set(f64::from(round + 1) / f64::from(bench.rounds));
    }
    let cells = rounds.into_iter().map(|(who, rounds)| (who, Cell::median(figure, rounds)));
    Ok(Row { name: scenario.name.clone(), figure, cells: cells.collect() })
}

pub fn run_round(bench: &Bench, scenario: &Scenario, server: &Server, round: u64) -> Result<Round> {
    let mut script = scenario.workload.script(scenario.size);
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

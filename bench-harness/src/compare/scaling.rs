//! What more cores give: a projection from CPU time, and real throughput as far as the host allows.

use std::collections::BTreeMap;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use super::report::{Cell, Figure, Round, Row, median};
use super::servers::{Contender, Server};
use super::suites::Scenario;
use super::{Bench, setup, speed};
use crate::host;
use crate::load::preload::preload;
use crate::load::{Generator, Limit};
use crate::workload::Workload;

const DEPTHS: [usize; 3] = [1, 16, 64];
const PROJECTED_CORES: [u32; 3] = [4, 8, 16];

pub fn run(bench: &Bench, mut on_row: impl FnMut(Row)) -> Result<()> {
    let mut scenarios = Vec::new();
    for workload in [Workload::named("get")?, Workload::named("set")?] {
        let at =
            |depth| Scenario::new(workload, &format!("depth{depth}"), workload.data.small, depth);
        scenarios.extend(DEPTHS.map(at).into_iter().filter(|it| bench.wants(&it.name)));
    }
    if scenarios.is_empty() {
        return Ok(());
    }
    project(bench, &scenarios, &mut on_row)?;
    // Loading a thread takes about as much CPU as the thread has.
    for io_threads in 1..=bench.usable_cpus.len() / 2 {
        measure(bench, &scenarios, io_threads, &mut on_row)?;
    }
    Ok(())
}

/// For ringkv alone: a peer spins while it waits, so its CPU time says little.
fn project(bench: &Bench, scenarios: &[Scenario], on_row: &mut impl FnMut(Row)) -> Result<()> {
    let Some(program) = bench.ringkv() else { return Ok(()) };
    let server = setup::start(bench, program, 2, &scenarios[0])?;
    preload(&server.target, scenarios[0].workload.data, scenarios[0].size, |_| {})?;
    for scenario in scenarios {
        let round = |round| speed::run_round(bench, scenario, &server, u64::from(round));
        let rounds: Vec<Round> = (0..bench.rounds).map(round).collect::<Result<_>>()?;
        let main = median(&rounds, |it| it.main_thread_nanos_per_command);
        let io =
            median(&rounds, |it| it.server_nanos_per_command - it.main_thread_nanos_per_command);
        let mut add = |suffix: &str, figure, value| {
            let cells = [(Contender::Ringkv, Cell::median_of(&[value]))].into();
            on_row(Row { name: format!("{}-{suffix}", scenario.name), figure, cells });
        };
        add("main-thread", Figure::MainThreadCpu, main);
        add("io-thread", Figure::IoThreadCpu, io);
        for cores in PROJECTED_CORES {
            add(
                &format!("{cores}cores-projection"),
                Figure::Projection,
                projection(main, io, cores),
            );
        }
    }
    Ok(())
}

/// Commands a second, if one core runs the main thread and the others share the I/O evenly.
fn projection(main_nanos: f64, io_nanos: f64, cores: u32) -> f64 {
    1e9 / main_nanos.max(io_nanos / f64::from(cores - 1))
}

/// The server has as many CPUs as threads, and as many generators have one each.
fn measure(
    bench: &Bench,
    scenarios: &[Scenario],
    io_threads: usize,
    on_row: &mut impl FnMut(Row),
) -> Result<()> {
    let (server_cpus, load_cpus) = bench.usable_cpus[..2 * io_threads].split_at(io_threads);
    let mut servers = Vec::new();
    for program in &bench.programs {
        let server = program.start_on(io_threads, &[], server_cpus)?;
        preload(&server.target, scenarios[0].workload.data, scenarios[0].size, |_| {})?;
        servers.push(server);
    }
    for scenario in scenarios {
        let mut rates = BTreeMap::<_, Vec<_>>::new();
        for round in 0..bench.rounds as usize {
            for server in servers.iter().cycle().skip(round).take(servers.len()) {
                let rate = load_from(bench, load_cpus, scenario, server, round);
                rates
                    .entry(server.contender)
                    .or_default()
                    .push(rate.with_context(|| server.describe())?);
            }
        }
        on_row(Row {
            name: format!("{}-{io_threads}threads", scenario.name),
            figure: Figure::Throughput,
            cells: rates.into_iter().map(|(who, rates)| (who, Cell::median_of(&rates))).collect(),
        });
    }
    Ok(())
}

/// Commands a second from one generator on each CPU.
fn load_from(
    bench: &Bench,
    cpus: &[usize],
    scenario: &Scenario,
    server: &Server,
    round: usize,
) -> Result<f64> {
    let generate = |index: usize| -> Result<_> {
        host::pin(host::THIS_THREAD, cpus[index])?;
        let (script, seed) =
            (scenario.workload.script(scenario.size), 1 + round * cpus.len() + index);
        let mut generator =
            Generator::connect(&server.target, script, scenario.traffic, seed as u64)?;
        generator.run(Limit::Time(bench.round_time.mul_f64(speed::WARM_UP)), |_| {})?;
        let start = Instant::now();
        let outcome = generator.run(Limit::Time(bench.round_time), |_| {})?;
        Ok((start, start + outcome.elapsed, outcome.commands()))
    };
    let runs: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..cpus.len()).map(|index| scope.spawn(move || generate(index))).collect();
        threads.into_iter().map(|it| it.join().expect("it does not panic")).collect::<Result<_>>()
    })?;
    // Over the whole span, so that generators that are out of step cannot flatter the server.
    let all = runs.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1), a.2 + b.2));
    let (start, end, commands) = all.context("there is no CPU for the load")?;
    Ok(commands as f64 / (end - start).as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projection_grows_with_the_io_threads_until_the_main_thread_is_full() {
        let rates = PROJECTED_CORES.map(|cores| projection(200.0, 1000.0, cores).round() as u64);
        assert_eq!(rates, [3_000_000, 5_000_000, 5_000_000]);
    }
}

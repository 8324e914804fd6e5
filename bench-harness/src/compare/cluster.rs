//! What cluster mode costs, and how long a failover and a resharding take.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testkit::cluster::{Node, form, wait_for_replica};
use testkit::{Launch, PATIENCE, Reply, holds_within};

use super::report::{Cell, Figure, Round, Row};
use super::servers::{Program, Server};
use super::suites::Scenario;
use super::{Bench, memory, setup, speed};
use crate::host;
use crate::load::preload::preload;
use crate::load::target::Target;
use crate::workload::{Size, Workload};

const MODES: [&str; 2] = ["standalone", "cluster"];
const NODE_TIMEOUT: &str = "2000";
const MOVED_SLOTS: usize = 1000;
/// The resharded node holds one in this many of `--keys`.
const RESHARDED_SHARE: u32 = 3;
const POLL: Duration = Duration::from_millis(2);

type Event<'a> = (&'static str, &'a dyn Fn(&Launch) -> Result<Duration>);

pub fn run(bench: &Bench, keys: u32, redis_cli: &Path, mut on_row: impl FnMut(Row)) -> Result<()> {
    compare_modes(bench, Size::new(keys, 1), &mut on_row)?;
    let size = Size::new(keys.div_ceil(RESHARDED_SHARE), 1);
    let events: [Event<'_>; 2] =
        [("failover", &fail_over), ("reshard", &|launch| reshard(launch, size, redis_cli))];
    // New processes take on this thread's CPUs.
    nix::sched::sched_setaffinity(host::THIS_THREAD, &host::cpu_set(&bench.shared_cpus)?)?;
    for (name, measure) in events.into_iter().filter(|(name, _)| bench.wants(name)) {
        let mut samples = BTreeMap::<_, Vec<_>>::new();
        for program in (0..bench.rounds).flat_map(|_| &bench.programs) {
            let launch = Launch::new(&program.path)
                .args(["--io-threads", "1", "--repl-diskless-sync-delay", "0"])
                .args(&program.extra_arguments);
            let millis = measure(&launch).context(name)?.as_secs_f64() * 1e3;
            samples.entry(program.contender).or_default().push(millis);
        }
        let cells = samples.into_iter().map(|(who, all)| (who, Cell::median_of(&all)));
        on_row(Row { name: name.into(), figure: Figure::Time, cells: cells.collect() });
    }
    host::pin(host::THIS_THREAD, bench.cpus.load)
}

/// Each server runs twice, alone and as the one node of a cluster, and the two are timed back to back.
fn compare_modes(bench: &Bench, size: Size, on_row: &mut impl FnMut(Row)) -> Result<()> {
    let workloads = [Workload::named("get")?, Workload::named("set")?];
    let mut scenarios = workloads.map(|it| Scenario::new(it, "depth64", size, 64)).into_iter();
    let wants =
        |row: &str| MODES.iter().chain(&["kept"]).any(|kind| bench.wants(&format!("{kind}-{row}")));
    if !wants("memory") && !scenarios.as_slice().iter().any(|it| wants(&it.name)) {
        return Ok(());
    }
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for mode in MODES {
        let mut cells = BTreeMap::new();
        for program in &bench.programs {
            let server = start(bench, program, mode == "cluster")?;
            let empty = host::resident_bytes(server.pid())?;
            preload(&server.target, workloads[0].data, size, |_| {})?;
            std::thread::sleep(memory::SETTLING);
            cells.insert(server.contender, memory::growth(&server, empty, size.keys.into())?);
            servers.entry(server.contender).or_default().push(server);
        }
        if wants("memory") {
            on_row(Row { name: format!("{mode}-memory"), figure: Figure::Memory, cells });
        }
    }
    while let Some(scenario) = scenarios.find(|it| wants(&it.name)) {
        let mut rounds = BTreeMap::<_, [Vec<Round>; 2]>::new();
        for round in 0..bench.rounds {
            for (&who, pair) in &servers {
                // Neither mode is always the first of its pair.
                for mode in [round, round + 1].map(|turn| turn as usize % MODES.len()) {
                    let result = speed::run_round(bench, &scenario, &pair[mode], round.into())?;
                    rounds.entry(who).or_default()[mode].push(result);
                }
            }
        }
        let shares = rounds.iter().map(|(&who, pair)| (who, share_kept(pair))).collect();
        let figure = scenario.figure;
        for (index, mode) in MODES.into_iter().enumerate() {
            let cells = (rounds.iter_mut())
                .map(|(&who, pair)| (who, Cell::median(figure, std::mem::take(&mut pair[index]))));
            on_row(Row {
                name: format!("{mode}-{}", scenario.name),
                figure,
                cells: cells.collect(),
            });
        }
        on_row(Row {
            name: format!("kept-{}", scenario.name),
            figure: Figure::Share,
            cells: shares,
        });
    }
    Ok(())
}

/// The median of the ratios of neighbouring rounds, which the machine's drift affects alike.
fn share_kept([alone, as_node]: &[Vec<Round>; 2]) -> Cell {
    let percent = |(alone, as_node): (&Round, &Round)| {
        100.0 * as_node.commands_per_second / alone.commands_per_second
    };
    Cell::median_of(&alone.iter().zip(as_node).map(percent).collect::<Vec<_>>())
}

fn start(bench: &Bench, program: &Program, is_node: bool) -> Result<Server> {
    let bus_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port().to_string();
    let enabled = if is_node { "yes" } else { "no" };
    let arguments = ["--cluster-enabled", enabled, "--cluster-port", &bus_port];
    let server = program.start_unpinned(&arguments, &[bench.cpus.server])?;
    if is_node {
        setup::take_all_slots(&server)?;
    }
    Ok(server)
}

/// From the death of one of three primaries until its replica takes a write.
fn fail_over(launch: &Launch) -> Result<Duration> {
    let launch = launch.clone().args(["--cluster-node-timeout", NODE_TIMEOUT]);
    let mut nodes = form(&[&launch; 3], &[&launch]);
    nodes[0].check("INCR b", ":1");
    wait_for_replica(&nodes, &nodes[3], &nodes[0]);
    let (mut client, start) = (nodes[3].connect(), Instant::now());
    nodes[0].server.kill();
    while client.try_call(&["INCR", "b"])? != Reply::Integer(2) {
        ensure!(start.elapsed() < PATIENCE, "the replica does not take over");
        std::thread::sleep(POLL);
    }
    Ok(start.elapsed())
}

/// `redis-cli --cluster reshard`, from a node with all slots to an empty one.
fn reshard(launch: &Launch, size: Size, redis_cli: &Path) -> Result<Duration> {
    let (from, to) = (&form(&[launch], &[])[0], &Node::start(launch));
    let target = Target::Tcp { host: "127.0.0.1".into(), port: from.port() };
    preload(&target, Workload::named("get")?.data, size, |_| {})?;
    to.meet(from);
    ensure!(holds_within(PATIENCE, || to.is_up() && !from.view_of(to).is_empty()), "no meeting");

    let mut command = Command::new(redis_cli);
    command.args(["--cluster", "reshard", &from.address(), "--cluster-yes"]);
    command.args(["--cluster-from", &from.id, "--cluster-to", &to.id]);
    command.args(["--cluster-slots", &MOVED_SLOTS.to_string()]).stdout(Stdio::null());
    let start = Instant::now();
    ensure!(command.status()?.success(), "redis-cli failed");
    let time = start.elapsed();
    let keys: i64 = [from, to].iter().filter_map(|node| node.call("DBSIZE").integer()).sum();
    ensure!(keys == i64::from(size.keys), "{keys} of {} keys are left", size.keys);
    Ok(time)
}

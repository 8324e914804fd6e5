//! Starts a server for a scenario: its interface, its threads and its data.

use anyhow::{Result, ensure};
use testkit::{PATIENCE, Reply, holds_within};

use super::servers::{Contender, Program, Server};
use super::suites::Scenario;
use super::{Bench, persistence, speed, tls};
use crate::load::preload::preload_keys;
use crate::load::target::Target;
use crate::progress::Progress;
use crate::workload::interface::{Interface, RELAY};

const SOCKET: &str = "socket";

pub fn start(
    bench: &Bench,
    program: &Program,
    io_threads: usize,
    scenario: &Scenario,
) -> Result<Server> {
    let Scenario { workload, through, appendfsync, .. } = *scenario;
    let bus_port = testkit::free_port().to_string();
    let mut arguments = workload.data.settings.to_vec();
    arguments.extend(appendfsync.into_iter().flat_map(persistence::with_aof));
    match through {
        Interface::Unix => arguments.extend(["--unixsocket", SOCKET]),
        Interface::Epoll if program.contender == Contender::Ringkv => {
            arguments.extend(["--io-backend", "epoll"]);
        }
        Interface::Cluster => {
            arguments.extend(["--cluster-enabled", "yes", "--cluster-port", &bus_port])
        }
        Interface::Aof => arguments.extend(["--appendonly", "yes", "--appendfsync", "everysec"]),
        _ => {}
    }
    if appendfsync.is_some() || through == Interface::Aof {
        program.start_on(io_threads, &arguments, &bench.shared_cpus)
    } else {
        program.start_pinned(io_threads, &arguments, bench.cpus.server, &bench.io_cpus(io_threads))
    }
}

/// `None` if the server lacks a command that loads the data.
pub fn prepare(mut server: Server, scenario: &Scenario) -> Result<Option<Server>> {
    let Scenario { workload, size, through, .. } = *scenario;
    if through == Interface::Cluster {
        take_all_slots(&server)?;
    }

    let progress = Progress::new(format!("preload {}", server.contender.name()));
    let is_tagged = through.tags(workload);
    let result = preload_keys(&server.target, workload.data, size, is_tagged, move |share| {
        progress.set(share)
    });
    if speed::if_supported(result, &server)?.is_none() {
        return Ok(None);
    }
    match through {
        Interface::Tls => tls::secure(&mut server, tls::RSA)?,
        Interface::Unix => server.target = Target::Unix(server.folder().join(SOCKET)),
        Interface::Lua => drop(server.client()?.try_call(&["SCRIPT", "LOAD", RELAY])?),
        _ => {}
    }
    Ok(Some(server))
}

/// Makes a node a cluster of its own.
pub fn take_all_slots(server: &Server) -> Result<()> {
    let mut client = server.client()?;
    client.try_call(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"])?;
    let is_up = holds_within(PATIENCE, || client.call("EXISTS key") == Reply::Integer(0));
    ensure!(is_up, "it does not serve; {}", server.describe());
    Ok(())
}

//! GET, SET and new connections over TLS 1.3, with client certificates, which is Redis' default.

use std::io::{Read, Write};
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use tls::{Connector, Identity, Settings};

use super::report::{Cell, Figure, Row};
use super::servers::Server;
use super::suites::{self, Scenario};
use super::{Bench, speed};
use crate::load::target::{Target, handshake};
use crate::workload::interface::Interface;

/// Clients that connect at once, so that the server never waits for one.
const DIALLERS: usize = 8;

macro_rules! fixtures {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../server/tests/fixtures/tls/", $name)))),*]
    };
}
const FILES: [(&str, &str); 6] =
    fixtures!("ca.crt", "rsa.crt", "rsa.key", "server.crt", "alice.crt", "ec.key");

/// A server's certificate and key.
pub const RSA: [&str; 2] = ["rsa.crt", "rsa.key"];
const ECDSA: [&str; 2] = ["server.crt", "ec.key"];

pub fn run(bench: &Bench, mut on_row: impl FnMut(Row)) -> Result<()> {
    let secured = |it: Scenario| it.through(Interface::Tls);
    let mut scenarios = suites::core(0.0);
    scenarios.retain(|it| it.name.contains("-depth") || it.name.ends_with("-16kb"));
    let scenarios = scenarios.into_iter().filter_map(secured).filter(|it| bench.wants(&it.name));
    speed::run(bench, &Vec::from_iter(scenarios), &mut on_row)?;
    for (name, identity) in [("tls-connect-rsa", RSA), ("tls-connect-ecdsa", ECDSA)] {
        if bench.wants(name) {
            on_row(compare_connecting(bench, name, identity).context(name)?);
        }
    }
    Ok(())
}

/// Has the server open a TLS port, and makes that its target.
pub fn secure(server: &mut Server, [certificate, key]: [&str; 2]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    FILES.iter().try_for_each(|(name, text)| fs::write(path(*name), text))?;
    for (kind, name) in [("cert", certificate), ("key", key), ("ca-cert", "ca.crt")] {
        server.configure(&format!("tls-{kind}-file"), path(name).display())?;
    }
    let port = testkit::free_port();
    server.configure("tls-port", port).context("is it built with TLS?")?;

    let (cert_file, key_file) = (Some(path("alice.crt")), Some(path("ec.key")));
    let connector = Connector::load(&Settings {
        identity: Identity { cert_file, key_file, ..Identity::default() },
        ca_cert_file: Some(path("ca.crt")),
        ..Settings::default()
    })?;
    server.target = Target::Tls(Target::Tcp { host: "127.0.0.1".into(), port }.into(), connector);
    Ok(())
}

fn compare_connecting(bench: &Bench, name: &str, identity: [&str; 2]) -> Result<Row> {
    let mut servers = Vec::new();
    for program in &bench.programs {
        let mut server = program.start(1, bench.cpus)?;
        secure(&mut server, identity)?;
        servers.push((server, Vec::new()));
    }
    for _ in 0..bench.rounds {
        for (server, rates) in &mut servers {
            let rate = connections_per_second(bench, &server.target);
            rates.push(rate.with_context(|| server.describe())?);
        }
        let first = servers.len().min(1);
        servers.rotate_left(first);
    }
    let cells = servers.iter().map(|(server, rates)| (server.contender, Cell::median_of(rates)));
    Ok(Row { name: name.into(), figure: Figure::Throughput, cells: cells.collect() })
}

/// Each makes a full handshake, and has a PING answered.
fn connections_per_second(bench: &Bench, target: &Target) -> Result<f64> {
    let Target::Tls(port, connector) = target else { unreachable!("it was secured") };
    let started = Instant::now();
    let dial = || {
        let mut count = 0;
        while started.elapsed() < bench.round_time {
            let (mut stream, mut reply) = (handshake(port, connector)?, [0; 7]);
            (&stream).write_all(b"PING\r\n")?;
            stream.read_exact(&mut reply)?;
            ensure!(&reply == b"+PONG\r\n", "wrong reply: {}", reply.escape_ascii());
            count += 1;
        }
        Ok(count)
    };
    let total: Result<u32> = thread::scope(|scope| {
        let diallers = [(); DIALLERS].map(|()| scope.spawn(dial));
        diallers.into_iter().map(|it| it.join().expect("it does not panic")).sum()
    });
    Ok(f64::from(total?) / started.elapsed().as_secs_f64())
}

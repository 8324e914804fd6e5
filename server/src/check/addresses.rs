//! Whether the server could listen where it is told to. A port in use is no finding, since the
//! server whose file is being checked may be running.

use std::net::SocketAddr;

use socket2::{Domain, SockAddr, Socket, Type};

use super::Finding;
use crate::config::{BindAddress, Config};

pub fn examine(config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    if config.port != 0 || config.tls_port != 0 {
        findings.extend(absent("bind", &config.bind));
    }
    if config.tls_port != 0 && config.tls_port == config.port {
        let fact = format!("`port` and `tls-port` are both {}", config.port);
        findings.push(Finding::error(fact, "set `port 0`, or change one of them"));
    }
    if config.metrics_port != 0 {
        findings.extend(absent("metrics-bind", &config.metrics_bind));
        if config.metrics_port == config.port && overlap(&config.bind, &config.metrics_bind) {
            let fact = format!("`port` and `metrics-port` are both {}", config.port);
            findings.push(Finding::error(fact, "change `metrics-port`"));
        }
    }
    if let Some(Err(error)) = config.unixsocket.as_ref().map(SockAddr::unix) {
        findings.push(Finding::error(format!("`unixsocket`: {error}"), "choose a shorter path"));
    }
    findings
}

fn absent<'a>(name: &'a str, list: &'a [BindAddress]) -> impl Iterator<Item = Finding> {
    list.iter().filter(|it| !it.optional && !it.ip.is_unspecified()).filter_map(move |it| {
        // Nothing can connect to a socket that never listens.
        let address = SocketAddr::new(it.ip, 0);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).ok()?;
        let error = socket.bind(&address.into()).err()?;
        Some(Finding::error(
            format!("cannot listen on {}: {error}", it.ip),
            format!("correct `{name}`, or write -{} to skip it where it is absent", it.ip),
        ))
    })
}

fn overlap(first: &[BindAddress], second: &[BindAddress]) -> bool {
    let mut pairs = first.iter().flat_map(|one| second.iter().map(|other| (one.ip, other.ip)));
    pairs.any(|(one, other)| {
        one.is_ipv4() == other.is_ipv4()
            && (one == other || one.is_unspecified() || other.is_unspecified())
    })
}

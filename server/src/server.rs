//! Starts the parts, turns the main loop, and stops them again.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use ring::Backend;
use tracing::{info, warn};

use crate::command::Registry;
use crate::commands;
use crate::config::{Config, IoThreads, Loaded, SetError};
use crate::engine::{Clock, ClusterNode, Engine, Host, Shutdown};
use crate::lazy_free::LazyFree;
use crate::mail::{Batch, Outbox};
use crate::net::{self, Listeners, Network, Port, Shared};
use crate::observe::Metrics;
use crate::persistence::Storage;
use crate::process::{self, PidFile, Supervisor, allocator, logging, signals, threads};

const CACHE_FLUSH_MILLIS: u64 = 200;

/// The process around the engine.
struct Surroundings {
    network: Network,
    listeners: Listeners,
    backend: Backend,
    metrics: Option<Metrics>,
}

pub fn run(Loaded { config, no_effect, appendonly_is_set }: Loaded) -> Result<(), Box<dyn Error>> {
    let in_folder = |error| format!("cannot enter {}: {error}", config.dir.display());
    std::env::set_current_dir(&config.dir).map_err(in_folder)?;
    logging::init(&config)?;
    let supervisor = Supervisor::find(&config);
    if supervisor == Supervisor::None && !matches!(config.supervised, "no" | "auto") {
        warn!("`supervised {}` is set, but that service manager is not there", config.supervised);
    }
    if config.daemonize && supervisor == Supervisor::None {
        process::daemonize()?;
    }
    info!("ringkv {} is starting", env!("CARGO_PKG_VERSION"));
    if !no_effect.is_empty() {
        info!("These directives have no effect here: {}", no_effect.join(", "));
    }
    let logs_to_file = config.logfile.is_some();
    let log_refusal = |error: Box<dyn Error>| {
        if logs_to_file {
            warn!("Cannot start: {error}");
        }
        error
    };
    let (mut engine, mut host) = start(config, appendonly_is_set).map_err(log_refusal)?;
    let _pid_file = PidFile::create(&engine.executor.config);

    serve(&mut engine, &mut host, supervisor);
    supervisor.stopping();

    if let Some(error) = engine.failure.take() {
        return Err(log_refusal(error.into()));
    }
    drop(engine.cluster.take());
    host.network.stop();
    drop(host.listeners);
    info!("Shut down cleanly");
    // The kernel takes the keyspace back faster than it can be freed.
    std::mem::forget(engine);
    Ok(())
}

fn start(
    mut config: Config,
    appendonly_is_set: bool,
) -> Result<(Engine, Surroundings), Box<dyn Error>> {
    if config.cluster_enabled {
        ClusterNode::prepare_keys();
        if std::mem::replace(&mut config.databases, 1) != 1 {
            info!("`databases` is lowered to 1, as a cluster has no others");
        }
    }
    config.load_tls()?;
    let registry = Registry::with_renames(commands::all(), &config.rename_command)?;
    threads::pin("allocator", &config.bio_cpulist);
    allocator::start_purging();
    threads::pin("main", &config.server_cpulist);

    let fitting = process::fit_descriptor_limit(config.maxclients);
    if fitting == 0 {
        return Err("the limit on open files leaves no room for clients; raise `ulimit -n`".into());
    } else if fitting < config.maxclients {
        warn!("maxclients is lowered to {fitting} to fit the limit on open files (`ulimit -n`)");
        config.maxclients = fitting;
    }

    let (count, why) = threads::choose(config.io_threads);
    config.io_threads = IoThreads::Fixed(count);
    let (options, why_backend) = net::choose_backend(&config)?;
    info!("I/O backend: {} ({why_backend})", options.backend.name());
    info!("I/O threads: {count} ({why})");

    let shared = Arc::new(Shared::new(count, registry, LazyFree::start(&config.bio_cpulist)?)?);
    shared.configure(&config);
    let signalled = shared.clone();
    signals::watch(move |signal| {
        info!("Received {signal}");
        signalled.request_stop(signal);
    })?;

    let (loops, metrics) = (shared.loops(), Metrics::start(&config, &shared.waker)?);
    let network = Network::start(&config, &options, shared)?;
    let mut host = Surroundings {
        network,
        listeners: Listeners::default(),
        backend: options.backend,
        metrics,
    };
    let mut engine = Engine::new(config, registry, Clock::system(), loops);
    engine.load_users(&host)?;

    let config = &mut engine.executor.config;
    for port in [Port::Plain, Port::Tls] {
        host.listeners.open_tcp(port, config, net::BIND_PATIENCE, &mut host.network)?;
    }
    host.listeners.open_unix(config, &mut host.network)?;
    if host.listeners.is_empty() {
        return Err("there is nowhere to listen: set `port` and `bind`, or `unixsocket`".into());
    }
    engine.storage = Storage::open(config, appendonly_is_set)?;
    if config.cluster_enabled {
        engine.join_cluster(&host)?;
    }
    engine.load_at_start(&mut host)?;
    Ok((engine, host))
}

/// The main loop: wait, execute each I/O loop's batch, do a slice of background work.
fn serve(engine: &mut Engine, host: &mut Surroundings, supervisor: Supervisor) {
    let shared = host.network.shared().clone();
    let (mut batch, mut flushed_at) = (Batch::default(), 0);
    let mut is_ready = false;
    while !engine.is_stopping() {
        if !is_ready && engine.load_progress().is_none() {
            is_ready = true;
            info!("Ready to accept connections");
            supervisor.ready();
        }
        host.network.wait(engine.time_to_spare());
        for number in 0..shared.loops() {
            if host.network.receive(number, &mut batch) {
                engine.execute(&mut batch, host);
                host.network.send(engine.release_output());
            }
        }
        if let Some(signal) = shared.take_stop_request().filter(|_| !engine.is_stopping()) {
            let config = &engine.executor.config;
            let words = if signal == Signal::SIGINT {
                &config.shutdown_on_sigint
            } else {
                &config.shutdown_on_sigterm
            };
            engine.shut_down(Shutdown::from_words(words), host);
        }
        if !engine.is_stopping() {
            engine.work_in_background(host);
        }
        host.network.send(engine.release_output());
        host.metrics.iter().for_each(|metrics| metrics.answer(engine, host));
        engine.garbage().for_each(|garbage| shared.lazy_free.discard(garbage));
        if engine.executor.clock.now().abs_diff(flushed_at) >= CACHE_FLUSH_MILLIS {
            flushed_at = engine.executor.clock.now();
            allocator::flush_thread_cache();
            if !is_ready {
                supervisor.still_loading();
            }
        }
        for extent in engine.executor.keyspace.changed_extents.drain(..) {
            shared.lazy_free.run(move || extent.advise());
        }
    }
}

impl Host for Surroundings {
    fn shared(&self) -> &Shared {
        self.network.shared()
    }

    fn backend(&self) -> Backend {
        self.backend
    }

    fn send(&mut self, outboxes: &mut [Outbox]) {
        self.network.send(outboxes);
        self.network.wait(Duration::ZERO);
    }

    fn receive(&mut self, io_loop: usize, batch: &mut Batch) -> bool {
        self.network.receive(io_loop, batch)
    }

    fn reconfigure(&mut self, old: &Config, new: &Config) -> Result<(), SetError> {
        self.apply(old, new).inspect_err(|_| {
            if let Err(error) = self.apply(new, old) {
                warn!("Cannot go back to the earlier configuration: {error}");
            }
        })
    }
}

impl Surroundings {
    fn apply(&mut self, old: &Config, new: &Config) -> Result<(), SetError> {
        if new.maxclients > old.maxclients {
            let fitting = process::fit_descriptor_limit(new.maxclients);
            if fitting < new.maxclients {
                let reason = format!(
                    "The operating system is not able to handle the specified number of clients, \
                     try with {fitting}"
                );
                return Err(SetError::failed("maxclients", reason));
            }
        }
        if new.dir != old.dir {
            std::env::set_current_dir(&new.dir).map_err(|error| SetError::failed("dir", error))?;
        }
        let ports = [(Port::Plain, "port"), (Port::Tls, "tls-port")];
        let moved = ports.iter().filter(|(it, _)| it.of(new) != it.of(old) || new.bind != old.bind);
        // All close first, so that the two can swap.
        moved.clone().for_each(|&(port, _)| self.listeners.close_tcp(port));
        for &(port, name) in moved {
            self.listeners.open_tcp(port, new, Duration::ZERO, &mut self.network).map_err(
                |error| {
                    warn!("{error}");
                    match port.of(new) == port.of(old) {
                        true => SetError::failed("bind", "Failed to bind to specified addresses."),
                        false => SetError::failed(
                            name,
                            "Unable to listen on this port. Check server logs.",
                        ),
                    }
                },
            )?;
        }
        if new.tcp_keepalive != old.tcp_keepalive {
            let failed = |error| SetError::failed("tcp-keepalive", error);
            self.listeners.set_keepalive(new.tcp_keepalive).map_err(failed)?;
        }
        if (new.oom_score_adj, new.oom_score_adj_values)
            != (old.oom_score_adj, old.oom_score_adj_values)
        {
            process::adjust_oom_score(new).map_err(|error| {
                warn!("Cannot set the OOM score: {error}");
                SetError::failed(
                    "oom-score-adj",
                    "Failed to set current oom_score_adj. Check server logs.",
                )
            })?;
        }
        logging::configure(new);
        self.network.shared().configure(new);
        Ok(())
    }
}

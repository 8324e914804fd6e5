//! `ringkv-bench load`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};
use tls::{Connector, Identity, Settings};

use super::{Job, positive, seconds};
use crate::load::keys::Order;
use crate::load::preload::preload;
use crate::load::target::Target;
use crate::load::{Generator, Limit, Outcome, Traffic};
use crate::progress::Progress;

#[derive(Args)]
pub struct Options {
    /// The server's host.
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The server's port. It has no default, because a run overwrites keys.
    #[arg(short, long, required_unless_present = "socket")]
    port: Option<u16>,
    /// The server's Unix socket.
    #[arg(short, long, conflicts_with_all = ["host", "port"])]
    socket: Option<PathBuf>,
    /// Connect with TLS.
    #[arg(long, requires = "cacert", conflicts_with = "socket")]
    tls: bool,
    /// The authority that the server's certificate is verified against.
    #[arg(long, value_name = "FILE", requires = "tls")]
    cacert: Option<PathBuf>,
    /// The certificate to show.
    #[arg(long, value_name = "FILE", requires_all = ["tls", "key"])]
    cert: Option<PathBuf>,
    /// Its private key.
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
    /// Commands that a connection sends before it waits for their replies.
    #[arg(short = 'P', long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    depth: u16,
    /// Send this many commands a second, and count latency from when each was due.
    #[arg(short, long, value_parser = positive)]
    rate: Option<f64>,
    /// Choose keys and members by Zipf's law, with this exponent, instead of uniformly.
    #[arg(short, long, value_name = "EXPONENT", num_args = 0..=1, default_missing_value = "0.99", value_parser = positive)]
    zipf: Option<f64>,
    /// How long to run.
    #[arg(short = 't', long, default_value = "5", value_parser = seconds)]
    seconds: Duration,
    /// Stop after this many requests instead.
    #[arg(short = 'n', long, conflicts_with = "seconds", value_parser = value_parser!(u64).range(1..))]
    requests: Option<u64>,
    /// Seed for the choice of keys.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use the data that an earlier run with the same sizes left.
    #[arg(long)]
    no_preload: bool,
    /// The server is `ringkv-bench ceiling`: preload nothing, and expect its fixed replies.
    #[arg(long)]
    ceiling: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { job, .. } = options;
    let mut target = match (&options.socket, options.port) {
        (Some(path), _) => Target::Unix(path.clone()),
        (None, Some(port)) => Target::Tcp { host: options.host.clone(), port },
        (None, None) => unreachable!("the parser requires one"),
    };
    if options.tls {
        let (cert_file, key_file) = (options.cert.clone(), options.key.clone());
        let identity = Identity { cert_file, key_file, ..Identity::default() };
        let ca_cert_file = options.cacert.clone();
        let settings = Settings { identity, ca_cert_file, ..Settings::default() };
        target = Target::Tls(target.into(), Connector::load(&settings)?);
    }
    let mut script = job.script()?;
    if options.ceiling {
        script = script.for_ceiling();
    } else if !options.no_preload {
        let progress = Progress::new("preload");
        preload(&target, job.workload.data, script.size, |share| progress.set(share))?;
    }

    let traffic = Traffic {
        connections: job.connections(),
        depth: options.depth.into(),
        rate: options.rate,
        order: options.zipf.map_or(Order::Uniform, |exponent| Order::Zipf { exponent }),
    };
    let limit = options.requests.map_or(Limit::Time(options.seconds), Limit::Requests);
    let mut generator = Generator::connect(&target, script, traffic, options.seed)?;
    let progress = Progress::new(job.workload.name);
    let outcome = generator.run(limit, move |share| progress.set(share))?;
    print(job.workload.name, &outcome);
    Ok(())
}

fn print(name: &str, outcome: &Outcome) {
    let (commands, elapsed, rate) = (outcome.commands(), outcome.elapsed, outcome.per_second());
    println!("{name}: {commands} commands in {elapsed:.2?}, {rate:.0} a second");
    let latencies = [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)]
        .map(|(label, percentile)| format!("{label} {:.1}", outcome.latency_micros(percentile)));
    println!("latency in µs: {}", latencies.join(", "));
    println!("generator CPU: {:.0}% of a core", 100.0 * outcome.cpu_share(outcome.generator_cpu));
}

//! Holds a server binary against the real Redis.

mod aof;
mod apps;
mod catalog;
mod cluster;
mod commands;
mod differential;
mod monitoring;
mod rdb;
mod record;
mod replication;
mod soak;
mod suite;
mod tools;
mod transcripts;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use testkit::Launch;

/// Compares a server with the real Redis. Each run starts its own servers, on loopback.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Fill in or refresh the replies of transcripts, from Redis
    Record {
        #[command(flatten)]
        redis: Reference,
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Run transcripts, and name the cases that need commands the server lacks
    Transcripts {
        #[command(flatten)]
        redis: Reference,
        /// The server to test [default: Redis itself, without the "ringkv only:" cases]
        #[arg(long, value_name = "BINARY")]
        server: Option<PathBuf>,
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Send random commands to both servers, and print each difference as a short transcript
    Differential {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        server: Subject,
        #[command(flatten)]
        options: differential::Options,
    },
    /// Run Redis' own Tcl suite, with a fresh server for each unit
    Suite {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        options: suite::Options,
        #[command(flatten)]
        server: Subject,
    },
    /// Run real jobs through clients and job queues, with a fresh server for each
    Apps {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        options: apps::Options,
        #[command(flatten)]
        server: Subject,
    },
    /// Take data from Redis and Valkey to the server and back, as payloads and as RDB files
    Rdb {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        options: rdb::Options,
        #[command(flatten)]
        server: Subject,
    },
    /// Take AOFs of every type from Redis to the server and back
    Aof {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        server: Subject,
    },
    /// Replicate between the server and Redis or Valkey, migrate, and have Sentinel fail it over
    Replication {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        options: replication::Options,
        #[command(flatten)]
        server: Subject,
    },
    /// Keep a primary and a replica under checked load, and see that their resources level off
    Soak {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        options: soak::Options,
        #[command(flatten)]
        server: Subject,
    },
    /// Manage clusters with the stock tools, and mix them with Redis nodes
    Cluster {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        options: cluster::Options,
        #[command(flatten)]
        server: Subject,
    },
    /// Run the redis-cli and redis-benchmark that lie beside redis-server
    Tools {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        server: Subject,
    },
    /// Compare INFO with Redis', and run Prometheus and redis_exporter against the server
    Monitoring {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        options: monitoring::Options,
        #[command(flatten)]
        server: Subject,
    },
    /// Compare what COMMAND declares, and list the commands that are absent
    Commands {
        #[command(flatten)]
        redis: Reference,
        #[command(flatten)]
        server: Subject,
    },
}

#[derive(Args)]
struct Reference {
    /// The real redis-server
    #[arg(long, value_name = "BINARY", env = "RINGKV_REDIS")]
    redis: PathBuf,
}

impl Reference {
    fn launch(&self) -> Launch {
        Launch::new(&self.redis)
    }
}

#[derive(Args)]
struct Subject {
    /// The server to test
    #[arg(long, value_name = "BINARY", default_value = "target/debug/ringkv-server")]
    server: PathBuf,
    /// Arguments for the server to test, after "--"
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Subject {
    fn launch(&self) -> Launch {
        Launch::new(&self.server).args(&self.arguments)
    }
}

fn main() -> ExitCode {
    match run(Cli::parse().task) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Record { redis, files } => {
            files.iter().try_for_each(|file| record::record(file, &redis.launch()))
        }
        Task::Transcripts { redis, server, files } => {
            transcripts::run(&files, server.map(Launch::new).as_ref(), &redis.launch())
        }
        Task::Differential { redis, server, options } => {
            differential::run(&options, &server.launch(), &redis.launch())
        }
        Task::Suite { redis, server, options } => {
            suite::run(&options, &server.launch(), &redis.launch())
        }
        Task::Apps { redis, server, options } => {
            apps::run(&options, &server.launch(), &redis.redis)
        }
        Task::Rdb { redis, server, options } => rdb::run(&options, &server.launch(), &redis.redis),
        Task::Aof { redis, server } => aof::run(&server.launch(), &redis.redis),
        Task::Monitoring { redis, server, options } => {
            monitoring::run(&options, &server.launch(), &redis.launch())
        }
        Task::Replication { redis, server, options } => {
            replication::run(&options, &server.launch(), &server.server, &redis.redis)
        }
        Task::Soak { redis, server, options } => {
            soak::run(&options, &server.launch(), &redis.launch())
        }
        Task::Cluster { redis, server, options } => {
            cluster::run(&options, &server.launch(), &redis.redis);
            Ok(())
        }
        Task::Tools { redis, server } => tools::run(&server.launch(), &redis.redis),
        Task::Commands { redis, server } => commands::compare(&server.launch(), &redis.launch()),
    }
}

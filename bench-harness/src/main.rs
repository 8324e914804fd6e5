//! A load generator for RESP servers, and side-by-side runs of ringkv, Redis and Valkey.

mod ceiling;
mod cli;
mod compare;
mod host;
mod load;
mod progress;
mod sockets;
mod workload;

use clap::Parser;

fn main() -> anyhow::Result<()> {
    let command = cli::Command::parse();
    host::allow_many_sockets()?;
    command.run()
}

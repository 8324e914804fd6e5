//! A drop-in replacement for Redis on io_uring. `docs/architecture.md` is the map.

pub mod acl;
pub mod check;
pub mod command;
pub mod commands;
pub mod config;
mod counter;
pub mod engine;
pub mod lazy_free;
pub mod mail;
pub mod net;
pub mod observe;
pub mod persistence;
pub mod process;
mod recency;
pub mod replication;
pub mod scripting;
pub mod server;

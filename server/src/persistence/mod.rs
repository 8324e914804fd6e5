//! Dumps and the AOF: their files, and the threads that write and read them.
//!
//! The engine decides when; see `engine/durability`.

pub mod aof;
mod as_commands;
pub mod check_rdb;
mod claim;
pub mod dataset;
pub mod disk;
mod dump;
pub mod loader;
mod position;
mod snapshot;
pub mod steps;
mod storage;

#[cfg(test)]
mod simulation;

pub use dump::Dump;
pub use position::{Id, Position};
pub use snapshot::{Contents, Load, Preamble, Snapshot};
pub use storage::Storage;

/// Effects go to the log in rounds, numbered from one.
pub type Round = u64;

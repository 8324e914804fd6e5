//! Reports on a running server. The engine records what they show.

mod commands;
pub mod doctor;
pub mod info;
mod memory;
mod metrics;
mod persistence;
mod replication;
mod threads;

pub use memory::{Excess, Memory};
pub use metrics::Metrics;

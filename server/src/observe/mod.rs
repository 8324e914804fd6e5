//! What operators can see of a running server.

mod buffers;
mod commands;
pub mod doctor;
mod histogram;
pub mod hotkeys;
pub mod info;
pub mod latency;
mod memory;
mod metrics;
mod persistence;
mod replication;
mod samples;
pub mod slowlog;
mod threads;

pub use buffers::BufferPeaks;
pub use histogram::{Distribution, Histogram};
pub use memory::{Excess, Memory};
pub use metrics::Metrics;
pub use samples::{Sample, Samples};
pub use threads::ThreadLoad;

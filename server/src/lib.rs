//! A drop-in replacement for Redis on io_uring.

pub mod config;
pub mod process;

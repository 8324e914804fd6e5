//! What operators can see of a running server.

pub mod info;
mod samples;

pub use samples::Samples;

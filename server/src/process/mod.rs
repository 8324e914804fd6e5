//! The server as a Linux process: its log, signals, threads and resources.

pub mod allocator;
mod daemon;
mod files;
pub mod logging;
mod oom_score;
mod panic;
mod resources;
pub mod signals;
mod supervisor;
mod syslog;
pub mod threads;

#[cfg(test)]
mod tests;

pub use daemon::{PidFile, daemonize};
pub use files::replace_file;
pub use oom_score::adjust_oom_score;
pub use panic::install_panic_hook;
pub use resources::{
    CpuTime, CpuTimes, RESERVED_DESCRIPTORS, available_memory, cpu_times, fit_descriptor_limit,
    resident_bytes, thread_cpu_time,
};
pub use supervisor::Supervisor;

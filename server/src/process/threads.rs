//! How many threads to run, and starting them.

use std::io;
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};

use super::CpuList;
use crate::config::IoThreads;

/// With fewer cores, I/O threads take more from clients and the kernel than they give.
const FEWEST_CORES_FOR_IO_THREADS: usize = 4;
const MOST_AUTOMATIC_THREADS: usize = 8;

/// The number of threads that serve sockets, and why, for the log. `auto` counts
/// the cores that the calling thread's affinity and cgroup quota allow, so pin it first.
pub fn choose(wanted: IoThreads) -> (usize, String) {
    match wanted {
        IoThreads::Fixed(count) => (count, "set by io-threads".into()),
        IoThreads::Auto => {
            let cores = usable_cores();
            let plural = if cores == 1 { "" } else { "s" };
            (automatic(cores), format!("io-threads auto, {cores} usable core{plural}"))
        }
    }
}

/// The cores beside the main thread's, and at least one.
pub fn spare_cores() -> usize {
    (usable_cores() - 1).max(1)
}

/// Counted once, at the first call.
pub fn usable_cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// What `io-threads auto` comes to.
pub fn automatic(cores: usize) -> usize {
    if cores < FEWEST_CORES_FOR_IO_THREADS { 1 } else { MOST_AUTOMATIC_THREADS.min(cores - 1) }
}

/// Pins the calling thread. As in Redis, a list that names no CPU of this host costs a warning,
/// not the server.
pub fn pin(name: &str, cpus: &CpuList) {
    if let Err(error) = cpus.pin_current_thread() {
        tracing::warn!("Cannot pin thread {name} to CPUs {cpus}: {error}");
    }
}

/// Runs `work` on a new thread with this name, pinned to `cpus`.
pub fn spawn<T: Send + 'static>(
    name: impl Into<String>,
    cpus: &CpuList,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let (name, cpus) = (name.into(), cpus.clone());
    thread::Builder::new().name(name.clone()).spawn(move || {
        pin(&name, &cpus);
        work()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_leaves_a_core_and_stops_at_eight() {
        assert_eq!([1, 3, 4, 8, 9, 64].map(automatic), [1, 1, 3, 7, 8, 8]);
        assert_eq!(choose(IoThreads::Fixed(12)).0, 12);
    }
}

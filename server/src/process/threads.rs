//! How many threads to run, and starting them.

use std::io;
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::config::{CpuList, IoThreads};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The CPUs that the process had before any thread was pinned.
static UNPINNED: LazyLock<nix::Result<CpuSet>> = LazyLock::new(|| sched_getaffinity(THIS_THREAD));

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
    if let Err(error) = pin_current(cpus) {
        tracing::warn!("Cannot pin thread {name} to CPUs {cpus}: {error}");
    }
}

/// Confines the calling thread to these CPUs. The empty list undoes any
/// pinning that the thread inherited from the one that started it.
pub fn pin_current(cpus: &CpuList) -> io::Result<()> {
    if cpus.is_empty() && LazyLock::get(&UNPINNED).is_none() {
        return Ok(());
    }
    let unpinned = (*UNPINNED)?;
    let mut listed = CpuSet::new();
    cpus.numbers().iter().try_for_each(|&cpu| listed.set(cpu))?;
    let set = if cpus.is_empty() { unpinned } else { listed };
    Ok(sched_setaffinity(THIS_THREAD, &set)?)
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

    #[test]
    fn a_thread_does_not_inherit_its_parents_pinning() {
        let allowed = || {
            let set = sched_getaffinity(THIS_THREAD).unwrap();
            (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu).unwrap()).collect::<Vec<_>>()
        };
        let all = allowed();
        let one: CpuList = all[0].to_string().parse().unwrap();
        let parent = spawn("pinned", &one, move || {
            let child = spawn("free", &CpuList::default(), allowed).unwrap();
            (allowed(), child.join().unwrap())
        });
        assert_eq!(parent.unwrap().join().unwrap(), (vec![all[0]], all));
    }
}

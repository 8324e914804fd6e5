//! jemalloc's settings and figures.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::io;
use std::ptr::null_mut;
use std::sync::LazyLock;

use store::Allocation;
use tikv_jemalloc_ctl::{background_thread, epoch, raw, stats, stats_print, thread, version};
use tracing::warn;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// A slab is sparse if at least this fraction of it is free.
const SPARSE_DIVISOR: usize = 16;

#[repr(transparent)]
struct Settings(*const c_char);

// SAFETY: it points to a constant string.
unsafe impl Sync for Settings {}

/// jemalloc reads this symbol when it starts. Freed pages go back to the system within a second,
/// and large allocations (table segments, string chunks) get no page of padding. A thread caches
/// none above 32 KB: jemalloc silently lowers a higher `tcache_max`.
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: Settings = Settings(
    c"dirty_decay_ms:500,muzzy_decay_ms:0,cache_oblivious:false,max_background_threads:1".as_ptr(),
);

/// Moves the returning of freed pages to a thread of jemalloc's. Call it after any fork.
pub fn start_purging() {
    if let Err(error) = background_thread::write(true) {
        warn!("Freed memory will be returned by the serving threads: {error}");
    }
}

/// Gives up what the calling thread keeps for reuse. jemalloc trims that only as the thread goes on
/// allocating, so an idle one would hold megabytes for good.
pub fn flush_thread_cache() {
    trigger(c"thread.tcache.flush");
}

/// Returns all freed pages to the system now, which can take long.
pub fn purge() {
    flush_thread_cache();
    // This number stands for all arenas.
    trigger(c"arena.4096.purge");
}

fn trigger(name: &CStr) {
    // SAFETY: no value is read or written.
    unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
}

/// The cache would hand out again the very places that `work` is trying to vacate.
pub fn without_thread_cache(work: impl FnOnce()) {
    // SAFETY: this is called neither from inside the allocator nor while the thread ends.
    let enable = |is_enabled| unsafe { thread::tcache_enabled::write(is_enabled) }.ok();
    enable(false);
    work();
    enable(true);
}

/// Whether moving an allocation could help to empty the slab that it shares with others.
pub fn is_in_sparse_slab(allocation: Allocation) -> bool {
    static QUERY: LazyLock<Option<[usize; 3]>> = LazyLock::new(|| {
        let mut path = [0; 3];
        raw::name_to_mib(b"experimental.utilization.batch_query\0", &mut path).ok().map(|()| path)
    });
    let Some(path) = &*QUERY else { return false };
    let (mut address, mut answer) = (allocation.address(), [0usize; 3]);
    let mut answer_size = size_of_val(&answer);
    // SAFETY: the query takes one pointer and gives three sizes. An `Allocation` comes from the
    // global allocator, which is jemalloc, and only its bookkeeping is read.
    unsafe {
        tikv_jemalloc_sys::mallctlbymib(
            path.as_ptr(),
            path.len(),
            answer.as_mut_ptr().cast(),
            &mut answer_size,
            (&raw mut address).cast(),
            size_of_val(&address),
        )
    };
    let [free, places, _] = answer;
    free > 0 && free * SPARSE_DIVISOR >= places
}

/// The bytes that the calling thread has ever freed.
pub fn freed_by_thread() -> u64 {
    // SAFETY: the counter is read at once, by its own running thread.
    thread::deallocatedp::read().map_or(0, |bytes| unsafe { bytes.get() })
}

pub fn report(out: impl io::Write) -> io::Result<()> {
    let mut options = stats_print::Options::default();
    (options.skip_per_arena, options.skip_mutex_statistics) = (true, true);
    stats_print::stats_print(out, options)
}

pub fn name() -> String {
    let release = version::read().unwrap_or_default();
    format!("jemalloc-{}", release.split('-').next().unwrap_or_default())
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub allocated: usize,
    pub active: usize,
    pub resident: usize,
    /// Freed, and still resident.
    pub dirty: usize,
}

pub fn usage() -> tikv_jemalloc_ctl::Result<Usage> {
    epoch::advance()?;
    let (active, resident) = (stats::active::read()?, stats::resident::read()?);
    let dirty = resident.saturating_sub(active + stats::metadata::read()?);
    Ok(Usage { allocated: stats::allocated::read()?, active, resident, dirty })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// jemalloc starts all the same if it misses the symbol, or does not know an option.
    #[test]
    fn jemalloc_has_taken_its_settings() {
        // SAFETY: each option is read as the type that jemalloc's manual gives it.
        unsafe {
            assert_eq!(raw::read::<isize>(b"opt.dirty_decay_ms\0").unwrap(), 500);
            assert!(!raw::read::<bool>(b"opt.cache_oblivious\0").unwrap());
            assert_eq!(raw::read::<usize>(b"opt.max_background_threads\0").unwrap(), 1);
        }
    }

    #[test]
    fn the_thread_cache_comes_back_after_a_move() {
        // SAFETY: as above.
        let is_enabled = || unsafe { raw::read::<bool>(b"thread.tcache.enabled\0") }.unwrap();
        without_thread_cache(|| assert!(!is_enabled()));
        assert!(is_enabled());
    }
}

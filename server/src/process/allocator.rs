//! jemalloc's settings and figures.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::ptr::null_mut;

use tikv_jemalloc_ctl::{background_thread, epoch, stats, version};
use tracing::warn;

#[repr(transparent)]
struct Settings(*const c_char);

// SAFETY: it points to a constant string.
unsafe impl Sync for Settings {}

/// jemalloc reads this symbol when it starts. Freed pages go back to the system within a second,
/// and large allocations (table segments, string chunks) get no page of padding and are
/// cached by their thread.
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: Settings = Settings(
    c"dirty_decay_ms:500,muzzy_decay_ms:0,cache_oblivious:false,tcache_max:65536,max_background_threads:1".as_ptr(),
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
    let name = c"thread.tcache.flush".as_ptr();
    // SAFETY: this control neither reads nor writes a value.
    unsafe { tikv_jemalloc_sys::mallctl(name, null_mut(), null_mut(), null_mut(), 0) };
}

pub fn name() -> String {
    let release = version::read().unwrap_or_default();
    format!("jemalloc-{}", release.split('-').next().unwrap_or_default())
}

pub struct Usage {
    pub allocated: usize,
    pub active: usize,
    pub resident: usize,
}

pub fn usage() -> tikv_jemalloc_ctl::Result<Usage> {
    epoch::advance()?;
    Ok(Usage {
        allocated: stats::allocated::read()?,
        active: stats::active::read()?,
        resident: stats::resident::read()?,
    })
}

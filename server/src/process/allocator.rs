//! jemalloc's settings and figures.
#![allow(unsafe_code)]

use std::ffi::c_char;

use tikv_jemalloc_ctl::{background_thread, epoch, stats, version};
use tracing::warn;

#[repr(transparent)]
struct Settings(*const c_char);

// SAFETY: it points to a constant string.
unsafe impl Sync for Settings {}

/// jemalloc reads this symbol when it starts. Freed pages go back to the system within a second,
/// and large allocations (table segments, string chunks) get no page of padding.
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: Settings = Settings(
    c"dirty_decay_ms:1000,muzzy_decay_ms:0,cache_oblivious:false,max_background_threads:1".as_ptr(),
);

/// Moves the returning of freed pages to a thread of jemalloc's. Call it after any fork.
pub fn start_purging() {
    if let Err(error) = background_thread::write(true) {
        warn!("Freed memory will be returned by the serving threads: {error}");
    }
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

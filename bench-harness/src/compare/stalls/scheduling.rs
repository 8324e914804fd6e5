//! Scheduling policies, for reading CPU time exactly and on time.

use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use crate::host;

#[allow(unsafe_code)]
fn set_policy(thread: Pid, policy: libc::c_int, sched_priority: libc::c_int) -> nix::Result<()> {
    let parameters = libc::sched_param { sched_priority };
    // SAFETY: the call only reads `parameters`, which outlives it.
    let result = unsafe { libc::sched_setscheduler(thread.as_raw(), policy, &parameters) };
    Errno::result(result).map(drop)
}

/// The kernel adds up the time of a running thread only at its ticks, milliseconds apart, and when
/// the thread's policy changes. So this changes the policy, and changes it back.
pub fn exact_main_thread_cpu_time(process: Pid) -> Result<Duration> {
    for policy in [libc::SCHED_BATCH, libc::SCHED_OTHER] {
        set_policy(process, policy, 0).context("cannot set the server's scheduling policy")?;
    }
    host::main_thread_cpu_time(process)
}

/// Lets this thread take its CPU from any other as soon as it wakes.
pub fn run_in_real_time() {
    static WARNING: Once = Once::new();
    if let Err(error) = set_policy(host::THIS_THREAD, libc::SCHED_FIFO, 1) {
        WARNING.call_once(|| {
            eprintln!(
                "warning: no real-time priority ({error}), so on a busy CPU waits read too long \
                 and stretches too short; raise `ulimit -r`"
            );
        });
    }
}

//! Turns SIGTERM and SIGINT into a call on an ordinary thread.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::Signals;

use super::threads;
use crate::config::CpuList;

/// The last two are caught only to be ignored, so that a write past `ulimit -f` fails as on a full
/// disk. Rust's runtime already ignores SIGPIPE.
const WATCHED: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGXFSZ];

/// Calls `on_stop` with the signal whenever the process is told to stop.
///
/// Call it after [`daemonize`](super::daemonize) and before starting threads, which
/// then inherit a mask that keeps these signals from interrupting them. A thread
/// that exists already does no harm: its handler passes the signal on.
pub fn watch(on_stop: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new(WATCHED.map(|signal| signal as i32))?;
    let mask = SigSet::from_iter(WATCHED);
    mask.thread_block()?;
    threads::spawn("signals", &CpuList::default(), move || {
        mask.thread_unblock().expect("the mask is valid");
        signals
            .forever()
            .filter_map(|number| Signal::try_from(number).ok())
            .filter(|signal| matches!(signal, Signal::SIGTERM | Signal::SIGINT))
            .for_each(on_stop);
    })?;
    Ok(())
}

//! Connections to other servers that stay open between uses: a resharding sends many requests to
//! one target.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::Outbound;

const MOST: usize = 64;
const KEPT_FOR: Duration = Duration::from_secs(10);

pub type Address = (String, u16);

pub struct Target {
    pub link: Outbound,
    /// The one that is selected there.
    pub database: i64,
    pub timeout: Duration,
}

/// The lock is never held over I/O.
fn all() -> MutexGuard<'static, Vec<(Address, Target, Instant)>> {
    static ALL: Mutex<Vec<(Address, Target, Instant)>> = Mutex::new(Vec::new());
    ALL.lock().expect("a panic ends the process")
}

pub fn take(address: &Address) -> Option<Target> {
    let mut all = all();
    let position = all.iter().position(|(other, ..)| other == address)?;
    Some(all.remove(position).1)
}

pub fn keep(address: Address, target: Target) {
    let mut all = all();
    if all.len() < MOST {
        all.push((address, target, Instant::now()));
    }
}

pub fn close_idle() {
    all().retain(|(.., used)| used.elapsed() < KEPT_FOR);
}

pub fn count() -> usize {
    all().len()
}

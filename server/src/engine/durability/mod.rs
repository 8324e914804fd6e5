//! When to save, log and load, and what waits for the log. `crate::persistence` has the files.

pub(super) mod appending;
pub(super) mod holding;
pub(super) mod loading;
pub(super) mod replay;
pub(super) mod saving;
pub(super) mod schedule;
pub(super) mod shutdown;

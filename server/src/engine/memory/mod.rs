//! Keeps memory within its limits.

pub(super) mod client_limit;
pub(super) mod defrag;
pub(super) mod eviction;

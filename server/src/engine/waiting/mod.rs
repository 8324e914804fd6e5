//! Commands that have not replied yet, and the clients that wait behind them.

pub(super) mod conditions;
pub(super) mod errands;
pub(super) mod locks;
pub(super) mod pause;
pub(super) mod waits;
pub(super) mod workers;

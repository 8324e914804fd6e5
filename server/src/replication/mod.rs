//! Redis' replication protocol: the stream's history, and the threads that carry it.
//!
//! The engine's side, for both roles, is in `engine/replication`.

mod backlog;
mod handshake;
mod history;
pub mod link;
mod spool;
pub mod transfer;

pub use backlog::Backlog;
pub use history::History;
pub use spool::{Piece, Spool};

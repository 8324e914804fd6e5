//! Transcripts: conversations with a server, as plain text.
//!
//! ```text
//! # a comment
//! == title                 starts a case, on a new and empty server
//! == ringkv only: title    starts a case that is not true of Redis
//! start --databases 4      arguments for this case's server
//! A> GET k                 connection A sends a command; consecutive ones go out in one write
//! A< "v"                   the next reply or message on connection A
//! A< (nothing yet)         nothing arrives on A: it is blocked
//! A< (closed)              the server closes A
//! close A                  A disconnects; its next command opens a new connection
//! wait 150 ms              a pause
//! ```
//!
//! See [`notation`](crate::notation) for commands and replies, and [`matches`](crate::matches) for
//! replies that vary.

mod parse;
mod run;

pub use parse::{Case, Line, Step, Transcript};
pub(crate) use run::time_allowed;
pub use run::{QUIET, Session};

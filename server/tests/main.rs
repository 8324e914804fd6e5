//! The real binary over real sockets. All modules share one test binary, to link only once.

mod support;
mod transcripts;

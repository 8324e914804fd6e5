//! TLS as Redis deployments use it, on rustls: their certificates, keys and cipher lists, and
//! sessions that touch no socket.

mod cache;
mod certificate;
mod ciphers;
mod context;
mod diagnosis;
mod files;
mod keys;
mod session;
mod stream;
#[cfg(test)]
mod tests;
mod trust;

use std::fmt::Display;

pub use context::{Authentication, Connector, Context, Identity, Settings};
pub use session::{Error, HANDSHAKE_TIMEOUT, RECORD_SIZE, Session};
pub use stream::Stream;

/// Why some settings cannot work. It never holds a passphrase.
#[derive(Debug, thiserror::Error)]
#[error("{fault}; {fix}")]
pub struct Problem {
    pub fault: String,
    pub fix: String,
}

impl Problem {
    fn new(fault: impl Display, fix: impl Display) -> Self {
        Self { fault: fault.to_string(), fix: fix.to_string() }
    }
}

//! Sockets to batches and outboxes to sockets, on the main thread or on I/O threads.

mod connection;
mod dial;
mod input;
mod io_loop;
mod io_thread;
pub mod kept;
mod lane;
mod listeners;
mod network;
mod output;
mod secure;
mod shared;
mod waker;

use std::io;
use std::sync::Arc;

pub use dial::{Outbound, dial};
pub use listeners::{BIND_PATIENCE, ListenError, Listeners, Port, bind_all};
pub use network::Network;
use ring::{Backend, Doorbell, Options, Ring};
pub use shared::{Shared, Traffic};
pub use waker::Waker;

use crate::config::{Config, IoBackend};

/// The ring options that the configuration and this host allow, and the reason, for the log.
pub fn choose_backend(config: &Config) -> io::Result<(Options, String)> {
    let enabled = |feature| !config.io_uring_disable.iter().any(|name| name == feature);
    let uring = Options {
        defer_taskrun: enabled("defer-taskrun"),
        no_iowait: enabled("no-iowait"),
        multishot_receive: enabled("multishot-receive"),
        ..Options::new(Backend::IoUring)
    };
    let epoll = Options::new(Backend::Epoll);
    let probe = || Ring::new(&uring, Arc::new(Doorbell::new()?)).map(drop);
    match config.io_backend {
        IoBackend::Epoll => Ok((epoll, "set by io-backend".into())),
        IoBackend::IoUring => match probe() {
            Ok(()) => Ok((uring, "set by io-backend".into())),
            Err(error) => Err(io::Error::other(format!("io_uring is unavailable: {error}"))),
        },
        IoBackend::Auto => Ok(match probe() {
            Ok(()) => (uring, "this kernel offers it".into()),
            Err(error) => (epoll, format!("io_uring is unavailable: {error}")),
        }),
    }
}

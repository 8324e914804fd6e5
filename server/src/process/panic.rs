//! A bug on any thread ends the whole process, with a report in the log.

use std::backtrace::Backtrace;

use tracing::Level;

use super::logging;

/// Makes a panic log its message and a backtrace, whatever the log level, and abort.
pub fn install_panic_hook() {
    std::panic::set_hook(Box::new(|panic| {
        let thread = std::thread::current();
        let name = thread.name().unwrap_or("without a name");
        let message = panic.payload_as_str().unwrap_or("no message");
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let version = env!("CARGO_PKG_VERSION");
        let headline =
            format!("ringkv {version} hit a bug: thread {name} panicked at {place}: {message}");
        logging::write_line(Level::ERROR, &headline);
        for line in Backtrace::force_capture().to_string().lines() {
            logging::write_line(Level::ERROR, line);
        }
        std::process::abort();
    }));
}

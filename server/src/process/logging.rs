//! The log: `tracing` events as lines in Redis' format, which existing log parsers read.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::syslog;
use crate::config::{Config, LogLevel};

static HIDES_USER_DATA: AtomicBool = AtomicBool::new(false);
static FILE: OnceLock<PathBuf> = OnceLock::new();
/// `tracing` caches what this allows, so a disabled event never takes the lock.
static FILTER: RwLock<LevelFilter> = RwLock::new(LevelFilter::INFO);

/// Starts logging to `logfile`, or else to standard output. Call it once.
pub fn init(config: &Config) -> io::Result<()> {
    if let Some(name) = &config.logfile {
        let path = config.dir.join(name);
        open(&path).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot open the log file {}: {error}", path.display()),
            )
        })?;
        FILE.get_or_init(|| path);
    }
    if config.syslog_enabled {
        syslog::open(config)?;
    }
    configure(config);
    tracing::subscriber::set_global_default(Logger).map_err(io::Error::other)
}

/// Applies the directives that can change while the server runs.
pub fn configure(config: &Config) {
    set_level(config.loglevel);
    HIDES_USER_DATA.store(config.hide_user_data_from_log, Ordering::Relaxed);
}

pub fn hides_user_data() -> bool {
    HIDES_USER_DATA.load(Ordering::Relaxed)
}

/// A key, or an error that may quote arguments, as a message may show it.
pub fn user_data(text: &[u8]) -> impl fmt::Display {
    if hides_user_data() { b"*redacted*" } else { text }.escape_ascii()
}

pub(super) fn set_level(level: LogLevel) {
    *FILTER.write().unwrap_or_else(PoisonError::into_inner) = match level {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    };
    tracing::callsite::rebuild_interest_cache();
}

/// The file is opened for each line, so rotating it needs no signal. A line that
/// cannot go there, say for want of descriptors, goes to standard output.
pub(super) fn write_line(level: Level, message: &str) {
    let message = on_one_line(message);
    syslog::write(level, &message);
    let line = format_line(level, &message);
    let append = |path: &PathBuf| open(path)?.write_all(line.as_bytes());
    if FILE.get().is_none_or(|path| append(path).is_err()) {
        // There is nowhere left to report a failure.
        let _ = io::stdout().write_all(line.as_bytes());
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

static IS_REPLICA: AtomicBool = AtomicBool::new(false);

/// Each line shows the server's role, as in Redis.
pub fn set_role(is_replica: bool) {
    IS_REPLICA.store(is_replica, Ordering::Relaxed);
}

pub(super) fn is_replica() -> bool {
    IS_REPLICA.load(Ordering::Relaxed)
}

fn format_line(level: Level, message: &str) -> String {
    let mark = match level {
        Level::TRACE => '.',
        Level::DEBUG => '-',
        Level::INFO => '*',
        _ => '#',
    };
    let role = if is_replica() { 'S' } else { 'M' };
    let time = chrono::Local::now().format("%d %b %Y %H:%M:%S%.3f");
    format!("{}:{role} {time} {mark} {message}\n", std::process::id())
}

/// Messages quote clients' text, which must not start a line or steer a terminal.
fn on_one_line(message: &str) -> String {
    let mut line = String::new();
    for character in message.chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Writes events. The server has no spans.
struct Logger;

impl Subscriber for Logger {
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(*FILTER.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
            && self.max_level_hint().is_some_and(|filter| *metadata.level() <= filter)
    }

    fn event(&self, event: &Event) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        write_line(*event.metadata().level(), &message);
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

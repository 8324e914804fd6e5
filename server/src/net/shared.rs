//! The few things that every thread sees: settings going out, and counters coming back.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use ring::Doorbell;

use crate::command::Registry;
use crate::config::{Config, OutputLimits};
use crate::lazy_free::LazyFree;
use crate::observe::Total;

/// One I/O loop's counters, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub struct Traffic {
    pub bytes_in: Total,
    pub bytes_out: Total,
    pub reads: Total,
    pub writes: Total,
    pub system_calls: Total,
    pub input_limit_closes: Total,
    pub output_limit_closes: Total,
}

/// An I/O loop's copy of the directives that concern it.
#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    edition: u64,
    pub argument_length: usize,
    pub input_limit: usize,
    pub output_limits: OutputLimits,
    pub password_required: bool,
    pub idle_timeout: u32,
}

pub struct Shared {
    pub(super) registry: &'static Registry,
    pub lazy_free: LazyFree,
    pub traffic: Vec<Traffic>,
    pub(super) doorbells: Vec<Arc<Doorbell>>,
    pub(super) main_thread: Thread,
    inline: bool,
    stop_requested: AtomicBool,
    /// Locked only when `edition` says that they have changed.
    settings: Mutex<Settings>,
    edition: AtomicU64,
}

impl Shared {
    /// Call this on the main thread. `threads` counts that thread too.
    pub fn new(
        threads: usize,
        registry: &'static Registry,
        lazy_free: LazyFree,
    ) -> io::Result<Self> {
        let loops = (threads - 1).max(1);
        Ok(Self {
            registry,
            lazy_free,
            traffic: (0..loops).map(|_| Traffic::default()).collect(),
            doorbells: (0..loops)
                .map(|_| Doorbell::new().map(Arc::new))
                .collect::<Result<_, _>>()?,
            main_thread: thread::current(),
            inline: threads == 1,
            stop_requested: AtomicBool::default(),
            settings: Mutex::default(),
            edition: AtomicU64::default(),
        })
    }

    pub fn loops(&self) -> usize {
        self.traffic.len()
    }

    /// Whether the main thread runs the only I/O loop.
    pub fn is_inline(&self) -> bool {
        self.inline
    }

    pub fn configure(&self, config: &Config) {
        self.change_settings(|settings| {
            settings.argument_length = config.proto_max_bulk_len as usize;
            settings.input_limit = config.client_query_buffer_limit as usize;
            settings.output_limits = config.client_output_buffer_limit;
            settings.idle_timeout = config.timeout;
        });
    }

    pub fn require_login(&self, required: bool) {
        self.change_settings(|settings| settings.password_required = required);
    }

    fn change_settings(&self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.settings.lock().expect("a panic ends the process");
        change(&mut settings);
        settings.edition += 1;
        self.edition.store(settings.edition, Ordering::Release);
    }

    #[inline]
    pub(super) fn refresh(&self, settings: &mut Settings) {
        if settings.edition != self.edition.load(Ordering::Acquire) {
            *settings = *self.settings.lock().expect("a panic ends the process");
        }
    }

    pub fn reset_counts(&self) {
        self.lazy_free.reset_count();
        for traffic in &self.traffic {
            let Traffic {
                bytes_in,
                bytes_out,
                reads,
                writes,
                system_calls,
                input_limit_closes,
                output_limit_closes,
            } = traffic;
            [
                bytes_in,
                bytes_out,
                reads,
                writes,
                system_calls,
                input_limit_closes,
                output_limit_closes,
            ]
            .into_iter()
            .for_each(Total::reset);
        }
    }

    /// Asks the main thread, from any other, to shut down.
    pub fn request_stop(&self) {
        self.stop_requested.store(true, Ordering::Relaxed);
        self.doorbells[0].ring();
        self.main_thread.unpark();
    }

    pub fn stop_is_requested(&self) -> bool {
        self.stop_requested.load(Ordering::Relaxed)
    }
}

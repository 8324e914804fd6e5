//! The few things that every thread sees: settings going out, and counters coming back.

use std::io;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;
use ring::Doorbell;

use super::Waker;
use crate::command::Registry;
use crate::config::{Config, OutputLimits};
use crate::counter::{Counter, Total};
use crate::lazy_free::LazyFree;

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
    /// The kernel's number for the thread that runs the loop.
    pub thread_id: Counter,
}

/// An I/O loop's copy of the directives that concern it.
#[derive(Clone, Default)]
pub(super) struct Settings {
    edition: u64,
    pub argument_length: usize,
    pub input_limit: usize,
    pub output_limits: OutputLimits,
    pub password_required: bool,
    pub idle_timeout: u32,
    pub tls: Option<Arc<tls::Context>>,
    pub certificates_name_users: bool,
}

pub struct Shared {
    pub(super) registry: &'static Registry,
    pub lazy_free: LazyFree,
    pub traffic: Vec<Traffic>,
    pub(super) doorbells: Vec<Arc<Doorbell>>,
    pub waker: Waker,
    inline: bool,
    /// The signal that asks for a stop, until the main thread takes it.
    stop_signal: AtomicI32,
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
        let doorbells = (0..loops).map(|_| Doorbell::new().map(Arc::new));
        let doorbells = doorbells.collect::<io::Result<Vec<_>>>()?;
        Ok(Self {
            registry,
            lazy_free,
            traffic: (0..loops).map(|_| Traffic::default()).collect(),
            waker: Waker::new((threads == 1).then(|| doorbells[0].clone())),
            doorbells,
            inline: threads == 1,
            stop_signal: AtomicI32::default(),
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
            settings.tls = config.tls.clone();
            settings.certificates_name_users = config.tls_auth_clients_user != "off";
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
            self.copy_settings(settings);
        }
    }

    #[cold]
    fn copy_settings(&self, settings: &mut Settings) {
        settings.clone_from(&self.settings.lock().expect("a panic ends the process"));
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
                thread_id: _,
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
    pub fn request_stop(&self, signal: Signal) {
        self.stop_signal.store(signal as i32, Ordering::Relaxed);
        self.waker.wake();
    }

    pub fn stop_is_requested(&self) -> bool {
        self.stop_signal.load(Ordering::Relaxed) != 0
    }

    pub fn take_stop_request(&self) -> Option<Signal> {
        self.stop_is_requested()
            .then(|| self.stop_signal.swap(0, Ordering::Relaxed))?
            .try_into()
            .ok()
    }
}

//! The few things that every thread sees: settings going out, and counters coming back.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::thread::{self, Thread};

use ring::Doorbell;

use crate::command::Registry;
use crate::config::Config;
use crate::lazy_free::LazyFree;

/// A count with one writer, so adding needs no atomic instruction.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(super) fn add(&self, amount: usize) {
        self.set(self.get() + amount as u64);
    }

    pub(super) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One I/O loop's counters, on a cache line of their own.
#[derive(Default)]
#[repr(align(128))]
pub struct Traffic {
    pub bytes_in: Counter,
    pub bytes_out: Counter,
    pub reads: Counter,
    pub writes: Counter,
    pub system_calls: Counter,
    pub input_limit_closes: Counter,
}

/// The settings of one turn of an I/O loop.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub argument_length: usize,
    pub input_limit: usize,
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
    argument_length: AtomicUsize,
    input_limit: AtomicUsize,
    password_required: AtomicBool,
    idle_timeout: AtomicU32,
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
            argument_length: AtomicUsize::default(),
            input_limit: AtomicUsize::default(),
            password_required: AtomicBool::default(),
            idle_timeout: AtomicU32::default(),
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
        self.argument_length.store(config.proto_max_bulk_len as usize, Relaxed);
        self.input_limit.store(config.client_query_buffer_limit as usize, Relaxed);
        self.password_required.store(!config.requirepass.is_empty(), Relaxed);
        self.idle_timeout.store(config.timeout, Relaxed);
    }

    pub(super) fn settings(&self) -> Settings {
        Settings {
            argument_length: self.argument_length.load(Relaxed),
            input_limit: self.input_limit.load(Relaxed),
            password_required: self.password_required.load(Relaxed),
            idle_timeout: self.idle_timeout.load(Relaxed),
        }
    }

    /// Asks the main thread, from any other, to shut down.
    pub fn request_stop(&self) {
        self.stop_requested.store(true, Relaxed);
        self.doorbells[0].ring();
        self.main_thread.unpark();
    }

    pub fn stop_is_requested(&self) -> bool {
        self.stop_requested.load(Relaxed)
    }
}

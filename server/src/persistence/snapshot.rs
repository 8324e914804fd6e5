//! The snapshot thread, which encodes the keys that the main thread copies for it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use store::{Entry, Kind, Parcel};

use super::as_commands::CommandWriter;
use crate::config::CpuList;
use crate::net::Waker;
use crate::process::threads;
use crate::recency::AccessClock;

/// A string that is replaced stays alive whole, but a collection only in the chunks that change.
const MOST_FOR_A_STRING: usize = 1 << 20;
const MOST_FOR_A_COLLECTION: usize = 64 << 10;

/// Copies of keys from any databases.
#[derive(Default)]
pub struct Load {
    parcel: Parcel,
    /// Stretches of the parcel: a database, and how many keys are from it.
    stretches: Vec<(usize, usize)>,
    cost: usize,
}

impl Load {
    #[inline]
    pub fn push(&mut self, database: usize, entry: Entry<'_>) {
        match self.stretches.last_mut() {
            Some((last, count)) if *last == database => *count += 1,
            _ => self.stretches.push((database, 1)),
        }
        let before = self.parcel.bytes();
        self.parcel.push(entry);
        let most =
            if entry.kind() == Kind::String { MOST_FOR_A_STRING } else { MOST_FOR_A_COLLECTION };
        self.cost += (self.parcel.bytes() - before).min(most);
    }

    /// Each key with its database.
    pub fn entries(&self) -> impl Iterator<Item = (usize, Entry<'_>)> {
        let stretches = self.stretches.iter();
        let databases =
            stretches.flat_map(|&(database, count)| std::iter::repeat_n(database, count));
        databases.zip(self.parcel.iter())
    }

    /// About the memory that it may come to cost while it waits.
    pub fn cost(&self) -> usize {
        self.cost
    }
}

/// What a snapshot says before its keys, as it was at the cut.
pub struct Preamble {
    pub options: rdb::WriteOptions,
    pub aux: Vec<(&'static str, String)>,
    pub libraries: Vec<Vec<u8>>,
    /// By database: its keys, and those of them that have a deadline.
    pub sizes: Vec<(usize, usize)>,
    pub access: AccessClock,
    pub delay_per_key: Duration,
}

#[derive(Default)]
struct Shared {
    queued: AtomicUsize,
    keys_written: AtomicUsize,
    is_cancelled: AtomicBool,
}

/// The main thread's end. Dropping it cancels the snapshot.
pub struct Snapshot {
    /// `None` follows the last.
    loads: Sender<Option<Load>>,
    shared: Arc<Shared>,
    outcome: Receiver<io::Result<()>>,
    pub keys: usize,
}

impl Snapshot {
    /// The walk pauses while this much waits for the thread.
    pub const WALK_LIMIT: usize = 2 << 20;

    /// Has a new thread run `job`, which writes the contents somewhere.
    pub fn start(
        preamble: Preamble,
        cpus: &CpuList,
        waker: &Waker,
        job: impl FnOnce(Contents) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let ((loads, received), (report, outcome)) = (channel(), channel());
        let (shared, keys) =
            (Arc::<Shared>::default(), preamble.sizes.iter().map(|size| size.0).sum());
        let contents =
            Contents { preamble, loads: received, shared: shared.clone(), main: waker.clone() };
        let (finish, main) = (report.clone(), waker.clone());
        let started = threads::spawn("snapshot", cpus, move || {
            let _ = finish.send(job(contents));
            main.wake();
        });
        if let Err(error) = started {
            let _ = report.send(Err(error));
        }
        Self { loads, shared, outcome, keys }
    }

    pub fn send(&self, load: Load) {
        self.shared.queued.fetch_add(load.cost, Relaxed);
        // A thread that has failed says so through `outcome`.
        let _ = self.loads.send(Some(load));
    }

    pub fn send_end(&self) {
        let _ = self.loads.send(None);
    }

    /// The cost of the loads that the thread has not finished.
    pub fn queued(&self) -> usize {
        self.shared.queued.load(Relaxed)
    }

    pub fn keys_written(&self) -> usize {
        self.shared.keys_written.load(Relaxed)
    }

    pub fn cancel(&self) {
        self.shared.is_cancelled.store(true, Relaxed);
        self.send_end();
    }

    pub fn outcome(&self) -> Option<io::Result<()>> {
        self.outcome.try_recv().ok()
    }
}

/// The snapshot thread's end.
pub struct Contents {
    preamble: Preamble,
    loads: Receiver<Option<Load>>,
    shared: Arc<Shared>,
    main: Waker,
}

impl Contents {
    /// Tells whether the snapshot must not wait: the copies of writers pile up, or it is cancelled.
    pub fn pressure(&self) -> impl Fn() -> bool + use<> {
        let shared = self.shared.clone();
        move || {
            shared.queued.load(Relaxed) > 2 * Snapshot::WALK_LIMIT
                || shared.is_cancelled.load(Relaxed)
        }
    }

    pub fn write_rdb(self, out: impl Write) -> io::Result<()> {
        let Preamble { options, aux, libraries, sizes, access, .. } = &self.preamble;
        let mut writer = rdb::Writer::new(out, *options);
        aux.iter().try_for_each(|(name, value)| writer.aux(name.as_bytes(), value.as_bytes()))?;
        libraries.iter().try_for_each(|source| writer.function(source))?;
        let mut unannounced: Vec<_> = sizes.iter().copied().map(Some).collect();
        self.for_each(|database, entry| {
            if let Some(database) = database {
                writer.select(database)?;
                if let Some((keys, with_deadline)) = unannounced[database].take() {
                    writer.sizes(keys, with_deadline)?;
                }
            }
            writer.entry(entry, access.usage(entry.access()))
        })?;
        writer.finish().map(drop)
    }

    pub fn write_commands(self, out: impl Write) -> io::Result<()> {
        let mut writer = CommandWriter::new(out);
        for source in &self.preamble.libraries {
            writer.command([b"FUNCTION", b"LOAD", source])?;
        }
        self.for_each(|database, entry| {
            if let Some(database) = database {
                writer.command([b"SELECT", database.to_string().as_bytes()])?;
            }
            writer.entry(entry)
        })?;
        writer.flush()
    }

    /// `write` is given a key's database if that is not the one before.
    fn for_each(
        &self,
        mut write: impl FnMut(Option<usize>, Entry<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let cancelled = || io::Error::new(io::ErrorKind::Interrupted, "it was cancelled");
        let go_on =
            || if self.shared.is_cancelled.load(Relaxed) { Err(cancelled()) } else { Ok(()) };
        let mut selected = None;
        while let Some(load) = self.loads.recv().map_err(|_| cancelled())? {
            for (database, entry) in load.entries() {
                go_on()?;
                write((selected.replace(database) != Some(database)).then_some(database), entry)?;
                if !self.preamble.delay_per_key.is_zero() {
                    std::thread::sleep(self.preamble.delay_per_key);
                }
            }
            self.shared.keys_written.fetch_add(load.parcel.len(), Relaxed);
            self.shared.queued.fetch_sub(load.cost, Relaxed);
            self.main.wake();
        }
        go_on()
    }
}

//! Takes in what the loader thread reads. Clients get `-LOADING` meanwhile.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use tracing::{info, warn};

use crate::engine::{AofState, Engine, Host, Stats, Ticks};
use crate::mail::{ClientKey, Peer};
use crate::persistence::dataset::Dataset;
use crate::persistence::loader::{Loaded, Plan};
use crate::process::logging::user_data;
use crate::scripting::Policy;

/// How long commands are replayed between two turns to the clients.
const SLICE: Duration = Duration::from_millis(2);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// Commands that fail in replay are named in the log, up to this many.
const MOST_WARNINGS: usize = 20;

/// How far a load has come, for INFO.
#[derive(Clone)]
pub struct LoadProgress {
    pub started: Duration,
    pub total_bytes: u64,
    pub bytes: Arc<AtomicU64>,
}

/// What the last load brought.
#[derive(Clone, Copy, Default)]
pub struct LoadCounts {
    pub keys: usize,
    pub expired: usize,
}

pub(in crate::engine) struct Loading {
    inbox: Receiver<Loaded>,
    source: Option<String>,
    replayer: ClientKey,
    pub progress: LoadProgress,
    next_report: Ticks,
    failures: usize,
    is_at_start: bool,
    /// Whether the last slice ended with more to do.
    pub is_behind: bool,
}

impl Engine {
    /// Starts the load with which the server begins. A small one is finished here, so that no
    /// client sees it.
    pub fn load_at_start(&mut self, host: &mut dyn Host) -> io::Result<()> {
        if let Some(primary) = self.executor.config.replicaof.clone() {
            self.become_replica(primary);
        }
        let log = self.executor.config.appendonly.then(|| self.start_log(host)).transpose()?;
        let folder = log.as_ref().map(|_| &self.storage.aof);
        let plan = Plan::new(self.storage.dump(&self.executor.config), folder, log)?;
        let is_small =
            plan.total_bytes <= self.executor.config.loading_process_events_interval_bytes.into();
        self.begin_loading(plan, true, host)?;
        if is_small { self.finish_loading(host) } else { Ok(()) }
    }

    /// Replaces the data with the dump's or the AOF's, and answers nobody meanwhile.
    pub fn reload(&mut self, from_aof: bool, host: &mut dyn Host) -> io::Result<()> {
        if from_aof && (!self.flush_log() || self.appending.state == AofState::Starting) {
            return Err(io::Error::other("it does not hold all writes yet"));
        }
        self.pump_stream();
        let folder = from_aof.then_some(&self.storage.aof);
        let plan = Plan::new(self.storage.dump(&self.executor.config), folder, None)?;
        if plan.describe().is_none() || folder.is_some_and(|it| !it.holds_aof().unwrap_or(false)) {
            return Err(io::Error::other("there is no such file"));
        }
        let stats = std::mem::replace(&mut self.executor.stats, Stats::new(self.registry));
        let outcome = self.begin_loading(plan, false, host).and_then(|()| {
            if from_aof {
                self.install(Dataset::empty(self.executor.keyspace.databases().len()))?;
            }
            self.finish_loading(host)
        });
        self.executor.stats = stats;
        outcome
    }

    fn begin_loading(&mut self, plan: Plan, is_at_start: bool, host: &dyn Host) -> io::Result<()> {
        let (source, total_bytes) = (plan.describe(), plan.total_bytes);
        source.iter().for_each(|source| info!("Loading {source}, {total_bytes} bytes"));
        self.executor.begin(0);
        let (config, access) = (&self.executor.config, self.executor.keyspace.access);
        let (inbox, bytes) = plan.start(config, access, self.registry, &host.shared().waker)?;
        let replayer = self.add_replayer(Peer::Unix);
        self.clients.unlist(replayer);
        let clock = &self.executor.clock;
        self.loading = Some(Loading {
            inbox,
            source,
            replayer,
            progress: LoadProgress { started: clock.since_epoch(), total_bytes, bytes },
            next_report: clock.ticks() + clock.ticks_in(REPORT_INTERVAL),
            failures: 0,
            is_at_start,
            is_behind: false,
        });
        self.update_modes();
        Ok(())
    }

    pub fn load_progress(&self) -> Option<&LoadProgress> {
        self.loading.as_ref().map(|loading| &loading.progress)
    }

    fn finish_loading(&mut self, host: &mut dyn Host) -> io::Result<()> {
        while let Some(loading) = &self.loading {
            let loaded = loading.inbox.recv().map_err(io::Error::other)?;
            self.take_in(loaded, host)?;
        }
        Ok(())
    }

    pub(in crate::engine) fn step_loading(&mut self, host: &mut dyn Host) -> io::Result<()> {
        let end = self.executor.clock.ticks() + self.executor.clock.ticks_in(SLICE);
        while let Some(loading) = &mut self.loading {
            let clock = &self.executor.clock;
            if clock.ticks() >= loading.next_report {
                loading.next_report = clock.ticks() + clock.ticks_in(REPORT_INTERVAL);
                let LoadProgress { bytes, total_bytes, .. } = &loading.progress;
                info!("Loaded {}%", bytes.load(Relaxed) * 100 / total_bytes.max(&1));
            }
            loading.is_behind = clock.ticks() >= end;
            match (!loading.is_behind).then(|| loading.inbox.try_recv()) {
                Some(Ok(loaded)) => self.take_in(loaded, host)?,
                _ => break,
            }
        }
        Ok(())
    }

    /// An error ends the load.
    fn take_in(&mut self, loaded: Loaded, host: &mut dyn Host) -> io::Result<()> {
        let Loading { replayer, mut failures, is_at_start, .. } =
            *self.loading.as_ref().expect("a load");
        match loaded {
            Loaded::Dataset(dataset) => {
                self.install(dataset).inspect_err(|_| self.end_loading(false))?
            }
            Loaded::NextFile => self.clients[replayer].database = 0,
            Loaded::Commands(work) => {
                // Commands for a database that is not there would land in another.
                let fits = self.replay(replayer, &work, host, |args, error| {
                    failures += 1;
                    if failures <= MOST_WARNINGS {
                        let (name, error) = (args.command().name, user_data(error));
                        warn!("The AOF's command '{name}' fails: {error}");
                    }
                    args.command().name != "select"
                });
                self.loading.iter_mut().for_each(|loading| loading.failures = failures);
                if !fits {
                    self.end_loading(false);
                    return Err(io::Error::other(
                        "the AOF has more databases than `databases` allows",
                    ));
                }
            }
            Loaded::Done(outcome) => {
                if let (true, Ok(Some(position))) = (is_at_start, &outcome) {
                    self.resume_history(*position);
                }
                self.end_loading(outcome.is_ok());
                outcome?;
                self.match_slots_to_keys();
                self.follow_appendonly(host)?;
            }
        }
        Ok(())
    }

    /// Puts a loaded dataset in the place of all data, or changes nothing.
    pub(in crate::engine) fn install(&mut self, dataset: Dataset) -> io::Result<()> {
        self.replace_libraries(&dataset.libraries)?;
        self.executor.keyspace.replace_all(dataset.databases);
        self.announce_changes(None);
        Ok(())
    }

    fn end_loading(&mut self, is_whole: bool) {
        let Loading { source, replayer, progress, .. } = self.loading.take().expect("a load");
        self.forget(replayer);
        if is_whole {
            self.saving.saved_changes = self.executor.keyspace.changes();
            self.executor.keyspace.was_emptied = false;
            self.executor.stats.commands.fill(Default::default());
        }
        self.update_modes();
        // Expired keys go the ordinary way, so that the AOF and replicas hear of it.
        self.executor.clock.advance();
        let (keyspace, clock) = (&mut self.executor.keyspace, &self.executor.clock);
        let (before, counts) = (keyspace.key_count(), keyspace.counts);
        keyspace.set_time(clock.now());
        while keyspace.tidy() {}
        keyspace.counts = counts;
        self.last_load =
            LoadCounts { keys: keyspace.key_count(), expired: before - keyspace.key_count() };
        if let Some(source) = source.filter(|_| is_whole) {
            let seconds = clock.since_epoch().saturating_sub(progress.started).as_secs_f64();
            info!("Loaded {} keys from {source} in {seconds:.3} seconds", keyspace.key_count());
        }
        self.announce_changes(None);
    }
}

impl Engine {
    pub(in crate::engine) fn library_sources(&self) -> Vec<Vec<u8>> {
        self.scripting.libraries.sources().map(|source| source.to_vec()).collect()
    }

    fn replace_libraries(&mut self, sources: &[Vec<u8>]) -> io::Result<()> {
        let loaded =
            self.scripting.load_libraries(sources, Policy::Flush, None, &self.executor.config);
        loaded.map_err(|error| io::Error::other(String::from_utf8_lossy(error.text())))
    }
}

//! Stopping without losing a write.

use std::time::Duration;

use tracing::{info, warn};

use super::appending::AofState;
use super::saving::Purposes;
use crate::engine::waiting::pause::Hold;
use crate::engine::{Engine, Host};

/// The options of SHUTDOWN.
#[derive(Clone, Copy, Default)]
pub struct Shutdown {
    /// `None` saves if there are `save` rules.
    pub save: Option<bool>,
    pub now: bool,
    pub force: bool,
}

impl Shutdown {
    /// From `shutdown-on-sigint` or `shutdown-on-sigterm`.
    pub fn from_words(words: &[String]) -> Self {
        let has = |option| words.iter().any(|word| word == option);
        let save = (has("save") || has("nosave")).then(|| has("save"));
        Self { save, now: has("now"), force: has("force") }
    }
}

/// A shutdown that waits for replicas to catch up.
pub(in crate::engine) struct Draining {
    options: Shutdown,
    /// On the clock's uptime.
    deadline: Duration,
}

impl Engine {
    /// Stops now, or once the replicas have every write. If that would lose data, the server goes
    /// on, and is then neither stopping nor draining.
    pub fn shut_down(&mut self, options: Shutdown, host: &dyn Host) {
        let patience = Duration::from_secs(self.executor.config.shutdown_timeout.into());
        if options.now || patience.is_zero() || self.busy.is_some() || self.lagging_replicas() == 0
        {
            return self.stop_now(options, host);
        }
        let deadline = self
            .draining
            .as_ref()
            .map_or(self.executor.clock.uptime() + patience, |it| it.deadline);
        if self.draining.replace(Draining { options, deadline }).is_none() {
            info!("Waiting for {} replicas before shutting down", self.lagging_replicas());
            self.hold_writes_for_replicas(Hold::SHUTDOWN);
        }
    }

    fn lagging_replicas(&self) -> usize {
        let replicas = self.replication.replicas.iter();
        replicas
            .filter(|it| {
                !it.is_plain && !it.introduction.wants_only_snapshot && !self.has_caught_up(it)
            })
            .count()
    }

    pub(in crate::engine) fn tend_shutdown(&mut self, host: &dyn Host) {
        if let Some(&Draining { options, deadline }) = self.draining.as_ref()
            && (self.lagging_replicas() == 0 || self.executor.clock.uptime() >= deadline)
        {
            self.stop_now(options, host);
        }
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_some()
    }

    /// Returns whether a shutdown was waiting.
    pub fn abort_shutdown(&mut self) -> bool {
        self.hold_writes(Hold::SHUTDOWN, false);
        self.conditions.recheck();
        self.draining.take().is_some()
    }

    fn stop_now(&mut self, options: Shutdown, host: &dyn Host) {
        if let count @ 1.. = self.lagging_replicas() {
            warn!("{count} replicas have not acknowledged every write");
        }
        self.stopping = self.loading.is_some() || self.finish_files(options, host) || options.force;
        if !self.stopping {
            warn!(
                "Not shutting down, as data would be lost. SHUTDOWN NOSAVE or FORCE stops anyway"
            );
            self.abort_shutdown();
        }
    }

    fn finish_files(&mut self, options: Shutdown, host: &dyn Host) -> bool {
        let is_logged = self.flush_log() && self.appending.state != AofState::Starting;
        let writes_files = options.save != Some(false) && !self.is_emptied();
        let is_logged = is_logged
            || (writes_files && self.snapshot_now(Purposes::REWRITE, host) && self.flush_log());
        if is_logged
            && !self.step_has_effects()
            && let Some(position) = self.stream_position()
        {
            self.executor.keyspace.effects.add_remark(&position.remark());
            self.flush_log();
        }
        let saves = writes_files && options.save.unwrap_or(!self.executor.config.save.is_empty());
        let is_saved = !saves || self.snapshot_now(Purposes::SAVE, host);
        let may_stop = !writes_files || (is_logged && is_saved);
        if may_stop {
            self.end_snapshots(host);
        }
        may_stop
    }

    /// Lets a running snapshot remove its unfinished file.
    fn end_snapshots(&mut self, host: &dyn Host) {
        self.snapshot_now(Purposes::empty(), host);
    }

    /// Stops at once, and leaves the files alone.
    pub(in crate::engine) fn fail(&mut self, cause: std::io::Error) {
        (self.stopping, self.failure) = (true, Some(cause));
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }
}

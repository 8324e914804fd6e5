//! When saves and rewrites are due, and when the disk's state stops writes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::appending::AofState;
use super::saving::{Purposes, Tally};
use crate::command::Error;
use crate::engine::Engine;

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// A rewrite that only saves space is retried ever more rarely, but one that writes wait for is not.
const LAST_URGENT_RETRY: Duration = Duration::from_secs(4);
const LAST_RETRY: Duration = Duration::from_secs(1024);

impl Engine {
    /// Call this a few times a second.
    pub(in crate::engine) fn schedule_snapshots(&mut self) {
        if self.saving.running().is_some() || self.lacks_data() {
            return;
        }
        let (config, clock, saving) = (&self.executor.config, &self.executor.clock, &self.saving);
        let may_try = |tally: &Tally, longest: Duration| {
            let pause =
                tally.failures_in_a_row.checked_sub(1).map(|n| FIRST_RETRY * (1 << n.min(10)));
            let ended = tally.last_start + tally.last_duration.unwrap_or_default();
            pause.is_none_or(|pause| clock.uptime() >= ended + pause.min(longest))
        };

        let (changes, age) =
            (self.unsaved_changes(), clock.since_epoch().saturating_sub(saving.saved_at));
        let has_failed = saving.saves.failures_in_a_row > 0;
        let mut rules = config.save.iter();
        let is_due =
            rules.any(|it| has_failed || (changes >= it.changes && age.as_secs() >= it.seconds));
        let saves = is_due && may_try(&saving.saves, LAST_URGENT_RETRY);

        let rewrites = match (self.appending.state, self.appending.progress()) {
            (AofState::On, Some(progress)) if self.appending.is_whole() => {
                let (size, base) = (progress.size.load(Relaxed), progress.base_size.load(Relaxed));
                let (growth, enough) = (
                    size.saturating_sub(base) * 100 / base.max(1),
                    config.auto_aof_rewrite_percentage,
                );
                enough > 0
                    && growth >= enough.into()
                    && size > config.auto_aof_rewrite_min_size
                    && may_try(&saving.rewrites, LAST_RETRY)
            }
            (AofState::Off, _) => false,
            _ => may_try(&saving.rewrites, LAST_URGENT_RETRY),
        };
        self.saving.wanted |= if saves { Purposes::SAVE } else { Purposes::empty() };
        self.saving.wanted |= if rewrites { Purposes::REWRITE } else { Purposes::empty() };
    }

    /// A dump from before FLUSHALL would bring the data back after a crash.
    pub(in crate::engine) fn save_after_flush(&mut self) {
        if !self.executor.config.save.is_empty() && self.loading.is_none() {
            self.saving.wanted |= Purposes::QUIET_SAVE;
        }
    }

    pub fn unsaved_changes(&self) -> u64 {
        self.executor.keyspace.changes() - self.saving.saved_changes
    }

    #[inline]
    pub(in crate::engine) fn disk_stops_writes(&self) -> bool {
        let config = &self.executor.config;
        self.appending.failure.is_some()
            || (self.saving.saves.failures_in_a_row > 0
                && config.stop_writes_on_bgsave_error
                && !config.save.is_empty())
    }

    /// The error for a write while the disk is failing.
    pub fn disk_refusal(&self) -> Option<Error> {
        self.disk_stops_writes().then(|| match &self.appending.failure {
            Some(cause) => format!("MISCONF Errors writing to the AOF file: {cause}").into(),
            None => Error::new(
                "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to \
                 persist to disk. Commands that may modify the data set are disabled, because this \
                 instance is configured to report errors during writes if RDB snapshotting fails \
                 (stop-writes-on-bgsave-error option). Please check the Redis logs for details \
                 about the RDB error.",
            ),
        })
    }
}

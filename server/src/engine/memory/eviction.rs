//! Keeps the data within `maxmemory`, between steps.
//!
//! A command is preceded by the evictions that the one before made necessary. An excess that takes
//! too long for that, as after lowering the limit, is *tolerated* while slices work it off. Writers
//! then pay only for what they add, and wait their turn if they add faster than keys can go.

use std::time::Duration;

use crate::command::{Args, Flags};
use crate::engine::{Engine, Executor, Ticks};
use crate::mail::ClientKey;

/// Each time this much has been evicted, the holes that it left are dealt with.
const COMPACTION_INTERVAL: usize = 32 << 10;
const BACKGROUND_STEP: Duration = Duration::from_micros(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::engine) enum Room {
    Enough,
    /// Other clients must have a turn first.
    Pending,
    Exhausted,
}

#[derive(Default)]
pub struct Eviction {
    /// How long a command may spend evicting.
    patience: Ticks,
    tolerated: usize,
    pub(in crate::engine) evicted_bytes: usize,
    /// Evicted bytes whose holes have not been dealt with, weighted by how pressing that is.
    debt: usize,
    exceeded_since: Option<Ticks>,
    exceeded_before: Ticks,
}

impl Executor {
    pub(in crate::engine) fn configure_eviction(&mut self) {
        let micros = match self.config.maxmemory_eviction_tenacity {
            tenacity @ ..=10 => 50.0 * f64::from(tenacity),
            tenacity @ ..100 => 500.0 * 1.15f64.powi(tenacity as i32 - 10),
            _ => f64::INFINITY,
        };
        let patience = Duration::try_from_secs_f64(micros / 1e6).unwrap_or(Duration::MAX);
        (self.eviction.patience, self.eviction.tolerated) = (self.clock.ticks_in(patience), 0);
        self.keyspace.configure_eviction(&self.config);
    }

    /// For a command with these flags that finds the keyspace's footprint above `room`.
    #[inline(never)]
    pub(in crate::engine) fn make_room(&mut self, room: usize, flags: Flags) -> Room {
        if self.eviction.tolerated > 0 && !self.keyspace.has_evictable_keys() {
            self.eviction.tolerated = 0;
        }
        let (adds_data, tolerated) =
            (flags.intersects(Flags::DENYOOM | Flags::RUNS_SCRIPT), self.eviction.tolerated);
        if !self.keyspace.may_evict || (tolerated > 0 && !adds_data) {
            return Room::Enough;
        }
        match self.evict_down_to(room + tolerated, self.eviction.patience, self.defrag.effort()) {
            Room::Pending if tolerated == 0 => {
                self.eviction.tolerated = self.keyspace.footprint() - room;
                Room::Enough
            }
            outcome if adds_data => outcome,
            _ => Room::Enough,
        }
    }

    /// `effort` multiplies the work on holes that goes with each eviction.
    fn evict_down_to(&mut self, goal: usize, patience: Ticks, effort: usize) -> Room {
        let (end, mut has_begun) = (self.clock.ticks() + patience, false);
        self.keyspace.set_time(self.clock.now());
        while self.keyspace.footprint() > goal {
            let owes_compaction = self.eviction.debt >= COMPACTION_INTERVAL;
            if owes_compaction || !self.keyspace.has_victims() {
                if !self.keyspace.has_evictable_keys() {
                    return Room::Exhausted;
                }
                self.clock.advance();
                if std::mem::replace(&mut has_begun, true) && self.clock.ticks() >= end {
                    return Room::Pending;
                }
                if owes_compaction {
                    self.eviction.debt -= COMPACTION_INTERVAL;
                    self.compact_after_evicting();
                    continue;
                }
                self.keyspace.choose_victims();
            }
            let before = self.keyspace.footprint();
            self.keyspace.evict_next();
            let freed = before.saturating_sub(self.keyspace.footprint());
            self.eviction.evicted_bytes += freed;
            self.eviction.debt += freed.min(COMPACTION_INTERVAL) * effort;
        }
        // One victim takes less time than reading the clock is worth.
        if has_begun {
            self.clock.advance();
        }
        Room::Enough
    }
}

impl Engine {
    /// Whether commands that add data are refused: the limit is passed, and no key may go.
    #[inline]
    pub fn is_out_of_memory(&self) -> bool {
        self.is_over_limit() && !self.executor.keyspace.has_evictable_keys()
    }

    #[inline]
    fn is_over_limit(&self) -> bool {
        let keyspace = &self.executor.keyspace;
        keyspace.footprint() > self.room_for_data() && keyspace.may_evict && self.busy.is_none()
    }

    /// Returns false if the request has to wait for more evictions.
    #[inline]
    pub(in crate::engine) fn make_room_for(&mut self, key: ClientKey, args: Args<'_>) -> bool {
        if !self.is_over_limit() {
            return true;
        }
        let flags = match crate::engine::checks::check_form(args) {
            Ok(()) => args.command().flags | self.effective_flags(key, args),
            Err(_) => Flags::empty(),
        };
        let room = self.executor.make_room(self.room_for_data(), flags);
        self.announce_changes(None);
        self.clients.post(key, &mut self.outboxes);
        room != Room::Pending
    }

    /// A snapshot that is behind would have to keep each evicted key.
    #[inline]
    pub(in crate::engine) fn should_evict(&self) -> bool {
        self.is_over_limit()
            && self.saving.parked.is_none()
            && self.executor.keyspace.has_evictable_keys()
    }

    /// Returns whether there was anything to do.
    pub(in crate::engine) fn step_eviction(&mut self) -> bool {
        let should_evict = self.should_evict();
        if should_evict {
            let patience = self.executor.clock.ticks_in(BACKGROUND_STEP);
            self.executor.evict_down_to(self.room_for_data(), patience, 1);
            self.announce_changes(None);
        }
        should_evict
    }

    /// Called once in each turn, after the background's slice.
    pub(in crate::engine) fn note_excess(&mut self) {
        let excess = self.executor.keyspace.footprint().saturating_sub(self.room_for_data());
        let (eviction, now) = (&mut self.executor.eviction, self.executor.clock.ticks());
        eviction.tolerated = eviction.tolerated.min(excess);
        if excess > 0 {
            eviction.exceeded_since.get_or_insert(now);
        } else if let Some(since) = eviction.exceeded_since.take() {
            eviction.exceeded_before += now - since;
        }
    }

    /// The time spent above the limit: in all, and since that last began.
    pub fn time_over_limit(&self) -> (Duration, Duration) {
        let Executor { eviction, clock, .. } = &self.executor;
        let current = eviction.exceeded_since.map_or(0, |since| clock.ticks() - since);
        (clock.duration_of(eviction.exceeded_before + current), clock.duration_of(current))
    }

    pub(in crate::engine) fn update_may_evict(&mut self) {
        let is_left_to_primary =
            self.replication.is_replica() && self.executor.config.replica_ignore_maxmemory;
        self.executor.keyspace.may_evict =
            self.pause.is_none() && self.loading.is_none() && !is_left_to_primary;
    }

    /// Has the directives about memory take effect.
    pub fn configure_memory(&mut self) {
        self.update_may_evict();
        self.executor.configure_eviction();
        self.executor.defrag.reconsider();
        self.client_limit.reconsider();
    }

    pub fn reset_memory_counts(&mut self) {
        (self.executor.eviction.exceeded_before, self.executor.eviction.exceeded_since) = (0, None);
        self.executor.defrag.counts = Default::default();
    }
}

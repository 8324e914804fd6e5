//! The databases, behind the one path that every read and write takes.
//!
//! Handlers never hold a database. They read through methods that apply expiry and count hits,
//! and write through [`Keyspace::write`], which owns every side effect of a change.

mod apart;
mod capture;
mod change;
mod compaction;
mod eviction;
mod expiry;
mod journal;
mod listing;
mod marking;
mod prefetch;
mod unlogged;
mod waiters;
mod watches;

use capture::Capture;
pub use change::{Change, Class};
pub(super) use compaction::Relocation;
use eviction::Victims;
use journal::Journal;
pub use journal::Subkeys;
pub(super) use journal::{Happening, Record};
use listing::Listings;
pub use listing::{Filter, Listing};
use store::{Database, Entry, Extent, Found, Garbage, Key, Kind, Millis, Slot};
use unlogged::Unlogged;
pub(super) use waiters::Ticket;
use waiters::Waiters;
pub(super) use watches::Version;
use watches::Watches;

use super::Effects;
use crate::command::{Error, Outcome};
use crate::recency::AccessClock;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_members: u64,
    pub evicted_keys: u64,
    /// Operations that a cluster would have refused.
    pub unfit_for_cluster: u64,
}

pub struct Keyspace {
    databases: Vec<Database>,
    selected: usize,
    now: Millis,
    /// What deadlines are compared with: the time, or zero in replay, where nothing expires.
    expiry_time: Millis,
    is_replaying: bool,
    pub access: AccessClock,
    /// Whether a lookup in this step has reclaimed fields of a large hash.
    has_reclaimed: bool,
    footprint: usize,
    writes: u64,
    changes: u64,
    /// Whether a use of a key is recorded in it, and whether that only means storing the time.
    marks_use: bool,
    stamps_use: bool,
    bits_before_write: u32,
    /// Whether `maxmemory` applies. While it does not, no key is evicted and no write refused.
    pub(super) may_evict: bool,
    victims: Victims,
    rng: fastrand::Rng,
    last_compacted: usize,
    /// Whether expired keys are only hidden from readers, so that the data stays still.
    pub(super) keeps_expired: bool,
    pub is_of_replica: bool,
    /// Whether expired keys are looked for, or only met.
    pub sweeps: bool,
    pub counts: Counts,
    pub watches: Watches,
    pub(super) journal: Journal,
    pub effects: Effects,
    pub(super) unlogged: Unlogged,
    capture: Option<Box<Capture>>,
    /// Set by FLUSHALL, until the engine has seen it.
    pub(super) was_emptied: bool,
    pub(super) waiters: Waiters,
    listings: Listings,
    garbage: Vec<Garbage>,
    /// For another thread to turn into huge pages, or back.
    pub changed_extents: Vec<Extent>,
    next_tidied: usize,
    round_began: Millis,
}

impl Keyspace {
    pub(super) fn new(databases: usize) -> Self {
        let databases: Vec<_> = (0..databases).map(|_| Database::default()).collect();
        Self {
            footprint: databases.iter().map(Database::footprint).sum(),
            databases,
            selected: 0,
            now: 0,
            expiry_time: 0,
            is_replaying: false,
            access: AccessClock::default(),
            has_reclaimed: false,
            writes: 0,
            changes: 0,
            marks_use: true,
            stamps_use: true,
            bits_before_write: 0,
            may_evict: true,
            victims: Victims::default(),
            rng: fastrand::Rng::new(),
            last_compacted: 0,
            keeps_expired: false,
            is_of_replica: false,
            sweeps: true,
            counts: Counts::default(),
            watches: Watches::default(),
            journal: Journal::default(),
            effects: Effects::default(),
            unlogged: Unlogged::default(),
            capture: None,
            was_emptied: false,
            waiters: Waiters::default(),
            listings: Listings::default(),
            garbage: Vec::new(),
            changed_extents: Vec::new(),
            next_tidied: 0,
            round_began: Millis::MAX,
        }
    }

    /// Starts a step, during which no key vanishes of its own accord between two lookups.
    #[inline]
    pub(super) fn set_time(&mut self, now: Millis) {
        self.has_reclaimed = false;
        if now != self.now {
            self.now = now;
            self.access.set_time(now);
            self.set_replaying(self.is_replaying);
        }
    }

    #[inline]
    pub(super) fn set_replaying(&mut self, is_replaying: bool) {
        self.is_replaying = is_replaying;
        self.expiry_time = if is_replaying { 0 } else { self.now };
    }

    /// Whether the command has already happened, here or on a primary, so that no limit applies.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.is_replaying
    }

    #[inline]
    pub fn expiry_time(&self) -> Millis {
        self.expiry_time
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    #[inline]
    pub(super) fn select(&mut self, database: usize) {
        self.selected = database;
    }

    pub fn selected(&self) -> usize {
        self.selected
    }

    /// Checks a database number that a client gave.
    pub fn database_number(&self, number: i64) -> Outcome<usize> {
        let number = usize::try_from(number).ok().filter(|&number| number < self.databases.len());
        number.ok_or(Error::NO_SUCH_DATABASE)
    }

    /// Runs `work` with another database selected.
    pub fn in_database<T>(&mut self, database: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let selected = std::mem::replace(&mut self.selected, database);
        let result = work(self);
        self.selected = selected;
        result
    }

    /// For counts and sizes. Their keys may have expired.
    pub fn databases(&self) -> &[Database] {
        &self.databases
    }

    #[inline]
    pub fn database(&self) -> &Database {
        &self.databases[self.selected]
    }

    /// The keys of all databases.
    pub fn key_count(&self) -> usize {
        self.databases.iter().map(Database::len).sum()
    }

    /// The bytes of all keys, values and tables.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.footprint
    }

    /// Rises whenever a command changes a key or a database.
    #[inline]
    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// The changes that commands have made, as the `save` rules count them.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Counts a change of stored data that is not a key, such as a function library.
    pub fn count_other_change(&mut self) {
        self.changes += 1;
        self.unlogged.note_write_of_all();
    }

    /// Has the reply wait until every change of such data is logged.
    #[inline]
    pub fn note_other_read(&mut self) {
        // A write of all is a write of any one key.
        self.unlogged.note_read(0);
    }

    /// Looks a key up for its value: counts a hit or a miss, and marks it as used.
    #[inline(always)]
    pub fn read(&mut self, key: Key<'_>) -> Option<Entry<'_>> {
        let found = self.find_counted(key)?;
        Some(self.mark_read(found))
    }

    /// Marks a key as used, even for a client that asked not to. Returns whether it exists.
    pub fn touch(&mut self, key: Key<'_>) -> bool {
        let found = self.find_counted(key);
        found.map(|found| self.mark_unusually(found, true, false)).is_some()
    }

    /// Reads several keys, to hold them at the same time.
    pub fn read_all<'k>(
        &mut self,
        keys: impl Iterator<Item = Key<'k>> + Clone,
    ) -> Vec<Option<Entry<'_>>> {
        self.for_each(keys.clone(), |keyspace, _, key| _ = keyspace.read(key));
        keys.map(|key| self.view(key)).collect()
    }

    /// Looks a key up for its type or deadline: counts a hit or a miss, and leaves it unmarked.
    #[inline]
    pub fn inspect(&mut self, key: Key<'_>) -> Option<Entry<'_>> {
        self.find_counted(key).map(|found| self.database().entry(found))
    }

    /// Looks a key up on the way to a write, without counting or marking it.
    #[inline]
    pub fn peek(&mut self, key: Key<'_>) -> Option<Entry<'_>> {
        self.find_live(key).map(|found| self.database().entry(found))
    }

    /// Looks again at a key that one of the methods above has looked up.
    #[inline]
    pub fn view(&self, key: Key<'_>) -> Option<Entry<'_>> {
        self.database().get(key).filter(|entry| !self.is_expired(*entry))
    }

    /// Whether a key is there, without any other effect. It is for the first database, and for
    /// routing, which counts an expired key as there until it is removed.
    pub(super) fn holds(&mut self, key: Key<'_>) -> bool {
        self.unlogged.note_read(key.hash);
        self.databases[0].find(key).is_some()
    }

    /// Counts a hit or a miss for a write that also returns the old value.
    #[inline]
    pub fn count_read(&mut self, hit: bool) {
        *if hit { &mut self.counts.hits } else { &mut self.counts.misses } += 1;
    }

    #[inline(always)]
    fn find_counted(&mut self, key: Key<'_>) -> Option<Found> {
        let found = self.find_live(key);
        self.count_read(found.is_some());
        if found.is_none() && self.journal.wants_misses {
            self.journal.record(self.selected, key.bytes, Happening::Missed);
        }
        found
    }

    /// Lets `edit` change a key, present or not, and applies the side effects of what it reports.
    /// `edit` must check everything before it changes anything. Returns whether it made a change.
    #[inline(always)]
    pub fn write(
        &mut self,
        key: Key<'_>,
        edit: impl FnOnce(&mut Slot<'_>) -> Outcome<Change>,
    ) -> Outcome<bool> {
        let found = self.find_for_write(key);
        self.write_found(key, found, edit)
    }

    #[inline(always)]
    fn write_found(
        &mut self,
        key: Key<'_>,
        found: Option<Found>,
        edit: impl FnOnce(&mut Slot<'_>) -> Outcome<Change>,
    ) -> Outcome<bool> {
        let access = self.mark_written(found);
        let outcome = self.edit_as(key, found, access, edit);
        if let Ok(Some(count)) = outcome {
            self.unlogged.note_write(key.hash);
            (self.writes, self.changes) = (self.writes + 1, self.changes + u64::from(count));
        } else {
            self.unlogged.note_read(key.hash);
            self.unmark_written(key);
        }
        outcome.map(|count| count.is_some())
    }

    /// Removes a key; returns whether it was there.
    pub fn remove(&mut self, key: Key<'_>) -> bool {
        self.write(key, |slot| Ok(Change::DELETED.when(slot.remove()))) == Ok(true)
    }

    /// For a change that the server makes of its own accord.
    #[inline(always)]
    fn edit(
        &mut self,
        key: Key<'_>,
        found: Option<Found>,
        edit: impl FnOnce(&mut Slot<'_>) -> Outcome<Change>,
    ) -> Outcome<Option<u32>> {
        self.edit_as(key, found, self.access.fresh(), edit)
    }

    /// Every change to a single key passes through here, expiry included. A new value gets the
    /// bits `access`. Returns the change's count, if there was one.
    #[inline(always)]
    fn edit_as(
        &mut self,
        key: Key<'_>,
        found: Option<Found>,
        access: u32,
        edit: impl FnOnce(&mut Slot<'_>) -> Outcome<Change>,
    ) -> Outcome<Option<u32>> {
        let database = &mut self.databases[self.selected];
        if let Some((capture, found)) = self.capture.as_mut().zip(found) {
            capture.before_change(self.selected, database, found);
        }
        let (footprint, old) =
            (database.footprint(), found.map(|found| database.entry(found).kind()));
        let mut slot = database.slot(key, found, access);
        let outcome = edit(&mut slot);
        let new: Option<Kind> = slot.entry().map(|entry| entry.kind());
        drop(slot);
        self.footprint = self.footprint + database.footprint() - footprint;
        if !database.garbage().is_empty() {
            self.garbage.append(database.garbage());
        }

        debug_assert!(old == new || outcome.as_ref().is_ok_and(|change| change.happened()));
        let change = outcome?;
        if !change.happened() {
            return Ok(None);
        }
        if !self.waiters.is_empty() && (old != new || change.wakes()) {
            self.waiters.signal(self.selected, key.bytes);
        }
        if !self.watches.is_empty() && change.alters_value() {
            self.watches.touch(self.selected, key.bytes);
        }
        if self.journal.wants_changes {
            self.journal.record(self.selected, key.bytes, Happening::Changed(change, old, new));
        }
        if !self.listings.is_empty() {
            self.listings.follow(self.selected, database, key);
        }
        Ok(Some(change.count()))
    }

    /// Empties a database at once, whatever its size. Another thread frees it.
    pub fn flush(&mut self, number: usize) {
        self.replace(number, Database::default());
    }

    pub fn flush_all(&mut self) {
        (0..self.databases.len()).for_each(|number| self.flush(number));
        self.was_emptied = true;
    }

    pub(super) fn replace_all(&mut self, databases: Vec<Database>) {
        databases.into_iter().enumerate().for_each(|(number, new)| self.replace(number, new));
    }

    fn replace(&mut self, number: usize, new: Database) {
        let old = std::mem::replace(&mut self.databases[number], new);
        (self.writes, self.changes) = (self.writes + 1, self.changes + old.len() as u64);
        self.footprint = self.footprint + self.databases[number].footprint() - old.footprint();
        let both = [&old, &self.databases[number]];
        self.watches
            .touch_each(number, |key| both.iter().any(|it| it.find(Key::new(key)).is_some()));
        if self.journal.wants_changes {
            self.journal.record(number, b"", Happening::Flushed);
        }
        self.note_replaced(number);
        let unwanted = match &mut self.capture {
            Some(capture) => capture.keep_flushed(number, old),
            None => Some(old),
        };
        unwanted.into_iter().for_each(|old| self.discard(old));
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        (self.writes, self.changes) = (self.writes + 1, self.changes + 1);
        self.databases.swap(first, second);
        self.capture.iter_mut().for_each(|capture| capture.swap(first, second));
        for number in [first, second].into_iter().filter(|_| first != second) {
            let (databases, now) = (&self.databases, self.now);
            self.watches.touch_each(number, |key| {
                [first, second].iter().any(|&number| holds_live(&databases[number], key, now))
            });
            self.note_replaced(number);
        }
    }

    fn note_replaced(&mut self, database: usize) {
        self.unlogged.note_write_of_all();
        self.waiters.signal_all(database);
        self.listings.restart(database, &mut self.garbage);
    }

    #[inline]
    pub(super) fn has_ready_keys(&self) -> bool {
        self.waiters.has_ready()
    }

    /// Whether a change has to be passed on to waiters or listeners.
    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.has_ready_keys() || !self.journal.is_empty()
    }

    pub fn keys_with_waiters(&self) -> usize {
        self.waiters.keys()
    }

    /// Has another thread drop something large.
    pub fn discard(&mut self, garbage: impl Send + 'static) {
        self.garbage.push(Box::new(garbage));
    }

    pub(super) fn garbage(&mut self) -> impl Iterator<Item = Garbage> {
        self.garbage.drain(..)
    }
}

fn holds_live(database: &Database, key: &[u8], now: Millis) -> bool {
    database.get(Key::new(key)).is_some_and(|entry| !entry.is_expired(now))
}

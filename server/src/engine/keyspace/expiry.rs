//! Expiry: on lookup, and by a sweep that visits only keys that are due.

use store::{Entry, Found, Key, Millis};

use super::{Change, Class, Keyspace};

/// Keys expired in one step of the sweep.
const SWEEP_STEP: usize = 64;

impl Keyspace {
    #[inline]
    pub fn is_expired(&self, entry: Entry<'_>) -> bool {
        entry.is_expired(self.now)
    }

    /// Whether a deadline that a command gives means deletion now.
    #[inline]
    pub fn has_passed(&self, deadline: Millis) -> bool {
        deadline <= self.now
    }

    #[inline(always)]
    pub(super) fn find_live(&mut self, key: Key<'_>) -> Option<Found> {
        let found = self.database().find(key)?;
        if self.database().entry(found).is_due(self.now) {
            return self.expire(key, found);
        }
        Some(found)
    }

    /// Deals with a key that is due, and finds what is left of it.
    #[cold]
    fn expire(&mut self, key: Key<'_>, found: Found) -> Option<Found> {
        self.counts.expired_keys += 1;
        self.effects.record(self.selected, |effect| effect.bulks([b"DEL", key.bytes]));
        let _ = self.edit(key, Some(found), |slot| {
            slot.remove();
            Ok(Change::new(Class::Expired, "expired"))
        });
        None
    }

    /// Does a few microseconds of upkeep. Returns false when a round over all databases is done.
    pub(in crate::engine) fn tidy(&mut self) -> bool {
        const IDLE_DATABASES_PER_STEP: usize = 256;
        for _ in 0..IDLE_DATABASES_PER_STEP {
            self.selected = self.next_tidied;
            if self.sweep() || self.databases[self.selected].release_idle_page() {
                break;
            }
            self.next_tidied = (self.next_tidied + 1) % self.databases.len();
            if self.next_tidied == 0 {
                return false;
            }
        }
        true
    }

    /// Returns whether the selected database may have more that is due.
    fn sweep(&mut self) -> bool {
        let (mut names, mut ends) = (Vec::new(), Vec::new());
        let more = self.databases[self.selected].sweep(self.now, SWEEP_STEP, |name| {
            names.extend_from_slice(name);
            ends.push(names.len());
        });
        let mut start = 0;
        for end in ends {
            let key = Key::new(&names[std::mem::replace(&mut start, end)..end]);
            self.find_live(key);
            self.effects.end_step();
        }
        more
    }
}

//! The record of refusals behind ACL LOG.

use std::collections::VecDeque;

use store::Millis;

use super::Reason;

/// A refusal like one of the latest few, and soon after it, only adds to its count.
const GROUPED_ENTRIES: usize = 10;
const GROUPED_WITHIN: Millis = 60_000;

pub struct LogEntry {
    pub reason: Reason,
    pub context: &'static str,
    pub object: Vec<u8>,
    pub user_name: Vec<u8>,
    pub client: String,
    pub id: u64,
    pub count: u64,
    pub created: Millis,
    pub updated: Millis,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    pub entries: VecDeque<LogEntry>,
    /// Refusals of each [`Reason`], logged or not.
    pub totals: [u64; 5],
    next_id: u64,
}

impl Log {
    /// The log fills in the entry's id.
    pub fn record(&mut self, mut entry: LogEntry, limit: usize) {
        self.totals[entry.reason as usize] += 1;
        let is_alike = |old: &LogEntry| {
            (old.reason, old.context, &old.object, &old.user_name)
                == (entry.reason, entry.context, &entry.object, &entry.user_name)
                && old.updated.abs_diff(entry.updated) <= GROUPED_WITHIN
        };
        let alike = self.entries.iter().take(GROUPED_ENTRIES).position(is_alike);
        match alike.and_then(|position| self.entries.remove(position)) {
            Some(old) => {
                (entry.id, entry.count, entry.created) = (old.id, old.count + 1, old.created)
            }
            None => {
                entry.id = self.next_id;
                self.next_id += 1;
            }
        }
        self.entries.push_front(entry);
        self.entries.truncate(limit);
    }
}

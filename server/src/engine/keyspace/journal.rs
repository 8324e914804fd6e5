//! What happened to keys during a command, kept only while notifications or tracking want it.

use std::ops::Range;

use store::Kind;

use super::Change;

#[derive(Clone, Copy)]
pub enum Happening {
    /// With the key's type before and after.
    Changed(Change, Option<Kind>, Option<Kind>),
    Missed,
    Flushed,
}

#[derive(Default)]
pub struct Journal {
    pub wants_changes: bool,
    pub wants_misses: bool,
    names: Vec<u8>,
    records: Vec<(usize, Range<usize>, Happening)>,
}

impl Journal {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    #[cold]
    pub(super) fn record(&mut self, database: usize, key: &[u8], happening: Happening) {
        // A flush of several databases is one event.
        if let (Happening::Flushed, Some((.., Happening::Flushed))) =
            (happening, self.records.last())
        {
            return;
        }
        let start = self.names.len();
        self.names.extend_from_slice(key);
        self.records.push((database, start..self.names.len(), happening));
    }

    /// Passes on each record's database, key and happening, and forgets it.
    pub fn drain(&mut self, mut receive: impl FnMut(usize, &[u8], Happening)) {
        for (database, key, happening) in self.records.drain(..) {
            receive(database, &self.names[key], happening);
        }
        self.names.clear();
        self.names.shrink_to(crate::mail::RETAINED_BYTES);
    }
}

//! Records the use of a key in its access bits.

use store::{Entry, Found, Key};

use super::Keyspace;
use crate::recency::Order;

impl Keyspace {
    pub(in crate::engine) fn marks_use(&self) -> bool {
        self.marks_use
    }

    /// Whether a use of a key is recorded in it, which CLIENT NO-TOUCH turns off.
    #[inline]
    pub(in crate::engine) fn set_marks_use(&mut self, marks_use: bool) {
        self.marks_use = marks_use;
        self.stamps_use = marks_use
            && !matches!(
                self.access.order,
                Order::LeastFrequentlyUsed | Order::LeastRecentlyModified
            );
    }

    #[inline(always)]
    pub(super) fn mark_read(&mut self, found: Found) -> Entry<'_> {
        if self.stamps_use {
            let database = &mut self.databases[self.selected];
            database.touch(found, self.access.seconds());
            return database.entry(found);
        }
        self.mark_unusually(found, self.marks_use, false);
        self.database().entry(found)
    }

    /// Returns the bits that a new value of the key gets.
    #[inline(always)]
    pub(super) fn mark_written(&mut self, found: Option<Found>) -> u32 {
        let Some(found) = found else { return self.access.fresh() };
        if !self.stamps_use {
            return self.mark_unusually(found, self.marks_use, true);
        }
        self.databases[self.selected].touch(found, self.access.seconds());
        self.access.seconds()
    }

    #[inline(always)]
    pub(super) fn mark_unusually(&mut self, found: Found, is_use: bool, is_write: bool) -> u32 {
        let bits = self.next_bits(self.database().entry(found).access(), is_use, is_write);
        self.databases[self.selected].touch(found, bits);
        bits
    }

    /// Apart, and without `found`, so that the usual lookup keeps that in registers.
    #[cold]
    #[inline(never)]
    fn next_bits(&mut self, bits: u32, is_use: bool, is_write: bool) -> u32 {
        match self.access.order {
            Order::LeastRecentlyModified if is_write => {
                self.bits_before_write = bits;
                self.access.seconds()
            }
            Order::LeastFrequentlyUsed if is_use => self.access.count_use(bits, &mut self.rng),
            Order::LeastRecentlyModified => bits,
            _ if is_use => self.access.seconds(),
            _ => bits,
        }
    }

    /// Under LRM, a write that turned out to change nothing does not count.
    #[inline]
    pub(super) fn unmark_written(&mut self, key: Key<'_>) {
        if self.access.order == Order::LeastRecentlyModified
            && let Some(found) = self.database().find(key)
        {
            self.databases[self.selected].touch(found, self.bits_before_write);
        }
    }
}

//! Starts the cache misses of later requests while earlier ones execute.
//!
//! A lookup loads a bucket and then a block, and for a member another bucket and a record. Each
//! load is asked for one group of requests after the load that it depends on. Asking in bursts
//! matters: a prefetch that misses the TLB holds up the processor, and a burst's misses overlap.

use store::{Key, Stage, in_groups};

use super::Keyspace;
use crate::command::Call;

/// The requests that are prefetched together.
const GROUP: usize = 16;

impl Keyspace {
    /// Fills the pipeline at the start of a batch.
    #[inline]
    pub(in crate::engine) fn prefetch_start(&self, calls: &[Call]) {
        if calls.len() > 1 {
            let first = |groups| calls.iter().take(groups * GROUP);
            self.database().prefetch_segments(first(3).map(|call| call.key_hash));
            first(2).for_each(|call| self.prefetch_key(call, Stage::Bucket));
            first(1).for_each(|call| self.prefetch_key(call, Stage::Record));
        }
    }

    /// Called before each request of a batch.
    #[inline(always)]
    pub(in crate::engine) fn prefetch_ahead(&self, calls: &[Call], index: usize) {
        if index.is_multiple_of(GROUP) && calls.len() > 1 {
            self.prefetch_groups(&calls[index..]);
        }
    }

    #[inline(never)]
    fn prefetch_groups(&self, calls: &[Call]) {
        let group = |number: usize| {
            let rest = calls.get(number * GROUP..).unwrap_or_default();
            rest[..rest.len().min(GROUP)].iter()
        };
        self.database().prefetch_segments(group(3).map(|call| call.key_hash));
        let mut objects = [None; GROUP];
        let mut found = 0;
        for call in group(0).filter(|call| call.member_index != 0) {
            let database = self.databases.get(call.database as usize);
            let object = database.and_then(|database| database.prefetch_value(call.key_hash));
            objects[found] = object.map(|object| (object, call.member_hash));
            found += usize::from(object.is_some());
        }
        let members = |stage| {
            objects[..found]
                .iter()
                .flatten()
                .for_each(|(object, hash)| object.prefetch(*hash, stage))
        };
        for call in group(2) {
            self.prefetch_key(call, Stage::Bucket);
        }
        members(Stage::Bucket);
        for call in group(1) {
            self.prefetch_key(call, Stage::Record);
        }
        members(Stage::Record);
    }

    #[inline(always)]
    fn prefetch_key(&self, call: &Call, stage: Stage) {
        if call.key_index != 0
            && let Some(database) = self.databases.get(call.database as usize)
        {
            database.prefetch(call.key_hash, stage);
        }
    }

    /// Visits a command's keys with their positions, a prefetched group at a time.
    #[inline]
    pub fn for_each<'k>(
        &mut self,
        keys: impl Iterator<Item = Key<'k>>,
        visit: impl FnMut(&mut Self, usize, Key<'k>),
    ) {
        in_groups(self, keys, |this, hash, stage| this.database().prefetch(hash, stage), visit);
    }
}

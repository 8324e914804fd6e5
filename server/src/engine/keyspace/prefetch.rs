//! Starts the cache misses of later requests while earlier ones execute.
//!
//! A lookup loads a bucket and then a block, and for a member another bucket and a record. Each
//! load is asked for a few requests after the one that it depends on.

use store::{Key, Stage};

use super::Keyspace;
use crate::mail::Call;

const KEY_BUCKET: usize = 16;
const KEY_RECORD: usize = 10;
const MEMBER_BUCKET: usize = 6;
const MEMBER_RECORD: usize = 3;
/// The keys of one command that are prefetched together.
const GROUP: usize = 16;

impl Keyspace {
    /// Fills the pipeline at the start of a batch.
    #[inline]
    pub(in crate::engine) fn prefetch_start(&self, calls: &[Call]) {
        if calls.len() > 1 {
            calls.iter().take(KEY_BUCKET).for_each(|call| self.prefetch_key(call, Stage::Bucket));
            calls.iter().take(KEY_RECORD).for_each(|call| self.prefetch_key(call, Stage::Record));
        }
    }

    /// Called before each request of a batch.
    #[inline]
    pub(in crate::engine) fn prefetch_ahead(&self, calls: &[Call], index: usize) {
        let ahead = &calls[index..];
        if let Some(call) = ahead.get(KEY_BUCKET) {
            self.prefetch_key(call, Stage::Bucket);
        }
        if let Some(call) = ahead.get(KEY_RECORD) {
            self.prefetch_key(call, Stage::Record);
        }
        for (distance, stage) in [(MEMBER_BUCKET, Stage::Bucket), (MEMBER_RECORD, Stage::Record)] {
            if let Some(call) = ahead.get(distance).filter(|call| call.member_index != 0) {
                let database = &self.databases[call.database as usize];
                database.prefetch_member(call.key_hash, call.member_hash, stage);
            }
        }
    }

    #[inline]
    fn prefetch_key(&self, call: &Call, stage: Stage) {
        if call.key_index != 0 {
            self.databases[call.database as usize].prefetch(call.key_hash, stage);
        }
    }

    /// Visits a command's keys with their positions, a prefetched group at a time.
    #[inline]
    pub fn for_each<'k>(
        &mut self,
        mut keys: impl Iterator<Item = Key<'k>>,
        mut visit: impl FnMut(&mut Self, usize, Key<'k>),
    ) {
        let mut group = [Key { bytes: b"", hash: 0 }; GROUP];
        for first in (0..).step_by(GROUP) {
            let len = group.iter_mut().zip(&mut keys).map(|(place, key)| *place = key).count();
            for stage in [Stage::Bucket, Stage::Record].into_iter().filter(|_| len > 1) {
                group[..len].iter().for_each(|key| self.database().prefetch(key.hash, stage));
            }
            for (offset, &key) in group[..len].iter().enumerate() {
                visit(self, first + offset, key);
            }
            if len < GROUP {
                break;
            }
        }
    }
}

//! The hash table behind the keyspace and behind large hashes, sets and sorted sets.
//!
//! A table stores short handles; [`Records`] says what they point to. A hash maps to a *position*,
//! whose leading bits pick a segment through a directory (extendible hashing). Segments grow, split,
//! shrink and merge one at a time, so no operation touches more than a few thousand records. They
//! are reference-counted: a clone shares them, and a write copies only the one that it changes.
//!
//! A table can be divided into *parts*, which in cluster mode are the slots. Each part has its own
//! directory and segments, and its number stands in the lowest bits of its positions.

mod bucket;
mod directory;
mod resize;
mod sample;
mod segment;
mod walk;

use bucket::Fingerprint;
use directory::{Directory, Parts};
use segment::{Moving, Segment};
use triomphe::Arc;
pub use walk::Cursor;

use crate::prefetch::{Stage, prefetch};
use crate::relocation::Mover;
use crate::{Key, Millis};

pub type Handle = u64;

/// The longest prefix. With a home's 16 bits, 39 bits of a position matter.
const MAX_DEPTH: u32 = 23;

/// The headers of so many segments stay in a core's own cache.
const CACHED_SEGMENTS: usize = 2048;

/// The segments with nothing due that one call of a sweep passes.
const SWEEP_STRIDE: usize = 256;

/// The records of one segment, or the way to them.
pub trait Records: Clone + Default {
    /// Each slot takes a tag byte and a handle, out of a bucket's 60 bytes.
    const SLOTS: usize;
    const HANDLE_BYTES: usize;
    /// The size at which a segment splits: three times a power of two.
    const MAX_BUCKETS: usize;
    /// Where records are kept, if not in their segment.
    type Outside: ?Sized;

    fn hash(&self, outside: &Self::Outside, handle: Handle) -> u64;
    fn prefetch(&self, outside: &Self::Outside, handle: Handle);

    /// Asked only of records that the table was given a deadline for.
    fn deadline(&self, _outside: &Self::Outside, _handle: Handle) -> Option<Millis> {
        None
    }

    /// Makes room for a `share` (0 to 1) of the records of `source`.
    fn reserve_for(&mut self, _source: &Self, _share: f32) {}

    /// Takes over a record from a segment that is being replaced; returns its new handle.
    fn adopt(&mut self, _source: &Self, handle: Handle) -> Handle {
        handle
    }

    /// Whether adopting the live records afresh would free enough to be worth it.
    fn is_wasteful(&self) -> bool {
        false
    }

    fn footprint(&self) -> usize {
        0
    }

    fn relocate(&mut self, _mover: &mut Mover<'_>) {}
}

/// Where a record is. Valid until the table's next insertion, removal or tidying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    segment: u32,
    bucket: u16,
    slot: u16,
    pub handle: Handle,
}

impl Place {
    #[inline]
    fn new(segment: usize, (bucket, slot, handle): (usize, usize, Handle)) -> Self {
        Self { segment: segment as u32, bucket: bucket as u16, slot: slot as u16, handle }
    }
}

#[derive(Clone)]
pub struct Table<R> {
    directory: Directory,
    /// In place of that, one for each part. Those that never had a record lead to segment zero,
    /// which stays empty.
    parts: Parts,
    /// The bits of a position that are its part.
    part_mask: u64,
    segments: Vec<Arc<Segment<R>>>,
    /// Each table has its own order. With a shared one, copying a table into another would fill
    /// the target's buckets one by one, in quadratic time.
    multiplier: u64,
    len: usize,
    expiring: usize,
    /// With the directories.
    segment_bytes: usize,
    /// No deadline is earlier than both of these. A sweep's round begins by moving the first to
    /// the second, which then stands for the segments from `next_swept` on.
    earliest: Millis,
    earliest_unswept: Millis,
    next_swept: usize,
}

impl<R: Records> Default for Table<R> {
    fn default() -> Self {
        let segment = Segment::new(0, 0, 0, R::default());
        Self {
            directory: Directory::default(),
            parts: Parts::default(),
            part_mask: 0,
            multiplier: fastrand::u64(..) | 1,
            len: 0,
            expiring: 0,
            segment_bytes: segment.footprint(),
            earliest: Millis::MAX,
            earliest_unswept: Millis::MAX,
            next_swept: 0,
            segments: vec![Arc::new(segment)],
        }
    }
}

impl<R: Records> Table<R> {
    pub fn divided() -> Self {
        let (parts, plain) = (Parts::new(Key::PARTS), Self::default());
        let segment_bytes = plain.segment_bytes + parts.footprint();
        Self { parts, part_mask: Key::PARTS as u64 - 1, segment_bytes, ..plain }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of records with a deadline.
    pub fn expiring(&self) -> usize {
        self.expiring
    }

    /// A time before which nothing expires; `None` if nothing has a deadline.
    pub fn earliest(&self) -> Option<Millis> {
        (self.expiring > 0).then_some(self.earliest.min(self.earliest_unswept))
    }

    pub fn footprint(&self) -> usize {
        self.segment_bytes + size_of_val(&self.segments[..])
    }

    pub fn footprint_of_parts(&self) -> usize {
        self.parts.footprint()
    }

    #[inline]
    fn position(&self, hash: u64) -> u64 {
        hash.wrapping_mul(self.multiplier) & !self.part_mask
            | Key::part_of(hash) as u64 & self.part_mask
    }

    #[inline(always)]
    fn segment_at(&self, position: u64) -> (usize, &Segment<R>) {
        let index = match self.parts.get((position & self.part_mask) as usize, position) {
            Some(index) => index,
            None => self.directory.get(position),
        };
        (index, &self.segments[index])
    }

    /// The first record that may have this hash and that `accept` takes.
    #[inline(always)]
    pub fn find<'a>(
        &'a self,
        hash: u64,
        accept: impl FnMut(&'a R, Handle) -> bool,
    ) -> Option<Place> {
        let position = self.position(hash);
        let (index, segment) = self.segment_at(position);
        Some(Place::new(index, segment.find(position, Fingerprint::new::<R>(hash), accept)?))
    }

    /// Whether finding a key's segment is itself likely to miss the cache.
    #[inline]
    pub fn has_many_segments(&self) -> bool {
        self.segments.len() > CACHED_SEGMENTS
    }

    /// For such a table, the step before [`Stage::Bucket`].
    #[inline(always)]
    pub fn prefetch_segment(&self, hash: u64) {
        prefetch(self.segment_at(self.position(hash)).1);
    }

    #[inline(always)]
    pub fn prefetch(&self, outside: &R::Outside, hash: u64, stage: Stage) {
        match stage {
            Stage::Bucket => {
                let position = self.position(hash);
                self.segment_at(position).1.prefetch_home(position);
            }
            Stage::Record => {
                self.find(hash, |records, handle| {
                    records.prefetch(outside, handle);
                    true
                });
            }
        }
    }

    #[inline]
    pub fn records(&self, place: Place) -> &R {
        &self.segments[place.segment as usize].records
    }

    /// Adds a record that is not in the table. `add` stores it and returns its handle.
    #[inline]
    pub fn insert(
        &mut self,
        outside: &R::Outside,
        hash: u64,
        deadline: Option<Millis>,
        add: impl FnOnce(&mut R) -> Handle,
    ) -> Place {
        let position = self.position(hash);
        let index = loop {
            match self.segment_at(position) {
                (0, _) if self.part_mask != 0 => self.open_part(position & self.part_mask),
                (index, segment) if segment.is_full() || segment.is_worn() => {
                    self.grow(outside, index)
                }
                (index, _) => break index,
            }
        };
        self.note_deadline(deadline);
        self.change(index, |segment| {
            let handle = add(&mut segment.records);
            let (bucket, slot) = segment.insert(position, &Moving { hash, handle, deadline });
            Place::new(index, (bucket, slot, handle))
        })
    }

    /// Lets `edit` change or move the record; it returns the handle from then on. Follow with
    /// [`Table::tidy`] if that can leave waste in the segment's records.
    #[inline]
    pub fn update(&mut self, place: &mut Place, edit: impl FnOnce(&mut R) -> Handle) {
        self.change(place.segment as usize, |segment| {
            place.handle = edit(&mut segment.records);
            segment.buckets[usize::from(place.bucket)].set_handle(place.slot.into(), place.handle);
        });
    }

    pub fn set_deadline(&mut self, place: Place, deadline: Option<Millis>) {
        self.note_deadline(deadline);
        self.change(place.segment as usize, |segment| {
            segment.set_deadline(place.bucket.into(), place.slot.into(), deadline);
        });
    }

    /// Forgets a record; `release` may free it.
    pub fn remove(&mut self, outside: &R::Outside, place: Place, release: impl FnOnce(&mut R)) {
        self.change(place.segment as usize, |segment| {
            segment.remove(place.bucket.into(), place.slot.into());
            release(&mut segment.records);
        });
        self.tidy(outside, place);
    }

    /// Reports up to about `limit` records whose deadline is before `now`, and returns whether
    /// there may be more. The caller must remove each one, or set its deadline again.
    pub fn sweep(
        &mut self,
        outside: &R::Outside,
        now: Millis,
        limit: usize,
        report: impl FnMut(&R, Handle),
    ) -> bool {
        if self.earliest_unswept == Millis::MAX {
            if self.earliest >= now {
                return false;
            }
            self.earliest_unswept = std::mem::replace(&mut self.earliest, Millis::MAX);
            self.next_swept = 0;
        }
        for _ in 0..SWEEP_STRIDE {
            let index = self.next_swept;
            let Some(segment) = self.segments.get(index) else {
                self.earliest_unswept = Millis::MAX;
                return self.earliest < now;
            };
            if segment.earliest < now {
                if self.change(index, |segment| segment.sweep(outside, now, limit, report)) {
                    self.pass_swept();
                }
                break;
            }
            self.pass_swept();
        }
        true
    }

    fn pass_swept(&mut self) {
        self.note_deadline(Some(self.segments[self.next_swept].earliest));
        self.next_swept += 1;
    }

    #[inline]
    fn note_deadline(&mut self, deadline: Option<Millis>) {
        if let Some(deadline) = deadline {
            self.earliest = self.earliest.min(deadline);
        }
    }

    /// The one way to change a segment: unshares it, and keeps the totals.
    #[inline]
    fn change<T>(&mut self, index: usize, edit: impl FnOnce(&mut Segment<R>) -> T) -> T {
        let shared = &mut self.segments[index];
        self.len -= shared.len as usize;
        self.expiring -= shared.expiring as usize;
        self.segment_bytes -= shared.footprint();
        let segment = Arc::make_mut(shared);
        let result = edit(segment);
        self.len += segment.len as usize;
        self.expiring += segment.expiring as usize;
        self.segment_bytes += segment.footprint();
        result
    }
}

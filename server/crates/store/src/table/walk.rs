//! Ways through a table: in position order while it changes, in storage order, and at random.

use super::segment::{HOME_BITS, Segment};
use super::{Handle, MAX_DEPTH, Place, Records, Table};

/// A scan cursor is a position's part and then its leading bits, which stays below 2^53.
const CURSOR_BITS: u32 = MAX_DEPTH + HOME_BITS;
const LEADING: u64 = u64::MAX << (64 - CURSOR_BITS);

/// A point in the storage order of a table that does not change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    segment: usize,
    bucket: usize,
    slot: usize,
}

impl Cursor {
    /// The place of the record, with this handle, that the cursor has just moved past.
    #[inline]
    pub(crate) fn last_place(&self, handle: Handle) -> Place {
        Place::new(self.segment, (self.bucket, self.slot - 1, handle))
    }
}

impl<R: Records> Table<R> {
    /// Visits the records from `cursor` on, about `count` of them, and returns the cursor to go on
    /// from. Zero is the start and the end.
    ///
    /// Each call covers a range of positions, and the ranges of a scan tile the whole. A record's
    /// position never changes, so one that stays for the whole scan is visited exactly once,
    /// however segments split, merge or resize between calls.
    pub fn scan<'a>(
        &'a self,
        outside: &R::Outside,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a R, Handle),
    ) -> u64 {
        if cursor >> CURSOR_BITS > self.part_mask {
            return 0;
        }
        let Some(mut from) =
            self.first_in_use(cursor.rotate_right(CURSOR_BITS) & LEADING | cursor >> CURSOR_BITS)
        else {
            return 0;
        };
        let mut wanted = count.max(1);
        loop {
            let (_, segment) = self.segment_at(from);
            let first = segment.home(from);
            let mut end = first;
            while end < segment.buckets.len() && wanted > 0 {
                wanted = wanted.saturating_sub(segment.buckets[end].occupied().count().max(1));
                end += 1;
            }
            let to = segment.first_position(end);
            let positions = from & LEADING..=(to & LEADING).wrapping_sub(1);
            self.visit_range(outside, segment, positions, first..end, &mut visit);
            match self.onward(to) {
                None => return 0,
                Some(next) if wanted == 0 => return self.cursor_at(next),
                Some(next) => from = next,
            }
        }
    }

    pub fn cursors_of_part(&self, part: usize) -> std::ops::Range<u64> {
        (part as u64) << CURSOR_BITS..(part as u64 + 1) << CURSOR_BITS
    }

    fn cursor_at(&self, position: u64) -> u64 {
        (position & self.part_mask) << CURSOR_BITS | position >> (64 - CURSOR_BITS)
    }

    /// Where to go on from the `end` of a range, which wraps round at the end of a part.
    fn onward(&self, end: u64) -> Option<u64> {
        match end & LEADING {
            0 => self.first_in_use(Some(end + 1).filter(|&part| part <= self.part_mask)?),
            _ => Some(end),
        }
    }

    /// This position, or else the start of the next part that has ever had a record.
    fn first_in_use(&self, position: u64) -> Option<u64> {
        let mut positions =
            [position].into_iter().chain((position & self.part_mask) + 1..=self.part_mask);
        positions.find(|&position| self.part_mask == 0 || self.segment_at(position).0 != 0)
    }

    /// The segments of one part of a divided table.
    fn segments_of(&self, part: usize) -> impl Iterator<Item = &Segment<R>> {
        std::iter::successors(Some(self.segment_at(part as u64).1), |segment| {
            let end = segment.first_position(segment.buckets.len());
            (end & LEADING != 0).then(|| self.segment_at(end).1)
        })
    }

    pub fn len_of_part(&self, part: usize) -> usize {
        self.segments_of(part).map(|segment| segment.len as usize).sum()
    }

    pub fn handles_of_part(&self, part: usize) -> impl Iterator<Item = Handle> {
        let buckets = self.segments_of(part).flat_map(|segment| &segment.buckets);
        buckets.flat_map(|bucket| bucket.occupied().map(|slot| bucket.handle(slot)))
    }

    /// Whether a scan that has returned the non-zero `cursor` is past this hash.
    pub fn scan_has_passed(&self, cursor: u64, hash: u64) -> bool {
        self.cursor_at(self.position(hash)) < cursor
    }

    fn visit_range<'a>(
        &self,
        outside: &R::Outside,
        segment: &'a Segment<R>,
        positions: std::ops::RangeInclusive<u64>,
        homes: std::ops::Range<usize>,
        visit: &mut impl FnMut(&'a R, Handle),
    ) {
        let records = &segment.records;
        let whole_segment =
            *positions.start() == segment.start & LEADING && homes.end == segment.buckets.len();
        // Only the first buckets and those after the homes can hold records of other ranges.
        let (mut index, mut is_mixed) = (homes.start, true);
        for visited in 1..=segment.buckets.len() {
            let bucket = &segment.buckets[index];
            index = segment.after(index);
            let next = &segment.buckets[index];
            next.occupied().for_each(|slot| records.prefetch(outside, next.handle(slot)));
            for handle in bucket.occupied().map(|slot| bucket.handle(slot)) {
                if whole_segment
                    || (!is_mixed && visited <= homes.len())
                    || positions.contains(&self.position(records.hash(outside, handle)))
                {
                    visit(records, handle);
                }
            }
            is_mixed &= bucket.passed_any_on();
            if visited >= homes.len() && !bucket.passed_any_on() {
                break;
            }
        }
    }

    /// The handles of the segment that holds `position`, a bucket at a time, and the position that
    /// follows the segment; zero after the last.
    pub fn segment_handles(
        &self,
        position: u64,
    ) -> (impl Iterator<Item = impl Iterator<Item = Handle>> + Clone, u64) {
        let (_, segment) = self.segment_at(self.first_in_use(position).unwrap_or(0));
        let buckets = segment.buckets.iter();
        let handles = buckets.map(|bucket| bucket.occupied().map(|slot| bucket.handle(slot)));
        (handles, self.onward(segment.first_position(segment.buckets.len())).unwrap_or(0))
    }

    /// The record at `cursor`, which moves past it.
    #[inline]
    pub fn next(&self, cursor: &mut Cursor) -> Option<(&R, Handle)> {
        loop {
            let segment = self.segments.get(cursor.segment)?;
            while let Some(bucket) = segment.buckets.get(cursor.bucket) {
                if let Some(slot) = bucket.occupied().starting_at(cursor.slot).next() {
                    cursor.slot = slot + 1;
                    return Some((&segment.records, bucket.handle(slot)));
                }
                (cursor.bucket, cursor.slot) = (cursor.bucket + 1, 0);
            }
            (cursor.segment, cursor.bucket) = (cursor.segment + 1, 0);
        }
    }

    /// Every record is equally likely.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Place> {
        if self.len == 0 {
            return None;
        }
        let most = self.len.min(Segment::<R>::MAX_LEN) as u32;
        let (index, segment) = loop {
            let index = rng.usize(..self.segments.len());
            if rng.u32(..most) < self.segments[index].len {
                break (index, &self.segments[index]);
            }
        };
        loop {
            let pick = rng.usize(..segment.buckets.len() * R::SLOTS);
            let (bucket, slot) = (pick / R::SLOTS, pick % R::SLOTS);
            if segment.buckets[bucket].is_occupied(slot) {
                return Some(Place::new(
                    index,
                    (bucket, slot, segment.buckets[bucket].handle(slot)),
                ));
            }
        }
    }
}

//! Replaces one segment, or two buddies, with better-sized ones.

use triomphe::Arc;

use super::directory::Directory;
use super::segment::{Moving, Segment};
use super::{MAX_DEPTH, Place, Records, Table};
use crate::relocation::Mover;

impl<R: Records> Table<R> {
    /// An empty table in the shape that it would grow to for `len` records.
    pub fn with_capacity(len: usize) -> Self {
        let count = len.div_ceil(Segment::<R>::MAX_LEN * 7 / 8).next_power_of_two();
        let depth = count.ilog2().min(MAX_DEPTH);
        let share = (len >> depth).min(Segment::<R>::MAX_LEN * 7 / 8);
        let start = |index: u64| index.checked_shl(64 - depth).unwrap_or(0);
        let segment = |index| Arc::new(Segment::new(start(index), depth, share, R::default()));
        let directory = Directory::even(depth);
        let segments: Vec<_> = (0..1 << depth).map(segment).collect();
        Self {
            segment_bytes: segments.iter().map(|segment| segment.footprint()).sum::<usize>()
                + directory.footprint(),
            directory,
            segments,
            ..Self::default()
        }
    }

    /// Shrinks, merges or repacks the segment that held `place`, if it needs that.
    #[inline]
    pub fn tidy(&mut self, outside: &R::Outside, place: Place) {
        let segment = &self.segments[place.segment as usize];
        let shrinkable = segment.buckets.len() > 1 || (segment.len == 0 && segment.depth > 0);
        if (shrinkable && segment.is_sparse()) || segment.records.is_wasteful() {
            self.shrink(outside, place.segment as usize);
        }
    }

    /// Shrinks a segment that is half empty, or else moves it. Returns whether others follow it.
    pub fn relocate(&mut self, outside: &R::Outside, index: usize, mover: &mut Mover<'_>) -> bool {
        match self.segments.get(index) {
            Some(segment) if !segment.is_unique() => {}
            Some(segment) if segment.is_roomy() => self.shrink(outside, index),
            Some(segment) if mover.wants(segment.heap_ptr()) => {
                self.replace(index, Segment::clone(segment));
            }
            Some(_) => self.change(index, |segment| {
                mover.boxed(&mut segment.buckets);
                segment.records.relocate(mover);
            }),
            None => {}
        }
        index + 1 < self.segments.len()
    }

    #[cold]
    pub(super) fn grow(&mut self, outside: &R::Outside, index: usize) {
        let old = self.segments[index].clone();
        if old.len as usize * 9 / 8 < Segment::<R>::MAX_LEN || old.depth == MAX_DEPTH {
            return self.rebuild(outside, index);
        }
        self.change_directory(old.start, |directory| {
            if old.depth == directory.depth {
                directory.double();
            }
        });
        let upper_bit = 1 << (63 - old.depth);
        let records = old.gather(outside);
        let in_upper = |record: &Moving| self.position(record.hash) & upper_bit != 0;
        let (upper, lower): (Vec<_>, Vec<_>) = records.into_iter().partition(in_upper);
        let lower = self.build(old.start, old.depth + 1, &[(&old, lower)]);
        let upper = self.build(old.start | upper_bit, old.depth + 1, &[(&old, upper)]);
        self.replace(index, lower);
        self.add(upper);
    }

    #[cold]
    pub(super) fn open_part(&mut self, part: u64) {
        self.add(Segment::new(part, 0, 0, R::default()));
    }

    fn add(&mut self, segment: Segment<R>) {
        self.segment_bytes += segment.footprint();
        self.segments.push(Arc::new(segment));
        self.point_at(self.segments.len() - 1);
    }

    #[cold]
    fn shrink(&mut self, outside: &R::Outside, mut index: usize) {
        let mut merged = false;
        while let Some(buddy) = self.mergeable_buddy(index) {
            let (kept, dropped) = (index.min(buddy), index.max(buddy));
            let (a, b) = (&*self.segments[kept], &*self.segments[dropped]);
            let sources = [(a, a.gather(outside)), (b, b.gather(outside))];
            let joined = self.build(a.start.min(b.start), a.depth - 1, &sources);
            self.replace(kept, joined);
            self.segment_bytes -= self.segments.swap_remove(dropped).footprint();
            if dropped < self.segments.len() {
                self.point_at(dropped);
            }
            (index, merged) = (kept, true);
        }
        if !merged {
            return self.rebuild(outside, index);
        }
        self.change_directory(self.segments[index].start, Directory::shrink);
    }

    fn mergeable_buddy(&self, index: usize) -> Option<usize> {
        let segment = &self.segments[index];
        let last_bit = 1u64.checked_shl(64 - segment.depth)?;
        let (index, buddy) = self.segment_at(segment.start ^ last_bit);
        let fits = (segment.len + buddy.len) as usize <= Segment::<R>::MAX_LEN * 2 / 3;
        (buddy.depth == segment.depth && fits).then_some(index)
    }

    fn rebuild(&mut self, outside: &R::Outside, index: usize) {
        let old = &*self.segments[index];
        let new = self.build(old.start, old.depth, &[(old, old.gather(outside))]);
        self.replace(index, new);
    }

    fn build(&self, start: u64, depth: u32, sources: &[(&Segment<R>, Vec<Moving>)]) -> Segment<R> {
        let len = sources.iter().map(|(_, records)| records.len()).sum();
        let mut segment = Segment::new(start, depth, len, R::default());
        segment.share_base(sources[0].0);
        for (source, records) in sources {
            let share = records.len() as f32 / source.len.max(1) as f32;
            segment.records.reserve_for(&source.records, share);
            for record in records {
                let handle = segment.records.adopt(&source.records, record.handle);
                segment.insert(self.position(record.hash), &Moving { handle, ..*record });
            }
        }
        segment
    }

    fn replace(&mut self, index: usize, segment: Segment<R>) {
        self.segment_bytes =
            self.segment_bytes + segment.footprint() - self.segments[index].footprint();
        self.segments[index] = Arc::new(segment);
        self.point_at(index);
    }

    fn point_at(&mut self, index: usize) {
        // Its records may come from a segment that a sweep has yet to reach.
        self.note_deadline(Some(self.segments[index].earliest));
        let Segment { start, depth, .. } = *self.segments[index];
        if index != 0 || self.part_mask == 0 {
            self.change_directory(start, |directory| directory.point(start, depth, index));
        }
    }

    fn change_directory(&mut self, position: u64, change: impl FnOnce(&mut Directory)) {
        self.segment_bytes -= self.parts.footprint();
        let change = |directory: &mut Directory| {
            self.segment_bytes -= directory.footprint();
            change(directory);
            self.segment_bytes += directory.footprint();
        };
        match self.part_mask {
            0 => change(&mut self.directory),
            mask => self.parts.change((position & mask) as usize, change),
        }
        self.segment_bytes += self.parts.footprint();
    }
}

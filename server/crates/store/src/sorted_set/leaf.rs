//! Up to 64 neighbouring members, in one allocation.
//!
//! A member keeps its *slot* for as long as it is in the leaf. The bytes are the slots in the
//! members' order (then the free ones), each slot's score, and each slot's cell: a length and a
//! name. Cells have one width, so a slot gives the address of its score and of its name without
//! a load, and a removal leaves nothing to compact. A name far longer than its neighbours has an
//! allocation of its own.

use std::ops::Range;

use slab::Slab;
use triomphe::Arc;

use super::branch::Link;
use super::{Boundary, Scored};
use crate::allocation::{REFERENCE_COUNT, size_class};
use crate::prefetch::{prefetch, prefetch_bytes};
use crate::relocation::Mover;

pub const SLOTS: usize = 64;
const SCORE: usize = size_of::<f64>();
/// In place of a length: the cell holds an index into the long names.
const LONG: u8 = u8::MAX;

#[derive(Clone, Default)]
struct LongNames {
    names: Slab<Arc<[u8]>>,
    footprint: usize,
}

impl LongNames {
    const OVERHEAD: usize = 48;
}

#[derive(Clone)]
pub struct Leaf {
    bytes: Arc<[u8]>,
    long: Option<Arc<LongNames>>,
    pub link: Link,
    len: u8,
    capacity: u8,
    /// The longest name that fits a cell.
    width: u8,
}

impl Leaf {
    /// A leaf of these members, which take the slots from zero on, with room for `room` or more.
    pub fn new(members: &[Scored<'_>], room: usize) -> Self {
        let width = width_for(members.iter().map(|member| member.name.len()));
        let mut leaf = Self::blank(room, width);
        members.iter().enumerate().for_each(|(at, &member)| _ = leaf.fill(at, member));
        leaf
    }

    /// Takes as many slots as the allocator's size class has room for.
    fn blank(room: usize, width: usize) -> Self {
        let (fixed, per_slot) = (REFERENCE_COUNT + SLOTS, SCORE + 1 + width);
        let capacity = ((size_class(fixed + room * per_slot) - fixed) / per_slot).min(SLOTS);
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, SLOTS + capacity * per_slot).collect();
        let order = &mut Arc::get_mut(&mut bytes).expect("new")[..SLOTS];
        order.iter_mut().zip(0..).for_each(|(place, slot)| *place = slot);
        let (capacity, width) = (capacity as u8, width as u8);
        Self { bytes, long: None, link: Link::default(), len: 0, capacity, width }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        size_class(REFERENCE_COUNT + self.bytes.len())
            + self.long.as_ref().map_or(0, |long| long.footprint)
    }

    pub fn relocate(&mut self, mover: &mut Mover<'_>) {
        mover.bytes(&mut self.bytes);
        if let Some(long) = self.long.as_mut().and_then(|long| mover.shared(long)) {
            long.names.iter_mut().for_each(|(_, name)| mover.bytes(name));
        }
    }

    /// The slots of the members, in their order.
    #[inline]
    pub fn order(&self) -> &[u8] {
        &self.bytes[..self.len()]
    }

    #[inline]
    pub fn position(&self, slot: u8) -> usize {
        memchr::memchr(slot, &self.bytes[..SLOTS]).expect("every slot is listed")
    }

    #[inline]
    pub fn score(&self, slot: u8) -> f64 {
        f64::from_ne_bytes(*self.bytes[score_at(slot)..].first_chunk().expect("a score"))
    }

    #[inline]
    pub fn name(&self, slot: u8) -> &[u8] {
        let cell = &self.bytes[self.cell_at(slot)..];
        match cell[0] {
            LONG => &self.long.as_ref().expect("a long name").names[cell[1].into()],
            len => &cell[1..][..len.into()],
        }
    }

    #[inline]
    pub fn get(&self, slot: u8) -> Scored<'_> {
        Scored { score: self.score(slot), name: self.name(slot) }
    }

    /// The number of members before `boundary`.
    #[inline]
    pub fn count_before(&self, boundary: Boundary<'_>) -> usize {
        prefetch_bytes(self.bytes[..].as_ptr(), self.cell_at(0));
        self.order().partition_point(|&slot| boundary.follows(self.score(slot), || self.name(slot)))
    }

    #[inline]
    pub fn prefetch_name(&self, slot: u8) {
        let cell = self.bytes[..].as_ptr().wrapping_add(self.cell_at(slot));
        prefetch(cell);
        prefetch(cell.wrapping_add(self.width.into()));
    }

    #[inline]
    pub fn prefetch_member(&self, slot: u8) {
        self.prefetch_name(slot);
        prefetch(self.bytes[..].as_ptr().wrapping_add(score_at(slot)));
    }

    /// For a search that may compare names.
    #[inline]
    pub fn prefetch_all(&self) {
        const MOST: usize = 2048;
        prefetch_bytes(self.bytes[..].as_ptr(), self.bytes.len().min(MOST));
    }

    #[inline]
    pub fn prefetch_order(&self) {
        prefetch(self.bytes[..].as_ptr());
        prefetch(self.bytes[..].as_ptr().wrapping_add(SLOTS - 1));
    }

    /// Adds a member to a leaf that is not full, and returns its slot.
    #[inline]
    pub fn insert(&mut self, position: usize, member: Scored<'_>) -> u8 {
        if self.len == self.capacity || member.name.len() > self.width.into() {
            self.make_room(member.name.len());
        }
        self.fill(position, member)
    }

    #[inline]
    pub fn remove(&mut self, positions: Range<usize>) {
        if self.long.is_some() {
            positions.clone().for_each(|position| self.release(self.bytes[position]));
        }
        let len = self.len();
        self.bytes_mut()[positions.start..len].rotate_left(positions.len());
        self.len -= positions.len() as u8;
    }

    /// Changes a score, if the member then certainly still belongs in this leaf.
    #[inline]
    pub fn rescore(&mut self, slot: u8, member: Scored<'_>) -> bool {
        let order = self.order();
        if member.score <= self.score(order[0]) || member.score >= self.score(order[self.len() - 1])
        {
            return false;
        }
        let (from, to) = (self.position(slot), self.count_before(member.boundary()));
        let bytes = self.bytes_mut();
        match to > from {
            true => bytes[from..to].rotate_left(1),
            false => bytes[to..=from].rotate_right(1),
        }
        bytes[score_at(slot)..][..SCORE].copy_from_slice(&member.score.to_ne_bytes());
        true
    }

    #[inline]
    fn fill(&mut self, position: usize, Scored { score, name }: Scored<'_>) -> u8 {
        let (len, slot) = (self.len(), self.bytes[self.len()]);
        let (cell, long) = (self.cell_at(slot), self.keep_if_long(name));
        let bytes = self.bytes_mut();
        bytes.copy_within(position..len, position + 1);
        bytes[position] = slot;
        bytes[score_at(slot)..][..SCORE].copy_from_slice(&score.to_ne_bytes());
        if let Some(index) = long {
            bytes[cell..][..2].copy_from_slice(&[LONG, index]);
        } else {
            bytes[cell] = name.len() as u8;
            bytes[cell + 1..][..name.len()].copy_from_slice(name);
        }
        self.len += 1;
        slot
    }

    #[inline]
    fn keep_if_long(&mut self, name: &[u8]) -> Option<u8> {
        (name.len() > self.width.into()).then(|| {
            let long = Arc::make_mut(self.long.get_or_insert_default());
            long.footprint += name.len() + LongNames::OVERHEAD;
            long.names.insert(name.into()) as u8
        })
    }

    fn release(&mut self, slot: u8) {
        if let [LONG, index, ..] = self.bytes[self.cell_at(slot)..] {
            let long = Arc::make_mut(self.long.as_mut().expect("a long name"));
            long.footprint -= long.names.remove(index.into()).len() + LongNames::OVERHEAD;
        }
    }

    fn make_room(&mut self, name_len: usize) {
        let mut width = usize::from(self.width);
        if name_len > width && name_len < LONG.into() {
            let lens = self.order().iter().map(|&slot| self.name(slot).len());
            width = width.max(width_for(lens.chain([name_len])));
        }
        let room = (self.len() + 1).max(self.capacity.into());
        if room == self.capacity.into() && width == self.width.into() {
            return;
        }
        let mut new = Self::blank(room, width);
        let (head, cells) = self.bytes.split_at(self.cell_at(0));
        let (first_cell, old_cell) = (new.cell_at(0), 1 + usize::from(self.width));
        let bytes = new.bytes_mut();
        bytes[..head.len()].copy_from_slice(head);
        if old_cell == 1 + width {
            bytes[first_cell..][..cells.len()].copy_from_slice(cells);
        } else {
            let pairs = bytes[first_cell..].chunks_mut(1 + width).zip(cells.chunks(old_cell));
            pairs.for_each(|(to, from)| to[..old_cell].copy_from_slice(from));
        }
        *self = Self { long: self.long.take(), link: self.link, len: self.len, ..new };
    }

    #[inline]
    fn cell_at(&self, slot: u8) -> usize {
        score_at(self.capacity) + usize::from(slot) * (1 + usize::from(self.width))
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        if !self.bytes.is_unique() {
            self.bytes = self.bytes[..].into();
        }
        Arc::get_mut(&mut self.bytes).expect("just unshared")
    }
}

#[inline]
fn score_at(slot: u8) -> usize {
    SLOTS + usize::from(slot) * SCORE
}

/// The longest of these lengths that is not far above their mean.
fn width_for(lens: impl Iterator<Item = usize> + Clone) -> usize {
    let lens = lens.filter(|&len| len < LONG.into());
    let (count, sum) = lens.clone().fold((0, 0), |(count, sum), len| (count + 1, sum + len));
    lens.filter(|len| len * count <= 2 * sum + 16 * count).fold(1, usize::max)
}

//! Sorted sets: packed in the key's block while small, and a [`Large`] from then on.
//!
//! Every range, whether of scores or of names, is first turned into a range of ranks.

mod branch;
mod builder;
mod large;
mod leaf;
mod order;
mod pool;
mod small;
mod tree;

use std::ops::Range;

pub use builder::Builder;
pub use large::{Frozen, Large};
pub use order::{Boundary, NameBound, Order, Scored};
use small::Small;

use crate::{Entry, Key, Kind, Object, Slot, Stage, Value, WrongType, in_groups};

/// Where the packed form ends. It also ends at 64 KB.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub members: usize,
    pub name_len: usize,
}

pub type SortedSet<'a> = Value<'a, Large>;

impl<'a> SortedSet<'a> {
    pub const EMPTY: Self = Self::Packed(small::EMPTY);

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Packed(body) => Small::new(body).len(),
            Self::Object(large) => large.tree().len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(self, name: Key<'_>) -> Option<f64> {
        match self {
            Self::Packed(body) => Small::new(body).find(name).map(|(_, score)| score),
            Self::Object(large) => large.find(name).map(|place| large.score(place)),
        }
    }

    /// A member's rank and score.
    #[inline]
    pub fn rank(self, name: Key<'_>) -> Option<(usize, f64)> {
        match self {
            Self::Packed(body) => Small::new(body).find(name),
            Self::Object(large) => {
                large.find(name).map(|place| (large.tree().rank(place.handle), large.score(place)))
            }
        }
    }

    #[inline]
    pub fn prefetch(self, member_hash: u64, stage: Stage) {
        if let Self::Object(large) = self {
            large.prefetch(member_hash, stage);
        }
    }

    /// Shows `visit` the score of each name.
    #[inline]
    pub fn scores<'k>(
        mut self,
        names: impl Iterator<Item = Key<'k>>,
        mut visit: impl FnMut(Option<f64>),
    ) {
        let prefetch = |set: &Self, hash, stage| set.prefetch(hash, stage);
        in_groups(&mut self, names, prefetch, |set, _, name| visit(set.score(name)));
    }

    #[inline]
    pub fn at(self, rank: usize) -> Scored<'a> {
        match self {
            Self::Packed(body) => Small::new(body).at(rank),
            Self::Object(large) => large.tree().at(rank),
        }
    }

    #[inline]
    pub fn range(self, ranks: Range<usize>, order: Order) -> impl Iterator<Item = Scored<'a>> {
        match self {
            Self::Packed(body) => Members::Small(Small::new(body), ranks, order),
            Self::Object(large) => Members::Large(large.tree().walk(ranks, order)),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        self.range(0..self.len(), Order::Ascending)
    }

    #[inline]
    pub fn ranks_between(self, start: Boundary<'_>, end: Boundary<'_>) -> Range<usize> {
        let start = self.count_before(start);
        start..self.count_before(end).max(start)
    }

    /// Has a meaning only if the names are in order, as they are when all scores are equal.
    pub fn ranks_between_names(self, start: NameBound<'_>, end: NameBound<'_>) -> Range<usize> {
        let Some(last) = self.len().checked_sub(1) else { return 0..0 };
        let score = self.at(0).score;
        if score == self.at(last).score {
            // An open end needs no search.
            let [start, end] = [start, end].map(|tie| match tie {
                NameBound::Start => Boundary::before(f64::NEG_INFINITY),
                NameBound::End => Boundary::after(f64::INFINITY),
                tie => Boundary { score, tie },
            });
            return self.ranks_between(start, end);
        }
        let [start, end] = [start, end]
            .map(|bound| order::bisect(self.len(), |rank| bound.follows(self.at(rank).name)));
        start..end.max(start)
    }

    /// See [`Database::scan`](crate::Database::scan). The packed form is visited whole.
    pub fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Scored<'a>)) -> u64 {
        if let Self::Object(large) = self {
            return large.scan(cursor, count, visit);
        }
        self.iter().for_each(visit);
        0
    }

    #[inline]
    fn count_before(self, boundary: Boundary<'_>) -> usize {
        match (self, boundary.score, boundary.tie) {
            (_, f64::NEG_INFINITY, NameBound::Start) => 0,
            (_, f64::INFINITY, NameBound::End) => self.len(),
            (Self::Packed(body), ..) => Small::new(body).count_before(boundary),
            (Self::Object(large), ..) => large.tree().count_before(boundary),
        }
    }
}

enum Members<'a> {
    Small(Small<'a>, Range<usize>, Order),
    Large(tree::Walk<'a>),
}

impl<'a> Iterator for Members<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        match self {
            Self::Small(small, ranks, order) => order.next(ranks).map(|rank| small.at(rank)),
            Self::Large(walk) => walk.next(),
        }
    }
}

/// A missing key reads as empty.
#[inline]
pub fn read(entry: Option<Entry<'_>>) -> Result<SortedSet<'_>, WrongType> {
    entry.map_or(Ok(SortedSet::EMPTY), |entry| entry.value(Kind::SortedSet))
}

/// Gives a sorted set, or a missing key, the large form if `coming` members alone would need it.
/// A member must be added next if the key was missing.
#[inline]
pub fn expect(slot: &mut Slot<'_>, coming: usize, limits: Limits) {
    if coming > limits.members && !slot.entry().is_some_and(|entry| entry.is_object()) {
        enlarge(slot);
    }
}

/// Visits names that are to be changed, with their indexes, a prefetched group at a time.
/// The key holds a sorted set or nothing.
#[inline]
pub fn for_each<'k>(
    slot: &mut Slot<'_>,
    names: impl Iterator<Item = Key<'k>>,
    visit: impl FnMut(&mut Slot<'_>, usize, Key<'k>),
) {
    in_groups(slot, names, |slot, hash, stage| held(slot).prefetch(hash, stage), visit);
}

/// Shows `decide` a member's score, and adds or moves the member if it answers with one.
/// The key holds a sorted set or nothing.
#[inline]
pub fn update(
    slot: &mut Slot<'_>,
    name: Key<'_>,
    limits: Limits,
    decide: impl FnOnce(Option<f64>) -> Option<f64>,
) {
    let small = match held(slot) {
        Value::Packed(body) => Small::new(body),
        Value::Object(large) => {
            let place = large.find(name);
            if let Some(score) = decide(place.map(|place| large.score(place))) {
                large_mut(slot).put(place, name, score);
            }
            return;
        }
    };
    let found = small.find(name);
    let Some(score) = decide(found.map(|(_, score)| score)) else { return };
    let member = small::as_written(Scored { score, name: name.bytes });
    let size = small::record_size(member);
    let has_room = small.record_bytes() + size <= small::RECORDS_LIMIT;
    let may_add = has_room && small.len() < limits.members && name.bytes.len() <= limits.name_len;
    match found {
        Some((rank, _)) if has_room => small::rescore(slot, rank, name, member.score),
        None if may_add && slot.exists() => small::insert(slot, name, member.score),
        None if may_add => small::put(slot, [member].into_iter(), 1, size),
        _ => {
            enlarge(slot);
            let large = large_mut(slot);
            large.put(large.find(name), name, score);
        }
    }
}

/// Returns whether the member was there. The key holds a sorted set or nothing.
#[inline]
pub fn remove(slot: &mut Slot<'_>, name: Key<'_>) -> bool {
    match held(slot) {
        Value::Object(large) if large.tree().len() > 1 => {
            large.find(name).map(|place| large_mut(slot).remove(place)).is_some()
        }
        set => set.rank(name).map(|(rank, _)| remove_range(slot, rank..rank + 1)).is_some(),
    }
}

/// The key holds a sorted set or nothing.
#[inline]
pub fn remove_range(slot: &mut Slot<'_>, ranks: Range<usize>) {
    let set = held(slot);
    match (set, set.len() - ranks.len()) {
        _ if ranks.is_empty() => {}
        (_, 0) => _ = slot.remove(),
        (Value::Packed(_), _) => small::remove(slot, ranks),
        // Copying the few that stay is quicker, and leaves the freeing to another thread.
        (Value::Object(_), kept) if kept * 3 < ranks.len() => {
            let [before, after] = [0..ranks.start, ranks.end..set.len()]
                .map(|kept| set.range(kept, Order::Ascending));
            let kept = Large::from_sorted(before.chain(after));
            slot.convert_to_object(kept);
        }
        (Value::Object(_), _) => large_mut(slot).remove_range(ranks),
    }
}

/// Stores members that are in order and have different names, in place of any value and its
/// deadline. With none, it removes the key.
pub fn store<'a>(
    slot: &mut Slot<'_>,
    members: impl ExactSizeIterator<Item = Scored<'a>> + Clone,
    limits: Limits,
) {
    let len = members.len();
    let packed = members.clone().map(small::as_written);
    match packed_size(packed.clone(), limits) {
        Some(0) => _ = slot.remove(),
        Some(record_bytes) => small::put(slot, packed, len, record_bytes),
        None => slot.put_object(Kind::SortedSet, None, Large::from_sorted(members)),
    }
}

/// The bytes of the members' records, if the packed form holds them.
fn packed_size<'a>(
    mut members: impl ExactSizeIterator<Item = Scored<'a>>,
    limits: Limits,
) -> Option<usize> {
    let len = members.len();
    members.try_fold(0, |bytes, member| {
        let bytes = bytes + small::record_size(member);
        (len <= limits.members && member.name.len() <= limits.name_len)
            .then_some(bytes)
            .filter(|&bytes| bytes <= small::RECORDS_LIMIT)
    })
}

#[inline]
fn held<'a>(slot: &'a Slot<'_>) -> SortedSet<'a> {
    read(slot.entry()).expect("the type was checked")
}

#[inline]
fn large_mut<'a>(slot: &'a mut Slot<'_>) -> &'a mut Large {
    slot.object_mut().expect("the large form")
}

#[cold]
fn enlarge(slot: &mut Slot<'_>) {
    let large = Large::from_sorted(held(slot).iter());
    match slot.exists() {
        true => slot.convert_to_object(large),
        false => slot.put_object(Kind::SortedSet, None, large),
    }
}

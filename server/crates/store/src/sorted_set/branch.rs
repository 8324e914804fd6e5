//! An inner node of the tree: its children, how many members each holds, and where each starts.

use triomphe::Arc;

use super::{Boundary, Scored};
use crate::prefetch::{prefetch, prefetch_bytes};

pub const FANOUT: usize = 64;

/// A node's parent, and its place among the parent's children.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link(u32);

impl Link {
    #[inline]
    pub fn new(parent: u32, place: usize) -> Self {
        Self(parent * FANOUT as u32 + place as u32)
    }

    #[inline]
    pub fn parent(self) -> u32 {
        self.0 / FANOUT as u32
    }

    #[inline]
    pub fn place(self) -> usize {
        self.0 as usize % FANOUT
    }
}

/// Later than every member of the child before, and not later than any of its own child's.
/// That of a first child means nothing.
#[derive(Clone, Default)]
pub struct Separator {
    score: f64,
    name: Option<Arc<[u8]>>,
}

impl Separator {
    /// Keeps only as much of the name as it takes to tell the two apart.
    pub fn between(before: Scored<'_>, after: Scored<'_>) -> Self {
        let name = (before.score == after.score).then(|| {
            let shared = before.name.iter().zip(after.name).take_while(|(a, b)| a == b).count();
            after.name[..=shared].into()
        });
        Self { score: after.score, name }
    }
}

pub struct Child {
    pub id: u32,
    pub count: usize,
    pub separator: Separator,
}

#[derive(Clone, Default)]
pub struct Branch {
    pub counts: Vec<usize>,
    pub link: Link,
    pub holds_leaves: bool,
    ids: Vec<u32>,
    scores: Vec<f64>,
    names: Vec<Option<Arc<[u8]>>>,
    name_bytes: usize,
}

impl Branch {
    pub fn new(holds_leaves: bool) -> Self {
        Self { holds_leaves, ..Self::default() }
    }

    #[inline]
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    pub fn footprint(&self) -> usize {
        const PER_CHILD: usize = size_of::<(usize, f64, Option<Arc<[u8]>>)>() + size_of::<u32>();
        size_of::<Self>() + self.ids.len().next_power_of_two() * PER_CHILD + self.name_bytes
    }

    /// The place of the child in which `boundary` falls.
    #[inline]
    pub fn place_of(&self, boundary: Boundary<'_>) -> usize {
        // Together, so that the search and what follows it wait for memory once.
        prefetch_bytes(self.scores.as_ptr().cast(), size_of_val(&self.scores[..]));
        prefetch_bytes(self.ids.as_ptr().cast(), size_of_val(&self.ids[..]));
        let scores = &self.scores[1..];
        let lower = scores.partition_point(|&score| score < boundary.score);
        prefetch(self.counts.as_ptr().wrapping_add(lower));
        if scores.get(lower) != Some(&boundary.score) {
            return lower;
        }
        let equal = scores[lower..].partition_point(|&score| score == boundary.score);
        let names = &self.names[1 + lower..][..equal];
        if boundary.has_name() {
            names.iter().flatten().for_each(|name| prefetch(name[..].as_ptr()));
        }
        lower + names.partition_point(|name| boundary.tie.follows(name.as_deref().unwrap_or(&[])))
    }

    /// The place of the child that holds `rank` of the `total` here, and the rank within it.
    #[inline]
    pub fn place_at(&self, rank: usize, total: usize) -> (usize, usize) {
        let (mut place, mut start) = (0, 0);
        if rank < total / 2 {
            while start + self.counts[place] <= rank {
                start += self.counts[place];
                place += 1;
            }
        } else {
            (place, start) = (self.counts.len(), total);
            while start > rank {
                place -= 1;
                start -= self.counts[place];
            }
        }
        (place, rank - start)
    }

    pub fn insert(&mut self, place: usize, Child { id, count, separator }: Child) {
        self.name_bytes += separator.name.as_ref().map_or(0, |name| name.len());
        self.ids.insert(place, id);
        self.counts.insert(place, count);
        self.scores.insert(place, separator.score);
        self.names.insert(place, separator.name);
    }

    pub fn remove(&mut self, place: usize) -> Child {
        let separator =
            Separator { score: self.scores.remove(place), name: self.names.remove(place) };
        self.name_bytes -= separator.name.as_ref().map_or(0, |name| name.len());
        Child { id: self.ids.remove(place), count: self.counts.remove(place), separator }
    }

    pub fn separator(&self, place: usize) -> Separator {
        Separator { score: self.scores[place], name: self.names[place].clone() }
    }

    /// Removes the children from `place` on.
    pub fn take_from(&mut self, place: usize) -> Vec<Child> {
        let mut taken: Vec<_> = (place..self.ids.len()).rev().map(|at| self.remove(at)).collect();
        taken.reverse();
        taken
    }

    /// Puts another node, which holds the same stretch of members, at `place`.
    pub fn replace(&mut self, place: usize, id: u32, count: usize) {
        (self.ids[place], self.counts[place]) = (id, count);
    }
}

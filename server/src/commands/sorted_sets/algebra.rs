//! Unions, intersections and differences of sorted sets and plain sets.
//!
//! Sources are taken smallest first. That is quickest, and it makes sums round as Redis' do.

use std::ops::ControlFlow;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry::{Occupied, Vacant};
use store::set::{self, Name, Set};
use store::sorted_set::{self, Scored, SortedSet};
use store::{Stage, WrongType};

use super::gathered::Gathered;
use crate::command::prelude::*;

/// The members whose lookups are prefetched together.
const GROUP: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights of the sources that have the member.
    Count,
}

impl Aggregate {
    #[inline]
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    #[inline]
    fn fold(self, so_far: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(so_far + next),
            Self::Min if next < so_far => next,
            Self::Max if next > so_far => next,
            _ => so_far,
        }
    }
}

#[inline]
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

#[derive(Clone, Copy)]
enum Members<'a> {
    Sorted(SortedSet<'a>),
    /// Every score is one.
    Plain(Set<'a>),
}

pub struct Source<'a> {
    members: Members<'a>,
    pub weight: f64,
}

impl<'a> Source<'a> {
    pub fn new(entry: Option<Entry<'a>>) -> Result<Self, WrongType> {
        let members = (sorted_set::read(entry).map(Members::Sorted))
            .or_else(|_| set::read_or_empty(entry).map(Members::Plain))?;
        Ok(Self { members, weight: 1.0 })
    }

    /// The work of reading all of it.
    pub fn steps(&self) -> usize {
        let bytes = match self.members {
            Members::Sorted(set) => set.footprint(),
            Members::Plain(set) => set.footprint(),
        };
        Leeway::weigh(self.len(), self.len(), bytes)
    }

    fn len(&self) -> usize {
        match self.members {
            Members::Sorted(set) => set.len(),
            Members::Plain(set) => set.len(),
        }
    }

    #[inline]
    fn score(&self, name: Key<'_>) -> Option<f64> {
        match self.members {
            Members::Sorted(set) => set.score(name),
            Members::Plain(set) => set.contains(name).then_some(1.0),
        }
    }

    fn prefetch(&self, group: &[Candidate<'_>]) {
        let is_worth_it = match self.members {
            Members::Sorted(set) => set.is_beyond_cache(),
            Members::Plain(set) => set.is_beyond_cache(),
        };
        for stage in [Stage::Bucket, Stage::Record].into_iter().filter(|_| is_worth_it) {
            group.iter().for_each(|candidate| match self.members {
                Members::Sorted(set) => set.prefetch(candidate.hash, stage),
                Members::Plain(set) => set.prefetch(candidate.hash, stage),
            });
        }
    }

    /// Shows `visit` the members, a few at a time, until it breaks.
    fn for_groups(&self, mut visit: impl FnMut(&mut Vec<Candidate<'a>>) -> ControlFlow<()>) {
        let members: &mut dyn Iterator<Item = _> = match self.members {
            Members::Sorted(set) => &mut set.iter().map(|it| (Name::Stored(it.name), it.score)),
            Members::Plain(set) => &mut set.iter().map(|name| (name, 1.0)),
        };
        let mut candidates =
            members.map(|(name, score)| Candidate { hash: Key::new(&name).hash, name, score });
        let mut group = Vec::with_capacity(GROUP);
        loop {
            group.clear();
            group.extend(candidates.by_ref().take(GROUP));
            if group.is_empty() || visit(&mut group).is_break() {
                return;
            }
        }
    }
}

struct Candidate<'a> {
    name: Name<'a>,
    hash: u64,
    score: f64,
}

impl Candidate<'_> {
    #[inline]
    fn key(&self) -> Key<'_> {
        Key { bytes: &self.name, hash: self.hash }
    }

    #[inline]
    fn member(&self) -> Scored<'_> {
        Scored { score: self.score, name: &self.name }
    }
}

/// A union's members, and their indexes by hash.
struct Union {
    members: Gathered,
    indexes: HashTable<(u64, usize)>,
}

impl Union {
    fn new(sources: &[Source<'_>], aggregate: Aggregate) -> Self {
        let largest = sources.iter().map(Source::len).max().unwrap_or(0);
        let mut union =
            Self { members: Gathered::default(), indexes: HashTable::with_capacity(largest) };
        for source in sources {
            source.for_groups(|group| {
                for candidate in group {
                    candidate.score = zero_if_nan(aggregate.weigh(candidate.score, source.weight));
                    union.add(candidate, aggregate);
                }
                ControlFlow::Continue(())
            });
        }
        union
    }

    #[inline]
    fn add(&mut self, candidate: &Candidate<'_>, aggregate: Aggregate) {
        let is_same = |&(_, index): &_| candidate.key().is(self.members.get(index).name);
        match self.indexes.entry(candidate.hash, is_same, |&(hash, _)| hash) {
            Occupied(entry) => {
                let score = self.members.score_mut(entry.get().1);
                *score = aggregate.fold(*score, candidate.score);
            }
            Vacant(entry) => {
                entry.insert((candidate.hash, self.members.len()));
                self.members.push(candidate.member());
            }
        }
    }

    fn contains(&self, name: Key<'_>) -> bool {
        self.indexes.find(name.hash, |&(_, index)| name.is(self.members.get(index).name)).is_some()
    }
}

pub fn union(sources: &mut [Source<'_>], aggregate: Aggregate) -> Gathered {
    sources.sort_by_key(Source::len);
    Union::new(sources, aggregate).members
}

pub fn intersection(sources: &mut [Source<'_>], aggregate: Aggregate) -> Gathered {
    let mut result = Gathered::default();
    for_common(sources, aggregate, |group| {
        group.iter().for_each(|candidate| result.push(candidate.member()));
        ControlFlow::Continue(())
    });
    result
}

/// A limit often ends the count early, so it begins here whatever the sizes.
pub fn count_common(sources: &mut [Source<'_>], limit: usize, leeway: Leeway) -> Outcome<usize> {
    let (mut count, mut steps, steps_per_group) = (0, 0, GROUP * sources.len());
    for_common(sources, Aggregate::Min, |group| {
        (count, steps) = (count + group.len(), steps + steps_per_group);
        match count >= limit || leeway.is_exceeded_by(steps) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    leeway.allow(steps).map(|()| count.min(limit))
}

fn for_common(
    sources: &mut [Source<'_>],
    aggregate: Aggregate,
    mut visit: impl FnMut(&[Candidate<'_>]) -> ControlFlow<()>,
) {
    sources.sort_by_key(Source::len);
    let Some((first, others)) = sources.split_first() else { return };
    first.for_groups(|group| {
        for candidate in &mut *group {
            candidate.score = zero_if_nan(aggregate.weigh(candidate.score, first.weight));
        }
        sift(group, others, |candidate, source, score| {
            let weighed = score.map(|score| aggregate.weigh(score, source.weight));
            weighed.map(|next| candidate.score = aggregate.fold(candidate.score, next)).is_some()
        });
        visit(group)
    });
}

pub fn difference(sources: &[Source<'_>]) -> Gathered {
    let mut result = Gathered::default();
    let Some((first, others)) = sources.split_first() else { return result };
    // Many small sources are quicker to merge than to look in one by one.
    let merges = first.len() * others.len() > 4 * sources.iter().map(Source::len).sum::<usize>();
    let merged = merges.then(|| Union::new(others, Aggregate::Min));
    first.for_groups(|group| {
        match &merged {
            Some(merged) => group.retain(|candidate| !merged.contains(candidate.key())),
            None => sift(group, others, |_, _, score| score.is_none()),
        }
        group.iter().for_each(|candidate| result.push(candidate.member()));
        ControlFlow::Continue(())
    });
    result
}

/// Keeps the candidates that `keep` accepts on seeing their score, or none, in every source.
#[inline]
fn sift(
    group: &mut Vec<Candidate<'_>>,
    sources: &[Source<'_>],
    keep: impl Fn(&mut Candidate<'_>, &Source<'_>, Option<f64>) -> bool,
) {
    for source in sources {
        if group.is_empty() {
            return;
        }
        source.prefetch(group);
        group.retain_mut(|candidate| keep(candidate, source, source.score(candidate.key())));
    }
}

//! The order of members, and ways to name a part of it.

use std::cmp::Ordering;
use std::ops::Range;

/// A member. Its score is never NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored<'a> {
    pub score: f64,
    pub name: &'a [u8],
}

impl<'a> Scored<'a> {
    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal);
        by_score.then_with(|| self.name.cmp(other.name))
    }

    /// The point just after this member.
    #[inline]
    pub(super) fn boundary(self) -> Boundary<'a> {
        Boundary { score: self.score, tie: NameBound::After(self.name) }
    }
}

/// A point between names.
#[derive(Clone, Copy, Debug)]
pub enum NameBound<'a> {
    Start,
    Before(&'a [u8]),
    After(&'a [u8]),
    End,
}

impl NameBound<'_> {
    #[inline]
    pub(super) fn follows(self, name: &[u8]) -> bool {
        match self {
            Self::Start => false,
            Self::Before(bound) => name < bound,
            Self::After(bound) => name <= bound,
            Self::End => true,
        }
    }
}

/// A point between members: a score, and a point among the names that have it.
#[derive(Clone, Copy, Debug)]
pub struct Boundary<'a> {
    pub(super) score: f64,
    pub(super) tie: NameBound<'a>,
}

impl Boundary<'_> {
    #[inline]
    pub fn before(score: f64) -> Self {
        Self { score, tie: NameBound::Start }
    }

    #[inline]
    pub fn after(score: f64) -> Self {
        Self { score, tie: NameBound::End }
    }

    #[inline]
    pub(super) fn has_name(self) -> bool {
        matches!(self.tie, NameBound::Before(_) | NameBound::After(_))
    }

    #[inline]
    pub(super) fn follows<'n>(self, score: f64, name: impl FnOnce() -> &'n [u8]) -> bool {
        if score == self.score { self.tie.follows(name()) } else { score < self.score }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    /// Up to `count` of the ranks that come first in this order.
    #[inline]
    pub fn first(self, ranks: Range<usize>, count: usize) -> Range<usize> {
        let count = count.min(ranks.len());
        match self {
            Self::Ascending => ranks.start..ranks.start + count,
            Self::Descending => ranks.end - count..ranks.end,
        }
    }

    /// The ranks without those of [`Order::first`].
    #[inline]
    pub fn skip(self, ranks: Range<usize>, count: usize) -> Range<usize> {
        let count = count.min(ranks.len());
        match self {
            Self::Ascending => ranks.start + count..ranks.end,
            Self::Descending => ranks.start..ranks.end - count,
        }
    }

    #[inline]
    pub(super) fn next(self, ranks: &mut Range<usize>) -> Option<usize> {
        match self {
            Self::Ascending => ranks.next(),
            Self::Descending => ranks.next_back(),
        }
    }
}

/// The number of indexes below `len` that pass a test which the lower ones pass.
#[inline]
pub(super) fn bisect(len: usize, passes: impl Fn(usize) -> bool) -> usize {
    let (mut start, mut size) = (0, len);
    while size > 1 {
        let half = size / 2;
        start = std::hint::select_unpredictable(passes(start + half), start + half, start);
        size -= half;
    }
    start + usize::from(size == 1 && passes(start))
}

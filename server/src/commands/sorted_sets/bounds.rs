//! The two arguments that name a part of a sorted set.

use std::ops::Range;

use store::sorted_set::{Boundary, NameBound, Order, SortedSet};

use crate::command::float::parse_double_loosely;
use crate::command::prelude::*;
use crate::commands::shared::ranks;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Name,
}

#[derive(Clone, Copy)]
pub enum Bounds<'a> {
    /// The first and the last, counted in this order.
    Ranks(i64, i64, Order),
    Scores(Boundary<'a>, Boundary<'a>),
    Names(NameBound<'a>, NameBound<'a>),
}

impl<'a> Bounds<'a> {
    /// Reads the arguments at `index` and after it, of which the first is where `order` starts.
    #[inline]
    pub fn parse(args: Args<'a>, index: usize, by: By, order: Order) -> Outcome<Self> {
        let (low, high) = match order {
            Order::Ascending => (args.at(index), args.at(index + 1)),
            Order::Descending => (args.at(index + 1), args.at(index)),
        };
        Ok(match by {
            By::Rank => Self::Ranks(args.integer(index)?, args.integer(index + 1)?, order),
            By::Score => Self::Scores(score_bound(low, true)?, score_bound(high, false)?),
            By::Name => Self::Names(name_bound(low, true)?, name_bound(high, false)?),
        })
    }

    #[inline]
    pub fn ranks(self, set: SortedSet<'_>) -> Range<usize> {
        match self {
            Self::Ranks(first, last, order) => {
                let counted = ranks::resolve(first, last, set.len());
                order.first(order.skip(0..set.len(), counted.start), counted.len())
            }
            Self::Scores(start, end) => set.ranks_between(start, end),
            Self::Names(start, end) => set.ranks_between_names(start, end),
        }
    }
}

#[inline]
fn score_bound(text: &[u8], is_low: bool) -> Outcome<Boundary<'static>> {
    let excluded = text.strip_prefix(b"(");
    let score = parse_double_loosely(excluded.unwrap_or(text));
    let score = score.ok_or(Error::new("ERR min or max is not a float"))?;
    Ok(if excluded.is_none() == is_low { Boundary::before(score) } else { Boundary::after(score) })
}

fn name_bound(text: &[u8], is_low: bool) -> Outcome<NameBound<'_>> {
    Ok(match (text, is_low) {
        ([b'-'] | [b'-', 0, ..], _) => NameBound::Start,
        ([b'+'] | [b'+', 0, ..], _) => NameBound::End,
        ([b'[', name @ ..], true) | ([b'(', name @ ..], false) => NameBound::Before(name),
        ([b'[' | b'(', name @ ..], _) => NameBound::After(name),
        _ => return Err(Error::new("ERR min or max not valid string range item")),
    })
}

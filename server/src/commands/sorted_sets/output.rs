//! Members and scores as replies.

use std::ops::Range;

use store::Object;
use store::sorted_set::{Frozen, Order, Scored, SortedSet};

use crate::command::prelude::*;

/// More members than this, or more bytes, are encoded from a frozen value by the sending thread.
const MEMBERS_AT_ONCE: usize = 1024;
const BYTES_AT_ONCE: usize = 64 * 1024;

/// How an array holds members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Names,
    /// Each name is followed by its score.
    Flat,
    /// Each member is an array of its name and its score.
    Pairs,
}

impl Layout {
    #[inline]
    pub fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Self::Names,
            (true, false) => Self::Flat,
            (true, true) => Self::Pairs,
        }
    }

    #[inline]
    pub fn header(self, reply: &mut Reply, members: usize) {
        reply.array(if self == Self::Flat { members * 2 } else { members });
    }

    #[inline]
    pub fn write(self, reply: &mut Reply, member: Scored<'_>) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(member.name);
        if self != Self::Names {
            reply.double(member.score);
        }
    }

    /// An array of the members at `ranks`.
    #[inline]
    pub fn range(self, reply: &mut Reply, set: SortedSet<'_>, ranks: Range<usize>, order: Order) {
        self.header(reply, ranks.len());
        let Value::Object(large) = set else {
            return set.range(ranks, order).for_each(|member| self.write(reply, member));
        };
        let at_once = if ranks.len() <= MEMBERS_AT_ONCE { ranks.clone() } else { 0..0 };
        let rest = order.skip(ranks, self.write_slice(reply, set.range(at_once, order)));
        if !rest.is_empty() {
            let weight = large.footprint() / set.len() * rest.len();
            self.stream(reply, weight, large.freeze(), rest, order);
        }
    }

    fn stream(
        self,
        reply: &mut Reply,
        weight: usize,
        frozen: Frozen,
        mut ranks: Range<usize>,
        order: Order,
    ) {
        reply.stream(weight, move |reply: &mut Reply| {
            let written = self.write_slice(reply, frozen.range(ranks.clone(), order));
            ranks = order.skip(ranks.clone(), written);
            if ranks.is_empty() { Progress::Done } else { Progress::More }
        });
    }

    /// Returns how many it wrote.
    #[inline]
    fn write_slice<'a>(
        self,
        reply: &mut Reply,
        members: impl Iterator<Item = Scored<'a>>,
    ) -> usize {
        let (full, mut written) = (reply.weight() + BYTES_AT_ONCE, 0);
        for member in members {
            self.write(reply, member);
            written += 1;
            if reply.weight() >= full {
                break;
            }
        }
        written
    }
}

#[inline]
pub fn score_or_null(reply: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

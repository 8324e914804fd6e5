//! Going through a range of an array in short steps, of which the main thread takes only the first.

use std::ops::Range;

use store::array::{Array, Element};

use super::parse_index;
use crate::command::prelude::*;

/// The work of one step. An element counts as its bytes plus the cost that the caller gives.
pub const STEP_BUDGET: usize = 64 * 1024;
/// The cost of encoding an element.
pub const ENCODING: usize = 32;
/// The cost of parsing or testing an element.
pub const EXAMINING: usize = 128;

/// The indexes that are still to be visited.
#[derive(Clone)]
pub struct Span {
    pub range: Range<u64>,
    pub reverse: bool,
}

impl Span {
    /// Both ends are included, and either may be the greater.
    pub fn between(first: u64, last: u64) -> Self {
        Self { range: first.min(last)..first.max(last) + 1, reverse: first > last }
    }

    /// From arguments 2 and 3.
    pub fn parse(args: Args<'_>) -> Outcome<Self> {
        Ok(Self::between(parse_index(args.at(2))?, parse_index(args.at(3))?))
    }

    pub fn width(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Visits the next elements. `visit` can end the whole walk by returning `Done`.
    #[inline]
    pub fn step_elements(
        &mut self,
        array: Array<'_>,
        cost: usize,
        mut visit: impl FnMut(u64, Element<'_>) -> Progress,
    ) -> Progress {
        let mut spent = 0;
        for (index, element) in array.items(self.range.clone(), self.reverse) {
            if visit(index, element) == Progress::Done {
                break;
            }
            spent += cost + element.size();
            if spent >= STEP_BUDGET {
                match self.reverse {
                    false => self.range.start = index + 1,
                    true => self.range.end = index,
                }
                return Progress::More;
            }
        }
        Progress::Done
    }

    /// Visits the next positions, empty or not.
    #[inline]
    pub fn step_positions(
        &mut self,
        array: Array<'_>,
        mut visit: impl FnMut(Option<Element<'_>>),
    ) -> Progress {
        let (mut items, mut spent) = (array.items(self.range.clone(), self.reverse).peekable(), 0);
        while spent < STEP_BUDGET {
            let next = if self.reverse { self.range.next_back() } else { self.range.next() };
            let Some(position) = next else { return Progress::Done };
            let element = items.next_if(|&(index, _)| index == position).map(|item| item.1);
            spent += ENCODING + element.map_or(0, Element::size);
            visit(element);
        }
        Progress::More
    }
}

/// Takes the first step now, and leaves any more to the thread that sends the reply, on a frozen
/// copy. The steps go through about `elements` elements.
#[inline]
pub fn answer_in_steps(
    reply: &mut Reply,
    array: Array<'_>,
    elements: impl FnOnce() -> usize,
    mut step: impl FnMut(Array<'_>, &mut Reply) -> Progress + Send + 'static,
) {
    if step(array, reply) == Progress::More {
        let (totals, frozen) = (array.totals(), array.to_tree());
        let element_size = totals.bytes.div_ceil(totals.elements.max(1));
        let weight = elements().min(totals.elements) * element_size + STEP_BUDGET;
        reply.stream(weight, move |reply: &mut Reply| step(Array::Object(&frozen), reply));
    }
}

/// The `count` positions before `end`, going on from `wrap` if they reach zero; the earlier first.
pub fn positions_before(end: u64, count: u64, wrap: u64) -> [Range<u64>; 2] {
    [wrap - count.saturating_sub(end)..wrap, end.saturating_sub(count)..end]
}

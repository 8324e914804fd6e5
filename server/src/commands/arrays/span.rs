//! Going through a range of an array in short steps, of which the main thread takes only the first.

use std::ops::Range;

use store::array::{Array, Element};

use super::parse_index;
use crate::command::prelude::*;

/// The work of one step, in bytes or their equivalent.
pub const STEP_BUDGET: usize = 64 * 1024;
/// The cost of encoding a position, beside its bytes.
pub const ENCODING: usize = 32;

#[inline]
pub fn encoding_cost(element: Element<'_>) -> usize {
    ENCODING + element.size()
}

/// The cost of testing an element once.
#[inline]
pub fn examining_cost(element: Element<'_>) -> usize {
    match element {
        Element::Integer(_) => 16,
        Element::Text(text) => 32 + text.len() / 2,
    }
}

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
        cost: impl Fn(Element<'_>) -> usize,
        mut visit: impl FnMut(u64, Element<'_>) -> Progress,
    ) -> Progress {
        let mut spent = 0;
        for (index, element) in array.items(self.range.clone(), self.reverse) {
            if visit(index, element) == Progress::Done {
                break;
            }
            spent += cost(element);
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
            spent += element.map_or(ENCODING, encoding_cost);
            visit(element);
        }
        Progress::More
    }
}

/// [`Reply::steps`] for an array. `size` is about the bytes that the steps themselves encode.
#[inline]
pub fn answer_in_steps(
    reply: &mut Reply,
    array: Array<'_>,
    size: impl FnOnce() -> usize,
    step: impl FnMut(Array<'_>, &mut Reply) -> Progress + Send + 'static,
) {
    reply.steps(array, step, |mut step| {
        let (weight, frozen) = (size().max(Reply::STEP_WEIGHT), array.to_tree());
        (weight, move |reply: &mut Reply| step(Array::Object(&frozen), reply))
    });
}

/// The bytes of so many average elements.
pub fn typical_size(array: Array<'_>, elements: usize) -> usize {
    let totals = array.totals();
    elements * totals.bytes.div_ceil(totals.elements.max(1))
}

/// The `count` positions before `end`, going on from `wrap` if they reach zero; the earlier first.
pub fn positions_before(end: u64, count: u64, wrap: u64) -> [Range<u64>; 2] {
    [wrap - count.saturating_sub(end)..wrap, end.saturating_sub(count)..end]
}

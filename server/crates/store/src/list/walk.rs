//! Reading a stretch of a list, in either direction.

use std::ops::Range;

use super::deque::Place;
use super::node::Node;
use super::run::{Elements, Run};
use super::{Deque, Element, End, List, inline};
use crate::Value;

#[derive(Clone)]
pub struct Walk<'a> {
    from: End,
    /// What is left of the present node: one of these two.
    elements: Elements<'a>,
    rope: Option<Element<'a>>,
    node: Option<(&'a Deque, Place)>,
    /// The elements to come from later nodes.
    later: usize,
}

impl<'a> Walk<'a> {
    #[inline]
    pub(super) fn new(list: List<'a>, ranks: Range<usize>, from: End) -> Self {
        let (run, selected) = match list {
            Value::Packed(body) => (inline::run(body), ranks.clone()),
            Value::Object(_) => (Run::EMPTY, 0..0),
        };
        let elements = run.select(selected);
        let mut walk = Self { from, elements, rope: None, node: None, later: 0 };
        if let Value::Object(deque) = list
            && !ranks.is_empty()
        {
            let first = if from == End::Front { ranks.start } else { ranks.end - 1 };
            let (place, rank) = deque.locate(first);
            let skipped = from.distance(deque.node(place).len(), rank);
            walk.later = ranks.len();
            walk.enter(deque, place, skipped);
        }
        walk
    }

    fn enter(&mut self, deque: &'a Deque, place: Place, skipped: usize) {
        let node = deque.node(place);
        let count = self.later.min(node.len() - skipped);
        match node {
            Node::Run(buffer) => {
                let reached = self.from.ranks(node.len(), skipped + count);
                let start = reached.start + if self.from == End::Front { skipped } else { 0 };
                self.elements = buffer.run().select(start..start + count);
            }
            Node::Rope(rope) => self.rope = Some(Element::Chunks(rope.chunks())),
        }
        (self.node, self.later) = (Some((deque, place)), self.later - count);
    }

    #[inline(never)]
    fn next_beyond_run(&mut self) -> Option<Element<'a>> {
        self.rope.take().or_else(|| {
            let (deque, place) = self.node.filter(|_| self.later > 0)?;
            self.enter(deque, deque.step(place, self.from), 0);
            self.next()
        })
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        self.elements.next_from(self.from).or_else(|| self.next_beyond_run())
    }
}

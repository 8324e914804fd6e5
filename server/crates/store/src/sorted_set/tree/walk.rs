//! Reads a range of ranks, from either end.

use std::ops::Range;

use super::Tree;
use crate::sorted_set::leaf::Leaf;
use crate::sorted_set::{Order, Scored};

pub struct Walk<'a> {
    tree: &'a Tree,
    order: Order,
    /// The leaf being read, and its slots that are still to come.
    run: Option<(&'a Leaf, &'a [u8])>,
    /// The ranks beyond that leaf.
    rest: Range<usize>,
}

impl Tree {
    #[inline]
    pub fn walk(&self, ranks: Range<usize>, order: Order) -> Walk<'_> {
        Walk { tree: self, order, run: None, rest: ranks }
    }
}

impl Walk<'_> {
    /// Asking for all of a leaf's members at once lets their cache misses overlap.
    fn enter_leaf(&mut self) -> Option<()> {
        let (id, position) = self.tree.locate(self.order.next(&mut self.rest.clone())?);
        let leaf = self.tree.leaf(id);
        let available = match self.order {
            Order::Ascending => position..leaf.len(),
            Order::Descending => 0..position + 1,
        };
        let positions = self.order.first(available, self.rest.len());
        self.rest = self.order.skip(self.rest.clone(), positions.len());
        let slots = &leaf.order()[positions];
        slots.iter().for_each(|&slot| leaf.prefetch_member(slot));
        self.run = Some((leaf, slots));
        Some(())
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        loop {
            if let Some((leaf, slots)) = &mut self.run {
                let slot = match self.order {
                    Order::Ascending => slots.split_off_first(),
                    Order::Descending => slots.split_off_last(),
                };
                if let Some(&slot) = slot {
                    return Some(leaf.get(slot));
                }
            }
            self.enter_leaf()?;
        }
    }
}

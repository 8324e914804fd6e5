//! A counted B+ tree of members, in order of score and then name.
//!
//! Nodes have numbers, and each knows its parent, so a member's rank follows from its handle
//! without a comparison. A clone shares the nodes, and a write copies those that it changes.

mod reshape;
mod walk;

use std::ops::Range;

use slab::Slab;
use triomphe::Arc;
pub use walk::Walk;

use super::branch::{Branch, Link};
use super::leaf::{Leaf, SLOTS};
use super::pool::Pool;
use super::{Boundary, Scored};
use crate::relocation::Mover;
use crate::table::Handle;

/// Told of members that now fill a new leaf, from slot zero on: their old handles, and that leaf.
pub trait OnMove: FnMut(&Tree, &[Handle], u32) {}

impl<F: FnMut(&Tree, &[Handle], u32)> OnMove for F {}

#[inline]
pub fn handle(leaf: u32, slot: u8) -> Handle {
    Handle::from(leaf) * SLOTS as Handle + Handle::from(slot)
}

#[inline]
fn parts(handle: Handle) -> (u32, u8) {
    ((handle / SLOTS as Handle) as u32, (handle % SLOTS as Handle) as u8)
}

/// The root is always a branch, and has no children only while the tree is empty.
#[derive(Clone)]
pub struct Tree {
    leaves: Pool<Leaf>,
    branches: Slab<Arc<Branch>>,
    root: u32,
    len: usize,
    node_bytes: usize,
}

impl Default for Tree {
    fn default() -> Self {
        let mut tree =
            Self { leaves: Pool::new(), branches: Slab::new(), root: 0, len: 0, node_bytes: 0 };
        tree.root = tree.add_branch(Branch::new(true));
        tree
    }
}

impl Tree {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        let branches = self.branches.capacity() * 2 * size_of::<usize>();
        size_of::<Self>() + self.node_bytes + self.leaves.footprint() + branches
    }

    /// Moves one chunk of leaves and one branch. Returns whether others follow them.
    pub fn relocate(&mut self, number: usize, mover: &mut Mover<'_>) -> bool {
        if let Some(branch) = self.branches.get_mut(number) {
            mover.shared(branch);
        }
        self.leaves.relocate(number, mover, Leaf::relocate)
            || number.saturating_add(1) < self.branches.capacity()
    }

    #[inline]
    pub fn leaf(&self, id: u32) -> &Leaf {
        self.leaves.get(id)
    }

    #[inline]
    pub fn slot(&self, handle: Handle) -> (&Leaf, u8) {
        let (id, slot) = parts(handle);
        (self.leaf(id), slot)
    }

    #[inline]
    pub fn rank(&self, handle: Handle) -> usize {
        let (leaf, slot) = self.slot(handle);
        self.count_before_node(leaf.link) + leaf.position(slot)
    }

    #[inline]
    pub fn count_before(&self, boundary: Boundary<'_>) -> usize {
        if self.len == 0 {
            return 0;
        }
        let leaf = self.leaf(self.leaf_of(boundary));
        if boundary.has_name() {
            leaf.prefetch_all();
        }
        leaf.count_before(boundary) + self.count_before_node(leaf.link)
    }

    /// The leaf that holds `rank`, and the position in it.
    #[inline]
    pub fn locate(&self, mut rank: usize) -> (u32, usize) {
        let mut total = self.len;
        let id = self.descend(self.root, |branch| {
            let place;
            (place, rank) = branch.place_at(rank, total);
            total = branch.counts[place];
            place
        });
        (id, rank)
    }

    #[inline]
    pub fn at(&self, rank: usize) -> Scored<'_> {
        let (id, position) = self.locate(rank);
        let leaf = self.leaf(id);
        leaf.get(leaf.order()[position])
    }

    /// Adds a member whose name is not in the tree.
    #[inline]
    pub fn insert(&mut self, member: Scored<'_>, on_move: impl OnMove) -> Handle {
        if self.len == 0 {
            return handle(self.push(&[member], 1), 0);
        }
        let id = self.leaf_of(member.boundary());
        self.leaf(id).prefetch_all();
        let position = self.leaf(id).count_before(member.boundary());
        if self.leaf(id).len() == SLOTS {
            return self.insert_in_full(id, position, member, on_move);
        }
        let (slot, link) = self.edit_leaf(id, |leaf| (leaf.insert(position, member), leaf.link));
        self.count(link, 1);
        handle(id, slot)
    }

    /// Gives the member at `old` its new score, and returns its handle from then on.
    #[inline]
    pub fn rescore(&mut self, old: Handle, member: Scored<'_>, mut on_move: impl OnMove) -> Handle {
        let (id, slot) = parts(old);
        if self.leaves.get_mut(id).rescore(slot, member) {
            return old;
        }
        self.remove(old, &mut on_move);
        self.insert(member, on_move)
    }

    #[inline]
    pub fn remove(&mut self, handle: Handle, on_move: impl OnMove) {
        let (id, slot) = parts(handle);
        let position = self.leaf(id).position(slot);
        self.remove_run(id, position..position + 1, on_move);
    }

    #[inline]
    pub fn remove_run(&mut self, id: u32, positions: Range<usize>, on_move: impl OnMove) {
        let (link, left) = (self.leaf(id).link, self.leaf(id).len() - positions.len());
        self.count(link, -(positions.len() as isize));
        if left == 0 {
            self.drop_leaf(id);
            return self.detach(link);
        }
        self.edit_leaf(id, |leaf| leaf.remove(positions));
        if let Some(first) = self.pair_to_merge(link, left, |branch, place| branch.counts[place]) {
            self.merge_leaves(first, on_move);
        }
    }

    #[inline]
    fn branch(&self, id: u32) -> &Branch {
        &self.branches[id as usize]
    }

    /// `None` above the root.
    #[inline]
    fn above(&self, link: Link) -> Option<Link> {
        (link.parent() != self.root).then(|| self.branch(link.parent()).link)
    }

    #[inline]
    fn ancestry(&self, link: Link) -> impl Iterator<Item = Link> {
        std::iter::successors(Some(link), |&link| self.above(link))
    }

    /// Follows the places that `choose` gives, from a branch down to a leaf.
    #[inline]
    fn descend(&self, mut id: u32, mut choose: impl FnMut(&Branch) -> usize) -> u32 {
        loop {
            let branch = self.branch(id);
            id = branch.ids()[choose(branch)];
            if branch.holds_leaves {
                return id;
            }
        }
    }

    #[inline]
    fn leaf_of(&self, boundary: Boundary<'_>) -> u32 {
        self.descend(self.root, |branch| branch.place_of(boundary))
    }

    #[inline]
    fn count_before_node(&self, link: Link) -> usize {
        let before = |link: Link| self.branch(link.parent()).counts[..link.place()].iter().sum();
        self.ancestry(link).map::<usize, _>(before).sum()
    }

    /// Adds to the counts of a node and of all above it.
    #[inline]
    fn count(&mut self, mut link: Link, change: isize) {
        self.len = self.len.wrapping_add_signed(change);
        loop {
            let branch = Arc::make_mut(&mut self.branches[link.parent() as usize]);
            let count = &mut branch.counts[link.place()];
            *count = count.wrapping_add_signed(change);
            if link.parent() == self.root {
                return;
            }
            link = branch.link;
        }
    }

    #[inline]
    fn edit_leaf<T>(&mut self, id: u32, edit: impl FnOnce(&mut Leaf) -> T) -> T {
        let leaf = self.leaves.get_mut(id);
        self.node_bytes -= leaf.footprint();
        let result = edit(leaf);
        self.node_bytes += leaf.footprint();
        result
    }
}

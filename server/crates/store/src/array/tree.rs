//! The large form: a B+ tree over slices, by index, in which every branch knows what is below it.

use std::ops::{AddAssign, SubAssign};

use triomphe::Arc;

use super::leaf::Leaf;
use super::slice::Slice;
use super::{Edit, Element};
use crate::prefetch::{CACHE_LINE, prefetch, prefetch_bytes};
use crate::relocation::{Mover, Part};
use crate::{Object, Stage};

const FANOUT: usize = 64;
/// What a node takes in its parent.
const ENTRY_SIZE: usize = size_of::<u64>() + size_of::<Node>();

/// What a tree, or a part of one, is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub elements: usize,
    pub slices: usize,
    /// The slices without gaps, and their elements.
    pub dense_slices: usize,
    pub dense_elements: usize,
    pub branches: usize,
    pub bytes: usize,
}

impl Totals {
    #[inline]
    pub(super) fn of_slice(slice: Slice<'_>, bytes: usize) -> Self {
        let (elements, dense_slices) = (slice.count(), usize::from(slice.is_dense()));
        let dense_elements = elements * dense_slices;
        Self { elements, slices: 1, dense_slices, dense_elements, branches: 0, bytes }
    }

    #[inline]
    fn combine(&mut self, other: Self, operation: impl Fn(&mut usize, usize)) {
        operation(&mut self.elements, other.elements);
        operation(&mut self.slices, other.slices);
        operation(&mut self.dense_slices, other.dense_slices);
        operation(&mut self.dense_elements, other.dense_elements);
        operation(&mut self.branches, other.branches);
        operation(&mut self.bytes, other.bytes);
    }

    #[inline]
    fn add(&mut self, node: &Node) {
        self.combine(node.totals(), AddAssign::add_assign);
    }

    #[inline]
    fn subtract(&mut self, node: &Node) {
        self.combine(node.totals(), SubAssign::sub_assign);
    }
}

#[derive(Clone)]
pub struct Tree {
    pub(super) root: Node,
    pub(super) cursor: u64,
}

impl Tree {
    /// Moves the whole nodes that it cuts out to `cut`.
    #[inline]
    pub(super) fn edit(&mut self, edit: &Edit<'_>, cut: &mut Vec<Node>) {
        let siblings = self.root.edit(edit, cut);
        if !siblings.is_empty() {
            let nodes = [(0, self.root.clone())].into_iter().chain(siblings);
            self.root = Branch::node(nodes.unzip());
        }
        while let Node::Branch(branch) = &self.root
            && branch.children.len() < 2
        {
            self.root = branch.children.first().cloned().unwrap_or_else(Node::empty);
        }
    }
}

impl Object for Tree {
    fn relocate(&mut self, part: Part, mover: &mut Mover<'_>) -> Option<Part> {
        self.root.relocate(part as u64, mover).map(Part::from)
    }

    fn footprint(&self) -> usize {
        size_of::<Self>() + self.root.totals().bytes
    }

    fn prefetch(&self, index: u64, stage: Stage) {
        let leaf = self.root.leaf_for(index);
        if stage == Stage::Bucket {
            return prefetch(leaf.bytes().as_ptr());
        }
        let slice = leaf.slice();
        if let Some(rank) = slice.ranks(&(index..index.saturating_add(1))).next()
            && let Element::Text(text) = slice.element(rank)
        {
            prefetch_bytes(text.as_ptr(), text.len().min(CACHE_LINE));
        }
    }
}

/// Only the root is ever empty. All leaves are equally deep.
#[derive(Clone)]
pub enum Node {
    Leaf(Leaf),
    Branch(Arc<Branch>),
}

impl Node {
    pub fn empty() -> Self {
        Self::Leaf(Leaf::new(&[]))
    }

    #[inline]
    pub fn totals(&self) -> Totals {
        match self {
            Self::Leaf(leaf) => Totals::of_slice(leaf.slice(), leaf.footprint() + ENTRY_SIZE),
            Self::Branch(branch) => branch.totals,
        }
    }

    /// The slice that has `index`, if any does.
    #[inline]
    pub fn slice_for(&self, index: u64) -> Slice<'_> {
        self.leaf_for(index).slice()
    }

    #[inline]
    fn leaf_for(&self, index: u64) -> &Leaf {
        let mut node = self;
        loop {
            match node {
                Self::Leaf(leaf) => return leaf,
                Self::Branch(branch) => node = &branch.children[branch.child_for(index)],
            }
        }
    }

    /// Moves the leaf that `index` belongs to, and returns an index that belongs to the next.
    fn relocate(&mut self, index: u64, mover: &mut Mover<'_>) -> Option<u64> {
        match self {
            Self::Leaf(leaf) => {
                leaf.relocate(mover);
                None
            }
            Self::Branch(branch) => {
                let branch = Arc::get_mut(branch)?;
                let at = branch.child_for(index);
                let next = branch.children[at].relocate(index, mover);
                next.or(branch.starts.get(at + 1).copied())
            }
        }
    }

    /// The slice with the nearest element at or after `index`, or if `reverse` at or before it.
    pub fn slice_from(&self, index: u64, reverse: bool) -> Option<Slice<'_>> {
        match self {
            Self::Leaf(leaf) => Some(leaf.slice()).filter(|slice| match reverse {
                false => slice.extent().end > index,
                true => slice.extent().start <= index,
            }),
            Self::Branch(branch) => {
                let at = branch.child_for(index);
                let next = if reverse { at.wrapping_sub(1) } else { at + 1 };
                let search = |at| Self::slice_from(branch.children.get(at)?, index, reverse);
                search(at).or_else(|| search(next))
            }
        }
    }

    /// The number of elements before `index`.
    pub fn rank(&self, index: u64) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.slice().rank(index),
            Self::Branch(branch) => {
                let (before, rest) = branch.children.split_at(branch.child_for(index));
                before.iter().map(|node| node.totals().elements).sum::<usize>()
                    + rest[0].rank(index)
            }
        }
    }

    /// Returns the nodes that must follow this one, each with the least index that belongs to it.
    fn edit(&mut self, edit: &Edit<'_>, cut: &mut Vec<Self>) -> Vec<(u64, Self)> {
        match self {
            Self::Leaf(leaf) => match leaf.edit(edit) {
                leaves if leaves.is_empty() => Vec::new(),
                leaves => leaves.into_iter().map(|(at, leaf)| (at, Self::Leaf(leaf))).collect(),
            },
            Self::Branch(branch) => Arc::make_mut(branch).edit(edit, cut),
        }
    }

    fn is_small(&self) -> bool {
        match self {
            Self::Leaf(leaf) => leaf.is_small(),
            Self::Branch(branch) => branch.children.len() <= FANOUT / 3,
        }
    }

    /// Takes in the next node, to which the indexes from `start` on belong.
    fn absorb(&mut self, start: u64, next: Self) {
        match (&mut *self, next) {
            (Self::Leaf(leaf), Self::Leaf(next)) => leaf.absorb(&next),
            (Self::Branch(branch), Self::Branch(next)) => {
                let starts = [&branch.starts[..], &[start], &next.starts[1..]].concat();
                *self = Branch::node((starts, [&branch.children[..], &next.children].concat()));
            }
            _ => unreachable!("siblings are equally deep"),
        }
    }
}

#[derive(Clone)]
pub struct Branch {
    /// The least index that belongs to each child; but the first child takes any lower one too.
    starts: Vec<u64>,
    children: Vec<Node>,
    totals: Totals,
}

impl Branch {
    fn node((starts, children): (Vec<u64>, Vec<Node>)) -> Node {
        let bytes = size_of::<Self>() + ENTRY_SIZE;
        let mut totals = Totals { branches: 1, bytes, ..Totals::default() };
        children.iter().for_each(|child| totals.add(child));
        Node::Branch(Arc::new(Self { starts, children, totals }))
    }

    #[inline]
    fn child_for(&self, index: u64) -> usize {
        match &self.starts[1..] {
            [.., last] if *last <= index => self.starts.len() - 1,
            starts => starts.partition_point(|&start| start <= index),
        }
    }

    fn edit(&mut self, edit: &Edit<'_>, cut: &mut Vec<Node>) -> Vec<(u64, Node)> {
        let (first, children) = (self.child_for(edit.range.start), self.children.len());
        let spans = self.starts.get(first + 1).is_some_and(|&next| next < edit.range.end);
        if spans {
            let covered = first + 1..self.child_for(edit.range.end - 1);
            self.starts.drain(covered.clone());
            cut.extend(self.children.drain(covered).inspect(|node| self.totals.subtract(node)));
            self.edit_child(first + 1, edit, cut);
        }
        self.edit_child(first, edit, cut);
        // A look at a neighbour is a cache miss.
        if edit.element.is_none()
            && (spans || self.children.len() < children || self.children[first].is_small())
        {
            (first.saturating_sub(1)..=first + 1).rev().for_each(|at| self.join_if_small(at));
        }
        if self.children.len() <= FANOUT {
            return Vec::new();
        }
        let middle = self.children.len() / 2;
        let back = (self.starts.split_off(middle), self.children.split_off(middle));
        self.starts.shrink_to_fit();
        self.children.shrink_to_fit();
        back.1.iter().for_each(|node| self.totals.subtract(node));
        vec![(back.0[0], Self::node(back))]
    }

    #[inline]
    fn edit_child(&mut self, at: usize, edit: &Edit<'_>, cut: &mut Vec<Node>) {
        let child = &mut self.children[at];
        self.totals.subtract(child);
        let siblings = child.edit(edit, cut);
        self.totals.add(child);
        let is_empty = edit.element.is_none() && child.totals().elements == 0;
        for (start, node) in siblings.into_iter().rev() {
            self.totals.add(&node);
            self.starts.insert(at + 1, start);
            self.children.insert(at + 1, node);
        }
        if is_empty {
            self.remove(at);
        }
    }

    /// Joins the child `at` and the next.
    fn join_if_small(&mut self, at: usize) {
        if self.children.get(at..at + 2).is_some_and(|pair| pair.iter().all(Node::is_small)) {
            let (start, next) = self.remove(at + 1);
            self.totals.subtract(&self.children[at]);
            self.children[at].absorb(start, next);
            self.totals.add(&self.children[at]);
        }
    }

    fn remove(&mut self, at: usize) -> (u64, Node) {
        self.totals.subtract(&self.children[at]);
        (self.starts.remove(at), self.children.remove(at))
    }
}

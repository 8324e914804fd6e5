//! The large form: a tree that holds the members, and a table that finds them by name.

use std::ops::Range;

use triomphe::Arc;

use super::leaf::SLOTS;
use super::tree::{self, OnMove, Tree};
use super::{Order, Scored};
use crate::relocation::{Mover, Part};
use crate::table::{Handle, Place, Records, Table};
use crate::{Key, Object, Repeated, Stage};

/// The table's handles name a leaf of the tree and a slot in it.
#[derive(Clone, Default)]
struct InLeaves;

impl Records for InLeaves {
    const SLOTS: usize = 10;
    const HANDLE_BYTES: usize = 5;
    const MAX_BUCKETS: usize = 96;
    type Outside = Tree;

    #[inline]
    fn hash(&self, tree: &Tree, handle: Handle) -> u64 {
        let (leaf, slot) = tree.slot(handle);
        Key::new(leaf.name(slot)).hash
    }

    #[inline]
    fn prefetch(&self, tree: &Tree, handle: Handle) {
        let (leaf, slot) = tree.slot(handle);
        leaf.prefetch_name(slot);
    }
}

#[derive(Clone, Default)]
pub struct Large {
    /// Shared on its own with readers of ranges, so that they cause no copying of the table.
    tree: Arc<Tree>,
    table: Table<InLeaves>,
}

/// The members of a large sorted set at one instant, for any thread to read by rank.
#[derive(Clone)]
pub struct Frozen(Arc<Tree>);

impl Frozen {
    pub fn members(&self) -> usize {
        self.0.len()
    }

    pub fn range(&self, ranks: Range<usize>, order: Order) -> impl Iterator<Item = Scored<'_>> {
        self.0.walk(ranks, order)
    }

    pub fn at(&self, rank: usize) -> Scored<'_> {
        self.0.at(rank)
    }

    pub fn footprint(&self) -> usize {
        self.0.footprint()
    }
}

impl Large {
    /// The members are in order, and their names differ.
    pub(super) fn from_sorted<'a>(members: impl Iterator<Item = Scored<'a>>) -> Self {
        Self::build(members, false).expect("nothing was checked")
    }

    /// The members are in order. Their names are compared if they `may_repeat`.
    pub(super) fn build<'a>(
        mut members: impl Iterator<Item = Scored<'a>>,
        may_repeat: bool,
    ) -> Result<Self, Repeated> {
        let (mut tree, mut table) = (Tree::default(), Table::with_capacity(members.size_hint().0));
        let mut run = Vec::with_capacity(SLOTS);
        loop {
            run.clear();
            run.extend(members.by_ref().take(SLOTS));
            if run.is_empty() {
                return Ok(Self { tree: Arc::new(tree), table });
            }
            let id = tree.push(&run, run.len());
            let mut repeats = false;
            for_hashes(&mut table, &tree, id, 0..run.len(), |table, hash, slot| {
                let name = Key { bytes: tree.leaf(id).name(slot), hash };
                repeats |= may_repeat && find(table, &tree, name).is_some();
                table.insert(&tree, hash, None, |_| tree::handle(id, slot));
            });
            if repeats {
                return Err(Repeated);
            }
        }
    }

    pub fn freeze(&self) -> Frozen {
        Frozen(self.tree.clone())
    }

    #[inline]
    pub(super) fn tree(&self) -> &Tree {
        &self.tree
    }

    #[inline]
    pub(super) fn find(&self, name: Key<'_>) -> Option<Place> {
        find(&self.table, &self.tree, name)
    }

    #[inline]
    pub(super) fn score(&self, place: Place) -> f64 {
        let (leaf, slot) = self.tree.slot(place.handle);
        leaf.score(slot)
    }

    /// `place` is what [`Large::find`] gave for the name.
    #[inline]
    pub(super) fn put(&mut self, place: Option<Place>, name: Key<'_>, score: f64) {
        let (tree, member) = (Arc::make_mut(&mut self.tree), Scored { score, name: name.bytes });
        if let Some(mut place) = place {
            let handle = tree.rescore(place.handle, member, follow_moves(&mut self.table));
            if handle != place.handle {
                self.table.update(&mut place, |_| handle);
            }
        } else {
            let handle = tree.insert(member, follow_moves(&mut self.table));
            self.table.insert(tree, name.hash, None, |_| handle);
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, place: Place) {
        self.table.remove(&self.tree, place, |_| {});
        Arc::make_mut(&mut self.tree).remove(place.handle, follow_moves(&mut self.table));
    }

    /// Removes a leaf's worth at a time, and not all that there are.
    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        let tree = Arc::make_mut(&mut self.tree);
        let (mut start, mut left) = (ranks.start, ranks.len());
        while left > 0 {
            let (id, position) = tree.locate(start);
            let run = position..tree.leaf(id).len().min(position + left);
            // What stays of the first leaf would merge with each doomed leaf in turn.
            if position > 0 && start == ranks.start && run.len() < left {
                start += run.len();
                left -= run.len();
                continue;
            }
            left -= run.len();
            for_hashes(&mut self.table, tree, id, run.clone(), |table, hash, slot| {
                table.remove(tree, place_of(table, hash, tree::handle(id, slot)), |_| {});
            });
            tree.remove_run(id, run, follow_moves(&mut self.table));
        }
        if start > ranks.start {
            self.remove_range(ranks.start..start);
        } else if ranks.start == 0 || ranks.start == tree.len() {
            // The next pop from this end cannot be prefetched from its request.
            let next = tree.at(ranks.start.saturating_sub(1));
            self.table.prefetch(tree, Key::new(next.name).hash, Stage::Bucket);
        }
    }

    pub(super) fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Scored<'a>),
    ) -> u64 {
        self.table.scan(&self.tree, cursor, count, |_, handle| {
            let (leaf, slot) = self.tree.slot(handle);
            visit(leaf.get(slot));
        })
    }
}

impl Object for Large {
    fn relocate(&mut self, part: Part, mover: &mut Mover<'_>) -> Option<Part> {
        const MOVABLE_TREE: usize = 10_000;
        // Moving a tree copies its lists of nodes, which is long in a large one.
        if part == 0 && self.tree.len() < MOVABLE_TREE {
            mover.shared(&mut self.tree);
        }
        let has_leaves = Arc::get_mut(&mut self.tree)?.relocate(part as usize, mover);
        let has_segments = self.table.relocate(&self.tree, part as usize, mover);
        (has_leaves || has_segments).then(|| part + 1)
    }

    #[inline]
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.tree.footprint() + self.table.footprint()
    }

    #[inline]
    fn prefetch(&self, member_hash: u64, stage: Stage) {
        if stage == Stage::Bucket {
            return self.table.prefetch(&self.tree, member_hash, stage);
        }
        if let Some(place) = self.table.find(member_hash, |_, _| true) {
            let (leaf, slot) = self.tree.slot(place.handle);
            leaf.prefetch_member(slot);
            leaf.prefetch_order();
        }
    }
}

#[inline]
fn find(table: &Table<InLeaves>, tree: &Tree, name: Key<'_>) -> Option<Place> {
    table.find(name.hash, |_, handle| {
        let (leaf, slot) = tree.slot(handle);
        name.is(leaf.name(slot))
    })
}

fn follow_moves(table: &mut Table<InLeaves>) -> impl OnMove {
    |tree: &Tree, old: &[Handle], id: u32| {
        for_hashes(table, tree, id, 0..old.len(), |table, hash, slot| {
            let mut place = place_of(table, hash, old[usize::from(slot)]);
            table.update(&mut place, |_| tree::handle(id, slot));
        });
    }
}

#[inline]
fn place_of(table: &Table<InLeaves>, hash: u64, handle: Handle) -> Place {
    table.find(hash, |_, found| found == handle).expect("every member is in the table")
}

/// Visits the hashes and slots of some of a leaf's members, with their buckets prefetched.
#[inline]
fn for_hashes(
    table: &mut Table<InLeaves>,
    tree: &Tree,
    id: u32,
    positions: Range<usize>,
    mut visit: impl FnMut(&mut Table<InLeaves>, u64, u8),
) {
    const GROUP: usize = 16;
    let leaf = tree.leaf(id);
    for slots in leaf.order()[positions].chunks(GROUP) {
        let mut hashes = [0; GROUP];
        for (hash, &slot) in hashes.iter_mut().zip(slots) {
            *hash = Key::new(leaf.name(slot)).hash;
            table.prefetch(tree, *hash, Stage::Bucket);
        }
        hashes.into_iter().zip(slots).for_each(|(hash, &slot)| visit(table, hash, slot));
    }
}

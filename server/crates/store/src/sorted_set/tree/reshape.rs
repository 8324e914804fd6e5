//! Splits and merges nodes.
//!
//! Members never move into a leaf that exists: they fill new ones, whose numbers differ from
//! those that they leave. So no old handle can be mistaken for a new one while they are replaced.

use triomphe::Arc;

use super::{OnMove, Tree, handle};
use crate::sorted_set::Scored;
use crate::sorted_set::branch::{Branch, Child, FANOUT, Link, Separator};
use crate::sorted_set::leaf::{Leaf, SLOTS};
use crate::table::Handle;

/// A node with fewer entries merges with a neighbour, if together they have no more than `MERGED`.
const SPARSE: usize = SLOTS / 4;
const MERGED: usize = SLOTS * 3 / 4;
const _: () = assert!(SLOTS == FANOUT, "leaves and branches merge by one rule");

impl Tree {
    /// Adds a last leaf of members that follow all others, and returns its number.
    pub fn push(&mut self, members: &[Scored<'_>], room: usize) -> u32 {
        let (link, separator) = match self.len.checked_sub(1) {
            None => ((self.root, 0), Separator::default()),
            Some(last) => {
                let link = self.leaf(self.locate(last).0).link;
                ((link.parent(), link.place() + 1), Separator::between(self.at(last), members[0]))
            }
        };
        let id = self.add_leaf(Leaf::new(members, room));
        self.attach(link.0, link.1, Child { id, count: 0, separator });
        self.count(self.leaf(id).link, members.len() as isize);
        id
    }

    /// At either end of the tree the full leaf stays full, so members that come in order fill
    /// every leaf and never move.
    #[cold]
    pub(super) fn insert_in_full(
        &mut self,
        id: u32,
        position: usize,
        member: Scored<'_>,
        mut on_move: impl OnMove,
    ) -> Handle {
        let old = self.leaf(id).clone();
        let (parent, place) = (old.link.parent(), old.link.place());
        let rank = self.count_before_node(old.link) + position;
        if rank == self.len {
            return handle(self.push(&[member], SLOTS), 0);
        } else if rank == 0 {
            let first = self.add_leaf(Leaf::new(&[member], SLOTS));
            self.count(old.link, 1);
            self.replace_leaf(old.link, first);
            let separator = Separator::between(member, old.get(old.order()[0]));
            self.attach(parent, 1, Child { id, count: SLOTS, separator });
            return handle(first, 0);
        }

        const HALF: usize = SLOTS / 2;
        let (members, handles): (Vec<_>, Vec<_>) = contents(id, &old).unzip();
        let [lower, upper] = [0..HALF, HALF..SLOTS].map(|half| {
            let new = self.add_leaf(Leaf::new(&members[half.clone()], HALF + SLOTS / 16));
            on_move(self, &handles[half], new);
            new
        });
        self.drop_leaf(id);
        self.replace_leaf(old.link, lower);
        let separator = Separator::between(members[HALF - 1], members[HALF]);
        self.attach(parent, place + 1, Child { id: upper, count: HALF, separator });
        self.insert(member, &mut on_move as &mut dyn FnMut(&Self, &[Handle], u32))
    }

    /// The first of two neighbours that should become one, of which the node at `link` is one.
    #[inline]
    pub(super) fn pair_to_merge(
        &self,
        link: Link,
        size: usize,
        size_at: impl Fn(&Branch, usize) -> usize,
    ) -> Option<Link> {
        if size >= SPARSE {
            return None;
        }
        let (parent, place) = (self.branch(link.parent()), link.place());
        let fits = |&at: &usize| at < parent.ids().len() && size + size_at(parent, at) <= MERGED;
        let other = [place.wrapping_sub(1), place + 1].into_iter().find(fits)?;
        Some(Link::new(link.parent(), place.min(other)))
    }

    #[cold]
    pub(super) fn merge_leaves(&mut self, first: Link, mut on_move: impl OnMove) {
        let ids = self.pair(first);
        let old = ids.map(|id| self.leaf(id).clone());
        let (members, handles): (Vec<_>, Vec<_>) =
            contents(ids[0], &old[0]).chain(contents(ids[1], &old[1])).unzip();
        let merged = self.add_leaf(Leaf::new(&members, members.len()));
        on_move(self, &handles, merged);
        ids.into_iter().for_each(|id| self.drop_leaf(id));
        self.replace_leaf(first, merged);
        self.detach(old[1].link);
    }

    /// Adds a child whose members the branches above `parent` already count.
    fn attach(&mut self, parent: u32, place: usize, child: Child) {
        if self.branch(parent).ids().len() < FANOUT {
            self.edit_branch(parent, |branch| branch.insert(place, child));
            return self.relink(parent, place);
        }
        const HALF: usize = FANOUT / 2;
        let mut moved = self.edit_branch(parent, |branch| branch.take_from(HALF));
        match place.checked_sub(HALF + 1) {
            Some(offset) => moved.insert(offset + 1, child),
            None => self.attach(parent, place, child),
        }
        if parent == self.root {
            self.root = self.add_branch(Branch::new(false));
            let separator = Separator::default();
            self.attach(self.root, 0, Child { id: parent, count: 0, separator });
        }
        let (link, holds_leaves) = (self.branch(parent).link, self.branch(parent).holds_leaves);
        let separator = std::mem::take(&mut moved[0].separator);
        let id = self.add_branch(Branch::new(holds_leaves));
        self.append(id, moved);
        let [kept, count] = [parent, id].map(|id| self.branch(id).counts.iter().sum());
        self.edit_branch(link.parent(), |above| above.counts[link.place()] = kept);
        self.attach(link.parent(), link.place() + 1, Child { id, count, separator });
    }

    /// Forgets a child that is gone, whose members are counted elsewhere or nowhere.
    pub(super) fn detach(&mut self, link: Link) {
        let parent = link.parent();
        self.edit_branch(parent, |branch| branch.remove(link.place()));
        self.relink(parent, link.place());
        let size = self.branch(parent).ids().len();
        let size_at = |above: &Branch, place: usize| self.branch(above.ids()[place]).ids().len();
        match self.above(link) {
            None => self.lower_root(),
            Some(above) if size == 0 => {
                self.drop_branch(parent);
                self.detach(above);
            }
            Some(above) => {
                if let Some(first) = self.pair_to_merge(above, size, size_at) {
                    self.merge_branches(first);
                }
            }
        }
    }

    fn lower_root(&mut self) {
        while let (&[only], false) =
            (self.branch(self.root).ids(), self.branch(self.root).holds_leaves)
        {
            self.drop_branch(self.root);
            self.root = only;
        }
    }

    fn merge_branches(&mut self, first: Link) {
        let [kept, dropped] = self.pair(first);
        let second = self.branch(dropped).link;
        let mut moved = self.edit_branch(dropped, |branch| branch.take_from(0));
        self.drop_branch(dropped);
        moved[0].separator = self.edit_branch(first.parent(), |above| {
            above.counts[first.place()] += above.counts[second.place()];
            above.separator(second.place())
        });
        self.append(kept, moved);
        self.detach(second);
    }

    fn pair(&self, first: Link) -> [u32; 2] {
        *self.branch(first.parent()).ids()[first.place()..].first_chunk().expect("two neighbours")
    }

    fn append(&mut self, id: u32, children: Vec<Child>) {
        let start = self.branch(id).ids().len();
        self.edit_branch(id, |branch| {
            (start..).zip(children).for_each(|(place, child)| branch.insert(place, child));
        });
        self.relink(id, start);
    }

    /// Tells the children from `start` on where they are.
    fn relink(&mut self, parent: u32, start: usize) {
        let branch = self.branches[parent as usize].clone();
        for (place, &id) in branch.ids().iter().enumerate().skip(start) {
            match branch.holds_leaves {
                true => self.leaves.get_mut(id).link = Link::new(parent, place),
                false => self.edit_branch(id, |child| child.link = Link::new(parent, place)),
            }
        }
    }

    fn replace_leaf(&mut self, link: Link, id: u32) {
        self.leaves.get_mut(id).link = link;
        let count = self.leaf(id).len();
        self.edit_branch(link.parent(), |branch| branch.replace(link.place(), id, count));
    }

    fn add_leaf(&mut self, leaf: Leaf) -> u32 {
        self.node_bytes += leaf.footprint();
        self.leaves.insert(leaf)
    }

    pub(super) fn drop_leaf(&mut self, id: u32) {
        self.node_bytes -= self.leaf(id).footprint();
        self.leaves.remove(id);
    }

    pub(super) fn add_branch(&mut self, branch: Branch) -> u32 {
        self.node_bytes += branch.footprint();
        self.branches.insert(Arc::new(branch)) as u32
    }

    fn drop_branch(&mut self, id: u32) {
        self.node_bytes -= self.branches.remove(id as usize).footprint();
    }

    fn edit_branch<T>(&mut self, id: u32, edit: impl FnOnce(&mut Branch) -> T) -> T {
        let branch = Arc::make_mut(&mut self.branches[id as usize]);
        self.node_bytes -= branch.footprint();
        let result = edit(branch);
        self.node_bytes += branch.footprint();
        result
    }
}

fn contents(id: u32, leaf: &Leaf) -> impl Iterator<Item = (Scored<'_>, Handle)> {
    leaf.order().iter().map(move |&slot| (leaf.get(slot), handle(id, slot)))
}

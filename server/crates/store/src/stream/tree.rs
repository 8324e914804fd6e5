//! An ordered map that is cheap to clone, shaped for keys that arrive in order and leave in order.
//!
//! It is a B+ tree whose nodes are copied on write. Appending leaves every node full, where
//! general maps leave them half empty, and both ends are reached without a search.

use std::borrow::Borrow;
use std::collections::VecDeque;

use triomphe::Arc;

const FANOUT: usize = 64;

/// A branch's key is at most the least key below it. That of its first child is never consulted.
type Child<K, V> = (K, Arc<Node<K, V>>);

#[derive(Clone)]
enum Node<K, V> {
    Leaf(VecDeque<(K, V)>),
    Branch(VecDeque<Child<K, V>>),
}

#[derive(Clone)]
pub struct Tree<K, V> {
    root: Node<K, V>,
    len: usize,
    /// The nodes below the root.
    nodes: usize,
}

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self { root: Node::Leaf(VecDeque::new()), len: 0, nodes: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn nodes(&self) -> usize {
        self.nodes + 1
    }

    /// The bytes of its nodes, without what keys and values point to. Owners keep running sums of
    /// it, so it must not depend on capacities, which a clone changes.
    #[inline]
    pub fn footprint(&self) -> usize {
        let root = match &self.root {
            Node::Leaf(items) if items.is_empty() => 0,
            Node::Leaf(items) => items.len().next_power_of_two() * size_of::<(K, V)>(),
            Node::Branch(children) => children.len().next_power_of_two() * size_of::<Child<K, V>>(),
        };
        root + self.nodes * (FANOUT * size_of::<(K, V)>() + size_of::<(usize, Node<K, V>)>())
    }

    #[inline]
    pub fn first(&self) -> Option<&(K, V)> {
        self.iter().next()
    }

    #[inline]
    pub fn last(&self) -> Option<&(K, V)> {
        self.last_where(|_| true)
    }

    /// The last item for which `is_early` holds. It must hold up to some key, and for none after.
    #[inline]
    pub fn last_where(&self, is_early: impl Fn(&K) -> bool) -> Option<&(K, V)> {
        self.root.last_where(&is_early)
    }

    #[inline]
    pub fn iter(&self) -> Iter<'_, K, V> {
        self.iter_after(|_| false)
    }

    /// The items after those for which `is_early` holds.
    #[inline]
    pub fn iter_after(&self, is_early: impl Fn(&K) -> bool) -> Iter<'_, K, V> {
        Iter { root: &self.root, place: self.root.first_after(&is_early) }
    }

    #[inline]
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (found, value) = self.last_where(|other| other.borrow() <= key)?;
        (found.borrow() == key).then_some(value)
    }

    #[inline]
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let mut node = &mut self.root;
        loop {
            match node {
                Node::Leaf(items) => return position(items, key).ok().map(|at| &mut items[at].1),
                Node::Branch(children) => {
                    let at = child_for(children, &|other| other.borrow() <= key);
                    node = Arc::make_mut(&mut children[at].1);
                }
            }
        }
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.root.insert(key, value, true, &mut self.nodes) {
            Inserted::Replaced(old) => return Some(old),
            Inserted::Added => {}
            Inserted::Split(right) => {
                let left = std::mem::replace(&mut self.root, Node::Branch(VecDeque::new()));
                self.root = Node::Branch([left.into_child(), right].into());
                self.nodes += 1;
            }
        }
        self.len += 1;
        None
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let value = self.root.remove(key, &mut self.nodes)?;
        self.len -= 1;
        while let Node::Branch(children) = &mut self.root
            && children.len() == 1
            && let Some((_, only)) = children.pop_front()
        {
            self.root = Arc::unwrap_or_clone(only);
            self.nodes -= 1;
        }
        Some(value)
    }
}

enum Inserted<K, V> {
    Replaced(V),
    Added,
    /// Added, and the node has a new neighbour on its right.
    Split(Child<K, V>),
}

type Place<'a, K, V> = (&'a VecDeque<(K, V)>, usize);

impl<K: Ord + Clone, V: Clone> Node<K, V> {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn into_child(self) -> Child<K, V> {
        let key = match &self {
            Self::Leaf(items) => items[0].0.clone(),
            Self::Branch(children) => children[0].0.clone(),
        };
        (key, Arc::new(self))
    }

    fn last_where(&self, is_early: &impl Fn(&K) -> bool) -> Option<&(K, V)> {
        match self {
            Self::Leaf(items) => items.get(count_early(items, is_early).checked_sub(1)?),
            Self::Branch(children) => (0..=child_for(children, is_early))
                .rev()
                .find_map(|at| children[at].1.last_where(is_early)),
        }
    }

    fn first_after(&self, is_early: &impl Fn(&K) -> bool) -> Option<Place<'_, K, V>> {
        match self {
            Self::Leaf(items) => {
                Some((items, count_early(items, is_early))).filter(|&(_, at)| at < items.len())
            }
            Self::Branch(children) => (child_for(children, is_early)..children.len())
                .find_map(|at| children[at].1.first_after(is_early)),
        }
    }

    fn insert(&mut self, key: K, value: V, is_last: bool, nodes: &mut usize) -> Inserted<K, V> {
        let right = match self {
            Self::Leaf(items) => match position(items, &key) {
                Ok(at) => return Inserted::Replaced(std::mem::replace(&mut items[at].1, value)),
                Err(at) => insert_or_split(items, at, (key, value), is_last).map(Self::Leaf),
            },
            Self::Branch(children) => {
                let at = child_for(children, &|other| *other <= key);
                let child_is_last = is_last && at + 1 == children.len();
                match Arc::make_mut(&mut children[at].1).insert(key, value, child_is_last, nodes) {
                    Inserted::Split(child) => {
                        insert_or_split(children, at + 1, child, is_last).map(Self::Branch)
                    }
                    done => return done,
                }
            }
        };
        *nodes += usize::from(right.is_some());
        right.map_or(Inserted::Added, |right| Inserted::Split(right.into_child()))
    }

    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q, nodes: &mut usize) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let children = match self {
            Self::Leaf(items) => return Some(items.remove(position(items, key).ok()?)?.1),
            Self::Branch(children) => children,
        };
        let at = child_for(children, &|other| other.borrow() <= key);
        let value = Arc::make_mut(&mut children[at].1).remove(key, nodes)?;
        let size = |at: usize| children.get(at).map_or(FANOUT, |child| child.1.len());
        if size(at) == 0 {
            children.remove(at);
            *nodes -= 1;
        } else if size(at) <= FANOUT / 2
            && let Some(left) = (at.saturating_sub(1)..=at)
                .find(|&left| size(left) + size(left + 1) <= FANOUT * 3 / 4)
            && let Some(right) = children.remove(left + 1)
        {
            Arc::make_mut(&mut children[left].1).absorb(right);
            *nodes -= 1;
        }
        Some(value)
    }

    fn absorb(&mut self, (key, right): Child<K, V>) {
        match (self, Arc::unwrap_or_clone(right)) {
            (Self::Leaf(items), Self::Leaf(more)) => append(items, more),
            (Self::Branch(children), Self::Branch(mut more)) => {
                more[0].0 = key;
                append(children, more);
            }
            _ => unreachable!("all leaves are at one depth"),
        }
    }
}

fn append<T>(items: &mut VecDeque<T>, mut more: VecDeque<T>) {
    items.reserve_exact(more.len());
    items.append(&mut more);
}

/// Returns the right part, if the node was full.
#[inline]
fn insert_or_split<T>(
    items: &mut VecDeque<T>,
    at: usize,
    item: T,
    is_last: bool,
) -> Option<VecDeque<T>> {
    if items.len() < FANOUT {
        if items.len() == items.capacity() {
            items.reserve_exact(items.len().clamp(1, FANOUT - items.len()));
        }
        items.insert(at, item);
        return None;
    }
    let kept = if is_last && at == FANOUT { FANOUT } else { FANOUT / 2 };
    let mut right = VecDeque::with_capacity(FANOUT);
    right.extend(items.drain(kept..));
    match at.checked_sub(kept) {
        Some(at) => right.insert(at, item),
        None => items.insert(at, item),
    }
    Some(right)
}

#[inline]
fn count_early<K, T>(items: &VecDeque<(K, T)>, is_early: &impl Fn(&K) -> bool) -> usize {
    match items.back() {
        Some((last, _)) if is_early(last) => items.len(),
        Some(_) if is_early(&items[0].0) => match is_early(&items[1].0) {
            true => items.partition_point(|(key, _)| is_early(key)),
            false => 1,
        },
        _ => 0,
    }
}

#[inline]
fn child_for<K, T>(children: &VecDeque<(K, T)>, is_early: &impl Fn(&K) -> bool) -> usize {
    let last = children.len() - 1;
    if last == 0 || is_early(&children[last].0) {
        return last;
    }
    let (mut low, mut high) = (0, if is_early(&children[1].0) { last } else { 1 });
    while high - low > 1 {
        let middle = low.midpoint(high);
        *if is_early(&children[middle].0) { &mut low } else { &mut high } = middle;
    }
    low
}

#[inline]
fn position<K: Borrow<Q>, Q: Ord + ?Sized, V>(
    items: &VecDeque<(K, V)>,
    key: &Q,
) -> Result<usize, usize> {
    let at = count_early(items, &|other: &K| other.borrow() < key);
    if items.get(at).is_some_and(|(other, _)| other.borrow() == key) { Ok(at) } else { Err(at) }
}

pub struct Iter<'a, K, V> {
    root: &'a Node<K, V>,
    place: Option<Place<'a, K, V>>,
}

impl<'a, K: Ord + Clone, V: Clone> Iterator for Iter<'a, K, V> {
    type Item = &'a (K, V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (mut leaf, mut at) = self.place?;
        if at == leaf.len() {
            (leaf, at) = self.root.first_after(&|key| *key <= leaf[at - 1].0)?;
        }
        self.place = Some((leaf, at + 1));
        Some(&leaf[at])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn assert_same(tree: &Tree<u32, u32>, model: &BTreeMap<u32, u32>) {
        assert!(tree.iter().copied().eq(model.iter().map(|(&key, &value)| (key, value))));
        assert_eq!(tree.len(), model.len());
        assert!(tree.nodes() <= 4 + model.len() / 12);
    }

    #[test]
    fn a_tree_matches_a_map_and_a_frozen_copy_never_changes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut model, mut frozen) = (Tree::default(), BTreeMap::new(), Vec::new());
        for step in 0..200_000 {
            let key = match (step / 20_000 % 3, rng.u8(..4)) {
                (0, 1..) => 200_000 + step,
                (1, 1..) => 200_000 - step,
                _ => rng.u32(..400_000),
            };
            let next = model.range(key..).next().map(|(&key, &value)| (key, value));
            assert_eq!(tree.iter_after(|&other| other < key).next().copied(), next);
            let previous = model.range(..key).next_back().map(|(&key, &value)| (key, value));
            assert_eq!(tree.last_where(|&other| other < key).copied(), previous);
            assert_eq!(tree.get_mut(&key), model.get_mut(&key));
            if rng.u8(..10) < [2, 8][step as usize / 50_000 % 2] {
                let key = next.or(previous).map_or(key, |(key, _)| key);
                assert_eq!(tree.remove(&key), model.remove(&key));
            } else {
                assert_eq!(tree.insert(key, step), model.insert(key, step));
            }
            if step % 9973 == 0 {
                frozen.push((tree.clone(), model.clone()));
            }
        }
        frozen.iter().for_each(|(tree, model)| assert_same(tree, model));
        model.keys().for_each(|key| assert!(tree.remove(key).is_some()));
        assert_eq!((tree.len(), tree.nodes()), (0, 1));
    }
}

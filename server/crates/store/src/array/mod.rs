//! Arrays: values at any indexes below `u64::MAX`, and a cursor at which inserts go.
//!
//! A small array is its cursor and one slice in the key's block. A large one is a [`Tree`] of
//! slices. Neither time nor memory depends on the gaps between elements.

mod element;
mod leaf;
mod slice;
mod tree;

use std::ops::Range;

pub use element::Element;
use leaf::Leaf;
pub use slice::COUNT_LIMIT as SLICE_CAPACITY;
use slice::{HEADER_SIZE, Item, Slice};
use tree::Node;
pub use tree::{Totals, Tree};

use crate::packed::read_array;
use crate::{Entry, Holder, Kind, Slot, Value, WrongType};

/// The most bytes of a slice in a key's block.
const PACKED_LIMIT: usize = 1024;
const CURSOR_SIZE: usize = size_of::<u64>();
const EMPTY_BODY: [u8; CURSOR_SIZE + HEADER_SIZE] = [0; _];

pub type Array<'a> = Value<'a, Tree>;

impl<'a> Array<'a> {
    pub const ABSENT: Self = Self::Packed(&EMPTY_BODY);

    /// The index for the next insert; `u64::MAX` when none is left.
    #[inline]
    pub fn cursor(self) -> u64 {
        match self {
            Self::Packed(mut body) => u64::from_le_bytes(read_array(&mut body)),
            Self::Object(tree) => tree.cursor,
        }
    }

    #[inline]
    pub fn totals(self) -> Totals {
        match self {
            Self::Packed(body) => Totals::of_slice(self.slice_for(0), body.len()),
            Self::Object(tree) => tree.root.totals(),
        }
    }

    /// One past the highest index in use.
    #[inline]
    pub fn end(self) -> u64 {
        self.slice_for(u64::MAX).extent().end
    }

    #[inline]
    pub fn get(self, index: u64) -> Option<Element<'a>> {
        let slice = self.slice_for(index);
        slice.ranks(&(index..index + 1)).next().map(|rank| slice.element(rank))
    }

    /// The number of elements in `range`, in logarithmic time.
    pub fn count_in(self, range: &Range<u64>) -> usize {
        match self {
            Self::Packed(_) => self.slice_for(0).ranks(range).len(),
            Self::Object(tree) => tree.root.rank(range.end) - tree.root.rank(range.start),
        }
    }

    /// The elements in `range` with their indexes, rising or in `reverse`.
    #[inline]
    pub fn items(self, mut range: Range<u64>, reverse: bool) -> impl Iterator<Item = Item<'a>> {
        let (mut slice, mut ranks) = (Slice::default(), 0..0);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if Range::is_empty(&ranks) && !range.is_empty() {
                    let nearest = if reverse { range.end - 1 } else { range.start };
                    slice = match self {
                        Self::Packed(_) => self.slice_for(nearest),
                        Self::Object(tree) => tree.root.slice_from(nearest, reverse)?,
                    };
                    ranks = slice.ranks(&range);
                    match reverse {
                        false => range.start = range.start.max(slice.extent().end),
                        true => range.end = range.end.min(slice.extent().start),
                    }
                }
                if reverse { ranks.next_back() } else { ranks.next() }.map(|rank| slice.item(rank))
            },
        )
    }

    /// The array as it is now, for any thread to read. Takes constant time.
    pub fn to_tree(self) -> Tree {
        match self {
            Self::Packed(body) => Tree {
                root: Node::Leaf(Leaf::copy_of(&body[CURSOR_SIZE..])),
                cursor: self.cursor(),
            },
            Self::Object(tree) => tree.clone(),
        }
    }

    #[inline]
    fn slice_for(self, index: u64) -> Slice<'a> {
        match self {
            Self::Packed(body) => Slice::new(&body[CURSOR_SIZE..]),
            Self::Object(tree) => tree.root.slice_for(index),
        }
    }
}

/// Empties a range, and may put an element at its start.
struct Edit<'a> {
    range: Range<u64>,
    element: Option<Element<'a>>,
}

impl<'a> Edit<'a> {
    #[inline]
    fn set(index: u64, element: Element<'a>) -> Self {
        Self { range: index..index + 1, element: Some(element) }
    }

    #[inline]
    fn item(&self) -> Option<Item<'a>> {
        self.element.map(|element| (self.range.start, element))
    }
}

/// A missing key reads as [`Array::ABSENT`].
#[inline]
pub fn read(entry: Option<Entry<'_>>) -> Result<Array<'_>, WrongType> {
    entry.map_or(Ok(Array::ABSENT), |entry| entry.value(Kind::Array))
}

/// Sets each index, creating the key if need be. Returns how many were empty before.
#[inline]
pub fn set<'v>(
    slot: &mut Slot<'_>,
    items: impl IntoIterator<Item = (u64, &'v [u8])>,
) -> Result<usize, WrongType> {
    let before = read(slot.entry())?.totals().elements;
    if !slot.exists() {
        slot.put_packed(Kind::Array, false, None, EMPTY_BODY.len()).copy_from_slice(&EMPTY_BODY);
    }
    items.into_iter().for_each(|(index, text)| apply(slot, &Edit::set(index, Element::new(text))));
    Ok(read(slot.entry())?.totals().elements - before)
}

/// Empties each range, and removes the key if nothing is left. Returns how many elements went.
#[inline]
pub fn remove(
    slot: &mut Slot<'_>,
    ranges: impl IntoIterator<Item = Range<u64>>,
) -> Result<usize, WrongType> {
    let before = read(slot.entry())?.totals().elements;
    if before == 0 {
        return Ok(0);
    }
    ranges.into_iter().for_each(|range| apply(slot, &Edit { range, element: None }));
    let after = read(slot.entry())?.totals().elements;
    if after == 0 {
        slot.remove();
    }
    Ok(before - after)
}

/// The key must hold an array.
#[inline]
pub fn set_cursor(slot: &mut Slot<'_>, cursor: u64) {
    match slot.object_mut::<Tree>() {
        Some(tree) => tree.cursor = cursor,
        None => slot.packed_mut()[..CURSOR_SIZE].copy_from_slice(&cursor.to_le_bytes()),
    }
}

/// Keeps only the elements of `ranges`, moved in that order to the indexes from zero on, and
/// returns the cursor after them. The key must exist, and be given an element if none is kept.
pub fn gather(
    slot: &mut Slot<'_>,
    ranges: impl IntoIterator<Item = Range<u64>>,
) -> Result<u64, WrongType> {
    let (array, mut tree) = (read(slot.entry())?, Tree { root: Node::empty(), cursor: 0 });
    for (_, element) in ranges.into_iter().flat_map(|range| array.items(range, false)) {
        tree.edit(&Edit::set(tree.cursor, element), &mut Vec::new());
        tree.cursor += 1;
    }
    let cursor = tree.cursor;
    store(slot, tree);
    Ok(cursor)
}

fn apply(slot: &mut Slot<'_>, edit: &Edit<'_>) {
    let mut cut = Vec::new();
    if let Some(tree) = slot.object_mut::<Tree>() {
        tree.edit(edit, &mut cut);
        if !cut.is_empty() {
            slot.discard(cut);
        }
        return;
    }
    let (array, end) = (Array::Packed(slot.packed()), slot.packed().len());
    let slice = array.slice_for(0);
    match slice.plan(slice.ranks(&edit.range), edit.item()) {
        Some(plan) if plan.size <= PACKED_LIMIT => {
            let new_end = CURSOR_SIZE + plan.size;
            slot.splice(end..end, new_end.saturating_sub(end));
            plan.apply(&mut slot.packed_mut()[CURSOR_SIZE..], end - CURSOR_SIZE);
            slot.splice(new_end..end.max(new_end), 0);
        }
        _ => {
            let mut tree = array.to_tree();
            tree.edit(edit, &mut cut);
            store(slot, tree);
        }
    }
}

/// Replaces the value, in the form that suits it.
fn store(slot: &mut Slot<'_>, tree: Tree) {
    match packed_body(&tree) {
        Some(body) => slot.convert_to_packed(false, &body),
        None => slot.convert_to_object(tree),
    }
}

fn packed_body(tree: &Tree) -> Option<Vec<u8>> {
    let Node::Leaf(leaf) = &tree.root else { return None };
    (leaf.bytes().len() <= PACKED_LIMIT)
        .then(|| [&tree.cursor.to_le_bytes(), leaf.bytes()].concat())
}

/// Builds a whole array, apart from any key.
pub struct Builder(Tree);

impl Builder {
    pub fn new(cursor: u64) -> Self {
        Self(Tree { root: Node::empty(), cursor })
    }

    /// `index` is below `u64::MAX`.
    #[inline]
    pub fn set(&mut self, index: u64, element: Element<'_>) {
        self.0.edit(&Edit::set(index, element), &mut Vec::new());
    }

    /// It has at least one element.
    pub fn finish(self, holder: &mut impl Holder) {
        match packed_body(&self.0) {
            Some(body) => {
                holder.put_packed(Kind::Array, false, None, body.len()).copy_from_slice(&body);
            }
            None => holder.put_object(Kind::Array, None, self.0),
        }
    }
}

//! Sorted sets.

pub mod add;
mod algebra;
mod bounds;
mod combine;
pub mod gathered;
mod lookup;
mod output;
mod pop;
mod ranges;
mod remove;

use store::sorted_set::{self, SortedSet};

use crate::command::prelude::*;
use crate::engine::Keyspace;

pub fn family() -> Family {
    let parts = [
        add::commands,
        lookup::commands,
        ranges::commands,
        remove::commands,
        pop::commands,
        combine::commands,
    ];
    let commands = parts.into_iter().flat_map(|commands| commands()).collect();
    Family { group: "sorted-set", category: Category::SORTEDSET, commands }
}

/// A missing key reads as empty.
#[inline]
pub fn read<'a>(keys: &'a mut Keyspace, key: Key<'_>) -> Outcome<SortedSet<'a>> {
    Ok(sorted_set::read(keys.read(key))?)
}

#[inline]
fn change(event: &'static str) -> Change {
    Change::new(Class::SortedSet, event)
}

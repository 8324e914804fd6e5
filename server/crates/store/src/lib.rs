//! The keyspace, its expiry and its value types. Nothing here knows of I/O, clocks or clients.
//!
//! A [`Database`] keeps each key in one block of its own heap, and finds it through a table. The
//! block holds the value too if that is small; a large value is an [`Object`]. An [`Entry`] reads a
//! key and a [`Slot`] changes one. Each value type is a module of functions over those two.

mod allocation;
mod block;
mod compaction;
mod database;
mod entry;
mod feature;
mod heap;
mod holder;
mod key;
mod object;
mod parcel;
mod part;
mod prefetch;
mod relocation;
mod sampling;
mod slot;
mod table;
mod walk;

pub mod array;
pub mod bitmap;
pub mod bloom;
pub mod glob;
pub mod hash;
pub mod hyperloglog;
pub mod list;
pub mod members;
pub mod number;
pub mod packed;
pub mod set;
pub mod sorted_set;
pub mod stream;
pub mod string;
pub mod vector;

pub use block::Kind;
pub use compaction::Pass;
pub use database::{Database, Found};
pub use entry::{Entry, OwnedValue, Value};
pub use feature::Feature;
pub use heap::{Extent, Pages};
pub use holder::Holder;
pub use key::Key;
pub use object::{Garbage, Object};
pub use parcel::Parcel;
pub use prefetch::{Stage, in_groups};
pub use relocation::{Allocation, Mover, Part};
pub use sampling::{Among, Candidate, Sample};
pub use slot::Slot;
pub use walk::Walk;

/// Unix time in milliseconds. Something is expired once the time is past its deadline.
pub type Millis = u64;

/// The key holds another type than the one asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// A name occurs twice among the members of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repeated;

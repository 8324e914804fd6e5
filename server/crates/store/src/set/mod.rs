//! Sets. A small one is packed: as sorted integers if the variant bit is set, and otherwise as
//! records. A large one is a [`Members`] table.

mod algebra;
mod edit;
mod integers;

use std::ops::Deref;
use std::sync::Arc;

pub use algebra::{Combination, Operand, Operation};
pub use edit::{Builder, Limits, add, begin, expect, finish, pop, put_integers, remove};
use integers::Integers;

use crate::members::packed::Packed;
use crate::members::{self, Members};
use crate::number::parse_integer;
use crate::prefetch::CACHED_BYTES;
use crate::{Entry, Key, Kind, Object, Slot, Stage, Value, WrongType};

/// The longest `i64` in decimal.
const MAX_DIGITS: usize = 20;

/// A member's bytes, which a set of integers has to spell out.
#[derive(Clone, Copy)]
pub enum Name<'a> {
    Stored(&'a [u8]),
    Spelled([u8; MAX_DIGITS], u8),
}

impl From<i64> for Name<'_> {
    #[inline]
    fn from(value: i64) -> Self {
        let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; MAX_DIGITS]);
        let text = buffer.format(value).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Spelled(digits, text.len() as u8)
    }
}

impl Deref for Name<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Stored(bytes) => bytes,
            Self::Spelled(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Name<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[derive(Clone, Copy)]
enum Form<'a> {
    Integers(Integers<'a>),
    Records(Packed<'a>),
    Table(&'a Members),
}

#[derive(Clone, Copy)]
pub struct Set<'a>(Form<'a>);

/// A point in a set that does not change.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    packed: usize,
    table: members::Cursor,
}

#[inline]
pub fn read(entry: Entry<'_>) -> Result<Set<'_>, WrongType> {
    Ok(match entry.value(Kind::Set)? {
        Value::Packed(body) => Set::packed(entry.variant(), body),
        Value::Object(table) => Set(Form::Table(table)),
    })
}

/// An absent key reads as an empty set.
#[inline]
pub fn read_or_empty(entry: Option<Entry<'_>>) -> Result<Set<'_>, WrongType> {
    entry.map_or(Ok(Set::EMPTY), read)
}

#[inline]
pub fn peek<'a>(slot: &'a Slot<'_>) -> Result<Set<'a>, WrongType> {
    read_or_empty(slot.entry())
}

impl<'a> Set<'a> {
    pub const EMPTY: Self = Self(Form::Records(Packed::EMPTY));

    #[inline]
    fn packed(holds_integers: bool, body: &'a [u8]) -> Self {
        match holds_integers {
            true => Self(Form::Integers(Integers::new(body))),
            false => Self(Form::Records(Packed::new(body))),
        }
    }

    /// Whether many lookups in a row are worth prefetching for.
    #[inline]
    pub fn is_beyond_cache(self) -> bool {
        self.footprint() > CACHED_BYTES
    }

    /// Zero for the packed forms, which are small.
    #[inline]
    pub fn footprint(self) -> usize {
        match self.0 {
            Form::Table(table) => table.footprint(),
            Form::Integers(_) | Form::Records(_) => 0,
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Records(records) => records.len(),
            Form::Table(table) => table.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(self, name: Key<'_>) -> bool {
        match self.0 {
            Form::Integers(integers) => {
                parse_integer(name.bytes).is_some_and(|value| integers.search(value).is_ok())
            }
            Form::Records(records) => records.find(name).is_some(),
            Form::Table(table) => table.find(name).is_some(),
        }
    }

    #[inline]
    pub fn prefetch(self, member_hash: u64, stage: Stage) {
        if let Form::Table(table) = self.0 {
            table.prefetch(member_hash, stage);
        }
    }

    /// The members of a set that is kept as integers: their width, and all of them in rising order
    /// and little-endian.
    #[inline]
    pub fn as_integers(self) -> Option<(usize, &'a [u8])> {
        let Form::Integers(integers) = self.0 else { return None };
        Some((integers.width, integers.bytes))
    }

    /// Every member is equally likely.
    #[inline]
    pub fn random(self, rng: &mut fastrand::Rng) -> Option<Name<'a>> {
        Some(match self.0 {
            _ if self.is_empty() => return None,
            Form::Integers(integers) => integers.at(rng.usize(..self.len())).into(),
            Form::Records(records) => Name::Stored(records.nth(rng.usize(..self.len())).1.name),
            Form::Table(table) => Name::Stored(table.at(table.random(rng)?).name),
        })
    }

    /// The member at `cursor`, which moves past it.
    #[inline]
    pub fn next(self, cursor: &mut Cursor) -> Option<Name<'a>> {
        Some(match self.0 {
            Form::Integers(integers) if cursor.packed == integers.len() => return None,
            Form::Integers(integers) => {
                cursor.packed += 1;
                integers.at(cursor.packed - 1).into()
            }
            Form::Records(records) => Name::Stored(records.next(&mut cursor.packed)?.name),
            Form::Table(table) => Name::Stored(table.next(&mut cursor.table)?.name),
        })
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Name<'a>> + Clone {
        let mut cursor = Cursor::default();
        std::iter::from_fn(move || self.next(&mut cursor))
    }

    /// See [`Members::scan`]. A packed set is visited whole, whatever the cursor.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(&[u8])) -> u64 {
        if let Form::Table(table) = self.0 {
            return table.scan(cursor, count, |member| visit(member.name));
        }
        self.iter().for_each(|name| visit(&name));
        0
    }
}

/// A set as it was at one moment, for any thread to read.
pub enum Frozen {
    Packed { holds_integers: bool, body: Box<[u8]> },
    Table(Arc<Members>),
}

impl Frozen {
    /// An absent key gives an empty set.
    pub fn new(entry: Option<Entry<'_>>) -> Result<Self, WrongType> {
        let Some(entry) = entry else {
            let body = members::packed::encode(std::iter::empty()).into();
            return Ok(Self::Packed { holds_integers: false, body });
        };
        Ok(match entry.value::<Members>(Kind::Set)? {
            Value::Packed(body) => {
                Self::Packed { holds_integers: entry.variant(), body: body.into() }
            }
            Value::Object(_) => Self::Table(entry.freeze().ok_or(WrongType)?),
        })
    }

    #[inline]
    pub fn set(&self) -> Set<'_> {
        match self {
            Self::Packed { holds_integers, body } => Set::packed(*holds_integers, body),
            Self::Table(table) => Set(Form::Table(table)),
        }
    }
}

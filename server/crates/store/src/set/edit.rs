//! Changing sets. They change form where Redis' do, and never back to a smaller one.

use super::integers::{self, Integers};
use super::{Form, Name, Set, peek};
use crate::members::packed::{self, Packed};
use crate::members::{Collector, Member, Members, remove_from_table, table_mut};
use crate::number::parse_integer;
use crate::packed::{items, push_item};
use crate::{Holder, Key, Kind, Repeated, Slot, WrongType};

/// Where the packed forms end.
#[derive(Clone, Copy)]
pub struct Limits {
    pub integers: usize,
    pub entries: usize,
    /// The length of one member.
    pub length: usize,
}

impl Limits {
    #[inline]
    fn admit(self, records: Packed<'_>, name: &[u8]) -> bool {
        records.len() < self.entries
            && name.len() <= self.length
            && records.has_room_for(Member::named(name))
    }
}

/// Skips the forms that `count` members, of which `first` is one, would outgrow. They must then be
/// added.
#[inline]
pub fn expect(
    slot: &mut Slot<'_>,
    first: &[u8],
    count: usize,
    limits: Limits,
) -> Result<(), WrongType> {
    match peek(slot)?.0 {
        _ if !slot.exists() => {
            if count <= limits.integers && parse_integer(first).is_some() {
            } else if count > limits.entries {
                slot.put_object(Kind::Set, None, Members::default());
            } else if count > limits.integers {
                packed::put(slot, Kind::Set, std::iter::empty());
            }
        }
        Form::Integers(_) if count > limits.integers => convert_to_table(slot)?,
        Form::Records(_) if count > limits.entries => convert_to_table(slot)?,
        _ => {}
    }
    Ok(())
}

/// Returns whether the member is new.
#[inline]
pub fn add(slot: &mut Slot<'_>, name: Key<'_>, limits: Limits) -> Result<bool, WrongType> {
    match peek(slot)?.0 {
        Form::Table(table) if table.find(name).is_some() => return Ok(false),
        Form::Table(_) => table_mut(slot).put(None, name, b"", None),
        _ if !slot.exists() => create(slot, name, limits),
        Form::Records(records) if records.find(name).is_some() => return Ok(false),
        Form::Records(records) if limits.admit(records, name.bytes) => {
            packed::push(slot, name, b"", None);
        }
        Form::Records(_) => add_as_table(slot, name)?,
        Form::Integers(integers) => match parse_integer(name.bytes) {
            Some(value) => match integers.search(value) {
                Ok(_) => return Ok(false),
                Err(rank) if integers.len() < limits.integers => {
                    integers::insert(slot, rank, value)
                }
                Err(_) => add_as_table(slot, name)?,
            },
            None => match respell(integers, name.bytes, limits) {
                Some(body) => slot.convert_to_packed(false, &body),
                None => add_as_table(slot, name)?,
            },
        },
    }
    Ok(true)
}

#[inline]
fn create(slot: &mut Slot<'_>, name: Key<'_>, limits: Limits) {
    let member = [Member::named(name.bytes)].into_iter();
    match parse_integer(name.bytes) {
        Some(value) if limits.integers > 0 => integers::put(slot, value),
        _ if limits.admit(Packed::EMPTY, name.bytes) => packed::put(slot, Kind::Set, member),
        _ => slot.put_object(Kind::Set, None, member.collect::<Members>()),
    }
}

/// The integers and one more name as packed records, if they fit.
#[cold]
fn respell(integers: Integers<'_>, name: &[u8], limits: Limits) -> Option<Vec<u8>> {
    let names: Vec<_> = integers.iter().map(Name::from).chain([Name::Stored(name)]).collect();
    let fits =
        names.len() <= limits.entries && names.iter().all(|name| name.len() <= limits.length);
    fits.then(|| packed::encode(names.iter().map(|name| Member::named(name))))
}

#[cold]
fn add_as_table(slot: &mut Slot<'_>, name: Key<'_>) -> Result<(), WrongType> {
    convert_to_table(slot)?;
    table_mut(slot).put(None, name, b"", None);
    Ok(())
}

#[cold]
fn convert_to_table(slot: &mut Slot<'_>) -> Result<(), WrongType> {
    let table = table_of(peek(slot)?.iter());
    slot.convert_to_object(table);
    Ok(())
}

fn table_of<'a>(distinct: impl Iterator<Item = Name<'a>>) -> Members {
    let mut table = Members::default();
    distinct.for_each(|name| table.put(None, Key::new(&name), b"", None));
    table
}

/// Returns whether the member was there. The key goes with its last member.
#[inline]
pub fn remove(slot: &mut Slot<'_>, name: Key<'_>) -> Result<bool, WrongType> {
    let removed = match peek(slot)?.0 {
        Form::Integers(integers) => parse_integer(name.bytes)
            .and_then(|value| integers.search(value).ok())
            .map(|rank| integers::remove(slot, rank)),
        Form::Records(records) => {
            records.find(name).map(|(spot, _)| spot).map(|spot| packed::remove(slot, spot))
        }
        Form::Table(table) => table.find(name).map(|position| remove_from_table(slot, position)),
    };
    Ok(removed.is_some())
}

/// Removes a random member, if there is one, and shows it to `report` first.
#[inline]
pub fn pop(
    slot: &mut Slot<'_>,
    rng: &mut fastrand::Rng,
    report: impl FnOnce(&[u8]),
) -> Result<(), WrongType> {
    let set = peek(slot)?;
    match set.0 {
        _ if set.is_empty() => {}
        Form::Integers(integers) => {
            let rank = rng.usize(..set.len());
            report(&Name::from(integers.at(rank)));
            integers::remove(slot, rank);
        }
        Form::Records(records) => {
            let (spot, member) = records.nth(rng.usize(..set.len()));
            report(member.name);
            packed::remove(slot, spot);
        }
        Form::Table(table) => {
            let position = table.random(rng).expect("the set has members");
            report(table.at(position).name);
            remove_from_table(slot, position);
        }
    }
    Ok(())
}

/// Readies `members` for those of one set.
pub fn begin(members: &mut Collector, limits: Limits) {
    members.begin(limits.entries.max(limits.integers));
}

/// Makes a set of at least one member, in the smallest form that fits.
pub fn finish(
    members: &mut Collector,
    holder: &mut impl Holder,
    limits: Limits,
) -> Result<(), Repeated> {
    let few = members.few().filter(|_| members.len() <= limits.integers);
    let values = few.and_then(|few| few.map(|member| parse_integer(member.name)).collect());
    let Some::<Vec<_>>(mut values) = values else {
        return members.finish(holder, (Kind::Set, false), (limits.entries, limits.length));
    };
    values.sort_unstable();
    values.is_sorted_by(|a, b| a < b).then(|| put_integers(holder, &values)).ok_or(Repeated)
}

/// Makes a small set of at least one value. They are in rising order.
pub fn put_integers(holder: &mut impl Holder, values: &[i64]) {
    let body = integers::encode(values);
    holder.put_packed(Kind::Set, true, None, body.len()).copy_from_slice(&body);
}

/// Collects distinct members, apart from any key, and stores them in the smallest form that fits.
pub struct Builder {
    limits: Limits,
    /// The members as length-prefixed items, while a packed form may still hold them.
    items: Vec<u8>,
    len: usize,
    longest: usize,
    holds_text: bool,
    /// Whether a set of too many integers is a table, as it is when they are added one by one.
    pub grows_from_integers: bool,
    table: Option<Collector>,
}

impl Builder {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            items: Vec::new(),
            len: 0,
            longest: 0,
            holds_text: false,
            grows_from_integers: false,
            table: None,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Begins with the members of `set` by sharing its segments, if no packed form could hold
    /// them. Returns whether it did.
    pub(super) fn share(&mut self, set: Set<'_>) -> bool {
        let most_packed = self.limits.entries.max(self.limits.integers);
        if let (Form::Table(table), 0, true) = (set.0, self.len, set.len() > most_packed) {
            (self.len, self.table) = (table.len(), Some(Collector::onto(table.clone())));
        }
        self.table.is_some()
    }

    /// The name must be new.
    #[inline]
    pub fn push(&mut self, name: &[u8]) {
        self.len += 1;
        if let Some(table) = &mut self.table {
            return table.push(Member::named(name)).expect("the name is new");
        }
        push_item(&mut self.items, name);
        self.longest = self.longest.max(name.len());
        self.holds_text = self.holds_text || parse_integer(name).is_none();
        if !self.fits_integers() && !self.fits_records() {
            self.table = Some(Collector::onto(table_of(items(&self.items).map(Name::Stored))));
        }
    }

    /// Replaces whatever the key holds. No members remove it.
    pub fn store(self, slot: &mut Slot<'_>) {
        if self.is_empty() {
            slot.remove();
        } else if let Some(mut table) = self.table {
            table.finish(slot, (Kind::Set, false), (0, 0)).expect("the names were new");
        } else if self.fits_integers() {
            let mut values: Vec<_> = items(&self.items).filter_map(parse_integer).collect();
            values.sort_unstable();
            put_integers(slot, &values);
        } else if self.grows_from_integers && !self.holds_text {
            slot.put_object(Kind::Set, None, table_of(items(&self.items).map(Name::Stored)));
        } else {
            packed::put(slot, Kind::Set, items(&self.items).map(Member::named));
        }
    }

    fn fits_integers(&self) -> bool {
        !self.holds_text && self.len <= self.limits.integers
    }

    fn fits_records(&self) -> bool {
        self.len <= self.limits.entries
            && self.longest <= self.limits.length
            && self.items.len() <= packed::MAX_BYTES
    }
}

//! Building a whole hash or set from members that may turn out to repeat.

use super::{Member, Members, packed};
use crate::table::Table;
use crate::{Holder, Key, Kind, Millis, Object, Repeated, in_groups};

/// A large value's members are added to its table once this many bytes of them wait.
const WAITING_BYTES: usize = 32 * 1024;
/// A table is made for all the expected members when one in this many has come.
const BELIEVED_AT: usize = 16;

/// Its buffers serve one value after another.
#[derive(Default)]
pub struct Collector {
    /// The records and hashes of the members that are not in the table.
    records: Vec<u8>,
    hashes: Vec<u64>,
    /// The sizes of those records, as far as a byte goes, and the largest one.
    sizes: Vec<u8>,
    largest: usize,
    table: Members,
    /// More members than this are a table.
    most_packed: usize,
    /// How many members are said to come.
    expected: usize,
    longest: usize,
    earliest_deadline: Option<Millis>,
}

impl Collector {
    /// For adding to a value that will be a table.
    pub(crate) fn onto(table: Members) -> Self {
        Self { table, ..Self::default() }
    }

    pub(crate) fn begin(&mut self, most_packed: usize) {
        self.clear_waiting();
        if !self.table.is_empty() {
            self.table = Members::default();
        }
        (self.most_packed, self.expected) = (most_packed, 0);
        (self.longest, self.earliest_deadline) = (0, None);
    }

    /// Spares the table its growth. The claim is believed once enough of the members have come.
    pub fn expect(&mut self, count: usize) {
        self.expected = count;
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.hashes.len() + self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A repeat may only be noticed later.
    #[inline]
    pub fn push(&mut self, member: Member<'_>) -> Result<(), Repeated> {
        let (start, size) = (self.records.len(), member.size());
        self.records.resize(start + size, 0);
        self.sizes.push(size as u8);
        self.largest = self.largest.max(size);
        member.write(&mut self.records[start..]);
        self.hashes.push(Key::new(member.name).hash);
        self.longest = self.longest.max(member.name.len()).max(member.payload.len());
        if let Some(deadline) = member.deadline {
            self.earliest_deadline = Some(deadline.min(self.earliest_deadline.unwrap_or(deadline)));
        }
        match self.records.len() {
            ..WAITING_BYTES => Ok(()),
            ..=packed::MAX_BYTES if self.len() <= self.most_packed => Ok(()),
            ..=packed::MAX_BYTES if !self.believes_count() => Ok(()),
            _ => self.fill_table(),
        }
    }

    pub(crate) fn earliest_deadline(&self) -> Option<Millis> {
        self.earliest_deadline
    }

    /// All the members, unless there are too many for a packed form.
    pub(crate) fn few(&self) -> Option<impl Iterator<Item = Member<'_>> + Clone> {
        self.table.is_empty().then(|| waiting(&self.records))
    }

    /// Packs the members if there are at most `entries`, with no name or payload over `length`.
    pub(crate) fn finish(
        &mut self,
        holder: &mut impl Holder,
        (kind, variant): (Kind, bool),
        (entries, length): (usize, usize),
    ) -> Result<(), Repeated> {
        let is_small = self.table.is_empty() && self.len() <= entries && self.longest <= length;
        // Where hashes are equal, the table tells whether the names are.
        if is_small && are_distinct(&self.hashes) {
            let index = self.hashes.iter().copied().zip(self.sizes.iter().copied());
            packed::put_records(holder, (kind, variant), &self.records, index, self.largest);
            return Ok(());
        }
        self.fill_table()?;
        holder.put_object(kind, None, std::mem::take(&mut self.table));
        Ok(())
    }

    #[inline]
    fn believes_count(&self) -> bool {
        self.len() >= self.expected / BELIEVED_AT
    }

    fn fill_table(&mut self) -> Result<(), Repeated> {
        if self.table.is_empty() {
            let count = if self.believes_count() { self.expected } else { 0 };
            self.table = Members { table: Table::with_capacity(count.max(self.len())) };
        }
        let names = waiting(&self.records).zip(&self.hashes);
        let names = names.map(|(member, &hash)| Key { bytes: member.name, hash });
        let (mut rest, mut are_new) = (&self.records[..], true);
        in_groups(&mut self.table, names, Members::prefetch, |table, _, name| {
            let member = Member::read(&mut rest);
            are_new &= table.insert(name, member.payload, member.deadline);
        });
        self.clear_waiting();
        are_new.then_some(()).ok_or(Repeated)
    }

    fn clear_waiting(&mut self) {
        if self.records.capacity() > 4 * WAITING_BYTES {
            (self.records, self.hashes, self.sizes) = Default::default();
        }
        self.records.clear();
        self.hashes.clear();
        self.sizes.clear();
        self.largest = 0;
    }
}

#[inline]
fn waiting(mut records: &[u8]) -> impl Iterator<Item = Member<'_>> + Clone {
    std::iter::from_fn(move || (!records.is_empty()).then(|| Member::read(&mut records)))
}

/// Whether all hashes differ.
pub(crate) fn are_distinct(hashes: &[u64]) -> bool {
    const FILTER_WORDS: usize = 64;
    if hashes.len() > 8 * FILTER_WORDS {
        let mut sorted = hashes.to_vec();
        sorted.sort_unstable();
        return sorted.is_sorted_by(|a, b| a < b);
    }
    let mut seen = [0u64; FILTER_WORDS];
    hashes.iter().enumerate().all(|(index, &hash)| {
        let bits = 1 << (hash % 64) | 1 << ((hash >> 6) % 64);
        let word = &mut seen[(hash >> 12) as usize % FILTER_WORDS];
        let may_repeat = *word & bits == bits;
        *word |= bits;
        !may_repeat || !hashes[..index].contains(&hash)
    })
}

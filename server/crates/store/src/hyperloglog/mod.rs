//! HyperLogLogs, which are strings with the same bytes as in Redis.
//!
//! ```text
//! "HYLL"  form:1  unused:3  cached count:8  registers
//! ```
//! The count is little-endian, and its highest bit says that it is stale. The registers are in the
//! [`dense`] or the [`sparse`] form. A client can write any bytes here, so none are trusted.

mod dense;
mod estimate;
mod self_test;
mod sparse;

use std::ops::Range;

pub use self_test::self_test;
pub use sparse::Run;

use crate::string::{self, Text};
use crate::{Entry, Slot, WrongType};

const INDEX_BITS: u32 = 14;
pub const REGISTERS: usize = 1 << INDEX_BITS;
/// The hash bits that remain for a register's value.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;
const HASH_SEED: u64 = 0xadc8_3b19;

const HEADER: usize = 16;
const FORM: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHE: Range<usize> = 8..HEADER;
const STALE: u8 = 0x80;
const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f\xff";

/// A byte for each register.
pub type Registers = [u8; REGISTERS];
/// How many registers hold each value.
type Histogram = [u32; 64];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    WrongType,
    /// A string without the header.
    Foreign,
    /// Sparse runs that do not add up.
    Corrupt,
}

impl From<WrongType> for Fault {
    fn from(_: WrongType) -> Self {
        Self::WrongType
    }
}

/// A register, and the value that it must at least have.
#[derive(Clone, Copy)]
struct Observation {
    index: usize,
    rank: u8,
}

impl Observation {
    #[inline]
    fn of(element: &[u8]) -> Self {
        let hash = murmur2::murmur64a(element, HASH_SEED);
        let zeros = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros();
        Self { index: hash as usize % REGISTERS, rank: zeros as u8 + 1 }
    }
}

/// A string whose header is valid.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    #[inline]
    fn new(text: Text<'a>) -> Result<Self, Fault> {
        let bytes = if text.len() < HEADER { &[] } else { text.piece(0) };
        match *bytes {
            [b'H', b'Y', b'L', b'L', DENSE, ..] if bytes.len() == HEADER + dense::SIZE => {}
            [b'H', b'Y', b'L', b'L', SPARSE, ..] if bytes.len() == text.len() => {}
            // Runs that add up take half a chunk at most.
            [b'H', b'Y', b'L', b'L', SPARSE, ..] => return Err(Fault::Corrupt),
            _ => return Err(Fault::Foreign),
        }
        Ok(Self(bytes))
    }

    #[inline]
    pub fn is_dense(self) -> bool {
        self.0[FORM] == DENSE
    }

    #[inline]
    pub fn cached_count(self) -> Option<u64> {
        let cache = self.0[CACHE].try_into().expect("eight bytes");
        (self.0[HEADER - 1] & STALE == 0).then(|| u64::from_le_bytes(cache))
    }

    /// Estimates the number of distinct elements, ignoring the cache.
    pub fn count(self) -> Result<u64, Fault> {
        if self.is_dense() {
            return Ok(count_registers(&self.registers()?));
        }
        let mut histogram = [0; _];
        sparse::visit(self.body(), |value, span| {
            histogram[usize::from(value)] += span.len() as u32;
        })?;
        Ok(estimate::cardinality(&histogram))
    }

    #[inline]
    pub fn registers(self) -> Result<Registers, Fault> {
        let mut registers = [0; REGISTERS];
        self.merge_into(&mut registers)?;
        Ok(registers)
    }

    /// Raises each of `registers` to this sketch's value.
    pub fn merge_into(self, registers: &mut Registers) -> Result<(), Fault> {
        if self.is_dense() {
            dense::merge(self.body(), registers);
            return Ok(());
        }
        sparse::visit(self.body(), |value, span| {
            if value != 0 {
                registers[span].iter_mut().for_each(|register| *register = value.max(*register));
            }
        })
    }

    /// The runs of the sparse form, as far as they can be read.
    pub fn runs(self) -> Option<impl Iterator<Item = Run>> {
        (!self.is_dense()).then(|| sparse::runs(self.body()))
    }

    #[inline]
    fn body(self) -> &'a [u8] {
        &self.0[HEADER..]
    }

    #[inline]
    fn register(self, index: usize) -> Result<u8, Fault> {
        match self.is_dense() {
            true => Ok(dense::get(self.body(), index)),
            false => Ok(sparse::locate(self.body(), index)?.run.value),
        }
    }

    fn to_dense(self) -> Result<Vec<u8>, Fault> {
        Ok(self.with_dense_registers(&self.registers()?))
    }

    fn with_dense_registers(self, registers: &Registers) -> Vec<u8> {
        let mut bytes = vec![0; HEADER + dense::SIZE];
        bytes[..HEADER].copy_from_slice(&self.0[..HEADER]);
        bytes[FORM] = DENSE;
        dense::pack(registers, &mut bytes[HEADER..]);
        bytes
    }
}

#[inline]
pub fn read(entry: Entry<'_>) -> Result<Sketch<'_>, Fault> {
    Sketch::new(string::read(entry)?)
}

/// An absent key reads as an empty sketch.
#[inline]
fn peek<'a>(slot: &'a Slot<'_>) -> Result<Sketch<'a>, Fault> {
    slot.entry().map_or(Ok(Sketch(EMPTY)), read)
}

pub fn count_registers(registers: &Registers) -> u64 {
    estimate::cardinality(&estimate::histogram(registers))
}

/// Adds elements, creating the sketch if need be. Returns whether the string changed. The sparse
/// form ends where it would outgrow `sparse_limit` bytes.
#[inline]
pub fn add<'e>(
    slot: &mut Slot<'_>,
    elements: impl Iterator<Item = &'e [u8]>,
    sparse_limit: usize,
) -> Result<bool, Fault> {
    let mut observations = elements.map(Observation::of).peekable();
    let sketch = match peek(slot) {
        // With nothing to add, Redis reads no further than the header.
        Err(Fault::Corrupt) if observations.peek().is_none() => return Ok(false),
        sketch => sketch?,
    };
    let first_news = loop {
        match observations.next() {
            Some(seen) if sketch.register(seen.index)? >= seen.rank => {}
            None if slot.exists() => {
                string::mark_edited(slot);
                return Ok(false);
            }
            news => break news,
        }
    };
    raise(slot, first_news.into_iter().chain(observations), sparse_limit)?;
    Ok(true)
}

/// Makes the sketch equal to `registers`, which must already include its own.
pub fn store_union(
    slot: &mut Slot<'_>,
    registers: &Registers,
    as_dense: bool,
    sparse_limit: usize,
) -> Result<(), Fault> {
    if as_dense {
        let mut bytes = peek(slot)?.with_dense_registers(registers);
        bytes[HEADER - 1] |= STALE;
        put(slot, &bytes);
        return Ok(());
    }
    const GROUP: usize = 16;
    let groups = registers.as_chunks::<GROUP>().0.iter().enumerate();
    let indexes = (groups.filter(|(_, group)| **group != [0; GROUP]))
        .flat_map(|(group, _)| group * GROUP..(group + 1) * GROUP);
    let observations = indexes.map(|index| Observation { index, rank: registers[index] });
    raise(slot, observations.filter(|seen| seen.rank != 0), sparse_limit)
}

/// Returns whether the sketch was sparse.
pub fn make_dense(slot: &mut Slot<'_>) -> Result<bool, Fault> {
    let sketch = peek(slot)?;
    let converts = !sketch.is_dense();
    if converts {
        let bytes = sketch.to_dense()?;
        put(slot, &bytes);
    }
    Ok(converts)
}

/// Counts, and caches the result in a sketch that exists.
pub fn refresh_count(slot: &mut Slot<'_>) -> Result<u64, Fault> {
    let count = peek(slot)?.count()?;
    string::write(slot, CACHE.start, &count.to_le_bytes())?;
    Ok(count)
}

fn raise(
    slot: &mut Slot<'_>,
    observations: impl Iterator<Item = Observation>,
    sparse_limit: usize,
) -> Result<(), Fault> {
    let sketch = peek(slot)?;
    if sketch.is_dense() {
        let bytes = string::piece_mut(slot, 0);
        bytes[HEADER - 1] |= STALE;
        observations.for_each(|seen| dense::raise(&mut bytes[HEADER..], seen));
        return Ok(());
    }
    // Damage may show only at a later element, so the work is done on a copy.
    let mut bytes = Vec::with_capacity(sketch.0.len() + 32);
    bytes.extend_from_slice(sketch.0);
    bytes[HEADER - 1] |= STALE;
    raise_in(&mut bytes, observations, sparse_limit)?;
    put(slot, &bytes);
    Ok(())
}

fn raise_in(
    bytes: &mut Vec<u8>,
    observations: impl IntoIterator<Item = Observation>,
    sparse_limit: usize,
) -> Result<(), Fault> {
    let mut bookmark = sparse::Bookmark::default();
    for seen in observations {
        if !Sketch(bytes).is_dense() {
            if sparse::raise(bytes, &mut bookmark, seen, sparse_limit)? {
                continue;
            }
            *bytes = Sketch(bytes).to_dense()?;
        }
        dense::raise(&mut bytes[HEADER..], seen);
    }
    Ok(())
}

fn put(slot: &mut Slot<'_>, bytes: &[u8]) {
    string::set(slot, bytes, slot.deadline());
    string::mark_edited(slot);
}

//! Keys and members with their hashes, which any thread can compute ahead of a lookup.

use std::hash::{BuildHasher, Hasher};
use std::sync::{LazyLock, OnceLock};

use crate::part;

const PART_SHIFT: u32 = 64 - Key::PARTS.ilog2();

static IS_DIVIDED: OnceLock<bool> = OnceLock::new();

/// Keyed per process, so that a client cannot choose colliding names.
static HASHER: LazyLock<(ahash::RandomState, bool)> =
    LazyLock::new(|| (ahash::RandomState::new(), *IS_DIVIDED.get_or_init(|| false)));

#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

impl<'a> Key<'a> {
    pub const PARTS: usize = 1 << 14;

    /// From now on, databases keep their keys in parts, and a hash carries its name's hash slot.
    /// It holds for the whole process, and must come before the first key or database.
    pub fn divide_into_parts() {
        IS_DIVIDED.set(true).expect("nothing has been hashed yet");
    }

    pub(crate) fn has_parts() -> bool {
        HASHER.1
    }

    #[inline(always)]
    pub fn part_of(hash: u64) -> usize {
        (hash >> PART_SHIFT) as usize
    }

    /// Whether or not databases are divided.
    pub fn part_of_name(name: &[u8]) -> usize {
        part::of(name)
    }

    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (state, is_divided) = &*HASHER;
        let mut hasher = state.build_hasher();
        hasher.write(bytes);
        let hash = match is_divided {
            false => hasher.finish(),
            true => {
                hasher.finish() & ((1 << PART_SHIFT) - 1) | (part::of(bytes) as u64) << PART_SHIFT
            }
        };
        Self { bytes, hash }
    }

    /// Compares with stored bytes, without a call for the usual short lengths.
    #[inline(always)]
    pub fn is(&self, stored: &[u8]) -> bool {
        let bytes = self.bytes;
        bytes.len() == stored.len()
            && match bytes.len() {
                8..=16 => ends_match::<8>(bytes, stored),
                17..=32 => ends_match::<16>(bytes, stored),
                _ => bytes == stored,
            }
    }
}

#[inline]
fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
    a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
}

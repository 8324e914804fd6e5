//! Keys and members with their hashes, which any thread can compute ahead of a lookup.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

/// Keyed per process, so that a client cannot choose colliding names.
static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut hasher = HASHER.build_hasher();
        hasher.write(bytes);
        Self { bytes, hash: hasher.finish() }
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

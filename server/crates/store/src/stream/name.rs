//! The name of a group, a consumer or a producer.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

use triomphe::ThinArc;

/// Shared bytes behind one word, since every pending entry holds its consumer's name.
#[derive(Clone)]
pub struct Name(ThinArc<(), u8>);

impl Name {
    pub fn new(bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice((), bytes))
    }

    pub(super) fn footprint(&self) -> usize {
        2 * size_of::<usize>() + self.len()
    }
}

impl Deref for Name {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0.slice
    }
}

impl Borrow<[u8]> for Name {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Name {}

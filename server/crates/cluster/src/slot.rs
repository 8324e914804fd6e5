//! The number of a hash slot.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub(crate) u16);

impl Slot {
    pub const COUNT: usize = 16384;
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(Self::COUNT as u16 - 1);

    pub fn new(number: impl TryInto<u16>) -> Option<Self> {
        number.try_into().ok().map(Self).filter(|&slot| slot <= Self::LAST)
    }

    #[inline]
    pub fn index(self) -> usize {
        // The mask changes nothing, but spares callers a bounds check.
        usize::from(self.0) % Self::COUNT
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

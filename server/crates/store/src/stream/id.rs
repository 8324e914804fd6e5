//! The id of an entry.

/// Ordered by time, and then by sequence number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub millis: u64,
    pub sequence: u64,
}

impl Id {
    /// No entry has this id.
    pub const MIN: Self = Self::new(0, 0);
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);

    #[inline]
    pub const fn new(millis: u64, sequence: u64) -> Self {
        Self { millis, sequence }
    }

    #[inline]
    pub fn next(self) -> Option<Self> {
        self.to_number().checked_add(1).map(Self::from_number)
    }

    #[inline]
    pub fn previous(self) -> Option<Self> {
        self.to_number().checked_sub(1).map(Self::from_number)
    }

    #[inline]
    fn to_number(self) -> u128 {
        u128::from(self.millis) << 64 | u128::from(self.sequence)
    }

    #[inline]
    fn from_number(number: u128) -> Self {
        Self::new((number >> 64) as u64, number as u64)
    }
}

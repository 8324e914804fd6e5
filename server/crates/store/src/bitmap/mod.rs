//! Strings as bits. Bit 0 is the highest bit of the first byte, and bits past the end are zero.

mod combine;
mod search;

pub use combine::{Operator, combine};
pub use search::{count, find};

use crate::string::{self, Text};
use crate::{Slot, WrongType};

#[inline]
fn byte(text: Text<'_>, index: usize) -> u8 {
    if index < text.len() { text.piece(index)[0] } else { 0 }
}

#[inline]
pub fn get(text: Text<'_>, bit: u64) -> bool {
    byte(text, (bit / 8) as usize) & (0x80 >> (bit % 8)) != 0
}

/// Readies the string for writes to its first `bits` bits. Returns whether it grew.
#[inline]
pub fn reserve(slot: &mut Slot<'_>, bits: u64) -> Result<bool, WrongType> {
    let len = bits.div_ceil(8) as usize;
    let grows = string::peek(slot)?.is_none_or(|text| text.len() < len);
    if grows {
        string::grow(slot, len)?;
    }
    string::mark_edited(slot);
    Ok(grows)
}

/// Inverts a bit that [`reserve`] has made room for.
#[inline]
pub fn flip(slot: &mut Slot<'_>, bit: u64) {
    string::piece_mut(slot, (bit / 8) as usize)[0] ^= 0x80 >> (bit % 8);
}

/// From 1 to 64 adjacent bits, read as a number with its highest bit first.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u64,
    pub width: u32,
}

impl Field {
    #[inline]
    pub fn end(self) -> u64 {
        self.offset + u64::from(self.width)
    }

    #[inline]
    pub fn read(self, text: Text<'_>) -> u64 {
        let window = self.bytes().fold(0, |window, at| window << 8 | u128::from(byte(text, at)));
        (window >> self.spare_bits()) as u64 & self.mask()
    }

    /// Inverts the bits that are set in `difference`. [`reserve`] must have made room.
    #[inline]
    pub fn flip(self, slot: &mut Slot<'_>, difference: u64) {
        let mut window = u128::from(difference & self.mask()) << self.spare_bits();
        for at in self.bytes().rev() {
            string::piece_mut(slot, at)[0] ^= window as u8;
            window >>= 8;
        }
    }

    #[inline]
    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    #[inline]
    fn bytes(self) -> std::ops::Range<usize> {
        (self.offset / 8) as usize..self.end().div_ceil(8) as usize
    }

    /// The bits of its last byte that come after it.
    #[inline]
    fn spare_bits(self) -> u64 {
        self.end().wrapping_neg() % 8
    }
}

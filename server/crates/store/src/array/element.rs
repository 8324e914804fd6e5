//! One value of an array. An integer is kept in binary, in as few bytes as it needs.

use crate::number::parse_integer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element<'a> {
    Integer(i64),
    /// Never the canonical spelling of an integer, so equal texts give equal elements.
    Text(&'a [u8]),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        parse_integer(text).map_or(Self::Text(text), Self::Integer)
    }

    #[inline]
    pub fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let mut digits = itoa::Buffer::new();
        read(match self {
            Self::Integer(number) => digits.format(number).as_bytes(),
            Self::Text(text) => text,
        })
    }

    /// The fewest bytes that hold it.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Integer(number) => {
                (64 - (number ^ (number >> 63)).leading_zeros() as usize) / 8 + 1
            }
            Self::Text(text) => text.len(),
        }
    }

    #[inline]
    pub(super) fn is_integer(self) -> bool {
        matches!(self, Self::Integer(_))
    }

    #[inline(always)]
    pub(super) fn read(cell: &'a [u8], is_integer: bool) -> Self {
        match cell {
            [high, rest @ ..] if is_integer => Self::Integer(
                rest.iter().fold(i64::from(*high as i8), |high, &low| high << 8 | i64::from(low)),
            ),
            text => Self::Text(text),
        }
    }

    /// An integer also fills a cell that is wider than it needs, up to eight bytes.
    #[inline]
    pub(super) fn write(self, cell: &mut [u8]) {
        match self {
            Self::Integer(number) => cell.copy_from_slice(&number.to_be_bytes()[8 - cell.len()..]),
            Self::Text(text) => cell.copy_from_slice(text),
        }
    }
}

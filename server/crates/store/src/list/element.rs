//! One element of a list, and its bytes.
//!
//! An element is a one-byte tag and a payload, whose length can be told from either of its ends:
//!
//! | Tag | Payload |
//! |---|---|
//! | 0 to 215 | that many bytes |
//! | 216 to 223 | an integer in one to eight bytes |
//! | 224 to 255 | bytes; the tag has five bits of their length, and the rest is on both sides |

use crate::number::parse_integer;
use crate::packed::{number_size, read_number, write_bytes, write_number};
use crate::string::Chunk;

const INTEGER: u8 = 216;
const LONG: u8 = 224;
const LENGTH_BITS_IN_TAG: u32 = 5;

/// Text that spells an integer is always an `Integer`, so build one with [`Element::new`].
#[derive(Clone, Copy, Debug)]
pub enum Element<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
    /// The chunks of a [`Rope`](crate::string::Rope), which a list shares and does not copy.
    Chunks(&'a [Chunk]),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        parse_integer(text).map_or(Self::Bytes(text), Self::Integer)
    }

    pub fn from_chunks(chunks: &'a [Chunk]) -> Self {
        if let [only] = chunks { Self::new(only) } else { Self::Chunks(chunks) }
    }

    #[inline]
    pub fn text_len(self) -> usize {
        match self {
            Self::Integer(value) => {
                (value.unsigned_abs() | 1).ilog10() as usize + 1 + usize::from(value < 0)
            }
            Self::Bytes(bytes) => bytes.len(),
            Self::Chunks(chunks) => chunks.iter().map(|chunk| chunk.len()).sum(),
        }
    }

    /// Appends its text to `out`.
    pub fn write_text(self, out: &mut Vec<u8>) {
        match self {
            Self::Integer(value) => out.extend(itoa::Buffer::new().format(value).as_bytes()),
            Self::Bytes(bytes) => out.extend(bytes),
            Self::Chunks(chunks) => chunks.iter().for_each(|chunk| out.extend(&chunk[..])),
        }
    }

    /// What it would take in a Redis listpack, which is what `list-max-listpack-size` limits.
    /// Its tag and payload never take more.
    #[inline]
    pub(super) fn listpack_size(self) -> usize {
        match self {
            Self::Integer(0..128) => 2,
            Self::Integer(-4096..4096) => 3,
            Self::Integer(value) => match integer_width(value) {
                width @ ..=4 => width + 2,
                _ => 10,
            },
            _ => match self.text_len() {
                len @ ..64 => len + 2,
                len @ ..4096 => len + 2 + number_size(len as u64 + 2),
                len => len + 5 + number_size(len as u64 + 5),
            },
        }
    }

    /// The tag, and the length of the payload.
    #[inline]
    pub(super) fn measure(self) -> (u8, usize) {
        if let Self::Integer(value) = self {
            let width = integer_width(value);
            return (INTEGER + width as u8 - 1, width);
        }
        match self.text_len() {
            len if len < INTEGER.into() => (len as u8, len),
            len => (LONG | len as u8, long_payload_len(len)),
        }
    }

    /// Fills a payload of the length that [`Element::measure`] gave.
    #[inline]
    pub(super) fn encode(self, mut payload: &mut [u8]) {
        match self {
            Self::Integer(value) => payload.copy_from_slice(&value.to_le_bytes()[..payload.len()]),
            Self::Bytes(bytes) if bytes.len() == payload.len() => payload.copy_from_slice(bytes),
            Self::Bytes(bytes) => {
                let high_bits = bytes.len() as u64 >> LENGTH_BITS_IN_TAG;
                write_number(&mut payload, high_bits);
                write_bytes(&mut payload, bytes);
                write_number(&mut &mut *payload, high_bits);
                payload.reverse();
            }
            Self::Chunks(_) => unreachable!("chunks exceed every limit of a run"),
        }
    }

    #[inline]
    pub(super) fn decode(tag: u8, payload: &'a [u8]) -> Self {
        match tag {
            ..INTEGER => Self::Bytes(payload),
            INTEGER..LONG => {
                let bits = payload.iter().fold(0, |bits, &byte| bits >> 8 | u64::from(byte) << 56);
                Self::Integer(bits as i64 >> (64 - 8 * payload.len()))
            }
            LONG.. => {
                let mut text = payload;
                let len = long_len(tag, read_number(&mut text));
                Self::Bytes(&text[..len])
            }
        }
    }
}

impl PartialEq for Element<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Integer(_), _) | (_, Self::Integer(_)) => false,
            // Elements of one list tend to differ at their ends, which saves most calls to compare.
            (Self::Bytes(a), Self::Bytes(b)) => a.last() == b.last() && a == b,
            (Self::Chunks(a), Self::Chunks(b)) => a == b,
            (Self::Bytes(bytes), whole @ Self::Chunks(chunks))
            | (whole @ Self::Chunks(chunks), Self::Bytes(bytes)) => {
                bytes.len() == whole.text_len()
                    && bytes.chunks(chunks[0].len()).eq(chunks.iter().map(|chunk| &chunk[..]))
            }
        }
    }
}

/// The length of a payload, given the bytes that lead into it from either end.
#[inline]
pub(super) fn payload_len<'a>(tag: u8, inwards: impl Iterator<Item = &'a u8>) -> usize {
    match tag {
        ..INTEGER => tag.into(),
        INTEGER..LONG => usize::from(tag - INTEGER) + 1,
        LONG.. => {
            // No element in a run is long enough for a third byte.
            let mut number = [0; 2];
            number.iter_mut().zip(inwards).for_each(|(to, from)| *to = *from);
            long_payload_len(long_len(tag, read_number(&mut &number[..])))
        }
    }
}

#[inline]
fn integer_width(value: i64) -> usize {
    let magnitude_bits = i64::BITS - (value ^ (value >> 63)).leading_zeros();
    magnitude_bits as usize / 8 + 1
}

#[inline]
fn long_len(tag: u8, high_bits: u64) -> usize {
    (high_bits as usize) << LENGTH_BITS_IN_TAG | usize::from(tag - LONG)
}

#[inline]
fn long_payload_len(len: usize) -> usize {
    len + 2 * number_size(len as u64 >> LENGTH_BITS_IN_TAG)
}

//! Counting and finding bits in a range, which lies inside the string.

use std::ops::Range;

use super::{byte, get};
use crate::string::Text;
use crate::vector::vectorized;

/// The number of ones.
#[inline]
pub fn count(text: Text<'_>, bits: Range<u64>) -> u64 {
    let ones_before_in_byte = |bit: u64| match bit % 8 {
        0 => 0,
        place => u64::from((byte(text, (bit / 8) as usize) >> (8 - place)).count_ones()),
    };
    let bytes = (bits.start / 8) as usize..(bits.end / 8) as usize;
    text.pieces(bytes).map(count_ones).sum::<u64>() + ones_before_in_byte(bits.end)
        - ones_before_in_byte(bits.start)
}

/// The first bit that is `wanted`.
pub fn find(text: Text<'_>, bits: Range<u64>, wanted: bool) -> Option<u64> {
    let bit_by_bit =
        |from: u64| (from..bits.end.min(from + 8)).find(|&bit| get(text, bit) == wanted);
    bit_by_bit(bits.start).or_else(|| {
        let mut at = (bits.start / 8) as usize + 1;
        for piece in text.pieces(at..bits.end.div_ceil(8) as usize) {
            let skipped = run_length(piece, if wanted { 0 } else { u8::MAX });
            at += skipped;
            if skipped < piece.len() {
                break;
            }
        }
        bit_by_bit(at as u64 * 8)
    })
}

vectorized! {
    fn count_ones(bytes: &[u8]) -> u64 {
        let (blocks, bytes) = bytes.as_chunks();
        let (words, rest) = bytes.as_chunks();
        (if blocks.is_empty() { 0 } else { ones_in_blocks(blocks) })
            + words.iter().map(|&word| ones(u64::from_ne_bytes(word))).sum::<u64>()
            + ones(rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    }
}

#[inline(always)]
fn ones(word: u64) -> u64 {
    word.count_ones().into()
}

type Row = [u64; 4];
const ZERO: Row = [0; 4];

/// Harley and Seal's method: adds rows bit by bit, and counts only what carries past 16.
#[inline(always)]
fn ones_in_blocks(blocks: &[[u8; 16 * size_of::<Row>()]]) -> u64 {
    let (mut digits, mut sixteens) = ([ZERO; 4], ZERO);
    for block in blocks {
        let rows = block.as_chunks().0;
        let mut carries = [ZERO; 8];
        for (at, carry) in carries.iter_mut().enumerate() {
            *carry = add(&mut digits[0], row(&rows[2 * at]), row(&rows[2 * at + 1]));
        }
        for at in 0..4 {
            carries[at] = add(&mut digits[1], carries[2 * at], carries[2 * at + 1]);
        }
        for at in 0..2 {
            carries[at] = add(&mut digits[2], carries[2 * at], carries[2 * at + 1]);
        }
        let last = add(&mut digits[3], carries[0], carries[1]);
        for lane in 0..last.len() {
            sixteens[lane] += ones(last[lane]);
        }
    }
    let in_row = |row: &Row| row.iter().map(|&word| ones(word)).sum::<u64>();
    16 * sixteens.iter().sum::<u64>() + (0..4).map(|at| in_row(&digits[at]) << at).sum::<u64>()
}

#[inline(always)]
fn row(bytes: &[u8; size_of::<Row>()]) -> Row {
    let mut row = ZERO;
    for (lane, word) in row.iter_mut().enumerate() {
        *word = u64::from_ne_bytes(bytes.as_chunks().0[lane]);
    }
    row
}

/// Returns the carry.
#[inline(always)]
fn add(sum: &mut Row, a: Row, b: Row) -> Row {
    let mut carry = ZERO;
    for lane in 0..carry.len() {
        let partial = sum[lane] ^ a[lane];
        carry[lane] = sum[lane] & a[lane] | partial & b[lane];
        sum[lane] = partial ^ b[lane];
    }
    carry
}

vectorized! {
    /// The number of bytes at the front that are `filler`.
    fn run_length(bytes: &[u8], filler: u8) -> usize {
        let by_blocks = filler_blocks::<256>(bytes, filler);
        let by_blocks = by_blocks + filler_blocks::<16>(&bytes[by_blocks..], filler);
        by_blocks + filler_blocks::<1>(&bytes[by_blocks..], filler)
    }
}

#[inline(always)]
fn filler_blocks<const SIZE: usize>(bytes: &[u8], filler: u8) -> usize {
    let mut len = 0;
    for block in bytes.as_chunks::<SIZE>().0 {
        if block.iter().fold(0, |other, byte| other | (byte ^ filler)) != 0 {
            break;
        }
        len += SIZE;
    }
    len
}

//! The part of a divided table that a name belongs to: its hash slot in Redis Cluster.

use memchr::memchr;
use wide::u8x16;

use crate::Key;

#[inline(never)]
pub fn of(name: &[u8]) -> usize {
    let tag = if may_have_tag(name) { hash_tag(name) } else { None };
    usize::from(crc16(tag.unwrap_or(name))) % Key::PARTS
}

/// For the usual lengths, this spares the indirect call inside `memchr`.
#[inline]
fn may_have_tag(name: &[u8]) -> bool {
    let has_brace = |bytes: &[u8; 16]| u8x16::from_array(*bytes).simd_eq(u8x16::splat(b'{')).any();
    match (name.first_chunk::<8>(), name.last_chunk::<8>(), name.len()) {
        (Some(&first), Some(&last), ..=16) => {
            has_brace([first, last].as_flattened().try_into().expect("16 bytes"))
        }
        (Some(_), _, ..=32) => {
            name.first_chunk().into_iter().chain(name.last_chunk()).any(has_brace)
        }
        _ => true,
    }
}

/// What stands between the first `{` and the next `}`, unless that is nothing.
#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr(b'{', key)? + 1..];
    memchr(b'}', rest).filter(|&len| len > 0).map(|len| &rest[..len])
}

const POLYNOMIAL: u16 = 0x1021;
const BLOCK: usize = 8;

/// `TABLES[n][byte]` is the CRC of `byte` followed by `n` zero bytes.
static TABLES: [[u16; 256]; BLOCK] = {
    let mut tables = [[0; 256]; BLOCK];
    let mut byte = 0;
    while byte < 256 {
        let mut crc = (byte as u16) << 8;
        let mut bit = 0;
        while bit < 8 * BLOCK {
            crc = (crc << 1) ^ ((crc >> 15) * POLYNOMIAL);
            tables[bit / 8][byte] = crc;
            bit += 1;
        }
        byte += 1;
    }
    tables
};

/// CRC-16/XMODEM. The look-ups of a block do not wait for each other, as those of a byte loop do.
#[inline]
fn crc16(bytes: &[u8]) -> u16 {
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let (pairs, last) = rest.as_chunks::<2>();
    let crc = pairs.iter().fold(blocks.iter().fold(0, absorb), absorb);
    last.iter().fold(crc, |crc, &byte| (crc << 8) ^ TABLES[0][usize::from((crc >> 8) as u8 ^ byte)])
}

#[inline]
fn absorb<const LEN: usize>(crc: u16, block: &[u8; LEN]) -> u16 {
    let mut block = *block;
    block[0] ^= (crc >> 8) as u8;
    block[1] ^= crc as u8;
    block.iter().rev().zip(&TABLES).fold(0, |crc, (&byte, table)| crc ^ table[usize::from(byte)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crc_matches_the_bitwise_definition() {
        assert_eq!(crc16(b"123456789"), 0x31c3);
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..200 {
            let bytes: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
            let expected = bytes.iter().fold(0, |crc, &byte| {
                (0..8).fold(crc ^ u16::from(byte) << 8, |crc, _| match crc & 0x8000 {
                    0 => crc << 1,
                    _ => (crc << 1) ^ POLYNOMIAL,
                })
            });
            assert_eq!(crc16(&bytes), expected);
        }
    }

    #[test]
    fn only_the_first_nonempty_tag_counts() {
        assert_eq!(of(b"b"), 3300);
        assert_eq!(of(b"}a{b}{c}"), 3300);
        for (before, after) in (0..40).flat_map(|before| (0..40).map(move |after| (before, after)))
        {
            assert_eq!(of(format!("{:before$}{{b}}{:after$}", "", "").as_bytes()), 3300);
        }
        assert_eq!(hash_tag(b"x{{b}}"), Some(&b"{b"[..]));
        for key in ["", "{", "}{", "a{}{b}", "{b"] {
            assert_eq!(hash_tag(key.as_bytes()), None, "{key}");
        }
    }
}

//! Boolean operations on whole strings, a chunk at a time.

use std::sync::Arc;

use crate::string::{CHUNK_SIZE, Rope, Text};
use crate::vector::vectorized;

/// Which bits are set in the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Xor,
    /// Those that are clear in the only source.
    Not,
    /// Those in the first source and no other.
    FirstOnly,
    /// Those in another source and not in the first.
    OthersOnly,
    /// Those in the first source and in another.
    FirstAndOther,
    /// Those in exactly one source.
    One,
}

/// The result is as long as the longest source. There must be a source.
pub fn combine(operator: Operator, sources: &[Text<'_>]) -> Rope {
    let len = sources.iter().map(Text::len).max().unwrap_or(0);
    let chunk = |start: usize| {
        let pieces = (sources.iter())
            .map(|source| if start < source.len() { source.piece(start) } else { &[] });
        Arc::new(combine_chunk(operator, pieces, CHUNK_SIZE.min(len - start)))
    };
    Rope::from_chunks((0..len).step_by(CHUNK_SIZE).map(chunk).collect())
}

fn combine_chunk<'a>(
    operator: Operator,
    mut pieces: impl Iterator<Item = &'a [u8]>,
    len: usize,
) -> Vec<u8> {
    let first = pieces.next().expect("there is a source");
    let start = match operator {
        Operator::OthersOnly | Operator::FirstAndOther => pieces.next().unwrap_or_default(),
        _ => first,
    };
    let mut result = Vec::with_capacity(len);
    result.extend_from_slice(start);
    result.resize(len, 0);

    match operator {
        Operator::And => pieces.for_each(|piece| keep(&mut result, piece)),
        Operator::Or => pieces.for_each(|piece| add(&mut result, piece)),
        Operator::Xor => pieces.for_each(|piece| toggle(&mut result, piece)),
        Operator::Not => invert(&mut result),
        Operator::FirstOnly => pieces.for_each(|piece| clear(&mut result, piece)),
        Operator::OthersOnly | Operator::FirstAndOther => {
            pieces.for_each(|piece| add(&mut result, piece));
            let apply_first = if operator == Operator::OthersOnly { clear } else { keep };
            apply_first(&mut result, first);
        }
        Operator::One => {
            let mut repeated = vec![0; len];
            pieces.for_each(|piece| add_noting_repeats(&mut result, &mut repeated, piece));
            clear(&mut result, &repeated);
        }
    }
    result
}

vectorized! {
    fn keep(result: &mut [u8], piece: &[u8]) {
        result.iter_mut().zip(piece).for_each(|(result, byte)| *result &= byte);
        result[piece.len()..].fill(0);
    }
}

vectorized! {
    fn add(result: &mut [u8], piece: &[u8]) {
        result.iter_mut().zip(piece).for_each(|(result, byte)| *result |= byte);
    }
}

vectorized! {
    fn toggle(result: &mut [u8], piece: &[u8]) {
        result.iter_mut().zip(piece).for_each(|(result, byte)| *result ^= byte);
    }
}

vectorized! {
    fn clear(result: &mut [u8], piece: &[u8]) {
        result.iter_mut().zip(piece).for_each(|(result, byte)| *result &= !byte);
    }
}

vectorized! {
    fn invert(result: &mut [u8]) {
        result.iter_mut().for_each(|result| *result = !*result);
    }
}

vectorized! {
    fn add_noting_repeats(result: &mut [u8], repeated: &mut [u8], piece: &[u8]) {
        for ((result, repeated), byte) in result.iter_mut().zip(repeated).zip(piece) {
            *repeated |= *result & byte;
            *result |= byte;
        }
    }
}

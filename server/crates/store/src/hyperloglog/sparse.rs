//! Registers as runs of one value. Each length and value is stored less one.
//!
//! ```text
//! 00llllll            up to 64 zeros
//! 01llllll llllllll   up to 16,384 zeros
//! 1vvvvvll            up to 4 registers of a value up to 32
//! ```
//! The same registers can be split into runs in many ways. Edits split and join them where Redis
//! does, so that a primary and its replicas hold equal strings whichever server each of them is.

use std::ops::Range;

use super::{Fault, HEADER, Observation, REGISTERS};
use crate::vector::vectorized;

const HIGHEST_VALUE: u8 = 32;
const LONGEST_VALUE_RUN: usize = 4;
const LONGEST_SHORT_RUN: usize = 64;
/// The attempts at joining runs that follow an edit.
const JOIN_STEPS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub value: u8,
    pub len: usize,
    /// The bytes that it takes: one or two.
    pub size: usize,
}

impl Run {
    fn new(value: u8, len: usize) -> Self {
        Self { value, len, size: 1 + usize::from(len > LONGEST_SHORT_RUN) }
    }

    #[inline]
    fn read(body: &[u8], at: usize) -> Option<Self> {
        let byte = *body.get(at)?;
        let (value, len, size) = match byte {
            0x00..0x40 => (0, usize::from(byte), 1),
            0x40..0x80 => (0, usize::from(byte & 63) << 8 | usize::from(*body.get(at + 1)?), 2),
            0x80.. => ((byte >> 2 & 31) + 1, usize::from(byte & 3), 1),
        };
        Some(Self { value, len: len + 1, size })
    }

    fn bytes(self) -> impl Iterator<Item = u8> {
        let len = self.len - 1;
        let first = match (self.value, self.size) {
            (0, 1) => len as u8,
            (0, _) => 0x40 | (len >> 8) as u8,
            (value, _) => 0x80 | (value - 1) << 2 | len as u8,
        };
        [first, len as u8].into_iter().take(self.size)
    }
}

#[inline]
pub fn runs(body: &[u8]) -> impl Iterator<Item = Run> {
    let mut at = 0;
    std::iter::from_fn(move || Run::read(body, at).inspect(|run| at += run.size))
}

/// Gives each run's value and registers, and checks that they are all the registers.
#[inline]
pub fn visit(body: &[u8], mut receive: impl FnMut(u8, Range<usize>)) -> Result<(), Fault> {
    let (mut at, mut first) = (0, 0);
    while at < body.len() {
        let run = Run::read(body, at).filter(|run| first + run.len <= REGISTERS);
        let run = run.ok_or(Fault::Corrupt)?;
        receive(run.value, first..first + run.len);
        (at, first) = (at + run.size, first + run.len);
    }
    if first == REGISTERS { Ok(()) } else { Err(Fault::Corrupt) }
}

pub struct Place {
    pub run: Run,
    /// The run's first register.
    first: usize,
    at: usize,
    /// Where the run before it starts, or zero.
    previous_at: usize,
}

/// Finds the run that holds a register.
#[inline]
pub fn locate(body: &[u8], index: usize) -> Result<Place, Fault> {
    let (mut at, mut previous_at, mut first) = (0, 0, 0);
    if body.len() >= WINDOW
        && let (skipped @ 1.., registers) = skip_blocks(body, index)
    {
        let run_start = |at: usize| at - usize::from(is_second_byte(body[at - 2], body[at - 1]));
        at = run_start(skipped);
        (previous_at, first) = (run_start(at - 1), registers);
    }
    loop {
        let run = Run::read(body, at).ok_or(Fault::Corrupt)?;
        if index < first + run.len {
            return Ok(Place { run, first, at, previous_at });
        }
        (previous_at, at, first) = (at, at + run.size, first + run.len);
    }
}

/// The start of a run near the last edit, from which a search for a later register can begin.
#[derive(Clone, Copy, Default)]
pub struct Bookmark {
    at: usize,
    first: usize,
}

impl Bookmark {
    /// Like [`locate`], and moves to the run before the one found, whose start no edit shifts.
    fn locate(&mut self, body: &[u8], index: usize) -> Result<Place, Fault> {
        let len_at = |at| Run::read(body, at).map_or(0, |run| run.len);
        if index < self.first + len_at(self.at) {
            *self = Self::default();
        }
        let found = locate(&body[self.at..], index - self.first)?;
        let (at, previous_at) = (self.at + found.at, self.at + found.previous_at);
        let first = self.first + found.first;
        *self = Self { at: previous_at, first: first.saturating_sub(len_at(previous_at)) };
        Ok(Place { run: found.run, first, at, previous_at })
    }
}

/// Edits a whole string. Returns false, with nothing changed, if it must become dense instead.
pub fn raise(
    bytes: &mut Vec<u8>,
    bookmark: &mut Bookmark,
    seen: Observation,
    limit: usize,
) -> Result<bool, Fault> {
    if seen.rank > HIGHEST_VALUE {
        return Ok(false);
    }
    let Place { run, first, at, previous_at } = bookmark.locate(&bytes[HEADER..], seen.index)?;
    if run.value >= seen.rank {
        return Ok(true);
    }
    let before = seen.index - first;
    let parts = [(run.value, before), (seen.rank, 1), (run.value, run.len - before - 1)];
    let (mut encoded, mut size) = ([0; 5], 0);
    for (value, len) in parts.into_iter().filter(|&(_, len)| len > 0) {
        for byte in Run::new(value, len).bytes() {
            encoded[size] = byte;
            size += 1;
        }
    }
    if size > run.size && bytes.len() + size - run.size > limit {
        return Ok(false);
    }
    bytes.splice(HEADER + at..HEADER + at + run.size, encoded[..size].iter().copied());
    join_runs(bytes, HEADER + previous_at);
    Ok(true)
}

fn join_runs(bytes: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOIN_STEPS {
        let Some(run) = Run::read(bytes, at) else { return };
        let joins = |next: &Run| {
            run.value != 0 && next.value == run.value && run.len + next.len <= LONGEST_VALUE_RUN
        };
        match Run::read(bytes, at + run.size).filter(joins) {
            Some(next) => {
                bytes[at] += next.len as u8;
                bytes.remove(at + 1);
            }
            None => at += run.size,
        }
    }
}

const BLOCK: usize = 32;
/// A block, after the two bytes that tell how to read its first.
const WINDOW: usize = BLOCK + 2;

#[inline(always)]
fn looks_long(byte: u8) -> bool {
    byte & 0xc0 == 0x40
}

/// Whether the byte after these two ends a two-byte run. That is certain unless three bytes in a
/// row look like the start of one, and edits never put two such runs side by side.
#[inline(always)]
fn is_second_byte(two_back: u8, one_back: u8) -> bool {
    looks_long(one_back) & !looks_long(two_back)
}

/// The length of the run that ends at `byte`, or zero, as a number of 256s and a remainder.
#[inline(always)]
fn len_ending_at(two_back: u8, one_back: u8, byte: u8) -> (u16, u16) {
    let is_second = is_second_byte(two_back, one_back);
    let ends = is_second | !looks_long(byte);
    let high = if is_second { one_back & 63 } else { 0 };
    let low = if is_second | (byte < 0x40) {
        byte
    } else if ends {
        byte & 3
    } else {
        0
    };
    (high.into(), u16::from(low) + u16::from(ends))
}

vectorized! {
    /// Passes whole blocks before register `index` without decoding run by run. Returns the bytes
    /// passed, and the registers of the runs that end in them.
    fn skip_blocks(body: &[u8], index: usize) -> (usize, usize) {
        let total = |(high, low): (u16, u16)| usize::from(high) * 256 + usize::from(low);
        let mut registers =
            total(len_ending_at(0, 0, body[0])) + total(len_ending_at(0, body[0], body[1]));
        let (mut start, mut passed) = (0, (0, 0));
        while let Some(window) = body[start..].first_chunk::<WINDOW>() {
            let (mut sum, mut ambiguous) = ((0, 0), false);
            for at in 0..BLOCK {
                let (two_back, one_back, byte) = (window[at], window[at + 1], window[at + 2]);
                let (high, low) = len_ending_at(two_back, one_back, byte);
                sum = (sum.0 + high, sum.1 + low);
                ambiguous |= looks_long(two_back) & looks_long(one_back) & looks_long(byte);
            }
            registers += total(sum);
            if ambiguous || registers > index {
                break;
            }
            passed = (start + WINDOW, registers);
            start += BLOCK;
        }
        passed
    }
}

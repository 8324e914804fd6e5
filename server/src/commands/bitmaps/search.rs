//! Counting and finding bits.

use std::ops::Range;

use store::bitmap;
use store::string::{self, Rope, Text};

use crate::command::prelude::*;

/// The bits that are read in one go: a megabyte, which takes some tens of microseconds.
const SLICE: u64 = 8 << 20;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("bitcount", -2, READONLY, bitcount)
            .key(1, RO | ACCESS)
            .member(1)
            .doc("2.6.0", "O(N) in the range's length", "Counts the set bits of a string.")
            .syntax("key [start:integer end:integer [<BYTE|BIT>]]"),
        Command::data("bitpos", -3, READONLY, bitpos)
            .key(1, RO | ACCESS)
            .member(1)
            .doc("2.8.7", "O(N) in the bits passed", "Finds a string's first set or clear bit.")
            .syntax("key bit:integer [start:integer [end:integer [<BYTE|BIT>]]]"),
    ]
}

/// The bits in the unit that is named at `index`, the last argument if it is there.
fn parse_unit(args: Args<'_>, index: usize) -> Outcome<i64> {
    match args.get(index).map(Word::new).as_deref() {
        None | Some(b"BYTE") => Ok(8),
        Some(b"BIT") => Ok(1),
        Some(_) => Err(Error::SYNTAX),
    }
}

/// The bits from `first` to `last`. A position before the start means the first unit, even as the
/// end of the range.
#[inline]
fn resolve(first: i64, last: i64, unit: i64, text: Text<'_>) -> Range<u64> {
    let units = text.len() as i64 * if unit == 1 { 8 } else { 1 };
    let position = |index: i64| if index < 0 { (units + index).max(0) } else { index };
    let end = position(last).min(units - 1) + 1;
    (position(first).min(end) * unit) as u64..(end * unit) as u64
}

/// Gives `step` the bits a slice at a time, with whether that is the last, until it has the
/// answer. Slices after the first are read from a frozen copy, by the thread that sends the reply.
#[inline]
fn reply_by_slices(
    reply: &mut Reply,
    (entry, text): (Entry<'_>, Text<'_>),
    mut bits: Range<u64>,
    mut step: impl FnMut(Text<'_>, Range<u64>, bool) -> Option<i64> + Send + 'static,
) {
    let advance = move |text: Text<'_>, reply: &mut Reply| {
        let slice = bits.start..bits.end.min(bits.start + SLICE);
        bits.start = slice.end;
        let Some(answer) = step(text, slice, bits.is_empty()) else { return Progress::More };
        reply.integer(answer);
        Progress::Done
    };
    reply.steps(text, advance, |mut advance| {
        let rope = entry.freeze::<Rope>().expect("a long string is a rope");
        (Reply::STEP_WEIGHT, move |reply: &mut Reply| advance(Text::Object(&rope), reply))
    });
}

fn bitcount(cx: &mut Context<'_>) -> Outcome {
    let args = cx.args;
    let (first, last, unit) = match args.len() {
        2 => (0, -1, 8),
        4 | 5 => (args.integer(2)?, args.integer(3)?, parse_unit(args, 4)?),
        _ => return Err(Error::SYNTAX),
    };
    let Some(entry) = cx.keys.read(args.key(1)) else {
        cx.reply.count(0);
        return Ok(());
    };
    let text = string::read(entry)?;
    let bits = if last < first && first < 0 { 0..0 } else { resolve(first, last, unit, text) };
    let mut ones = 0;
    reply_by_slices(cx.reply, (entry, text), bits, move |text, slice, is_last| {
        ones += bitmap::count(text, slice);
        is_last.then_some(ones as i64)
    });
    Ok(())
}

fn bitpos(cx: &mut Context<'_>) -> Outcome {
    let args = cx.args;
    let wanted = match args.integer(2)? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    if args.len() > 6 {
        return Err(Error::SYNTAX);
    }
    let optional = |index| args.get(index).map(integer).transpose();
    let (first, unit, last) = (optional(3)?, parse_unit(args, 5)?, optional(4)?);
    let Some(entry) = cx.keys.read(args.key(1)) else {
        cx.reply.integer(if wanted { -1 } else { 0 });
        return Ok(());
    };
    let text = string::read(entry)?;
    let bits = resolve(first.unwrap_or(0), last.unwrap_or(-1), unit, text);
    // A range without an end runs on into the zeros after the string.
    let finds_padding = !wanted && last.is_none() && !bits.is_empty();
    let otherwise = if finds_padding { bits.end as i64 } else { -1 };
    reply_by_slices(cx.reply, (entry, text), bits, move |text, slice, is_last| {
        bitmap::find(text, slice, wanted).map(|bit| bit as i64).or(is_last.then_some(otherwise))
    });
    Ok(())
}

//! Setting, inserting and removing elements.

use std::ops::Range;

use store::array::{self, Array};
use store::number::parse_unsigned;

use super::span::{Span, positions_before};
use super::{INVALID_INDEX, parse_index, parse_indexes, reply_index};
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    let writer = |name, arity, flags, handler| {
        Command::data(name, arity, WRITE | flags, handler).key(1, RW | UPDATE).position(2)
    };
    vec![
        writer("arset", -4, DENYOOM | FAST, arset)
            .doc("8.8.0", "O(log N) per value", "Stores values at consecutive indexes.")
            .syntax("key index:integer value..."),
        writer("armset", -4, DENYOOM | FAST, armset)
            .doc("8.8.0", "O(log N) per value", "Stores values, each at its own index.")
            .syntax("key (index:integer value)..."),
        writer("arinsert", -3, DENYOOM | FAST, arinsert)
            .doc("8.8.0", "O(log N) per value", "Stores values at the cursor, and moves it on.")
            .syntax("key value..."),
        writer("arring", -4, DENYOOM, arring)
            .doc(
                "8.8.0",
                "O(log N) per value, and O(N) when the size changes",
                "Stores values at the cursor, which wraps around at a size.",
            )
            .syntax("key size:integer value..."),
        writer("arseek", 3, FAST, arseek)
            .doc("8.8.0", "O(1)", "Moves the cursor to an index.")
            .syntax("key index:integer"),
        Command::data("ardel", -3, WRITE | FAST, ardel)
            .key(1, RW | DELETE)
            .position(2)
            .doc("8.8.0", "O(log N) per index", "Removes the values at some indexes.")
            .syntax("key index:integer..."),
        Command::data("ardelrange", -4, WRITE, ardelrange)
            .key(1, RW | DELETE)
            .doc("8.8.0", "O(log N) per range", "Removes the values in some ranges.")
            .syntax("key (start:integer end:integer)..."),
    ]
}

fn arset(cx: &mut Context<'_>) -> Outcome {
    let (first, values) = (parse_index(cx.args.at(2))?, cx.args.tail(3));
    let end =
        first.checked_add(values.len() as u64).ok_or(Error::new("ERR array index overflow"))?;
    set(cx, "arset", (first..end).zip(values.iter()))
}

fn armset(cx: &mut Context<'_>) -> Outcome {
    let pairs = pairs(cx.args)?;
    let indexes = parse_indexes(pairs.clone().map(|(index, _)| index))?;
    set(cx, "armset", indexes.zip(pairs.map(|(_, value)| value)))
}

fn pairs(args: Args<'_>) -> Outcome<impl Iterator<Item = (&[u8], &[u8])> + Clone> {
    if args.len().is_multiple_of(2) { Ok(args.tail(2).pairs()) } else { Err(args.arity_error()) }
}

#[inline]
fn set<'v>(
    cx: &mut Context<'_>,
    event: &'static str,
    items: impl Iterator<Item = (u64, &'v [u8])>,
) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        let mut count = 0;
        cx.reply.count(array::set(slot, items.inspect(|_| count += 1))?);
        Ok(Change::new(Class::Array, event).counting(count))
    })?;
    Ok(())
}

fn arinsert(cx: &mut Context<'_>) -> Outcome {
    let values = cx.args.tail(2);
    cx.keys.write(cx.args.key(1), |slot| {
        let first = array::read(slot.entry())?.cursor();
        let end = first.checked_add(values.len() as u64);
        let end = end.ok_or(Error::new("ERR insert index overflow"))?;
        array::set(slot, (first..end).zip(values.iter()))?;
        array::set_cursor(slot, end);
        reply_index(cx.reply, end - 1);
        Ok(Change::new(Class::Array, "arinsert").counting(values.len()))
    })?;
    Ok(())
}

fn arring(cx: &mut Context<'_>) -> Outcome {
    let size = match cx.args.integer(2).or(Err(Error::new("ERR invalid size")))? {
        size @ 1.. => size as u64,
        _ => return Err(Error::new("ERR size must be positive")),
    };
    cx.keys.write(cx.args.key(1), |slot| {
        let array = array::read(slot.entry())?;
        let (mut cursor, end) = (array.cursor(), array.end());
        // The ring shrinks, or it grows after having wrapped around.
        if size < end || (size > end && (1..end).contains(&cursor)) {
            cx.leeway.allow(array.totals().elements.min(size as usize))?;
            cursor = array::gather(slot, newest(array, size))?;
        }
        let items = cx.args.tail(3).iter().map(|value| {
            cursor = if cursor < size { cursor } else { cursor % size } + 1;
            (cursor - 1, value)
        });
        array::set(slot, items)?;
        array::set_cursor(slot, cursor);
        reply_index(cx.reply, cursor - 1);
        Ok(Change::new(Class::Array, "arring").counting(cx.args.len() - 3))
    })?;
    Ok(())
}

/// What a ring keeps when its size changes: its newest elements, back to the first gap.
fn newest(array: Array<'_>, size: u64) -> [Range<u64>; 2] {
    let end = array.end();
    let head = array.cursor().checked_sub(1).map_or(end, |last| last % end + 1);
    let ranges = positions_before(head, size.min(end), end).into_iter().rev();
    let unbroken = ranges
        .clone()
        .flat_map(|range| array.items(range, true))
        .zip(ranges.flat_map(Range::rev))
        .take_while(|((index, _), position)| index == position);
    positions_before(head, unbroken.count() as u64, end)
}

fn arseek(cx: &mut Context<'_>) -> Outcome {
    let cursor = parse_unsigned(cx.args.at(2)).ok_or(INVALID_INDEX)?;
    let moved = cx.keys.write(cx.args.key(1), |slot| {
        if array::read(slot.entry())?.totals().elements == 0 {
            return Ok(Change::NONE);
        }
        array::set_cursor(slot, cursor);
        Ok(Change::new(Class::Array, "arseek"))
    })?;
    cx.reply.flag(moved);
    Ok(())
}

fn ardel(cx: &mut Context<'_>) -> Outcome {
    let indexes = parse_indexes(cx.args.tail(2).iter())?;
    remove(cx, "ardel", indexes.map(|index| index..index + 1))
}

fn ardelrange(cx: &mut Context<'_>) -> Outcome {
    let pairs = pairs(cx.args)?;
    let firsts = parse_indexes(pairs.clone().map(|(first, _)| first))?;
    let lasts = parse_indexes(pairs.map(|(_, last)| last))?;
    remove(
        cx,
        "ardelrange",
        firsts.zip(lasts).map(|(first, last)| Span::between(first, last).range),
    )
}

#[inline]
fn remove(
    cx: &mut Context<'_>,
    event: &'static str,
    ranges: impl Iterator<Item = Range<u64>>,
) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        let removed = array::remove(slot, ranges)?;
        cx.reply.count(removed);
        Ok(Change::new(Class::Array, event).times(removed))
    })?;
    Ok(())
}

//! Reading elements, and facts about the whole.

use store::array::{self, Array, Element, SLICE_CAPACITY};

use super::span::{Span, answer_in_steps, encoding_cost, positions_before, typical_size};
use super::{lookup, parse_index, parse_limit, reply_element, reply_index, reply_item};
use crate::command::prelude::*;
use crate::commands::shared::repeats::Repeats;

const MOST_POSITIONS: u64 = 1_000_000;

pub fn commands() -> Vec<Command> {
    let reader = |name, arity, flags, handler| {
        Command::data(name, arity, READONLY | flags, handler).key(1, RO | ACCESS)
    };
    vec![
        reader("arget", 3, FAST, arget)
            .position(2)
            .doc("8.8.0", "O(log N)", "Reads the value at an index.")
            .syntax("key index:integer"),
        reader("armget", -3, FAST, armget)
            .position(2)
            .doc("8.8.0", "O(log N) per index", "Reads the values at several indexes.")
            .syntax("key index:integer..."),
        reader("argetrange", 4, READONLY, argetrange)
            .position(2)
            .doc("8.8.0", "O(log N + M) for M positions", "Reads every position of a range.")
            .syntax("key start:integer end:integer"),
        reader("arscan", -4, READONLY, arscan)
            .doc("8.8.0", "O(log N + M) for M values", "Lists a range's values with their indexes.")
            .syntax("key start:integer end:integer [LIMIT limit:integer]"),
        reader("arlastitems", -3, READONLY, arlastitems)
            .doc("8.8.0", "O(log N + M) for M positions", "Reads the positions before the cursor.")
            .syntax("key count:integer [REV]"),
        reader("arlen", 2, FAST, arlen)
            .doc("8.8.0", "O(log N)", "Gives the highest index in use, plus one.")
            .syntax("key"),
        reader("arcount", 2, FAST, arcount)
            .doc("8.8.0", "O(1)", "Counts the values of an array.")
            .syntax("key"),
        reader("arnext", 2, FAST, arnext)
            .doc("8.8.0", "O(1)", "Gives the cursor: the index for the next insert.")
            .syntax("key"),
        reader("arinfo", -2, READONLY, arinfo)
            .doc("8.8.0", "O(log N)", "Describes how an array is stored.")
            .syntax("key [FULL]"),
    ]
}

fn arget(cx: &mut Context<'_>) -> Outcome {
    let array = lookup(cx.keys, cx.args)?;
    reply_element(cx.reply, array.get(parse_index(cx.args.at(2))?));
    Ok(())
}

fn armget(cx: &mut Context<'_>) -> Outcome {
    let array = lookup(cx.keys, cx.args)?;
    cx.reply.array(cx.args.len() - 2);
    let mut repeats = Repeats::new(cx.reply);
    for word in cx.args.tail(2).iter() {
        match array.get(parse_index(word)?) {
            Some(Element::Text(text)) => repeats.bulk(cx.reply, text),
            element => reply_element(cx.reply, element),
        }
    }
    Ok(())
}

fn argetrange(cx: &mut Context<'_>) -> Outcome {
    let (span, array) = (Span::parse(cx.args)?, lookup(cx.keys, cx.args)?);
    if span.width() > MOST_POSITIONS {
        return Err(format!("ERR range exceeds maximum of {MOST_POSITIONS} items").into());
    }
    cx.reply.array(span.width() as usize);
    reply_positions(cx.reply, array, span);
    Ok(())
}

fn reply_positions(reply: &mut Reply, array: Array<'_>, mut span: Span) {
    let range = span.range.clone();
    let step = move |array: Array<'_>, reply: &mut Reply| {
        span.step_positions(array, |element| reply_element(reply, element))
    };
    answer_in_steps(reply, array, || typical_size(array, array.count_in(&range)), step);
}

fn arscan(cx: &mut Context<'_>) -> Outcome {
    let mut span = Span::parse(cx.args)?;
    let limit = match cx.args.len() {
        4 => usize::MAX,
        6 if &*cx.args.word(4) == b"LIMIT" => parse_limit(cx.args, 5)?,
        6 => return Err(Error::SYNTAX),
        _ => return Err(cx.args.arity_error()),
    };
    let array = lookup(cx.keys, cx.args)?;
    // A short page is counted sooner by walking it than by ranking both ends of a wide range.
    let count = match limit {
        ..=64 => array.items(span.range.clone(), span.reverse).take(limit).count(),
        _ => array.count_in(&span.range).min(limit),
    };
    cx.reply.array(count);
    let mut left = count;
    let step = move |array: Array<'_>, reply: &mut Reply| {
        span.step_elements(array, encoding_cost, |index, element| {
            reply_item(reply, index, Some(element));
            left -= 1;
            if left == 0 { Progress::Done } else { Progress::More }
        })
    };
    answer_in_steps(cx.reply, array, || typical_size(array, count), step);
    Ok(())
}

fn arlastitems(cx: &mut Context<'_>) -> Outcome {
    let count = cx.args.integer(2).or(Err(Error::new("ERR invalid COUNT")))?;
    if count <= 0 {
        cx.reply.array(0);
        return Ok(());
    }
    if cx.args.len() > 4 {
        return Err(cx.args.arity_error());
    }
    let reverse = has_last_option(cx.args, 3, b"REV")?;
    let array = lookup(cx.keys, cx.args)?;
    let count = array.totals().elements.min(count as usize);
    let mut ranges = positions_before(array.cursor(), count as u64, array.end());
    if reverse {
        ranges.reverse();
    }
    cx.reply.array(count);
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        reply_positions(cx.reply, array, Span { range, reverse });
    }
    Ok(())
}

fn has_last_option(args: Args<'_>, index: usize, option: &[u8]) -> Outcome<bool> {
    match args.len() - index {
        0 => Ok(false),
        1 if &*args.word(index) == option => Ok(true),
        _ => Err(Error::SYNTAX),
    }
}

fn arlen(cx: &mut Context<'_>) -> Outcome {
    reply_index(cx.reply, lookup(cx.keys, cx.args)?.end());
    Ok(())
}

fn arcount(cx: &mut Context<'_>) -> Outcome {
    cx.reply.count(lookup(cx.keys, cx.args)?.totals().elements);
    Ok(())
}

fn arnext(cx: &mut Context<'_>) -> Outcome {
    match lookup(cx.keys, cx.args)?.cursor() {
        u64::MAX => cx.reply.null(),
        cursor => reply_index(cx.reply, cursor),
    }
    Ok(())
}

/// The directory is the tree's entries for slices, and the level above it those for branches.
fn arinfo(cx: &mut Context<'_>) -> Outcome {
    let is_full = has_last_option(cx.args, 2, b"FULL")?;
    let array = array::read(Some(cx.keys.read(cx.args.key(1)).ok_or(Error::NO_SUCH_KEY)?))?;
    let totals = array.totals();
    let (dense, sparse) = (totals.dense_slices, totals.slices - totals.dense_slices);
    let counts = [
        ("count", totals.elements as u64),
        ("len", array.end()),
        ("next-insert-index", array.cursor() % u64::MAX),
        ("slices", totals.slices as u64),
        ("directory-size", totals.slices as u64),
        ("super-dir-entries", totals.branches.saturating_sub(1) as u64),
        ("slice-size", SLICE_CAPACITY as u64),
        ("dense-slices", dense as u64),
        ("sparse-slices", sparse as u64),
    ];
    let averages = [
        ("avg-dense-size", totals.dense_elements, dense),
        // A dense slice has no gaps.
        ("avg-dense-fill", dense, dense),
        ("avg-sparse-size", totals.elements - totals.dense_elements, sparse),
    ];
    let (counts, averages) =
        if is_full { (&counts[..], &averages[..]) } else { (&counts[..7], &[][..]) };
    cx.reply.map(counts.len() + averages.len());
    for &(name, count) in counts {
        cx.reply.bulk(name);
        reply_index(cx.reply, count);
    }
    for &(name, sum, slices) in averages {
        cx.reply.bulk(name);
        cx.reply.double(sum as f64 / slices.max(1) as f64);
    }
    Ok(())
}

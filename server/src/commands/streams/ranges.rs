//! Reading entries by their ids.

use store::stream::{Item, Log, Record, Span, Tally};

use super::ids::{self, IdText};
use super::stream_in;
use crate::command::prelude::*;

/// About how many bytes of a stream are counted, or encoded, in one go.
const STEP_BYTES: usize = 64 * 1024;

pub fn commands() -> Vec<Command> {
    const COST: &str = "O(log N + M) for M entries returned";
    vec![
        Command::data("xlen", 2, READONLY | FAST, xlen).key(1, RO).syntax("key").doc(
            "5.0.0",
            "O(1)",
            "Counts the entries of a stream.",
        ),
        Command::data("xrange", -4, READONLY, |cx| xrange(cx, false))
            .position(2)
            .key(1, RO | ACCESS)
            .syntax("key start end [COUNT count:integer]")
            .doc("5.0.0", COST, "Returns the entries between two ids."),
        Command::data("xrevrange", -4, READONLY, |cx| xrange(cx, true))
            .position(2)
            .key(1, RO | ACCESS)
            .syntax("key end start [COUNT count:integer]")
            .doc("5.0.0", COST, "Returns the entries between two ids, newest first."),
    ]
}

fn xlen(cx: &mut Context<'_>) -> Outcome {
    let stream = stream_in(cx.keys.read(cx.args.key(1)))?;
    cx.reply.count(stream.map_or(0, |stream| stream.log().len()));
    Ok(())
}

fn xrange(cx: &mut Context<'_>, reverse: bool) -> Outcome {
    let (args, (start, end)) = (cx.args, if reverse { (3, 2) } else { (2, 3) });
    let (span, mut limit) = (ids::parse_span(args.at(start), args.at(end), reverse)?, usize::MAX);
    for index in (4..args.len()).step_by(2) {
        match (&*args.word(index), args.get(index + 1)) {
            (b"COUNT", Some(count)) => limit = integer(count)?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    match stream_in(cx.keys.read(args.key(1)))? {
        None => cx.reply.array(0),
        Some(_) if limit == 0 => cx.reply.null_array(),
        Some(stream) => reply_span(cx.reply, stream.log(), span, limit),
    }
    Ok(())
}

/// An entry's id and fields, as the first two of `elements`.
#[inline]
pub fn reply_record(reply: &mut Reply, record: Record<'_>, elements: usize) {
    reply.array(elements);
    reply.bulk(IdText::new(record.id));
    reply.array(2 * record.pairs);
    for (name, value) in record.fields() {
        reply_item(reply, name);
        reply_item(reply, value);
    }
}

#[inline]
fn reply_item(reply: &mut Reply, item: Item<'_>) {
    match item {
        Item::Bytes(bytes) => reply.bulk(bytes),
        Item::Integer(number) => reply.bulk_integer(number),
    }
}

/// An array of up to `limit` entries. A long one is counted and encoded from a frozen copy.
#[inline]
pub fn reply_span(reply: &mut Reply, log: &Log, span: Span, limit: usize) {
    let records = log.read(span);
    let tally = records.clone().tally(limit, STEP_BYTES);
    if tally.rest.is_some() {
        return reply.stream(Reply::STEP_WEIGHT, counter(log.clone(), span, limit, tally));
    }
    reply.array(tally.entries);
    records.take(tally.entries).for_each(|record| reply_record(reply, record, 2));
}

/// Finishes the `tally`, and then hands over to an encoder.
fn counter(log: Log, span: Span, limit: usize, mut tally: Tally) -> impl resp::Stream {
    move |reply: &mut Reply| {
        let Some(uncounted) = tally.rest else {
            reply.array(tally.entries);
            reply.start(tally.bytes, encoder(log.clone(), span, tally.entries));
            return Progress::Done;
        };
        // Counting touches only the head of each block.
        let more = log.read(uncounted).tally(limit - tally.entries, 16 * STEP_BYTES);
        tally = Tally {
            entries: tally.entries + more.entries,
            bytes: tally.bytes + more.bytes,
            ..more
        };
        Progress::More
    }
}

fn encoder(log: Log, mut span: Span, mut left: usize) -> impl resp::Stream {
    move |reply: &mut Reply| {
        for record in log.read(span).take(left) {
            reply_record(reply, record, 2);
            (span, left) = (span.after(record.id), left - 1);
            if reply.slice_is_full() {
                return Progress::More;
            }
        }
        Progress::Done
    }
}

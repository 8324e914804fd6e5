//! Reading a hash as a whole.

use std::sync::Arc;

use store::members::{Member, Members};

use super::{ANY_OUTPUT, read, reply_value};
use crate::command::prelude::*;
use crate::commands::shared::members::{self, Parts};
use crate::commands::shared::random::Draw;
use crate::commands::shared::scan::{self, ScanOptions};

/// Expired fields that one slice of a stream drops from its copy of a hash.
const EXPIRED_PER_SLICE: usize = 512;

pub fn commands() -> Vec<Command> {
    let lister = |name, handler, summary| {
        Command::data(name, 2, READONLY, handler)
            .key(1, RO | ACCESS)
            .member(1)
            .tips(&["nondeterministic_output_order"])
            .doc("2.0.0", "O(N) in the fields", summary)
            .syntax("key")
    };
    vec![
        Command::data("hlen", 2, READONLY | FAST, hlen)
            .key(1, RO)
            .doc("2.0.0", "O(1)", "Counts a hash's fields.")
            .syntax("key"),
        lister("hgetall", |cx| list(cx, Parts::BOTH), "Lists a hash's fields with their values."),
        lister("hkeys", |cx| list(cx, Parts::NAMES), "Lists the names of a hash's fields."),
        lister("hvals", |cx| list(cx, Parts::VALUES), "Lists the values of a hash's fields."),
        Command::data("hrandfield", -2, READONLY, hrandfield)
            .key(1, RO | ACCESS)
            .tips(ANY_OUTPUT)
            .doc(
                "6.2.0",
                "O(1) per pick",
                "Picks fields at random; a negative count allows repeats.",
            )
            .syntax("key [(count:integer [WITHVALUES])]"),
        Command::data("hscan", -3, READONLY, hscan)
            .key(1, RO | ACCESS)
            .tips(ANY_OUTPUT)
            .doc("2.8.0", "O(count) per call", "Walks a hash a few fields at a time.")
            .syntax("key cursor:integer [MATCH pattern:pattern] [COUNT count:integer] [NOVALUES]"),
    ]
}

/// Has `answer` reply from a large hash, frozen and without expired fields; it may then be empty.
/// While many of those wait to be reclaimed, the thread that sends the reply drops them from its
/// own copy.
fn reply_from_table(
    reply: &mut Reply,
    entry: Option<Entry<'_>>,
    now: Millis,
    mut answer: impl FnMut(&mut Reply, Arc<Members>) + Send + 'static,
) {
    let entry = entry.expect("a large hash exists");
    let mut table = entry.freeze::<Members>().expect("the hash is large");
    if !entry.is_due(now) {
        return answer(reply, table);
    }
    // Nothing is copied yet, and what `answer` writes has its own weight.
    reply.stream(0, move |reply: &mut Reply| {
        if Arc::make_mut(&mut table).expire(now, EXPIRED_PER_SLICE, &mut Vec::new(), |_| {}) {
            return Progress::More;
        }
        answer(reply, table.clone());
        Progress::Done
    });
}

/// As in Redis, expired fields count until they are reclaimed.
fn hlen(cx: &mut Context<'_>) -> Outcome {
    cx.reply.count(read(cx.keys, cx.args)?.1.stored_len());
    Ok(())
}

#[inline]
fn list(cx: &mut Context<'_>, parts: Parts) -> Outcome {
    let (entry, hash) = read(cx.keys, cx.args)?;
    let header = if parts.names && parts.values { Reply::map } else { Reply::array };
    if hash.is_large() {
        reply_from_table(cx.reply, entry, cx.now, move |reply, table| {
            header(reply, table.len());
            members::list(reply, table, parts);
        });
    } else {
        header(cx.reply, hash.len());
        hash.iter().for_each(|field| write(cx.reply, field, parts));
    }
    Ok(())
}

#[inline]
fn write(reply: &mut Reply, field: Member<'_>, parts: Parts) {
    if parts.names {
        reply.bulk(field.name);
    }
    if parts.values {
        reply.bulk(field.payload);
    }
}

fn hrandfield(cx: &mut Context<'_>) -> Outcome {
    let draw = Draw::parse(cx.args, Some(b"WITHVALUES"))?;
    let (entry, hash) = read(cx.keys, cx.args)?;
    match draw {
        None if let Some(field) = hash.try_random(cx.rng) => cx.reply.bulk(field.name),
        None if !hash.is_large() => {
            cx.reply.bulk_or_null(hash.random(cx.rng).map(|field| field.name));
        }
        Some(_) if !hash.is_large() && hash.is_empty() => cx.reply.array(0),
        Some(draw) if !hash.is_large() => {
            draw.reply_packed(cx.reply, cx.rng, hash.len(), hash.iter(), |field, values, reply| {
                write(reply, field, Parts { names: true, values });
            });
        }
        _ => {
            let mut rng = cx.rng.fork();
            reply_from_table(cx.reply, entry, cx.now, move |reply, table| match draw {
                None => reply.bulk_or_null(table.random(&mut rng).map(|pick| table.at(pick).name)),
                Some(_) if table.is_empty() => reply.array(0),
                Some(draw) => draw.reply_frozen(reply, &mut rng, table),
            });
        }
    }
    Ok(())
}

fn hscan(cx: &mut Context<'_>) -> Outcome {
    let cursor = scan::cursor(cx.args.at(2))?;
    let (entry, hash) = read(cx.keys, cx.args)?;
    let options = entry.map(|_| ScanOptions::parse(cx.args, 3, Some(Kind::Hash))).transpose()?;
    if let Some((entry, options)) = entry.zip(options.as_ref()) {
        cx.leeway.allow(options.steps(hash.stored_len(), entry.footprint()))?;
    }
    scan::reply(cx.reply, |reply| {
        let Some(options) = options else { return (0, 0) };
        let mut fields = 0;
        let cursor = hash.scan(cursor, options.count, |field| {
            if options.matches(field.name) {
                reply.bulk(field.name);
                if !options.no_values {
                    reply_value(reply, entry, Some(field));
                }
                fields += 1;
            }
        });
        (cursor, if options.no_values { fields } else { fields * 2 })
    });
    Ok(())
}

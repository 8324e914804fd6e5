//! Reading one set.

use store::members::{self, Members};
use store::set;

use super::{ANY_ORDER, ANY_OUTPUT};
use crate::command::prelude::*;
use crate::commands::shared::members::{Parts, list};
use crate::commands::shared::random::Draw;
use crate::commands::shared::scan::{self, ScanOptions};

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("scard", 2, READONLY | FAST, scard)
            .key(1, RO)
            .doc("1.0.0", "O(1)", "Counts a set's members.")
            .syntax("key"),
        Command::data("sismember", 3, READONLY | FAST, sismember)
            .key(1, RO)
            .member(2)
            .doc("1.0.0", "O(1)", "Tells whether a set has a member.")
            .syntax("key member"),
        Command::data("smismember", -3, READONLY | FAST, smismember)
            .key(1, RO | ACCESS)
            .member(2)
            .doc("6.2.0", "O(1) per member", "Tells which of several members a set has.")
            .syntax("key member..."),
        Command::data("smembers", 2, READONLY, |cx| {
            reply_all(cx.reply, cx.keys.read(cx.args.key(1)))
        })
        .key(1, RO | ACCESS)
        .member(1)
        .tips(ANY_ORDER)
        .doc("1.0.0", "O(N) in the members", "Lists a set's members.")
        .syntax("key"),
        Command::data("srandmember", -2, READONLY, srandmember)
            .key(1, RO | ACCESS)
            .tips(ANY_OUTPUT)
            .doc(
                "1.0.0",
                "O(1) per pick",
                "Picks members at random; a negative count allows repeats.",
            )
            .syntax("key [count:integer]"),
        Command::data("sscan", -3, READONLY, sscan)
            .key(1, RO | ACCESS)
            .tips(ANY_OUTPUT)
            .doc("2.8.0", "O(count) per call", "Walks a set a few members at a time.")
            .syntax("key cursor:integer [MATCH pattern:pattern] [COUNT count:integer]"),
    ]
}

fn scard(cx: &mut Context<'_>) -> Outcome {
    cx.reply.count(set::read_or_empty(cx.keys.read(cx.args.key(1)))?.len());
    Ok(())
}

fn sismember(cx: &mut Context<'_>) -> Outcome {
    cx.reply.flag(set::read_or_empty(cx.keys.read(cx.args.key(1)))?.contains(cx.args.key(2)));
    Ok(())
}

fn smismember(cx: &mut Context<'_>) -> Outcome {
    let entry = cx.keys.read(cx.args.key(1));
    let set = set::read_or_empty(entry)?;
    cx.reply.array(cx.args.len() - 2);
    members::for_each(entry, cx.args.keys(2), |name| cx.reply.flag(set.contains(name)));
    Ok(())
}

pub fn reply_all(reply: &mut Reply, entry: Option<Entry<'_>>) -> Outcome {
    let set = set::read_or_empty(entry)?;
    reply.set(set.len());
    match entry.and_then(|entry| entry.freeze()) {
        Some(table) => list(reply, table, Parts::NAMES),
        None => set.iter().for_each(|name| reply.bulk(name)),
    }
    Ok(())
}

fn srandmember(cx: &mut Context<'_>) -> Outcome {
    let draw = Draw::parse(cx.args, None)?;
    let entry = cx.keys.read(cx.args.key(1));
    let set = set::read_or_empty(entry)?;
    match (draw, entry) {
        (None, _) => cx.reply.bulk_or_null(set.random(cx.rng)),
        (Some(_), None) => cx.reply.array(0),
        (Some(draw), Some(entry)) => match entry.freeze::<Members>() {
            Some(table) => draw.reply_frozen(cx.reply, cx.rng, table),
            None => draw.reply_packed(cx.reply, cx.rng, set.len(), set.iter(), |name, _, reply| {
                reply.bulk(name);
            }),
        },
    }
    Ok(())
}

fn sscan(cx: &mut Context<'_>) -> Outcome {
    let cursor = scan::cursor(cx.args.at(2))?;
    let Some(set) = cx.keys.read(cx.args.key(1)).map(set::read).transpose()? else {
        scan::reply(cx.reply, |_| (0, 0));
        return Ok(());
    };
    let options = ScanOptions::parse(cx.args, 3, Some(Kind::Set))?;
    cx.leeway.allow(options.steps(set.len(), set.footprint()))?;
    scan::reply(cx.reply, |reply| {
        let mut items = 0;
        let cursor = set.scan(cursor, options.count, |name| {
            if options.matches(name) {
                reply.bulk(name);
                items += 1;
            }
        });
        (cursor, items)
    });
    Ok(())
}

//! Taking the lowest or highest members, at once or when there are some.

use std::ops::Range;

use store::sorted_set::Order::{self, Ascending, Descending};
use store::sorted_set::{self, SortedSet};

use super::change;
use super::output::Layout;
use super::remove::allow_removal;
use crate::command::prelude::*;
use crate::commands::shared::multi_pop::MultiPop;

const COMPLEXITY: &str = "O(log N + M) for M members taken";
const MULTI_COMPLEXITY: &str = "O(K + log N + M) for K keys and M members taken";

pub fn commands() -> Vec<Command> {
    let taken = RW | ACCESS | DELETE;
    let plain = |name, handler| {
        Command::data(name, -2, WRITE | FAST, handler).key(1, taken).syntax("key [count:integer]")
    };
    let blocking = |name, handler| {
        Command::data(name, -3, WRITE | BLOCKING | FAST, handler)
            .keys(KeySpec::at(1, taken).through(-2, 1))
            .syntax("key... timeout:double")
    };
    vec![
        plain("zpopmin", |cx| zpop(cx, Ascending)).doc(
            "5.0.0",
            COMPLEXITY,
            "Takes the members with the lowest scores.",
        ),
        plain("zpopmax", |cx| zpop(cx, Descending)).doc(
            "5.0.0",
            COMPLEXITY,
            "Takes the members with the highest scores.",
        ),
        blocking("bzpopmin", |cx| bzpop(cx, Ascending)).doc(
            "5.0.0",
            "O(log N)",
            "Takes the lowest member of the first key that has one, or waits for one.",
        ),
        blocking("bzpopmax", |cx| bzpop(cx, Descending)).doc(
            "5.0.0",
            "O(log N)",
            "Takes the highest member of the first key that has one, or waits for one.",
        ),
        Command::data("zmpop", -4, WRITE, zmpop)
            .keys(KeySpec::at(1, taken).counted(1))
            .doc("7.0.0", MULTI_COMPLEXITY, "Takes members from the first key that has any.")
            .syntax("numkeys:integer key... <MIN|MAX> [COUNT count:integer]"),
        Command::data("bzmpop", -5, WRITE | BLOCKING, bzmpop)
            .keys(KeySpec::at(2, taken).counted(1))
            .doc("7.0.0", MULTI_COMPLEXITY, "Takes members from the first key with any, or waits.")
            .syntax("timeout:double numkeys:integer key... <MIN|MAX> [COUNT count:integer]"),
    ]
}

fn zpop(cx: &mut Context<'_>, order: Order) -> Outcome {
    let (count, layout) = match cx.args.len() {
        2 => (1, Layout::Flat),
        3 => (cx.args.count(2, 0, Error::NOT_POSITIVE)?, Layout::new(true, cx.reply)),
        _ => return Err(Error::SYNTAX),
    };
    if pop(cx, 1, order, count, |reply, set, ranks| layout.range(reply, set, ranks, order))? == 0 {
        cx.reply.array(0);
    }
    Ok(())
}

fn bzpop(cx: &mut Context<'_>, order: Order) -> Outcome {
    let keys = 1..cx.args.len() - 1;
    let timeout = cx.args.timeout_seconds(keys.end, cx.now)?;
    for index in keys.clone() {
        let key = cx.args.at(index);
        let write = |reply: &mut Reply, set: SortedSet<'_>, ranks: Range<usize>| {
            reply.array(3);
            reply.bulk(key);
            Layout::Flat.write(reply, set.at(ranks.start));
        };
        if pop(cx, index, order, 1, write)? > 0 {
            cx.effects.instead(|effect| effect.bulks([plain_name(order).as_bytes(), key]));
            return Ok(());
        }
    }
    cx.block(Block::new(keys, Kind::SortedSet, timeout));
    Ok(())
}

fn zmpop(cx: &mut Context<'_>) -> Outcome {
    if !pop_from_first(cx, &MultiPop::parse(cx.args, 1, end)?)? {
        cx.reply.null_array();
    }
    Ok(())
}

fn bzmpop(cx: &mut Context<'_>) -> Outcome {
    let request = MultiPop::parse(cx.args, 2, end)?;
    let timeout = cx.args.timeout_seconds(1, cx.now)?;
    if !pop_from_first(cx, &request)? {
        cx.block(Block::new(request.keys, Kind::SortedSet, timeout));
    }
    Ok(())
}

/// Returns whether any key had members.
fn pop_from_first(cx: &mut Context<'_>, request: &MultiPop<Order>) -> Outcome<bool> {
    let order = request.side;
    for index in request.keys.clone() {
        let key = cx.args.at(index);
        let taken = pop(cx, index, order, request.count, |reply, set, ranks| {
            reply.array(2);
            reply.bulk(key);
            Layout::Pairs.range(reply, set, ranks, order);
        })?;
        if taken > 0 {
            cx.effects.instead(|effect| {
                effect.array(3);
                effect.bulk(plain_name(order));
                effect.bulk(key);
                effect.bulk_integer(taken);
            });
            return Ok(true);
        }
    }
    Ok(false)
}

/// Takes up to `count` members from the key at `index`, and returns how many. If there are any,
/// `write` sees them first.
#[inline]
fn pop(
    cx: &mut Context<'_>,
    index: usize,
    order: Order,
    count: usize,
    write: impl FnOnce(&mut Reply, SortedSet<'_>, Range<usize>),
) -> Outcome<usize> {
    let mut taken = 0;
    cx.keys.write(cx.args.key(index), |slot| {
        let set = sorted_set::read(slot.entry())?;
        let ranks = order.first(0..set.len(), count);
        taken = ranks.len();
        if taken > 0 {
            allow_removal(cx.leeway, taken, set)?;
            write(cx.reply, set, ranks.clone());
            sorted_set::remove_range(slot, ranks);
        }
        Ok(change(if order == Ascending { "zpopmin" } else { "zpopmax" }).times(taken))
    })?;
    Ok(taken)
}

fn end(word: &[u8]) -> Option<Order> {
    match word {
        b"MIN" => Some(Ascending),
        b"MAX" => Some(Descending),
        _ => None,
    }
}

fn plain_name(order: Order) -> &'static str {
    if order == Ascending { "ZPOPMIN" } else { "ZPOPMAX" }
}

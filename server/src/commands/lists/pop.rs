//! Taking from the ends of a list, at once or as soon as there is something to take.

use std::ops::Range;

use store::list::{self, End};

use super::{change, parse_end, reply_element, reply_elements};
use crate::command::prelude::*;
use crate::commands::shared::multi_pop::MultiPop;

const PER_ELEMENT: &str = "O(N) in the elements returned";
const PER_KEY_AND_ELEMENT: &str = "O(K + N) in the keys given and the elements returned";

pub fn commands() -> Vec<Command> {
    let popper = |name, summary, handler| {
        Command::data(name, -2, WRITE | FAST, handler)
            .key(1, RW | ACCESS | DELETE)
            .doc("1.0.0", PER_ELEMENT, summary)
            .syntax("key [count:integer]")
    };
    let waiter = |name, summary, handler| {
        Command::data(name, -3, WRITE | BLOCKING, handler)
            .keys(KeySpec::at(1, RW | ACCESS | DELETE).through(-2, 1))
            .doc("2.0.0", "O(K) in the keys given", summary)
            .syntax("key... timeout:double")
    };
    vec![
        popper("lpop", "Takes elements from the front of a list.", |cx| pop(cx, End::Front)),
        popper("rpop", "Takes elements from the back of a list.", |cx| pop(cx, End::Back)),
        waiter("blpop", "Takes the front element of one of some lists, or waits for one.", |cx| {
            pop_or_wait(cx, End::Front)
        }),
        waiter("brpop", "Takes the back element of one of some lists, or waits for one.", |cx| {
            pop_or_wait(cx, End::Back)
        }),
        Command::data("lmpop", -4, WRITE, lmpop)
            .keys(KeySpec::at(1, RW | ACCESS | DELETE).counted(1))
            .doc("7.0.0", PER_KEY_AND_ELEMENT, "Takes elements from the first list that has any.")
            .syntax("numkeys:integer key... <LEFT|RIGHT> [COUNT count:integer]"),
        Command::data("blmpop", -5, WRITE | BLOCKING, blmpop)
            .keys(KeySpec::at(2, RW | ACCESS | DELETE).counted(1))
            .doc(
                "7.0.0",
                PER_KEY_AND_ELEMENT,
                "Takes elements from the first list that has any, or waits for some.",
            )
            .syntax("timeout:double numkeys:integer key... <LEFT|RIGHT> [COUNT count:integer]"),
    ]
}

#[inline]
pub fn popped(end: End) -> Change {
    change(if end == End::Front { "lpop" } else { "rpop" })
}

fn pop(cx: &mut Context<'_>, end: End) -> Outcome {
    let count = match cx.args.len() {
        2 => None,
        3 => Some(cx.args.count(2, 0, Error::NOT_POSITIVE)?),
        _ => return Err(cx.args.arity_error()),
    };
    match (take(cx, cx.args.key(1), end, count, |_| {})?, count) {
        (Some(_), _) => {}
        (None, None) => cx.reply.null(),
        (None, Some(_)) => cx.reply.null_array(),
    }
    Ok(())
}

fn pop_or_wait(cx: &mut Context<'_>, end: End) -> Outcome {
    let keys = 1..cx.args.len() - 1;
    let timeout = cx.args.timeout_seconds(keys.end, cx.now)?;
    if !take_from_first(cx, keys.clone(), end, None)? {
        cx.block(Block::new(keys, Kind::List, timeout));
    }
    Ok(())
}

fn lmpop(cx: &mut Context<'_>) -> Outcome {
    let MultiPop { keys, side, count } = MultiPop::parse(cx.args, 1, parse_end)?;
    if !take_from_first(cx, keys, side, Some(count))? {
        cx.reply.null_array();
    }
    Ok(())
}

fn blmpop(cx: &mut Context<'_>) -> Outcome {
    let MultiPop { keys, side, count } = MultiPop::parse(cx.args, 2, parse_end)?;
    let timeout = cx.args.timeout_seconds(1, cx.now)?;
    if !take_from_first(cx, keys.clone(), side, Some(count))? {
        cx.block(Block::new(keys, Kind::List, timeout));
    }
    Ok(())
}

/// Replies with the first of `keys` that exists, and what it gave. Returns whether one exists.
fn take_from_first(
    cx: &mut Context<'_>,
    keys: Range<usize>,
    end: End,
    count: Option<usize>,
) -> Outcome<bool> {
    for index in keys {
        let key = cx.args.key(index);
        let name_key = |reply: &mut Reply| {
            reply.array(2);
            reply.bulk(key.bytes);
        };
        let Some(taken) = take(cx, key, end, count, name_key)? else { continue };
        cx.effects.instead(|effect| {
            effect.array(2 + usize::from(count.is_some()));
            effect.bulk(if end == End::Front { "LPOP" } else { "RPOP" });
            effect.bulk(key.bytes);
            if count.is_some() {
                effect.bulk_integer(taken);
            }
        });
        return Ok(true);
    }
    Ok(false)
}

/// If the key exists, replies with `preface` and then one element, or an array of up to `count`,
/// and returns how many it took.
#[inline]
fn take(
    cx: &mut Context<'_>,
    key: Key<'_>,
    end: End,
    count: Option<usize>,
    preface: impl FnOnce(&mut Reply),
) -> Outcome<Option<usize>> {
    let mut taken = None;
    cx.keys.write(key, |slot| {
        let Some(entry) = slot.entry() else { return Ok(Change::NONE) };
        let list = list::read(entry)?;
        let ranks = end.ranks(list.len(), count.unwrap_or(1).min(list.len()));
        preface(cx.reply);
        match count {
            None => reply_element(cx.reply, list.get(ranks.start)),
            Some(_) => reply_elements(cx.reply, entry, ranks.clone(), end)?,
        }
        list::remove(slot, end, ranks.len(), cx.config.list_limit());
        taken = Some(ranks.len());
        Ok(popped(end).times(ranks.len()))
    })?;
    Ok(taken)
}

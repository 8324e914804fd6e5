//! Storing whole strings.

use std::ops::Range;

use store::string;

use super::conditional::Comparison;
use super::options::{Condition, Dialect, Lifetime, Options};
use super::{reply_text, store_argument};
use crate::command::prelude::*;
use crate::commands::shared::deadline::TimeForm;
use crate::engine::Keyspace;

const STORED: Change = Change::new(Class::String, "set");
const EXPIRING: Change = Change::new(Class::Generic, "expire");
const EVERY_SHARD: &[&str] = &["request_policy:multi_shard", "response_policy:all_succeeded"];

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("set", -3, WRITE | DENYOOM, set)
            .key(1, RW | ACCESS | UPDATE | VARIABLE_FLAGS)
            .key_finder(|request| {
                let words = || request.tail(3).iter().map(Word::new);
                let flags = if words().any(|word| &*word == b"GET") {
                    RW | ACCESS
                } else if words().any(|word| Comparison::from_word(&word).is_some()) {
                    RW
                } else {
                    OW
                };
                vec![(1, flags | UPDATE)]
            })
            .doc("1.0.0", "O(1)", "Stores a string in place of any value.")
            .syntax(
                "key value [<NX|XX|IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest:integer\
                 |IFDNE ifdne-digest:integer>] [GET] [<EX seconds:integer|PX milliseconds:integer\
                 |EXAT unix-time-seconds:unix-time|PXAT unix-time-milliseconds:unix-time|KEEPTTL>]",
            ),
        Command::data("setnx", 3, WRITE | DENYOOM | FAST, setnx)
            .key(1, OW | INSERT)
            .doc("1.0.0", "O(1)", "Stores a string unless the key exists.")
            .syntax("key value")
            .deprecated("2.6.12", "`SET` with `NX`"),
        Command::data("setex", 4, WRITE | DENYOOM, |cx| set_expiring(cx, TimeForm::EX))
            .key(1, OW | UPDATE)
            .doc("2.0.0", "O(1)", "Stores a string for some seconds.")
            .syntax("key seconds:integer value")
            .deprecated("2.6.12", "`SET` with `EX`"),
        Command::data("psetex", 4, WRITE | DENYOOM, |cx| set_expiring(cx, TimeForm::PX))
            .key(1, OW | UPDATE)
            .doc("2.6.0", "O(1)", "Stores a string for some milliseconds.")
            .syntax("key milliseconds:integer value")
            .deprecated("2.6.12", "`SET` with `PX`"),
        Command::data("getset", 3, WRITE | DENYOOM | FAST, getset)
            .key(1, RW | ACCESS | UPDATE)
            .doc("1.0.0", "O(1)", "Stores a string and gives back the one that it replaces.")
            .syntax("key value")
            .deprecated("6.2.0", "`SET` with `GET`"),
        Command::data("mset", -3, WRITE | DENYOOM, mset)
            .keys(KeySpec::at(1, OW | UPDATE).through(-1, 2))
            .tips(EVERY_SHARD)
            .doc("1.0.1", "O(1) per key", "Stores several strings at one instant.")
            .syntax("(key value)..."),
        Command::data("msetnx", -3, WRITE | DENYOOM, msetnx)
            .keys(KeySpec::at(1, OW | INSERT).through(-1, 2))
            .doc("1.0.1", "O(1) per key", "Stores several strings if none of the keys exists.")
            .syntax("(key value)..."),
        Command::data("msetex", -4, WRITE | DENYOOM, msetex)
            .keys(KeySpec::at(1, OW | UPDATE).counted(2))
            .tips(EVERY_SHARD)
            .doc("8.4.0", "O(1) per key", "Stores several strings with one deadline and condition.")
            .syntax(
                "numkeys:integer (key value)... [<NX|XX>] [<EX seconds:integer\
                 |PX milliseconds:integer|EXAT unix-time-seconds:unix-time\
                 |PXAT unix-time-milliseconds:unix-time|KEEPTTL>]",
            ),
    ]
}

fn set(cx: &mut Context<'_>) -> Outcome {
    if cx.args.len() == 3 {
        put(cx.keys, cx.args.key(1), cx.args, 2, Lifetime::Unstated, None, STORED);
        cx.reply.ok();
        return Ok(());
    }
    let options = Options::parse(cx.args, 3, Dialect::Set)?;
    match set_one(cx, 2, options)? {
        _ if options.returns_old => {}
        true => cx.reply.ok(),
        false => cx.reply.null(),
    }
    Ok(())
}

fn setnx(cx: &mut Context<'_>) -> Outcome {
    let stored = set_one(cx, 2, Options { condition: Condition::IfAbsent, ..Options::default() })?;
    cx.reply.flag(stored);
    Ok(())
}

fn set_expiring(cx: &mut Context<'_>, form: TimeForm) -> Outcome {
    set_one(cx, 3, Options { lifetime: Lifetime::Until(form, 2), ..Options::default() })?;
    cx.reply.ok();
    Ok(())
}

fn getset(cx: &mut Context<'_>) -> Outcome {
    set_one(cx, 2, Options { returns_old: true, ..Options::default() }).map(drop)
}

/// Replies only with the old value, if that is asked for. Returns whether the condition held.
fn set_one(cx: &mut Context<'_>, value: usize, options: Options) -> Outcome<bool> {
    let (args, key) = (cx.args, cx.args.key(1));
    let deadline = options.deadline(args, cx.now)?;
    if options.returns_old {
        reply_text(cx.reply, cx.keys.read(key).map(string::read).transpose()?);
    }
    let mut holds = match options.condition {
        Condition::Always => true,
        Condition::IfAbsent => cx.keys.peek(key).is_none(),
        Condition::IfPresent => cx.keys.peek(key).is_some(),
    };
    if holds && let Some((comparison, other)) = options.comparison {
        holds = match cx.keys.peek(key) {
            Some(entry) => comparison.holds(string::read(entry)?, args.at(other))?,
            None => comparison.holds_for_absent(),
        };
    }
    if !holds {
        return Ok(false);
    }
    if deadline.is_some_and(|deadline| cx.keys.has_passed(deadline)) {
        if cx.keys.remove(key) {
            cx.effects.instead(|effect| effect.bulks([b"DEL", key.bytes]));
        }
        return Ok(true);
    }
    let change = STORED.and(EXPIRING.when(deadline.is_some()));
    put(cx.keys, key, args, value, options.lifetime, deadline, change);
    if args.len() == 5 && matches!(options.lifetime, Lifetime::Until(TimeForm::PXAT, _)) {
        // The request is already the plainest form.
        return Ok(true);
    }
    cx.effects.instead(|effect| {
        let value = |effect: &mut Reply| effect.argument(*args, value);
        record_set(effect, key.bytes, value, options.lifetime == Lifetime::Keep, deadline);
    });
    Ok(true)
}

/// The plainest SET that has the same result at any later time.
pub fn record_set(
    effect: &mut Reply,
    key: &[u8],
    value: impl FnOnce(&mut Reply),
    keeps_deadline: bool,
    deadline: Option<Millis>,
) {
    effect.array(3 + 2 * usize::from(deadline.is_some()) + usize::from(keeps_deadline));
    effect.bulk("SET");
    effect.bulk(key);
    value(effect);
    if let Some(deadline) = deadline {
        effect.bulk("PXAT");
        effect.bulk_integer(deadline);
    } else if keeps_deadline {
        effect.bulk("KEEPTTL");
    }
}

#[inline(always)]
fn put(
    keys: &mut Keyspace,
    key: Key<'_>,
    args: Args<'_>,
    value: usize,
    lifetime: Lifetime,
    deadline: Option<Millis>,
    change: Change,
) {
    let stored = keys.write(
        key,
        #[inline(always)]
        |slot| {
            let kept = if lifetime == Lifetime::Keep { slot.deadline() } else { deadline };
            store_argument(slot, args, value, kept);
            Ok(change)
        },
    );
    debug_assert_eq!(stored, Ok(true));
}

fn mset(cx: &mut Context<'_>) -> Outcome {
    set_many(cx, all_pairs(cx.args)?, Options::default())?;
    cx.reply.ok();
    Ok(())
}

fn msetnx(cx: &mut Context<'_>) -> Outcome {
    let options = Options { condition: Condition::IfAbsent, ..Options::default() };
    let stored = set_many(cx, all_pairs(cx.args)?, options)?;
    cx.reply.flag(stored);
    Ok(())
}

fn msetex(cx: &mut Context<'_>) -> Outcome {
    const INVALID: Error = Error::new("ERR invalid numkeys value");
    let count = cx.args.count(1, 1, INVALID)?;
    if count > i32::MAX as usize {
        return Err(INVALID);
    }
    let pairs = 2..2 + 2 * count;
    if pairs.end > cx.args.len() {
        return Err(Error::new("ERR wrong number of key-value pairs"));
    }
    let options = Options::parse(cx.args, pairs.end, Dialect::SetMany)?;
    let stored = set_many(cx, pairs, options)?;
    cx.reply.flag(stored);
    Ok(())
}

fn all_pairs(args: Args<'_>) -> Outcome<Range<usize>> {
    if args.len().is_multiple_of(2) { Err(args.arity_error()) } else { Ok(1..args.len()) }
}

/// Returns whether the condition held for every key.
fn set_many(cx: &mut Context<'_>, pairs: Range<usize>, options: Options) -> Outcome<bool> {
    let (args, deadline) = (cx.args, options.deadline(cx.args, cx.now)?);
    let keys = pairs.clone().step_by(2).map(|index| args.key(index));
    let must_exist = options.condition == Condition::IfPresent;
    if options.condition != Condition::Always
        && !keys.clone().all(|key| cx.keys.peek(key).is_some() == must_exist)
    {
        return Ok(false);
    }
    // Redis announces these two in the other order than SET does.
    let change = EXPIRING.when(deadline.is_some()).and(STORED);
    cx.keys.for_each(keys, |keys, position, key| {
        let index = pairs.start + 2 * position;
        put(keys, key, args, index + 1, options.lifetime, deadline, change);
        if deadline.is_some() {
            cx.effects.instead(|effect| {
                let value = |effect: &mut Reply| effect.argument(*args, index + 1);
                record_set(effect, key.bytes, value, false, deadline);
            });
        }
    });
    Ok(true)
}

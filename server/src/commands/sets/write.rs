//! Adding and removing members.

use store::packed::{items, push_item};
use store::{members, set};

use super::ANY_OUTPUT;
use super::read::reply_all;
use crate::command::prelude::*;

const ADDED: Change = Change::new(Class::Set, "sadd");
const REMOVED: Change = Change::new(Class::Set, "srem");
const POPPED: Change = Change::new(Class::Set, "spop");

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("sadd", -3, WRITE | DENYOOM | FAST, sadd)
            .key(1, RW | INSERT)
            .member(2)
            .doc("1.0.0", "O(1) per member", "Adds members to a set, and counts the new ones.")
            .syntax("key member..."),
        Command::data("srem", -3, WRITE | FAST, srem)
            .key(1, RW | DELETE)
            .member(2)
            .doc("1.0.0", "O(1) per member", "Takes members out of a set.")
            .syntax("key member..."),
        Command::data("smove", 4, WRITE | FAST, smove)
            .key(1, RW | ACCESS | DELETE)
            .key(2, RW | INSERT)
            .member(3)
            .doc("1.0.0", "O(1)", "Transfers a member from one set to another.")
            .syntax("source:key destination:key member"),
        Command::data("spop", -2, WRITE | FAST, spop)
            .key(1, RW | ACCESS | DELETE)
            .tips(ANY_OUTPUT)
            .doc("1.0.0", "O(1) per member", "Takes random members out of a set, and returns them.")
            .syntax("key [count:integer]"),
    ]
}

fn sadd(cx: &mut Context<'_>) -> Outcome {
    let (limits, names) = (cx.config.set_limits(), cx.args.keys(2));
    cx.keys.write(cx.args.key(1), |slot| {
        if names.len() > 1 {
            set::expect(slot, cx.args.at(2), names.len(), limits)?;
        }
        let added =
            members::count_changes(slot, names, |slot, _, name| set::add(slot, name, limits))?;
        cx.reply.count(added);
        Ok(ADDED.times(added))
    })?;
    Ok(())
}

fn srem(cx: &mut Context<'_>) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        let removed =
            members::count_changes(slot, cx.args.keys(2), |slot, _, name| set::remove(slot, name))?;
        cx.reply.count(removed);
        Ok(REMOVED.times(removed))
    })?;
    Ok(())
}

fn smove(cx: &mut Context<'_>) -> Outcome {
    let (source, target, name) = (cx.args.key(1), cx.args.key(2), cx.args.key(3));
    let target_type = set::read_or_empty(cx.keys.peek(target)).map(drop);
    let mut is_member = false;
    let moves = cx.keys.write(source, |slot| {
        if slot.exists() {
            target_type?;
        }
        if source.bytes == target.bytes {
            is_member = set::peek(slot)?.contains(name);
            return Ok(Change::NONE);
        }
        Ok(REMOVED.when(set::remove(slot, name)?))
    })?;
    if moves {
        cx.keys
            .write(target, |slot| Ok(ADDED.when(set::add(slot, name, cx.config.set_limits())?)))?;
    }
    cx.reply.flag(moves || is_member);
    Ok(())
}

fn spop(cx: &mut Context<'_>) -> Outcome {
    let count = match cx.args.len() {
        2 => None,
        3 => Some(cx.args.count(2, 0, Error::NOT_POSITIVE)?),
        _ => return Err(Error::SYNTAX),
    };
    let key = cx.args.key(1);
    cx.keys.write(key, |slot| {
        let (len, bytes) = set::peek(slot).map(|set| (set.len(), set.footprint()))?;
        match count {
            Some(count) if count >= len => {
                reply_all(cx.reply, slot.entry())?;
                if len > 0 {
                    cx.effects.removal(key.bytes, cx.config.lazyfree_lazy_server_del);
                }
                return Ok(POPPED.counting(len).when(slot.remove()));
            }
            Some(count) => cx.reply.set(count),
            None if len == 0 => cx.reply.null(),
            None => {}
        }
        let (count, mut popped) = (count.unwrap_or(1).min(len), Vec::new());
        cx.leeway.allow_edits(count, len, bytes)?;
        for _ in 0..count {
            set::pop(slot, cx.rng, |name| {
                cx.reply.bulk(name);
                if cx.effects.is_wanted() {
                    push_item(&mut popped, name);
                }
            })?;
        }
        if count > 0 {
            cx.effects.instead(|effect| {
                effect.array(2 + count);
                [b"SREM", key.bytes]
                    .into_iter()
                    .chain(items(&popped))
                    .for_each(|word| effect.bulk(word));
            });
        }
        Ok(POPPED.times(count))
    })?;
    Ok(())
}

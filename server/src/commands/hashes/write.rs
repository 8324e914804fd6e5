//! Setting, counting in and removing fields.

use store::hash::{self, Field};
use store::members::count_changes;
use store::number::parse_integer;

use super::options::{Fields, Lifetime, Options};
use super::{EXPIRING, REMOVED, SET, check_type_first, reply_value, write_effect};
use crate::command::float::LongDouble;
use crate::command::prelude::*;
use crate::engine::{Keyspace, Subkeys};

pub fn commands() -> Vec<Command> {
    let setter = |name, arity, key_flags, handler| {
        Command::data(name, arity, WRITE | DENYOOM | FAST, handler).key(1, RW | key_flags).member(2)
    };
    vec![
        setter("hset", -4, UPDATE, |cx| set(cx).map(|added| cx.reply.count(added)))
            .doc("2.0.0", "O(1) per field", "Sets fields, and counts the new ones.")
            .syntax("key (field value)..."),
        setter("hmset", -4, UPDATE, |cx| set(cx).map(|_| cx.reply.ok()))
            .doc("2.0.0", "O(1) per field", "Sets fields.")
            .syntax("key (field value)...")
            .deprecated("4.0.0", "`HSET`"),
        setter("hsetnx", 4, INSERT, hsetnx)
            .doc("2.0.0", "O(1)", "Sets a field that does not exist yet.")
            .syntax("key field value"),
        setter("hsetex", -6, UPDATE, hsetex)
            .member(6)
            .doc("8.0.0", "O(1) per field", "Sets fields and their deadlines, all or none.")
            .syntax(
                "key [<FNX|FXX>] [<EX seconds:integer|PX milliseconds:integer\
                 |EXAT unix-time-seconds:unix-time|PXAT unix-time-milliseconds:unix-time|KEEPTTL>] \
                 FIELDS (numfields:integer (field value)...)",
            ),
        setter("hincrby", 4, ACCESS | UPDATE, hincrby)
            .doc("2.0.0", "O(1)", "Adds to an integer field, which starts at zero.")
            .syntax("key field increment:integer"),
        setter("hincrbyfloat", 4, ACCESS | UPDATE, hincrbyfloat)
            .doc("2.6.0", "O(1)", "Adds to a decimal field, which starts at zero.")
            .syntax("key field increment:double"),
        Command::data("hdel", -3, WRITE | FAST, hdel)
            .key(1, RW | DELETE)
            .member(2)
            .doc("2.0.0", "O(1) per field", "Removes fields.")
            .syntax("key field..."),
        Command::data("hgetdel", -5, WRITE | FAST, hgetdel)
            .key(1, RW | ACCESS | DELETE)
            .member(4)
            .doc("8.0.0", "O(1) per field", "Reads fields and removes them.")
            .syntax("key FIELDS (numfields:integer field...)"),
    ]
}

/// Returns the number of new fields.
#[inline]
fn set(cx: &mut Context<'_>) -> Outcome<usize> {
    let (args, limits) = (cx.args, cx.config.hash_limits());
    if args.len() % 2 != 0 {
        return Err(args.arity_error());
    }
    let fields = Fields::bare(args, 2);
    let mut added = fields.len;
    cx.keys.write_fields(args.key(1), fields.names(args), |slot, subkeys| {
        subkeys.note_all(args.tail(2).pairs().map(|(name, _)| name));
        if !hash::create(slot, args.tail(2).pairs(), limits) {
            hash::expect(slot, fields.len, limits)?;
            added = count_changes(slot, fields.names(args), |slot, index, name| {
                let field = Field::open(slot, name)?;
                let is_new = !field.exists();
                field.put(fields.value(args, index), None, limits);
                Ok(is_new)
            })?;
        }
        Ok(SET.counting(fields.len))
    })?;
    Ok(added)
}

/// Lets `edit` change the field that the second argument names.
#[inline]
fn write_one(
    keys: &mut Keyspace,
    args: Args<'_>,
    edit: impl FnOnce(Field<'_, '_>) -> Outcome<Change>,
) -> Outcome<bool> {
    let name = args.key(2);
    keys.write_fields(args.key(1), [name].into_iter(), |slot, subkeys| {
        subkeys.note(name.bytes);
        edit(Field::open(slot, name)?)
    })
}

fn hsetnx(cx: &mut Context<'_>) -> Outcome {
    let added = write_one(cx.keys, cx.args, |field| {
        if field.exists() {
            return Ok(Change::NONE);
        }
        field.put(cx.args.at(3), None, cx.config.hash_limits());
        Ok(SET)
    })?;
    cx.reply.flag(added);
    Ok(())
}

fn hsetex(cx: &mut Context<'_>) -> Outcome {
    let (args, key, limits) = (cx.args, cx.args.key(1), cx.config.hash_limits());
    let Options { fields, lifetime, required_presence } = Options::parse(args, true, cx.now)?;
    let has_passed = matches!(lifetime, Lifetime::Until(deadline) if cx.keys.has_passed(deadline));
    let applied = cx.keys.write_fields(key, fields.names(args), |slot, subkeys| {
        if let Some(required) = required_presence {
            let conflicts = count_changes(slot, fields.names(args), |slot, _, name| {
                Ok(Field::open(slot, name)?.exists() != required)
            })?;
            if conflicts > 0 {
                return Ok(Change::NONE);
            }
        }
        // In choosing the form, Redis takes options after the fields for more fields.
        let is_long = args.tail(fields.end()).iter().any(|option| option.len() > limits.length);
        let count = if is_long { usize::MAX } else { (args.len() - fields.start) / 2 };
        hash::expect(slot, count, limits)?;
        count_changes(slot, fields.names(args), |slot, index, name| {
            let field = Field::open(slot, name)?;
            let deadline = match lifetime {
                Lifetime::Keep => field.get().and_then(|field| field.deadline),
                Lifetime::Until(deadline) if !has_passed => Some(deadline),
                _ => None,
            };
            field.put(fields.value(args, index), deadline, limits);
            subkeys.note(name.bytes);
            if has_passed {
                hash::admit_deadlines(slot);
                Field::open(slot, name)?.remove();
            }
            Ok(true)
        })?;
        let retimed = if has_passed { REMOVED } else { EXPIRING };
        Ok(SET.counting(fields.len).and(retimed.when(matches!(lifetime, Lifetime::Until(_)))))
    })?;
    if let (true, Lifetime::Until(deadline)) = (applied, lifetime) {
        cx.effects.instead(|effect| {
            if has_passed {
                return write_effect(
                    effect,
                    &[b"HDEL", key.bytes],
                    fields.names(args).map(|name| name.bytes),
                );
            }
            let mut digits = itoa::Buffer::new();
            let start =
                [b"HSETEX", key.bytes, b"PXAT", digits.format(deadline).as_bytes(), b"FIELDS"];
            write_effect(effect, &start, args.slice(fields.start - 1..fields.end()).iter());
        });
    }
    cx.reply.flag(applied);
    Ok(())
}

fn hincrby(cx: &mut Context<'_>) -> Outcome {
    let amount = cx.args.integer(3)?;
    write_one(cx.keys, cx.args, |field| {
        let (old, deadline) =
            field.get().map_or((Some(0), None), |old| (parse_integer(old.payload), old.deadline));
        let old = old.ok_or(Error::new("ERR hash value is not an integer"))?;
        let sum = old.checked_add(amount).ok_or(Error::OVERFLOW)?;
        field.put(itoa::Buffer::new().format(sum).as_bytes(), deadline, cx.config.hash_limits());
        cx.reply.integer(sum);
        Ok(Change::new(Class::Hash, "hincrby"))
    })?;
    Ok(())
}

fn hincrbyfloat(cx: &mut Context<'_>) -> Outcome {
    let amount = cx.args.long_double(3)?;
    if !amount.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    write_one(cx.keys, cx.args, |field| {
        let (old, deadline) = match field.get() {
            Some(old) => (LongDouble::parse(old.payload), old.deadline),
            None => (Some(LongDouble::ZERO), None),
        };
        let sum = old.ok_or(Error::new("ERR hash value is not a float"))?.checked_add(amount);
        let sum = sum.ok_or(Error::new("ERR increment would produce NaN or Infinity"))?.to_text();
        field.put(&sum, deadline, cx.config.hash_limits());
        cx.reply.bulk(&sum);
        // Another machine's floating point could round differently.
        cx.effects.instead(|effect| {
            effect.bulks([
                b"HSETEX",
                cx.args.at(1),
                b"KEEPTTL",
                b"FIELDS",
                b"1",
                cx.args.at(2),
                &sum,
            ]);
        });
        Ok(Change::new(Class::Hash, "hincrbyfloat"))
    })?;
    Ok(())
}

/// Returns whether the field was there.
#[inline]
fn remove(field: Field<'_, '_>, name: Key<'_>, subkeys: &mut Subkeys) -> bool {
    let was_there = field.remove();
    subkeys.note_all(was_there.then_some(name.bytes));
    was_there
}

fn hdel(cx: &mut Context<'_>) -> Outcome {
    let names = cx.args.keys(2);
    cx.keys.write_fields(cx.args.key(1), names.clone(), |slot, subkeys| {
        let removed = count_changes(slot, names, |slot, _, name| {
            Ok(remove(Field::open(slot, name)?, name, subkeys))
        })?;
        cx.reply.count(removed);
        Ok(REMOVED.times(removed))
    })?;
    Ok(())
}

fn hgetdel(cx: &mut Context<'_>) -> Outcome {
    let (args, key) = (cx.args, cx.args.key(1));
    let names = check_type_first(cx.keys, key, Fields::to_the_end(args))?.names(args);
    cx.reply.array(names.len());
    let changed = cx.keys.write_fields(key, names.clone(), |slot, subkeys| {
        let removed = count_changes(slot, names, |slot, _, name| {
            let field = Field::open(slot, name)?;
            reply_value(cx.reply, field.entry(), field.get());
            Ok(remove(field, name, subkeys))
        })?;
        Ok(REMOVED.times(removed))
    })?;
    if changed {
        cx.effects
            .instead(|effect| write_effect(effect, &[b"HDEL", key.bytes], args.tail(4).iter()));
    }
    Ok(())
}

//! Strings as counters.

use store::string;

use crate::command::float::LongDouble;
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    let counter = |name, arity, handler| {
        Command::data(name, arity, WRITE | DENYOOM | FAST, handler).key(1, RW | ACCESS | UPDATE)
    };
    vec![
        counter("incr", 2, |cx| add(cx, 1))
            .doc("1.0.0", "O(1)", "Adds one to an integer, which starts at zero.")
            .syntax("key"),
        counter("decr", 2, |cx| add(cx, -1))
            .doc("1.0.0", "O(1)", "Subtracts one from an integer, which starts at zero.")
            .syntax("key"),
        counter("incrby", 3, |cx| add(cx, cx.args.integer(2)?))
            .doc("1.0.0", "O(1)", "Adds to an integer, which starts at zero.")
            .syntax("key increment:integer"),
        counter("decrby", 3, decrby)
            .doc("1.0.0", "O(1)", "Subtracts from an integer, which starts at zero.")
            .syntax("key decrement:integer"),
        counter("incrbyfloat", 3, incrbyfloat)
            .doc("2.6.0", "O(1)", "Adds to a decimal number, which starts at zero.")
            .syntax("key increment:double"),
    ]
}

fn decrby(cx: &mut Context<'_>) -> Outcome {
    let amount = cx.args.integer(2)?.checked_neg();
    add(cx, amount.ok_or(Error::new("ERR decrement would overflow"))?)
}

fn add(cx: &mut Context<'_>, amount: i64) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        let old = string::peek(slot)?.map_or(Some(0), |text| text.integer());
        let sum = old.ok_or(Error::NOT_AN_INTEGER)?.checked_add(amount).ok_or(Error::OVERFLOW)?;
        string::set(slot, itoa::Buffer::new().format(sum).as_bytes(), slot.deadline());
        cx.reply.integer(sum);
        Ok(Change::new(Class::String, "incrby"))
    })?;
    Ok(())
}

fn incrbyfloat(cx: &mut Context<'_>) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        let old = match string::peek(slot)? {
            Some(text) => LongDouble::parse(text.piece(0)).ok_or(Error::NOT_A_FLOAT)?,
            None => LongDouble::ZERO,
        };
        let sum = old.checked_add(cx.args.long_double(2)?);
        let sum = sum.ok_or(Error::new("ERR increment would produce NaN or Infinity"))?.to_text();
        string::set(slot, &sum, slot.deadline());
        slot.mark_float_text();
        cx.reply.bulk(&sum);
        // Another machine's floating point could round differently.
        cx.effects.instead(|effect| effect.bulks([b"SET", cx.args.at(1), &sum, b"KEEPTTL"]));
        Ok(Change::new(Class::String, "incrbyfloat"))
    })?;
    Ok(())
}

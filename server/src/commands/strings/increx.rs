//! A counter with bounds and a deadline.

use store::number::parse_integer;
use store::string::{self, Text};

use super::options::Lifetime;
use super::set::record_set;
use crate::command::float::LongDouble;
use crate::command::prelude::*;
use crate::commands::shared::deadline::TimeForm;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("increx", -2, WRITE | DENYOOM | FAST, increx)
            .key(1, RW | ACCESS | UPDATE)
            .doc("8.8.0", "O(1)", "Adds to a number within bounds, and changes its deadline.")
            .syntax(
                "key [<BYFLOAT float:double|BYINT integer:integer>] [SATURATE] \
                 [LBOUND lowerbound] [UBOUND upperbound] [<EX seconds:integer\
                 |PX milliseconds:integer|EXAT unix-time-seconds:unix-time\
                 |PXAT unix-time-milliseconds:unix-time|PERSIST>] [ENX]",
            ),
    ]
}

/// What differs between counting in integers and in floats.
trait Number: Copy + PartialOrd {
    const IS_FLOAT: bool = false;
    const ZERO: Self;
    const EVENT: &str;
    const INVALID: &str;

    fn limits() -> [Self; 2];
    fn parse(text: &[u8]) -> Option<Self>;
    fn stored(text: Text<'_>) -> Outcome<Self>;
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Outcome<Self>;
    fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T;
    fn reply(self, reply: &mut Reply);

    fn argument(args: Args<'_>, index: usize, name: &str) -> Outcome<Self> {
        Self::parse(args.at(index)).ok_or_else(|| format!("ERR {name} {}", Self::INVALID).into())
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: &str = "incrby";
    const INVALID: &str = "is not an integer or out of range";

    fn limits() -> [Self; 2] {
        [Self::MIN, Self::MAX]
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_integer(text)
    }

    fn stored(text: Text<'_>) -> Outcome<Self> {
        text.integer().ok_or(Error::NOT_AN_INTEGER)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Outcome<Self> {
        self.checked_sub(other).ok_or(Error::new("ERR applied increment would overflow"))
    }

    fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        read(itoa::Buffer::new().format(self).as_bytes())
    }

    fn reply(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const IS_FLOAT: bool = true;
    const ZERO: Self = Self::ZERO;
    const EVENT: &str = "incrbyfloat";
    const INVALID: &str = "is not a valid float";

    fn limits() -> [Self; 2] {
        Self::limits()
    }

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn stored(text: Text<'_>) -> Outcome<Self> {
        let value = Self::parse(text.piece(0)).ok_or(Error::NOT_A_FLOAT)?;
        if value.is_finite() { Ok(value) } else { Err(Error::new("ERR value cannot be Infinity")) }
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Outcome<Self> {
        self.checked_sub(other).ok_or(Error::new("ERR applied increment would be Infinity"))
    }

    fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        read(&self.to_text())
    }

    fn reply(self, reply: &mut Reply) {
        reply.double_text(&self.to_text());
    }
}

#[derive(Clone, Copy)]
enum Amount {
    Integer(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Options {
    amount: Option<Amount>,
    /// The indexes of the arguments, whose type depends on the amount's.
    lower: Option<usize>,
    upper: Option<usize>,
    saturates: bool,
    lifetime: Lifetime,
    keeps_old_deadline: bool,
}

impl Options {
    /// Unlike in SET, no option may be repeated.
    fn parse(args: Args<'_>) -> Outcome<Self> {
        let (mut options, mut indexes) = (Self::default(), 2..args.len());
        while let Some(index) = indexes.next() {
            let mut operand = || indexes.next().ok_or(Error::SYNTAX);
            let has_lifetime = options.lifetime != Lifetime::Unstated;
            match &*args.word(index) {
                b"BYINT" if options.amount.is_none() => {
                    let amount = Number::argument(args, operand()?, "Increment")?;
                    options.amount = Some(Amount::Integer(amount));
                }
                b"BYFLOAT" if options.amount.is_none() => {
                    let amount = LongDouble::argument(args, operand()?, "Increment")?;
                    if !amount.is_finite() {
                        return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    options.amount = Some(Amount::Float(amount));
                }
                b"LBOUND" if options.lower.is_none() => options.lower = Some(operand()?),
                b"UBOUND" if options.upper.is_none() => options.upper = Some(operand()?),
                b"SATURATE" if !options.saturates => options.saturates = true,
                b"ENX" if !options.keeps_old_deadline && options.lifetime != Lifetime::Persist => {
                    options.keeps_old_deadline = true;
                }
                b"PERSIST" if !has_lifetime && !options.keeps_old_deadline => {
                    options.lifetime = Lifetime::Persist;
                }
                word => match TimeForm::from_word(word) {
                    Some(form) if !has_lifetime => {
                        options.lifetime = Lifetime::Until(form, operand()?);
                    }
                    _ => return Err(Error::SYNTAX),
                },
            }
        }
        Ok(options)
    }

    fn bounds<N: Number>(&self, args: Args<'_>) -> Outcome<[N; 2]> {
        let [least, most] = N::limits();
        let lower = self.lower.map_or(Ok(least), |index| N::argument(args, index, "LBOUND"))?;
        let upper = self.upper.map_or(Ok(most), |index| N::argument(args, index, "UBOUND"))?;
        if lower > upper {
            return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok([lower, upper])
    }
}

fn increx(cx: &mut Context<'_>) -> Outcome {
    let options = Options::parse(cx.args)?;
    match options.amount.unwrap_or(Amount::Integer(1)) {
        Amount::Integer(amount) => add(cx, amount, &options),
        Amount::Float(amount) => add(cx, amount, &options),
    }
}

fn add<N: Number>(cx: &mut Context<'_>, amount: N, options: &Options) -> Outcome {
    let (key, [lower, upper]) = (cx.args.key(1), options.bounds::<N>(cx.args)?);
    let deadline = options.lifetime.deadline(cx.args, cx.now)?;
    if options.keeps_old_deadline && deadline.is_none() {
        return Err(Error::new("ERR ENX flag requires an expiration"));
    }
    let has_passed = deadline.is_some_and(|deadline| cx.keys.has_passed(deadline));

    cx.keys.write(key, |slot| {
        let old = string::peek(slot)?.map_or(Ok(N::ZERO), N::stored)?;
        let (new, is_bounded) = match old.plus(amount) {
            Some(sum) if sum < lower => (lower, true),
            Some(sum) if sum > upper => (upper, true),
            Some(sum) => (sum, false),
            None => (if amount < N::ZERO { lower } else { upper }, true),
        };
        let is_refused = is_bounded && !options.saturates;
        let new = if is_refused { old } else { new };
        let applied = new.minus(old)?;
        cx.reply.array(2);
        new.reply(cx.reply);
        applied.reply(cx.reply);
        if is_refused {
            return Ok(Change::NONE);
        }

        let old_deadline = slot.deadline();
        let keeps = options.lifetime == Lifetime::Unstated
            || (options.keeps_old_deadline && old_deadline.is_some());
        if has_passed && !keeps {
            let removed = slot.remove();
            if removed {
                cx.effects.instead(|effect| effect.bulks([b"DEL", key.bytes]));
            }
            return Ok(Change::DELETED.when(removed));
        }
        new.with_text(|text| {
            string::set(slot, text, if keeps { old_deadline } else { deadline });
            if N::IS_FLOAT {
                slot.mark_float_text();
            }
            cx.effects.instead(|effect| {
                let value = |effect: &mut Reply| effect.bulk(text);
                record_set(effect, key.bytes, value, keeps, deadline.filter(|_| !keeps));
            });
        });
        let event = if deadline.is_some() { "expire" } else { "persist" };
        let retimed = !keeps && deadline.or(old_deadline).is_some();
        Ok(Change::new(Class::String, N::EVENT)
            .and(Change::new(Class::Generic, event).when(retimed)))
    })?;
    Ok(())
}

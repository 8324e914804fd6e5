//! One figure from a range of elements.

use std::cmp::Ordering;

use resp::DoubleText;
use store::array::{Array, Element};

use super::lookup;
use super::span::{STEP_BUDGET, Span, answer_in_steps, encoding_cost, examining_cost};
use crate::command::float::{LongDouble, parse_double};
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("arop", -5, READONLY, arop)
            .key(1, RO | ACCESS)
            .doc(
                "8.8.0",
                "O(log N + M) for M values; O(log N) with USED",
                "Sums, compares, combines or counts the values in a range.",
            )
            .syntax("key start:integer end:integer <SUM|MIN|MAX|AND|OR|XOR|(MATCH value)|USED>"),
    ]
}

enum Operation {
    Arithmetic(fn(Number, Number) -> Number),
    Bitwise(fn(i64, i64) -> i64),
    Match,
    Used,
}

impl Operation {
    fn parse(args: Args<'_>) -> Outcome<Self> {
        let operation = match &*args.word(4) {
            b"SUM" => Self::Arithmetic(Number::plus),
            b"MIN" => Self::Arithmetic(|old, new| old.or_if(new, Ordering::Less)),
            b"MAX" => Self::Arithmetic(|old, new| old.or_if(new, Ordering::Greater)),
            b"AND" => Self::Bitwise(|old, new| old & new),
            b"OR" => Self::Bitwise(|old, new| old | new),
            b"XOR" => Self::Bitwise(|old, new| old ^ new),
            b"USED" => Self::Used,
            b"MATCH" if args.len() == 6 => return Ok(Self::Match),
            b"MATCH" => return Err(Error::new("ERR MATCH requires a value argument")),
            _ => return Err(Error::new("ERR unknown operation")),
        };
        if args.len() == 5 { Ok(operation) } else { Err(args.arity_error()) }
    }
}

fn arop(cx: &mut Context<'_>) -> Outcome {
    let (span, operation) = (Span::parse(cx.args)?, Operation::parse(cx.args)?);
    let (array, reply) = (lookup(cx.keys, cx.args)?, &mut *cx.reply);
    match operation {
        Operation::Used => reply.count(array.count_in(&span.range)),
        Operation::Match => {
            let wanted = cx.args.at(5).to_vec();
            let integer = integer(&wanted).ok().map(Element::Integer);
            let is_wanted = move |element: Element<'_>| {
                Some(usize::from(element == integer.unwrap_or(Element::Text(&wanted))))
            };
            let answer = |reply: &mut Reply, count: Option<_>| reply.count(count.unwrap_or(0));
            reduce(reply, array, span, encoding_cost, is_wanted, |sum, one| sum + one, answer);
        }
        Operation::Arithmetic(combine) => {
            let answer = |reply: &mut Reply, number: Option<Number>| {
                reply.bulk_or_null(number.map(|number| number.float().to_significant_text()));
            };
            reduce(reply, array, span, Number::reading_cost, Number::read, combine, answer);
        }
        Operation::Bitwise(combine) => {
            let read = |element: Element<'_>| Number::read(element)?.truncated();
            reduce(
                reply,
                array,
                span,
                Number::reading_cost,
                read,
                combine,
                |reply, bits| match bits {
                    Some(bits) => reply.integer(bits),
                    None => reply.null(),
                },
            );
        }
    }
    Ok(())
}

/// Combines, in order, the elements of which `read` makes something.
fn reduce<T: Copy + Send + 'static>(
    reply: &mut Reply,
    array: Array<'_>,
    mut span: Span,
    cost: impl Fn(Element<'_>) -> usize + Copy + Send + 'static,
    read: impl Fn(Element<'_>) -> Option<T> + Send + 'static,
    combine: fn(T, T) -> T,
    answer: fn(&mut Reply, Option<T>),
) {
    let mut result = None;
    let step = move |array: Array<'_>, reply: &mut Reply| {
        let progress = span.step_elements(array, cost, |_, element| {
            if let Some(new) = read(element) {
                result = Some(result.map_or(new, |old| combine(old, new)));
            }
            Progress::More
        });
        if progress == Progress::Done {
            answer(reply, result);
        }
        progress
    };
    answer_in_steps(reply, array, || 0, step);
}

/// Redis computes in 80-bit floats. They hold any 64-bit integer exactly, so integers can stay so.
#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Float(LongDouble),
}

impl Number {
    #[inline]
    fn read(element: Element<'_>) -> Option<Self> {
        match element {
            Element::Integer(number) => Some(Self::Integer(number)),
            Element::Text(text) => kept_as_double(text)
                .map(LongDouble::from)
                .or_else(|| LongDouble::parse(text))
                .map(Self::Float),
        }
    }

    #[inline]
    fn reading_cost(element: Element<'_>) -> usize {
        match element {
            Element::Text(text) if LongDouble::is_slow_to_parse(text) => STEP_BUDGET / 8,
            _ => examining_cost(element),
        }
    }

    fn float(self) -> LongDouble {
        match self {
            Self::Integer(number) => number.into(),
            Self::Float(number) => number,
        }
    }

    fn truncated(self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(number),
            Self::Float(number) => number.truncated(),
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) if let Some(sum) = a.checked_add(b) => {
                Self::Integer(sum)
            }
            _ => Self::Float(self.float() + other.float()),
        }
    }

    /// `other` if it compares with this as `wanted`.
    fn or_if(self, other: Self, wanted: Ordering) -> Self {
        let order = match (other, self) {
            (Self::Integer(other), Self::Integer(own)) => other.partial_cmp(&own),
            _ => other.float().partial_cmp(&self.float()),
        };
        if order == Some(wanted) { other } else { self }
    }
}

/// Redis stores a plain decimal as a double if that prints back the same and ends in two zero
/// bits. The rounding shows in its results: the sum of 70.32 alone is 70.319999999999993.
fn kept_as_double(text: &[u8]) -> Option<f64> {
    let is_plain = text.len() <= 32 && text.contains(&b'.') && !text.contains(&b'e');
    let value = is_plain.then(|| parse_double(text))??;
    (value.to_bits() & 3 == 0 && DoubleText::new(value).as_bytes() == text).then_some(value)
}

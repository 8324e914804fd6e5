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
    /// The sum, or else the element that compares so with all others.
    Arithmetic(Option<Ordering>),
    Bitwise(fn(i64, i64) -> i64),
    Match,
    Used,
}

impl Operation {
    fn parse(args: Args<'_>) -> Outcome<Self> {
        let operation = match &*args.word(4) {
            b"SUM" => Self::Arithmetic(None),
            b"MIN" => Self::Arithmetic(Some(Ordering::Less)),
            b"MAX" => Self::Arithmetic(Some(Ordering::Greater)),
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
            reduce(reply, array, span, encoding_cost, is_wanted, |sum, one| *sum += one, answer);
        }
        Operation::Arithmetic(extreme) => {
            let combine = move |old: &mut Number, new| old.absorb(new, extreme);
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
                move |old, new| *old = combine(*old, new),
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
    combine: impl Fn(&mut T, T) + Send + 'static,
    answer: fn(&mut Reply, Option<T>),
) {
    let mut result = None;
    let step = move |array: Array<'_>, reply: &mut Reply| {
        let progress = span.step_elements(array, cost, |_, element| {
            match (read(element), &mut result) {
                (Some(new), Some(old)) => combine(old, new),
                (Some(new), None) => result = Some(new),
                (None, _) => {}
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
    #[inline(always)]
    fn read(element: Element<'_>) -> Option<Self> {
        match element {
            Element::Integer(number) => Some(Self::Integer(number)),
            Element::Text(text) => read_float(text).map(Self::Float),
        }
    }

    #[inline]
    fn reading_cost(element: Element<'_>) -> usize {
        match element {
            Element::Text(text) if LongDouble::is_slow_to_parse(text) => STEP_BUDGET / 8,
            Element::Text(text) => 128 + text.len(),
            Element::Integer(_) => examining_cost(element),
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

    /// Adds `other`, or with an `extreme` becomes `other` if that compares so with this.
    #[inline(always)]
    fn absorb(&mut self, other: Self, extreme: Option<Ordering>) {
        match (&mut *self, other, extreme) {
            (Self::Integer(own), Self::Integer(other), None)
                if let Some(sum) = own.checked_add(other) =>
            {
                *own = sum
            }
            (Self::Integer(own), Self::Integer(other), Some(wanted)) => {
                *own = if other.cmp(own) == wanted { other } else { *own };
            }
            (_, _, None) => *self = Self::Float(self.float() + other.float()),
            _ => {
                let is_beyond = other.float().partial_cmp(&self.float()) == extreme;
                *self = if is_beyond { other } else { *self };
            }
        }
    }
}

#[inline(never)]
fn read_float(text: &[u8]) -> Option<LongDouble> {
    kept_as_double(text).map(LongDouble::from).or_else(|| LongDouble::parse(text))
}

/// Redis stores a plain decimal as a double if that prints back the same and ends in two zero
/// bits. The rounding shows in its results: the sum of 70.32 alone is 70.319999999999993.
fn kept_as_double(text: &[u8]) -> Option<f64> {
    let is_plain = text.len() <= 32 && text.contains(&b'.') && !text.contains(&b'e');
    let value = is_plain.then(|| parse_double(text))??;
    (value.to_bits() & 3 == 0 && DoubleText::new(value).as_bytes() == text).then_some(value)
}

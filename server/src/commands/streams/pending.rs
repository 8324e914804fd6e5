//! Listing the entries that a group has not acknowledged.

use store::stream::{Group, Id, Name, Pending, Span};

use super::delivery::has_idled;
use super::ids::{self, IdText};
use super::{UNPREDICTABLE, named_group};
use crate::command::prelude::*;

/// The pending entries that are looked at in one go.
const STEP: usize = 512;
/// About the bytes of a pending entry in a reply.
const ENCODED_SIZE: usize = 64;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("xpending", -3, READONLY, xpending)
            .key(1, RO | ACCESS)
            .tips(UNPREDICTABLE)
            .syntax("key group [([IDLE min-idle-time:integer] start end count:integer [consumer])]")
            .doc(
                "5.0.0",
                "O(log N + M) for M entries looked at; the summary is linear in the consumers",
                "Sums up or lists the pending entries of a group.",
            ),
    ]
}

fn xpending(cx: &mut Context<'_>) -> Outcome {
    let args = cx.args;
    let (min_idle, start) = match args.len() {
        3 => return summary(cx),
        6..=9 if &*args.word(3) == b"IDLE" => (args.integer(4)?.max(0) as u64, 5),
        6..=9 => (0, 3),
        _ => return Err(Error::SYNTAX),
    };
    let limit = integer(args.get(start + 2).ok_or(Error::SYNTAX)?)?.max(0) as usize;
    let span = ids::parse_span(args.at(start), args.at(start + 1), false)?;
    let group = named_group(cx.keys.read(args.key(1)), args)?;
    let consumer = args.get(start + 3).map(Name::new);
    let listing = Listing::new(consumer, limit, cx.now, |reply, id, pending, now| {
        reply_owned(reply, id, pending);
        let idle = now.saturating_sub(pending.delivered_at()) as i64;
        reply.integer(if pending.owner.is_some() { idle } else { -1 });
        reply.integer(pending.deliveries as i64);
    });
    Listing { span, min_idle, ..listing }.reply(cx.reply, group);
    Ok(())
}

/// The first two of the four elements that describe a pending entry.
pub fn reply_owned(reply: &mut Reply, id: Id, pending: &Pending) {
    reply.array(4);
    reply.bulk(IdText::new(id));
    reply.bulk(pending.owner.as_deref().unwrap_or_default());
}

fn summary(cx: &mut Context<'_>) -> Outcome {
    let (group, reply) = (named_group(cx.keys.read(cx.args.key(1)), cx.args)?, &mut *cx.reply);
    reply.array(4);
    reply.count(group.pending_len());
    reply.bulk_or_null(group.pending_from(Id::MIN).next().map(|(id, _)| IdText::new(id)));
    reply.bulk_or_null(group.last_pending().map(IdText::new));
    let busy = || group.consumers().filter(|consumer| consumer.pending_len() > 0);
    match group.pending_len() {
        0 => reply.null_array(),
        _ => reply.array(busy().count()),
    }
    for consumer in busy() {
        reply.array(2);
        reply.bulk(&**consumer.name());
        reply.bulk_integer(consumer.pending_len());
    }
    Ok(())
}

type Encode = fn(&mut Reply, Id, &Pending, Millis);

/// An array of pending entries. A long one is counted and encoded from a frozen copy.
#[derive(Clone)]
pub struct Listing {
    consumer: Option<Name>,
    min_idle: u64,
    now: Millis,
    encode: Encode,
    span: Span,
    limit: usize,
}

impl Listing {
    /// The first entries of a group, or of one of its consumers.
    pub fn new(consumer: Option<Name>, limit: usize, now: Millis, encode: Encode) -> Self {
        Self { consumer, min_idle: 0, now, encode, span: Span::ALL, limit }
    }

    pub fn reply(self, reply: &mut Reply, group: &Group) {
        let (mut uncounted, mut count) = (self.span, 0);
        in_steps(reply, group, Reply::STEP_WEIGHT, move |group, reply| {
            let (counted, rest) = self.scan(group, uncounted, self.limit - count, |_, _| {});
            count += counted;
            let Some(rest) = rest else {
                self.clone().reply_counted(reply, group, count);
                return Progress::Done;
            };
            uncounted = rest;
            Progress::More
        });
    }

    fn reply_counted(mut self, reply: &mut Reply, group: &Group, mut left: usize) {
        reply.array(left);
        in_steps(reply, group, left * ENCODED_SIZE, move |group, reply| {
            let encode = |id, pending: &Pending| (self.encode)(reply, id, pending, self.now);
            let (encoded, Some(rest)) = self.scan(group, self.span, left, encode) else {
                return Progress::Done;
            };
            (left, self.span) = (left - encoded, rest);
            Progress::More
        });
    }

    /// Visits up to `limit` entries for one step. Returns how many, and any span that is left.
    fn scan(
        &self,
        group: &Group,
        span: Span,
        limit: usize,
        mut visit: impl FnMut(Id, &Pending),
    ) -> (usize, Option<Span>) {
        let entries: &mut dyn Iterator<Item = _> = match &self.consumer {
            None => &mut group.pending_from(span.first),
            Some(name) => &mut (group.consumer(name).into_iter())
                .flat_map(|consumer| consumer.pending_from(span.first))
                .filter_map(|id| Some((id, group.pending(id)?))),
        };
        let mut visited = 0;
        for (looks, (id, pending)) in entries.enumerate() {
            if visited == limit || id > span.last {
                break;
            }
            if looks == STEP {
                return (visited, Some(Span { first: id, ..span }));
            }
            if has_idled(pending, self.min_idle, self.now) {
                visit(id, pending);
                visited += 1;
            }
        }
        (visited, None)
    }
}

fn in_steps(
    reply: &mut Reply,
    group: &Group,
    weight: usize,
    step: impl FnMut(&Group, &mut Reply) -> Progress + Send + 'static,
) {
    reply.steps(group, step, |mut step| {
        let frozen = group.clone();
        (weight, move |reply: &mut Reply| step(&frozen, reply))
    });
}

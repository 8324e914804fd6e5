//! Reading what is new in several streams, alone or as a member of a group, and waiting for it.

use std::ops::Range;
use std::time::Duration;

use resp::{Arguments, Requests};
use store::stream::{self, Group, Id, Log, Span, Stream};

use super::delivery::{Delivery, Reading, STEPS_PER_ENTRY};
use super::ids::{self, IdText};
use super::ranges::reply_span;
use super::{limit, no_key_or_group, stream_in};
use crate::command::KeyFlags;
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("xread", -4, READONLY | BLOCKING, xread)
            .keys(keys(1))
            .syntax("[COUNT count:integer] [BLOCK milliseconds:integer] STREAMS (key... id...)")
            .doc(
                "5.0.0",
                "O(log N + M) for each stream, with M entries returned",
                "Returns the entries after an id in each stream, and can wait for some.",
            ),
        Command::data("xreadgroup", -7, WRITE | BLOCKING, xreadgroup)
            .keys(keys(4))
            .key_finder(keys_in_group)
            .syntax(
                "GROUP (group consumer) [COUNT count:integer] [BLOCK milliseconds:integer] \
                 [CLAIM min-idle-time:integer] [NOACK] STREAMS (key... id...)",
            )
            .doc(
                "5.0.0",
                "O(log N) for each entry returned",
                "Delivers a group's new entries to a consumer, or its pending ones again.",
            ),
    ]
}

fn keys(search_from: isize) -> KeySpec {
    KeySpec::after("STREAMS", search_from, RO | ACCESS).first_half()
}

/// A group or consumer named STREAMS must not mislead access control about the keys.
fn keys_in_group(request: Arguments<'_>) -> Vec<(usize, KeyFlags)> {
    let mut index = 1;
    while let Some(word) = request.get(index).map(Word::new).filter(|word| **word != *b"STREAMS") {
        index += if *word == *b"GROUP" { 3 } else { 1 };
    }
    let spec = keys(index.max(4) as isize);
    spec.find(request).into_iter().flatten().map(|index| (index, spec.flags)).collect()
}

#[derive(Default)]
struct Request<'a> {
    /// Each key's id is as many arguments further on as there are keys.
    keys: Range<usize>,
    member: Option<(&'a [u8], &'a [u8])>,
    reading: Reading,
    /// Present if it may wait.
    timeout: Option<Option<Duration>>,
}

impl<'a> Request<'a> {
    #[inline]
    fn parse(args: Args<'a>, now: Millis, in_group: bool) -> Outcome<Self> {
        let (mut request, mut index) = (Self::default(), 1);
        request.reading.limit = usize::MAX;
        loop {
            let word = Word::new(args.get(index).ok_or(Error::SYNTAX)?);
            index += 1;
            match (&*word, args.len() - index) {
                (b"STREAMS", left @ 1..) if left.is_multiple_of(2) => {
                    return Ok(Self { keys: index..index + left / 2, ..request });
                }
                (b"STREAMS", 1..) => return Err(unbalanced(args, in_group)),
                (b"COUNT", 1..) => request.reading.limit = limit(args.integer(index)?),
                (b"BLOCK", 1..) => request.timeout = Some(args.timeout_millis(index, now)?),
                (b"GROUP", 2..) | (b"CLAIM", 1..) | (b"NOACK", _) if !in_group => {
                    let advice =
                        " option is only supported by XREADGROUP. You called XREAD instead.";
                    return Err(Error::quoting("ERR The ", &word, advice));
                }
                (b"GROUP", 2..) => {
                    request.member = Some((args.at(index), args.at(index + 1)));
                    index += 1;
                }
                (b"CLAIM", 1..) => request.reading.claim_after = Some(min_idle(args, index)?),
                (b"NOACK", _) => {
                    request.reading.no_ack = true;
                    continue;
                }
                _ => return Err(Error::SYNTAX),
            }
            index += 1;
        }
    }

    /// Lets `serve` reply with the entries of each key that has any. Returns whether one did.
    #[inline]
    fn serve_each(
        &self,
        cx: &mut Context<'_>,
        mut serve: impl FnMut(&mut Context<'_>, Key<'_>, &[u8]) -> Outcome<bool>,
    ) -> Outcome<bool> {
        let (start, mut served) = (cx.reply.mark(), 0);
        let header = |reply: &mut Reply, streams| match reply.is_resp3() {
            true => reply.map(streams),
            false => reply.array(streams),
        };
        if self.keys.len() == 1 {
            header(cx.reply, 1);
        }
        for index in self.keys.clone() {
            let (args, before) = (cx.args, cx.reply.mark());
            if !cx.reply.is_resp3() {
                cx.reply.array(2);
            }
            cx.reply.bulk(args.at(index));
            match serve(cx, args.key(index), args.at(index + self.keys.len()))? {
                true => served += 1,
                false => cx.reply.rewind(before),
            }
        }
        if served == 0 {
            cx.reply.rewind(start);
        } else if self.keys.len() > 1 {
            cx.reply.insert(start, |reply| header(reply, served));
        }
        Ok(served > 0)
    }

    fn wait(&self, cx: &mut Context<'_>, adapt: impl FnOnce(&mut Context<'_>, Block) -> Block) {
        let Some(timeout) = self.timeout else { return cx.reply.null_array() };
        let block = adapt(cx, Block::new(self.keys.clone(), Kind::Stream, timeout));
        cx.block(block);
    }
}

fn unbalanced(args: Args<'_>, in_group: bool) -> Error {
    let (name, ids) = (args.command().name, if in_group { " or '>'" } else { ", '+', or '$'" });
    format!(
        "ERR Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified."
    )
    .into()
}

fn min_idle(args: Args<'_>, index: usize) -> Outcome<u64> {
    let not_integer = Error::new("ERR min-idle-time is not an integer or out of range");
    let millis = u64::try_from(args.integer(index).or(Err(not_integer))?);
    millis.or(Err(Error::new("ERR min-idle-time must be a positive integer")))
}

fn xread(cx: &mut Context<'_>) -> Outcome {
    let request = Request::parse(cx.args, cx.now, false)?;
    let served = request.serve_each(cx, |cx, key, id| {
        let log = stream_in(cx.keys.read(key))?.map(Stream::log);
        let (span, limit) = match id {
            b"$" => return Ok(false),
            b"+" => (Span::ALL_REVERSED, 1),
            b">" => {
                return Err(Error::new(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP \
                     <group> <consumer> option.",
                ));
            }
            _ => (Span::ALL.after(ids::parse(id)?), request.reading.limit),
        };
        let log = log.filter(|log| log.last().is_some_and(|last| span.contains(last.id)));
        Ok(log.inspect(|log| reply_span(cx.reply, log, span, limit)).is_some())
    })?;
    if !served {
        request.wait(cx, |cx, block| Block { retry_as: pinned(cx, &request.keys), ..block });
    }
    Ok(())
}

/// The request with each `$` replaced by the id that it stands for now, if it has any.
fn pinned(cx: &Context<'_>, keys: &Range<usize>) -> Option<Requests> {
    let args = cx.args;
    args.tail(keys.end).iter().find(|id| id == b"$")?;
    let last_id = |key| Some(stream::read(cx.keys.view(args.key(key))?).ok()?.history.last_id);
    let last_ids: Vec<_> =
        keys.clone().map(|key| IdText::new(last_id(key).unwrap_or(Id::MIN))).collect();
    let ids = args.tail(keys.end).iter().zip(&last_ids);
    let ids = ids.map(|(id, last)| if id == b"$" { last.as_ref() } else { id });
    let mut request = Requests::default();
    request.push_words(args.slice(0..keys.end).iter().chain(ids));
    Some(request)
}

fn xreadgroup(cx: &mut Context<'_>) -> Outcome {
    const PLACE: &str = " in XREADGROUP with GROUP option";
    let (args, now) = (cx.args, cx.now);
    let request = Request::parse(args, now, true)?;
    let (group, consumer) =
        request.member.ok_or(Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    // A lone key is checked as it is read.
    for index in request.keys.clone().filter(|_| request.keys.len() > 1) {
        let stream = stream_in(cx.keys.peek(args.key(index)))?;
        (stream.and_then(|stream| stream.group(group)))
            .ok_or_else(|| no_key_or_group(args.at(index), group, PLACE))?;
        history_start(args.at(index + request.keys.len()))?;
    }

    let mut next_claim = Millis::MAX;
    let served = request.serve_each(cx, |cx, key, id| {
        let missing = || no_key_or_group(key.bytes, group, PLACE);
        let (mut found, mut served) = (false, false);
        let outcome = cx.keys.write(key, |slot| {
            found = slot.exists();
            let stream = stream::edit(slot)?.ok_or_else(missing)?;
            let extent = stream.extent();
            let outcome = stream.edit_group(group, |state, log| {
                let after = history_start(id)?;
                // With several streams, an earlier one may have changed already.
                if request.keys.len() == 1 {
                    allow_delivery(
                        cx.leeway,
                        (state, log),
                        consumer,
                        after,
                        request.reading.limit,
                    )?;
                }
                let names = [key.bytes, group, consumer];
                let mut delivery = Delivery::begin(state, log, names, cx.effects, now);
                served = match after {
                    Some(after) => delivery.again(cx.reply, after, request.reading.limit),
                    None => delivery.fresh(cx.reply, extent, request.reading),
                };
                if let (false, Some(idle)) = (served, request.reading.claim_after) {
                    next_claim = next_claim.min(delivery.next_claim(idle));
                }
                Ok(delivery.end().counting(1))
            });
            outcome.ok_or_else(missing)?
        });
        cx.keys.count_read(found);
        outcome.map(|_| served)
    })?;
    if !served {
        let retry_in = (request.reading.claim_after)
            .map(|_| Duration::from_millis(next_claim.saturating_sub(now)));
        request.wait(cx, |_, block| Block { wakes_on_loss: true, retry_in, ..block });
    }
    Ok(())
}

/// It counts only what is sure to be delivered, since a read that goes elsewhere cannot block.
#[inline]
fn allow_delivery(
    leeway: Leeway,
    (group, log): (&Group, &Log),
    consumer: &[u8],
    history_after: Option<Id>,
    limit: usize,
) -> Outcome {
    const MOST: usize = Leeway::STEPS / STEPS_PER_ENTRY;
    leeway.allow(limit.min(log.len().max(group.pending_len())) * STEPS_PER_ENTRY).or_else(|error| {
        let is_long = match history_after {
            Some(after) => group
                .consumer(consumer)
                .is_some_and(|it| it.pending_from(after).nth(MOST).is_some()),
            None => log.read(Span::ALL.after(group.last_delivered)).nth(MOST).is_some(),
        };
        if is_long { Err(error) } else { Ok(()) }
    })
}

/// The id after which to read a consumer's pending entries; `None` for new entries.
#[inline]
fn history_start(text: &[u8]) -> Outcome<Option<Id>> {
    match text {
        b">" => Ok(None),
        [sign @ (b'$' | b'+')] => Err(format!(
            "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {0} ID would just return an empty result set.",
            char::from(*sign)
        )
        .into()),
        // Redis takes the highest id for `>`.
        _ => Ok(Some(ids::parse(text)?).filter(|&id| id != Id::MAX)),
    }
}

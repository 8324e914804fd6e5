//! Moving pending entries to another consumer, or to none.

use store::stream::{self, Id};

use super::delivery::{Delivery, MOST_DELIVERIES, STEPS_PER_ENTRY, has_idled, one_more};
use super::ids::{self, IdText};
use super::ranges::reply_record;
use super::{UNPREDICTABLE, named_group, no_key_or_group};
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    const COST: &str = "O(log N) for each entry";
    vec![
        Command::data("xclaim", -6, WRITE | FAST, xclaim)
            .key(1, RW | UPDATE)
            .tips(UNPREDICTABLE)
            .syntax(
                "key group consumer min-idle-time id... [IDLE ms:integer] \
                 [TIME unix-time-milliseconds:unix-time] [RETRYCOUNT count:integer] [FORCE] \
                 [JUSTID] [LASTID lastid]",
            )
            .doc("5.0.0", COST, "Gives the named pending entries to a consumer."),
        Command::data("xautoclaim", -6, WRITE | FAST, xautoclaim)
            .key(1, RW | DELETE)
            .tips(UNPREDICTABLE)
            .syntax("key group consumer min-idle-time start [COUNT count:integer] [JUSTID]")
            .doc("6.2.0", COST, "Looks for idle pending entries and gives them to a consumer."),
        Command::data("xnack", -7, WRITE | FAST, xnack)
            .key(1, RW | UPDATE)
            .syntax(
                "key group <SILENT|FAIL|FATAL> IDS (numids:integer id...) \
                 [RETRYCOUNT count:integer] [FORCE]",
            )
            .doc("8.8.0", COST, "Gives pending entries back, for any consumer to claim at once."),
    ]
}

/// Runs `work` for the key, group and consumer in the first three arguments.
fn deliver(cx: &mut Context<'_>, work: impl FnOnce(&mut Delivery<'_>, &mut Reply)) -> Outcome {
    let names @ [key, group, _] = [1, 2, 3].map(|index| cx.args.at(index));
    let outcome = cx.keys.write(cx.args.key(1), |slot| {
        let change = stream::edit(slot)?.and_then(|stream| {
            stream.edit_group(group, |state, log| {
                let mut delivery = Delivery::begin(state, log, names, cx.effects, cx.now);
                work(&mut delivery, cx.reply);
                // An earlier time of delivery matters to readers that wait to claim.
                delivery.end().waking()
            })
        });
        change.ok_or_else(|| no_key_or_group(key, group, ""))
    });
    outcome.map(drop)
}

fn number(args: Args<'_>, index: usize, what: &str) -> Outcome<i64> {
    args.integer(index).map_err(|_| {
        format!("ERR Invalid {what} argument for {}", args.command().name.to_uppercase()).into()
    })
}

fn reply_claimed(reply: &mut Reply, record: stream::Record<'_>, just_id: bool) {
    if just_id { reply.bulk(IdText::new(record.id)) } else { reply_record(reply, record, 2) }
}

fn xclaim(cx: &mut Context<'_>) -> Outcome {
    let (args, now) = (cx.args, cx.now);
    named_group(cx.keys.read(args.key(1)), args)?;
    let min_idle = number(args, 4, "min-idle-time")?.max(0) as u64;
    let ids: Vec<_> = args.tail(5).iter().map_while(|text| ids::parse(text).ok()).collect();

    let (mut time, mut deliveries, mut last_id) = (now as i64, None, Id::MIN);
    let (mut force, mut just_id, mut options) = (false, false, 5 + ids.len()..args.len());
    while let Some(index) = options.next() {
        match &*args.word(index) {
            b"FORCE" => force = true,
            b"JUSTID" => just_id = true,
            word => match (word, options.next()) {
                (b"IDLE", Some(at)) => {
                    time = (now as i64).wrapping_sub(number(args, at, "IDLE option")?)
                }
                (b"TIME", Some(at)) => time = number(args, at, "TIME option")?,
                (b"RETRYCOUNT", Some(at)) => {
                    deliveries = u64::try_from(number(args, at, "RETRYCOUNT option")?).ok();
                }
                (b"LASTID", Some(at)) => last_id = ids::parse(args.at(at))?,
                _ => {
                    return Err(Error::quoting(
                        "ERR Unrecognized XCLAIM option '",
                        args.at(index),
                        "'",
                    ));
                }
            },
        }
    }
    let time = u64::try_from(time).map_or(now, |time| time.min(now));

    deliver(cx, |delivery, reply| {
        if last_id > delivery.group.last_delivered {
            delivery.group.last_delivered = last_id;
            delivery.record_position();
        }
        let (start, mut claimed) = (reply.mark(), 0);
        for id in ids {
            let Some(record) = delivery.log.get(id) else {
                delivery.forget(id);
                continue;
            };
            let old = match delivery.group.pending(id) {
                Some(pending) if has_idled(pending, min_idle, now) => pending.deliveries,
                None if force => 1,
                _ => continue,
            };
            delivery.assign(
                id,
                time,
                deliveries.unwrap_or(if just_id { old } else { one_more(old) }),
            );
            delivery.mark_active();
            reply_claimed(reply, record, just_id);
            claimed += 1;
        }
        reply.insert(start, |reply| reply.array(claimed));
    })
}

fn xautoclaim(cx: &mut Context<'_>) -> Outcome {
    const LOOKS_PER_ENTRY: usize = 10;
    const BAD_COUNT: Error = Error::new("ERR COUNT must be > 0");
    let (args, now) = (cx.args, cx.now);
    let min_idle = number(args, 4, "min-idle-time")?.max(0) as u64;
    let first = ids::parse_start(args.at(5))?;
    let (mut limit, mut just_id, mut options) = (100, false, 6..args.len());
    while let Some(index) = options.next() {
        match &*args.word(index) {
            b"JUSTID" => just_id = true,
            b"COUNT" => limit = args.count(options.next().ok_or(Error::SYNTAX)?, 1, BAD_COUNT)?,
            _ => return Err(Error::SYNTAX),
        }
        if limit > i64::MAX as usize / size_of::<Id>() {
            return Err(BAD_COUNT);
        }
    }
    let group = named_group(cx.keys.read(args.key(1)), args)?;
    cx.leeway.allow(group.pending_len().min(limit) * STEPS_PER_ENTRY)?;

    deliver(cx, |delivery, reply| {
        let (mut claimed, mut deleted, mut next) = (Vec::new(), Vec::new(), Id::MIN);
        for (looks, (id, pending)) in delivery.group.pending_from(first).enumerate() {
            if looks == limit * LOOKS_PER_ENTRY || claimed.len() + deleted.len() == limit {
                next = id;
                break;
            }
            match delivery.log.get(id) {
                None => deleted.push(id),
                Some(record) if has_idled(pending, min_idle, now) => {
                    claimed.push((record, pending.deliveries));
                }
                Some(_) => {}
            }
        }
        reply.array(3);
        reply.bulk(IdText::new(next));
        reply.array(claimed.len());
        for (record, old) in claimed {
            delivery.assign(record.id, now, if just_id { old } else { one_more(old) });
            delivery.mark_active();
            reply_claimed(reply, record, just_id);
        }
        reply.bulks(deleted.iter().map(|&id| IdText::new(id)));
        deleted.into_iter().for_each(|id| delivery.forget(id));
    })
}

fn xnack(cx: &mut Context<'_>) -> Outcome {
    const BAD_COUNT: Error = Error::new("ERR numids must be a positive integer");
    let args = cx.args;
    named_group(cx.keys.peek(args.key(1)), args)?;
    let recount: fn(u64) -> u64 = match &*args.word(3) {
        b"SILENT" => |deliveries| deliveries.saturating_sub(1),
        b"FAIL" => |deliveries| deliveries,
        b"FATAL" => |_| MOST_DELIVERIES,
        _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
    };
    let (mut texts, mut deliveries, mut force, mut next) = (None, None, false, 4);
    while next < args.len() {
        match (&*args.word(next), args.len() - next - 1) {
            (b"FORCE", _) => force = true,
            (b"IDS", left @ 1..) => {
                let count = args.count(next + 1, 1, BAD_COUNT)?;
                if count > i32::MAX as usize {
                    return Err(BAD_COUNT);
                }
                if count >= left {
                    return Err(Error::new("ERR number of IDs doesn't match numids"));
                }
                texts = Some(args.slice(next + 2..next + 2 + count));
                next += 1 + count;
            }
            (b"RETRYCOUNT", 1..) => {
                next += 1;
                let negative = Error::new("ERR Invalid RETRYCOUNT value, must be >= 0");
                deliveries = Some(u64::try_from(args.integer(next)?).or(Err(negative))?);
            }
            _ => return Err(Error::quoting("ERR Unrecognized XNACK option '", args.at(next), "'")),
        }
        next += 1;
    }
    let ids = ids::parse_all(texts.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?)?;

    let mut released = 0;
    cx.keys.write(args.key(1), |slot| {
        stream::edit(slot)?.ok_or(Error::NO_SUCH_KEY)?.edit_group(args.at(2), |group, log| {
            for id in ids {
                let old = group.pending(id).map(|pending| pending.deliveries);
                if old.is_some() || (force && log.get(id).is_some()) {
                    group.release(id, deliveries.unwrap_or(recount(old.unwrap_or(0))));
                    released += 1;
                }
            }
        });
        Ok(Change::UNANNOUNCED.waking().times(released))
    })?;
    cx.reply.count(released);
    Ok(())
}

//! Idempotent adding: the messages that a stream remembers, and for how long.

use std::borrow::Cow;

use resp::Arguments;
use store::stream::{self, Retention};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{ids, stream_in};
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("xcfgset", -2, WRITE | FAST, xcfgset)
            .key(1, RW | UPDATE)
            .syntax("key [IDMP-DURATION idmp-duration:integer] [IDMP-MAXSIZE idmp-maxsize:integer]")
            .doc("8.6.0", "O(1)", "Sets how long, and how many, idempotent ids a stream keeps."),
        Command::data("xidmprecord", 5, WRITE | DENYOOM | FAST, xidmprecord)
            .key(1, RW | UPDATE)
            .syntax("key pid iid stream-id")
            .doc("8.6.2", "O(log N)", "Records the producer and idempotent id of an entry."),
    ]
}

/// XADD's IDMP or IDMPAUTO option.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub producer: &'a [u8],
    name: Option<&'a [u8]>,
}

impl<'a> Message<'a> {
    pub fn new(producer: &'a [u8], name: Option<&'a [u8]>) -> Outcome<Self> {
        let (option, empty) = match (producer, name) {
            ([], None) => ("IDMPAUTO", "producer"),
            ([], Some(_)) => ("IDMP", "producer"),
            (_, Some([])) => ("IDMP", "idempotent"),
            _ => return Ok(Self { producer, name }),
        };
        Err(format!("ERR syntax error, {option} requires a non-empty {empty} ID").into())
    }

    /// Without a given name, a digest of the pairs in any order. Digests are stored.
    pub fn name(self, fields: Arguments<'_>) -> Cow<'a, [u8]> {
        self.name.map(Cow::Borrowed).unwrap_or_else(|| {
            let pairs =
                fields.pairs().map(|(name, value)| xxh3_128_with_seed(value, xxh3_64(name)));
            pairs.fold(0, u128::wrapping_add).to_le_bytes().to_vec().into()
        })
    }
}

fn xcfgset(cx: &mut Context<'_>) -> Outcome {
    let args = cx.args;
    stream_in(cx.keys.peek(args.key(1)))?.ok_or(Error::NO_SUCH_KEY)?;
    let (mut seconds, mut per_producer) = (None, None);
    for index in (2..args.len()).step_by(2) {
        let (setting, name, most, unit) = match (&*args.word(index), index + 1 < args.len()) {
            (b"IDMP-DURATION", true) => {
                (&mut seconds, "IDMP-DURATION", Retention::MOST.seconds as i64, "seconds")
            }
            (b"IDMP-MAXSIZE", true) => {
                (&mut per_producer, "IDMP-MAXSIZE", Retention::MOST.per_producer as i64, "entries")
            }
            _ => return Err(Error::SYNTAX),
        };
        if setting.is_some() {
            return Err(format!("ERR {name} specified multiple times").into());
        }
        if !(1..=most).contains(setting.insert(args.integer(index + 1)?)) {
            return Err(format!("ERR {name} must be between 1 and {most} {unit}").into());
        }
    }
    if args.len() == 2 {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    cx.keys.write(args.key(1), |slot| {
        let producers = &mut stream::edit(slot)?.ok_or(Error::NO_SUCH_KEY)?.producers;
        let old = producers.retention();
        let new = Retention {
            seconds: seconds.map_or(old.seconds, |seconds| seconds as u64),
            per_producer: per_producer.map_or(old.per_producer, |count| count as usize),
        };
        if new != old {
            let (bytes, forgotten) = (producers.footprint(), producers.reset(new));
            slot.discard_by_size(forgotten, bytes);
            slot.set_member_deadline(None);
        }
        Ok(Change::UNANNOUNCED.when(new != old))
    })?;
    cx.reply.ok();
    Ok(())
}

fn xidmprecord(cx: &mut Context<'_>) -> Outcome {
    let (args, now) = (cx.args, cx.now);
    let (producer, name) = (args.at(2), args.at(3));
    let (id, is_replaying) = (ids::parse(args.at(4))?, cx.keys.is_replaying());
    cx.keys.write(args.key(1), |slot| {
        let stream = stream::edit(slot)?.ok_or(Error::NO_SUCH_KEY)?;
        let refusal = match stream.producers.find(producer, name) {
            _ if producer.is_empty() => "ERR producer ID must be non-empty",
            _ if name.is_empty() => "ERR idempotent ID must be non-empty",
            _ if stream.log().get(id).is_none() => "ERR No such message in stream",
            Some(known) if known == id => return Ok(Change::NONE),
            Some(_) if !is_replaying => {
                "ERR IID already exists for this producer with a different stream ID"
            }
            _ => {
                stream.producers.forget_through(producer, name);
                stream.producers.record(producer, name, id);
                stream::schedule_expiry(slot, now);
                return Ok(Change::UNANNOUNCED);
            }
        };
        Err(Error::new(refusal))
    })?;
    cx.reply.ok();
    Ok(())
}

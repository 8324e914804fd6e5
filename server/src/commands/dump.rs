//! Values as the payloads that Redis exchanges.

use rdb::payload::{self, Limits, Rejection};

use super::bloom;
use crate::command::Flags;
use crate::command::prelude::*;
use crate::config::Config;
use crate::engine::Keyspace;

const FIRST_OPTION: usize = 4;
/// The bytes of a value that are encoded or decoded in a step of [`Leeway`].
const BYTES_PER_STEP: usize = 16;

pub(super) const EXPANDS_TOO_FAR: &str = "ERR The payload expands to too much data";

pub fn commands() -> [Command; 3] {
    let restoring = |name, flags| {
        (Command::data(name, -4, WRITE | DENYOOM | flags, restore).key(1, OW | UPDATE))
            .category(Category::DANGEROUS)
            .syntax("key ttl:integer serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:integer] [FREQ frequency:integer]")
    };
    [
        (Command::data("dump", 2, READONLY, dump).key(1, RO | ACCESS).syntax("key"))
            .tips(&["nondeterministic_output"])
            .doc("2.6.0", "O(N) in the value's size", "Serializes a value for RESTORE."),
        restoring("restore", Flags::empty()).doc(
            "2.6.0",
            "O(N) in the payload's size",
            "Stores a value that DUMP has serialized.",
        ),
        restoring("restore-asking", Flags::ASKING).internal().doc(
            "3.0.0",
            "O(N) in the payload's size",
            "Acts as RESTORE, also in a slot that is being imported.",
        ),
    ]
}

/// There are none for a payload that has been accepted before, here or by a primary.
pub(super) fn limits(config: &Config, keys: &Keyspace) -> Option<Limits> {
    let string = config.proto_max_bulk_len as usize;
    let expansion = string.max(bloom::size_limit(config) as usize);
    (!keys.is_replaying()).then_some(Limits { string, expansion })
}

fn dump(cx: &mut Context<'_>) -> Outcome {
    let Some(entry) = cx.keys.read(cx.args.key(1)) else {
        cx.reply.null();
        return Ok(());
    };
    cx.leeway.allow(entry.footprint() / BYTES_PER_STEP)?;
    let payload = payload::write_value(Vec::new(), entry, cx.config.rdbcompression);
    let payload = payload.map_err(|error| format!("ERR {error}"))?;
    cx.reply.bulk_header(payload.len());
    cx.reply.raw_owned(payload);
    cx.reply.bulk_end();
    Ok(())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(args: Args<'_>) -> Outcome<Self> {
        const BAD_IDLE: Error = Error::new("ERR Invalid IDLETIME value, must be >= 0");
        const BAD_FREQUENCY: Error = Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255");
        let (mut options, mut rest) = (Self::default(), FIRST_OPTION..args.len());
        while let Some(index) = rest.next() {
            let mut amount = || args.integer(rest.next().ok_or(Error::SYNTAX)?);
            match &*args.word(index) {
                b"REPLACE" => options.replaces = true,
                b"ABSTTL" => options.is_absolute = true,
                b"IDLETIME" if options.frequency.is_none() => {
                    options.idle_seconds = Some(amount()?.try_into().or(Err(BAD_IDLE))?);
                }
                b"FREQ" if options.idle_seconds.is_none() => {
                    options.frequency = Some(amount()?.try_into().or(Err(BAD_FREQUENCY))?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    fn usage(&self) -> Option<rdb::Usage> {
        self.idle_seconds.map(rdb::Usage::IdleSeconds).or(self.frequency.map(rdb::Usage::Frequency))
    }
}

fn restore(cx: &mut Context<'_>) -> Outcome {
    let (args, key, options) = (cx.args, cx.args.key(1), Options::parse(cx.args)?);
    if !options.replaces && cx.keys.peek(key).is_some() {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let base = if options.is_absolute { 0 } else { cx.now as i64 };
    let deadline = match args.integer(2)? {
        ..0 => return Err(Error::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        // As in Redis, a sum that overflows lies in the past.
        ttl => Some(ttl.wrapping_add(base).max(1) as Millis),
    };
    cx.leeway.allow(args.size() / BYTES_PER_STEP)?;
    let value = payload::read_value(args.at(3), cx.config.forms(), limits(cx.config, cx.keys));
    let mut value = value.map_err(|why| match why {
        Rejection::LongString => Error::STRING_TOO_LONG,
        Rejection::Expansion => Error::new(EXPANDS_TOO_FAR),
        Rejection::Footer => Error::new("ERR DUMP payload version or checksum are wrong"),
        _ => Error::new("ERR Bad data format"),
    })?;

    cx.reply.ok();
    if deadline.is_some_and(|deadline| cx.keys.has_passed(deadline)) {
        if cx.keys.remove(key) {
            cx.effects.removal(key.bytes, cx.config.lazyfree_lazy_server_del);
        }
        return Ok(());
    }
    value.set_deadline(deadline);
    value.set_access(cx.keys.access.bits_for(options.usage()));
    cx.keys.write(key, |slot| {
        slot.put_owned(value);
        Ok(Change::new(Class::Generic, "restore").waking())
    })?;
    if let Some(deadline) = deadline.filter(|_| !options.is_absolute) {
        cx.effects.instead(|effect| {
            effect.array(args.len() + 1);
            (0..args.len()).for_each(|index| match index {
                2 => effect.bulk_integer(deadline),
                _ => effect.argument(*args, index),
            });
            effect.bulk("ABSTTL");
        });
    }
    Ok(())
}

//! Strings.

mod conditional;
mod get;
mod increx;
mod lcs;
mod numbers;
mod options;
mod ranges;
mod set;
mod subsequence;

use std::ops::Range;

use store::string::{self, CHUNK_SIZE, Rope, Text};

use crate::command::prelude::*;
use crate::config::Config;

/// Redis shows a string as `embstr` if it is up to this long together with its key.
const EMBEDDED_LIMIT: usize = 41;

const _: () = assert!(CHUNK_SIZE == resp::CHUNK_SIZE, "arguments become ropes as they are");

pub fn family() -> Family {
    let parts = [
        get::commands,
        set::commands,
        conditional::commands,
        numbers::commands,
        increx::commands,
        ranges::commands,
        lcs::commands,
    ];
    let commands = parts.into_iter().flat_map(|commands| commands()).collect();
    Family { group: "string", category: Category::STRING, commands }
}

pub fn encoding(entry: Entry<'_>) -> &'static str {
    match string::read(entry) {
        Ok(text) if !entry.variant() && !entry.is_float_text() && text.integer().is_some() => "int",
        Ok(text) if !entry.variant() && entry.key().len() + text.len() <= EMBEDDED_LIMIT => {
            "embstr"
        }
        _ => "raw",
    }
}

/// An absent key reads as an empty string.
#[inline]
pub fn read<'a>(keys: &'a mut crate::engine::Keyspace, key: Key<'_>) -> Outcome<Text<'a>> {
    Ok(keys.read(key).map_or(Ok(Text::EMPTY), string::read)?)
}

/// Refuses to make a string longer than a client could read back.
pub fn check_length(config: &Config, length: u64) -> Outcome {
    if length > config.proto_max_bulk_len { Err(Error::STRING_TOO_LONG) } else { Ok(()) }
}

/// Stores an argument as the key's value. A large one keeps the chunks that it arrived in.
#[inline(always)]
fn store_argument(slot: &mut Slot<'_>, args: Args<'_>, index: usize, deadline: Option<Millis>) {
    match args.chunks(index) {
        None => string::set(slot, args.at(index), deadline),
        Some(chunks) => string::set_rope(slot, Rope::from_chunks(chunks.to_vec()), deadline),
    }
}

#[inline(always)]
pub fn reply_text(reply: &mut Reply, text: Option<Text<'_>>) {
    match text {
        Some(Value::Packed(bytes)) => reply.bulk(bytes),
        Some(text) => reply_range(reply, text, 0..text.len()),
        None => reply.null(),
    }
}

/// Whole chunks go by reference.
pub fn reply_range(reply: &mut Reply, text: Text<'_>, range: Range<usize>) {
    reply.bulk_header(range.len());
    let first = range.start / CHUNK_SIZE;
    for (offset, piece) in text.pieces(range).enumerate() {
        match text {
            Value::Object(rope) if rope.chunks()[first + offset].len() == piece.len() => {
                reply.chunk(rope.chunks()[first + offset].clone());
            }
            _ => reply.raw(piece),
        }
    }
    reply.bulk_end();
}

//! Copying a filter in pieces: its header, and then its bits.
//!
//! The cursor that comes with a piece is one more than the bytes of bits given so far.

use store::bloom::{self, Header};

use super::{NOT_FOUND, TOO_LARGE, size_limit};
use crate::command::prelude::*;
use crate::commands::strings::reply_range;

/// Small enough to load without holding up other clients. Larger pieces load too.
const PIECE_LIMIT: usize = 256 * 1024;
const BAD_DATA: Error = Error::new("ERR received bad data");

pub fn scandump(cx: &mut Context<'_>) -> Outcome {
    let filter = bloom::read(cx.keys.read(cx.args.key(1)).ok_or(NOT_FOUND)?)?;
    let cursor = cx.args.integer(2).or(Err(Error::new("Second argument must be numeric")))?;
    cx.reply.array(2);
    if cursor == 0 {
        cx.reply.count(1);
        cx.reply.bulk(filter.header.as_bytes());
        return Ok(());
    }
    let rest = usize::try_from(cursor).ok().and_then(|cursor| filter.rest_of_layer(cursor - 1));
    let piece = rest.map_or(0..0, |rest| rest.start..rest.end.min(rest.start + PIECE_LIMIT));
    cx.reply.count(if piece.is_empty() { 0 } else { piece.end + 1 });
    reply_range(cx.reply, filter.bits, piece);
    Ok(())
}

pub fn loadchunk(cx: &mut Context<'_>) -> Outcome {
    let cursor = cx.args.integer(2).or(Err(Error::new("ERR Second argument must be numeric")))?;
    let parts: Vec<&[u8]> = match cx.args.chunks(3) {
        Some(chunks) => chunks.iter().map(|chunk| &chunk[..]).collect(),
        None => vec![cx.args.at(3)],
    };
    let len: usize = parts.iter().map(|part| part.len()).sum();
    cx.keys.write(cx.args.key(1), |slot| {
        let filter = match (bloom::peek(slot)?, cursor, &parts[..]) {
            (Some(filter), ..) => filter,
            (None, 1, [header]) => {
                let header = Header::parse(header).ok_or(BAD_DATA)?;
                bloom::create_from_header(slot, header, size_limit(cx.config))
                    .or(Err(TOO_LARGE))?;
                return Ok(Change::SILENT);
            }
            // The longest header fits in one chunk.
            (None, 1, _) => return Err(BAD_DATA),
            (None, ..) => return Err(NOT_FOUND),
        };
        if cursor < len.max(1) as i64 {
            return Err(BAD_DATA);
        }
        let room = (cursor as usize - len).checked_sub(1).and_then(|at| filter.rest_of_layer(at));
        let mut room = room.ok_or(Error::new("ERR invalid offset - no link found"))?;
        if len > room.len() {
            return Err(Error::new("ERR invalid chunk - Too big for current filter"));
        }
        for part in &parts {
            bloom::write_bits(slot, room.start, part);
            room.start += part.len();
        }
        Ok(Change::SILENT.when(len > 0))
    })?;
    cx.reply.ok();
    Ok(())
}

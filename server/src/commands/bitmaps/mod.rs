//! Strings as bitmaps.

mod combine;
mod fields;
mod search;

use store::bitmap;
use store::number::parse_integer;
use store::string;

use super::strings;
use crate::command::prelude::*;
use crate::config::Config;

const WRITTEN: Change = Change::new(Class::String, "setbit");

pub fn family() -> Family {
    let mut commands = vec![
        Command::data("getbit", 3, READONLY | FAST, getbit)
            .key(1, RO | ACCESS)
            .member(2)
            .doc("2.2.0", "O(1)", "Reads one bit of a string.")
            .syntax("key offset:integer"),
        Command::data("setbit", 4, WRITE | DENYOOM, setbit)
            .key(1, RW | ACCESS | UPDATE)
            .member(2)
            .doc("2.2.0", "O(1)", "Writes one bit of a string, and gives its old value.")
            .syntax("key offset:integer value:integer"),
        combine::command(),
    ];
    commands.extend(search::commands().into_iter().chain(fields::commands()));
    Family { group: "bitmap", category: Category::BITMAP, commands }
}

/// The position of a bit, given in units of `stride` bits.
#[inline]
fn parse_offset(text: &[u8], stride: u32, config: &Config) -> Outcome<u64> {
    parse_integer(text)
        .and_then(|units| u64::try_from(units.checked_mul(stride.into())?).ok())
        .filter(|offset| offset / 8 < config.proto_max_bulk_len)
        .ok_or(Error::new("ERR bit offset is not an integer or out of range"))
}

fn getbit(cx: &mut Context<'_>) -> Outcome {
    let offset = parse_offset(cx.args.at(2), 1, cx.config)?;
    cx.reply.flag(bitmap::get(strings::read(cx.keys, cx.args.key(1))?, offset));
    Ok(())
}

fn setbit(cx: &mut Context<'_>) -> Outcome {
    let offset = parse_offset(cx.args.at(2), 1, cx.config)?;
    let new = match cx.args.at(3) {
        b"0" => false,
        b"1" => true,
        _ => return Err(Error::new("ERR bit is not an integer or out of range")),
    };
    cx.keys.write(cx.args.key(1), |slot| {
        let old = string::peek(slot)?.is_some_and(|text| bitmap::get(text, offset));
        let grew = bitmap::reserve(slot, offset + 1)?;
        if old != new {
            bitmap::flip(slot, offset);
        }
        cx.reply.flag(old);
        Ok(WRITTEN.when(grew || old != new))
    })?;
    Ok(())
}

//! Parts of strings.

use store::string;

use super::{check_length, read, reply_range, store_argument};
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    let reader = |name| {
        let command = Command::data(name, 4, READONLY, getrange).key(1, RO | ACCESS);
        command.syntax("key start:integer end:integer")
    };
    vec![
        Command::data("strlen", 2, READONLY | FAST, strlen)
            .key(1, RO)
            .doc("2.2.0", "O(1)", "Counts the bytes of a string.")
            .syntax("key"),
        reader("getrange").doc("2.4.0", "O(N) in the bytes returned", "Reads part of a string."),
        reader("substr")
            .doc("1.0.0", "O(N) in the bytes returned", "Reads part of a string.")
            .deprecated("2.0.0", "`GETRANGE`"),
        Command::data("append", 3, WRITE | DENYOOM | FAST, append)
            .key(1, RW | INSERT)
            .doc("2.0.0", "O(N) in the bytes added", "Adds bytes at the end of a string.")
            .syntax("key value"),
        Command::data("setrange", 4, WRITE | DENYOOM, setrange)
            .key(1, RW | UPDATE)
            .doc(
                "2.2.0",
                "O(N) in the bytes written",
                "Overwrites part of a string, padding with zeros.",
            )
            .syntax("key offset:integer value"),
    ]
}

fn strlen(cx: &mut Context<'_>) -> Outcome {
    cx.reply.count(read(cx.keys, cx.args.key(1))?.len());
    Ok(())
}

fn getrange(cx: &mut Context<'_>) -> Outcome {
    let (start, end) = (cx.args.integer(2)?, cx.args.integer(3)?);
    let text = read(cx.keys, cx.args.key(1))?;
    let len = text.len();
    // An offset before the start means the first byte, even as the end of the range.
    let offset = |index: i64| if index < 0 { (len as i64 + index).max(0) } else { index } as usize;
    let (first, after) = (offset(start), (offset(end) + 1).min(len));
    let is_empty = first >= after || (end < start && start < 0);
    reply_range(cx.reply, text, if is_empty { 0..0 } else { first..after });
    Ok(())
}

fn append(cx: &mut Context<'_>) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        match string::peek(slot)?.map(|text| text.len()) {
            None => store_argument(slot, cx.args, 2, None),
            Some(len) => {
                check_length(cx.config, (len + cx.args.at(2).len()) as u64)?;
                string::write(slot, len, cx.args.at(2))?;
            }
        }
        cx.reply.count(string::peek(slot)?.map_or(0, |text| text.len()));
        Ok(Change::new(Class::String, "append"))
    })?;
    Ok(())
}

fn setrange(cx: &mut Context<'_>) -> Outcome {
    let offset = usize::try_from(cx.args.integer(2)?);
    let (offset, bytes) =
        (offset.map_err(|_| Error::new("ERR offset is out of range"))?, cx.args.at(3));
    cx.keys.write(cx.args.key(1), |slot| {
        let len = string::peek(slot)?.map_or(0, |text| text.len());
        if bytes.is_empty() {
            cx.reply.count(len);
            return Ok(Change::NONE);
        }
        check_length(cx.config, (offset + bytes.len()) as u64)?;
        string::write(slot, offset, bytes)?;
        cx.reply.count(len.max(offset + bytes.len()));
        Ok(Change::new(Class::String, "setrange"))
    })?;
    Ok(())
}

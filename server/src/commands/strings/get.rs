//! Reading whole strings.

use store::string;

use super::options::{Dialect, Lifetime, Options};
use super::reply_text;
use crate::command::prelude::*;
use crate::commands::shared::deadline;
use crate::commands::shared::repeats::Repeats;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("get", 2, READONLY | FAST, get)
            .key(1, RO | ACCESS)
            .doc("1.0.0", "O(1)", "Reads a string.")
            .syntax("key"),
        Command::data("mget", -2, READONLY | FAST, mget)
            .keys(KeySpec::at(1, RO | ACCESS).through(-1, 1))
            .tips(&["request_policy:multi_shard"])
            .doc("1.0.0", "O(1) per key", "Reads several strings at one instant.")
            .syntax("key..."),
        Command::data("getdel", 2, WRITE | FAST, getdel)
            .key(1, RW | ACCESS | DELETE)
            .doc("6.2.0", "O(1)", "Reads a string and removes its key.")
            .syntax("key"),
        Command::data("getex", -2, WRITE | FAST, getex)
            .key(1, RW | ACCESS | UPDATE)
            .doc("6.2.0", "O(1)", "Reads a string and changes its deadline.")
            .syntax(
                "key [<EX seconds:integer|PX milliseconds:integer|EXAT unix-time-seconds:unix-time\
                 |PXAT unix-time-milliseconds:unix-time|PERSIST>]",
            ),
    ]
}

fn get(cx: &mut Context<'_>) -> Outcome {
    reply_value(cx).map(drop)
}

/// Returns whether there was a value.
#[inline(always)]
fn reply_value(cx: &mut Context<'_>) -> Outcome<bool> {
    let text = cx.keys.read(cx.args.key(1)).map(string::read).transpose()?;
    reply_text(cx.reply, text);
    Ok(text.is_some())
}

fn mget(cx: &mut Context<'_>) -> Outcome {
    cx.reply.array(cx.args.len() - 1);
    let mut repeats = Repeats::new(cx.reply);
    cx.keys.for_each(cx.args.keys(1), |keys, _, key| {
        match keys.read(key).and_then(|entry| string::read(entry).ok()) {
            Some(Value::Packed(bytes)) => repeats.bulk(cx.reply, bytes),
            text => reply_text(cx.reply, text),
        }
    });
    Ok(())
}

fn getdel(cx: &mut Context<'_>) -> Outcome {
    if reply_value(cx)? {
        cx.keys.remove(cx.args.key(1));
        cx.effects.instead(|effect| effect.bulks([b"DEL", cx.args.at(1)]));
    }
    Ok(())
}

fn getex(cx: &mut Context<'_>) -> Outcome {
    let (key, options) = (cx.args.key(1), Options::parse(cx.args, 2, Dialect::Get)?);
    if !reply_value(cx)? {
        return Ok(());
    }
    match options.deadline(cx.args, cx.now)? {
        Some(deadline) => deadline::expire_at(cx, key, deadline),
        None if options.lifetime == Lifetime::Persist => deadline::persist(cx, key).map(drop),
        None => Ok(()),
    }
}

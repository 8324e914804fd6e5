//! Reading named fields.

use store::members;

use super::options::Fields;
use super::{ANY_OUTPUT, read, reply_value};
use crate::command::prelude::*;
use crate::commands::shared::deadline::TimeForm;
use crate::commands::shared::repeats::Repeats;

pub fn commands() -> Vec<Command> {
    let of_one = |name, key_flags, handler| {
        let command = Command::data(name, 3, READONLY | FAST, handler);
        command.key(1, key_flags).member(2).syntax("key field")
    };
    let of_deadlines = |name, handler, summary| {
        Command::data(name, -5, READONLY | FAST, handler)
            .key(1, RO | ACCESS)
            .member(4)
            .doc("7.4.0", "O(1) per field", summary)
            .syntax("key FIELDS (numfields:integer field...)")
    };
    vec![
        of_one("hget", RO | ACCESS, hget).doc("2.0.0", "O(1)", "Reads a field."),
        of_one("hexists", RO, hexists).doc("2.0.0", "O(1)", "Tells whether a hash has a field."),
        of_one("hstrlen", RO, hstrlen).doc("3.2.0", "O(1)", "Counts the bytes of a field's value."),
        Command::data("hmget", -3, READONLY | FAST, hmget)
            .key(1, RO | ACCESS)
            .member(2)
            .doc("2.0.0", "O(1) per field", "Reads several fields.")
            .syntax("key field..."),
        of_deadlines(
            "httl",
            |cx| report(cx, TimeForm::EX),
            "Tells how many seconds fields have left.",
        )
        .tips(ANY_OUTPUT),
        of_deadlines(
            "hpttl",
            |cx| report(cx, TimeForm::PX),
            "Tells how many milliseconds fields have left.",
        )
        .tips(ANY_OUTPUT),
        of_deadlines(
            "hexpiretime",
            |cx| report(cx, TimeForm::EXAT),
            "Gives fields' deadlines as Unix times in seconds.",
        ),
        of_deadlines(
            "hpexpiretime",
            |cx| report(cx, TimeForm::PXAT),
            "Gives fields' deadlines as Unix times in milliseconds.",
        ),
    ]
}

fn hget(cx: &mut Context<'_>) -> Outcome {
    let (entry, hash) = read(cx.keys, cx.args)?;
    reply_value(cx.reply, entry, hash.get(cx.args.key(2)));
    Ok(())
}

fn hexists(cx: &mut Context<'_>) -> Outcome {
    let (_, hash) = read(cx.keys, cx.args)?;
    cx.reply.flag(hash.get(cx.args.key(2)).is_some());
    Ok(())
}

fn hstrlen(cx: &mut Context<'_>) -> Outcome {
    let (_, hash) = read(cx.keys, cx.args)?;
    cx.reply.count(hash.get(cx.args.key(2)).map_or(0, |field| field.payload.len()));
    Ok(())
}

fn hmget(cx: &mut Context<'_>) -> Outcome {
    let (entry, hash) = read(cx.keys, cx.args)?;
    cx.reply.array(cx.args.len() - 2);
    let mut repeats = Repeats::new(cx.reply);
    members::for_each(entry, cx.args.keys(2), |name| match hash.get(name) {
        Some(field) if field.payload.len() <= resp::CHUNK_SIZE => {
            repeats.bulk(cx.reply, field.payload)
        }
        field => reply_value(cx.reply, entry, field),
    });
    Ok(())
}

fn report(cx: &mut Context<'_>, form: TimeForm) -> Outcome {
    let (entry, hash) = read(cx.keys, cx.args)?;
    let names = Fields::to_the_end(cx.args)?.names(cx.args);
    cx.reply.array(names.len());
    members::for_each(entry, names, |name| {
        cx.reply.integer(match hash.get(name).map(|field| field.deadline) {
            Some(None) => -1,
            Some(Some(deadline)) if deadline > cx.now => form.express_rounded_up(deadline, cx.now),
            _ => -2,
        });
    });
    Ok(())
}

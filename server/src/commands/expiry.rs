//! Setting and reading the deadlines of keys.

use crate::command::prelude::*;
use crate::commands::shared::deadline::{self, TimeForm};

pub fn family() -> Family {
    let setter = |name, handler| Command::data(name, -3, WRITE | FAST, handler).key(1, RW | UPDATE);
    let getter = |name, handler| {
        Command::data(name, 2, READONLY | FAST, handler).key(1, RO | ACCESS).syntax("key")
    };
    let commands = vec![
        setter("expire", |cx| expire(cx, TimeForm::EX))
            .doc("1.0.0", "O(1)", "Makes a key expire after some seconds.")
            .syntax("key seconds:integer [<NX|XX|GT|LT>]"),
        setter("pexpire", |cx| expire(cx, TimeForm::PX))
            .doc("2.6.0", "O(1)", "Makes a key expire after some milliseconds.")
            .syntax("key milliseconds:integer [<NX|XX|GT|LT>]"),
        setter("expireat", |cx| expire(cx, TimeForm::EXAT))
            .doc("1.2.0", "O(1)", "Makes a key expire at a Unix time in seconds.")
            .syntax("key unix-time-seconds:unix-time [<NX|XX|GT|LT>]"),
        setter("pexpireat", |cx| expire(cx, TimeForm::PXAT))
            .doc("2.6.0", "O(1)", "Makes a key expire at a Unix time in milliseconds.")
            .syntax("key unix-time-milliseconds:unix-time [<NX|XX|GT|LT>]"),
        Command::data("persist", 2, WRITE | FAST, persist)
            .key(1, RW | UPDATE)
            .doc("2.2.0", "O(1)", "Takes a key's deadline away.")
            .syntax("key"),
        getter("ttl", |cx| report(cx, TimeForm::EX)).tips(&["nondeterministic_output"]).doc(
            "1.0.0",
            "O(1)",
            "Tells how many seconds a key has left.",
        ),
        getter("pttl", |cx| report(cx, TimeForm::PX)).tips(&["nondeterministic_output"]).doc(
            "2.6.0",
            "O(1)",
            "Tells how many milliseconds a key has left.",
        ),
        getter("expiretime", |cx| report(cx, TimeForm::EXAT)).doc(
            "7.0.0",
            "O(1)",
            "Gives a key's deadline as a Unix time in seconds.",
        ),
        getter("pexpiretime", |cx| report(cx, TimeForm::PXAT)).doc(
            "7.0.0",
            "O(1)",
            "Gives a key's deadline as a Unix time in milliseconds.",
        ),
    ];
    Family { group: "generic", category: Category::KEYSPACE, commands }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Conditions {
    if_lasting: bool,
    if_expiring: bool,
    if_later: bool,
    if_sooner: bool,
}

impl Conditions {
    /// `None` if the word is not a condition.
    pub fn with(mut self, word: &[u8]) -> Option<Self> {
        *match word {
            b"NX" => &mut self.if_lasting,
            b"XX" => &mut self.if_expiring,
            b"GT" => &mut self.if_later,
            b"LT" => &mut self.if_sooner,
            _ => return None,
        } = true;
        Some(self)
    }

    fn parse(args: Args<'_>) -> Outcome<Self> {
        let mut given = Self::default();
        for index in 3..args.len() {
            let unsupported = || Error::quoting("ERR Unsupported option ", args.at(index), "");
            given = given.with(&args.word(index)).ok_or_else(unsupported)?;
        }
        if given.if_lasting && (given.if_expiring || given.if_later || given.if_sooner) {
            Err(Error::new("ERR NX and XX, GT or LT options at the same time are not compatible"))
        } else if given.if_later && given.if_sooner {
            Err(Error::new("ERR GT and LT options at the same time are not compatible"))
        } else {
            Ok(given)
        }
    }

    /// No deadline counts as the latest.
    pub fn allow(&self, old: Option<Millis>, new: Millis) -> bool {
        let refused = (self.if_lasting && old.is_some())
            || (self.if_expiring && old.is_none())
            || (self.if_later && old.is_none_or(|old| new <= old))
            || (self.if_sooner && old.is_some_and(|old| new >= old));
        !refused
    }
}

fn expire(cx: &mut Context<'_>, form: TimeForm) -> Outcome {
    let conditions = Conditions::parse(cx.args)?;
    let deadline = form.resolve(cx.args.integer(2)?, cx.now);
    let deadline = deadline.ok_or_else(|| deadline::invalid_time(cx.args))?.max(0) as Millis;
    let key = cx.args.key(1);
    let applies =
        cx.keys.peek(key).is_some_and(|entry| conditions.allow(entry.deadline(), deadline));
    if applies {
        deadline::expire_at(cx, key, deadline)?;
    }
    cx.reply.flag(applies);
    Ok(())
}

fn persist(cx: &mut Context<'_>) -> Outcome {
    let changed = deadline::persist(cx, cx.args.key(1))?;
    cx.reply.flag(changed);
    Ok(())
}

fn report(cx: &mut Context<'_>, form: TimeForm) -> Outcome {
    cx.reply.integer(match cx.keys.inspect(cx.args.key(1)).map(|entry| entry.deadline()) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => form.express(deadline, cx.now),
    });
    Ok(())
}

//! Changing the deadlines of fields.

use store::hash::{self, Field};
use store::members::count_changes;

use super::options::{Fields, Lifetime, Options, parse_deadline, parse_expire};
use super::{EXPIRING, REMOVED, check_type_first, reply_value, write_effect};
use crate::command::prelude::*;
use crate::commands::shared::deadline::TimeForm;

const ABSENT: i64 = -2;
const PERSISTED: Change = Change::new(Class::Hash, "hpersist");

pub fn commands() -> Vec<Command> {
    let setter = |name, handler, summary| {
        let command = Command::data(name, -6, WRITE | FAST, handler).key(1, RW | UPDATE);
        command.member(5).doc("7.4.0", "O(1) per field", summary)
    };
    vec![
        setter("hexpire", |cx| expire(cx, TimeForm::EX), "Makes fields expire after some seconds.")
            .syntax("key seconds:integer [<NX|XX|GT|LT>] FIELDS (numfields:integer field...)"),
        setter(
            "hpexpire",
            |cx| expire(cx, TimeForm::PX),
            "Makes fields expire after some milliseconds.",
        )
        .syntax("key milliseconds:integer [<NX|XX|GT|LT>] FIELDS (numfields:integer field...)"),
        setter(
            "hexpireat",
            |cx| expire(cx, TimeForm::EXAT),
            "Makes fields expire at a Unix time in seconds.",
        )
        .syntax(
            "key unix-time-seconds:unix-time [<NX|XX|GT|LT>] FIELDS (numfields:integer field...)",
        ),
        setter(
            "hpexpireat",
            |cx| expire(cx, TimeForm::PXAT),
            "Makes fields expire at a Unix time in milliseconds.",
        )
        .syntax(
            "key unix-time-milliseconds:unix-time [<NX|XX|GT|LT>] \
                 FIELDS (numfields:integer field...)",
        ),
        Command::data("hpersist", -5, WRITE | FAST, hpersist)
            .key(1, RW | UPDATE)
            .member(4)
            .doc("7.4.0", "O(1) per field", "Takes fields' deadlines away.")
            .syntax("key FIELDS (numfields:integer field...)"),
        Command::data("hgetex", -5, WRITE | FAST, hgetex)
            .key(1, RW | ACCESS | UPDATE)
            .member(6)
            .doc("8.0.0", "O(1) per field", "Reads fields and changes their deadlines.")
            .syntax(
                "key [<EX seconds:integer|PX milliseconds:integer|EXAT unix-time-seconds:unix-time\
                 |PXAT unix-time-milliseconds:unix-time|PERSIST>] \
                 FIELDS (numfields:integer field...)",
            ),
    ]
}

/// Gives a deadline, or none, to each field for which `decide` returns true after replying about
/// it. A deadline that has passed removes them. The effect names the absolute time.
fn apply(
    cx: &mut Context<'_>,
    fields: Fields,
    deadline: Option<Millis>,
    prepare: impl FnOnce(&mut Slot<'_>),
    mut decide: impl FnMut(&mut Reply, &Field<'_, '_>) -> bool,
) -> Outcome {
    let (key, names) = (cx.args.key(1), fields.names(cx.args));
    let removes = deadline.is_some_and(|deadline| cx.keys.has_passed(deadline));
    let mut changed = Vec::new();
    cx.reply.array(fields.len);
    cx.keys.write_fields(key, names.clone(), |slot, subkeys| {
        prepare(slot);
        let changes = count_changes(slot, names, |slot, _, name| {
            let field = Field::open(slot, name)?;
            if !decide(cx.reply, &field) {
                return Ok(false);
            }
            match removes {
                true => _ = field.remove(),
                false => field.set_deadline(deadline),
            }
            subkeys.note(name.bytes);
            changed.extend(cx.effects.is_wanted().then_some(name.bytes));
            Ok(true)
        })?;
        let change = if removes { REMOVED } else { deadline.map_or(PERSISTED, |_| EXPIRING) };
        // Redis counts HPERSIST once, and the others by the field.
        let is_once = cx.args.command().name == "hpersist";
        Ok(change.times(if is_once { changes.min(1) } else { changes }))
    })?;
    if !changed.is_empty() {
        let (mut count, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
        let count = count.format(changed.len()).as_bytes();
        let start: &[&[u8]] = match deadline {
            _ if removes => &[b"HDEL", key.bytes],
            Some(at) => &[b"HPEXPIREAT", key.bytes, time.format(at).as_bytes(), b"FIELDS", count],
            None => &[b"HPERSIST", key.bytes, b"FIELDS", count],
        };
        cx.effects.instead(|effect| write_effect(effect, start, changed.into_iter()));
    }
    Ok(())
}

fn expire(cx: &mut Context<'_>, form: TimeForm) -> Outcome {
    let parsed = parse_deadline(cx.args, 2, form, cx.now)
        .and_then(|deadline| Ok((deadline, parse_expire(cx.args)?)));
    let (deadline, (fields, conditions)) = check_type_first(cx.keys, cx.args.key(1), parsed)?;
    let applied = if cx.keys.has_passed(deadline) { 2 } else { 1 };
    apply(cx, fields, Some(deadline), hash::admit_deadlines, |reply, field| {
        let allowed = field.get().map(|field| conditions.allow(field.deadline, deadline));
        reply.integer(allowed.map_or(ABSENT, |allowed| if allowed { applied } else { 0 }));
        allowed == Some(true)
    })
}

fn hpersist(cx: &mut Context<'_>) -> Outcome {
    let fields = check_type_first(cx.keys, cx.args.key(1), Fields::to_the_end(cx.args))?;
    let decide = |reply: &mut Reply, field: &Field<'_, '_>| {
        let expires = field.get().map(|field| field.deadline.is_some());
        reply.integer(expires.map_or(ABSENT, |expires| if expires { 1 } else { -1 }));
        expires == Some(true)
    };
    apply(cx, fields, None, |_| {}, decide)
}

fn hgetex(cx: &mut Context<'_>) -> Outcome {
    let options = Options::parse(cx.args, false, cx.now);
    let Options { fields, lifetime, .. } = check_type_first(cx.keys, cx.args.key(1), options)?;
    let deadline = if let Lifetime::Until(deadline) = lifetime { Some(deadline) } else { None };
    let changes = lifetime != Lifetime::Keep;
    let prepare = if changes { hash::admit_deadlines } else { |_: &mut Slot<'_>| {} };
    apply(cx, fields, deadline, prepare, |reply, field| {
        let found = field.get();
        reply_value(reply, field.entry(), found);
        changes && found.is_some_and(|found| deadline.or(found.deadline).is_some())
    })
}

//! Adding at the ends of a list.

use store::list::{self, End};

use super::{change, element};
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    let pusher = |name, since, summary, handler| {
        Command::data(name, -3, WRITE | DENYOOM | FAST, handler)
            .key(1, RW | INSERT)
            .doc(since, "O(1) per element", summary)
            .syntax("key element...")
    };
    vec![
        pusher("lpush", "1.0.0", "Adds elements at the front of a list.", |cx| {
            push(cx, End::Front, true)
        }),
        pusher("rpush", "1.0.0", "Adds elements at the back of a list.", |cx| {
            push(cx, End::Back, true)
        }),
        pusher("lpushx", "2.2.0", "Adds elements at the front of a list that exists.", |cx| {
            push(cx, End::Front, false)
        }),
        pusher("rpushx", "2.2.0", "Adds elements at the back of a list that exists.", |cx| {
            push(cx, End::Back, false)
        }),
    ]
}

#[inline]
pub fn pushed(end: End) -> Change {
    change(if end == End::Front { "lpush" } else { "rpush" })
}

fn push(cx: &mut Context<'_>, end: End, creates: bool) -> Outcome {
    let args = cx.args;
    cx.keys.write(args.key(1), |slot| {
        if !creates && !slot.exists() {
            cx.reply.count(0);
            return Ok(Change::NONE);
        }
        let elements = (2..args.len()).map(|index| element(args, index));
        cx.reply.count(list::push(slot, end, elements, cx.config.list_limit())?);
        Ok(pushed(end).counting(args.len() - 2))
    })?;
    Ok(())
}

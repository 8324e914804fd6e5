//! Removing members by name, and by range.

use store::sorted_set::{self, Order, SortedSet};

use super::bounds::{Bounds, By};
use super::change;
use crate::command::prelude::*;

const COMPLEXITY: &str = "O(log N + M) for M members removed";

pub fn commands() -> Vec<Command> {
    let by_range = |name, handler| Command::data(name, 4, WRITE, handler).key(1, RW | DELETE);
    vec![
        Command::data("zrem", -3, WRITE | FAST, zrem)
            .key(1, RW | DELETE)
            .member(2)
            .doc("1.2.0", "O(log N) per member", "Removes members.")
            .syntax("key member..."),
        by_range("zremrangebyrank", |cx| remove_range(cx, By::Rank, "zremrangebyrank"))
            .doc("2.0.0", COMPLEXITY, "Removes the members between two ranks.")
            .syntax("key start:integer stop:integer"),
        by_range("zremrangebyscore", |cx| remove_range(cx, By::Score, "zremrangebyscore"))
            .doc("1.2.0", COMPLEXITY, "Removes the members between two scores.")
            .syntax("key min:double max:double"),
        by_range("zremrangebylex", |cx| remove_range(cx, By::Name, "zremrangebylex"))
            .doc("2.8.9", COMPLEXITY, "Removes the members between two names, given equal scores.")
            .syntax("key min max"),
    ]
}

fn zrem(cx: &mut Context<'_>) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        sorted_set::read(slot.entry())?;
        let mut removed = 0;
        sorted_set::for_each(slot, cx.args.keys(2), |slot, _, name| {
            removed += usize::from(sorted_set::remove(slot, name));
        });
        cx.reply.count(removed);
        Ok(change("zrem").times(removed))
    })?;
    Ok(())
}

/// Of a range that is nearly everything, only the members that stay take time.
#[inline]
pub fn allow_removal(leeway: Leeway, removed: usize, set: SortedSet<'_>) -> Outcome {
    leeway.allow_edits(removed.min((set.len() - removed) * 3), set.len(), set.footprint())
}

fn remove_range(cx: &mut Context<'_>, by: By, event: &'static str) -> Outcome {
    let bounds = Bounds::parse(cx.args, 2, by, Order::Ascending)?;
    cx.keys.write(cx.args.key(1), |slot| {
        let set = sorted_set::read(slot.entry())?;
        let ranks = bounds.ranks(set);
        let removed = ranks.len();
        allow_removal(cx.leeway, removed, set)?;
        cx.reply.count(removed);
        sorted_set::remove_range(slot, ranks);
        Ok(change(event).times(removed))
    })?;
    Ok(())
}

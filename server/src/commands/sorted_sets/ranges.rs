//! Reading, counting and copying ranges.

use std::ops::Range;

use store::sorted_set::Order::{self, Ascending, Descending};
use store::sorted_set::{Scored, SortedSet};

use super::bounds::{Bounds, By};
use super::gathered::Gathered;
use super::output::Layout;
use super::read;
use crate::command::prelude::*;

const COMPLEXITY: &str = "O(log N + M) for M members returned";

pub fn commands() -> Vec<Command> {
    let reader = |name, handler| Command::data(name, -4, READONLY, handler).key(1, RO | ACCESS);
    let counter =
        |name, handler| Command::data(name, 4, READONLY | FAST, handler).key(1, RO | ACCESS);
    vec![
        reader("zrange", |cx| range(cx, None, None))
            .doc("1.2.0", COMPLEXITY, "Reads the members in a range of ranks, scores or names.")
            .syntax(
                "key start stop [<BYSCORE|BYLEX>] [REV] [LIMIT (offset:integer count:integer)] \
                 [WITHSCORES]",
            ),
        reader("zrevrange", |cx| range(cx, Some(By::Rank), Some(Descending)))
            .doc("1.2.0", COMPLEXITY, "Reads a range of ranks, counted from the highest score.")
            .deprecated("6.2.0", "`ZRANGE` with `REV`")
            .syntax("key start:integer stop:integer [WITHSCORES]"),
        reader("zrangebyscore", |cx| range(cx, Some(By::Score), Some(Ascending)))
            .doc("1.0.5", COMPLEXITY, "Reads the members between two scores.")
            .deprecated("6.2.0", "`ZRANGE` with `BYSCORE`")
            .syntax(
                "key min:double max:double [WITHSCORES] [LIMIT (offset:integer count:integer)]",
            ),
        reader("zrevrangebyscore", |cx| range(cx, Some(By::Score), Some(Descending)))
            .doc("2.2.0", COMPLEXITY, "Reads the members between two scores, highest first.")
            .deprecated("6.2.0", "`ZRANGE` with `BYSCORE` and `REV`")
            .syntax(
                "key max:double min:double [WITHSCORES] [LIMIT (offset:integer count:integer)]",
            ),
        reader("zrangebylex", |cx| range(cx, Some(By::Name), Some(Ascending)))
            .doc("2.8.9", COMPLEXITY, "Reads the members between two names, given equal scores.")
            .deprecated("6.2.0", "`ZRANGE` with `BYLEX`")
            .syntax("key min max [LIMIT (offset:integer count:integer)]"),
        reader("zrevrangebylex", |cx| range(cx, Some(By::Name), Some(Descending)))
            .doc("2.8.9", COMPLEXITY, "Reads the members between two names, last first.")
            .deprecated("6.2.0", "`ZRANGE` with `BYLEX` and `REV`")
            .syntax("key max min [LIMIT (offset:integer count:integer)]"),
        Command::data("zrangestore", -5, WRITE | DENYOOM, zrangestore)
            .key(1, OW | UPDATE)
            .key(2, RO | ACCESS)
            .doc("6.2.0", "O(log N + M) for M members stored", "Copies a range to another key.")
            .syntax(
                "dst:key src:key min max [<BYSCORE|BYLEX>] [REV] \
                 [LIMIT (offset:integer count:integer)]",
            ),
        counter("zcount", |cx| count(cx, By::Score))
            .doc("2.0.0", "O(log N)", "Counts the members between two scores.")
            .syntax("key min:double max:double"),
        counter("zlexcount", |cx| count(cx, By::Name))
            .doc("2.8.9", "O(log N)", "Counts the members between two names, given equal scores.")
            .syntax("key min max"),
    ]
}

struct Query<'a> {
    bounds: Bounds<'a>,
    order: Order,
    with_scores: bool,
    offset: usize,
    limit: usize,
}

impl<'a> Query<'a> {
    /// Reads what follows the source, which is at `key`. Options may choose `by` and `order` only
    /// if the command leaves them open.
    #[inline]
    fn parse(
        args: Args<'a>,
        key: usize,
        mut by: Option<By>,
        mut order: Option<Order>,
    ) -> Outcome<Self> {
        let (mut with_scores, mut offset, mut limit) = (false, 0, -1);
        let mut index = key + 3;
        while index < args.len() {
            match &*args.word(index) {
                b"WITHSCORES" if key == 1 => with_scores = true,
                b"LIMIT" if index + 2 < args.len() => {
                    (offset, limit) = (args.integer(index + 1)?, args.integer(index + 2)?);
                    index += 2;
                }
                b"REV" if order.is_none() => order = Some(Descending),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Name),
                _ => return Err(Error::SYNTAX),
            }
            index += 1;
        }
        let (by, order) = (by.unwrap_or(By::Rank), order.unwrap_or(Ascending));
        match by {
            By::Rank if limit == -1 => offset = 0,
            By::Rank => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE \
                     or BYLEX",
                ));
            }
            By::Name if with_scores => {
                return Err(Error::new(
                    "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
                ));
            }
            _ => {}
        }
        // A negative offset skips everything, and a negative limit is none.
        let [offset, limit] = [offset, limit].map(|number| number.try_into().unwrap_or(usize::MAX));
        let bounds = Bounds::parse(args, key + 1, by, order)?;
        Ok(Self { bounds, order, with_scores, offset, limit })
    }

    #[inline]
    fn ranks(&self, set: SortedSet<'_>) -> Range<usize> {
        self.order.first(self.order.skip(self.bounds.ranks(set), self.offset), self.limit)
    }
}

fn range(cx: &mut Context<'_>, by: Option<By>, order: Option<Order>) -> Outcome {
    let query = Query::parse(cx.args, 1, by, order)?;
    let set = read(cx.keys, cx.args.key(1))?;
    Layout::new(query.with_scores, cx.reply).range(cx.reply, set, query.ranks(set), query.order);
    Ok(())
}

fn zrangestore(cx: &mut Context<'_>) -> Outcome {
    let query = Query::parse(cx.args, 2, None, None)?;
    let set = read(cx.keys, cx.args.key(2))?;
    let (ranks, limits) = (query.ranks(set), cx.config.sorted_set_limits());
    cx.leeway.allow(Leeway::weigh(ranks.len(), set.len(), set.footprint()))?;
    // Redis builds the copy member by member, and drops the sign of a zero while it is packed.
    let mut packed = ranks.len() <= limits.members || !matches!(query.bounds, Bounds::Ranks(..));
    let members = set.range(ranks, query.order).enumerate().map(|(index, member)| {
        packed &= index < limits.members && member.name.len() <= limits.name_len;
        Scored { score: if packed { member.score + 0.0 } else { member.score }, ..member }
    });
    members.collect::<Gathered>().store(cx, cx.args.key(1), super::change("zrangestore"))
}

fn count(cx: &mut Context<'_>, by: By) -> Outcome {
    let bounds = Bounds::parse(cx.args, 2, by, Ascending)?;
    cx.reply.count(bounds.ranks(read(cx.keys, cx.args.key(1))?).len());
    Ok(())
}

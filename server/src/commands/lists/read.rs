//! Reading and searching a list.

use store::list::{self, Element, End, List};

use super::{element, rank, reply_element, reply_elements};
use crate::command::prelude::*;
use crate::commands::shared::ranks;
use crate::engine::Keyspace;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("llen", 2, READONLY | FAST, llen)
            .key(1, RO)
            .doc("1.0.0", "O(1)", "Counts the elements of a list.")
            .syntax("key"),
        Command::data("lindex", 3, READONLY, lindex)
            .key(1, RO | ACCESS)
            .doc("1.0.0", SEEK, "Reads the element at an index of a list.")
            .syntax("key index:integer"),
        Command::data("lrange", 4, READONLY, lrange)
            .key(1, RO | ACCESS)
            .doc(
                "1.0.0",
                "O(N) in the elements returned, after a seek like that of LINDEX",
                "Reads the elements between two indexes of a list.",
            )
            .syntax("key start:integer stop:integer"),
        Command::data("lpos", -3, READONLY, lpos)
            .key(1, RO | ACCESS)
            .doc("6.0.6", "O(N) in the elements searched", "Finds where an element is in a list.")
            .syntax(
                "key element [RANK rank:integer] [COUNT num-matches:integer] [MAXLEN len:integer]",
            ),
    ]
}

pub const SEEK: &str = "O(1) at the ends; elsewhere a step for each megabyte to the nearer end";

#[inline]
fn read<'a>(keys: &'a mut Keyspace, key: Key<'_>) -> Outcome<Option<List<'a>>> {
    Ok(keys.read(key).map(list::read).transpose()?)
}

/// A count whose sign says which end to start from.
pub fn directed_count(args: Args<'_>, index: usize) -> Outcome<(End, usize)> {
    let count = args.integer_in(index, -i64::MAX..=i64::MAX)?;
    Ok((if count < 0 { End::Back } else { End::Front }, count.unsigned_abs() as usize))
}

/// Zero stands for no limit.
pub fn or_unlimited(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

/// A search that ends near its start stays here, however long the list. This one would look at
/// up to `reach` elements for `matches` of them.
#[inline]
pub fn allow_search(
    leeway: Leeway,
    list: List<'_>,
    wanted: Element<'_>,
    (from, reach): (End, usize),
    matches: usize,
) -> Outcome {
    const ELEMENTS_PER_STEP: usize = 8;
    const NEAR: usize = Leeway::STEPS * ELEMENTS_PER_STEP;
    leeway.allow(reach.min(list.len()) / ELEMENTS_PER_STEP).or_else(|error| {
        let ends_near =
            matches <= Leeway::STEPS && list.find(wanted, from, NEAR).nth(matches - 1).is_some();
        if ends_near { Ok(()) } else { Err(error) }
    })
}

fn llen(cx: &mut Context<'_>) -> Outcome {
    cx.reply.count(read(cx.keys, cx.args.key(1))?.map_or(0, |list| list.len()));
    Ok(())
}

fn lindex(cx: &mut Context<'_>) -> Outcome {
    if let Some(list) = read(cx.keys, cx.args.key(1))?
        && let Some(rank) = rank(cx.args.integer(2)?, list.len())
    {
        reply_element(cx.reply, list.get(rank));
    } else {
        cx.reply.null();
    }
    Ok(())
}

fn lrange(cx: &mut Context<'_>) -> Outcome {
    let (start, stop) = (cx.args.integer(2)?, cx.args.integer(3)?);
    let Some(entry) = cx.keys.read(cx.args.key(1)) else {
        cx.reply.array(0);
        return Ok(());
    };
    let ranks = ranks::resolve(start, stop, list::read(entry)?.len());
    reply_elements(cx.reply, entry, ranks, End::Front)
}

fn lpos(cx: &mut Context<'_>) -> Outcome {
    const ZERO_RANK: Error = Error::new(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use \
         negative to start from the end of the list",
    );
    let (args, mut from, mut skipped, mut count, mut searched) = (cx.args, End::Front, 0, None, 0);
    for value in (4..=args.len()).step_by(2) {
        match &*args.word(value - 1) {
            _ if value == args.len() => return Err(Error::SYNTAX),
            b"RANK" => {
                let (end, nth) = directed_count(args, value)?;
                (from, skipped) = (end, nth.checked_sub(1).ok_or(ZERO_RANK)?);
            }
            b"COUNT" => {
                count = Some(args.count(value, 0, Error::new("ERR COUNT can't be negative"))?);
            }
            b"MAXLEN" => {
                searched = args.count(value, 0, Error::new("ERR MAXLEN can't be negative"))?;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let list = read(cx.keys, args.key(1))?;
    let (wanted, reach) = (element(args, 2), or_unlimited(searched));
    let matches = count.map_or(1, or_unlimited).saturating_add(skipped);
    list.map_or(Ok(()), |list| allow_search(cx.leeway, list, wanted, (from, reach), matches))?;
    let found = list.map(|list| list.find(wanted, from, reach));
    let mut found = found.into_iter().flatten().skip(skipped);
    if let Some(count) = count {
        let start = cx.reply.mark();
        let len = found.take(or_unlimited(count)).inspect(|&rank| cx.reply.count(rank)).count();
        cx.reply.insert(start, |reply| reply.array(len));
    } else if let Some(rank) = found.next() {
        cx.reply.count(rank);
    } else {
        cx.reply.null();
    }
    Ok(())
}

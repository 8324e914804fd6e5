//! Intersections, unions and differences. A large one that is only read is worked out from frozen
//! sets by the thread that sends it.

use std::ops::Range;

use ahash::AHashSet;
use resp::Chunk;
use store::set::{self, Builder, Combination, Frozen, Operand, Operation, Set};

use super::ANY_ORDER;
use crate::command::prelude::*;
use crate::commands::shared::destination::store_result;
use crate::engine::Keyspace;

/// The steps of a combination in one slice of a stream.
const STEPS_PER_SLICE: usize = 128;
/// Up to this many keys are compared with each other to find repeats.
const FEW_KEYS: usize = 16;

pub fn commands() -> Vec<Command> {
    let reader = |name, handler| {
        let keys = KeySpec::at(1, RO | ACCESS).through(-1, 1);
        Command::data(name, -2, READONLY, handler).keys(keys).tips(ANY_ORDER).syntax("key...")
    };
    let storer = |name, handler| {
        Command::data(name, -3, WRITE | DENYOOM, handler)
            .key(1, OW | UPDATE)
            .keys(KeySpec::at(2, RO | ACCESS).through(-1, 1))
            .syntax("destination:key key...")
    };
    let (of_smallest, of_all) =
        ("O(1) per key and member of the smallest set", "O(N) in all members");
    vec![
        reader("sinter", |cx| list(cx, Operation::Intersection)).doc(
            "1.0.0",
            of_smallest,
            "Lists the members that all the sets have.",
        ),
        reader("sunion", |cx| list(cx, Operation::Union)).doc(
            "1.0.0",
            of_all,
            "Lists the members that any of the sets has.",
        ),
        reader("sdiff", |cx| list(cx, Operation::Difference)).doc(
            "1.0.0",
            of_all,
            "Lists the members that only the first set has.",
        ),
        storer("sinterstore", |cx| store(cx, Operation::Intersection, "sinterstore")).doc(
            "1.0.0",
            of_smallest,
            "Stores the members that all the sets have.",
        ),
        storer("sunionstore", |cx| store(cx, Operation::Union, "sunionstore")).doc(
            "1.0.0",
            of_all,
            "Stores the members that any of the sets has.",
        ),
        storer("sdiffstore", |cx| store(cx, Operation::Difference, "sdiffstore")).doc(
            "1.0.0",
            of_all,
            "Stores the members that only the first set has.",
        ),
        Command::data("sintercard", -3, READONLY, sintercard)
            .keys(KeySpec::at(1, RO | ACCESS).counted(1))
            .doc("7.0.0", of_smallest, "Counts the members that all the sets have, up to a limit.")
            .syntax("numkeys:integer key... [LIMIT limit:integer]"),
    ]
}

/// The sets that some arguments name, without the repeats that make no difference.
struct Sources<'a> {
    entries: Vec<Option<Entry<'a>>>,
    sets: Vec<Set<'a>>,
}

impl<'a> Sources<'a> {
    fn read(
        keys: &'a mut Keyspace,
        args: Args<'_>,
        indexes: Range<usize>,
        operation: Operation,
    ) -> Outcome<Self> {
        let mut entries = keys.read_all(indexes.map(|index| args.key(index)));
        // A set that is subtracted from itself has to stay on both sides.
        drop_repeats(&mut entries, usize::from(operation == Operation::Difference));
        let sets = entries.iter().copied().map(set::read_or_empty).collect::<Result<_, _>>()?;
        Ok(Self { entries, sets })
    }

    fn work(&self, operation: Operation) -> usize {
        operation
            .work(self.sets.iter().map(|set| Leeway::weigh(set.len(), set.len(), set.footprint())))
    }

    /// Has `finish` work on frozen copies in slices, if the operation is too much for one go.
    fn defer_if_large(
        &self,
        reply: &mut Reply,
        operation: Operation,
        mut finish: impl FnMut(&mut Combination<Frozen>, &mut Reply) -> Progress + Send + 'static,
    ) -> Outcome<bool> {
        if self.work(operation) <= Leeway::STEPS {
            return Ok(false);
        }
        // Only packed sets are copied. The members that are found are weighed once they all are.
        let copied = self.entries.iter().flatten().filter(|entry| !entry.is_object());
        let weight = copied.map(Entry::footprint).sum();
        let frozen = self.entries.iter().copied().map(Frozen::new);
        let (mut frozen, mut combination) = (frozen.collect::<Result<Vec<_>, _>>()?, None);
        reply.stream(weight, move |reply: &mut Reply| {
            let start = || Combination::new(operation, std::mem::take(&mut frozen));
            finish(combination.get_or_insert_with(start), reply)
        });
        Ok(true)
    }
}

/// Keeps the first mention of each key among those from `start` on. Absent keys count as one.
fn drop_repeats(entries: &mut Vec<Option<Entry<'_>>>, start: usize) {
    let address = |entry: Option<Entry<'_>>| entry.map(|entry| entry.key().as_ptr());
    let (mut seen, mut kept) = ((entries.len() > FEW_KEYS).then(AHashSet::new), start);
    for index in start..entries.len() {
        let entry = entries[index];
        let is_new = match &mut seen {
            Some(seen) => seen.insert(address(entry)),
            None => entries[start..kept].iter().all(|&other| address(other) != address(entry)),
        };
        entries[kept] = entry;
        kept += usize::from(is_new);
    }
    entries.truncate(kept);
}

fn list(cx: &mut Context<'_>, operation: Operation) -> Outcome {
    let sources = Sources::read(cx.keys, cx.args, 1..cx.args.len(), operation)?;
    let (mut len, mut chunks) = (0, Vec::new());
    // The header needs the number of members, so they wait until all are found.
    let in_slices = move |combination: &mut Combination<Frozen>, reply: &mut Reply| {
        let mut found = Reply::default();
        let more = (0..STEPS_PER_SLICE).all(|_| {
            combination.step(|name| {
                found.bulk(name);
                len += 1;
            })
        });
        if found.weight() > 0 {
            chunks.push(Chunk::new(found.into_bytes()));
        }
        if more {
            return Progress::More;
        }
        reply.set(len);
        chunks.drain(..).for_each(|chunk| reply.chunk(chunk));
        Progress::Done
    };
    if !sources.defer_if_large(cx.reply, operation, in_slices)? {
        let (start, mut len) = (cx.reply.mark(), 0);
        Combination::new(operation, sources.sets).for_each(|name| {
            cx.reply.bulk(name);
            len += 1;
        });
        cx.reply.insert(start, |reply| reply.set(len));
    }
    Ok(())
}

fn store(cx: &mut Context<'_>, operation: Operation, event: &'static str) -> Outcome {
    let sources = Sources::read(cx.keys, cx.args, 2..cx.args.len(), operation)?;
    cx.leeway.allow(sources.work(operation))?;
    let mut result = Builder::new(cx.config.set_limits());
    result.grows_from_integers = !matches!(operation, Operation::Intersection);
    Combination::new(operation, sources.sets).build(&mut result);
    let (key, change) = (cx.args.key(1), Change::new(Class::Set, event));
    store_result(cx, key, result.len(), change, |slot| result.store(slot))
}

fn sintercard(cx: &mut Context<'_>) -> Outcome {
    let args = cx.args;
    let keys = args.count(1, 1, Error::new("ERR numkeys should be greater than 0"))?;
    if keys > args.len() - 2 {
        return Err(Error::new("ERR Number of keys can't be greater than number of args"));
    }
    let mut limit = 0;
    for index in (2 + keys..args.len()).step_by(2) {
        if &*args.word(index) != b"LIMIT" || index + 1 == args.len() {
            return Err(Error::SYNTAX);
        }
        limit = args.count(index + 1, 0, Error::new("ERR LIMIT can't be negative"))?;
    }
    let operation = Operation::Intersection;
    let sources = Sources::read(cx.keys, args, 2..2 + keys, operation)?;
    let mut tally = Tally { count: 0, limit: if limit == 0 { usize::MAX } else { limit } };
    let in_slices = move |combination: &mut _, reply: &mut _| tally.advance(combination, reply);
    if !sources.defer_if_large(cx.reply, operation, in_slices)? {
        let mut combination = Combination::new(operation, sources.sets);
        while tally.advance(&mut combination, cx.reply) == Progress::More {}
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Tally {
    count: usize,
    limit: usize,
}

impl Tally {
    /// Counts for one slice, and replies if that was the last.
    fn advance(&mut self, members: &mut Combination<impl Operand>, reply: &mut Reply) -> Progress {
        if (0..STEPS_PER_SLICE)
            .all(|_| members.step(|_| self.count += 1) && self.count < self.limit)
        {
            return Progress::More;
        }
        reply.count(self.count.min(self.limit));
        Progress::Done
    }
}

//! The commands for unions, intersections and differences.

use store::set::Operation;

use super::algebra::{self, Aggregate, Source};
use super::gathered::Gathered;
use crate::command::prelude::*;

const UNION: &str = "O(N + M log M) for N members read and M in the result";
const INTERSECTION: &str =
    "O(N K + M log M) for K keys, N members in the smallest and M in the result";
const WEIGHTED: &str = "numkeys:integer key... [WEIGHTS weight:integer...] \
                        [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]";
const WEIGHTED_STORE: &str = "destination:key numkeys:integer key... [WEIGHTS weight:integer...] \
                              [AGGREGATE <SUM|MIN|MAX|COUNT>]";

pub fn commands() -> Vec<Command> {
    use Operation::{Difference, Intersection, Union};
    let sources = |index| KeySpec::at(index, RO | ACCESS).counted(1);
    let reader = |name, handler| Command::data(name, -3, READONLY, handler).keys(sources(1));
    let writer = |name, handler| {
        Command::data(name, -4, WRITE | DENYOOM, handler).key(1, OW | UPDATE).keys(sources(2))
    };
    vec![
        reader("zunion", |cx| combine(cx, Union, Output::Reply))
            .doc("6.2.0", UNION, "Reads the members that are in any of several keys.")
            .syntax(WEIGHTED),
        reader("zinter", |cx| combine(cx, Intersection, Output::Reply))
            .doc("6.2.0", INTERSECTION, "Reads the members that are in all of several keys.")
            .syntax(WEIGHTED),
        reader("zdiff", |cx| combine(cx, Difference, Output::Reply))
            .doc("6.2.0", UNION, "Reads the members of one key that the others lack.")
            .syntax("numkeys:integer key... [WITHSCORES]"),
        reader("zintercard", |cx| combine(cx, Intersection, Output::Count))
            .doc(
                "7.0.0",
                "O(N K) for K keys and N members in the smallest",
                "Counts the members that are in all of several keys.",
            )
            .syntax("numkeys:integer key... [LIMIT limit:integer]"),
        writer("zunionstore", |cx| combine(cx, Union, Output::Store))
            .doc("2.0.0", UNION, "Stores the members that are in any of several keys.")
            .syntax(WEIGHTED_STORE),
        writer("zinterstore", |cx| combine(cx, Intersection, Output::Store))
            .doc("2.0.0", INTERSECTION, "Stores the members that are in all of several keys.")
            .syntax(WEIGHTED_STORE),
        writer("zdiffstore", |cx| combine(cx, Difference, Output::Store))
            .doc("6.2.0", UNION, "Stores the members of one key that the others lack.")
            .syntax("destination:key numkeys:integer key..."),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Reply,
    Store,
    Count,
}

struct Options {
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl Options {
    /// Reads from `index` on, and gives the sources their weights.
    fn parse(
        args: Args<'_>,
        mut index: usize,
        sources: &mut [Source<'_>],
        operation: Operation,
        output: Output,
    ) -> Outcome<Self> {
        let mut options = Self { aggregate: Aggregate::Sum, with_scores: false, limit: usize::MAX };
        let is_weighted = operation != Operation::Difference && output != Output::Count;
        while index < args.len() {
            match (&*args.word(index), args.len() - index - 1) {
                (b"WEIGHTS", left) if is_weighted && left >= sources.len() => {
                    for source in &mut *sources {
                        index += 1;
                        source.weight = (args.double(index))
                            .map_err(|_| Error::new("ERR weight value is not a float"))?;
                    }
                }
                (b"AGGREGATE", 1..) if is_weighted => {
                    index += 1;
                    options.aggregate = match &*args.word(index) {
                        b"SUM" => Aggregate::Sum,
                        b"MIN" => Aggregate::Min,
                        b"MAX" => Aggregate::Max,
                        b"COUNT" => Aggregate::Count,
                        _ => return Err(Error::SYNTAX),
                    };
                }
                (b"WITHSCORES", _) if output == Output::Reply => options.with_scores = true,
                (b"LIMIT", 1..) if output == Output::Count => {
                    index += 1;
                    let limit = args.count(index, 0, Error::new("ERR LIMIT can't be negative"))?;
                    options.limit = if limit == 0 { usize::MAX } else { limit };
                }
                _ => return Err(Error::SYNTAX),
            }
            index += 1;
        }
        Ok(options)
    }
}

fn combine(cx: &mut Context<'_>, operation: Operation, output: Output) -> Outcome {
    let (args, name) = (cx.args, cx.args.command().name);
    let first = if output == Output::Store { 3 } else { 2 };
    let count = match args.integer(first - 1)? {
        ..1 => {
            return Err(format!("ERR at least 1 input key is needed for '{name}' command").into());
        }
        count if count as usize > args.len() - first => return Err(Error::SYNTAX),
        count => count as usize,
    };
    let entries = cx.keys.read_all(args.keys(first).take(count));
    let mut sources = entries.into_iter().map(Source::new).collect::<Result<Vec<_>, _>>()?;
    let options = Options::parse(args, first + count, &mut sources, operation, output)?;
    if output == Output::Count {
        cx.reply.count(algebra::count_common(&mut sources, options.limit, cx.leeway)?);
        return Ok(());
    }
    cx.leeway.allow(operation.work(sources.iter().map(Source::steps)))?;
    let result: Gathered = match operation {
        Operation::Union => algebra::union(&mut sources, options.aggregate),
        Operation::Intersection => algebra::intersection(&mut sources, options.aggregate),
        Operation::Difference => algebra::difference(&sources),
    };
    if output == Output::Store {
        return result.store(cx, args.key(1), super::change(name));
    }
    result.reply(cx.reply, options.with_scores);
    Ok(())
}

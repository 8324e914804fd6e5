//! The longest common subsequence of two strings.

use store::string::{self, Text};

use super::subsequence::Search;
use crate::command::prelude::*;

/// Redis' table has cells of this size, and must fit in `proto-max-bulk-len`. The same limit
/// bounds the time that a search takes here.
const REDIS_CELL_SIZE: u64 = 4;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("lcs", -3, READONLY, lcs)
            .keys(KeySpec::at(1, RO | ACCESS).through(1, 1))
            .doc(
                "7.0.0",
                "O(N*M/64) for strings of N and M bytes",
                "Finds the longest common subsequence of two strings.",
            )
            .syntax(
                "key1:key key2:key [LEN] [IDX] [MINMATCHLEN min-match-len:integer] [WITHMATCHLEN]",
            ),
    ]
}

#[derive(Default)]
struct Options {
    only_length: bool,
    positions: bool,
    shortest_run: usize,
    run_lengths: bool,
}

impl Options {
    fn parse(args: Args<'_>) -> Outcome<Self> {
        let (mut options, mut indexes) = (Self::default(), 3..args.len());
        while let Some(index) = indexes.next() {
            match &*args.word(index) {
                b"LEN" => options.only_length = true,
                b"IDX" => options.positions = true,
                b"WITHMATCHLEN" => options.run_lengths = true,
                b"MINMATCHLEN" => {
                    let length = args.integer(indexes.next().ok_or(Error::SYNTAX)?)?;
                    options.shortest_run = length.max(0) as usize;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.only_length && options.positions {
            return Err(Error::new(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(options)
    }
}

fn lcs(cx: &mut Context<'_>) -> Outcome {
    let entries = cx.keys.read_all(cx.args.keys(1).take(2));
    let text = |index: usize| {
        let text = entries[index].map_or(Ok(Text::EMPTY), string::read);
        text.or(Err(Error::new("ERR The specified keys must contain string values")))
    };
    let (first, second, options) = (text(0)?, text(1)?, Options::parse(cx.args)?);
    let cells = (first.len() as u64 + 1).saturating_mul(second.len() as u64 + 1);
    if cells > cx.config.proto_max_bulk_len / REDIS_CELL_SIZE {
        return Err(Error::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }

    let mut search = Search::new(first.contiguous().into(), second.contiguous().into());
    cx.reply.start(Reply::STEP_WEIGHT, move |reply: &mut Reply| {
        let progress = if options.only_length { search.measure() } else { search.trace() };
        if progress == Progress::Done {
            answer(reply, &search, &options);
        }
        progress
    });
    Ok(())
}

fn answer(reply: &mut Reply, search: &Search, options: &Options) {
    if options.only_length {
        return reply.count(search.length());
    }
    if !options.positions {
        reply.bulk_header(search.length());
        search.pieces().for_each(|piece| reply.raw(piece));
        return reply.bulk_end();
    }
    let runs = search.runs().iter().filter(|run| run.len >= options.shortest_run);
    reply.map(2);
    reply.bulk("matches");
    reply.array(runs.clone().count());
    for run in runs {
        reply.array(2 + usize::from(options.run_lengths));
        for start in run.starts {
            reply.array(2);
            reply.count(start);
            reply.count(start + run.len - 1);
        }
        if options.run_lengths {
            reply.count(run.len);
        }
    }
    reply.bulk("len");
    reply.count(search.length());
}

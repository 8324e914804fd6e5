//! Reading single members: by name, at random, and in a scan.

use fastrand::Rng;
use resp::DoubleText;
use store::sorted_set::{Frozen, Order, Scored, SortedSet};

use super::output::{Layout, score_or_null};
use super::read;
use crate::command::float::with_17_digits;
use crate::command::prelude::*;
use crate::commands::shared::random::{Draw, Pool};
use crate::commands::shared::scan::{self, ScanOptions};

pub fn commands() -> Vec<Command> {
    let by_name = |name, arity, handler| {
        Command::data(name, arity, READONLY | FAST, handler).key(1, RO | ACCESS).member(2)
    };
    let unordered = |name, arity, handler| {
        let command = Command::data(name, arity, READONLY, handler).key(1, RO | ACCESS);
        command.tips(&["nondeterministic_output"])
    };
    vec![
        Command::data("zcard", 2, READONLY | FAST, zcard)
            .key(1, RO)
            .doc("1.2.0", "O(1)", "Counts the members of a sorted set.")
            .syntax("key"),
        by_name("zscore", 3, zscore)
            .doc("1.2.0", "O(1)", "Reads a member's score.")
            .syntax("key member"),
        by_name("zmscore", -3, zmscore)
            .doc("6.2.0", "O(1) per member", "Reads the scores of several members.")
            .syntax("key member..."),
        by_name("zrank", -3, |cx| rank(cx, Order::Ascending))
            .doc("2.0.0", "O(log N)", "Counts the members that come before one.")
            .syntax("key member [WITHSCORE]"),
        by_name("zrevrank", -3, |cx| rank(cx, Order::Descending))
            .doc("2.0.0", "O(log N)", "Counts the members that come after one.")
            .syntax("key member [WITHSCORE]"),
        unordered("zrandmember", -2, zrandmember)
            .doc("6.2.0", "O(log N) per member returned", "Picks members at random.")
            .syntax("key [(count:integer [WITHSCORES])]"),
        unordered("zscan", -3, zscan)
            .doc("2.8.0", "O(1) per call", "Goes through members and scores, a few at each call.")
            .syntax("key cursor:integer [MATCH pattern:pattern] [COUNT count:integer]"),
    ]
}

fn zcard(cx: &mut Context<'_>) -> Outcome {
    cx.reply.count(read(cx.keys, cx.args.key(1))?.len());
    Ok(())
}

fn zscore(cx: &mut Context<'_>) -> Outcome {
    score_or_null(cx.reply, read(cx.keys, cx.args.key(1))?.score(cx.args.key(2)));
    Ok(())
}

fn zmscore(cx: &mut Context<'_>) -> Outcome {
    let set = read(cx.keys, cx.args.key(1))?;
    cx.reply.array(cx.args.len() - 2);
    set.scores(cx.args.keys(2), |score| score_or_null(cx.reply, score));
    Ok(())
}

fn rank(cx: &mut Context<'_>, order: Order) -> Outcome {
    let with_score = match cx.args.len() {
        3 => false,
        4 if *cx.args.word(3) == *b"WITHSCORE" => true,
        4 => return Err(Error::SYNTAX),
        _ => return Err(cx.args.arity_error()),
    };
    let set = read(cx.keys, cx.args.key(1))?;
    let found = set.rank(cx.args.key(2)).map(|(rank, score)| match order {
        Order::Ascending => (rank, score),
        Order::Descending => (set.len() - 1 - rank, score),
    });
    match (found, with_score) {
        (None, false) => cx.reply.null(),
        (None, true) => cx.reply.null_array(),
        (Some((rank, _)), false) => cx.reply.count(rank),
        (Some((rank, score)), true) => {
            cx.reply.array(2);
            cx.reply.count(rank);
            cx.reply.double(score);
        }
    }
    Ok(())
}

fn zrandmember(cx: &mut Context<'_>) -> Outcome {
    let draw = Draw::parse(cx.args, Some(b"WITHSCORES"))?;
    let set = read(cx.keys, cx.args.key(1))?;
    match (draw, set) {
        (None, _) if set.is_empty() => cx.reply.null(),
        (None, _) => cx.reply.bulk(set.at(cx.rng.usize(..set.len())).name),
        (Some(_), _) if set.is_empty() => cx.reply.array(0),
        (Some(draw), Value::Object(large)) => draw.reply_frozen(cx.reply, cx.rng, large.freeze()),
        (Some(draw), _) => draw.reply_packed(cx.reply, cx.rng, set.len(), set.iter(), write_pick),
    }
    Ok(())
}

fn write_pick(member: Scored<'_>, with_score: bool, reply: &mut Reply) {
    if with_score { Layout::Flat } else { Layout::Names }.write(reply, member);
}

impl Pool for Frozen {
    type Pick = usize;
    type Cursor = usize;

    fn size(&self) -> usize {
        self.members()
    }

    fn weight(&self) -> usize {
        self.footprint()
    }

    fn pick(&self, rng: &mut Rng) -> usize {
        rng.usize(..self.members())
    }

    fn walk(&self, rank: &mut usize) -> Option<usize> {
        (*rank < self.members()).then(|| std::mem::replace(rank, *rank + 1))
    }

    fn write(&self, rank: usize, with_score: bool, reply: &mut Reply) {
        write_pick(self.at(rank), with_score, reply);
    }
}

fn zscan(cx: &mut Context<'_>) -> Outcome {
    let cursor = scan::cursor(cx.args.at(2))?;
    let set = read(cx.keys, cx.args.key(1))?;
    // Redis reads the options only of a key that exists.
    let first_option = if set.is_empty() { cx.args.len() } else { 3 };
    let options = ScanOptions::parse(cx.args, first_option, Some(Kind::SortedSet))?;
    cx.leeway.allow(options.steps(set.len(), set.footprint()))?;
    scan::reply(cx.reply, |reply| {
        let mut items = 0;
        let cursor = set.scan(cursor, options.count, |member| {
            if options.matches(member.name) {
                reply.bulk(member.name);
                write_scanned_score(reply, set, member.score);
                items += 2;
            }
        });
        (cursor, items)
    });
    Ok(())
}

/// A string in either protocol. From the large form Redis gives 17 digits, needed or not.
fn write_scanned_score(reply: &mut Reply, set: SortedSet<'_>, score: f64) {
    let is_spelled_alike = score.is_infinite() || (score.abs() < 1e17 && score.fract() == 0.0);
    match set {
        Value::Object(_) if !is_spelled_alike => reply.bulk(with_17_digits(score)),
        _ => reply.bulk(DoubleText::new(score)),
    }
}

//! CLUSTER SLOT-STATS.

use std::cmp::Reverse;

use cluster::{Slot as HashSlot, SlotSet};
use store::Database;

use super::{REPORT, node, slot_at};
use crate::command::prelude::*;
use crate::command::{Job, Wait};
use crate::engine::{Keyspace, Origin};

/// Each metric, with the word of `cluster-slot-stats-enabled` that turns it on.
const METRICS: [(&str, Option<&str>); 5] = [
    ("key-count", None),
    ("memory-bytes", Some("mem")),
    ("cpu-usec", Some("cpu")),
    ("network-bytes-in", Some("net")),
    ("network-bytes-out", Some("net")),
];
const KEYS: usize = 0;
const MEMORY: usize = 1;
const KEYS_PER_STEP: usize = 256;
/// A transaction or script cannot wait for slices. Past this many keys, it gets estimates.
const MOST_WEIGHED_AT_ONCE: usize = 8192;

pub fn command() -> Command {
    Command::control("cluster|slot-stats", -4, REPORT, slot_stats)
        .tips(&["nondeterministic_output", "request_policy:all_shards"])
        .doc(
            "8.2.0",
            "O(N) in the slots, and in their keys for memory-bytes",
            "Reports the keys, memory, time and traffic of this shard's slots.",
        )
        .syntax(
            "<SLOTSRANGE (start-slot:integer end-slot:integer)|\
             ORDERBY (metric [LIMIT limit:integer] [<ASC|DESC>])>",
        )
}

struct Order {
    metric: usize,
    ascends: bool,
    limit: usize,
}

struct Survey {
    rows: Vec<(HashSlot, [u64; METRICS.len()])>,
    /// Positions in [`METRICS`].
    shown: Vec<usize>,
    order: Option<Order>,
    /// The rows whose memory is yet to be added up. No write pays for keeping such sums.
    unweighed: Vec<usize>,
    /// In the last of them.
    cursor: u64,
}

fn slot_stats(cx: &mut Control<'_>) -> Outcome {
    let (node, args, executor) = (node(cx)?, cx.args, &cx.engine.executor);
    let is_on = |&at: &usize| METRICS[at].1.is_none_or(|kind| executor.config.has_slot_stats(kind));
    let shown: Vec<_> = (0..METRICS.len()).filter(is_on).collect();
    let (slots, order) = match (&*args.word(2), args.len()) {
        (b"SLOTSRANGE", 5) => (range(args)?, None),
        (b"ORDERBY", _) => (SlotSet::all(), Some(order(args, &shown)?)),
        _ => return Err(args.subcommand_error()),
    };
    let (routing, database) = (node.bus.routing(), executor.keyspace.database());
    let row = |slot: HashSlot| {
        let (keys, usage) = (database.len_of_part(slot.index()) as u64, node.usage_of(slot));
        let micros = executor.clock.duration_of(usage.ticks).as_micros() as u64;
        (slot, [keys, 0, micros, usage.bytes_in, usage.bytes_out])
    };
    let own = slots.iter().filter(|&slot| routing.is_mine(slot) || routing.is_replicated(slot));
    let rows: Vec<_> = own.map(row).collect();
    let has_memory = |&row: &usize| shown.contains(&MEMORY) && rows[row].1[KEYS] > 0;
    let unweighed = (0..rows.len()).filter(has_memory).collect();

    let mut survey = Survey { rows, shown, order, unweighed, cursor: 0 };
    if cx.origin != Origin::Client {
        survey.estimate_memory(database);
    }
    if survey.step(&mut cx.engine.executor.keyspace, cx.reply) == Progress::More {
        cx.wait = Some(Box::new(Wait::Job(Box::new(survey))));
    }
    Ok(())
}

fn range(args: Args<'_>) -> Outcome<SlotSet> {
    match (slot_at(args, 3)?, slot_at(args, 4)?) {
        (first, last) if first <= last => Ok(SlotSet::range(first, last)),
        (first, last) => {
            Err(format!("ERR Start slot number {first} is greater than end slot number {last}")
                .into())
        }
    }
}

fn order(args: Args<'_>, shown: &[usize]) -> Outcome<Order> {
    const BAD_LIMIT: Error =
        Error::new("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).");
    let is_named = |&at: &usize| args.at(3).eq_ignore_ascii_case(METRICS[at].0.as_bytes());
    let metric = shown.iter().copied().find(is_named);
    let metric = metric.ok_or(Error::new("ERR Unrecognized sort metric for ORDERBY."))?;
    let (mut limit, mut ascends, mut index) = (None, None, 4);
    while index < args.len() {
        let is_repeated = match &*args.word(index) {
            b"LIMIT" if index + 1 < args.len() => {
                index += 1;
                let count = args.integer(index).ok().and_then(|it| usize::try_from(it).ok());
                let count = count.filter(|count| (1..=HashSlot::COUNT).contains(count));
                limit.replace(count.ok_or(BAD_LIMIT)?).is_some()
            }
            word @ (b"ASC" | b"DESC") => ascends.replace(word == b"ASC").is_some(),
            _ => return Err(Error::SYNTAX),
        };
        if is_repeated {
            return Err(Error::new("ERR Multiple filters of the same type are disallowed."));
        }
        index += 1;
    }
    Ok(Order { metric, ascends: ascends == Some(true), limit: limit.unwrap_or(HashSlot::COUNT) })
}

impl Survey {
    /// The smallest slots go first, so that the others get what they leave of their shares.
    fn estimate_memory(&mut self, database: &Database) {
        self.unweighed.sort_unstable_by_key(|&row| Reverse(self.rows[row].1[KEYS]));
        let mut allowance = MOST_WEIGHED_AT_ONCE;
        while let Some(row) = self.unweighed.pop() {
            let (slot, values) = &mut self.rows[row];
            let sample = (allowance / (self.unweighed.len() + 1)).clamp(1, values[KEYS] as usize);
            let mut bytes = 0;
            database.visit_part(slot.index(), sample, |entry| bytes += entry.footprint() as u64);
            values[MEMORY] = (u128::from(bytes) * u128::from(values[KEYS]) / sample as u128) as u64;
            allowance = allowance.saturating_sub(sample);
        }
    }
}

impl Job for Survey {
    fn step(&mut self, keys: &mut Keyspace, reply: &mut Reply) -> Progress {
        if let Some(&row) = self.unweighed.last() {
            let (slot, values) = &mut self.rows[row];
            let count = KEYS_PER_STEP.min(values[KEYS] as usize);
            let add = |entry: Entry<'_>| values[MEMORY] += entry.footprint() as u64;
            self.cursor = keys.database().scan_part(slot.index(), self.cursor, count, add);
            if self.cursor == 0 {
                self.unweighed.pop();
            }
            return Progress::More;
        }
        if let Some(Order { metric, ascends, limit }) = self.order {
            match ascends {
                true => self.rows.sort_by_key(|(_, values)| values[metric]),
                false => self.rows.sort_by_key(|(_, values)| Reverse(values[metric])),
            }
            self.rows.truncate(limit);
        }
        reply.array(self.rows.len());
        for (slot, values) in &self.rows {
            reply.array(2);
            reply.count(slot.index());
            reply.map(self.shown.len());
            for &metric in &self.shown {
                reply.bulk(METRICS[metric].0);
                reply.integer(values[metric] as i64);
            }
        }
        Progress::Done
    }
}

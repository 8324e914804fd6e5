//! The keys that take the most CPU time or traffic, found in bounded memory.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::time::Duration;

use ahash::HashMap;
use cluster::SlotSet;
use store::Key;

use crate::command::Args;
use crate::engine::{Ticks, slot_of};
use crate::process::{self, CpuTime};

/// Keys that survive a pruning. There are at most twice as many.
const KEPT: usize = 1024;
/// A longer name is reported by its beginning.
const LONGEST_NAME: usize = 1024;

struct Candidate {
    name: Box<[u8]>,
    weight: u64,
    /// The most that it can have had before it was last dropped.
    missed: u64,
}

/// Space-Saving, evicting in bulk. A key with a thousandth of all weight is never dropped, and a
/// reported weight is never too high.
#[derive(Default)]
pub struct Ranking {
    by_hash: HashMap<u64, Candidate>,
    heaviest_dropped: u64,
}

impl Ranking {
    fn add(&mut self, key: Key<'_>, weight: u64) {
        let candidate = self.by_hash.entry(key.hash).or_insert_with(|| Candidate {
            name: key.bytes[..key.bytes.len().min(LONGEST_NAME)].into(),
            weight: 0,
            missed: self.heaviest_dropped,
        });
        candidate.weight += weight;
        if self.by_hash.len() == 2 * KEPT {
            let mut bounds = Vec::from_iter(self.by_hash.values().map(|it| it.weight + it.missed));
            self.heaviest_dropped = *bounds.select_nth_unstable(KEPT - 1).1;
            self.by_hash.retain(|_, it| it.weight + it.missed > self.heaviest_dropped);
        }
    }

    pub fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut all = Vec::from_iter(self.by_hash.values().map(|it| (&*it.name, it.weight)));
        all.sort_unstable_by_key(|&(name, weight)| (Reverse(weight), name));
        all.truncate(count);
        all
    }
}

/// One run of HOTKEYS, from START on.
pub struct Survey {
    pub by_ticks: Option<Ranking>,
    pub by_bytes: Option<Ranking>,
    pub count: usize,
    pub sample_ratio: u32,
    pub limit: Option<Duration>,
    /// Empty for all.
    pub slots: SlotSet,
    /// Of all commands, of those in `slots`, and of those among them that were sampled.
    pub all: Cost,
    pub selected: Cost,
    pub sampled: Cost,
    /// The time that the ranking itself has taken.
    pub overhead: Ticks,
    pub start: Moment,
    pub end: Option<Moment>,
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub ticks: Ticks,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Moment {
    pub since_epoch: Duration,
    pub cpu: CpuTime,
}

impl Moment {
    pub fn at(since_epoch: Duration) -> Self {
        Self { since_epoch, cpu: process::cpu_times().process }
    }
}

impl Survey {
    pub fn new(now: Duration) -> Self {
        Self {
            by_ticks: None,
            by_bytes: None,
            count: 10,
            sample_ratio: 1,
            limit: None,
            slots: SlotSet::default(),
            all: Cost::default(),
            selected: Cost::default(),
            sampled: Cost::default(),
            overhead: 0,
            start: Moment::at(now),
            end: None,
        }
    }

    pub fn is_overdue(&self, now: Duration) -> bool {
        self.limit.is_some_and(|limit| now >= self.start.since_epoch + limit)
    }

    /// Shares a command's cost equally among its keys.
    pub fn add(&mut self, args: Args<'_>, ticks: Ticks, reply_bytes: usize) {
        let bytes = (wire_size(args) + reply_bytes) as u64;
        let charge =
            |cost: &mut Cost| *cost = Cost { ticks: cost.ticks + ticks, bytes: cost.bytes + bytes };
        let keys = LazyCell::new(|| args.command().find_keys(*args).unwrap_or_default());
        charge(&mut self.all);
        let is_in_slots = |&(index, _): &_| self.slots.contains(slot_of(args.key(index)));
        if !self.slots.is_empty() && !keys.first().is_some_and(is_in_slots) {
            return;
        }
        charge(&mut self.selected);
        if fastrand::u32(..self.sample_ratio) != 0 {
            return;
        }
        charge(&mut self.sampled);
        for &(index, _) in keys.iter() {
            let key = Key::new(args.at(index));
            self.by_ticks.iter_mut().for_each(|it| it.add(key, ticks / keys.len() as u64));
            self.by_bytes.iter_mut().for_each(|it| it.add(key, bytes / keys.len() as u64));
        }
    }
}

fn wire_size(args: Args<'_>) -> usize {
    let header = |number: usize| number.max(1).ilog10() as usize + 4;
    let lengths = (0..args.len()).map(|index| args.length_at(index));
    header(args.len()) + lengths.map(|length| header(length) + length + 2).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_turn_hot_late_are_found_among_many_cold_ones() {
        let (mut ranking, mut rng) = (Ranking::default(), fastrand::Rng::with_seed(1));
        let mut exact = [0; 3];
        for step in 0..100_000 {
            ranking.add(Key::new(&rng.u64(..).to_le_bytes()), 10);
            let hot = rng.usize(..600);
            if step > 50_000 && hot < exact.len() {
                ranking.add(Key::new(&[hot as u8]), 30);
                exact[hot] += 30;
            }
            assert!(ranking.by_hash.len() < 2 * KEPT);
        }
        for (name, weight) in ranking.top(exact.len()) {
            let [hot] = *name else { panic!("a cold key is on top") };
            let exact = exact[usize::from(hot)];
            assert!((exact * 9 / 10..=exact).contains(&weight), "{weight} for {exact}");
        }
    }
}

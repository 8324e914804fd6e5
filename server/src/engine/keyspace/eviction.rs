//! Chooses keys to evict a batch at a time, so that the cache misses of the samples overlap.

use std::cmp::Reverse;

use store::{Among, Candidate, Database, Entry, Key, Sample};

use super::{Change, Class, Keyspace};
use crate::config::{Config, MaxmemoryPolicy};
use crate::recency::{FIRST_COUNT, Order};

/// Victims that are chosen together, out of `maxmemory-samples` times as many keys.
const BATCH: usize = 16;

#[derive(Default)]
pub(super) struct Victims {
    /// `None` under `noeviction`.
    among: Option<Among>,
    samples_per_victim: usize,
    /// With their databases. The next is last.
    chosen: Vec<(usize, Candidate)>,
    /// With how soon each should go, and its database.
    samples: Vec<(u64, usize, Sample)>,
    name: Vec<u8>,
}

impl Keyspace {
    pub(in crate::engine) fn configure_eviction(&mut self, config: &Config) {
        use MaxmemoryPolicy::*;
        self.access.configure(config, self.now);
        self.set_marks_use(self.marks_use);
        self.victims.chosen.clear();
        self.victims.samples_per_victim = config.maxmemory_samples as usize;
        self.victims.among = match config.maxmemory_policy {
            NoEviction => None,
            AllkeysLru | AllkeysLrm | AllkeysLfu | AllkeysRandom => Some(Among::All),
            VolatileLru | VolatileLrm | VolatileLfu | VolatileRandom | VolatileTtl => {
                Some(Among::WithDeadline)
            }
        };
    }

    /// Whether the policy lets any key go.
    pub(in crate::engine) fn has_evictable_keys(&self) -> bool {
        self.victims.among.is_some_and(|among| self.databases.iter().any(|it| it.count(among) > 0))
    }

    #[inline]
    pub(in crate::engine) fn has_victims(&self) -> bool {
        !self.victims.chosen.is_empty()
    }

    /// Takes some microseconds. It may find none, if very few keys are evictable.
    pub(in crate::engine) fn choose_victims(&mut self) {
        let Self { databases, victims, rng, access, expiry_time, .. } = self;
        let Victims { among: Some(among), samples_per_victim, chosen, samples, .. } = victims
        else {
            return;
        };
        let population: usize = databases.iter().map(|database| database.count(*among)).sum();
        samples.clear();
        for (number, database) in databases.iter().enumerate() {
            // Rounded at random, so that the keys of a small database are as likely as any.
            if let keys @ 1.. = database.count(*among) {
                let share =
                    (keys * BATCH * *samples_per_victim + rng.usize(..population)) / population;
                database.sample(*among, share, rng, |sample| samples.push((0, number, sample)));
            }
        }
        let now = *expiry_time;
        match access.order {
            Order::LeastRecentlyUsed => {
                rank(samples, databases, now, |key| access.weighted_age(key.access()).into())
            }
            Order::LeastRecentlyModified => {
                rank(samples, databases, now, |key| access.idle_seconds(key.access()).into())
            }
            Order::LeastFrequentlyUsed => {
                rank(samples, databases, now, |key| (!access.frequency(key.access())).into())
            }
            Order::NearestDeadline => {
                rank(samples, databases, now, |key| !key.deadline().unwrap_or(u64::MAX))
            }
            Order::Random => rank(samples, databases, now, |_| rng.u32(..).into()),
        }
        // Of few keys, few are chosen ahead: a new key may deserve to go before them.
        let count = (samples.len() / *samples_per_victim).min(population / BATCH).max(1);
        if count < samples.len() {
            samples.select_nth_unstable_by_key(count, |&(rank, ..)| Reverse(rank));
            samples.truncate(count);
        }
        samples.sort_unstable_by_key(|&(rank, ..)| rank);
        if access.counts_uses() {
            // A key that has proved itself must lose against twice as many.
            let proved = samples.partition_point(|&(rank, ..)| rank < (!FIRST_COUNT).into());
            samples.drain(..proved.min(samples.len() / 2));
        }
        chosen.extend(samples.iter().map(|&(_, at, sample)| (at, databases[at].candidate(sample))));
    }

    /// Evicts the next victim in a step of its own, unless it has been used since it was chosen.
    pub(in crate::engine) fn evict_next(&mut self) {
        let Some((number, victim)) = self.victims.chosen.pop() else { return };
        let Some(found) = self.databases[number].find_candidate(&victim) else { return };
        self.selected = number;
        let mut name = std::mem::take(&mut self.victims.name);
        let entry = self.database().entry(found);
        name.extend_from_slice(entry.key());
        let key = Key { bytes: &name, hash: victim.hash };
        if self.is_expired(entry) {
            self.expire(key, found);
        } else {
            self.counts.evicted_keys += 1;
            self.effects.record(number, |effect| effect.bulks([b"DEL", key.bytes]));
            let _ = self.edit(key, Some(found), |slot| {
                slot.remove();
                Ok(Change::new(Class::Evicted, "evicted"))
            });
            // Whoever finds the key gone waits for the log, or a crash could bring back what a DEL
            // has reported absent. The client whose command happens to be next has seen nothing.
            let revealed = self.unlogged.revealed;
            self.unlogged.note_write(key.hash);
            if self.journal.is_empty() {
                self.unlogged.revealed = revealed;
            }
        }
        self.effects.end_step();
        name.clear();
        name.shrink_to(crate::mail::RETAINED_BYTES);
        self.victims.name = name;
    }
}

/// Under any policy, keys that have expired go first.
#[inline(always)]
fn rank(
    samples: &mut [(u64, usize, Sample)],
    databases: &[Database],
    now: u64,
    mut rank_of: impl FnMut(Entry<'_>) -> u64,
) {
    for (rank, number, sample) in samples {
        let key = databases[*number].sampled(*sample);
        *rank = if key.is_expired(now) { u64::MAX } else { rank_of(key) };
    }
}

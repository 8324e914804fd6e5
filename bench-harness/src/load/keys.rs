//! Chooses the keys and members that requests name.

use std::ops::Range;

use anyhow::Result;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::{Distribution, weighted::WeightedAliasIndex};

use crate::workload::template::{Digits, NUMBERS, Script, Variable, digits};

#[derive(Clone, Copy)]
pub enum Order {
    Uniform,
    /// The item of rank `r` is chosen in proportion to `1 / r^exponent`.
    Zipf {
        exponent: f64,
    },
    /// Every member of one key, then of the next, from the given item on.
    Sequential {
        first_item: u64,
    },
}

/// Draws the variables of one script.
pub struct Chooser {
    rng: SmallRng,
    keys: Range<u32>,
    members: Range<u32>,
    variables: Vec<Variable>,
    method: Method,
    last_unique: u32,
}

enum Method {
    Uniform,
    Zipf { keys: Box<Zipf>, members: Box<Zipf> },
    Sequential { next_item: u64 },
}

impl Chooser {
    pub fn new(script: &Script, order: Order, seed: u64) -> Result<Self> {
        let keys = 0..script.size.keys;
        let members = script.first_member..script.size.members;
        let method = match order {
            Order::Uniform => Method::Uniform,
            Order::Zipf { exponent } => Method::Zipf {
                keys: Box::new(Zipf::new(keys.clone(), exponent)?),
                members: Box::new(Zipf::new(members.clone(), exponent)?),
            },
            Order::Sequential { first_item } => Method::Sequential { next_item: first_item },
        };
        let variables = script.variables.clone();
        Ok(Self {
            rng: SmallRng::seed_from_u64(seed),
            keys,
            members,
            variables,
            method,
            last_unique: 0,
        })
    }

    /// Replaces `numbers` by the variables of that many requests, one request after another.
    pub fn draw(&mut self, requests: usize, numbers: &mut Vec<Digits>) {
        let stride = self.variables.len();
        numbers.resize(requests * stride, Digits::default());
        let rng = &mut self.rng;
        for (index, variable) in self.variables.iter().enumerate() {
            let column = numbers[index..].iter_mut().step_by(stride);
            let per_key = u64::from(self.members.end);
            match (variable, &self.method) {
                (Variable::Random, _) => fill(column, |_| uniform(rng, &(0..NUMBERS))),
                (Variable::Unique { .. }, _) => fill(column, |_| {
                    self.last_unique = (self.last_unique + 1) % NUMBERS;
                    self.last_unique
                }),
                (Variable::Key { .. }, Method::Uniform) => {
                    fill(column, |_| uniform(rng, &self.keys));
                }
                (Variable::Member { .. }, Method::Uniform) => {
                    fill(column, |_| uniform(rng, &self.members));
                }
                (Variable::Key { .. }, Method::Zipf { keys, .. }) => {
                    fill(column, |_| keys.sample(rng));
                }
                (Variable::Member { .. }, Method::Zipf { members, .. }) => {
                    fill(column, |_| members.sample(rng));
                }
                (Variable::Key { .. }, Method::Sequential { next_item }) => {
                    fill(column, |request| ((next_item + request) / per_key) as u32);
                }
                (Variable::Member { .. }, Method::Sequential { next_item }) => {
                    fill(column, |request| ((next_item + request) % per_key) as u32);
                }
            }
        }
        if let Method::Sequential { next_item } = &mut self.method {
            *next_item += requests as u64;
        }
    }
}

#[inline]
fn fill<'a>(column: impl Iterator<Item = &'a mut Digits>, mut number: impl FnMut(u64) -> u32) {
    for (slot, request) in column.zip(0..) {
        *slot = digits(number(request));
    }
}

/// Without a rejection loop: the bias of scaling 64 bits is below one part in 2^32.
#[inline]
fn uniform(rng: &mut SmallRng, range: &Range<u32>) -> u32 {
    let scaled = u128::from(rng.next_u64()) * u128::from(range.end - range.start);
    range.start + (scaled >> 64) as u32
}

/// A Zipf distribution that needs neither `powf` nor a cache miss for a sample.
///
/// Ranks are grouped in bands, and are equally likely within one. The first 512 ranks have a band
/// each; later bands are 1/256 of their rank wide, so that each rank's share is off by at most
/// 0.2% times the exponent.
struct Zipf {
    bands: Vec<Range<u32>>,
    band_index: WeightedAliasIndex<f64>,
    numbers: Range<u32>,
}

impl Zipf {
    fn new(numbers: Range<u32>, exponent: f64) -> Result<Self> {
        let count = numbers.end - numbers.start;
        let band_from = |start: u32| start..count.min(start + (start / 256).max(1));
        let bands: Vec<_> = std::iter::successors(Some(band_from(0)), |band| {
            (band.end < count).then(|| band_from(band.end))
        })
        .collect();
        let weight = |band: &Range<u32>| {
            let middle_rank = f64::from(band.start + band.end + 1) / 2.0;
            f64::from(band.end - band.start) * middle_rank.powf(-exponent)
        };
        let band_index = WeightedAliasIndex::new(bands.iter().map(weight).collect())?;
        Ok(Self { bands, band_index, numbers })
    }

    fn sample(&self, rng: &mut SmallRng) -> u32 {
        let band = &self.bands[self.band_index.sample(rng)];
        self.number_of(uniform(rng, band))
    }

    /// Scatters the ranks, or the hot keys would be neighbours in the server's memory.
    fn number_of(&self, rank: u32) -> u32 {
        // Larger than any count, so the mapping is one to one.
        const PRIME: u64 = 2_654_435_761;
        let count = u64::from(self.numbers.end - self.numbers.start);
        self.numbers.start + (u64::from(rank) * PRIME % count) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{Size, Workload};

    #[test]
    fn zipf_shares_follow_the_law_in_head_and_tail() {
        const KEYS: u32 = 20_000;
        const SAMPLES: u32 = 200_000;
        for exponent in [0.5, 0.99, 1.2] {
            let zipf = Zipf::new(0..KEYS, exponent).unwrap();
            let mut rng = SmallRng::seed_from_u64(1);
            let mut hits = vec![0; KEYS as usize];
            for _ in 0..SAMPLES {
                hits[zipf.sample(&mut rng) as usize] += 1;
            }
            let weight = |ranks: Range<u32>| -> f64 {
                ranks.map(|rank| f64::from(rank + 1).powf(-exponent)).sum()
            };
            for ranks in [0..1, 1..2, 2..100, 100..3000, 3000..KEYS] {
                let expected = f64::from(SAMPLES) * weight(ranks.clone()) / weight(0..KEYS);
                let seen: u32 = ranks.map(|rank| hits[zipf.number_of(rank) as usize]).sum();
                assert!(
                    (f64::from(seen) - expected).abs() < 4.0 * expected.sqrt(),
                    "exponent {exponent}: {seen} hits, expected {expected}"
                );
            }
        }
    }

    fn draw(workload: &str, size: Size, order: Order, requests: usize) -> Vec<Digits> {
        let script = Workload::named(workload).unwrap().script(size);
        let mut numbers = Vec::new();
        Chooser::new(&script, order, 1).unwrap().draw(requests, &mut numbers);
        numbers
    }

    #[test]
    fn random_orders_reach_every_key_and_no_other() {
        for order in [Order::Uniform, Order::Zipf { exponent: 0.99 }] {
            let mut keys = draw("get", Size::new(30, 1), order, 5000);
            keys.sort_unstable();
            keys.dedup();
            assert_eq!(keys, (0..30).map(digits).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_sequence_visits_each_member_of_each_key() {
        let numbers = draw("hget", Size::new(3, 2), Order::Sequential { first_item: 1 }, 3);
        assert_eq!(numbers, [0, 1, 1, 0, 1, 1].map(digits));
    }
}

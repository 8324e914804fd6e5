//! A histogram of a command's durations that costs a few instructions to add to.
//!
//! The bucket is the top of the duration as a float: its exponent, and five bits that keep a
//! reading within about 3%.

use std::time::Duration;

use crate::command::Command;
use crate::engine::{Clock, Executor, Ticks};

const FRACTION_BITS: u32 = 5;
const SHIFT: u32 = f32::MANTISSA_DIGITS - 1 - FRACTION_BITS;
const BUCKETS: usize = 64 << FRACTION_BITS;
/// The bits of 2.0, whose exponent wraps round to the first bucket, as that of zero does.
const FIRST: u32 = 128 << (SHIFT + FRACTION_BITS);
/// Where a duration of one tick wraps round to.
const ONE_TICK: usize = 63 << FRACTION_BITS;

#[derive(Clone)]
pub struct Histogram([u64; BUCKETS]);

impl Histogram {
    #[cold]
    pub fn starting_with(ticks: Ticks) -> Box<Self> {
        let mut this = Box::new(Self([0; BUCKETS]));
        this.record(ticks);
        this
    }

    #[inline(always)]
    pub fn record(&mut self, ticks: Ticks) {
        self.0[((ticks as i64 as f32).to_bits() >> SHIFT) as usize % BUCKETS] += 1;
    }

    /// Each bucket in use, shortest first: its longest duration, and the count up to there.
    fn cumulative(&self) -> Vec<(Ticks, u64)> {
        let longest =
            |bucket: u32| f32::from_bits(FIRST + ((bucket + 1) << SHIFT)).ceil() as Ticks - 1;
        let used = (0..).zip(&self.0[..ONE_TICK]).filter(|&(_, &count)| count > 0);
        let shortest = Some((1, self.0[ONE_TICK])).filter(|&(_, count)| count > 0);
        let buckets = shortest.into_iter().chain(used.map(|(at, &count)| (longest(at), count)));
        let mut total = 0;
        Vec::from_iter(buckets.map(|(ticks, count)| {
            total += count;
            (ticks, total)
        }))
    }
}

/// A histogram as it is reported.
pub struct Distribution(Vec<(Duration, u64)>);

impl Distribution {
    /// Nothing if the command has not run, or `latency-tracking` is off.
    pub fn of_command(command: &Command, executor: &Executor) -> Option<Self> {
        let histogram = executor.stats.commands[command.id].histogram.as_deref()?;
        Some(Self::of(histogram, &executor.clock))
    }

    fn of(histogram: &Histogram, clock: &Clock) -> Self {
        let buckets = histogram.cumulative().into_iter();
        Self(buckets.map(|(ticks, count)| (clock.duration_of(ticks), count)).collect())
    }

    pub fn count(&self) -> u64 {
        self.0.last().map_or(0, |&(_, count)| count)
    }

    pub fn percentile_micros(&self, percentile: f64) -> f64 {
        let rank = (percentile / 100.0 * self.count() as f64).round() as u64;
        let bucket = self.0.iter().find(|&&(_, count)| count >= rank);
        bucket.map_or(0.0, |(duration, _)| duration.as_secs_f64() * 1e6)
    }

    /// Redis' bounds in microseconds, which roughly double, each with the count up to it.
    pub fn by_doubling(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..40).map(|power| {
            let nanos: u64 = (1024 + 8) << power;
            let within = self.0.partition_point(|(time, _)| time.as_nanos() < nanos.into());
            ((nanos - 1) / 1000, self.0[..within].last().map_or(0, |&(_, count)| count))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_is_at_most_a_thirty_second_too_long() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = std::iter::repeat_with(|| rng.u64(..) >> rng.u32(2..64)).take(500);
        for ticks in (0..200).chain(random) {
            let [(read, 1)] = Histogram::starting_with(ticks).cumulative()[..] else { panic!() };
            assert!((ticks..=ticks + ticks / 31 + 2).contains(&read), "{ticks} read as {read}");
        }
    }

    #[test]
    fn percentiles_and_doublings_follow_the_counts() {
        let (clock, _) = Clock::manual(Default::default());
        let mut histogram = Histogram::starting_with(20_000_000);
        (0..99).for_each(|_| histogram.record(3_000));
        let distribution = Distribution::of(&histogram, &clock);
        let read = [0.0, 99.0, 99.9].map(|at| distribution.percentile_micros(at) as u64);
        assert_eq!(read, [3, 3, 20_447]);
        let doublings: Vec<_> = distribution.by_doubling().collect();
        assert_eq!(doublings[..3], [(1, 0), (2, 0), (4, 99)]);
        assert_eq!(doublings[14..16], [(16_908, 99), (33_816, 100)]);
    }
}

//! The improved estimator of Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog
//! sketches" (arXiv:1702.01284), whose names for the two series are kept.

use std::f64::consts::LN_2;

use super::{Histogram, RANK_BITS, REGISTERS, Registers};
use crate::vector::vectorized;

/// The registers hold few distinct values, so a vector pass for each beats one scalar pass.
pub fn histogram(registers: &Registers) -> Histogram {
    let (mut histogram, mut uncounted) = ([0; _], REGISTERS as u32);
    for (value, count) in (0..).zip(&mut histogram) {
        *count = count_equal(registers, value);
        uncounted -= *count;
        if uncounted == 0 {
            break;
        }
    }
    histogram
}

vectorized! {
    fn count_equal(registers: &Registers, value: u8) -> u32 {
        // So few rows that a byte can count each column.
        let mut columns = [0u8; 256];
        for row in registers.as_chunks::<256>().0 {
            for (count, &register) in columns.iter_mut().zip(row) {
                *count += u8::from(register == value);
            }
        }
        columns.iter().map(|&count| u32::from(count)).sum()
    }
}

pub fn cardinality(histogram: &Histogram) -> u64 {
    let size = REGISTERS as f64;
    let share = |value: usize| f64::from(histogram[value]) / size;
    let saturated = size * tau(1.0 - share(RANK_BITS + 1));
    let middle = histogram[1..=RANK_BITS].iter();
    let sum = middle.rfold(saturated, |sum, &count| (sum + f64::from(count)) / 2.0);
    let estimate = 0.5 / LN_2 * size * size / (sum + size * sigma(share(0)));
    // The cache has 63 bits, and forged registers can give infinity.
    estimate.round() as i64 as u64
}

/// x + Σ x^(2^k) · 2^(k-1), for k from 1.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    sum_series(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// (1 - x - Σ (1 - x^(2^-k))² · 2^-k) / 3, for k from 1.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = sum_series(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -((1.0 - root) * (1.0 - root) * weight)
    });
    sum / 3.0
}

/// Adds terms until one is too small to matter.
fn sum_series(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

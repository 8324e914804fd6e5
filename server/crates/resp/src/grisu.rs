//! The decimal digits of a double by Grisu2 (Loitsch, 2010), as Redis prints them.
//!
//! They always read back as the same double, but are not always the fewest or the nearest, so the
//! shortest-digits libraries differ from Redis; `dtoa` rounds the last digit another way.

pub const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
/// A scaled number has at most this many bits after its binary point.
const MOST_FRACTION_BITS: i32 = 60;

/// Every eighth power of ten, as a rounded 64-bit mantissa and a binary exponent.
static POWERS: [(u64, i32); 87] = {
    let mut powers = [(0, 0); 87];
    let mut index = 0;
    while index < powers.len() {
        powers[index] = power_of_ten(FIRST_POWER + index as i32 * POWER_STEP);
        index += 1;
    }
    powers
};

/// Works with 124 bits, so the errors of all its steps stay far below the 64 that it returns.
const fn power_of_ten(mut power: i32) -> (u64, i32) {
    let (mut mantissa, mut exponent) = (1u128 << 123, -123);
    while power != 0 {
        mantissa = if power > 0 { mantissa * 10 } else { (mantissa << 4) / 10 };
        let excess = 4 - mantissa.leading_zeros();
        mantissa >>= excess;
        exponent += excess as i32 - if power > 0 { 0 } else { 4 };
        power -= power.signum();
    }
    (((mantissa + (1 << 59)) >> 60) as u64, exponent + 60)
}

/// Digits, and the power of ten to multiply them by, for a finite number above zero.
pub fn decimal(value: f64) -> (u64, i32) {
    let fraction = value.to_bits() % (1 << FRACTION_BITS);
    let (mantissa, exponent) = match (value.to_bits() >> FRACTION_BITS) as i32 {
        0 => (fraction, -1074),
        biased => (fraction + (1 << FRACTION_BITS), biased - 1075),
    };
    // The value and the points halfway to its neighbours, with the upper one filling 64 bits.
    let shift = mantissa.leading_zeros();
    let (middle, half_step) = (mantissa << shift, 1 << (shift - 1));
    let below = if fraction == 0 { half_step / 2 } else { half_step };
    let exponent = exponent - shift as i32;

    let fraction_bits = |index: usize| -(exponent + POWERS[index].1 + 64);
    // A step of the table is 26.6 bits.
    let mut index = ((fraction_bits(0) - MOST_FRACTION_BITS) * 1000 / 26_576) as usize;
    while fraction_bits(index) > MOST_FRACTION_BITS {
        index += 1;
    }
    let scale =
        |bits: u64| ((u128::from(bits) * u128::from(POWERS[index].0) + (1 << 63)) >> 64) as u64;
    // Each product may be off by one, so the interval is narrowed by as much.
    let (low, high) = (scale(middle - below) + 1, scale(middle + half_step) - 1);
    let (digits, power) = shortest(low, scale(middle), high, fraction_bits(index) as u32);
    (digits, power - FIRST_POWER - index as i32 * POWER_STEP)
}

/// The decimal with the fewest digits between two fixed-point numbers, and nearest to `middle`.
#[inline]
fn shortest(low: u64, middle: u64, high: u64, fraction_bits: u32) -> (u64, i32) {
    // With this many decimals, one is certain to be in the interval.
    let decimals = ((1u64 << fraction_bits) >> (high - low).ilog2()).checked_ilog10();
    let decimals = decimals.map_or(0, |log| log + 1);
    let widen = |number: u64| u128::from(number) * u128::from(10u64.pow(decimals));
    let (width, target, high) = (widen(high - low), widen(high - middle), widen(high));

    // `short` is how far the digits fall short of `high`, and `unit` is one in their last place.
    let (mut unit, mut power) = (1u128 << fraction_bits, -(decimals as i32));
    let (mut digits, mut short) = ((high >> fraction_bits) as u64, high & (unit - 1));
    // The interval includes its lower end only if that is a whole number.
    let reach = width - u128::from(low.trailing_zeros() < fraction_bits);
    loop {
        let shorter = short + u128::from(digits % 10) * unit;
        if shorter > reach {
            break;
        }
        (digits, short, unit, power) = (digits / 10, shorter, unit * 10, power + 1);
    }
    while short + unit <= width && 2 * short + unit < 2 * target {
        (digits, short) = (digits - 1, short + unit);
    }
    (digits, power)
}

//! Floating-point arguments, read and printed as Redis does on x86-64.

use num_bigint::BigUint;
use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, Round, Status};

/// Redis refuses a longer number.
const TEXT_LIMIT: usize = 5 * 1024 - 1;
const PRINTED_DECIMALS: u32 = 17;

/// Refuses NaN, spaces, and numbers too large or too small to represent.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    match str::from_utf8(text).ok()?.parse::<f64>() {
        Ok(value) if value.is_normal() || text == b"0" => Some(value),
        _ => parse_exactly::<Double>(text).map(|value| f64::from_bits(value.to_bits() as u64)),
    }
}

/// C's `strtod` for any precision: decimal, hexadecimal or infinity, with nothing around it.
#[cold]
fn parse_exactly<F: Float>(text: &[u8]) -> Option<F> {
    let mut text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let negative = text.starts_with('-');
    let size = text.strip_prefix(['+', '-']).unwrap_or(&text);
    if matches!(size, "inf" | "infinity") {
        return Some(if negative { -F::INFINITY } else { F::INFINITY });
    } else if size.starts_with("0x") {
        text += if text.contains('p') { "" } else { "p0" };
    } else if size.starts_with(['n', '+', '-']) || size.parse::<f64>().is_err() {
        return None;
    }
    let parsed = F::from_str_r(&text, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
    (!parsed.status.contains(Status::OVERFLOW) && !vanished).then_some(parsed.value)
}

/// The 80-bit float in which INCRBYFLOAT and its kin add.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// The least and the greatest finite value.
    pub fn limits() -> [Self; 2] {
        [-X87DoubleExtended::largest(), X87DoubleExtended::largest()].map(Self)
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > TEXT_LIMIT {
            return None;
        }
        parse_short_decimal(text).or_else(|| parse_exactly(text)).map(Self)
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// `None` if the sum is infinite or not a number.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some(Self((self.0 + other.0).value)).filter(|sum| sum.is_finite())
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(Self(-other.0))
    }

    /// Saturates.
    pub fn thousandths_rounded_up(self) -> i128 {
        let thousandths = (self.0 * X87DoubleExtended::from_u128(1000).value).value;
        thousandths.to_i128_r(128, Round::TowardPositive, &mut false).value
    }

    /// A finite number with 17 decimals, less its trailing zeros.
    pub fn to_text(self) -> Vec<u8> {
        const BIAS: i32 = 16383 + 63;
        let bits = self.0.to_bits();
        let (mantissa, exponent) = (bits as u64, ((bits >> 64) as i32 & 0x7fff) - BIAS);
        let scaled = u128::from(mantissa) * 10u128.pow(PRINTED_DECIMALS);
        let digits = match exponent {
            0.. => (BigUint::from(scaled) << exponent).to_string(),
            _ => itoa::Buffer::new().format(shift_rounding(scaled, exponent.unsigned_abs())).into(),
        };
        let (whole, fraction) =
            digits.split_at(digits.len().saturating_sub(PRINTED_DECIMALS as usize));

        let mut text = Vec::with_capacity(digits.len() + 20);
        if self.0.is_negative() && digits != "0" {
            text.push(b'-');
        }
        text.extend(if whole.is_empty() { "0" } else { whole }.bytes());
        let significant = fraction.trim_end_matches('0');
        if !significant.is_empty() {
            text.push(b'.');
            text.extend(std::iter::repeat_n(b'0', PRINTED_DECIMALS as usize - fraction.len()));
            text.extend(significant.bytes());
        }
        text
    }
}

/// Rounds to the nearest, and a tie to the even one.
fn shift_rounding(value: u128, shift: u32) -> u128 {
    let Some(kept) = value.checked_shr(shift) else { return 0 };
    let (dropped, half) = (value - (kept << shift), 1 << (shift - 1));
    kept + u128::from(dropped > half || (dropped == half && kept % 2 == 1))
}

/// Up to 19 digits and their power of ten are both exact, so one division rounds correctly.
fn parse_short_decimal(text: &[u8]) -> Option<X87DoubleExtended> {
    let size = text.strip_prefix(b"-").unwrap_or(text);
    let point = size.iter().position(|&byte| byte == b'.').unwrap_or(size.len());
    let (whole, fraction) = (&size[..point], size.get(point + 1..).unwrap_or_default());
    if !(1..=19).contains(&(whole.len() + fraction.len())) {
        return None;
    }
    let digits = whole.iter().chain(fraction).try_fold(0, |digits: u128, byte| {
        byte.is_ascii_digit().then(|| digits * 10 + u128::from(byte - b'0'))
    })?;
    let exact = |number| X87DoubleExtended::from_u128(number).value;
    let value = (exact(digits) / exact(10u128.pow(fraction.len() as u32))).value;
    Some(if size.len() < text.len() { -value } else { value })
}

//! Floating-point arguments, read and printed as Redis does on x86-64.

use std::num::FpCategory;

use super::until_zero;
use num_bigint::BigUint;
use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Category, Float, FloatConvert, Round, Status, StatusAnd};

/// Redis refuses a longer number.
const TEXT_LIMIT: usize = 5 * 1024 - 1;
const PRINTED_DECIMALS: u32 = 17;
/// So many digits, and their power of ten, are exact in an 80-bit float.
const SHORT_DIGITS: usize = 19;

/// Refuses NaN, spaces, and most numbers that are too large or too small to represent.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    let Some(value) = parse_decimal(text) else { return parse_exactly(text).map(to_f64) };
    match value.classify() {
        FpCategory::Nan => None,
        FpCategory::Zero | FpCategory::Infinite if text != b"0" && is_out_of_range(text) => None,
        _ => Some(value),
    }
}

/// Whether Redis refuses a decimal that has rounded to zero or infinity. It notices only if there
/// are too many digits, or their power of ten is too far out, for its quick way of reading them.
#[cold]
fn is_out_of_range(text: &[u8]) -> bool {
    let mut parts = text.split(|byte| byte.eq_ignore_ascii_case(&b'e'));
    let mantissa = parts.next().unwrap_or_default();
    let exponent = parts.next().and_then(parse_decimal).unwrap_or(0.0);
    let decimals = mantissa.split(|&byte| byte == b'.').nth(1).map_or(0, <[u8]>::len);
    let digits = mantissa.iter().filter(|byte| byte.is_ascii_digit());
    match digits.skip_while(|&&digit| digit == b'0').count() {
        0 => false,
        1..=19 => !(-342.0..=308.0).contains(&(exponent - decimals as f64)),
        _ => true,
    }
}

/// C's `%.17g`, for a finite number.
pub fn with_17_digits(value: f64) -> String {
    let scientific = format!("{value:.16e}");
    let (mantissa, exponent) = scientific.split_once('e').expect("it has an exponent");
    let exponent: i32 = exponent.parse().expect("an integer");
    let trimmed = |text: &str| text.trim_end_matches('0').trim_end_matches('.').to_owned();
    match exponent {
        16 => mantissa.replace('.', ""),
        -4..16 => trimmed(&format!("{value:.*}", (16 - exponent) as usize)),
        _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}

/// The end of a range of scores, which Redis reads with fewer checks: it may start with spaces,
/// ends at a zero byte, is zero if empty, and rounds to zero or infinity if out of range.
#[inline]
pub fn parse_double_loosely(text: &[u8]) -> Option<f64> {
    parse_decimal(text).filter(|value| !value.is_nan()).or_else(|| {
        let text = Some(until_zero(text)).filter(|text| !text.is_empty());
        let Some(text) = text else { return Some(0.0) };
        let spaces = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
        parse_rounding(&text[spaces..]).map(|parsed| to_f64(parsed.value))
    })
}

#[inline]
fn parse_decimal(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok()
}

fn to_f64(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

fn parse_exactly<F: Float>(text: &[u8]) -> Option<F> {
    let parsed = parse_rounding::<F>(text)?;
    let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
    (!parsed.status.contains(Status::OVERFLOW) && !vanished).then_some(parsed.value)
}

/// C's `strtod` for any precision: decimal, hexadecimal or infinity, with nothing around it.
#[cold]
fn parse_rounding<F: Float>(text: &[u8]) -> Option<StatusAnd<F>> {
    let mut text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let negative = text.starts_with('-');
    let size = text.strip_prefix(['+', '-']).unwrap_or(&text);
    if matches!(size, "inf" | "infinity") {
        return Some(Status::OK.and(if negative { -F::INFINITY } else { F::INFINITY }));
    } else if size.starts_with("0x") {
        text += if text.contains('p') { "" } else { "p0" };
    } else if size.starts_with(['n', '+', '-']) || size.parse::<f64>().is_err() {
        return None;
    }
    F::from_str_r(&text, Round::NearestTiesToEven).ok()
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

    /// Whether `text` is a number that is long or has an exponent, for which [`LongDouble::parse`]
    /// may need arithmetic on big integers.
    pub fn is_slow_to_parse(text: &[u8]) -> bool {
        let is_long = text.iter().filter(|byte| byte.is_ascii_digit()).count() > SHORT_DIGITS;
        let has_exponent = text.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
        (is_long || has_exponent) && text.len() <= TEXT_LIMIT && parse_decimal(text).is_some()
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// `None` if the sum is infinite or not a number.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(Self(-other.0))
    }

    /// Saturates.
    pub fn thousandths_rounded_up(self) -> i128 {
        let thousandths = (self.0 * X87DoubleExtended::from_u128(1000).value).value;
        thousandths.to_i128_r(128, Round::TowardPositive, &mut false).value
    }

    /// Without its fraction; `None` outside the range of the result.
    pub fn truncated(self) -> Option<i64> {
        let whole = self.0.to_i128_r(64, Round::TowardZero, &mut false);
        (!whole.status.contains(Status::INVALID_OP)).then_some(whole.value as i64)
    }

    /// C's `%.17Lg`: 17 significant digits, with an exponent only for very large and small numbers.
    pub fn to_significant_text(self) -> String {
        const DIGITS: usize = 17;
        let sign = if self.0.is_negative() { "-" } else { "" };
        match self.0.category() {
            Category::NaN => return "nan".into(),
            Category::Infinity => return format!("{sign}inf"),
            Category::Zero => return format!("{sign}0"),
            Category::Normal => {}
        }
        // The exact value is `exact` × 10^`scale`.
        let (mantissa, exponent) = self.parts();
        let zeros = mantissa.trailing_zeros();
        let (mantissa, exponent) = (BigUint::from(mantissa >> zeros), exponent + zeros as i32);
        let (exact, scale) = match exponent {
            0.. => ((mantissa << exponent).to_string(), 0),
            _ => ((mantissa * BigUint::from(5u8).pow(-exponent as u32)).to_string(), exponent),
        };
        let (kept, dropped) = exact.split_at(exact.len().min(DIGITS));
        let kept: u64 = kept.parse().expect("17 digits");
        let order = dropped.trim_end_matches('0').cmp("5");
        let rounded = kept + u64::from(order.is_gt() || (order.is_eq() && kept % 2 == 1));
        let rounded = rounded.to_string();
        let power = (rounded.len() + dropped.len()) as i32 + scale - 1;

        let digits = rounded.trim_end_matches('0');
        let with_point = |at: usize| match digits.split_at_checked(at) {
            Some((whole, fraction)) if !fraction.is_empty() => format!("{sign}{whole}.{fraction}"),
            _ => format!("{sign}{digits:0<at$}"),
        };
        match power {
            -4..0 => format!("{sign}0.{}{digits}", "0".repeat((-power - 1) as usize)),
            0.. if (power as usize) < DIGITS => with_point(power as usize + 1),
            _ => format!("{}e{power:+03}", with_point(1)),
        }
    }

    /// The size of a finite number, as a mantissa and a power of two.
    fn parts(self) -> (u64, i32) {
        const BIAS: i32 = 16383 + 63;
        let bits = self.0.to_bits();
        (bits as u64, ((bits >> 64) as i32 & 0x7fff).max(1) - BIAS)
    }

    /// A finite number with 17 decimals, less its trailing zeros.
    pub fn to_text(self) -> Vec<u8> {
        let (mantissa, exponent) = self.parts();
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

impl From<i64> for LongDouble {
    fn from(number: i64) -> Self {
        Self(X87DoubleExtended::from_i128(number.into()).value)
    }
}

impl From<f64> for LongDouble {
    fn from(number: f64) -> Self {
        Self(Double::from_bits(number.to_bits().into()).convert(&mut false).value)
    }
}

impl std::ops::Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

/// Rounds to the nearest, and a tie to the even one.
fn shift_rounding(value: u128, shift: u32) -> u128 {
    let Some(kept) = value.checked_shr(shift) else { return 0 };
    let (dropped, half) = (value - (kept << shift), 1 << (shift - 1));
    kept + u128::from(dropped > half || (dropped == half && kept % 2 == 1))
}

/// The digits and their power of ten are both exact, so one division rounds correctly.
fn parse_short_decimal(text: &[u8]) -> Option<X87DoubleExtended> {
    let size = text.strip_prefix(b"-").unwrap_or(text);
    let point = size.iter().position(|&byte| byte == b'.').unwrap_or(size.len());
    let (whole, fraction) = (&size[..point], size.get(point + 1..).unwrap_or_default());
    if !(1..=SHORT_DIGITS).contains(&(whole.len() + fraction.len())) {
        return None;
    }
    let digits = whole.iter().chain(fraction).try_fold(0, |digits: u128, byte| {
        byte.is_ascii_digit().then(|| digits * 10 + u128::from(byte - b'0'))
    })?;
    let exact = |number| X87DoubleExtended::from_u128(number).value;
    let value = (exact(digits) / exact(10u128.pow(fraction.len() as u32))).value;
    Some(if size.len() < text.len() { -value } else { value })
}

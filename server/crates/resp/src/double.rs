//! Doubles in the spelling that Redis gives them.

use crate::grisu::{self, FRACTION_BITS};

/// Whole numbers up to this size print as integers.
const INTEGER_LIMIT: f64 = (i64::MAX / 2) as f64;
/// Numbers with up to this many decimals never get an exponent.
const DECIMALS: u32 = 6;
const SCALE: u64 = 10u64.pow(DECIMALS);

/// The text of a double, such as `1.5`, `3`, `2.5e-7` or `-inf`.
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    #[inline]
    pub fn new(value: f64) -> Self {
        let (mut text, size) = (Self { bytes: [0; 32], len: 0 }, value.abs());
        if value.is_sign_negative() && !value.is_nan() {
            text.push(b"-");
        }
        if size <= INTEGER_LIMIT && size as i64 as f64 == size {
            text.push_integer(size as i64 as u64);
        } else if let Some(millionths) = millionths(size) {
            text.push_millionths(millionths);
        } else {
            text.push_any(size);
        }
        text
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    #[inline]
    fn push_integer(&mut self, integer: u64) {
        self.push(itoa::Buffer::new().format(integer).as_bytes());
    }

    #[inline]
    fn push_millionths(&mut self, millionths: u64) {
        self.push_integer(millionths / SCALE);
        let point = self.len;
        self.push_integer(SCALE + millionths % SCALE);
        self.bytes[point] = b'.';
        while self.bytes[self.len - 1] == b'0' {
            self.len -= 1;
        }
    }

    fn push_any(&mut self, size: f64) {
        const ZEROS: &[u8] = b"0000000000000000000000000";
        if !size.is_finite() {
            return self.push(if size.is_nan() { b"nan" } else { b"inf" });
        }
        // The value is digits × 10^scale, and 0.digits × 10^point.
        let ((digits, scale), mut buffer) = (grisu::decimal(size), itoa::Buffer::new());
        let digits = buffer.format(digits).as_bytes();
        let point = scale + digits.len() as i32;
        let magnitude = (point - 1).abs();
        if scale >= 0 && magnitude < digits.len() as i32 + 7 {
            self.push(digits);
            self.push(&ZEROS[..scale as usize]);
        } else if scale < 0 && (-scale <= DECIMALS as i32 || magnitude < 4) {
            let (whole, fraction) = digits.split_at(point.max(0) as usize);
            self.push(if whole.is_empty() { b"0" } else { whole });
            self.push(b".");
            self.push(&ZEROS[..(-point).max(0) as usize]);
            self.push(fraction);
        } else {
            self.push(&digits[..1]);
            if digits.len() > 1 {
                self.push(b".");
                self.push(&digits[1..]);
            }
            self.push(if point > 0 { b"e+" } else { b"e-" });
            self.push_integer(magnitude as u64);
        }
    }
}

impl AsRef<[u8]> for DoubleText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

/// The number in millionths, if that is so clearly its decimal that Grisu2 would find it too:
/// well within half a unit in the last place, and with too few digits to have a rival there.
#[inline]
fn millionths(size: f64) -> Option<u64> {
    if !(1e-6..4e9).contains(&size) {
        return None;
    }
    let bits = size.to_bits();
    let mantissa = bits % (1 << FRACTION_BITS) + (1 << FRACTION_BITS);
    let shift = 1023 + u64::from(FRACTION_BITS) - (bits >> FRACTION_BITS);
    let scaled = u128::from(mantissa) * u128::from(SCALE);
    let nearest = (scaled + (1 << (shift - 1))) >> shift;
    (scaled.abs_diff(nearest << shift) < u128::from(SCALE * 49 / 100)).then_some(nearest as u64)
}

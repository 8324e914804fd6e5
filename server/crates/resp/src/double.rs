//! Doubles in the spelling that Redis gives them.

use std::io::Write;

/// Whole numbers up to this size print as integers.
const INTEGER_LIMIT: f64 = (i64::MAX / 2) as f64;

/// The text of a double, such as `1.5`, `3`, `2.5e-7` or `-inf`.
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    pub fn new(value: f64) -> Self {
        let mut text = Self { bytes: [0; 32], len: 0 };
        if value.is_nan() {
            text.push(b"nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push(b"-");
        }
        match value.abs() {
            f64::INFINITY => text.push(b"inf"),
            size if size <= INTEGER_LIMIT && size as u64 as f64 == size => {
                text.push(itoa::Buffer::new().format(size as u64).as_bytes());
            }
            size => text.push_fraction(size),
        }
        text
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// The digits come from Grisu2, as Redis' do: a shortest-digits printer differs in rare cases.
    fn push_fraction(&mut self, size: f64) {
        const ZEROS: &[u8] = b"0000000000000000000000000";
        let mut buffer = dtoa::Buffer::new();
        let printed = buffer.format_finite(size);
        let (mantissa, exponent) = printed.split_once('e').unwrap_or((printed, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut all = Self { bytes: [0; 32], len: 0 };
        all.push(whole.as_bytes());
        all.push(fraction.as_bytes());
        let leading = all.as_bytes().iter().take_while(|&&digit| digit == b'0').count();
        let trailing = all.as_bytes().iter().rev().take_while(|&&digit| digit == b'0').count();
        let digits = &all.as_bytes()[leading..all.len - trailing];

        // The value is 0.digits × 10^point, and digits × 10^scale.
        let point = exponent.parse::<i32>().unwrap_or(0) + whole.len() as i32 - leading as i32;
        let scale = point - digits.len() as i32;
        let magnitude = (point - 1).abs();
        if scale >= 0 && magnitude < digits.len() as i32 + 7 {
            self.push(digits);
            self.push(&ZEROS[..scale as usize]);
        } else if scale < 0 && (scale > -7 || magnitude < 4) {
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
            let mut rest = &mut self.bytes[self.len..];
            write!(rest, "e{:+}", point - 1).expect("an exponent fits");
            self.len = 32 - rest.len();
        }
    }
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

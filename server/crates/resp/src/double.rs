//! Doubles in the spelling that Redis gives them.
//!
//! Its digits come from Grisu2, which in rare cases gives others than a shortest-digits printer.

/// Whole numbers up to this size print as integers.
const INTEGER_LIMIT: f64 = (i64::MAX / 2) as f64;
/// Numbers with up to this many decimals never get an exponent.
const DECIMALS: u32 = 6;
const SCALE: u64 = 10u64.pow(DECIMALS);
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// The text of a double, such as `1.5`, `3`, `2.5e-7` or `-inf`.
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    const EMPTY: Self = Self { bytes: [0; 32], len: 0 };

    #[inline]
    pub fn new(value: f64) -> Self {
        let (mut text, size) = (Self::EMPTY, value.abs());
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
        let mut buffer = dtoa::Buffer::new();
        match size {
            _ if size.is_nan() => self.push(b"nan"),
            f64::INFINITY => self.push(b"inf"),
            // Here both leave the exponent out, however many digits there are.
            0.001..10_000.0 => self.push(buffer.format_finite(size).as_bytes()),
            _ => self.push_respelled(buffer.format_finite(size)),
        }
    }

    fn push_respelled(&mut self, printed: &str) {
        const ZEROS: &[u8] = b"0000000000000000000000000";
        let (mantissa, exponent) = split_at(printed, b'e');
        let (whole, fraction) = split_at(mantissa, b'.');
        let mut all = Self::EMPTY;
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

fn split_at(text: &str, mark: u8) -> (&str, &str) {
    text.bytes().position(|byte| byte == mark).map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

//! Integers in their one canonical spelling.

/// Accepts exactly the text that printing an `i64` gives: no plus sign, space or leading zero.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() > 19 {
        return None;
    }
    let size = digits.iter().try_fold(0u64, |size, byte| {
        byte.is_ascii_digit().then(|| size * 10 + u64::from(byte - b'0'))
    })?;
    if negative { 0i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
}

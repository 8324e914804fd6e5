//! Integers from text.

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

/// An index, a cursor or a part of an id. Redis refuses a plain negative integer, and reads the
/// rest as C's `strtoull` does: up to a zero byte, after any spaces, with a sign that wraps around.
#[inline]
pub fn parse_unsigned(text: &[u8]) -> Option<u64> {
    parse_integer(text).map_or_else(|| parse_unusual(text), |plain| plain.try_into().ok())
}

fn parse_unusual(text: &[u8]) -> Option<u64> {
    if let Some(end) = text.iter().position(|&byte| byte == 0) {
        return parse_unsigned(&text[..end]);
    }
    let text = str::from_utf8(text).ok()?.trim_start_matches(|c| matches!(c, ' ' | '\t'..='\r'));
    let number: i128 = text.parse().ok()?;
    (number.unsigned_abs() <= u64::MAX.into()).then_some(number as u64)
}

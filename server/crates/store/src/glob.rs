//! Redis' glob dialect: `*`, `?`, `[a-z]`, `[^a]` and `\` over bytes.
//!
//! No pattern is invalid: an open class runs to the end of the pattern, and a
//! final backslash stands for itself.

/// Whether `pattern` matches the whole of `text`.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// Like [`matches`], with ASCII letters equal in either case.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

/// Every token but `*` takes exactly one byte, so the leftmost place where the
/// tokens between two stars fit is never worse than a later one. Only the last
/// star is therefore ever retried, and the time is at most pattern × text.
fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    if text.is_empty() {
        // In Redis `KEYS *` lists the empty key, and `KEYS **` does not.
        return matches!(pattern, b"" | b"*");
    }
    // Most patterns begin with plain text.
    while let ([literal, pattern_after @ ..], [byte, text_after @ ..]) = (pattern, text)
        && literal == byte
        && !matches!(literal, b'*' | b'?' | b'[' | b'\\')
    {
        (pattern, text) = (pattern_after, text_after);
    }
    let mut last_star = None;
    while let [byte, text_after @ ..] = text {
        match pattern {
            [b'*'] => return true,
            [b'*', after @ ..] => {
                pattern = after;
                last_star = Some((after, text_after));
            }
            _ => match (match_token(pattern, *byte, fold), &mut last_star) {
                (Some(after), _) => (pattern, text) = (after, text_after),
                (None, Some((after_star, retry))) => {
                    (pattern, text) = (*after_star, *retry);
                    *retry = retry.get(1..).unwrap_or_default();
                }
                (None, None) => return false,
            },
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of `pattern`, if its first token accepts `byte`.
#[inline]
fn match_token(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (accepted, after) = match pattern {
        [] => return None,
        [b'?', after @ ..] => (true, after),
        [b'[', b'^', class @ ..] => {
            let (listed, after) = class_lists(class, byte, fold);
            (!listed, after)
        }
        [b'[', class @ ..] => class_lists(class, byte, fold),
        [b'\\', literal, after @ ..] | [literal, after @ ..] => {
            (fold(*literal) == fold(byte), after)
        }
    };
    accepted.then_some(after)
}

/// Whether the class lists `byte`, and what follows the class.
fn class_lists(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut listed = false;
    loop {
        let (found, after) = match class {
            [] => return (listed, class),
            [b']', after @ ..] => return (listed, after),
            [b'\\', literal, after @ ..] => (*literal == byte, after),
            [from, b'-', to, after @ ..] => {
                // Redis on x86 orders the bytes of a range as signed numbers.
                let (from, to) = (from.cast_signed(), to.cast_signed());
                let folded = |end: i8| fold(end.cast_unsigned()).cast_signed();
                let range = folded(from.min(to))..=folded(from.max(to));
                (range.contains(&fold(byte).cast_signed()), after)
            }
            [literal, after @ ..] => (fold(*literal) == fold(byte), after),
        };
        listed |= found;
        class = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn answers_as_redis_does() {
        let cases: &[(&[u8], &[u8], bool)] = &[
            (b"", b"", true),
            (b"", b"a", false),
            (b"*", b"", true),
            (b"**", b"", false),
            (b"user:*", b"user:", true),
            (b"user:*", b"use", false),
            (b"*:1", b"a:1:1", true),
            (b"a*b**", b"aab", true),
            (b"?", b"ab", false),
            (b"[c-a]", b"b", true),
            (b"[^a-c]", b"b", false),
            (b"[]", b"]", false),
            (b"[^]", b"x", true),
            (b"[ab", b"b", true),
            (b"[", b"[", false),
            (b"[a-]", b"_", true),
            (b"[a-", b"-", true),
            (br"[\]]", b"]", true),
            (br"\*", b"*", true),
            (br"\*", b"a", false),
            (br"a\", br"a\", true),
            (b"[a-\xff]", b"A", true),
            (b"[a-\xff]", b"b", false),
            (b"A", b"a", false),
        ];
        for &(pattern, text, expected) in cases {
            let shown = (pattern.escape_ascii(), text.escape_ascii());
            assert_eq!(matches(pattern, text), expected, "{} {}", shown.0, shown.1);
        }
    }

    #[test]
    fn can_ignore_case() {
        assert!(matches_ignoring_case(b"MAX[L-N]e*", b"maxmEmory"));
        assert!(!matches_ignoring_case(b"[^A]", b"a"));
    }

    #[test]
    fn many_stars_finish() {
        let pattern = [b"a*".repeat(5_000), b"b".to_vec()].concat();
        assert!(!matches(&pattern, &b"a".repeat(50_000)));
    }

    fn tries_every_split(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', after @ ..], _) => {
                (0..=text.len()).any(|skip| tries_every_split(after, &text[skip..]))
            }
            (_, [byte, rest @ ..]) => match_token(pattern, *byte, |b| b)
                .is_some_and(|after| tries_every_split(after, rest)),
            (_, []) => pattern.is_empty(),
        }
    }

    proptest! {
        #[test]
        fn retrying_one_star_is_enough(pattern in r"(a|b|\*|\?|\[ab\]|\\){0,7}", text in "[ab]{1,8}") {
            let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
            prop_assert_eq!(matches(pattern, text), tries_every_split(pattern, text));
        }
    }
}

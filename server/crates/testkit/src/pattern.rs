//! Matches a reply against its expected text.
//!
//! The reply drives the match and the text is never parsed alone, because an error inside an array
//! may hold commas and brackets.

use crate::Reply;
use crate::notation::{brackets, separator, take_string};

/// Whether `reply` is what `pattern` says, in the [notation](crate::notation) of transcripts.
///
/// Maps and sets match in any order. These patterns stand for a reply or for any part of one:
///
/// | Pattern | Matches |
/// |---|---|
/// | `(any)` | anything |
/// | `(any map)`, `(any integer)`, `(any string)`... | any reply of that [kind](Reply::kind) |
/// | `(90..100)` | an integer in that range, both ends included |
/// | `(unordered) [a, b]` | an array in any order |
/// | `(unordered pairs) [k, v, l, w]` | a flat array of pairs in any order |
///
/// A pattern that ends in `(...)` matches any reply whose text starts with the rest.
pub fn matches(pattern: &str, reply: &Reply) -> bool {
    match pattern.strip_suffix("(...)") {
        Some(start) => reply.to_string().starts_with(start),
        None => consume(pattern, reply) == Some(""),
    }
}

/// Matches `reply` at the start of `pattern`, and returns the rest of the pattern.
fn consume<'a>(pattern: &'a str, reply: &Reply) -> Option<&'a str> {
    if let Some((wildcard, rest)) = pattern.strip_prefix('(').and_then(|p| p.split_once(')')) {
        match wildcard {
            "any" => return Some(rest),
            "unordered" => return consume_aggregate(rest.trim_start(), reply, Some(1)),
            "unordered pairs" => return consume_aggregate(rest.trim_start(), reply, Some(2)),
            _ => {}
        }
        if let Some(kind) = wildcard.strip_prefix("any ") {
            return (kind == reply.kind()).then_some(rest);
        }
        if let (Some((low, high)), Some(number)) = (wildcard.split_once(".."), reply.integer()) {
            return (low.parse().ok()?..=high.parse().ok()?).contains(&number).then_some(rest);
        }
    }
    match reply {
        Reply::Bulk(bytes) => {
            take_string(pattern).and_then(|(expected, rest)| (expected == *bytes).then_some(rest))
        }
        Reply::Array(_) | Reply::Push(_) => consume_aggregate(pattern, reply, None),
        Reply::Set(_) => consume_aggregate(pattern, reply, Some(1)),
        Reply::Map(_) => consume_aggregate(pattern, reply, Some(2)),
        _ => {
            // Editors strip trailing spaces, and some of Redis' errors end in one.
            let text = reply.to_string();
            let rest = pattern.strip_prefix(&text).or((pattern == text.trim_end()).then_some(""))?;
            (rest.is_empty() || rest.starts_with([',', ']', '}', ' '])).then_some(rest)
        }
    }
}

/// `shuffled` is the size of the groups of elements that may come in any order.
fn consume_aggregate<'a>(
    pattern: &'a str,
    reply: &Reply,
    shuffled: Option<usize>,
) -> Option<&'a str> {
    let (open, close) = brackets(reply)?;
    let mut rest = pattern.strip_prefix(open)?;
    let mut groups: Vec<_> = reply.items().chunks(shuffled.unwrap_or(usize::MAX)).collect();
    let mut position = 0;
    while !groups.is_empty() {
        let (index, after) = groups.iter().enumerate().find_map(|(index, group)| {
            let after = group.iter().zip(position..).try_fold(rest, |rest, (item, position)| {
                consume(rest.strip_prefix(separator(reply, position))?, item)
            })?;
            Some((index, after))
        })?;
        position += groups.remove(index).len();
        rest = after;
    }
    rest.strip_prefix(close)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_accept_and_refuse() {
        let pairs = "*4\r\n+a\r\n:1\r\n+b\r\n:10\r\n";
        let cases = [
            ("[+a, :1, +b, :10]", pairs, true),
            ("[+b, :10, +a, :1]", pairs, false),
            ("[+a, :1, +b]", pairs, false),
            ("[+a, :1, +b, :10, :2]", pairs, false),
            ("[+a, :1, +b, :100]", pairs, false),
            ("(unordered) [:10, :1, +b, +a]", pairs, true),
            ("(unordered) [:1, :1, +b, +a]", pairs, false),
            ("(unordered pairs) [+b, :10, +a, :1]", pairs, true),
            ("(unordered pairs) [+b, :1, +a, :10]", pairs, false),
            ("[(any), (any integer), (any status), (5..10)]", pairs, true),
            ("[(any), (any string), (any), (any)]", pairs, false),
            ("[+a, :1, +b, (11..20)]", pairs, false),
            ("[+a, (...)", pairs, true),
            ("[+b, (...)", pairs, false),
            ("{+b => :2, +a => :1}", "%2\r\n+a\r\n:1\r\n+b\r\n:2\r\n", true),
            ("[-ERR a, b], :1]", "*2\r\n-ERR a, b]\r\n:1\r\n", true),
            ("-ERR with:", "-ERR with: \r\n", true),
            ("\"ab\"*3", "$3\r\naba\r\n", true),
            ("\"OK\"", "+OK\r\n", false),
            ("$-1", "*-1\r\n", false),
            ("[]", "~0\r\n", false),
        ];
        for (pattern, wire, expected) in cases {
            let reply = Reply::read(&mut wire.as_bytes()).unwrap();
            assert_eq!(matches(pattern, &reply), expected, "{pattern} against {reply}");
        }
    }
}

//! How transcripts write commands and replies.
//!
//! Arguments are separated by spaces. `"..."` is one argument, with the escapes `\"`, `\\` and
//! `\xNN`; `"abc"*5000` is `abc` repeated to a length of 5,000 bytes. Replies show their wire type:
//!
//! ```text
//! +OK status    -ERR error    :1 integer    "abc" string    [a, b] array
//! $-1 null string             *-1 null array
//! RESP3:  _ null   ,1.5 double   #t boolean   (12 big number   ="txt:abc" verbatim
//!         {k => v} map   ~[a, b] set   >[a, b] push
//! ```

use std::fmt::{self, Display, Formatter, Write};

use crate::Reply;

/// Strings up to this length are always written out.
const LONGEST_SPELLED_OUT: usize = 40;
const LONGEST_REPEATED_UNIT: usize = 16;

/// Splits a command line into its arguments.
pub fn parse_command(line: &str) -> Result<Vec<Vec<u8>>, String> {
    let mut arguments = Vec::new();
    let mut rest = line.trim();
    while !rest.is_empty() {
        let (argument, after) = if rest.starts_with('"') {
            take_string(rest)
                .filter(|(_, after)| after.is_empty() || after.starts_with(' '))
                .ok_or_else(|| format!("bad quoted argument at {rest}"))?
        } else {
            let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
            (word.as_bytes().to_vec(), after)
        };
        arguments.push(argument);
        rest = after.trim_start();
    }
    Ok(arguments)
}

/// The inverse of [`parse_command`].
pub fn format_command(arguments: &[impl AsRef<[u8]>]) -> String {
    let word = |argument: &[u8]| {
        let plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
        if (1..=LONGEST_SPELLED_OUT).contains(&argument.len()) && argument.iter().all(plain) {
            String::from_utf8_lossy(argument).into_owned()
        } else {
            Quoted(argument).to_string()
        }
    };
    let words: Vec<_> = arguments.iter().map(|argument| word(argument.as_ref())).collect();
    words.join(" ")
}

/// Reads a quoted string from the start of `text`, and returns it with the text that follows.
pub fn take_string(text: &str) -> Option<(Vec<u8>, &str)> {
    let mut bytes = Vec::new();
    let mut rest = text.strip_prefix('"')?;
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
        bytes.extend(plain.bytes());
        let (byte, width) = match special.as_bytes() {
            [b'"', ..] => {
                rest = &special[1..];
                break;
            }
            [_, b'x', ..] => (u8::from_str_radix(special.get(2..4)?, 16).ok()?, 4),
            [_, byte @ (b'"' | b'\\'), ..] => (*byte, 2),
            _ => return None,
        };
        bytes.push(byte);
        rest = &special[width..];
    }
    let Some(count) = rest.strip_prefix('*') else {
        return Some((bytes, rest));
    };
    let after = count.trim_start_matches(|c: char| c.is_ascii_digit());
    let length = count[..count.len() - after.len()].parse().ok()?;
    Some((bytes.into_iter().cycle().take(length).collect(), after))
}

struct Quoted<'a>(&'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bytes = self.0;
        if bytes.len() > LONGEST_SPELLED_OUT {
            let repeats = |&unit: &usize| bytes[unit..] == bytes[..bytes.len() - unit];
            if let Some(unit) = (1..=LONGEST_REPEATED_UNIT).find(repeats) {
                return write!(f, "{}*{}", Quoted(&bytes[..unit]), bytes.len());
            }
        }
        f.write_char('"')?;
        escape(f, bytes, b"\"\\")?;
        f.write_char('"')
    }
}

fn escape(f: &mut Formatter<'_>, bytes: &[u8], special: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|&byte| match byte {
        _ if special.contains(&byte) => write!(f, "\\{}", char::from(byte)),
        b' '..=b'~' => f.write_char(byte.into()),
        _ => write!(f, "\\x{byte:02x}"),
    })
}

/// The opening and closing marks of an aggregate.
pub(crate) fn brackets(reply: &Reply) -> Option<(&'static str, &'static str)> {
    match reply {
        Reply::Array(_) => Some(("[", "]")),
        Reply::Set(_) => Some(("~[", "]")),
        Reply::Push(_) => Some((">[", "]")),
        Reply::Map(_) => Some(("{", "}")),
        _ => None,
    }
}

/// What precedes the element at `index` of an aggregate.
pub(crate) fn separator(aggregate: &Reply, index: usize) -> &'static str {
    match aggregate {
        _ if index == 0 => "",
        Reply::Map(_) if index % 2 == 1 => " => ",
        _ => ", ",
    }
}

impl Display for Reply {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simple(bytes) => f.write_char('+').and_then(|()| escape(f, bytes, b"")),
            Self::Error(bytes) => f.write_char('-').and_then(|()| escape(f, bytes, b"")),
            Self::Integer(number) => write!(f, ":{number}"),
            Self::Bulk(bytes) => Quoted(bytes).fmt(f),
            Self::NullBulk => f.write_str("$-1"),
            Self::NullArray => f.write_str("*-1"),
            Self::Null => f.write_str("_"),
            Self::Boolean(value) => f.write_str(if *value { "#t" } else { "#f" }),
            Self::Double(text) => write!(f, ",{text}"),
            Self::BigNumber(text) => write!(f, "({text}"),
            Self::Verbatim(bytes) => write!(f, "={}", Quoted(bytes)),
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => {
                let (open, close) = brackets(self).unwrap_or_default();
                f.write_str(open)?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", separator(self, index))?;
                }
                f.write_str(close)
            }
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Cuts a long line down for a failure message.
pub fn abridge(text: impl Display) -> String {
    const LONGEST: usize = 2000;
    let text = text.to_string();
    if text.len() <= LONGEST {
        return text;
    }
    format!("{}(...)", &text[..text.floor_char_boundary(LONGEST)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_survive_a_round_trip() {
        let line = r#"SET "" "a \"b\" \\ \xff" k* "abc"*50"#;
        let arguments = parse_command(line).unwrap();
        assert_eq!(arguments[2], b"a \"b\" \\ \xff");
        assert_eq!(arguments[4], b"abc".repeat(17)[..50]);
        assert_eq!(format_command(&arguments), line);
    }

    #[test]
    fn bad_quoting_is_refused() {
        for line in [r#"GET "a"#, r#"GET "a"b"#, r#"GET "\q""#, r#"GET "\x1""#, r#"GET "a"*"#] {
            assert!(parse_command(line).is_err(), "{line}");
        }
    }
}

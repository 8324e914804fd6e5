//! Replies as they are on the wire. The decoder shares no code with the server under test.

use std::io::{self, BufRead, Read};

/// One RESP2 or RESP3 value. `Display` writes it in the [notation](crate::notation) of transcripts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Simple(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    Array(Vec<Reply>),
    NullBulk,
    NullArray,
    Null,
    Boolean(bool),
    /// Kept as text, because its spelling is part of the protocol.
    Double(String),
    BigNumber(String),
    /// Includes the format prefix, such as `txt:`.
    Verbatim(Vec<u8>),
    /// Keys and values in turn.
    Map(Vec<Reply>),
    Set(Vec<Reply>),
    Push(Vec<Reply>),
}

impl Reply {
    /// Reads exactly one reply.
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let malformed = || {
            let message = format!("malformed reply \"{}\"", line.escape_ascii());
            io::Error::new(io::ErrorKind::InvalidData, message)
        };
        let [kind, body @ .., b'\r', b'\n'] = line.as_slice() else {
            return Err(malformed());
        };
        let text = || str::from_utf8(body).map_err(|_| malformed());
        let length = || text()?.parse::<usize>().map_err(|_| malformed());
        let blob = |input: &mut dyn BufRead| {
            let length = length()?;
            let mut bytes = Vec::new();
            input.take(length as u64 + 2).read_to_end(&mut bytes)?;
            match bytes.get(length..) {
                Some(b"\r\n") => bytes.truncate(length),
                Some([_, _]) => return Err(malformed()),
                _ => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
            Ok(bytes)
        };
        Ok(match (kind, body) {
            (b'+', _) => Self::Simple(body.to_vec()),
            (b'-', _) => Self::Error(body.to_vec()),
            (b':', _) => Self::Integer(text()?.parse().map_err(|_| malformed())?),
            (b'$', b"-1") => Self::NullBulk,
            (b'*', b"-1") => Self::NullArray,
            (b'_', b"") => Self::Null,
            (b'#', b"t" | b"f") => Self::Boolean(body == b"t"),
            (b',', _) => Self::Double(text()?.to_owned()),
            (b'(', _) => Self::BigNumber(text()?.to_owned()),
            (b'$', _) => Self::Bulk(blob(input)?),
            (b'=', _) => Self::Verbatim(blob(input)?),
            (b'*', _) => Self::Array(Self::read_many(input, length()?)?),
            (b'~', _) => Self::Set(Self::read_many(input, length()?)?),
            (b'>', _) => Self::Push(Self::read_many(input, length()?)?),
            (b'%', _) => Self::Map(Self::read_many(input, length()? * 2)?),
            _ => return Err(malformed()),
        })
    }

    fn read_many(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Self>> {
        (0..count).map(|_| Self::read(input)).collect()
    }

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    /// The content of a string-like reply; empty for any other.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Simple(bytes) | Self::Error(bytes) | Self::Bulk(bytes) => bytes,
            Self::Verbatim(bytes) => bytes.get("txt:".len()..).unwrap_or_default(),
            Self::Double(text) | Self::BigNumber(text) => text.as_bytes(),
            _ => &[],
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    /// The elements of an aggregate; empty for any other reply.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => items,
            _ => &[],
        }
    }

    pub fn items_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => items,
            _ => &mut [],
        }
    }

    /// The value under `name` in a map, or in the flat array that stands for one in RESP2.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let mut pairs = self.items().chunks_exact(2);
        pairs.find(|pair| pair[0].bytes() == name.as_bytes()).map(|pair| &pair[1])
    }

    /// The name of the wire type, as in the pattern `(any map)`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Simple(_) => "status",
            Self::Error(_) => "error",
            Self::Integer(_) => "integer",
            Self::Bulk(_) => "string",
            Self::Array(_) => "array",
            Self::NullBulk => "null string",
            Self::NullArray => "null array",
            Self::Null => "null",
            Self::Boolean(_) => "boolean",
            Self::Double(_) => "double",
            Self::BigNumber(_) => "big number",
            Self::Verbatim(_) => "verbatim",
            Self::Map(_) => "map",
            Self::Set(_) => "set",
            Self::Push(_) => "push",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wire_type_keeps_its_identity() {
        let wire =
            b"*12\r\n+OK\r\n-ERR no\r\n:-1\r\n$2\r\n\r\n\r\n$-1\r\n*-1\r\n_\r\n#t\r\n,1.5\r\n\
                     =5\r\ntxt:a\r\n%1\r\n+k\r\n~1\r\n(12\r\n>0\r\n";
        assert_eq!(
            Reply::read(&mut &wire[..]).unwrap().to_string(),
            r#"[+OK, -ERR no, :-1, "\x0d\x0a", $-1, *-1, _, #t, ,1.5, ="txt:a", {+k => ~[(12]}, >[]]"#
        );
    }

    #[test]
    fn broken_replies_are_errors() {
        for wire in ["+OK\n", "$3\r\nab", "$1\r\nabc\r\n", "*2\r\n:1\r\n", ":x\r\n", "?\r\n"] {
            assert!(Reply::read(&mut wire.as_bytes()).is_err(), "{wire:?}");
        }
    }
}

//! Entry ids as text.

use resp::Arguments;
use store::number::parse_unsigned;
use store::stream::{Id, Span};

use crate::command::prelude::*;

const INVALID: Error = Error::new("ERR Invalid stream ID specified as stream command argument");
const LONGEST_ACCEPTED: usize = 127;

pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl IdText {
    #[inline]
    pub fn new(id: Id) -> Self {
        let (mut text, mut digits) = (Self { bytes: [b'-'; 41], len: 0 }, itoa::Buffer::new());
        text.push(digits.format(id.millis));
        text.len += 1;
        match id.sequence {
            0..10 => (text.bytes[text.len], text.len) = (b'0' + id.sequence as u8, text.len + 1),
            sequence => text.push(digits.format(sequence)),
        }
        text
    }

    #[inline]
    fn push(&mut self, digits: &str) {
        self.bytes[self.len..][..digits.len()].copy_from_slice(digits.as_bytes());
        self.len += digits.len();
    }
}

impl AsRef<[u8]> for IdText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The id that XADD is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    Any,
    InMillisecond(u64),
    Exactly(Id),
}

pub fn parse_new(text: &[u8]) -> Outcome<NewId> {
    match text {
        b"*" => Ok(NewId::Any),
        [millis @ .., b'-', b'*'] if !millis.contains(&b'-') => {
            parse(millis).map(|id| NewId::InMillisecond(id.millis))
        }
        _ => parse(text).map(NewId::Exactly),
    }
}

#[inline]
pub fn parse(text: &[u8]) -> Outcome<Id> {
    parse_with(text, 0)
}

/// Checks every id before it yields the first.
#[inline]
pub fn parse_all(texts: Arguments<'_>) -> Outcome<impl Iterator<Item = Id>> {
    let first = texts.get(0).map(parse).transpose()?;
    texts.iter().skip(1).try_for_each(|text| parse(text).map(drop))?;
    Ok(first.into_iter().chain(texts.iter().skip(1).flat_map(parse)))
}

/// Also accepts `-` and `+`.
#[inline]
pub fn parse_bound(text: &[u8], default_sequence: u64) -> Outcome<Id> {
    match text {
        b"-" => Ok(Id::MIN),
        b"+" => Ok(Id::MAX),
        _ => parse_with(text, default_sequence),
    }
}

#[inline]
pub fn parse_start(text: &[u8]) -> Outcome<Id> {
    let Some(text) = text.strip_prefix(b"(") else { return parse_bound(text, 0) };
    parse(text)?.next().ok_or(Error::new("ERR invalid start ID for the interval"))
}

#[inline]
pub fn parse_span(start: &[u8], end: &[u8], reverse: bool) -> Outcome<Span> {
    let first = parse_start(start)?;
    let last = match end.strip_prefix(b"(") {
        None => parse_bound(end, u64::MAX)?,
        Some(end) => (parse_with(end, u64::MAX)?.previous())
            .ok_or(Error::new("ERR invalid end ID for the interval"))?,
    };
    Ok(Span { first, last, reverse })
}

#[inline]
fn parse_with(text: &[u8], default_sequence: u64) -> Outcome<Id> {
    let parts = match text.iter().position(|&byte| matches!(byte, b'-' | 0)) {
        _ if text.len() > LONGEST_ACCEPTED => None,
        Some(dash) if text[dash] == b'-' => {
            parse_unsigned(&text[..dash]).zip(parse_unsigned(&text[dash + 1..]))
        }
        _ => parse_unsigned(text).zip(Some(default_sequence)),
    };
    parts.map(|(millis, sequence)| Id::new(millis, sequence)).ok_or(INVALID)
}

//! Comparing a string with a value or a digest before acting on it.

use store::string::{self, Text};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("digest", 2, READONLY | FAST, digest)
            .key(1, RO | ACCESS)
            .doc(
                "8.4.0",
                "O(N) in the string's length",
                "Gives a string's XXH3 hash in hexadecimal.",
            )
            .syntax("key"),
        Command::data("delex", -2, WRITE | FAST, delex)
            .key(1, RW | DELETE | VARIABLE_FLAGS)
            .key_finder(|request| {
                let compares =
                    request.get(2).and_then(|word| Comparison::from_word(&Word::new(word)));
                vec![(1, if compares.is_some() { RW | DELETE } else { RM | DELETE })]
            })
            .doc(
                "8.4.0",
                "O(N) in the string's length",
                "Removes a key if its value passes a test.",
            )
            .syntax(
                "key [<IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest:integer\
                 |IFDNE ifdne-digest:integer>]",
            ),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    by_digest: bool,
    wants_equal: bool,
}

impl Comparison {
    pub fn from_word(word: &[u8]) -> Option<Self> {
        let (by_digest, wants_equal) = match word {
            b"IFEQ" => (false, true),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self { by_digest, wants_equal })
    }

    pub fn holds(self, text: Text<'_>, other: &[u8]) -> Outcome<bool> {
        let equal = match (self.by_digest, other.len()) {
            (false, _) => text.equals(other),
            (true, 16) => other.eq_ignore_ascii_case(digest_of(text).as_bytes()),
            (true, _) => return Err(Error::new("ERR must be exactly 16 hexadecimal characters")),
        };
        Ok(equal == self.wants_equal)
    }

    pub fn holds_for_absent(self) -> bool {
        !self.wants_equal
    }
}

fn digest_of(text: Text<'_>) -> String {
    let hash = match text {
        Value::Packed(bytes) => xxh3_64(bytes),
        Value::Object(rope) => {
            let mut hasher = Xxh3Default::new();
            rope.chunks().iter().for_each(|chunk| hasher.update(chunk));
            hasher.digest()
        }
    };
    format!("{hash:016x}")
}

fn digest(cx: &mut Context<'_>) -> Outcome {
    let text = cx.keys.read(cx.args.key(1)).map(string::read).transpose()?;
    cx.leeway.allow(text.map_or(0, |text| text.len() / Leeway::BYTES_PER_STEP))?;
    cx.reply.bulk_or_null(text.map(digest_of));
    Ok(())
}

fn delex(cx: &mut Context<'_>) -> Outcome {
    let (args, key) = (cx.args, cx.args.key(1));
    let removes = match (args.len(), cx.keys.peek(key)) {
        (3 | 5.., _) => return Err(args.arity_error()),
        (_, None) => false,
        (2, Some(_)) => true,
        (_, Some(entry)) => {
            let text = string::read(entry).map_err(|_| {
                Error::new("ERR Key should be of string type if conditions are specified")
            })?;
            let comparison = Comparison::from_word(&args.word(2))
                .ok_or(Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"))?;
            cx.leeway.allow(text.len() / Leeway::BYTES_PER_STEP)?;
            comparison.holds(text, args.at(3))?
        }
    };
    if removes {
        cx.keys.remove(key);
        cx.effects.instead(|effect| effect.bulks([b"DEL", key.bytes]));
    }
    cx.reply.flag(removes);
    Ok(())
}

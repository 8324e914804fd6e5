//! The arguments and the reply that SCAN shares with the scans of collections.

use store::glob;
use store::number::parse_unsigned;

use crate::command::prelude::*;

const DEFAULT_COUNT: usize = 10;

pub fn cursor(text: &[u8]) -> Outcome<u64> {
    parse_unsigned(text).ok_or(Error::new("ERR invalid cursor"))
}

pub struct ScanOptions<'a> {
    pub count: usize,
    pub pattern: Option<&'a [u8]>,
    pub type_name: Option<&'a [u8]>,
    pub no_values: bool,
}

impl<'a> ScanOptions<'a> {
    /// Reads the options from `start` on. `within` is the collection's type, or `None` for keys.
    pub fn parse(args: Args<'a>, start: usize, within: Option<Kind>) -> Outcome<Self> {
        let mut options =
            Self { count: DEFAULT_COUNT, pattern: None, type_name: None, no_values: false };
        let mut index = start;
        while index < args.len() {
            match (&*args.word(index), args.get(index + 1)) {
                (b"COUNT", Some(count)) => {
                    let count = Some(integer(count)?).filter(|&count| count > 0);
                    options.count = count.ok_or(Error::SYNTAX)? as usize;
                }
                (b"MATCH", Some(pattern)) => options.pattern = (pattern != b"*").then_some(pattern),
                (b"TYPE", Some(name)) if within.is_none() => options.type_name = Some(name),
                (b"NOVALUES", _) if within == Some(Kind::Hash) => {
                    options.no_values = true;
                    index -= 1;
                }
                (b"NOVALUES", _) => {
                    return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                _ => return Err(Error::SYNTAX),
            }
            index += 2;
        }
        Ok(options)
    }

    /// The work of one call on a collection of `len` members that takes `bytes`.
    pub fn steps(&self, len: usize, bytes: usize) -> usize {
        Leeway::weigh(self.count.min(len), len, bytes)
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }
}

/// `visit` writes the items, and returns the next cursor and how many it wrote.
pub fn reply(reply: &mut Reply, visit: impl FnOnce(&mut Reply) -> (u64, usize)) {
    let start = reply.mark();
    let (cursor, items) = visit(reply);
    reply.insert(start, |reply| {
        reply.array(2);
        reply.bulk_integer(cursor);
        reply.array(items);
    });
}

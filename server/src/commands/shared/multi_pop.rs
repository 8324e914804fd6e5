//! The arguments of LMPOP, ZMPOP and their blocking forms: `numkeys key... side [COUNT count]`.

use std::ops::Range;

use crate::command::prelude::*;

pub struct MultiPop<Side> {
    /// The arguments that are keys.
    pub keys: Range<usize>,
    pub side: Side,
    pub count: usize,
}

impl<Side> MultiPop<Side> {
    /// Reads from `numkeys_at` to the end. `side` is given its word in upper case. A blocking form
    /// reads its timeout afterwards, as errors here come first.
    pub fn parse(
        args: Args<'_>,
        numkeys_at: usize,
        side: impl FnOnce(&[u8]) -> Option<Side>,
    ) -> Outcome<Self> {
        let keys = args.count(numkeys_at, 1, Error::new("ERR numkeys should be greater than 0"))?;
        let keys = numkeys_at + 1..numkeys_at + 1 + keys;
        let side = args.get(keys.end).and_then(|word| side(&Word::new(word)));
        let side = side.ok_or(Error::SYNTAX)?;

        let (mut count, mut at) = (1, keys.end + 1);
        if at + 1 < args.len() && *args.word(at) == *b"COUNT" {
            count = args.count(at + 1, 1, Error::new("ERR count should be greater than 0"))?;
            at += 2;
        }
        if at < args.len() {
            return Err(Error::SYNTAX);
        }
        Ok(Self { keys, side, count })
    }
}

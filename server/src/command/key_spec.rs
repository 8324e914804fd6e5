//! Where a command's keys are, and what it does with them.

use std::iter::StepBy;
use std::ops::Range;

use bitflags::bitflags;
use resp::Arguments;
use store::number::parse_integer;

bitflags! {
    /// In the order that COMMAND gives.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        const RO = 1 << 0;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const NOT_KEY = 1 << 8;
        const INCOMPLETE = 1 << 9;
        const VARIABLE_FLAGS = 1 << 10;
    }
}

pub mod flags {
    pub use super::KeyFlags;

    macro_rules! shorthands {
        ($($name:ident)*) => { $(pub const $name: KeyFlags = KeyFlags::$name;)* };
    }
    shorthands!(RO RW OW RM ACCESS UPDATE INSERT DELETE NOT_KEY INCOMPLETE VARIABLE_FLAGS);
}

#[derive(Clone, Copy, Debug)]
pub enum Start {
    Index(usize),
    /// After this word, searched for from an index; a negative one searches back from the end.
    Keyword(&'static str, isize),
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// `last` counts from the start, or if negative from the end of the request. A `limit` of 2
    /// takes only the first half of what remains.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// The argument at the start says how many keys follow.
    Counted {
        step: usize,
    },
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub flags: KeyFlags,
    pub start: Start,
    pub extent: Extent,
}

impl KeySpec {
    const ONE: Extent = Extent::Range { last: 0, step: 1, limit: 0 };

    pub fn at(index: usize, flags: KeyFlags) -> Self {
        Self { flags, start: Start::Index(index), extent: Self::ONE }
    }

    pub fn after(keyword: &'static str, search_from: isize, flags: KeyFlags) -> Self {
        Self { flags, start: Start::Keyword(keyword, search_from), extent: Self::ONE }
    }

    /// Keys that only the command's key finder can locate.
    pub fn unknown(flags: KeyFlags) -> Self {
        Self { flags, start: Start::Unknown, extent: Extent::Unknown }
    }

    pub fn through(self, last: isize, step: usize) -> Self {
        Self { extent: Extent::Range { last, step, limit: 0 }, ..self }
    }

    pub fn first_half(self) -> Self {
        Self { extent: Extent::Range { last: -1, step: 1, limit: 2 }, ..self }
    }

    pub fn counted(self, step: usize) -> Self {
        Self { extent: Extent::Counted { step }, ..self }
    }

    /// The index of the first key, if it is the same in every request.
    pub fn fixed_first(&self) -> Option<usize> {
        match (self.start, self.extent) {
            (Start::Index(index), Extent::Range { .. }) => Some(index),
            (Start::Index(index), Extent::Counted { .. }) => Some(index + 1),
            _ => None,
        }
    }

    pub fn find(&self, request: Arguments<'_>) -> Option<StepBy<Range<usize>>> {
        let len = request.len();
        let start = match self.start {
            Start::Index(index) => index,
            Start::Keyword(keyword, from) => {
                let is_keyword = |&at: &usize| request[at].eq_ignore_ascii_case(keyword.as_bytes());
                let found = match usize::try_from(from) {
                    Ok(from) => (from..len - 1).find(is_keyword),
                    Err(_) => (1..=len.saturating_add_signed(from)).rfind(is_keyword),
                };
                let Some(at) = found else { return Some((0..0).step_by(1)) };
                at + 1
            }
            Start::Unknown => return None,
        };
        let (keys, step) = match self.extent {
            Extent::Range { last: last @ 0.., step, .. } => {
                (start..start + last as usize + 1, step)
            }
            Extent::Range { last, step, limit } => {
                let end = start + len.checked_sub(start)? / limit.max(1);
                (start..(end + 1).checked_add_signed(last)?, step)
            }
            Extent::Counted { step } => {
                let count = usize::try_from(parse_integer(request.get(start)?)?)
                    .ok()
                    .filter(|&count| count > 0)?;
                // Only the last key has to be there, not the arguments that go with it.
                let span = count.checked_mul(step)?.saturating_sub(step - 1);
                let end = span.checked_add(start + 1)?;
                (start + 1..end, step)
            }
            Extent::Unknown => return None,
        };
        (keys.end <= len).then(|| keys.step_by(step))
    }
}

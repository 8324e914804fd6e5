//! How far a command may depart from running to completion at once.

use super::{Error, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leeway {
    /// In a transaction, a script or a replay.
    None,
    /// For a blocked command that runs again: the next in line must see what it has done.
    MayBlock,
    /// It may also go on in slices, or on another thread.
    Full,
}

impl Leeway {
    /// The work that a command does on the main thread. A step is about one lookup of a member.
    pub const STEPS: usize = 4096;
    /// Bytes that are hashed or combined in a step.
    pub const BYTES_PER_STEP: usize = 512;
    /// Bytes of members that are copied into new memory in a step.
    const COPIED_BYTES_PER_STEP: usize = 128;
    /// Members of a frozen value that are copied in a step.
    const COPIES_PER_STEP: usize = 512;

    /// The steps for working on `members` of the `len` in a value that takes `bytes`.
    #[inline]
    pub fn weigh(members: usize, len: usize, bytes: usize) -> usize {
        match bytes / Self::COPIED_BYTES_PER_STEP {
            copies if copies <= len => members,
            copies => members.saturating_mul(copies / len.max(1)),
        }
    }

    #[inline]
    pub fn may_wait(self) -> bool {
        self != Self::None
    }

    /// Whether this much work belongs elsewhere.
    #[inline]
    pub fn is_exceeded_by(self, steps: usize) -> bool {
        steps > Self::STEPS && self == Self::Full
    }

    /// For a handler that has changed nothing yet, and uses only the keys that its request names.
    /// Passing the error on has the handler run again, from the start, on another thread.
    #[inline]
    pub fn allow(self, steps: usize) -> Outcome {
        if self.is_exceeded_by(steps) { Err(Error::TAKES_LONG) } else { Ok(()) }
    }

    /// Like [`Leeway::allow`], for scattered changes to a value. Elsewhere they
    /// would copy most of it, while its other writers wait.
    #[inline]
    pub fn allow_edits(self, edits: usize, len: usize, bytes: usize) -> Outcome {
        self.allow(Self::weigh(edits.saturating_sub(len / Self::COPIES_PER_STEP), len, bytes))
    }
}

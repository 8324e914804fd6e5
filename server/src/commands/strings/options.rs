//! The options that SET, MSETEX and GETEX share.

use super::conditional::Comparison;
use crate::command::prelude::*;
use crate::commands::shared::deadline::TimeForm;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Always,
    IfAbsent,
    IfPresent,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lifetime {
    #[default]
    Unstated,
    Keep,
    Persist,
    /// With the index of the amount.
    Until(TimeForm, usize),
}

impl Lifetime {
    #[inline]
    pub fn deadline(self, args: Args<'_>, now: Millis) -> Outcome<Option<Millis>> {
        match self {
            Self::Until(form, index) => form.parse(args, index, now).map(Some),
            _ => Ok(None),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Set,
    SetMany,
    Get,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub condition: Condition,
    /// With the index of the argument to compare with.
    pub comparison: Option<(Comparison, usize)>,
    pub lifetime: Lifetime,
    pub returns_old: bool,
}

impl Options {
    /// An option may be repeated, but not joined by a rival.
    #[inline]
    pub fn parse(args: Args<'_>, mut index: usize, dialect: Dialect) -> Outcome<Self> {
        let mut options = Self::default();
        while index < args.len() {
            let (word, next) = (args.word(index), index + 1);
            index = next;
            match &*word {
                b"NX" if dialect != Dialect::Get => options.require(Condition::IfAbsent)?,
                b"XX" if dialect != Dialect::Get => options.require(Condition::IfPresent)?,
                b"GET" if dialect == Dialect::Set => options.returns_old = true,
                b"KEEPTTL" if dialect != Dialect::Get => options.live(Lifetime::Keep)?,
                b"PERSIST" if dialect == Dialect::Get => options.live(Lifetime::Persist)?,
                word if next < args.len() => {
                    match (TimeForm::from_word(word), Comparison::from_word(word)) {
                        (Some(form), _) => options.live(Lifetime::Until(form, next))?,
                        (_, Some(comparison)) if dialect == Dialect::Set => {
                            options.compare(comparison, next)?;
                        }
                        _ => return Err(Error::SYNTAX),
                    }
                    index += 1;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The deadline that an option gives, if one does.
    #[inline]
    pub fn deadline(&self, args: Args<'_>, now: Millis) -> Outcome<Option<Millis>> {
        self.lifetime.deadline(args, now)
    }

    fn require(&mut self, new: Condition) -> Outcome {
        let old = std::mem::replace(&mut self.condition, new);
        if old == Condition::Always || old == new { Ok(()) } else { Err(Error::SYNTAX) }
    }

    /// Redis lets NX or XX follow a comparison, but not precede one.
    fn compare(&mut self, new: Comparison, index: usize) -> Outcome {
        let old = self.comparison.replace((new, index));
        let is_alone = self.condition == Condition::Always && old.is_none_or(|(old, _)| old == new);
        if is_alone { Ok(()) } else { Err(Error::SYNTAX) }
    }

    fn live(&mut self, new: Lifetime) -> Outcome {
        match (std::mem::replace(&mut self.lifetime, new), new) {
            (Lifetime::Until(old, _), Lifetime::Until(new, _)) if old == new => Ok(()),
            (old, _) if old == Lifetime::Unstated || old == new => Ok(()),
            _ => Err(Error::SYNTAX),
        }
    }
}

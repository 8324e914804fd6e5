//! The `FIELDS` list of the newer commands, and the options that may stand on either side of it.

use crate::command::prelude::*;
use crate::commands::expiry::Conditions;
use crate::commands::shared::deadline::{TimeForm, invalid_time};

/// The latest deadline that Redis can store for a field.
const LATEST: i64 = (1 << 46) - 1;
const FIELDS_TWICE: Error = Error::new("ERR FIELDS keyword specified multiple times");
const MISSING_FIELDS: Error = Error::new("ERR missing FIELDS argument");

/// Where a request has its fields, with or without a value after each.
#[derive(Clone, Copy)]
pub struct Fields {
    pub start: usize,
    pub len: usize,
    step: usize,
}

impl Fields {
    /// Every argument after the key.
    #[inline]
    pub fn bare(args: Args<'_>, step: usize) -> Self {
        Self { start: 2, len: (args.len() - 2) / step, step }
    }

    /// A list that follows the key and ends the request.
    pub fn to_the_end(args: Args<'_>) -> Outcome<Self> {
        if &*args.word(2) != b"FIELDS" {
            return Err(Error::new(
                "ERR Mandatory argument FIELDS is missing or not at the right position",
            ));
        }
        let len =
            args.count(3, 1, Error::new("ERR Number of fields must be a positive integer"))?;
        if len != args.len() - 4 {
            return Err(Error::new(
                "ERR The `numfields` parameter must match the number of arguments",
            ));
        }
        Ok(Self { start: 4, len, step: 1 })
    }

    /// A list whose length is at `index`.
    fn counted(args: Args<'_>, index: usize, step: usize, bad_length: Error) -> Outcome<Self> {
        let len = args.integer(index).ok().filter(|len| *len > 0 && Args::INT.contains(len));
        let fields = Self { start: index + 1, len: len.ok_or(bad_length)? as usize, step };
        if fields.end() > args.len() {
            return Err(Error::new("ERR wrong number of arguments"));
        }
        Ok(fields)
    }

    #[inline]
    pub fn end(self) -> usize {
        self.start + self.len * self.step
    }

    #[inline]
    pub fn names<'a>(self, args: Args<'a>) -> impl ExactSizeIterator<Item = Key<'a>> + Clone {
        (0..self.len).map(move |index| args.key(self.start + index * self.step))
    }

    #[inline]
    pub fn value<'a>(self, args: Args<'a>, index: usize) -> &'a [u8] {
        args.at(self.start + index * self.step + 1)
    }
}

pub fn parse_deadline(
    args: Args<'_>,
    index: usize,
    form: TimeForm,
    now: Millis,
) -> Outcome<Millis> {
    let amount = args.integer(index)?;
    if amount < 0 {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    }
    let deadline = form.resolve(amount, now).filter(|&deadline| deadline <= LATEST);
    deadline.map(|deadline| deadline as Millis).ok_or_else(|| invalid_time(args))
}

fn unknown(args: Args<'_>, index: usize) -> Error {
    Error::quoting("ERR unknown argument: ", args.at(index), "")
}

/// What follows the time in HEXPIRE and its kin.
pub fn parse_expire(args: Args<'_>) -> Outcome<(Fields, Conditions)> {
    let (mut fields, mut conditions, mut conflicts, mut index) = (None, None, false, 3);
    while index < args.len() {
        let word = args.word(index);
        if &*word != b"FIELDS" {
            let new = Conditions::default().with(&word).ok_or_else(|| unknown(args, index))?;
            conflicts |= conditions.replace(new).is_some_and(|old| old != new);
            index += 1;
        } else if fields.is_some() {
            return Err(FIELDS_TWICE);
        } else if index + 2 >= args.len() {
            return Err(Error::new(
                "ERR FIELDS requires at least numfields and one field argument",
            ));
        } else {
            let bad_length = Error::new("ERR Parameter `numFields` should be greater than 0");
            index = fields.insert(Fields::counted(args, index + 1, 1, bad_length)?).end();
        }
    }
    let fields = fields.ok_or(MISSING_FIELDS)?;
    if conflicts {
        return Err(Error::new("ERR Multiple condition flags specified"));
    }
    Ok((fields, conditions.unwrap_or_default()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Keep,
    Clear,
    Until(Millis),
}

/// The arguments of HGETEX and HSETEX.
pub struct Options {
    pub fields: Fields,
    pub lifetime: Lifetime,
    /// Whether all the fields must exist, or all be absent.
    pub required_presence: Option<bool>,
}

impl Options {
    pub fn parse(args: Args<'_>, sets: bool, now: Millis) -> Outcome<Self> {
        let (mut fields, mut lifetime, mut required_presence) = (None, None, None);
        let mut index = 2;
        while index < args.len() {
            let (word, at) = (args.word(index), index);
            let form = TimeForm::from_word(&word);
            index += 1;
            match &*word {
                b"FIELDS" if fields.is_some() => return Err(FIELDS_TWICE),
                b"FIELDS" if index == args.len() => return Err(args.arity_error()),
                b"FIELDS" => {
                    let (step, bad_length) =
                        (1 + usize::from(sets), Error::new("ERR invalid number of fields"));
                    index = fields.insert(Fields::counted(args, index, step, bad_length)?).end();
                }
                b"FNX" | b"FXX" if sets => {
                    if required_presence.replace(&*word == b"FXX").is_some() {
                        return Err(Error::new(
                            "ERR Only one of FXX or FNX arguments can be specified",
                        ));
                    }
                }
                word => {
                    let timeless = if sets { "KEEPTTL" } else { "PERSIST" };
                    if form.is_none() && word != timeless.as_bytes() {
                        return Err(unknown(args, at));
                    } else if lifetime.is_some() {
                        let rivals = format!("EX, PX, EXAT, PXAT or {timeless}");
                        return Err(
                            format!("ERR Only one of {rivals} arguments can be specified").into()
                        );
                    }
                    lifetime = Some(match form {
                        None if sets => Lifetime::Keep,
                        None => Lifetime::Clear,
                        Some(_) if index == args.len() => {
                            return Err(Error::new("ERR missing expire time"));
                        }
                        Some(form) => Lifetime::Until(parse_deadline(args, index, form, now)?),
                    });
                    index += usize::from(form.is_some());
                }
            }
        }
        let lifetime = lifetime.unwrap_or(if sets { Lifetime::Clear } else { Lifetime::Keep });
        Ok(Self { fields: fields.ok_or(MISSING_FIELDS)?, lifetime, required_presence })
    }
}

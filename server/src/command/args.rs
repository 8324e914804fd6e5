//! A request's arguments, read as keys, numbers and option words.

use std::ops::{Deref, RangeInclusive};
use std::time::Duration;

use resp::Arguments;
use store::number::parse_integer;
use store::{Key, Millis};

use super::float::{self, LongDouble};
use super::{Call, Command, Error, Outcome};

/// Argument 0 is the command's name. The number of arguments already fits the command's arity.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    request: Arguments<'a>,
    call: &'a Call,
}

impl<'a> Deref for Args<'a> {
    type Target = Arguments<'a>;

    #[inline]
    fn deref(&self) -> &Arguments<'a> {
        &self.request
    }
}

impl<'a> Args<'a> {
    /// The range of a C `int`, to which Redis holds some arguments.
    pub const INT: RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

    #[inline]
    pub fn new(request: Arguments<'a>, call: &'a Call) -> Self {
        Self { request, call }
    }

    pub fn command(&self) -> &'static Command {
        self.call.command.expect("only known commands are called")
    }

    pub fn call(&self) -> Call {
        *self.call
    }

    /// A key or a member with its hash, which the I/O thread has often computed already.
    #[inline(always)]
    pub fn key(&self, index: usize) -> Key<'a> {
        let (bytes, call) = (self.at(index), self.call);
        match index {
            _ if index == usize::from(call.key_index) => Key { bytes, hash: call.key_hash },
            _ if index == usize::from(call.member_index) && call.member_index != Call::POSITION => {
                Key { bytes, hash: call.member_hash }
            }
            _ => Key::new(bytes),
        }
    }

    /// Every argument from `start` on, as keys or members.
    #[inline]
    pub fn keys(self, start: usize) -> impl ExactSizeIterator<Item = Key<'a>> + Clone {
        (start..self.len()).map(move |index| self.key(index))
    }

    #[inline]
    pub fn word(&self, index: usize) -> Word {
        Word::new(self.at(index))
    }

    #[inline]
    pub fn integer(&self, index: usize) -> Outcome<i64> {
        integer(self.at(index))
    }

    pub fn integer_in(&self, index: usize, range: RangeInclusive<i64>) -> Outcome<i64> {
        let value = self.integer(index)?;
        if !range.contains(&value) {
            let (low, high) = range.into_inner();
            return Err(
                format!("ERR value is out of range, value must between {low} and {high}").into()
            );
        }
        Ok(value)
    }

    /// An integer of at least `least`. Anything else, a non-number included, gives `error`.
    #[inline]
    pub fn count(&self, index: usize, least: usize, error: Error) -> Outcome<usize> {
        let count = parse_integer(self.at(index)).and_then(|count| usize::try_from(count).ok());
        count.filter(|&count| count >= least).ok_or(error)
    }

    #[inline]
    pub fn double(&self, index: usize) -> Outcome<f64> {
        float::parse_double(self.at(index)).ok_or(Error::NOT_A_FLOAT)
    }

    pub fn long_double(&self, index: usize) -> Outcome<LongDouble> {
        LongDouble::parse(self.at(index)).ok_or(Error::NOT_A_FLOAT)
    }

    /// A blocking command's timeout in seconds. Zero means none.
    pub fn timeout_seconds(&self, index: usize, now: Millis) -> Outcome<Option<Duration>> {
        let seconds = LongDouble::parse(self.at(index));
        let seconds = seconds.ok_or(Error::new("ERR timeout is not a float or out of range"))?;
        timeout(seconds.thousandths_rounded_up(), now)
    }

    pub fn timeout_millis(&self, index: usize, now: Millis) -> Outcome<Option<Duration>> {
        let millis = parse_integer(self.at(index));
        timeout(
            millis.ok_or(Error::new("ERR timeout is not an integer or out of range"))?.into(),
            now,
        )
    }

    /// True for the word `yes`, false for `no`, and `None` for any other.
    pub fn either(&self, index: usize, yes: &str, no: &str) -> Option<bool> {
        let is = |word: &str| self.at(index).eq_ignore_ascii_case(word.as_bytes());
        (is(yes) || is(no)).then(|| is(yes))
    }

    /// For a subcommand with a number of arguments that its arity cannot rule out.
    pub fn subcommand_error(&self) -> Error {
        let advice = format!("'. Try {} HELP.", String::from_utf8_lossy(&self.word(0)));
        Error::quoting(
            "ERR unknown subcommand or wrong number of arguments for '",
            self.at(1),
            &advice,
        )
    }

    pub fn arity_error(&self) -> Error {
        Error::arity(self.command().name)
    }
}

#[inline]
pub fn integer(text: &[u8]) -> Outcome<i64> {
    parse_integer(text).ok_or(Error::NOT_AN_INTEGER)
}

fn timeout(millis: i128, now: Millis) -> Outcome<Option<Duration>> {
    match millis {
        ..0 => Err(Error::new("ERR timeout is negative")),
        0 => Ok(None),
        _ if millis > i128::from(i64::MAX) - i128::from(now) => {
            Err(Error::new("ERR timeout is out of range"))
        }
        _ => Ok(Some(Duration::from_millis(millis as u64))),
    }
}

/// An argument in upper case, to match options against: `match &*word { b"NX" => ... }`.
/// One that is longer than any option reads as empty.
#[derive(Clone, Copy)]
pub struct Word {
    bytes: [u8; 24],
    len: usize,
}

impl Word {
    #[inline]
    pub fn new(text: &[u8]) -> Self {
        let mut word = Self { bytes: [0; 24], len: 0 };
        if let Some(bytes) = word.bytes.get_mut(..text.len()) {
            bytes.iter_mut().zip(text).for_each(|(to, from)| *to = from.to_ascii_uppercase());
            word.len = text.len();
        }
        word
    }
}

impl Deref for Word {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// What Redis, which reads C strings, sees of a client's text.
pub fn until_zero(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

//! One test of a value's text.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};
use store::glob;

use super::dialect::translate;
use crate::command::prelude::*;

/// The bytes that the expressions of one command may compile to, which also bounds the time.
const COMPILED_LIMIT: usize = 4 << 20;
const REMEMBERED: usize = 8;
const FEW_PLACES: usize = 16;

thread_local! {
    /// The latest expressions, since compiling one takes longer than searching a small array.
    static COMPILED: RefCell<VecDeque<(Source, Arc<Regex>)>> = RefCell::default();
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Exact,
    Substring,
    Glob,
    Expression,
}

impl Form {
    pub fn from_word(word: &[u8]) -> Option<Self> {
        match word {
            b"EXACT" => Some(Self::Exact),
            b"MATCH" => Some(Self::Substring),
            b"GLOB" => Some(Self::Glob),
            b"RE" => Some(Self::Expression),
            _ => None,
        }
    }
}

pub enum Predicate {
    Exact(Vec<u8>),
    Substring(Box<Finder<'static>>),
    Glob(Vec<u8>, fn(&[u8], &[u8]) -> bool),
    Expression(Arc<Regex>),
}

impl Predicate {
    pub fn compile_all(tests: &[(Form, &[u8])], ignores_case: bool) -> Outcome<Vec<Self>> {
        let expressions = tests.iter().filter(|(form, _)| *form == Form::Expression).count();
        let fold = |text: &[u8]| if ignores_case { text.to_ascii_lowercase() } else { text.into() };
        let glob = if ignores_case { glob::matches_ignoring_case } else { glob::matches };
        let compile = |&(form, text): &(Form, &[u8])| {
            Ok(match form {
                Form::Exact => Self::Exact(fold(text)),
                Form::Substring => Self::Substring(Finder::new(&fold(text)).into_owned().into()),
                Form::Glob => Self::Glob(text.into(), glob),
                Form::Expression => {
                    let size_limit = COMPILED_LIMIT / expressions;
                    Self::Expression(
                        Source { text: text.into(), ignores_case, size_limit }.regex()?,
                    )
                }
            })
        };
        tests.iter().map(compile).collect()
    }

    /// Its time, as a multiple of a plain comparison's.
    pub fn slowness(&self) -> usize {
        match self {
            Self::Exact(_) | Self::Substring(_) => 1,
            Self::Glob(..) | Self::Expression(_) => 4,
        }
    }

    /// `folded` is `text`, in lower case if case is ignored.
    #[inline]
    pub fn holds(&self, text: &[u8], folded: &[u8]) -> bool {
        match self {
            Self::Exact(wanted) => folded == wanted,
            // For so few places, the finder takes longer to start than this takes to end.
            Self::Substring(finder)
                if let needle @ [first, .., last] = finder.needle()
                    && folded.len() < needle.len() + FEW_PLACES =>
            {
                let mut places = folded.windows(needle.len());
                places.any(|it| it[0] == *first && it[needle.len() - 1] == *last && it == needle)
            }
            Self::Substring(finder) => finder.find(folded).is_some(),
            // Unlike in KEYS, not even a lone star matches the empty text.
            Self::Glob(pattern, _) if text.is_empty() => pattern.is_empty(),
            Self::Glob(pattern, matches) => matches(pattern, text),
            Self::Expression(regex) => regex.is_match(text),
        }
    }
}

#[derive(PartialEq, Eq)]
struct Source {
    text: Vec<u8>,
    ignores_case: bool,
    size_limit: usize,
}

impl Source {
    fn regex(self) -> Outcome<Arc<Regex>> {
        COMPILED.with_borrow_mut(|compiled| {
            if let Some((_, regex)) = compiled.iter().find(|(source, _)| *source == self) {
                return Ok(regex.clone());
            }
            let regex = RegexBuilder::new(&translate(&self.text)?)
                .unicode(false)
                .dot_matches_new_line(true)
                .case_insensitive(self.ignores_case)
                .size_limit(self.size_limit)
                .dfa_size_limit(self.size_limit / 4)
                .build();
            let regex =
                Arc::new(regex.or(Err(Error::new("ERR regular expression is too complex")))?);
            compiled.truncate(REMEMBERED - 1);
            compiled.push_front((self, regex.clone()));
            Ok(regex)
        })
    }
}

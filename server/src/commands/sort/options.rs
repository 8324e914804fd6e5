//! SORT's options.

use std::ops::Range;

use cluster::Slot;
use resp::Arguments;

use super::Pattern;
use crate::command::prelude::*;
use crate::engine::slot_of_name;

pub struct Options<'a> {
    /// False once a BY has named no key.
    pub sorts: bool,
    pub by: Option<Pattern<'a>>,
    pub alpha: bool,
    pub descending: bool,
    pub gets: Vec<Pattern<'a>>,
    /// The argument that names it.
    pub destination: Option<usize>,
    offset: usize,
    count: usize,
}

impl<'a> Options<'a> {
    pub fn parse(cx: &mut Context<'a>, may_store: bool) -> Outcome<Self> {
        let (args, config, may_read_any_key) = (cx.args, cx.config, cx.may_read_any_key);
        let mut leaves_slot = |pattern: &[u8]| {
            let leaves = (config.cluster_enabled || config.cluster_compatibility_sample_ratio > 0)
                && pattern != b"#"
                && fixed_slot(pattern) != Some(slot_of_name(args.at(1)));
            cx.keys.counts.unfit_for_cluster += u64::from(leaves);
            leaves && config.cluster_enabled
        };
        let mut options = Self {
            sorts: true,
            by: None,
            alpha: false,
            descending: false,
            gets: Vec::new(),
            destination: None,
            offset: 0,
            count: usize::MAX,
        };
        for (word, values) in split(*args) {
            match &*word {
                _ if values.end > args.len() => return Err(Error::SYNTAX),
                b"ASC" => options.descending = false,
                b"DESC" => options.descending = true,
                b"ALPHA" => options.alpha = true,
                b"LIMIT" => {
                    options.offset = args.integer(values.start)?.try_into().unwrap_or(0);
                    options.count = args.integer(values.end - 1)?.try_into().unwrap_or(usize::MAX);
                }
                b"BY" => {
                    let pattern = Pattern::new(args.at(values.start));
                    if pattern.names_keys() && leaves_slot(args.at(values.start)) {
                        return Err(in_other_slots("BY"));
                    } else if pattern.names_keys() && !may_read_any_key {
                        return Err(denied("BY"));
                    }
                    options.sorts &= pattern.names_keys();
                    options.by = Some(pattern);
                }
                b"GET" if leaves_slot(args.at(values.start)) => return Err(in_other_slots("GET")),
                b"GET" if !may_read_any_key => return Err(denied("GET")),
                b"GET" => options.gets.push(Pattern::new(args.at(values.start))),
                b"STORE" if may_store => options.destination = Some(values.start),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The places that LIMIT keeps of `len`.
    pub fn window(&self, len: usize) -> Range<usize> {
        self.offset.min(len)..self.offset.saturating_add(self.count).min(len)
    }
}

/// The argument that names where a request would store its result.
pub fn destination(request: Arguments<'_>) -> Option<usize> {
    let stores = split(request).filter(|(word, _)| **word == *b"STORE");
    stores.map(|(_, values)| values.start).filter(|&index| index < request.len()).last()
}

/// Each option, and the arguments where its values belong.
fn split(request: Arguments<'_>) -> impl Iterator<Item = (Word, Range<usize>)> {
    let mut next = 2;
    std::iter::from_fn(move || {
        let (word, start) = (Word::new(request.get(next)?), next + 1);
        next = match &*word {
            b"LIMIT" => start + 2,
            b"BY" | b"GET" | b"STORE" => start + 1,
            _ => start,
        };
        Some((word, start..next))
    })
}

/// The slot of every key that a pattern can name, if a hash tag comes before any wildcard.
fn fixed_slot(pattern: &[u8]) -> Option<Slot> {
    let plain = pattern.split(|byte| b"*?[\\".contains(byte)).next()?;
    let tag =
        &plain[plain.iter().position(|&byte| byte == b'{').map_or(plain.len(), |at| at + 1)..];
    let has_tag = tag.iter().position(|&byte| byte == b'}').is_some_and(|len| len > 0);
    (has_tag || plain.len() == pattern.len()).then(|| slot_of_name(plain))
}

fn in_other_slots(option: &str) -> Error {
    format!("ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.").into()
}

fn denied(option: &str) -> Error {
    format!("ERR {option} option of SORT denied due to insufficient ACL permissions.").into()
}

//! Arrays.

mod aggregate;
mod dialect;
mod grep;
mod predicate;
mod read;
mod span;
mod write;

use store::array::{self, Array, Element};
use store::number::parse_unsigned;

use crate::command::prelude::*;

const INVALID_INDEX: Error = Error::new("ERR invalid array index");

pub fn family() -> Family {
    let parts = [read::commands, write::commands, aggregate::commands, grep::commands];
    let commands = parts.into_iter().flat_map(|commands| commands()).collect();
    Family { group: "array", category: Category::ARRAY, commands }
}

/// The array at argument 1.
#[inline]
fn lookup<'a>(keys: &'a mut crate::engine::Keyspace, args: Args<'_>) -> Outcome<Array<'a>> {
    Ok(array::read(keys.read(args.key(1)))?)
}

#[inline]
fn parse_index(text: &[u8]) -> Outcome<u64> {
    parse_unsigned(text).filter(|&index| index != u64::MAX).ok_or(INVALID_INDEX)
}

/// Checks the indexes among `words`, so that reading them again cannot fail.
#[inline]
fn parse_indexes<'a>(
    words: impl Iterator<Item = &'a [u8]> + Clone,
) -> Outcome<impl Iterator<Item = u64> + Clone> {
    words.clone().try_for_each(|word| parse_index(word).map(drop))?;
    Ok(words.filter_map(parse_unsigned))
}

fn parse_limit(args: Args<'_>, index: usize) -> Outcome<usize> {
    match args.integer(index)? {
        limit @ 1.. => Ok(limit as usize),
        _ => Err(Error::new("ERR LIMIT must be positive")),
    }
}

#[inline]
fn reply_index(reply: &mut Reply, index: u64) {
    match i64::try_from(index) {
        Ok(index) => reply.integer(index),
        Err(_) => reply.big_number(index),
    }
}

#[inline]
fn reply_element(reply: &mut Reply, element: Option<Element<'_>>) {
    match element {
        Some(element) => element.with_text(|text| reply.bulk(text)),
        None => reply.null(),
    }
}

#[inline]
fn reply_item(reply: &mut Reply, index: u64, element: Option<Element<'_>>) {
    reply.array(2);
    reply_index(reply, index);
    reply_element(reply, element);
}

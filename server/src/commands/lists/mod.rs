//! Lists.

mod edit;
mod moves;
mod pop;
mod push;
mod read;

use std::ops::Range;

use store::list::{self, Deque, Element, End, List};

use crate::command::prelude::*;

/// About how much of a reply is encoded in one go.
const SLICE: usize = 32 * 1024;

pub fn family() -> Family {
    let parts = [push::commands, pop::commands, moves::commands, read::commands, edit::commands];
    // Naming the key as a member has the elements of its list prefetched.
    let prefetched = |command: Command| match command.key_specs[0].fixed_first() {
        Some(key) => command.member(key as u8),
        None => command,
    };
    let commands = parts.into_iter().flat_map(|commands| commands()).map(prefetched).collect();
    Family { group: "list", category: Category::LIST, commands }
}

#[inline]
fn change(event: &'static str) -> Change {
    Change::new(Class::List, event)
}

/// A large argument keeps the chunks that it arrived in.
#[inline]
fn element(args: Args<'_>, index: usize) -> Element<'_> {
    args.chunks(index).map_or_else(|| Element::new(args.at(index)), Element::from_chunks)
}

#[inline]
fn parse_end(word: &[u8]) -> Option<End> {
    match word {
        b"LEFT" => Some(End::Front),
        b"RIGHT" => Some(End::Back),
        _ => None,
    }
}

/// The rank that an index names among `len` elements.
#[inline]
fn rank(index: i64, len: usize) -> Option<usize> {
    let rank = if index < 0 { index + len as i64 } else { index };
    usize::try_from(rank).ok().filter(|&rank| rank < len)
}

#[inline]
fn reply_element(reply: &mut Reply, element: Element<'_>) {
    match element {
        Element::Bytes(bytes) => reply.bulk(bytes),
        Element::Integer(value) => reply.bulk_integer(value),
        Element::Chunks(chunks) => {
            reply.bulk_header(element.text_len());
            chunks.iter().for_each(|chunk| reply.chunk(chunk.clone()));
            reply.bulk_end();
        }
    }
}

/// An array of the elements at `ranks` of `entry`'s list, starting with the one nearest to `from`.
/// All but the first slice of a long one is encoded later, from the frozen list.
#[inline]
fn reply_elements(
    reply: &mut Reply,
    entry: Entry<'_>,
    mut ranks: Range<usize>,
    from: End,
) -> Outcome {
    let list = list::read(entry)?;
    reply.array(ranks.len());
    while reply_slice(reply, list, &mut ranks, from) == Progress::More {
        if let Some(deque) = entry.freeze::<Deque>() {
            reply.stream(entry.footprint() / list.len() * ranks.len(), move |reply: &mut Reply| {
                reply_slice(reply, List::Object(&deque), &mut ranks, from)
            });
            break;
        }
    }
    Ok(())
}

/// Encodes some elements, and takes them off `ranks`.
fn reply_slice(reply: &mut Reply, list: List<'_>, ranks: &mut Range<usize>, from: End) -> Progress {
    let (full, mut left) = (reply.weight() + SLICE, ranks.len());
    for element in list.walk(ranks.clone(), from) {
        reply_element(reply, element);
        left -= 1;
        if reply.weight() >= full {
            break;
        }
    }
    let rest = from.opposite().ranks(ranks.len(), left);
    *ranks = ranks.start + rest.start..ranks.start + rest.end;
    if left == 0 { Progress::Done } else { Progress::More }
}

//! Streams and their consumer groups.

mod add;
mod claim;
mod delivery;
mod groups;
mod ids;
mod info;
mod options;
mod pending;
mod producers;
mod ranges;
mod read;
mod remove;
mod trim;

use store::stream::{self, Group, Stream};

use crate::command::prelude::*;
use crate::config::Config;

const UNPREDICTABLE: &[&str] = &["nondeterministic_output"];

pub fn family() -> Family {
    let parts = [
        add::commands,
        claim::commands,
        groups::commands,
        info::commands,
        pending::commands,
        producers::commands,
        ranges::commands,
        read::commands,
        remove::commands,
        trim::commands,
    ];
    let commands = parts.into_iter().flat_map(|commands| commands()).collect();
    Family { group: "stream", category: Category::STREAM, commands }
}

const fn event(name: &'static str) -> Change {
    Change::new(Class::Stream, name)
}

fn new_stream(config: &Config) -> Stream {
    Stream::new(config.stream_retention())
}

#[inline]
fn stream_in(entry: Option<Entry<'_>>) -> Outcome<Option<&Stream>> {
    Ok(entry.map(stream::read).transpose()?)
}

/// The group that the second argument names, in the stream that the first does.
fn named_group<'a>(entry: Option<Entry<'a>>, args: Args<'_>) -> Outcome<&'a Group> {
    let group = stream_in(entry)?.and_then(|stream| stream.group(args.at(2)));
    group.ok_or_else(|| no_key_or_group(args.at(1), args.at(2), ""))
}

fn no_key_or_group(key: &[u8], group: &[u8], place: &str) -> Error {
    let start = Error::quoting("NOGROUP No such key '", key, "' or consumer group '");
    [start.text(), Error::quoting("", group, "'").text(), place.as_bytes()].concat().into()
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    let start = Error::quoting("NOGROUP No such consumer group '", group, "' for key name '");
    [start.text(), Error::quoting("", key, "'").text()].concat().into()
}

/// A COUNT for which zero, or less, means no limit.
#[inline]
fn limit(count: i64) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

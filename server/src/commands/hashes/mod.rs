//! Hashes.

mod deadlines;
mod options;
mod read;
mod whole;
mod write;

use resp::CHUNK_SIZE;
use store::hash::{self, Hash};
use store::members::{Member, Members};

use crate::command::prelude::*;
use crate::commands::shared::members::{self, Parts};
use crate::engine::Keyspace;

const SET: Change = Change::new(Class::Hash, "hset");
const REMOVED: Change = Change::new(Class::Hash, "hdel");
const EXPIRING: Change = Change::new(Class::Hash, "hexpire");
const ANY_OUTPUT: &[&str] = &["nondeterministic_output"];

pub fn family() -> Family {
    let parts = [read::commands, whole::commands, write::commands, deadlines::commands];
    let commands = parts.into_iter().flat_map(|commands| commands()).collect();
    Family { group: "hash", category: Category::HASH, commands }
}

/// Looks up the hash that the first argument names.
#[inline]
fn read<'a>(keys: &'a mut Keyspace, args: Args<'_>) -> Outcome<(Option<Entry<'a>>, Hash<'a>)> {
    let now = keys.expiry_time();
    let entry = keys.read(args.key(1));
    Ok((entry, hash::read(entry, now)?))
}

/// Redis reports a key of another type in preference to a fault in these arguments.
#[inline]
fn check_type_first<T>(keys: &mut Keyspace, key: Key<'_>, parsed: Outcome<T>) -> Outcome<T> {
    parsed.map_err(|error| match keys.peek(key) {
        Some(entry) if entry.kind() != Kind::Hash => Error::WRONG_TYPE,
        _ => error,
    })
}

/// The value of `field`, which was found in `entry`. A large one is not copied on this thread.
#[inline]
fn reply_value(reply: &mut Reply, entry: Option<Entry<'_>>, field: Option<Member<'_>>) {
    match field {
        Some(field) if field.payload.len() > CHUNK_SIZE => reply_large_value(reply, entry, field),
        _ => reply.bulk_or_null(field.map(|field| field.payload)),
    }
}

#[cold]
fn reply_large_value(reply: &mut Reply, entry: Option<Entry<'_>>, field: Member<'_>) {
    let Some(table) = entry.and_then(|entry| entry.freeze::<Members>()) else {
        return reply.bulk(field.payload);
    };
    let position = table.find(Key::new(field.name)).expect("the field was found in it");
    members::write(reply, &table, position, Parts::VALUES);
}

/// An effect that ends with a list of fields.
fn write_effect<'a>(
    effect: &mut Reply,
    start: &[&[u8]],
    rest: impl ExactSizeIterator<Item = &'a [u8]>,
) {
    effect.array(start.len() + rest.len());
    start.iter().for_each(|word| effect.bulk(word));
    rest.for_each(|word| effect.bulk(word));
}

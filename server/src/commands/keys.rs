//! Commands on keys of any type.

use super::strings;
use crate::command::prelude::*;
use crate::commands::shared::scan::{self, ScanOptions};
use crate::engine::{Filter, Keyspace, Listing};

const SUMMED: &[&str] = &["request_policy:multi_shard", "response_policy:agg_sum"];
const SAME_OBJECT: Error = Error::new("ERR source and destination objects are the same");

pub fn family() -> Family {
    let on_each = |name, flags, key_flags, handler| {
        let keys = KeySpec::at(1, key_flags).through(-1, 1);
        Command::data(name, -2, flags, handler).keys(keys).tips(SUMMED).syntax("key...")
    };
    let mut commands = vec![
        on_each("del", WRITE, RM | DELETE, del).doc(
            "1.0.0",
            "O(1) per key",
            "Removes keys. Large values are freed in the background.",
        ),
        on_each("unlink", WRITE | FAST, RM | DELETE, del).doc(
            "4.0.0",
            "O(1) per key",
            "Removes keys, exactly as DEL does.",
        ),
        on_each("exists", READONLY | FAST, RO, |cx| {
            count(cx, |keys, key| keys.inspect(key).is_some())
        })
        .doc("1.0.0", "O(1) per key", "Counts how many of the given keys exist."),
        on_each("touch", READONLY | FAST, RO, |cx| count(cx, Keyspace::touch)).doc(
            "3.2.1",
            "O(1) per key",
            "Marks keys as just used, and counts those that exist.",
        ),
        Command::data("type", 2, READONLY | FAST, type_of)
            .key(1, RO)
            .doc("1.0.0", "O(1)", "Names the type of a key's value.")
            .syntax("key"),
        Command::data("rename", 3, WRITE, rename)
            .key(1, RW | ACCESS | DELETE)
            .key(2, OW | UPDATE)
            .doc("1.0.0", "O(1)", "Gives a key a new name, replacing any key of that name.")
            .syntax("key newkey:key"),
        Command::data("renamenx", 3, WRITE | FAST, renamenx)
            .key(1, RW | ACCESS | DELETE)
            .key(2, OW | INSERT)
            .doc("1.0.0", "O(1)", "Gives a key a new name, unless that name is taken.")
            .syntax("key newkey:key"),
        Command::data("copy", -3, WRITE | DENYOOM, copy)
            .key(1, RO | ACCESS)
            .key(2, OW | UPDATE)
            .doc("6.2.0", "O(1)", "Stores a key's value and deadline under another name too.")
            .syntax("source:key destination:key [DB destination-db:integer] [REPLACE]"),
        Command::data("move", 3, WRITE | FAST, move_key)
            .key(1, RW | ACCESS | UPDATE)
            .doc("1.0.0", "O(1)", "Transfers a key to a database that lacks it.")
            .syntax("key db:integer"),
        Command::data("keys", 2, READONLY, keys)
            .category(Category::DANGEROUS)
            .tips(&["request_policy:all_shards", "nondeterministic_output_order"])
            .doc("1.0.0", "O(N) in the keys of the database", "Lists the keys that fit a pattern.")
            .syntax("pattern:pattern"),
        Command::data("scan", -2, READONLY, scan)
            .tips(&["nondeterministic_output", "request_policy:special", "response_policy:special"])
            .doc("2.8.0", "O(count) per call", "Walks the keys a few at a time.")
            .syntax("cursor:integer [MATCH pattern:pattern] [COUNT count:integer] [TYPE type]"),
        Command::data("randomkey", 1, READONLY, randomkey)
            .tips(&[
                "request_policy:all_shards",
                "response_policy:special",
                "nondeterministic_output",
            ])
            .doc("1.0.0", "O(1)", "Picks a key at random."),
    ];
    commands.extend(super::dump::commands());
    commands.push(super::migrate::command());
    Family { group: "generic", category: Category::KEYSPACE, commands }
}

fn del(cx: &mut Context<'_>) -> Outcome {
    count(cx, Keyspace::remove)
}

fn count(cx: &mut Context<'_>, test: impl Fn(&mut Keyspace, Key<'_>) -> bool) -> Outcome {
    let mut count = 0;
    cx.keys.for_each(cx.args.keys(1), |keys, _, key| count += usize::from(test(keys, key)));
    cx.reply.count(count);
    Ok(())
}

fn type_of(cx: &mut Context<'_>) -> Outcome {
    cx.reply.simple(cx.keys.inspect(cx.args.key(1)).map_or("none", |entry| entry.kind().name()));
    Ok(())
}

/// Stores the value of `source`, which exists, as `target` in `database`.
fn duplicate(
    keys: &mut Keyspace,
    source: Key<'_>,
    (database, target): (usize, Key<'_>),
    removal_event: Option<&'static str>,
    arrival_event: &'static str,
) -> Outcome {
    let entry = keys.view(source).expect("the caller found it");
    // A string that its long name kept from showing as `embstr` stays `raw` under a short one.
    let stays_raw = entry.kind() == Kind::String && strings::encoding(entry) == "raw";
    let mut value = entry.to_owned_value();
    value.set_access(keys.access.fresh());
    if let Some(event) = removal_event {
        keys.write(source, |slot| {
            Ok(Change::new(Class::Generic, event).counting(0).when(slot.remove()))
        })?;
    }
    keys.in_database(database, |keys| {
        keys.write(target, |slot| {
            slot.put_owned(value);
            if stays_raw {
                slot.set_variant(true);
            }
            Ok(Change::new(Class::Generic, arrival_event).waking())
        })
    })?;
    Ok(())
}

fn rename(cx: &mut Context<'_>) -> Outcome {
    rename_if(cx, |_, _| true)?;
    cx.reply.ok();
    Ok(())
}

fn renamenx(cx: &mut Context<'_>) -> Outcome {
    let renamed = rename_if(cx, |keys, target| keys.peek(target).is_none())?;
    cx.reply.flag(renamed);
    Ok(())
}

fn rename_if(
    cx: &mut Context<'_>,
    allow: impl Fn(&mut Keyspace, Key<'_>) -> bool,
) -> Outcome<bool> {
    let (source, target) = (cx.args.key(1), cx.args.key(2));
    cx.keys.peek(source).ok_or(Error::NO_SUCH_KEY)?;
    let renames = source.bytes != target.bytes && allow(cx.keys, target);
    if renames {
        duplicate(cx.keys, source, (cx.keys.selected(), target), Some("rename_from"), "rename_to")?;
    }
    Ok(renames)
}

fn copy(cx: &mut Context<'_>) -> Outcome {
    let (mut database, mut replace, mut index) = (cx.keys.selected(), false, 3);
    while index < cx.args.len() {
        match &*cx.args.word(index) {
            b"REPLACE" => replace = true,
            b"DB" if index + 1 < cx.args.len() => {
                index += 1;
                database = cx.keys.database_number(cx.args.integer_in(index, Args::INT)?)?;
            }
            _ => return Err(Error::SYNTAX),
        }
        index += 1;
    }
    let (source, target) = (cx.args.key(1), cx.args.key(2));
    if database == cx.keys.selected() && source.bytes == target.bytes {
        return Err(SAME_OBJECT);
    }
    cx.keys.counts.unfit_for_cluster += u64::from(database != 0 || cx.keys.selected() != 0);
    let copies = cx.keys.read(source).is_some()
        && (replace || cx.keys.in_database(database, |keys| keys.peek(target).is_none()));
    if copies {
        duplicate(cx.keys, source, (database, target), None, "copy_to")?;
    }
    cx.reply.flag(copies);
    Ok(())
}

fn move_key(cx: &mut Context<'_>) -> Outcome {
    Error::unless_standalone(cx.config, "MOVE is")?;
    let (key, database) =
        (cx.args.key(1), cx.keys.database_number(cx.args.integer_in(2, Args::INT)?)?);
    if database == cx.keys.selected() {
        return Err(SAME_OBJECT);
    }
    cx.keys.counts.unfit_for_cluster += 1;
    let moves = cx.keys.peek(key).is_some()
        && cx.keys.in_database(database, |keys| keys.peek(key).is_none());
    if moves {
        duplicate(cx.keys, key, (database, key), Some("move_from"), "move_to")?;
    }
    cx.reply.flag(moves);
    Ok(())
}

fn keys(cx: &mut Context<'_>) -> Outcome {
    let listing = Listing::start(cx.keys, Filter::new(cx.args.at(1), None), None);
    cx.run_in_slices(listing);
    Ok(())
}

fn scan(cx: &mut Context<'_>) -> Outcome {
    let (cursor, options) = (scan::cursor(cx.args.at(1))?, ScanOptions::parse(cx.args, 2, None)?);
    if cx.leeway.is_exceeded_by(options.count.min(cx.keys.database().len())) {
        let filter = Filter::new(options.pattern.unwrap_or(b"*"), options.type_name);
        let listing = Listing::start(cx.keys, filter, Some((cursor, options.count)));
        cx.run_in_slices(listing);
        return Ok(());
    }
    let mut expired = Vec::new();
    scan::reply(cx.reply, |reply| {
        let mut items = 0;
        let cursor = cx.keys.database().scan(cursor, options.count, |entry| {
            if !options.matches(entry.key()) {
            } else if cx.keys.is_expired(entry) {
                expired.push(entry.key().to_vec());
            } else if options.type_name.is_none_or(|name| entry.kind().is_named(name)) {
                reply.bulk(entry.key());
                items += 1;
            }
        });
        (cursor, items)
    });
    expired.iter().for_each(|name| _ = is_live(cx, name));
    Ok(())
}

/// For a key that the request did not name. Such keys can be in any slots, so their expiries are
/// not passed on as one transaction unless the command is part of one.
fn is_live(cx: &mut Context<'_>, name: &[u8]) -> bool {
    let is_live = cx.keys.peek(Key::new(name)).is_some();
    if cx.leeway.may_wait() {
        cx.keys.effects.end_step();
    }
    is_live
}

fn randomkey(cx: &mut Context<'_>) -> Outcome {
    // An expired pick is removed, unless the data must stay still: then any pick has to do,
    // or on a replica, none.
    const TRIES_WHILE_STILL: usize = 100;
    let (mut tries, keys) = (0, cx.keys.database().len());
    while let Some(name) = cx.keys.database().random(cx.rng).map(|entry| entry.key().to_vec()) {
        tries += 1;
        let is_live = is_live(cx, &name);
        if is_live || (tries == TRIES_WHILE_STILL && cx.keys.database().len() == keys) {
            cx.reply.bulk_or_null((is_live || !cx.keys.is_of_replica).then_some(&name));
            return Ok(());
        }
    }
    cx.reply.null();
    Ok(())
}

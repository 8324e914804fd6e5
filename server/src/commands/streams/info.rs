//! Describing a stream, its groups and their consumers.

use store::stream::{Consumer, Group, Id, Pending, Span, Stream};

use super::ids::IdText;
use super::pending::{Listing, reply_owned};
use super::ranges::{reply_record, reply_span};
use super::{UNPREDICTABLE, limit, no_group, stream_in};
use crate::command::prelude::*;
use crate::commands::introspection::help;

pub fn commands() -> Vec<Command> {
    let about =
        |name, arity, handler| Command::data(name, arity, READONLY, handler).key(2, RO | ACCESS);
    let subcommands = [
        about("xinfo|stream", -3, stream).syntax("key [(FULL [COUNT count:integer])]").doc(
            "5.0.0",
            "O(1); with FULL, linear in the reply",
            "Describes a stream; with FULL, also its entries, groups and consumers.",
        ),
        about("xinfo|groups", 3, groups).syntax("key").doc(
            "5.0.0",
            "O(N) in the groups",
            "Describes each group of a stream.",
        ),
        about("xinfo|consumers", 4, consumers).tips(UNPREDICTABLE).syntax("key group").doc(
            "5.0.0",
            "O(N) in the consumers",
            "Describes each consumer of a group.",
        ),
        help("xinfo|help", "5.0.0"),
    ];
    vec![Command::container("xinfo", "5.0.0", "Describes streams.").subcommands(subcommands)]
}

/// Starts a field of a map, whose value comes next.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

fn stream(cx: &mut Context<'_>) -> Outcome {
    const DEFAULT_COUNT: usize = 10;
    let (args, reply) = (cx.args, &mut *cx.reply);
    let stream = stream_in(cx.keys.read(args.key(2)))?.ok_or(Error::NO_SUCH_KEY)?;
    let full = match args.len() {
        3 => None,
        4 if &*args.word(3) == b"FULL" => Some(DEFAULT_COUNT),
        6 if &*args.word(3) == b"FULL" && &*args.word(4) == b"COUNT" => Some(
            args.integer(5).map(|count| if count < 0 { DEFAULT_COUNT } else { limit(count) })?,
        ),
        _ => return Err(args.subcommand_error()),
    };
    let (log, history, producers) = (stream.log(), stream.history, &stream.producers);
    reply.map(if full.is_some() { 15 } else { 16 });
    field(reply, "length").count(log.len());
    field(reply, "radix-tree-keys").count(log.blocks());
    field(reply, "radix-tree-nodes").count(log.index_nodes());
    field(reply, "last-generated-id").bulk(IdText::new(history.last_id));
    field(reply, "max-deleted-entry-id").bulk(IdText::new(history.max_deleted));
    field(reply, "entries-added").integer(history.entries_added as i64);
    field(reply, "recorded-first-entry-id").bulk(IdText::new(stream.first_id()));
    field(reply, "idmp-duration").integer(producers.retention().seconds as i64);
    field(reply, "idmp-maxsize").count(producers.retention().per_producer);
    field(reply, "pids-tracked").count(producers.producers_len());
    field(reply, "iids-tracked").count(producers.messages_len());
    field(reply, "iids-added").integer(producers.recorded as i64);
    field(reply, "iids-duplicates").integer(producers.repeated as i64);

    let Some(limit) = full else {
        field(reply, "groups").count(stream.groups_len());
        for (name, record) in [("first-entry", log.first()), ("last-entry", log.last())] {
            match record {
                Some(record) => reply_record(field(reply, name), record, 2),
                None => field(reply, name).null(),
            }
        }
        return Ok(());
    };
    reply_span(field(reply, "entries"), log, Span::ALL, limit);
    field(reply, "groups").array(stream.groups_len());
    for (name, group) in stream.groups() {
        reply.map(8);
        field(reply, "name").bulk(&**name);
        reply_progress(reply, stream, group);
        field(reply, "pel-count").count(group.pending_len());
        field(reply, "nacked-count").count(group.released_len());
        let listing = Listing::new(None, limit, cx.now, |reply, id, pending, _| {
            reply_owned(reply, id, pending);
            reply_delivery(reply, pending);
        });
        listing.reply(field(reply, "pending"), group);
        field(reply, "consumers").array(group.consumers_len());
        for consumer in group.consumers() {
            reply_full_consumer(reply, group, consumer, limit, cx.now);
        }
    }
    Ok(())
}

fn reply_full_consumer(
    reply: &mut Reply,
    group: &Group,
    consumer: &Consumer,
    limit: usize,
    now: Millis,
) {
    reply.map(5);
    field(reply, "name").bulk(&**consumer.name());
    field(reply, "seen-time").integer(consumer.seen_at as i64);
    field(reply, "active-time").integer(consumer.active_at.map_or(-1, |time| time as i64));
    field(reply, "pel-count").count(consumer.pending_len());
    let encode = |reply: &mut Reply, id: Id, pending: &Pending, _| {
        reply.array(3);
        reply.bulk(IdText::new(id));
        reply_delivery(reply, pending);
    };
    Listing::new(Some(consumer.name().clone()), limit, now, encode)
        .reply(field(reply, "pending"), group);
}

fn reply_delivery(reply: &mut Reply, pending: &Pending) {
    reply.integer(pending.delivered_at() as i64);
    reply.integer(pending.deliveries as i64);
}

fn reply_progress(reply: &mut Reply, stream: &Stream, group: &Group) {
    field(reply, "last-delivered-id").bulk(IdText::new(group.last_delivered));
    let read = group.entries_read.map(|read| read as i64);
    for (name, count) in [("entries-read", read), ("lag", stream.extent().lag(group))] {
        match count {
            Some(count) => field(reply, name).integer(count),
            None => field(reply, name).null(),
        }
    }
}

fn groups(cx: &mut Context<'_>) -> Outcome {
    let stream = stream_in(cx.keys.read(cx.args.key(2)))?.ok_or(Error::NO_SUCH_KEY)?;
    let reply = &mut *cx.reply;
    reply.array(stream.groups_len());
    for (name, group) in stream.groups() {
        reply.map(6);
        field(reply, "name").bulk(&**name);
        field(reply, "consumers").count(group.consumers_len());
        field(reply, "pending").count(group.pending_len());
        reply_progress(reply, stream, group);
    }
    Ok(())
}

fn consumers(cx: &mut Context<'_>) -> Outcome {
    let (args, reply) = (cx.args, &mut *cx.reply);
    let stream = stream_in(cx.keys.read(args.key(2)))?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.group(args.at(3)).ok_or_else(|| no_group(args.at(2), args.at(3)))?;
    let since = |time: Millis| cx.now.saturating_sub(time) as i64;
    reply.array(group.consumers_len());
    for consumer in group.consumers() {
        reply.map(4);
        field(reply, "name").bulk(&**consumer.name());
        field(reply, "pending").count(consumer.pending_len());
        field(reply, "idle").integer(since(consumer.seen_at));
        field(reply, "inactive").integer(consumer.active_at.map_or(-1, since));
    }
    Ok(())
}

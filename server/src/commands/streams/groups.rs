//! Creating, moving and removing groups and their consumers.

use store::stream::{self, Group, Id, Stream};

use super::{event, ids, new_stream, no_group};
use crate::command::prelude::*;
use crate::commands::introspection::help;

const NO_KEY: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);

pub fn commands() -> Vec<Command> {
    let subcommands = [
        Command::data("xgroup|create", -5, WRITE | DENYOOM, create)
            .key(2, RW | INSERT)
            .syntax("key group <id|$> [MKSTREAM] [ENTRIESREAD entries-read:integer]")
            .doc("5.0.0", "O(1)", "Creates a group that will read what follows an id."),
        Command::data("xgroup|setid", -5, WRITE, set_id)
            .key(2, RW | UPDATE)
            .syntax("key group <id|$> [ENTRIESREAD entries-read:integer]")
            .doc("5.0.0", "O(1)", "Makes a group go on reading after another id."),
        Command::data("xgroup|destroy", 4, WRITE, destroy)
            .key(2, RW | DELETE)
            .syntax("key group")
            .doc("5.0.0", "O(1)", "Removes a group with its consumers and pending entries."),
        Command::data("xgroup|createconsumer", 5, WRITE | DENYOOM, create_consumer)
            .key(2, RW | INSERT)
            .syntax("key group consumer")
            .doc("6.2.0", "O(1)", "Adds a consumer to a group."),
        Command::data("xgroup|delconsumer", 5, WRITE, delete_consumer)
            .key(2, RW | DELETE)
            .syntax("key group consumer")
            .doc(
                "5.0.0",
                "O(log N) for each of its pending entries",
                "Removes a consumer with its pending entries.",
            ),
        help("xgroup|help", "5.0.0"),
    ];
    vec![Command::container("xgroup", "5.0.0", "Manages consumer groups.").subcommands(subcommands)]
}

#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(args: Args<'_>, creates: bool) -> Outcome<Self> {
        let (mut options, mut rest) = (Self::default(), 5..args.len());
        while let Some(index) = rest.next() {
            match &*args.word(index) {
                b"MKSTREAM" if creates => options.makes_stream = true,
                b"ENTRIESREAD" if !rest.is_empty() => {
                    rest.next();
                    let read = args.integer(index + 1)?;
                    if read < -1 {
                        return Err(Error::new("ERR value for ENTRIESREAD must be positive or -1"));
                    }
                    options.entries_read = read.try_into().ok();
                }
                _ => return Err(args.subcommand_error()),
            }
        }
        Ok(options)
    }

    fn entries_read(&self, stream: &Stream) -> Option<u64> {
        self.entries_read.map(|read| read.min(stream.history.entries_added))
    }
}

fn create(cx: &mut Context<'_>) -> Outcome {
    let (args, options) = (cx.args, Options::parse(cx.args, true)?);
    cx.keys.write(args.key(2), |slot| {
        let last_id = stream::edit(slot)?.map(|stream| stream.history.last_id);
        if last_id.is_none() && !options.makes_stream {
            return Err(NO_KEY);
        }
        let id = match args.at(4) {
            _ if args.len() > 8 => return Err(args.subcommand_error()),
            b"$" => last_id.unwrap_or(Id::MIN),
            text => ids::parse(text)?,
        };
        if last_id.is_none() {
            slot.put_object(Kind::Stream, None, new_stream(cx.config));
        }
        let stream = stream::edit(slot)?.ok_or(NO_KEY)?;
        match stream.add_group(args.at(3), Group::new(id, options.entries_read(stream))) {
            true => Ok(event("xgroup-create")),
            false => Err(Error::new("BUSYGROUP Consumer Group name already exists")),
        }
    })?;
    cx.reply.ok();
    Ok(())
}

fn edit_group<T>(
    stream: &mut Stream,
    args: Args<'_>,
    edit: impl FnOnce(&mut Group) -> T,
) -> Outcome<T> {
    let result = stream.edit_group(args.at(3), |group, _| edit(group));
    result.ok_or_else(|| no_group(args.at(2), args.at(3)))
}

fn set_id(cx: &mut Context<'_>) -> Outcome {
    let (args, options) = (cx.args, Options::parse(cx.args, false)?);
    cx.keys.write(args.key(2), |slot| {
        let stream = stream::edit(slot)?.ok_or(NO_KEY)?;
        let (last_id, entries_read) = (stream.history.last_id, options.entries_read(stream));
        edit_group(stream, args, |group| {
            group.last_delivered = match args.at(4) {
                _ if args.len() > 7 => return Err(args.subcommand_error()),
                b"$" => last_id,
                text => ids::parse_bound(text, 0)?,
            };
            group.entries_read = entries_read;
            Ok(event("xgroup-setid"))
        })?
    })?;
    cx.reply.ok();
    Ok(())
}

fn destroy(cx: &mut Context<'_>) -> Outcome {
    let destroyed = cx.keys.write(cx.args.key(2), |slot| {
        let stream = stream::edit(slot)?.ok_or(NO_KEY)?;
        let bytes = stream.group(cx.args.at(3)).map_or(0, |group| group.footprint());
        let Some(group) = stream.remove_group(cx.args.at(3)) else { return Ok(Change::NONE) };
        slot.discard_by_size(group, bytes);
        Ok(event("xgroup-destroy").waking())
    })?;
    cx.reply.flag(destroyed);
    Ok(())
}

fn create_consumer(cx: &mut Context<'_>) -> Outcome {
    let args = cx.args;
    let created = cx.keys.write(args.key(2), |slot| {
        let stream = stream::edit(slot)?.ok_or(NO_KEY)?;
        let created = edit_group(stream, args, |group| group.add_consumer(args.at(4), cx.now))?;
        Ok(event("xgroup-createconsumer").when(created))
    })?;
    cx.reply.flag(created);
    Ok(())
}

fn delete_consumer(cx: &mut Context<'_>) -> Outcome {
    let (args, mut pending) = (cx.args, None);
    cx.keys.write(args.key(2), |slot| {
        let stream = stream::edit(slot)?.ok_or(NO_KEY)?;
        let consumer = stream.group(args.at(3)).and_then(|group| group.consumer(args.at(4)));
        cx.leeway.allow(consumer.map_or(0, |consumer| consumer.pending_len()))?;
        pending = edit_group(stream, args, |group| group.remove_consumer(args.at(4)))?;
        Ok(event("xgroup-delconsumer").when(pending.is_some()))
    })?;
    cx.reply.count(pending.unwrap_or(0));
    Ok(())
}

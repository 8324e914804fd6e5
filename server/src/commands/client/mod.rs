//! CLIENT: a connection's own settings here, and its other subcommands in the files beside.

mod caching;
mod listing;
mod others;

use super::introspection::help;
use crate::command::prelude::*;
use crate::engine::Modes;

pub fn family() -> Family {
    let own = [
        Command::control("client|id", 2, ANY_TIME, id).doc(
            "5.0.0",
            "O(1)",
            "Gives the connection's number, which is never reused.",
        ),
        Command::control("client|getname", 2, ANY_TIME, getname).doc(
            "2.6.9",
            "O(1)",
            "Gives the connection's name.",
        ),
        Command::control("client|setname", 3, ANY_TIME, setname)
            .tips(EVERY_NODE)
            .doc("2.6.9", "O(1)", "Names the connection.")
            .syntax("connection-name"),
        Command::control("client|setinfo", 4, ANY_TIME, setinfo)
            .tips(EVERY_NODE)
            .doc("7.2.0", "O(1)", "Records which client library uses the connection.")
            .syntax("<LIB-NAME libname|LIB-VER libver>"),
        Command::control("client|reply", 3, ANY_TIME, reply)
            .doc("3.2.0", "O(1)", "Turns replies off, on, or off for one command.")
            .syntax("<ON|OFF|SKIP>"),
        Command::control("client|no-touch", 3, ANY_TIME, |cx| switch(cx, Modes::NO_TOUCH))
            .doc("7.2.0", "O(1)", "Keeps the connection's commands from marking keys as used.")
            .syntax("<ON|OFF>"),
        Command::control("client|no-evict", 3, ANY_TIME | ADMIN, |cx| switch(cx, Modes::NO_EVICT))
            .doc("7.0.0", "O(1)", "Exempts the connection from being closed to save memory.")
            .syntax("<ON|OFF>"),
    ];
    let client = Command::container("client", "2.4.0", "Shows and changes connections.")
        .subcommands(own)
        .subcommands(listing::commands())
        .subcommands(others::commands())
        .subcommands(caching::commands())
        .subcommands([help("client|help", "5.0.0")]);
    Family { group: "connection", category: Category::CONNECTION, commands: vec![client] }
}

/// Labels are printed in space-separated lists, so they hold only visible characters.
pub fn label(what: &[u8], text: &[u8]) -> Outcome<Vec<u8>> {
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(Error::quoting(
            "ERR ",
            what,
            " cannot contain spaces, newlines or special characters.",
        ));
    }
    Ok(text.to_vec())
}

fn id(cx: &mut Control<'_>) -> Outcome {
    let id = cx.client().id;
    cx.reply.integer(id as i64);
    Ok(())
}

fn getname(cx: &mut Control<'_>) -> Outcome {
    let name = &cx.engine.clients[cx.client_key].labels.name;
    cx.reply.bulk_or_null((!name.is_empty()).then_some(name));
    Ok(())
}

fn setname(cx: &mut Control<'_>) -> Outcome {
    cx.client().labels.name = label(b"Client names", cx.args.at(2))?;
    cx.reply.ok();
    Ok(())
}

fn setinfo(cx: &mut Control<'_>) -> Outcome {
    let args = cx.args;
    let labels = &mut cx.client().labels;
    let field = match &*args.word(2) {
        b"LIB-NAME" => &mut labels.library,
        b"LIB-VER" => &mut labels.library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", args.at(2), "'")),
    };
    *field = label(args.at(2), args.at(3))?;
    cx.reply.ok();
    Ok(())
}

fn reply(cx: &mut Control<'_>) -> Outcome {
    let word = cx.args.word(2);
    let modes = &mut cx.client().modes;
    match &*word {
        b"ON" => {
            *modes -= Modes::NO_REPLIES | Modes::SKIP_REPLY;
            cx.reply.ok();
        }
        b"OFF" => *modes |= Modes::NO_REPLIES,
        b"SKIP" => modes.set(Modes::SKIP_NEXT_REPLY, !modes.contains(Modes::NO_REPLIES)),
        _ => return Err(Error::SYNTAX),
    }
    Ok(())
}

fn switch(cx: &mut Control<'_>, mode: Modes) -> Outcome {
    let on = cx.args.either(2, "ON", "OFF").ok_or(Error::SYNTAX)?;
    cx.client().modes.set(mode, on);
    cx.reply.ok();
    Ok(())
}

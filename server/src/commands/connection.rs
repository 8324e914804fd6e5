//! Commands about the connection itself.

use resp::Protocol;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::introspection::help;
use crate::command::Flags;
use crate::command::prelude::*;
use crate::config::REDIS_VERSION;

const ANY_TIME: Flags = NOSCRIPT.union(LOADING).union(STALE);
const HANDSHAKE: Flags = ANY_TIME.union(FAST).union(NO_AUTH).union(ALLOW_BUSY);
const EVERY_NODE: &[&str] = &["request_policy:all_nodes", "response_policy:all_succeeded"];

pub fn family() -> Family {
    let commands = vec![
        Command::control("ping", -1, FAST, ping)
            .tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
            .doc("1.0.0", "O(1)", "Checks that the server answers.")
            .syntax("[message]"),
        Command::data("echo", 2, LOADING | STALE | FAST, echo)
            .doc("1.0.0", "O(1)", "Sends its argument back.")
            .syntax("message"),
        Command::control("select", 2, LOADING | STALE | FAST, select)
            .doc("1.0.0", "O(1)", "Switches the connection to another database.")
            .syntax("index:integer"),
        Command::control("auth", -2, HANDSHAKE, auth)
            .doc("1.0.0", "O(1)", "Logs the connection in.")
            .syntax("[username] password"),
        Command::control("hello", -1, HANDSHAKE, hello)
            .doc("6.0.0", "O(1)", "Chooses the protocol, and describes the server.")
            .syntax("[(protover:integer [AUTH (username password)] [SETNAME clientname])]"),
        Command::control("reset", 1, HANDSHAKE, reset).doc(
            "6.2.0",
            "O(1)",
            "Puts the connection back as it was when it opened.",
        ),
        Command::control("quit", -1, HANDSHAKE, quit)
            .doc("1.0.0", "O(1)", "Has the server close the connection.")
            .deprecated("7.2.0", "closing the connection"),
        Command::container("client", "2.4.0", "Shows and changes connections.").subcommands([
            Command::control("client|id", 2, ANY_TIME, client_id).doc(
                "5.0.0",
                "O(1)",
                "Gives the connection's number, which is never reused.",
            ),
            Command::control("client|getname", 2, ANY_TIME, client_getname).doc(
                "2.6.9",
                "O(1)",
                "Gives the connection's name.",
            ),
            Command::control("client|setname", 3, ANY_TIME, client_setname)
                .tips(EVERY_NODE)
                .doc("2.6.9", "O(1)", "Names the connection.")
                .syntax("connection-name"),
            Command::control("client|setinfo", 4, ANY_TIME, client_setinfo)
                .tips(EVERY_NODE)
                .doc("7.2.0", "O(1)", "Records which client library uses the connection.")
                .syntax("<LIB-NAME libname|LIB-VER libver>"),
            help("client|help", "5.0.0"),
        ]),
    ];
    Family { group: "connection", category: Category::CONNECTION, commands }
}

fn ping(cx: &mut Control<'_>) -> Outcome {
    match cx.args.len() {
        1 => cx.reply.raw(b"+PONG\r\n"),
        2 => cx.reply.argument(*cx.args, 1),
        _ => return Err(cx.args.arity_error()),
    }
    Ok(())
}

fn echo(cx: &mut Context<'_>) -> Outcome {
    cx.reply.argument(*cx.args, 1);
    Ok(())
}

fn select(cx: &mut Control<'_>) -> Outcome {
    let database =
        cx.engine.executor.keyspace.database_number(cx.args.integer_in(1, Args::INT)?)?;
    cx.client().database = database as u32;
    cx.reply.ok();
    Ok(())
}

fn auth(cx: &mut Control<'_>) -> Outcome {
    match cx.args.len() {
        2 if cx.engine.executor.config.requirepass.is_empty() => {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        2 => log_in(cx, b"default", cx.args.at(1))?,
        3 => log_in(cx, cx.args.at(1), cx.args.at(2))?,
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.ok();
    Ok(())
}

fn log_in(cx: &mut Control<'_>, user: &[u8], password: &[u8]) -> Outcome {
    let required = &cx.engine.executor.config.requirepass;
    // Digests have one length, so the time taken tells nothing of the password's.
    let matches = bool::from(Sha256::digest(password).ct_eq(&Sha256::digest(required)));
    if user != b"default" || !(matches || required.is_empty()) {
        return Err(Error::new("WRONGPASS invalid username-password pair or user is disabled."));
    }
    cx.client().authenticated = true;
    Ok(())
}

fn hello(cx: &mut Control<'_>) -> Outcome {
    let args = cx.args;
    let protocol = match args.get(1).map(integer) {
        None => cx.client().protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(Err(_)) => {
            return Err(Error::new("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut credentials, mut name, mut index) = (None, None, 2);
    while index < args.len() {
        match (&*args.word(index), args.get(index + 1), args.get(index + 2)) {
            (b"AUTH", Some(user), Some(password)) => {
                (credentials, index) = (Some((user, password)), index + 3)
            }
            (b"SETNAME", Some(given), _) => {
                (name, index) = (Some(label(b"Client names", given)?), index + 2)
            }
            _ => {
                return Err(Error::quoting(
                    "ERR Syntax error in HELLO option '",
                    args.at(index),
                    "'",
                ));
            }
        }
    }
    if let Some((user, password)) = credentials {
        log_in(cx, user, password)?;
    }
    if !cx.engine.is_authenticated(cx.client_key) {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    let client = cx.client();
    client.protocol = protocol;
    if let Some(name) = name {
        client.labels.name = name;
    }
    let id = client.id;

    let reply = &mut *cx.reply;
    reply.set_protocol(protocol);
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|text| reply.bulk(text));
    reply.count(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.integer(id as i64);
    ["mode", "standalone", "role", "master", "modules"].iter().for_each(|text| reply.bulk(text));
    reply.array(0);
    Ok(())
}

fn reset(cx: &mut Control<'_>) -> Outcome {
    let is_open = cx.engine.executor.config.requirepass.is_empty();
    let client = cx.client();
    (client.database, client.protocol, client.authenticated) = (0, Protocol::Resp2, is_open);
    client.labels.name = Vec::new();
    cx.reply.simple("RESET");
    Ok(())
}

fn quit(cx: &mut Control<'_>) -> Outcome {
    cx.client().closing = true;
    cx.reply.ok();
    Ok(())
}

/// Labels are printed in space-separated lists, so they hold only visible characters.
fn label(what: &[u8], text: &[u8]) -> Outcome<Vec<u8>> {
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(Error::quoting(
            "ERR ",
            what,
            " cannot contain spaces, newlines or special characters.",
        ));
    }
    Ok(text.to_vec())
}

fn client_id(cx: &mut Control<'_>) -> Outcome {
    let id = cx.client().id;
    cx.reply.integer(id as i64);
    Ok(())
}

fn client_getname(cx: &mut Control<'_>) -> Outcome {
    let name = &cx.engine.clients[cx.client_key].labels.name;
    cx.reply.bulk_or_null((!name.is_empty()).then_some(name));
    Ok(())
}

fn client_setname(cx: &mut Control<'_>) -> Outcome {
    cx.client().labels.name = label(b"Client names", cx.args.at(2))?;
    cx.reply.ok();
    Ok(())
}

fn client_setinfo(cx: &mut Control<'_>) -> Outcome {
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

//! Commands about the connection itself.

use resp::Protocol;

use super::client::label;
use crate::acl::{DEFAULT_NAME, UserId};
use crate::command::Flags;
use crate::command::prelude::*;
use crate::config::REDIS_VERSION;
use crate::engine::Modes;

const HANDSHAKE: Flags = ANY_TIME.union(FAST).union(NO_AUTH).union(ALLOW_BUSY);
const WAY_OUT: Flags = HANDSHAKE.union(NOT_QUEUED).union(WHILE_SUBSCRIBED);

pub fn family() -> Family {
    let commands = vec![
        Command::control("ping", -1, FAST | WHILE_SUBSCRIBED, ping)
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
            .secrets(|_, index| index > 0)
            .doc("1.0.0", "O(1)", "Logs the connection in.")
            .syntax("[username] password"),
        Command::control("hello", -1, HANDSHAKE, hello)
            .secrets(|request, index| {
                (index.saturating_sub(2)..index).any(|at| request[at].eq_ignore_ascii_case(b"AUTH"))
            })
            .doc("6.0.0", "O(1)", "Chooses the protocol, and describes the server.")
            .syntax("[(protover:integer [AUTH (username password)] [SETNAME clientname])]"),
        Command::control("reset", 1, WAY_OUT, reset).doc(
            "6.2.0",
            "O(1)",
            "Puts the connection back as it was when it opened.",
        ),
        Command::control("quit", -1, WAY_OUT, quit)
            .doc("1.0.0", "O(1)", "Has the server close the connection.")
            .deprecated("7.2.0", "closing the connection"),
    ];
    Family { group: "connection", category: Category::CONNECTION, commands }
}

fn ping(cx: &mut Control<'_>) -> Outcome {
    // A subscribed RESP2 client reads everything as a message.
    let as_message = cx.client().modes.contains(Modes::SUBSCRIBED) && !cx.reply.is_resp3();
    match cx.args.len() {
        1 | 2 if as_message => cx.reply.bulks([b"pong", cx.args.get(1).unwrap_or_default()]),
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
    let number = cx.args.integer_in(1, Args::INT)?;
    if number != 0 {
        Error::unless_standalone(&cx.engine.executor.config, "SELECT is")?;
        cx.engine.executor.keyspace.counts.unfit_for_cluster += 1;
    }
    let database = cx.engine.executor.keyspace.database_number(number)?;
    cx.client().database = database as u32;
    cx.reply.ok();
    Ok(())
}

fn auth(cx: &mut Control<'_>) -> Outcome {
    match cx.args.len() {
        2 if cx.engine.acl.user(UserId::DEFAULT).needs_no_password() => {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        2 => cx.engine.log_in(cx.client_key, DEFAULT_NAME, cx.args.at(1))?,
        3 => cx.engine.log_in(cx.client_key, cx.args.at(1), cx.args.at(2))?,
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.ok();
    Ok(())
}

fn hello(cx: &mut Control<'_>) -> Outcome {
    let mode = if cx.engine.cluster.is_some() { "cluster" } else { "standalone" };
    let role = if cx.engine.replication.is_replica() { "replica" } else { "master" };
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
        cx.engine.log_in(cx.client_key, user, password)?;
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
    reply.count(protocol.version());
    reply.bulk("id");
    reply.integer(id as i64);
    ["mode", mode, "role", role, "modules"].iter().for_each(|text| reply.bulk(text));
    reply.array(0);
    Ok(())
}

fn reset(cx: &mut Control<'_>) -> Outcome {
    cx.engine.reset(cx.client_key);
    cx.reply.simple("RESET");
    Ok(())
}

fn quit(cx: &mut Control<'_>) -> Outcome {
    cx.client().closing = true;
    cx.reply.ok();
    Ok(())
}

//! CLIENT LIST and CLIENT INFO.

use std::fmt::Write;

use crate::command::prelude::*;
use crate::config::IoThreads;
use crate::engine::{Client, Engine, Modes, Scope, Topic};
use crate::mail::{ClientKey, Peer};

pub fn commands() -> [Command; 2] {
    [
        Command::control("client|info", 2, ANY_TIME, info).tips(&["nondeterministic_output"]).doc(
            "6.2.0",
            "O(1)",
            "Describes this connection.",
        ),
        Command::control("client|list", -2, ANY_TIME | ADMIN, list)
            .tips(&["nondeterministic_output"])
            .doc("2.4.0", "O(N) in the clients", "Describes the connections, a line each.")
            .syntax("[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [ID client-id:integer...]"),
    ]
}

/// The test for a type of client that is named in LIST or KILL.
pub fn type_filter(name: &[u8]) -> Outcome<fn(&Client) -> bool> {
    Ok(match &*Word::new(name) {
        b"NORMAL" => {
            |client| !client.modes.intersects(Modes::SUBSCRIBED | Modes::REPLICA | Modes::REPLAYING)
        }
        b"PUBSUB" => |client| client.modes.contains(Modes::SUBSCRIBED),
        b"MASTER" => |client| client.modes.contains(Modes::REPLAYING),
        b"REPLICA" | b"SLAVE" => |client| client.modes.contains(Modes::REPLICA),
        _ => return Err(Error::quoting("ERR Unknown client type '", name, "'")),
    })
}

/// The client's end and the server's.
pub fn addresses(engine: &Engine, client: &Client) -> [String; 2] {
    match client.peer {
        Peer::Tcp { remote, local, .. } => [remote.to_string(), local.to_string()],
        Peer::Unix => {
            let path = engine.executor.config.unixsocket.clone().unwrap_or_default();
            [(); 2].map(|()| format!("{}:0", path.display()))
        }
    }
}

fn info(cx: &mut Control<'_>) -> Outcome {
    cx.reply.verbatim(describe(cx.engine, cx.client_key));
    Ok(())
}

fn list(cx: &mut Control<'_>) -> Outcome {
    let (args, clients) = (cx.args, &cx.engine.clients);
    let of_type = |filter: fn(&Client) -> bool| {
        clients.iter().filter(|(_, client)| filter(client)).map(|(key, _)| key).collect()
    };
    let keys: Vec<_> = match args.len() {
        2 => of_type(|_| true),
        4 if *args.word(2) == *b"TYPE" => of_type(type_filter(args.at(3))?),
        4.. if *args.word(2) == *b"ID" => {
            let ids = args.tail(3).iter().map(integer).collect::<Outcome<Vec<_>>>();
            let ids = ids.map_err(|_| Error::new("ERR Invalid client ID"))?;
            ids.into_iter().filter_map(|id| clients.with_id(id as u64)).collect()
        }
        _ => return Err(Error::SYNTAX),
    };
    cx.reply.verbatim(keys.into_iter().map(|key| describe(cx.engine, key)).collect::<String>());
    Ok(())
}

fn flags(engine: &Engine, key: ClientKey) -> String {
    let client = &engine.clients[key];
    let (has, tracking) = (|mode| client.modes.contains(mode), client.tracking.as_deref());
    let letters = [
        ('O', has(Modes::MONITORING)),
        ('S', has(Modes::REPLICA)),
        ('M', has(Modes::REPLAYING)),
        ('P', has(Modes::SUBSCRIBED)),
        ('x', has(Modes::QUEUEING)),
        ('b', engine.is_blocked(key)),
        ('t', has(Modes::TRACKING)),
        ('R', tracking.is_some_and(|mode| mode.redirect_is_broken)),
        ('B', tracking.is_some_and(|mode| mode.scope == Scope::Broadcast)),
        ('d', !engine.watches_are_intact(key)),
        ('r', has(Modes::READS_REPLICA)),
        ('U', matches!(client.peer, Peer::Unix)),
        ('e', has(Modes::NO_EVICT)),
        ('T', has(Modes::NO_TOUCH)),
    ];
    let flags: String =
        letters.into_iter().filter_map(|(letter, set)| set.then_some(letter)).collect();
    if flags.is_empty() { "N".into() } else { flags }
}

/// Buffers are borrowed only while they hold something, so the figures for reserved space are zero.
pub fn describe(engine: &Engine, key: ClientKey) -> String {
    let (client, clock) = (&engine.clients[key], &engine.executor.clock);
    let since = |ticks| clock.duration_of(clock.ticks().saturating_sub(ticks)).as_secs();
    let (gauges, labels, transaction) =
        (&client.gauges, &client.labels, client.transaction.as_deref());
    let (input, output) = (gauges.input.get(), gauges.output.get());
    let queued = transaction.map_or(0, |transaction| transaction.bytes as u64);
    let [address, local_address] = addresses(engine, client);
    let [channels, patterns, shards] = Topic::ALL.map(|topic| client.subscriptions.of(topic).len());
    let text = String::from_utf8_lossy;

    let mut line = String::new();
    let fields: &[(&str, &dyn std::fmt::Display)] = &[
        ("id", &client.id),
        ("addr", &address),
        ("laddr", &local_address),
        ("fd", &client.descriptor),
        ("name", &text(&labels.name)),
        ("age", &since(client.connected)),
        ("idle", &since(client.last_active)),
        ("flags", &flags(engine, key)),
        ("db", &client.database),
        ("sub", &channels),
        ("psub", &patterns),
        ("ssub", &shards),
        ("multi", &transaction.map_or(-1, |transaction| transaction.queued() as i64)),
        ("watch", &client.watched.len()),
        ("qbuf", &input),
        ("qbuf-free", &0),
        ("argv-mem", &0),
        ("multi-mem", &queued),
        ("rbs", &0),
        ("rbp", &0),
        ("obl", &0),
        ("oll", &gauges.output_pieces.get()),
        ("omem", &output),
        ("tot-mem", &client.footprint()),
        ("events", &if output > 0 { "rw" } else { "r" }),
        ("cmd", &client.last_command.map_or("NULL", |command| command.name)),
        ("user", &text(&engine.user_of(key).name)),
        ("redir", &client.redirect_id()),
        ("resp", &client.protocol.version()),
        ("lib-name", &text(&labels.library)),
        ("lib-ver", &text(&labels.library_version)),
        (
            "io-thread",
            &(client.io_loop
                + usize::from(engine.executor.config.io_threads != IoThreads::Fixed(1))),
        ),
        ("tot-net-in", &gauges.bytes_in.get()),
        ("tot-net-out", &gauges.bytes_out.get()),
        ("tot-cmds", &client.commands),
    ];
    for (name, value) in fields {
        write!(line, "{name}={value} ").expect("a string takes all writes");
    }
    line.pop();
    line + "\n"
}

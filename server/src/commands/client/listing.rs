//! CLIENT LIST and CLIENT INFO.

use crate::command::prelude::*;
use crate::engine::{Client, Modes};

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

fn info(cx: &mut Control<'_>) -> Outcome {
    cx.reply.verbatim(cx.engine.describe(cx.client_key));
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
    cx.reply.verbatim(keys.into_iter().map(|key| cx.engine.describe(key)).collect::<String>());
    Ok(())
}

//! Acting on other connections.

use std::time::Duration;

use super::listing::type_filter;
use crate::acl::Acl;
use crate::command::prelude::*;
use crate::engine::{Client, Engine};

pub fn commands() -> [Command; 4] {
    [
        Command::control("client|kill", -3, ANY_TIME | ADMIN, kill)
            .doc("2.4.0", "O(N) in the clients", "Closes the connections that pass every filter.")
            .syntax(
                "<ip:port:string|<[ID client-id:integer]|[TYPE <NORMAL|MASTER|SLAVE|REPLICA|PUBSUB>]\
                 |[USER username]|[ADDR ip:port:string]|[LADDR ip:port:string]|[SKIPME <YES|NO>]\
                 |[MAXAGE maxage:integer]>...>",
            ),
        Command::control("client|unblock", -3, ANY_TIME | ADMIN, unblock)
            .doc("5.0.0", "O(log N) in the clients", "Ends another connection's blocking command.")
            .syntax("client-id:integer [<TIMEOUT|ERROR>]"),
        Command::control("client|pause", -3, ANY_TIME | ADMIN, pause)
            .doc("3.0.0", "O(1)", "Holds back all commands, or all writes, for some milliseconds.")
            .syntax("timeout:integer [<WRITE|ALL>]"),
        Command::control("client|unpause", 2, ANY_TIME | ADMIN, unpause)
            .doc("6.2.0", "O(N) in the paused clients", "Ends a pause early."),
    ]
}

type Filter<'a> = Box<dyn Fn(&Engine, &Client) -> bool + 'a>;

fn at_address(end: usize, address: &[u8]) -> Filter<'_> {
    Box::new(move |engine, client| engine.addresses_of(client)[end].as_bytes() == address)
}

/// Returns the filters, and whether the caller is spared.
fn kill_filters<'a>(args: Args<'a>, acl: &Acl) -> Outcome<(Vec<Filter<'a>>, bool)> {
    if args.len() == 3 {
        return Ok((vec![at_address(0, args.at(2))], false));
    }
    let (mut filters, mut spares_caller) = (Vec::<Filter<'a>>::new(), true);
    for index in (3..=args.len()).step_by(2) {
        let value = args.get(index).ok_or(Error::SYNTAX)?;
        match &*args.word(index - 1) {
            b"ID" => {
                let id =
                    args.count(index, 1, Error::new("ERR client-id should be greater than 0"))?;
                filters.push(Box::new(move |_, client| client.id == id as u64));
            }
            b"MAXAGE" => {
                integer(value)
                    .map_err(|_| Error::new("ERR maxage is not an integer or out of range"))?;
                let age =
                    args.count(index, 1, Error::new("ERR maxage should be greater than 0"))?;
                filters.push(Box::new(move |engine, client| {
                    let clock = &engine.executor.clock;
                    clock.duration_of(clock.ticks() - client.connected).as_secs() >= age as u64
                }));
            }
            b"TYPE" => {
                let is_of_type = type_filter(value)?;
                filters.push(Box::new(move |_, client| is_of_type(client)));
            }
            b"ADDR" => filters.push(at_address(0, value)),
            b"LADDR" => filters.push(at_address(1, value)),
            b"USER" => {
                let user = acl
                    .find(value)
                    .ok_or_else(|| Error::quoting("ERR No such user '", value, "'"))?;
                filters.push(Box::new(move |_, client| client.user == user));
            }
            b"SKIPME" => spares_caller = args.either(index, "YES", "NO").ok_or(Error::SYNTAX)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok((filters, spares_caller))
}

fn kill(cx: &mut Control<'_>) -> Outcome {
    let (filters, spares_caller) = kill_filters(cx.args, &cx.engine.acl)?;
    let victims: Vec<_> = (cx.engine.clients.iter())
        .filter(|&(key, _)| !(spares_caller && key == cx.client_key))
        .filter(|(_, client)| filters.iter().all(|passes| passes(cx.engine, client)))
        .map(|(key, _)| key)
        .collect();
    victims.iter().for_each(|&victim| cx.kill(victim));
    match (cx.args.len(), victims.len()) {
        (3, 0) => return Err(Error::new("ERR No such client")),
        (3, _) => cx.reply.ok(),
        (_, count) => cx.reply.count(count),
    }
    Ok(())
}

fn unblock(cx: &mut Control<'_>) -> Outcome {
    let with_error = match cx.args.len() {
        3 => false,
        4 => (cx.args.either(3, "ERROR", "TIMEOUT"))
            .ok_or(Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?,
        _ => return Err(cx.args.subcommand_error()),
    };
    let error = with_error.then_some(Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"));
    let target = cx.engine.clients.with_id(cx.args.integer(2)? as u64);
    cx.reply.flag(target.is_some_and(|target| cx.engine.end_block(target, error)));
    Ok(())
}

fn pause(cx: &mut Control<'_>) -> Outcome {
    let holds_reads = match cx.args.len() {
        3 => true,
        4 => (cx.args.either(3, "ALL", "WRITE"))
            .ok_or(Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL"))?,
        _ => return Err(cx.args.subcommand_error()),
    };
    let duration = cx.args.timeout_millis(2, cx.engine.executor.clock.now())?;
    cx.engine.pause(duration.unwrap_or(Duration::ZERO), holds_reads);
    cx.reply.ok();
    Ok(())
}

fn unpause(cx: &mut Control<'_>) -> Outcome {
    cx.engine.unpause();
    cx.reply.ok();
    Ok(())
}

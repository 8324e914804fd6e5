//! Commands between primaries and replicas, and those that wait for them.

use std::time::Duration;

use crate::command::Condition;
use crate::command::prelude::*;
use crate::config::Primary;
use crate::engine::{AofState, Engine, LinkState, Modes, Origin};
use crate::persistence::Id;

const OPERATOR: crate::command::Flags = ADMIN.union(NOSCRIPT);
const EVERY_SHARD: &[&str] = &["request_policy:all_shards", "response_policy:agg_min"];
const LONGEST_HOST: usize = 255;

pub fn family() -> Family {
    let follower = |name| {
        Command::control(name, 3, OPERATOR | STALE | NO_ASYNC_LOADING, replicaof)
            .syntax("<(host port:integer)|(NO ONE)>")
    };
    let follows = "Makes the server a replica of another, or a primary again.";
    let commands = vec![
        follower("replicaof").doc("5.0.0", "O(1)", follows),
        follower("slaveof").doc("1.0.0", "O(1)", follows).deprecated("5.0.0", "`REPLICAOF`"),
        Command::control("psync", -3, OPERATOR | NO_ASYNC_LOADING | NO_MULTI, sync)
            .doc("2.8.0", "O(1)", "Starts replication from an offset, or from a snapshot.")
            .syntax("replicationid offset:integer"),
        Command::control("sync", 1, OPERATOR | NO_ASYNC_LOADING | NO_MULTI, sync).doc(
            "1.0.0",
            "O(1)",
            "Starts replication from a snapshot.",
        ),
        Command::control("replconf", -1, OPERATOR | LOADING | STALE | ALLOW_BUSY, replconf)
            .doc("3.0.0", "O(1)", "Passes a replica's settings and progress to its primary.")
            .internal(),
        Command::control("role", 1, NOSCRIPT | LOADING | STALE | FAST, role)
            .category(Category::ADMIN | Category::DANGEROUS)
            .doc(
                "2.8.12",
                "O(N) in the replicas",
                "Tells whether the server is a primary or a replica.",
            ),
        Command::control("failover", -1, OPERATOR | STALE, failover)
            .doc("6.2.0", "O(1)", "Changes places with a replica, and loses no write.")
            .syntax("[TO (host port:integer [FORCE])] [ABORT] [TIMEOUT milliseconds:integer]"),
    ];
    Family { group: "server", category: Category::empty(), commands }
}

pub fn waiting_family() -> Family {
    let commands = vec![
        Command::control("wait", 3, BLOCKING, wait)
            .tips(EVERY_SHARD)
            .doc("3.0.0", "O(1)", "Waits until replicas have this connection's writes.")
            .syntax("numreplicas:integer timeout:integer"),
        Command::control("waitaof", 4, BLOCKING, waitaof)
            .tips(EVERY_SHARD)
            .doc("7.2.0", "O(1)", "Waits until this connection's writes are synced to AOFs.")
            .syntax("numlocal:integer numreplicas:integer timeout:integer"),
    ];
    Family { group: "generic", category: Category::CONNECTION, commands }
}

fn address(args: Args<'_>, index: usize, bad_port: Error) -> Outcome<Primary> {
    let port =
        args.integer(index + 1).ok().and_then(|port| port.try_into().ok()).ok_or(bad_port)?;
    Ok(Primary { host: String::from_utf8_lossy(args.at(index)).into(), port })
}

fn replicaof(cx: &mut Control<'_>) -> Outcome {
    if cx.engine.cluster.is_some() {
        return Err(Error::new("ERR REPLICAOF not allowed in cluster mode."));
    }
    if cx.engine.replication.failover.is_some() {
        return Err(Error::new("ERR REPLICAOF not allowed while failing over."));
    }
    if *cx.args.word(1) == *b"NO" && *cx.args.word(2) == *b"ONE" {
        cx.engine.become_primary();
        cx.reply.ok();
        return Ok(());
    }
    if cx.client().modes.intersects(Modes::REPLICA | Modes::REPLAYING) {
        return Err(Error::new("ERR Command is not valid when client is a replica."));
    }
    let primary = address(cx.args, 1, Error::new("ERR Invalid master port"))?;
    let is_followed = cx.engine.replication.following.as_ref().is_some_and(|it| {
        it.primary.host.eq_ignore_ascii_case(&primary.host)
            && it.primary.port == primary.port
            && !matches!(it.state, LinkState::Stopped(_))
    });
    if is_followed {
        cx.reply.simple("OK Already connected to specified master");
    } else {
        cx.engine.become_replica(primary);
        cx.reply.ok();
    }
    Ok(())
}

fn sync(cx: &mut Control<'_>) -> Outcome {
    if cx.client().modes.intersects(Modes::REPLICA | Modes::MONITORING | Modes::REPLAYING) {
        return Ok(());
    }
    if cx.args.len() > 3 && *cx.args.word(3) == *b"FAILOVER" {
        if !cx.engine.replication.is_replica() {
            return Err(Error::new("ERR PSYNC FAILOVER can't be sent to a master."));
        } else if Id::parse(cx.args.at(1)) != Some(cx.engine.replication.history.id) {
            return Err(Error::new("ERR PSYNC FAILOVER replid must match my replid."));
        }
        cx.engine.become_primary();
    }
    let asked =
        cx.args.get(1).map(|id| cx.args.integer(2).map(|offset| (id, offset))).transpose()?;
    cx.engine.attach_replica(cx.client_key, asked, cx.reply)
}

fn replconf(cx: &mut Control<'_>) -> Outcome {
    let (args, key) = (cx.args, cx.client_key);
    if args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    for index in (1..args.len()).step_by(2) {
        let (value, introductions) = (args.at(index + 1), &mut cx.engine.replication.introductions);
        let is = |word: &str| value.eq_ignore_ascii_case(word.as_bytes());
        match &args.at(index).to_ascii_lowercase()[..] {
            b"ack" => {
                let offset = |index| u64::try_from(integer(args.get(index)?).ok()?).ok();
                let has_durable =
                    args.get(index + 2).is_some_and(|word| word.eq_ignore_ascii_case(b"fack"));
                if let Some(applied) = offset(index + 1) {
                    cx.engine.note_ack(key, applied, offset(index + 3).filter(|_| has_durable));
                }
                return Ok(());
            }
            b"getack" => {
                cx.engine.note_ack_asked();
                return Ok(());
            }
            b"listening-port" => {
                introductions.entry(key).or_default().port = integer(value)? as u16
            }
            b"ip-address" if value.len() > LONGEST_HOST => {
                let len = value.len();
                return Err(format!(
                    "ERR REPLCONF ip-address provided by replica instance is too long: {len} bytes"
                )
                .into());
            }
            b"ip-address" => {
                // It goes into INFO's lists and the log.
                let shown = value.iter().map(|&byte| {
                    if byte.is_ascii_graphic() && !b",=".contains(&byte) {
                        byte.into()
                    } else {
                        '?'
                    }
                });
                introductions.entry(key).or_default().host = Some(shown.collect());
            }
            b"capa" => {
                let introduction = introductions.entry(key).or_default();
                introduction.takes_marks |= is("eof");
                introduction.takes_new_ids |= is("psync2");
            }
            b"rdb-only" => {
                introductions.entry(key).or_default().wants_only_snapshot =
                    args.integer_in(index + 1, 0..=1)? == 1;
            }
            b"rdb-filter-only" if value.is_empty() || is("functions") => {
                introductions.entry(key).or_default().wants_functions = Some(!value.is_empty());
            }
            b"rdb-filter-only" => {
                return Err(Error::quoting("ERR Unsupported rdb-filter-only option: ", value, ""));
            }
            _ => {
                return Err(Error::quoting(
                    "ERR Unrecognized REPLCONF option: ",
                    args.at(index),
                    "",
                ));
            }
        }
    }
    cx.reply.ok();
    Ok(())
}

fn role(cx: &mut Control<'_>) -> Outcome {
    let (this, reply) = (&cx.engine.replication, &mut *cx.reply);
    if let Some(following) = &this.following {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&following.primary.host);
        reply.integer(following.primary.port.into());
        reply.bulk(match following.state {
            LinkState::Down => "connect",
            LinkState::Connecting => "connecting",
            LinkState::Introducing => "handshake",
            LinkState::Syncing => "sync",
            LinkState::Up => "connected",
            LinkState::Stopped(_) => "none",
        });
        reply.integer(if following.state == LinkState::Up {
            this.history.offset() as i64
        } else {
            -1
        });
        return Ok(());
    }
    let online = || this.replicas.iter().filter(|replica| replica.is_online());
    reply.array(3);
    reply.bulk("master");
    reply.integer(cx.engine.stream_end() as i64);
    reply.array(online().count());
    for replica in online() {
        let (port, offset) = (replica.introduction.port, replica.acknowledged.unwrap_or(0));
        reply.bulks([
            replica.host(&cx.engine.clients[replica.client]),
            port.to_string(),
            offset.to_string(),
        ]);
    }
    Ok(())
}

fn failover(cx: &mut Control<'_>) -> Outcome {
    if cx.engine.cluster.is_some() {
        return Err(Error::new(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
        ));
    }
    let args = cx.args;
    if args.len() == 2 && *args.word(1) == *b"ABORT" {
        let was_aborted = cx.engine.abort_failover("a client said ABORT");
        return was_aborted
            .then(|| cx.reply.ok())
            .ok_or(Error::new("ERR No failover in progress."));
    }
    let (mut target, mut timeout, mut is_forced, mut next) = (None, None, false, 1);
    while next < args.len() {
        next += match (&*args.word(next), args.len() - next) {
            (b"TIMEOUT", 2..) if timeout.is_none() => {
                let millis =
                    u64::try_from(args.integer(next + 1)?).ok().filter(|&millis| millis > 0);
                let millis =
                    millis.ok_or(Error::new("ERR FAILOVER timeout must be greater than 0"))?;
                timeout = Some(Duration::from_millis(millis));
                2
            }
            (b"TO", 3..) if target.is_none() => {
                target = Some(address(args, next + 1, Error::NOT_AN_INTEGER)?);
                3
            }
            (b"FORCE", _) if !std::mem::replace(&mut is_forced, true) => 1,
            _ => return Err(Error::SYNTAX),
        };
    }
    cx.engine.begin_failover(target, timeout, is_forced)?;
    cx.reply.ok();
    Ok(())
}

/// Where the client's writes end: in the stream, and in the log.
fn last_write(cx: &mut Control<'_>) -> (u64, u64) {
    cx.engine.settle_acting_client();
    // The writes of an unfinished transaction have no offset yet, and no replica has them.
    let is_unfinished = cx.origin != Origin::Client && cx.engine.step_has_effects();
    (if is_unfinished { u64::MAX } else { cx.client().wrote_through }, cx.client().awaits)
}

fn wait(cx: &mut Control<'_>) -> Outcome {
    if cx.engine.replication.is_replica() {
        return Err(Error::new(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 \
             if a replica is configured to be writable (which is not the default) writes to \
             replicas are just local and are not propagated.",
        ));
    }
    let (wanted, timeout) =
        (cx.args.integer(1)?, cx.args.timeout_millis(2, cx.engine.executor.clock.now())?);
    let (offset, _) = last_write(cx);
    let check = move |engine: &mut Engine, reply: &mut Reply, is_over: bool| {
        let count = engine.replicas_with(offset, false);
        (is_over || count as i64 >= wanted).then(|| reply.count(count)).map(Ok)
    };
    wait_for_acks(cx, Condition::blocking(timeout, check))
}

fn waitaof(cx: &mut Control<'_>) -> Outcome {
    const NO_AOF: Error =
        Error::new("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");
    let wants_local = cx.args.integer_in(1, 0..=1)? == 1;
    let wanted = cx.args.count(2, 0, Error::NOT_POSITIVE)?;
    let timeout = cx.args.timeout_millis(3, cx.engine.executor.clock.now())?;
    if cx.engine.replication.is_replica() {
        return Err(Error::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        ));
    }
    let (offset, round) = last_write(cx);
    let check = move |engine: &mut Engine, reply: &mut Reply, is_over: bool| {
        if wants_local && engine.appending.state == AofState::Off {
            return Some(Err(NO_AOF));
        }
        let (is_local, count) =
            (engine.appending.has_synced(round), engine.replicas_with(offset, true));
        (is_over || (is_local >= wants_local && count >= wanted)).then(|| {
            reply.array(2);
            reply.flag(is_local);
            reply.count(count);
            Ok(())
        })
    };
    wait_for_acks(cx, Condition::blocking(timeout, check))
}

fn wait_for_acks(cx: &mut Control<'_>, condition: Condition) -> Outcome {
    cx.wait_until(condition)?;
    if cx.wait.is_some() {
        cx.engine.ask_for_acks();
    }
    Ok(())
}

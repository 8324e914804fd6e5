//! Commands about whole databases and the server.

use resp::Arguments;
use tracing::{info, warn};

use super::introspection::help;
use crate::command::prelude::*;
use crate::command::{Condition, Flags};
use crate::config::{self, Rewritten, SetError};
use crate::engine::{Keyspace, Origin, Shutdown};
use crate::observe;
use crate::process::replace_file;

const OPERATOR: Flags = ADMIN.union(NOSCRIPT).union(LOADING).union(STALE);
const EVERY_SHARD: &[&str] = &["request_policy:all_shards", "response_policy:all_succeeded"];

pub fn family() -> Family {
    let drastic = Category::KEYSPACE | Category::DANGEROUS;
    let flusher = |name, handler| {
        Command::data(name, -1, WRITE, handler)
            .category(drastic)
            .tips(EVERY_SHARD)
            .syntax("[<ASYNC|SYNC>]")
    };
    let commands =
        vec![
            Command::data("dbsize", 1, READONLY | FAST, dbsize)
                .category(Category::KEYSPACE)
                .tips(&["request_policy:all_shards", "response_policy:agg_sum"])
                .doc("1.0.0", "O(1)", "Counts the keys of the selected database."),
            flusher("flushdb", |cx| flush(cx, |keys| keys.flush(keys.selected()))).doc(
                "1.0.0",
                "O(1)",
                "Empties the selected database.",
            ),
            flusher("flushall", |cx| flush(cx, Keyspace::flush_all)).doc(
                "1.0.0",
                "O(1) per database",
                "Empties every database.",
            ),
            Command::data("swapdb", 3, WRITE | FAST, swapdb)
                .category(drastic)
                .doc("4.0.0", "O(1)", "Exchanges the contents of two databases.")
                .syntax("index1:integer index2:integer"),
            Command::control("time", 1, LOADING | STALE | FAST, time)
                .tips(&["nondeterministic_output"])
                .doc("2.6.0", "O(1)", "Gives the server's Unix time in seconds and microseconds."),
            Command::control("info", -1, LOADING | STALE, info)
                .category(Category::DANGEROUS)
                .tips(&[
                    "nondeterministic_output",
                    "request_policy:all_shards",
                    "response_policy:special",
                ])
                .doc("1.0.0", "O(1)", "Reports the server's state and counters.")
                .syntax("[section...]"),
            Command::control("shutdown", -1, OPERATOR | NO_MULTI | ALLOW_BUSY, shutdown)
                .doc("1.0.0", "O(1)", "Stops the server.")
                .syntax("[<NOSAVE|SAVE>] [NOW] [FORCE] [ABORT]"),
            Command::container("config", "2.0.0", "Reads and changes directives.").subcommands([
                Command::control("config|get", -3, OPERATOR, config_get)
                    .doc(
                        "2.0.0",
                        "O(N) in the patterns",
                        "Gives the directives that fit some patterns.",
                    )
                    .syntax("parameter..."),
                Command::control("config|set", -4, OPERATOR, config_set)
                    .secrets(may_be_password)
                    .tips(EVERY_NODE)
                    .doc("2.0.0", "O(N) in the directives", "Changes directives, all or none.")
                    .syntax("(parameter value)..."),
                Command::control("config|resetstat", 2, OPERATOR, config_resetstat)
                    .tips(EVERY_NODE)
                    .doc("2.0.0", "O(1)", "Sets the counters of INFO back to zero."),
                Command::control("config|rewrite", 2, OPERATOR, config_rewrite)
                    .tips(EVERY_NODE)
                    .doc("2.8.0", "O(1)", "Saves the configuration in its file."),
                help("config|help", "5.0.0"),
            ]),
        ];
    Family { group: "server", category: Category::empty(), commands }
}

fn dbsize(cx: &mut Context<'_>) -> Outcome {
    cx.reply.count(cx.keys.database().len());
    Ok(())
}

/// SYNC and ASYNC are alike: the keys are gone at once, and their memory is freed meanwhile.
fn flush(cx: &mut Context<'_>, empty: fn(&mut Keyspace)) -> Outcome {
    if cx.args.len() > 2 || (cx.args.len() == 2 && !matches!(&*cx.args.word(1), b"SYNC" | b"ASYNC"))
    {
        return Err(Error::SYNTAX);
    }
    empty(cx.keys);
    cx.reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context<'_>) -> Outcome {
    Error::unless_standalone(cx.config, "SWAPDB is")?;
    let number = |index, error| cx.args.integer_in(index, Args::INT).map_err(|_| Error::new(error));
    let first = number(1, "ERR invalid first DB index")?;
    let second = number(2, "ERR invalid second DB index")?;
    cx.keys.swap(cx.keys.database_number(first)?, cx.keys.database_number(second)?);
    cx.keys.counts.unfit_for_cluster += 1;
    cx.reply.ok();
    Ok(())
}

fn time(cx: &mut Control<'_>) -> Outcome {
    let clock = &cx.engine.executor.clock;
    let now = if cx.origin == Origin::Script {
        cx.engine.scripting.time(clock)
    } else {
        clock.since_epoch()
    };
    cx.reply.array(2);
    cx.reply.bulk_integer(now.as_secs());
    cx.reply.bulk_integer(now.subsec_micros());
    Ok(())
}

fn info(cx: &mut Control<'_>) -> Outcome {
    let sections: Vec<_> = cx.args.tail(1).iter().collect();
    cx.reply.verbatim(observe::info::render(cx.engine, cx.host, &sections));
    Ok(())
}

fn shutdown(cx: &mut Control<'_>) -> Outcome {
    let words: Vec<_> = (1..cx.args.len()).map(|index| cx.args.word(index)).collect();
    let count = |option: &str| words.iter().filter(|word| word[..] == *option.as_bytes()).count();
    let [save, no_save, now, force, abort] = ["SAVE", "NOSAVE", "NOW", "FORCE", "ABORT"].map(count);
    if save + no_save + now + force + abort < words.len()
        || (abort > 0 && abort < words.len())
        || (save > 0 && no_save > 0)
    {
        return Err(Error::SYNTAX);
    }
    if let Some(refusal) = cx.engine.busy_refusal().filter(|_| no_save + abort == 0) {
        return Err(refusal);
    }
    if abort > 0 {
        return cx
            .engine
            .abort_shutdown()
            .then(|| cx.reply.ok())
            .ok_or(Error::new("ERR No shutdown in progress."));
    }
    info!("A client asked for a shutdown");
    let save = (save + no_save > 0).then_some(save > 0);
    cx.engine.shut_down(Shutdown { save, now: now > 0, force: force > 0 }, cx.host);
    cx.wait_until(Condition::working(|engine, _, _| match engine.is_stopping() {
        true => Some(Ok(())),
        false => (!engine.is_draining())
            .then_some(Err(Error::new("ERR Errors trying to SHUTDOWN. Check logs."))),
    }))
}

fn config_get(cx: &mut Control<'_>) -> Outcome {
    let patterns: Vec<_> = cx.args.tail(2).iter().collect();
    let found = cx.engine.executor.config.get(&patterns);
    cx.reply.map(found.len());
    for (name, value) in found {
        cx.reply.bulk(name);
        cx.reply.bulk(value);
    }
    Ok(())
}

/// A misspelt name, or a password with a blank in it, must not give the password away.
fn may_be_password(request: Arguments<'_>, index: usize) -> bool {
    match index {
        0 | 1 => false,
        _ if index.is_multiple_of(2) => config::is_sensitive(request.at(index)).is_none(),
        _ => config::is_sensitive(request.at(index - 1)) != Some(false),
    }
}

fn config_set(cx: &mut Control<'_>) -> Outcome {
    if !cx.args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let is_local = cx.client().peer.is_local();
    let config = &mut cx.engine.executor.config;
    let may_set_protected = config.enable_protected_configs.allows(is_local);
    let pairs: Vec<_> = cx.args.tail(2).pairs().collect();
    let changed = config.with(&pairs, may_set_protected);
    let applied = changed.and_then(|new| {
        let (storage, name) = (&mut cx.engine.storage, String::from_utf8_lossy(pairs[0].0));
        storage.claim(&new).map_err(|error| SetError::failed(&name, error))?;
        cx.host.reconfigure(config, &new).inspect_err(|_| drop(storage.claim(config)))?;
        Ok(new)
    });
    let old = std::mem::replace(config, applied.map_err(|error| error.to_string())?);
    if config.requirepass != old.requirepass {
        cx.engine.acl.require_password(&config.requirepass);
        cx.host.shared().require_login(cx.engine.acl.requires_login());
    }
    cx.engine.update_journal();
    cx.engine.tune_diagnosis();
    cx.engine.configure_cluster();
    cx.engine.configure_memory();
    cx.engine
        .follow_appendonly(cx.host)
        .map_err(|error| SetError::failed("appendonly", error).to_string())?;
    if cx.origin == Origin::Client {
        cx.engine.start_wanted_snapshot(cx.host);
    }
    cx.reply.ok();
    Ok(())
}

fn config_rewrite(cx: &mut Control<'_>) -> Outcome {
    let config = &cx.engine.executor.config;
    let Some(path) = &config.file else {
        return Err(Error::new("ERR The server is running without a config file"));
    };
    let rewritten = Rewritten::of(path, config).and_then(|mut file| {
        cx.engine.acl.rewrite(&mut file, config, cx.engine.registry)?;
        replace_file(path, &file.text())
    });
    if let Err(error) = rewritten {
        warn!("CONFIG REWRITE failed: {error}");
        return Err(format!("ERR Rewriting config file: {error}").into());
    }
    info!("CONFIG REWRITE executed with success.");
    cx.reply.ok();
    Ok(())
}

fn config_resetstat(cx: &mut Control<'_>) -> Outcome {
    cx.engine.reset_stats();
    cx.engine.executor.keyspace.counts = Default::default();
    cx.engine.acl.log.totals = Default::default();
    cx.engine.replication.counts = Default::default();
    cx.engine.samples().reset();
    cx.engine.reset_memory_counts();
    cx.engine.cluster.iter_mut().for_each(|node| node.reset_usage());
    cx.host.shared().reset_counts();
    cx.reply.ok();
    Ok(())
}

//! SLOWLOG and LATENCY.

use super::introspection::help;
use crate::command::prelude::*;
use crate::engine::diagnosis::Distribution;

const SPECIAL: &[&str] =
    &["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"];

pub fn family() -> Family {
    let slowlog =
        |name, arity, handler| Command::control(name, arity, ADMIN | LOADING | STALE, handler);
    let latency = |name, arity, handler| {
        Command::control(name, arity, ADMIN | ANY_TIME, handler).tips(SPECIAL)
    };
    let commands = vec![
        Command::container("slowlog", "2.2.12", "Reads the log of slow commands.").subcommands([
            slowlog("slowlog|get", -2, slowlog_get)
                .tips(&["request_policy:all_nodes", "nondeterministic_output"])
                .doc("2.2.12", "O(N) in the entries", "Gives the latest entries; -1 gives all.")
                .syntax("[count:integer]"),
            slowlog("slowlog|len", 2, slowlog_len)
                .tips(&[
                    "request_policy:all_nodes",
                    "response_policy:agg_sum",
                    "nondeterministic_output",
                ])
                .doc("2.2.12", "O(1)", "Counts the entries."),
            slowlog("slowlog|reset", 2, slowlog_reset).tips(EVERY_NODE).doc(
                "2.2.12",
                "O(N) in the entries",
                "Forgets the entries.",
            ),
            help("slowlog|help", "6.2.0"),
        ]),
        Command::container("latency", "2.8.13", "Reports delays and their causes.").subcommands([
            latency("latency|latest", 2, latest).doc(
                "2.8.13",
                "O(1)",
                "Gives each event's last and worst spike.",
            ),
            latency("latency|history", 3, history)
                .doc("2.8.13", "O(1)", "Gives the times and lengths of an event's spikes.")
                .syntax("event"),
            latency("latency|graph", 3, graph)
                .doc("2.8.13", "O(1)", "Draws an event's spikes.")
                .syntax("event"),
            latency("latency|doctor", 2, doctor).doc(
                "2.8.13",
                "O(1)",
                "Explains the spikes, and what to do about them.",
            ),
            latency("latency|reset", -2, reset)
                .tips(&["request_policy:all_nodes", "response_policy:agg_sum"])
                .doc("2.8.13", "O(1)", "Forgets the spikes of some events, or of all.")
                .syntax("[event...]"),
            latency("latency|histogram", -2, histogram)
                .doc("7.0.0", "O(N) in the commands", "Gives the spread of commands' durations.")
                .syntax("[command...]"),
            help("latency|help", "2.8.13"),
        ]),
    ];
    Family { group: "server", category: Category::empty(), commands }
}

fn slowlog_get(cx: &mut Control<'_>) -> Outcome {
    let count = match cx.args.len() {
        2 => 10,
        3 if cx.args.at(2) == b"-1" => usize::MAX,
        3 => cx.args.count(2, 0, Error::new("ERR count should be greater than or equal to -1"))?,
        _ => return Err(cx.args.subcommand_error()),
    };
    let entries = cx.engine.diagnosis.slowlog.entries.iter().take(count);
    cx.reply.array(entries.len());
    for entry in entries {
        cx.reply.array(6);
        cx.reply.integer(entry.id as i64);
        cx.reply.integer(entry.time.as_secs() as i64);
        cx.reply.integer(entry.duration.as_micros() as i64);
        cx.reply.bulks(&entry.words);
        cx.reply.bulk(&entry.address);
        cx.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn slowlog_len(cx: &mut Control<'_>) -> Outcome {
    cx.reply.count(cx.engine.diagnosis.slowlog.entries.len());
    Ok(())
}

fn slowlog_reset(cx: &mut Control<'_>) -> Outcome {
    cx.engine.diagnosis.slowlog.entries.clear();
    cx.reply.ok();
    Ok(())
}

fn integers(reply: &mut Reply, values: &[u64]) {
    values.iter().for_each(|&value| reply.integer(value as i64));
}

fn latest(cx: &mut Control<'_>) -> Outcome {
    let events = &cx.engine.diagnosis.latency.events;
    cx.reply.array(events.len());
    for (event, series) in events {
        let spike = series.latest();
        cx.reply.array(4);
        cx.reply.bulk(event.name());
        integers(cx.reply, &[spike.unix_seconds, spike.millis, series.worst_ever]);
    }
    Ok(())
}

fn history(cx: &mut Control<'_>) -> Outcome {
    let found = cx.engine.diagnosis.latency.named(cx.args.at(2));
    cx.reply.array(found.map_or(0, |(_, series)| series.spikes.len()));
    for spike in found.iter().flat_map(|(_, series)| &series.spikes) {
        cx.reply.array(2);
        integers(cx.reply, &[spike.unix_seconds, spike.millis]);
    }
    Ok(())
}

fn graph(cx: &mut Control<'_>) -> Outcome {
    let name = cx.args.at(2);
    let Some((event, series)) = cx.engine.diagnosis.latency.named(name) else {
        return Err(Error::quoting("ERR No samples available for event '", name, "'"));
    };
    cx.reply.verbatim(series.graph(event, cx.engine.executor.clock.since_epoch().as_secs()));
    Ok(())
}

fn doctor(cx: &mut Control<'_>) -> Outcome {
    let now = cx.engine.executor.clock.since_epoch().as_secs();
    cx.reply.verbatim(cx.engine.diagnosis.latency.report(&cx.engine.executor.config, now));
    Ok(())
}

fn reset(cx: &mut Control<'_>) -> Outcome {
    let (events, names) = (&mut cx.engine.diagnosis.latency.events, cx.args.tail(2));
    let before = events.len();
    events.retain(|event, _| {
        let is_it = |name: &[u8]| name.eq_ignore_ascii_case(event.name().as_bytes());
        !names.is_empty() && !names.iter().any(is_it)
    });
    cx.reply.count(before - events.len());
    Ok(())
}

fn histogram(cx: &mut Control<'_>) -> Outcome {
    let registry = cx.engine.registry;
    let mut commands: Vec<&Command> = Vec::new();
    if cx.args.len() == 2 {
        commands.extend(registry.all());
    }
    for named in cx.args.tail(2).iter().filter_map(|name| registry.find(name)) {
        for command in std::iter::once(named).chain(&named.subcommands) {
            if !commands.iter().any(|listed| listed.id == command.id) {
                commands.push(command);
            }
        }
    }
    let measure =
        |it: &Command| Some((it.name, Distribution::of_command(it, &cx.engine.executor)?));
    let measured: Vec<_> = commands.into_iter().filter_map(measure).collect();
    cx.reply.map(measured.len());
    for (name, durations) in measured {
        let mut buckets: Vec<_> = durations.by_doubling().filter(|&(_, count)| count > 0).collect();
        buckets.dedup_by_key(|&mut (_, count)| count);
        cx.reply.bulk(name);
        cx.reply.map(2);
        cx.reply.bulk("calls");
        cx.reply.integer(durations.count() as i64);
        cx.reply.bulk("histogram_usec");
        cx.reply.map(buckets.len());
        buckets.into_iter().for_each(|(micros, count)| integers(cx.reply, &[micros, count]));
    }
    Ok(())
}

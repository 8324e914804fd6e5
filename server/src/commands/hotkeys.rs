//! HOTKEYS.

use std::time::Duration;

use cluster::{Slot as HashSlot, SlotSet};

use super::cluster::slot_at;
use super::introspection::help;
use crate::command::prelude::*;
use crate::engine::diagnosis::hotkeys::{Moment, Ranking, Survey};

pub fn family() -> Family {
    let operator = |name, arity, handler| {
        Command::control(name, arity, ADMIN | NOSCRIPT, handler).tips(&["request_policy:special"])
    };
    let summary = "Finds the keys that cost the most time or traffic.";
    let hotkeys = Command::container("hotkeys", "8.6.0", summary).subcommands([
        operator("hotkeys|start", -2, start)
            .doc("8.6.0", "O(1)", "Begins to measure, and forgets earlier results.")
            .syntax("METRICS count:integer [CPU] [NET] [COUNT k:integer] [DURATION seconds:integer] [SAMPLE ratio:integer] \
                 [SLOTS count:integer slot:integer...]"),
        operator("hotkeys|stop", 2, stop).doc("8.6.0", "O(1)", "Stops, and keeps the results."),
        operator("hotkeys|get", 2, get)
            .tips(&["nondeterministic_output", "request_policy:special", "response_policy:special"])
            .doc("8.6.0", "O(1)", "Gives the results so far."),
        operator("hotkeys|reset", 2, reset).doc("8.6.0", "O(1)", "Forgets the results."),
        help("hotkeys|help", "8.6.1"),
    ]);
    Family { group: "server", category: Category::empty(), commands: vec![hotkeys] }
}

fn start(cx: &mut Control<'_>) -> Outcome {
    if cx.engine.diagnosis.running_survey().is_some() {
        return Err(Error::new("ERR hotkey tracking session already in progress"));
    }
    let mut survey = Survey::new(cx.engine.executor.clock.since_epoch());
    let mut at = read_metrics(cx.args, &mut survey)?;
    while at < cx.args.len() {
        let value = |most, error| bounded(cx.args, at + 1, most, error);
        match &*cx.args.word(at) {
            _ if at + 1 == cx.args.len() => return Err(Error::SYNTAX),
            b"COUNT" => survey.count = value(64, "ERR COUNT must be between 1 and 64")?,
            b"DURATION" => {
                let seconds = value(1_000_000, "ERR DURATION must be between 1 and 1000000")?;
                survey.limit = Some(Duration::from_secs(seconds as u64));
            }
            b"SAMPLE" => {
                let ratio = value(i32::MAX as usize, "ERR SAMPLE ratio must be positive")?;
                survey.sample_ratio = ratio as u32;
            }
            b"SLOTS" if !survey.slots.is_empty() => {
                return Err(Error::new("ERR SLOTS parameter already specified"));
            }
            b"SLOTS" => {
                survey.slots = read_slots(cx, at + 1)?;
                at += survey.slots.len();
            }
            _ => return Err(Error::SYNTAX),
        }
        at += 2;
    }
    cx.engine.diagnosis.hotkeys = Some(survey);
    cx.engine.tune_diagnosis();
    cx.reply.ok();
    Ok(())
}

fn bounded(args: Args<'_>, index: usize, most: usize, error: &'static str) -> Outcome<usize> {
    let count = args.count(index, 1, Error::new(error))?;
    if count <= most { Ok(count) } else { Err(Error::new(error)) }
}

/// Returns the index of what follows the metrics.
fn read_metrics(args: Args<'_>, survey: &mut Survey) -> Outcome<usize> {
    if args.len() < 4 || &*args.word(2) != b"METRICS" {
        return Err(Error::new("ERR METRICS parameter is required"));
    }
    let end = 4 + bounded(args, 3, 2, "ERR METRICS count must be > 0 and <= 2")?;
    if end > args.len() {
        return Err(Error::new("ERR METRICS count does not match number of metric types provided"));
    }
    for index in 4..end {
        let (ranking, name) = match &*args.word(index) {
            b"CPU" => (&mut survey.by_ticks, "CPU"),
            b"NET" => (&mut survey.by_bytes, "NET"),
            _ => continue,
        };
        if ranking.replace(Ranking::default()).is_some() {
            return Err(format!("ERR METRICS {name} defined more than once!").into());
        }
    }
    match survey.by_ticks.is_some() || survey.by_bytes.is_some() {
        true => Ok(end),
        false => Err(Error::new("ERR METRICS no valid metrics passed. Supported: CPU|NET")),
    }
}

fn read_slots(cx: &Control<'_>, count_at: usize) -> Outcome<SlotSet> {
    let Some(node) = &cx.engine.cluster else {
        return Err(Error::new("ERR SLOTS parameter cannot be used in non-cluster mode"));
    };
    let count =
        bounded(cx.args, count_at, HashSlot::COUNT, "ERR SLOTS count must be between 1 and 16384")?;
    if count_at + count >= cx.args.len() {
        return Err(Error::new("ERR not enough slot numbers provided"));
    }
    let mut slots = SlotSet::default();
    for index in count_at + 1..=count_at + count {
        let slot = slot_at(cx.args, index)?;
        if !node.served_slots().contains(slot) {
            return Err(format!("ERR slot {slot} not handled by this node").into());
        } else if slots.contains(slot) {
            return Err(Error::new("ERR duplicate slot number"));
        }
        slots.insert(slot);
    }
    Ok(slots)
}

fn stop(cx: &mut Control<'_>) -> Outcome {
    match cx.engine.stop_survey() {
        true => cx.reply.ok(),
        false => cx.reply.null(),
    }
    Ok(())
}

fn reset(cx: &mut Control<'_>) -> Outcome {
    if cx.engine.diagnosis.running_survey().is_some() {
        return Err(Error::new("ERR hotkey tracking session in progress, stop tracking first"));
    }
    cx.engine.diagnosis.hotkeys = None;
    cx.reply.ok();
    Ok(())
}

fn get(cx: &mut Control<'_>) -> Outcome {
    let (clock, reply) = (&cx.engine.executor.clock, &mut *cx.reply);
    let Some(survey) = &cx.engine.diagnosis.hotkeys else {
        reply.null();
        return Ok(());
    };
    let (start, end) =
        (survey.start, survey.end.unwrap_or_else(|| Moment::at(clock.since_epoch())));
    let millis = |from: Duration, to: Duration| to.saturating_sub(from).as_millis() as u64;
    let micros = |ticks| clock.duration_of(ticks).as_micros() as u64;
    let has_slots = !survey.slots.is_empty();
    let costs = [
        ("sampled-commands-selected-slots", survey.sampled, has_slots && survey.sample_ratio > 1),
        ("all-commands-selected-slots", survey.selected, has_slots),
        ("all-commands-all-slots", survey.all, true),
    ];
    let costs = costs.iter().filter(|(.., is_shown)| *is_shown);
    let times = costs.clone().map(|(name, cost, _)| (format!("{name}-us"), micros(cost.ticks)));
    let bytes = costs.map(|(name, cost, _)| (format!("net-bytes-{name}"), cost.bytes));
    let costs: Vec<_> = times.chain(bytes).collect();
    let mut totals = vec![
        ("collection-start-time-unix-ms", millis(Duration::ZERO, start.since_epoch)),
        ("collection-duration-ms", millis(start.since_epoch, end.since_epoch)),
    ];
    let mut rankings = Vec::new();
    if let Some(ranking) = &survey.by_ticks {
        totals.push(("total-cpu-time-user-ms", millis(start.cpu.user, end.cpu.user)));
        totals.push(("total-cpu-time-sys-ms", millis(start.cpu.system, end.cpu.system)));
        let top = ranking.top(survey.count).into_iter();
        rankings.push(("by-cpu-time-us", top.map(|(key, ticks)| (key, micros(ticks))).collect()));
    }
    if let Some(ranking) = &survey.by_bytes {
        totals.push(("total-net-bytes", survey.selected.bytes));
        rankings.push(("by-net-bytes", ranking.top(survey.count)));
    }

    reply.array(1);
    reply.map(3 + costs.len() + totals.len() + rankings.len());
    pair(reply, "tracking-active", survey.end.is_none().into());
    pair(reply, "sample-ratio", survey.sample_ratio.into());
    reply.bulk("selected-slots");
    match &cx.engine.cluster {
        Some(node) if !has_slots => slot_ranges(reply, node.served_slots()),
        Some(_) => slot_ranges(reply, &survey.slots),
        None => slot_ranges(reply, &SlotSet::all()),
    }
    costs.into_iter().for_each(|(name, value)| pair(reply, name, value));
    totals.into_iter().for_each(|(name, value)| pair(reply, name, value));
    for (name, top) in rankings {
        reply.bulk(name);
        reply.array(2 * top.len());
        top.into_iter().for_each(|(key, weight)| pair(reply, key, weight));
    }
    Ok(())
}

fn slot_ranges(reply: &mut Reply, slots: &SlotSet) {
    reply.array(slots.ranges().count());
    for (first, last) in slots.ranges() {
        let ends = &[first, last][usize::from(first == last)..];
        reply.array(ends.len());
        ends.iter().for_each(|slot| reply.count(slot.index()));
    }
}

fn pair(reply: &mut Reply, name: impl AsRef<[u8]>, value: u64) {
    reply.bulk(name);
    reply.integer(value as i64);
}

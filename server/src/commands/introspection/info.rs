//! A command as COMMAND INFO gives it.

use crate::command::prelude::*;
use crate::command::{Extent, Start};

pub fn describe(reply: &mut Reply, command: &Command) {
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity.into());
    names(reply, command.flags.shown().iter_names().map(|(name, _)| name.to_lowercase()));
    key_range(command).into_iter().for_each(|number| reply.integer(number as i64));
    names(
        reply,
        command.categories.iter_names().map(|(name, _)| format!("@{}", name.to_lowercase())),
    );
    reply.set(command.tips.len());
    command.tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(command.key_specs.len());
    command.key_specs.iter().for_each(|spec| key_spec(reply, spec));
    match command.subcommands.len() {
        0 => reply.set(0),
        len => reply.array(len),
    }
    command.subcommands.iter().for_each(|subcommand| describe(reply, subcommand));
}

pub fn key_flags(reply: &mut Reply, flags: KeyFlags) {
    // The two-letter flags keep their capitals.
    let spell = |name: &str| if name.len() == 2 { name.into() } else { name.to_lowercase() };
    names(reply, flags.iter_names().map(|(name, _)| spell(name)));
}

pub fn names(reply: &mut Reply, names: impl Iterator<Item = String>) {
    let names: Vec<_> = names.collect();
    reply.set(names.len());
    names.iter().for_each(|name| reply.simple(name));
}

/// The first key, last key and step that older clients read: the specs at fixed, adjoining places.
fn key_range(command: &Command) -> [isize; 3] {
    let mut ranges = command.key_specs.iter().filter_map(|spec| match (spec.start, spec.extent) {
        (Start::Index(first), Extent::Range { last, step, .. }) => {
            let first = first as isize;
            Some([first, if last < 0 { last } else { first + last }, step as isize])
        }
        _ => None,
    });
    let first = ranges.next().unwrap_or_default();
    ranges.fold(first, |so_far, next| match next[0] == so_far[1] + 1 {
        true => [so_far[0], next[1], next[2]],
        false => so_far,
    })
}

fn key_spec(reply: &mut Reply, spec: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    key_flags(reply, spec.flags);
    reply.bulk("begin_search");
    match spec.start {
        Start::Index(index) => part(reply, "index", None, &[("index", index as isize)]),
        Start::Keyword(word, from) => part(reply, "keyword", Some(word), &[("startfrom", from)]),
        Start::Unknown => part(reply, "unknown", None, &[]),
    }
    reply.bulk("find_keys");
    match spec.extent {
        Extent::Range { last, step, limit } => {
            let numbers =
                [("lastkey", last), ("keystep", step as isize), ("limit", limit as isize)];
            part(reply, "range", None, &numbers);
        }
        Extent::Counted { step } => {
            part(
                reply,
                "keynum",
                None,
                &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)],
            );
        }
        Extent::Unknown => part(reply, "unknown", None, &[]),
    }
}

fn part(reply: &mut Reply, kind: &str, keyword: Option<&str>, numbers: &[(&str, isize)]) {
    reply.map(2);
    ["type", kind, "spec"].iter().for_each(|text| reply.bulk(text));
    reply.map(numbers.len() + usize::from(keyword.is_some()));
    keyword.iter().flat_map(|word| ["keyword", word]).for_each(|text| reply.bulk(text));
    for &(name, number) in numbers {
        reply.bulk(name);
        reply.integer(number as i64);
    }
}

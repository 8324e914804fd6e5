//! Compares what two servers declare about their commands.

use anyhow::{Result, ensure};
use testkit::{Launch, Reply};

use crate::catalog::{Catalog, column};

const COLUMNS: [&str; column::SUBCOMMANDS] = [
    "name",
    "arity",
    "flags",
    "first key",
    "last key",
    "key step",
    "ACL categories",
    "tips",
    "key specs",
];

/// Commands that Redis gets from a module, which the reference lacks.
const MODULE_PREFIX: &str = "bf.";

pub fn compare(server: &Launch, redis: &Launch) -> Result<()> {
    let (ours, theirs) = (Catalog::of(server)?, Catalog::of(redis)?);
    let mut differences = 0;
    for (name, entry) in ours.entries.iter().filter(|(name, _)| !name.starts_with(MODULE_PREFIX)) {
        let Some(reference) = theirs.entries.get(name) else {
            println!("{name}: Redis has no such command");
            differences += 1;
            continue;
        };
        for ((title, got), expected) in COLUMNS.iter().zip(entry).zip(reference) {
            let (got, expected) = (without_notes(got), without_notes(expected));
            if got != expected {
                println!("{name}: {title}\n  expected {expected}\n       got {got}");
                differences += 1;
            }
        }
    }
    let is_implied = |name: &str| name.split_once('|').is_some_and(|(top, _)| !ours.lists(top));
    let names = theirs.entries.keys().map(String::as_str);
    let absent: Vec<_> = names.filter(|name| !ours.lists(name) && !is_implied(name)).collect();
    println!("absent ({}): {}", absent.len(), absent.join(" "));
    ensure!(differences == 0, "{differences} declarations differ from Redis'");
    println!("{} commands and subcommands are declared as in Redis", ours.entries.len());
    Ok(())
}

/// The notes of a key spec are documentation, in each project's own words.
fn without_notes(reply: &Reply) -> Reply {
    match reply {
        Reply::Array(items) => {
            let has_notes = items.first().is_some_and(|first| first.bytes() == b"notes");
            let items = items.iter().skip(if has_notes { 2 } else { 0 });
            Reply::Array(items.map(without_notes).collect())
        }
        other => other.clone(),
    }
}

//! Which commands a server has, and whether the workloads cover those that touch data.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use testkit::Reply;

use super::servers::Server;
use crate::workload::Workload;
use crate::workload::table::{UNTIMED, workloads};

/// Places in an entry of COMMAND.
const NAME: usize = 0;
const CATEGORIES: usize = 6;
const SUBCOMMANDS: usize = 9;

/// Fails, naming them, if the server has data commands with neither a workload nor a reason.
pub fn check(server: &Server) -> Result<()> {
    check_entries(&server.client()?.try_call(&["COMMAND"])?)
}

fn check_entries(entries: &Reply) -> Result<()> {
    let untimed = UNTIMED.iter().map(|(name, _)| (*name).to_owned());
    let covered: BTreeSet<_> = workloads().flat_map(Workload::commands).chain(untimed).collect();
    let all = data_commands(entries);
    ensure!(!all.is_empty(), "COMMAND lists no data command");
    let missing: Vec<_> = all.difference(&covered).map(String::as_str).collect();
    ensure!(missing.is_empty(), "these commands have no workload: {}", missing.join(", "));
    Ok(())
}

fn data_commands(entries: &Reply) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for entry in entries.items().iter().map(Reply::items) {
        let is_in =
            |category: &str| entry[CATEGORIES].items().iter().any(|it| it.text() == category);
        if (is_in("@read") || is_in("@write")) && !is_in("@admin") {
            names.insert(entry[NAME].text().to_lowercase());
        }
        names.extend(data_commands(&entry[SUBCOMMANDS]));
    }
    names
}

/// A command of the workload that the server lacks.
pub fn lacking(server: &Server, workload: &Workload) -> Result<Option<String>> {
    let mut client = server.client()?;
    for name in workload.commands() {
        if !matches!(client.try_call(&["COMMAND", "INFO", &name])?.items(), [Reply::Array(_)]) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(name: &str, categories: &[&str], subcommands: Vec<Reply>) -> Reply {
        let mut fields = vec![Reply::Null; SUBCOMMANDS + 1];
        fields[NAME] = Reply::bulk(name);
        fields[CATEGORIES] = Reply::Array(categories.iter().map(Reply::bulk).collect());
        fields[SUBCOMMANDS] = Reply::Array(subcommands);
        Reply::Array(fields)
    }

    #[test]
    fn new_data_commands_and_subcommands_are_named() {
        let entries = Reply::Array(vec![
            entry("get", &["@read"], vec![]),
            entry("flushall", &["@write"], vec![]),
            entry("repair", &["@write", "@admin"], vec![]),
            entry("frob", &["@write"], vec![]),
            entry("object", &["@slow"], vec![entry("object|colour", &["@read"], vec![])]),
        ]);
        let error = check_entries(&entries).unwrap_err().to_string();
        assert_eq!(error, "these commands have no workload: frob, object|colour");
    }
}

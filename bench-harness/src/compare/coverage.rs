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
    let untimed = UNTIMED.iter().map(|(name, _)| (*name).to_owned());
    let covered: BTreeSet<_> = workloads().flat_map(Workload::commands).chain(untimed).collect();
    let all = data_commands(&server.client()?.try_call(&["COMMAND"])?);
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

//! What a server says about its commands.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use testkit::{Launch, Reply};

/// Positions in an entry of `COMMAND`.
pub mod column {
    pub const NAME: usize = 0;
    pub const TIPS: usize = 7;
    pub const SUBCOMMANDS: usize = 9;
}

/// The entries of `COMMAND` by name. Subcommands are named like `config|get`.
pub struct Catalog {
    pub entries: BTreeMap<String, Vec<Reply>>,
}

impl Catalog {
    pub fn of(launch: &Launch) -> Result<Self> {
        let server = launch.try_start()?;
        let reply = server.try_connect()?.try_call(&["COMMAND"])?;
        ensure!(!reply.items().is_empty(), "COMMAND answered {reply}");
        let mut entries = BTreeMap::new();
        let mut pending: Vec<_> = reply.items().iter().collect();
        while let Some(entry) = pending.pop() {
            let columns = entry.items();
            ensure!(columns.len() == column::SUBCOMMANDS + 1, "COMMAND has the entry {entry}");
            pending.extend(columns[column::SUBCOMMANDS].items());
            entries.insert(columns[column::NAME].text().to_lowercase(), columns.to_vec());
        }
        Ok(Self { entries })
    }

    pub fn lists(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// The name under which `command` is listed, if it is.
    pub fn name_of(&self, command: &[impl AsRef<[u8]>]) -> Option<String> {
        let mut words =
            command.iter().map(|word| String::from_utf8_lossy(word.as_ref()).to_lowercase());
        let name = words.next()?;
        let subcommand = words.next().map(|word| format!("{name}|{word}"));
        subcommand.into_iter().chain([name]).find(|name| self.lists(name))
    }

    /// The name of `command`, if this server lacks it though `reference` has it.
    pub fn lacks(&self, command: &[impl AsRef<[u8]>], reference: &Self) -> Option<String> {
        reference.name_of(command).filter(|name| !self.lists(name))
    }

    pub fn has_tip(&self, name: &str, tip: &str) -> bool {
        let tips = self.entries.get(name).map_or(&[][..], |entry| entry[column::TIPS].items());
        tips.iter().any(|each| each.bytes() == tip.as_bytes())
    }
}

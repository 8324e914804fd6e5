//! `ringkv-server --check-rdb FILE`: reads a file as a start would, and keeps only its key names.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use rdb::{Item, LoadOptions, Summary};
use store::{Database, Key, Kind};

use super::dataset;
use crate::config::Config;

#[derive(Default)]
struct Contents {
    fields: Vec<(Vec<u8>, Vec<u8>)>,
    libraries: usize,
    databases: BTreeMap<usize, Census>,
}

#[derive(Default)]
struct Census {
    names: Database,
    with_deadline: usize,
    by_type: BTreeMap<&'static str, usize>,
}

/// Describes a sound file, or says what is wrong with it.
pub fn check(path: &Path) -> Result<String, String> {
    let name = path.display();
    let unreadable = |error: io::Error| format!("{name} cannot be read: {error}");
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let (contents, summary) =
        read(&mut file).map_err(|error| format!("{name} cannot be loaded: {error}"))?;
    let tail = io::copy(&mut file, &mut io::sink()).map_err(unreadable)?;
    Ok(format!("{}{name} is a valid RDB file.", contents.describe(summary, tail)))
}

/// Checks the snapshot at the start of `input`.
pub(super) fn examine(input: impl BufRead) -> Result<Summary, rdb::Error> {
    read(input).map(|(_, summary)| summary)
}

fn read(input: impl BufRead) -> Result<(Contents, Summary), rdb::Error> {
    let options = LoadOptions {
        forms: Config::default().forms(),
        databases: i32::MAX as usize,
        verifies_checksum: true,
        drops_before: None,
        threads: dataset::decoders(),
        access: &|_| 0,
    };
    let mut contents = Contents::default();
    rdb::load(input, &options, |item| contents.add(item)).map(|summary| (contents, summary))
}

impl Contents {
    fn add(&mut self, item: Item) -> Result<(), String> {
        match item {
            Item::Aux(name, value) => self.fields.push((name, value)),
            Item::Function(_) => self.libraries += 1,
            Item::Sizes { .. } => {}
            Item::Keys { database, parcel } => {
                let census = self.databases.entry(database).or_default();
                for entry in parcel.iter() {
                    let key = Key::new(entry.key());
                    if census.names.find(key).is_some() {
                        return Err(format!("key \"{}\" occurs twice", key.bytes.escape_ascii()));
                    }
                    census.names.slot(key, None, 0).put_packed(Kind::String, false, None, 0);
                    census.with_deadline += usize::from(entry.deadline().is_some());
                    *census.by_type.entry(entry.kind().name()).or_default() += 1;
                }
            }
        }
        Ok(())
    }

    fn describe(&self, summary: Summary, tail: u64) -> String {
        let checksum =
            summary.checksum.map_or("no checksum".into(), |sum| format!("checksum {sum:016x}"));
        let mut text =
            format!("Version {}, {} bytes, {checksum}\n", summary.version, summary.bytes);
        for (name, value) in self.fields.iter().filter(|(name, _)| name != b"slot-info") {
            _ = writeln!(text, "{}: {}", name.escape_ascii(), value.escape_ascii());
        }
        for (number, Census { names, with_deadline, by_type }) in &self.databases {
            let types: Vec<_> =
                by_type.iter().map(|(name, keys)| format!("{name} {keys}")).collect();
            let (keys, types) = (names.len(), types.join(", "));
            _ = writeln!(
                text,
                "Database {number}: {keys} keys ({types}), {with_deadline} with a deadline"
            );
        }
        let remarks = [
            ("Function libraries", self.libraries as u64),
            ("Empty keys, which are not loaded", summary.empty_keys),
            ("Bytes after the end, which are not checked", tail),
        ];
        for (remark, count) in remarks.into_iter().filter(|&(_, count)| count > 0) {
            _ = writeln!(text, "{remark}: {count}");
        }
        text
    }
}

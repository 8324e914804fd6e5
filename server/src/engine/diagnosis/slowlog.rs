//! The latest slow commands, cut to size and without passwords.

use std::collections::VecDeque;
use std::time::Duration;

use crate::command::Args;
use crate::config::Config;

pub struct SlowEntry {
    pub id: u64,
    /// Since the epoch.
    pub time: Duration,
    pub duration: Duration,
    pub words: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: Vec<u8>,
}

#[derive(Default)]
pub struct Slowlog {
    /// Newest first.
    pub entries: VecDeque<SlowEntry>,
    next_id: u64,
}

impl Slowlog {
    /// Gives the entry its id.
    pub fn add(&mut self, entry: SlowEntry, config: &Config) {
        self.entries.push_front(SlowEntry { id: self.next_id, ..entry });
        self.next_id += 1;
        self.entries.truncate(config.slowlog_max_len as usize);
    }
}

/// What an entry keeps of a request.
pub fn abridged(args: Args<'_>, config: &Config) -> Vec<Vec<u8>> {
    let most = config.slowlog_entry_max_argc as usize;
    let shown = if args.len() > most { most - 1 } else { args.len() };
    let word = |index| match args.command().is_secret(*args, index) {
        true => b"(redacted)".into(),
        false => beginning(args, index, config.slowlog_entry_max_string_len as usize),
    };
    let left_out = args.len() - shown;
    let note = (left_out > 0).then(|| format!("... ({left_out} more arguments)").into_bytes());
    (0..shown).map(word).chain(note).collect()
}

/// Reads a large argument in its chunks, so that it is not joined only to be cut.
fn beginning(args: Args<'_>, index: usize, most: usize) -> Vec<u8> {
    let mut kept: Vec<u8> = match args.chunks(index) {
        Some(chunks) => chunks.iter().flat_map(|chunk| chunk.iter()).take(most).copied().collect(),
        None => args.at(index).iter().take(most).copied().collect(),
    };
    if let left_out @ 1.. = args.length_at(index) - kept.len() {
        kept.extend(format!("... ({left_out} more bytes)").bytes());
    }
    kept
}

//! Builds whole databases from an RDB file, on a thread other than the main one.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rdb::Item;
use store::Database;

use crate::config::Config;
use crate::process::logging::{hides_user_data, user_data};
use crate::recency::AccessClock;

const READ_BYTES: usize = 256 << 10;
/// One thread inserts, and cannot keep up with more decoders than this.
const MOST_DECODERS: usize = 4;
/// Room is made for the keys that a file claims, if its size allows each this much.
const LEAST_KEY_BYTES: u64 = 4;

pub struct Dataset {
    pub databases: Vec<Database>,
    pub libraries: Vec<Vec<u8>>,
    aux: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Dataset {
    pub fn empty(databases: usize) -> Self {
        let databases = (0..databases).map(|_| Database::default()).collect();
        Self { databases, libraries: Vec::new(), aux: Vec::new() }
    }

    pub fn aux(&self, name: &str) -> Option<&[u8]> {
        self.aux.iter().find(|(known, _)| known == name.as_bytes()).map(|(_, value)| &value[..])
    }
}

#[derive(Clone, Copy)]
pub struct Decoding {
    forms: rdb::Forms,
    pub databases: usize,
    verifies_checksum: bool,
    access: AccessClock,
    delay_per_key: Duration,
}

impl Decoding {
    pub fn new(config: &Config, access: AccessClock) -> Self {
        let (forms, databases) = (config.forms(), config.databases as usize);
        let delay_per_key = Duration::from_micros(config.key_load_delay.max(0) as u64);
        Self { forms, databases, verifies_checksum: config.rdbchecksum, access, delay_per_key }
    }

    /// Sleeps as `key-load-delay` asks, for so many keys or commands.
    pub(super) fn delay(&self, count: usize) {
        std::thread::sleep(self.delay_per_key * count as u32);
    }

    /// Expired keys are kept. Returns the length of the file too, which `size` is at least.
    pub fn read(
        &self,
        input: impl Read,
        size: u64,
        progress: &AtomicU64,
    ) -> io::Result<(Dataset, u64)> {
        self.read_exactly(BufReader::with_capacity(READ_BYTES, input), size, progress)
    }

    /// Like [`Decoding::read`], and leaves `input` at the byte after the file.
    pub fn read_exactly(
        &self,
        input: impl BufRead,
        size: u64,
        progress: &AtomicU64,
    ) -> io::Result<(Dataset, u64)> {
        let options = rdb::LoadOptions {
            forms: self.forms,
            databases: self.databases,
            verifies_checksum: self.verifies_checksum,
            drops_before: None,
            threads: decoders(),
            access: &|usage| self.access.bits_for(usage),
        };
        let (mut dataset, mut room) = (Dataset::empty(self.databases), size / LEAST_KEY_BYTES);
        let input = Counted { input, progress };
        let summary = rdb::load(input, &options, |item| {
            match item {
                Item::Aux(name, value) => dataset.aux.push((name, value)),
                Item::Function(source) => dataset.libraries.push(source),
                Item::Sizes { database, keys } => {
                    dataset.databases[database].reserve(keys.min(room) as usize);
                    room -= keys.min(room);
                }
                Item::Keys { database, parcel } => {
                    self.delay(parcel.len());
                    let twice =
                        |key: Vec<u8>| format!("it has the key \"{}\" twice", user_data(&key));
                    dataset.databases[database].insert_all(&parcel).map_err(twice)?;
                }
            }
            Ok(())
        });
        summary.map(|summary| (dataset, summary.bytes)).map_err(|mut error| {
            error.key.take_if(|_| hides_user_data());
            io::Error::other(error)
        })
    }
}

pub(super) fn decoders() -> usize {
    (std::thread::available_parallelism().map_or(1, usize::from) - 1).min(MOST_DECODERS)
}

struct Counted<'a, R> {
    input: R,
    progress: &'a AtomicU64,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&read| _ = self.progress.fetch_add(read as u64, Relaxed))
    }
}

impl<R: BufRead> BufRead for Counted<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.progress.fetch_add(len as u64, Relaxed);
        self.input.consume(len);
    }
}

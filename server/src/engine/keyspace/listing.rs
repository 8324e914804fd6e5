//! KEYS, or SCAN with a large count, without a stall: a sliced scan that also follows the writes
//! behind it, so that its answer is exact at the instant at which it ends.

use resp::{Progress, Reply, Stream};
use slab::Slab;
use store::members::{Cursor, Members};
use store::{Database, Entry, Garbage, Key, Millis, glob, packed};

use super::Keyspace;
use crate::command::Job;

const KEYS_PER_STEP: usize = 512;
const PAGE_SIZE: usize = 32 * 1024;
/// In [`Found::later`], the payload of a key that is gone.
const REMOVED: &[u8] = b"-";

/// The keys that match so far.
#[derive(Default)]
struct Found {
    /// What the scan saw: each key's name, then its deadline or zero.
    pages: Vec<Vec<u8>>,
    /// The latest state of keys that were written after the scan had passed them.
    later: Members,
    scanned: usize,
    has_deadlines: bool,
}

impl Found {
    fn push(&mut self, name: &[u8], deadline: Option<Millis>) {
        let size = packed::item_size(name) + packed::number_size(deadline.unwrap_or(0));
        if self.pages.last().is_none_or(|page| page.len() + size > PAGE_SIZE) {
            self.pages.push(Vec::new());
        }
        let page = self.pages.last_mut().expect("just made");
        let start = page.len();
        page.resize(start + size, 0);
        let out = &mut &mut page[start..];
        packed::write_item(out, name);
        packed::write_number(out, deadline.unwrap_or(0));
        self.scanned += 1;
        self.has_deadlines |= deadline.is_some();
    }
}

pub struct Filter {
    pattern: Vec<u8>,
    type_name: Option<Vec<u8>>,
}

impl Filter {
    pub fn new(pattern: &[u8], type_name: Option<&[u8]>) -> Self {
        Self { pattern: pattern.into(), type_name: type_name.map(Vec::from) }
    }

    fn takes_type(&self, entry: Entry<'_>) -> bool {
        self.type_name.as_ref().is_none_or(|name| entry.kind().is_named(name))
    }
}

struct Scan {
    database: usize,
    filter: Filter,
    /// For SCAN: the cursor to begin at, and about how many keys to visit.
    window: Option<(u64, usize)>,
    cursor: u64,
    visited: usize,
    step: usize,
    found: Found,
}

impl Scan {
    fn start(&self) -> u64 {
        self.window.map_or(0, |(start, _)| start)
    }
}

#[derive(Default)]
pub struct Listings(Slab<Scan>);

impl Listings {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn follow(&mut self, number: usize, database: &Database, key: Key<'_>) {
        for (_, scan) in &mut self.0 {
            if scan.database == number
                && database.scan_has_passed(scan.cursor, key)
                && !database.scan_has_passed(scan.start(), key)
                && glob::matches(&scan.filter.pattern, key.bytes)
            {
                match database.get(key).filter(|&entry| scan.filter.takes_type(entry)) {
                    Some(entry) => scan.found.later.insert(key, b"", entry.deadline()),
                    None => scan.found.later.insert(key, REMOVED, None),
                };
            }
        }
    }

    /// After a flush or a swap. Longer steps make sure that repeated swaps cannot starve a scan.
    pub fn restart(&mut self, database: usize, garbage: &mut Vec<Garbage>) {
        for (_, scan) in self.0.iter_mut().filter(|(_, scan)| scan.database == database) {
            (scan.cursor, scan.visited, scan.step) = (scan.start(), 0, scan.step.saturating_mul(2));
            garbage.push(Box::new(std::mem::take(&mut scan.found)));
        }
    }
}

/// The job that lists the selected database's keys that pass a filter.
pub struct Listing(usize);

impl Listing {
    pub fn start(keys: &mut Keyspace, filter: Filter, window: Option<(u64, usize)>) -> Self {
        let (database, step, found) = (keys.selected, KEYS_PER_STEP, Found::default());
        let mut scan = Scan { database, filter, window, cursor: 0, visited: 0, step, found };
        scan.cursor = scan.start();
        Self(keys.listings.0.insert(scan))
    }
}

impl Job for Listing {
    fn step(&mut self, keys: &mut Keyspace, reply: &mut Reply) -> Progress {
        let Scan { database, filter, window, cursor, visited, step, found } =
            &mut keys.listings.0[self.0];
        *cursor = keys.databases[*database].scan(*cursor, *step, |entry| {
            *visited += 1;
            if glob::matches(&filter.pattern, entry.key()) && filter.takes_type(entry) {
                found.push(entry.key(), entry.deadline());
            }
        });
        if *cursor != 0 && window.is_none_or(|(_, count)| *visited < count) {
            return Progress::More;
        }
        if window.is_some() {
            reply.array(2);
            reply.bulk_integer(*cursor);
        }
        let mut answer = Answer::new(keys.listings.0.remove(self.0).found, keys.now);
        match answer.found.pages.len() {
            0 | 1 if answer.found.later.len() < KEYS_PER_STEP => {
                while answer.fill(reply) == Progress::More {}
            }
            pages => reply.stream(pages * PAGE_SIZE, answer),
        }
        Progress::Done
    }

    fn abandon(&mut self, keys: &mut Keyspace) {
        let scan = keys.listings.0.remove(self.0);
        keys.discard(scan.found);
    }
}

/// Encodes the keys, after a pass that counts them if any may have gone or expired.
struct Answer {
    found: Found,
    now: Millis,
    /// The count so far, until the header is sent.
    counting: Option<usize>,
    page: usize,
    later: Cursor,
}

impl Answer {
    fn new(found: Found, now: Millis) -> Self {
        let all_count = !found.has_deadlines && found.later.is_empty();
        let (count, page) = if all_count { (found.scanned, found.pages.len()) } else { (0, 0) };
        Self { found, now, counting: Some(count), page, later: Cursor::default() }
    }

    /// Visits some of the live keys; returns false if none were left.
    fn advance(&mut self, mut visit: impl FnMut(&[u8])) -> bool {
        let later = &self.found.later;
        if let Some(mut page) = self.found.pages.get(self.page).map(Vec::as_slice) {
            self.page += 1;
            while !page.is_empty() {
                let (name, deadline) =
                    (packed::read_item(&mut page), packed::read_number(&mut page));
                let is_current = later.is_empty() || later.find(Key::new(name)).is_none();
                if is_current && (deadline == 0 || deadline >= self.now) {
                    visit(name);
                }
            }
            return true;
        }
        let mut keys =
            std::iter::from_fn(|| later.next(&mut self.later)).take(KEYS_PER_STEP).peekable();
        let any = keys.peek().is_some();
        keys.filter(|key| {
            key.payload != REMOVED && key.deadline.is_none_or(|time| time >= self.now)
        })
        .for_each(|key| visit(key.name));
        any
    }
}

impl Stream for Answer {
    fn fill(&mut self, reply: &mut Reply) -> Progress {
        let Some(mut count) = self.counting else {
            return if self.advance(|name| reply.bulk(name)) {
                Progress::More
            } else {
                Progress::Done
            };
        };
        self.counting = self.advance(|_| count += 1).then_some(count);
        if self.counting.is_none() {
            reply.array(count);
            (self.page, self.later) = (0, Cursor::default());
        }
        Progress::More
    }
}

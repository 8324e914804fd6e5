//! The large values that events work on.

use super::bulk::request;

pub const MILLION: u64 = 1_000_000;
/// Under the default `proto-max-bulk-len`.
const LONGEST_STRING: u64 = 500 * MILLION;
/// LCS refuses texts whose table would pass that limit.
const LONGEST_TEXT: u64 = 10_000;
/// Few enough that a batch is no stall of its own.
const BATCH_ITEMS: u64 = 200;

/// Items to write. `#` stands for an item's number.
#[derive(Clone, Copy, PartialEq)]
pub struct Items {
    /// Comes before the items of a batch. Without it, each item is a command.
    pub command: &'static str,
    pub item: &'static str,
    pub first: u64,
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Collection(Items),
    Places,
    String,
    Text,
}

pub type Key = (&'static str, Value);

pub const fn items(command: &'static str, item: &'static str, count: u64) -> Items {
    Items { command, item, first: 0, count }
}

const MEMBERS: Items = items("SADD @", "member:#", 2 * MILLION);
const SCORED: Items = items("ZADD @", "% member:#", MILLION);
pub const FIELDS: Items = items("HSET @", "field:# value:#", MILLION);

pub const SET: Key = ("set", Value::Collection(MEMBERS));
pub const ZSET: Key = ("zset", Value::Collection(SCORED));
pub const HASH: Key = ("hash", Value::Collection(FIELDS));
pub const LIST: Key = ("list", Value::Collection(items("RPUSH @", "%", MILLION)));
pub const STREAM: Key = ("stream", Value::Collection(items("", "XADD @ * field #", MILLION)));
/// There for every event that does not start from nothing.
pub const USUAL: [Key; 5] = [SET, ZSET, HASH, LIST, STREAM];

/// Each shares half of its members with its namesake.
pub const SET2: Key = ("set2", Value::Collection(Items { first: MILLION, ..MEMBERS }));
pub const ZSET2: Key = ("zset2", Value::Collection(Items { first: MILLION / 2, ..SCORED }));
pub const PLACES: Key = ("places", Value::Places);
pub const STRING: Key = ("string", Value::String);
pub const STRING2: Key = ("string2", Value::String);
pub const TEXT: Key = ("text", Value::Text);
pub const TEXT2: Key = ("text2", Value::Text);

#[derive(Clone, Copy)]
pub struct Scale(pub f64);

impl Scale {
    pub fn of(self, count: u64) -> u64 {
        ((count as f64 * self.0) as u64).max(1)
    }

    /// Bytes that do not compress.
    pub fn string(self) -> Vec<u8> {
        let length = self.of(100 * MILLION).min(LONGEST_STRING);
        let block: Vec<_> = (0..length.min(MILLION)).map(|at| scatter(at * at) as u8).collect();
        block.repeat(length as usize / block.len())
    }

    /// The work of LCS grows with the square of its length.
    pub fn text(self, key: &str) -> String {
        let length = Self(self.0.sqrt()).of(5000).min(LONGEST_TEXT);
        let letter = |at| char::from(b'a' + (scatter(at * at + key.len() as u64) % 26) as u8);
        (0..length).map(letter).collect()
    }

    /// `@` stands for the key, and `%` for a number that puts the items in no order.
    pub fn batches(self, key: &str, items: Items) -> impl Iterator<Item = Vec<u8>> {
        let (command, item) = (items.command.replace('@', key), items.item.replace('@', key));
        let first = if items.first == 0 { 0 } else { self.of(items.first) };
        batches(command, first..first + self.of(items.count), move |at| {
            let item = item.replace('#', &at.to_string());
            if item.contains('%') { item.replace('%', &scatter(at).to_string()) } else { item }
        })
    }

    /// Within about 160 km of where the equator meets the prime meridian.
    pub fn places(self, key: &str) -> impl Iterator<Item = Vec<u8>> {
        batches(format!("GEOADD {key}"), 0..self.of(MILLION), |at| {
            let degrees = |bits: u32| f64::from(bits as u16) / 65536.0;
            format!("{:.5} {:.5} place:{at}", degrees(scatter(at)), degrees(scatter(at) >> 16))
        })
    }
}

pub fn batches(
    command: String,
    numbers: std::ops::Range<u64>,
    item: impl Fn(u64) -> String,
) -> impl Iterator<Item = Vec<u8>> {
    numbers.clone().step_by(BATCH_ITEMS as usize).map(move |first| {
        let items = (first..numbers.end.min(first + BATCH_ITEMS)).map(&item);
        match command.as_str() {
            "" => items.map(|item| request(&item)).collect::<Vec<_>>().concat(),
            _ => request(&items.fold(command.clone(), |line, item| line + " " + &item)),
        }
    })
}

fn scatter(number: u64) -> u32 {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

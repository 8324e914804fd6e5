//! Every workload: its data, its request and the reply it expects, in a file for each family.
//! [`super::template`] explains the notation.
//!
//! A command that adds is paired with one that removes, so that sizes hold still. Another connection
//! may come between the two, so what a request removes is named with `{u}` or `{tmp}`.

mod arrays;
mod bitmaps;
mod geo;
mod hashes;
mod keys;
mod lists;
mod programs;
mod sets;
mod sketches;
mod sorted_sets;
mod streams;
mod strings;

use super::Pass::EachKey;
use super::Reply::{Exactly, Like};
use super::{DataSet, Exchange, Pass, Reach, Reply, Size, Workload};
pub use {
    lists::RPUSH,
    programs::{MESSAGE, SUBSCRIBE},
    sets::SADD,
    sorted_sets::ZADD,
    streams::XADD,
    strings::{SET, SET_EX},
};

pub fn workloads() -> impl Iterator<Item = &'static Workload> {
    const FAMILIES: &[&[Workload]] = &[
        programs::ROWS,
        strings::ROWS,
        keys::ROWS,
        lists::ROWS,
        hashes::ROWS,
        sets::ROWS,
        sorted_sets::ROWS,
        streams::ROWS,
        bitmaps::ROWS,
        sketches::ROWS,
        geo::ROWS,
        arrays::ROWS,
    ];
    FAMILIES.iter().copied().flatten()
}

/// The data commands that have no workload, and why.
pub const UNTIMED: &[(&str, &str)] = &[
    ("flushall", "it leaves nothing for the next request to remove"),
    ("flushdb", "it leaves nothing for the next request to remove"),
    ("trimslots", "it removes, once, the keys of slots that a node has given up"),
    ("migrate", "it waits for a second server; the cluster suite times a resharding"),
    ("bf.loadchunk", "it takes what the same server's BF.SCANDUMP gave, once for each filter"),
    ("lolwut", "it touches no data, and each server draws something else"),
];

const OK: Reply = Exactly("+OK");
const INTEGER: Reply = Like(":1");
/// Lets a preload run again on a server that has the data.
const CLEAR: Pass = EachKey(Exchange("UNLINK {key}", INTEGER));
const NOTHING: DataSet = strings("", 2_000_000, &[]);

const fn strings(prefix: &'static str, keys: u32, preload: &'static [Pass]) -> DataSet {
    let small = Size::new(keys, 1);
    DataSet { prefix, preload, settings: &[], small, medium: None, large: None }
}

const fn collections(prefix: &'static str, preload: &'static [Pass]) -> DataSet {
    DataSet {
        prefix,
        preload,
        settings: &[],
        small: Size::new(100_000, 10),
        medium: Some(Size::new(50, 1000)),
        large: Some(Size::new(1, 1_000_000)),
    }
}

/// For what combines `{key}` with `{twin}`. Each item is one member that both have, and one of each
/// that the other lacks.
const fn pairs(prefix: &'static str, preload: &'static [Pass]) -> DataSet {
    let (small, medium) = (Size::new(20_000, 5), Some(Size::new(25, 500)));
    DataSet { prefix, preload, settings: &[], small, medium, large: None }
}

const fn row(
    name: &'static str,
    data: &'static DataSet,
    request: &'static str,
    reply: Reply,
) -> Workload {
    Workload {
        name,
        data,
        exchange: Exchange(request, reply),
        resp3_reply: None,
        reach: Reach::Member,
        is_slow: false,
        subscribers: 0,
    }
}

impl Workload {
    const fn flat(self) -> Self {
        Self { reach: Reach::Header, ..self }
    }

    const fn page(self) -> Self {
        Self { reach: Reach::Page, ..self }
    }

    const fn whole(self) -> Self {
        Self { reach: Reach::Whole, ..self }
    }

    const fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    const fn resp3(self, reply: Reply) -> Self {
        Self { resp3_reply: Some(reply), ..self }
    }
}

//! What is sent and what must come back.

pub mod interface;
pub mod table;
pub mod template;
pub mod wording;

use anyhow::{Context, Result};
use serde::Serialize;

use interface::Interface;
use template::Script;

/// A request and its reply, in the notation of [`wording`] and [`template`].
#[derive(Clone, Copy, PartialEq)]
pub struct Exchange(pub &'static str, pub Reply);

#[derive(Clone, Copy, PartialEq)]
pub enum Reply {
    /// Byte for byte.
    Exactly(&'static str),
    /// For replies that depend on timing or on the server: the same type as this example, the same
    /// length if it is an array, and no error or null inside.
    Like(&'static str),
    /// As [`Self::Like`], but of any length: for lists of facts that differ between servers.
    OfKind(&'static str),
}

/// How much data a workload runs on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Size {
    pub keys: u32,
    /// Members of each collection; 1 for strings.
    pub members: u32,
    pub value_bytes: usize,
}

impl Size {
    pub const fn new(keys: u32, members: u32) -> Self {
        Self { keys, members, value_bytes: 32 }
    }

    pub fn items(self) -> u64 {
        u64::from(self.keys) * u64::from(self.members)
    }
}

/// One pass of a preload.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Once(Exchange),
    EachKey(Exchange),
    EachMember(Exchange),
}

/// Keys that workloads share. Each workload leaves them fit for the others.
#[derive(PartialEq)]
pub struct DataSet {
    /// At most eight bytes.
    pub prefix: &'static str,
    pub preload: &'static [Pass],
    /// Arguments that a server needs for them.
    pub settings: &'static [&'static str],
    /// Many small values.
    pub small: Size,
    /// For commands that go through a whole collection.
    pub medium: Option<Size>,
    /// One large collection.
    pub large: Option<Size>,
}

/// How much of a collection a request touches, which decides the sizes that it runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Size does not matter, or another workload shows how it does.
    Header,
    Member,
    /// As many members as a small collection has.
    Page,
    Whole,
}

pub struct Workload {
    pub name: &'static str,
    pub data: &'static DataSet,
    pub exchange: Exchange,
    /// Where RESP3 differs in more than the types that stand for arrays, strings and integers.
    pub resp3_reply: Option<Reply>,
    pub reach: Reach,
    /// A request takes so long that a round could not answer the usual number of connections.
    pub is_slow: bool,
    /// Connections that listen to what it publishes.
    pub subscribers: usize,
}

impl Workload {
    pub fn named(name: &str) -> Result<&'static Self> {
        table::workloads()
            .find(|workload| workload.name.eq_ignore_ascii_case(name))
            .context("no such workload; `ringkv-bench workloads` lists them")
    }

    pub fn fits(&self, members: u32) -> bool {
        self.reach != Reach::Page || members >= self.data.small.members
    }

    /// The sizes that it is compared on, by name.
    pub fn sizes(&self) -> impl Iterator<Item = (&'static str, Size)> {
        let larger = match self.reach {
            Reach::Header => None,
            Reach::Member | Reach::Page => self.data.large.map(|size| ("large", size)),
            Reach::Whole => self.data.medium.map(|size| ("medium", size)),
        };
        [("small", self.data.small)].into_iter().chain(larger)
    }

    /// What it sends, by the names that COMMAND uses.
    pub fn commands(&self) -> impl Iterator<Item = String> {
        const CONTAINERS: [&str; 5] = ["FUNCTION", "MEMORY", "OBJECT", "XGROUP", "XINFO"];
        self.exchange.0.split(';').map(|command| {
            let words: Vec<_> = command.split_whitespace().collect();
            words[..1 + usize::from(CONTAINERS.contains(&words[0]))].join("|").to_lowercase()
        })
    }

    pub fn script(&self, size: Size) -> Script {
        Interface::Resp2.script(self, size)
    }
}

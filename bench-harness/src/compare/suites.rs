//! The scenarios of each suite.

use clap::ValueEnum;

use super::report::Figure;
use crate::load::Traffic;
use crate::workload::Reply::Exactly;
use crate::workload::interface::Interface;
use crate::workload::table::{self, workloads};
use crate::workload::{Exchange, Size, Workload};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Suite {
    /// GET and SET: pipelining, latency, I/O threads, large values and many connections.
    Core,
    /// Resident bytes for each item and each idle connection.
    Memory,
    /// Resident memory while sizes shift under maxmemory and after deletions, and SET at the limit.
    Limit,
    /// Hit ratios of the eviction policies.
    Hits,
    /// A bystander's longest wait while one heavy thing happens. Also draws stalls.svg.
    Stalls,
    /// Saving, rewriting and restarting, and SET with the AOF on. Files go to $TMPDIR.
    Persistence,
    /// With a replica of the same kind: SET, applying the stream, and a full sync.
    Replication,
    /// GET, SET and memory with and without cluster mode; a failover and a resharding.
    Cluster,
    /// GET, SET and new connections over TLS.
    Tls,
    /// Every data command, on many small collections and on larger ones.
    Types,
    /// CPU time of each thread, a projection to more cores, and each io-threads that this host fits.
    Scaling,
}

pub struct Scenario {
    pub name: String,
    pub workload: &'static Workload,
    pub size: Size,
    pub traffic: Traffic,
    /// If it is not left to `--io-threads`.
    pub io_threads: Option<usize>,
    /// The AOF is on if this is set.
    pub appendfsync: Option<&'static str>,
    pub through: Interface,
    pub figure: Figure,
}

impl Scenario {
    pub fn new(workload: &'static Workload, suffix: &str, size: Size, depth: usize) -> Self {
        Self {
            name: format!("{}-{suffix}", workload.name),
            workload,
            size,
            traffic: Traffic { depth, ..Traffic::default() },
            io_threads: None,
            appendfsync: None,
            through: Interface::Resp2,
            figure: Figure::Throughput,
        }
    }

    /// `None` if the interface cannot carry it.
    pub fn through(self, through: Interface) -> Option<Self> {
        let name = match through {
            Interface::Resp2 => self.name,
            _ => format!("{}-{}", through.name(), self.name),
        };
        through.carries(self.workload).then_some(Self { name, through, ..self })
    }

    /// Whether both can run on the same loaded servers.
    pub fn shares_servers_with(&self, other: &Self) -> bool {
        let needs = |it: &Self| {
            let is_tagged = it.through.tags(it.workload);
            (it.workload.data, it.size, it.io_threads, it.appendfsync, it.through, is_tagged)
        };
        needs(self) == needs(other)
    }
}

/// `rate` is the load under which latency is compared.
pub fn core(rate: f64) -> Vec<Scenario> {
    let mut scenarios = Vec::new();
    let mut add = |suffix, depth, adjust: &dyn Fn(&mut Scenario)| {
        for workload in workloads().filter(|workload| ["get", "set"].contains(&workload.name)) {
            let mut scenario = Scenario::new(workload, suffix, workload.data.small, depth);
            adjust(&mut scenario);
            scenarios.push(scenario);
        }
    };
    add("depth1", 1, &|_| {});
    add("depth16", 16, &|_| {});
    add("depth64", 64, &|_| {});
    add("p99", 1, &|it| (it.figure, it.traffic.rate) = (Figure::P99, Some(rate)));
    add("5000conns", 1, &|it| it.traffic.connections = 5000);
    add("main-thread", 16, &|it| (it.figure, it.io_threads) = (Figure::MainThreadCpu, Some(2)));
    add("16kb", 1, &|it| it.size = Size { keys: 16_384, members: 1, value_bytes: 16 << 10 });
    add("1mb", 1, &|it| it.size = Size { keys: 256, members: 1, value_bytes: 1 << 20 });
    scenarios
}

pub fn logged(set: &'static Workload, size: Size) -> Vec<Scenario> {
    let scenario = |(policy, depth)| Scenario {
        appendfsync: Some(policy),
        ..Scenario::new(set, &format!("{policy}-depth{depth}"), size, depth)
    };
    [("everysec", 1), ("everysec", 64), ("always", 1), ("always", 16)].map(scenario).into()
}

pub fn types(depth: usize) -> Vec<Scenario> {
    // A round ends when all that is in flight is answered, so slow requests get few connections.
    const FEW_CONNECTIONS: usize = 4;
    let mut scenarios = Vec::new();
    for workload in workloads() {
        for (suffix, size) in workload.sizes() {
            let mut scenario = Scenario::new(workload, suffix, size, depth);
            if workload.is_slow || suffix == "medium" {
                scenario.traffic.connections = FEW_CONNECTIONS;
            }
            scenarios.push(scenario);
        }
    }
    scenarios
}

/// Data whose memory is measured. Keys have 16 bytes.
pub struct Shape {
    pub name: &'static str,
    /// Adds one item.
    pub exchange: Exchange,
    /// Whether the items are members of one key, or each a key.
    pub one_key: bool,
    pub value_bytes: usize,
}

/// Several counts, so that no table is judged only at its luckiest load.
pub const ITEM_COUNTS: [u32; 5] = [1_000_000, 1_250_000, 1_500_000, 1_750_000, 2_000_000];
pub const IDLE_CONNECTIONS: usize = 5000;

const HASH_OF_THREE: Exchange =
    Exchange("HSET {key} name user-0{k} email {k}@example.org plan paid", Exactly(":3"));

/// The comments give the bytes of payload in an item.
pub const SHAPES: &[Shape] = &[
    // 48
    Shape { name: "string", exchange: table::SET, one_key: false, value_bytes: 32 },
    // 39
    Shape { name: "string-ttl", exchange: table::SET_EX, one_key: false, value_bytes: 23 },
    // 67
    Shape { name: "hash-of-3", exchange: HASH_OF_THREE, one_key: false, value_bytes: 32 },
    // 20
    Shape { name: "set-member", exchange: table::SADD, one_key: true, value_bytes: 32 },
    // 27, of which the score is 8
    Shape { name: "zset-member", exchange: table::ZADD, one_key: true, value_bytes: 32 },
    // 32
    Shape { name: "list-element", exchange: table::RPUSH, one_key: true, value_bytes: 32 },
    // 37, and the ID
    Shape { name: "stream-entry", exchange: table::XADD, one_key: true, value_bytes: 32 },
];

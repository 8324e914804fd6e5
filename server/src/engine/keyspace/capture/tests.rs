//! Snapshots under random writes, against a model that copies everything at the cut.

use std::collections::BTreeMap;

use fastrand::Rng;
use resp::{Reply, Requests};
use store::{Entry, Millis};

use crate::command::{Args, Call, Handler, Registry};
use crate::config::Config;
use crate::engine::{Clock, Executor};

const DATABASES: usize = 3;

/// In these, `K` is the key, `L` another, `N` a number, `D` a database and `V` a value. `M` is
/// enough members for a large form, and `P` as many pairs. The first of a family makes its key.
const FAMILIES: &[(&str, &[&str])] = &[
    ("s", &["SET K V", "APPEND K V", "SETRANGE K N V", "SETBIT K N00 1", "SET K N PX N", "INCR K"]),
    ("l", &["RPUSH K M", "LPUSH K V", "LPOP K 9", "LSET K 1 V", "LMOVE K L LEFT RIGHT"]),
    ("t", &["SADD K M", "SADD K V", "SREM K mN", "SPOP K 3", "SMOVE K L mN", "SUNIONSTORE K K L"]),
    ("z", &["ZADD K P", "ZINCRBY K 1 mN", "ZPOPMIN K 5", "ZREMRANGEBYRANK K 0 N"]),
    ("h", &["HSET K P", "HSET K N V", "HDEL K N", "HPEXPIRE K N FIELDS 3 1 2 N", "HGETALL K"]),
    (
        "x",
        &[
            "XADD K * P",
            "XGROUP CREATE K g 0",
            "XREADGROUP GROUP g c STREAMS K >",
            "XTRIM K MAXLEN 1",
        ],
    ),
    ("a", &["ARMSET K P", "ARSET K N000 V", "ARINSERT K V", "ARDEL K N"]),
    ("b", &["BF.MADD K M", "BF.ADD K V"]),
    ("p", &["PFADD K M", "PFADD K N", "PFCOUNT K", "PFMERGE K L"]),
];
const ON_ANY_KEY: &[&str] = &[
    "DEL K",
    "RENAME K L",
    "RENAME K newN",
    "MOVE K D",
    "COPY K L DB D REPLACE",
    "PEXPIRE K N",
    "PERSIST K",
    "EXISTS K",
];
const ON_DATABASES: &[&str] = &["SWAPDB D D", "SWAPDB D D", "SWAPDB D D", "FLUSHDB", "FLUSHALL"];

/// By database and name: the deadline, and what DUMP would give.
type Picture = BTreeMap<(usize, Vec<u8>), (Option<Millis>, Vec<u8>)>;

fn add(picture: &mut Picture, database: usize, entry: Entry<'_>) {
    let state = (entry.deadline(), rdb::payload::write_value(Vec::new(), entry, false).unwrap());
    let earlier = picture.insert((database, entry.key().into()), state);
    assert!(earlier.is_none(), "{} is copied twice", entry.key().escape_ascii());
}

struct Node {
    executor: Executor,
    registry: &'static Registry,
    rng: Rng,
}

impl Node {
    fn call(&mut self, database: usize, words: Vec<String>) {
        let (mut requests, mut reply) = (Requests::default(), Reply::default());
        requests.push_words(&words);
        let call = Call::prepare(self.registry, requests.get(0), 0);
        let Some(Handler::Data(handler)) = call.command.unwrap().handler else {
            panic!("{words:?}")
        };
        self.executor.keyspace.select(database);
        self.executor.call(
            handler,
            Args::new(requests.get(0), &call),
            &mut reply,
            crate::command::Leeway::None,
        );
        assert!(!reply.bytes().starts_with(b"-ERR syntax"), "{words:?}");
    }

    fn run(&mut self, prefix: &str, template: &str) {
        let (rng, mut words) = (&mut self.rng, Vec::new());
        for word in template.split(' ') {
            let count = [3, 600][rng.usize(..2)];
            match word {
                "K" | "L" => words.push(format!("{prefix}{}", rng.u8(..3))),
                "D" => words.push(rng.usize(..DATABASES).to_string()),
                "V" => words.push("v".repeat([1, 30, 3000, 70_000][rng.usize(..4)])),
                "M" => words.extend((0..count).map(|n| format!("m{n}"))),
                "P" => words.extend((0..count).flat_map(|n| [n.to_string(), format!("m{n}")])),
                _ if word.len() < 5 && word.trim_end_matches('0').ends_with('N') => {
                    words.push(word.replace('N', &rng.u8(1..200).to_string()));
                }
                _ => words.push(word.into()),
            }
        }
        let database = rng.usize(..DATABASES);
        self.call(database, words);
    }

    /// So many keys at once that segments of the table split or merge.
    fn crowd(&mut self, adds: bool) {
        let (start, database) = (self.rng.usize(..3) * 2000, self.rng.usize(..2));
        let keys = (start..start + 4000).map(|number| format!("c{number}"));
        let words = match adds {
            true => keys.flat_map(|key| [key, start.to_string()]).collect(),
            false => keys.collect(),
        };
        self.call(database, [vec![if adds { "MSET" } else { "DEL" }.into()], words].concat());
    }

    fn act(&mut self) {
        let (prefix, writes) = FAMILIES[self.rng.usize(..FAMILIES.len())];
        let pick = self.rng.usize(..);
        let keyspace = &mut self.executor.keyspace;
        keyspace.set_time(keyspace.now() + self.rng.u64(..4));
        match self.rng.u8(..100) {
            0..2 => self.run(prefix, ON_DATABASES[pick % ON_DATABASES.len()]),
            2 => self.crowd(pick.is_multiple_of(2)),
            3..10 => while keyspace.tidy() {},
            10..35 => self.run(prefix, ON_ANY_KEY[pick % ON_ANY_KEY.len()]),
            _ => self.run(prefix, writes[pick % writes.len()]),
        }
    }

    fn check_one_snapshot(&mut self, seed: u64) {
        self.crowd(true);
        for (prefix, writes) in FAMILIES.repeat(4) {
            self.run(prefix, writes[0]);
        }
        let (mut model, mut loads) = (Picture::new(), Vec::new());
        let abandons_after = (self.rng.u8(..3) == 0).then(|| self.rng.usize(..3));
        for (number, database) in self.executor.keyspace.databases().iter().enumerate() {
            database.scan(0, usize::MAX, |entry| add(&mut model, number, entry));
        }
        self.executor.keyspace.begin_capture();
        for step in 0.. {
            (0..self.rng.usize(..60)).for_each(|_| self.act());
            let keyspace = &mut self.executor.keyspace;
            if abandons_after == Some(step) {
                keyspace.abandon_capture();
            }
            loads.extend(keyspace.captured().map(std::mem::take));
            loads.extend(keyspace.step_capture());
            if !keyspace.is_capturing() {
                break;
            }
        }
        // The copies are read last, as by a slow thread, so they must not follow later writes.
        (0..30).for_each(|_| self.act());
        let mut snapshot = Picture::new();
        for (database, entry) in loads.iter().flat_map(|load| load.entries()) {
            add(&mut snapshot, database, entry);
        }
        for (place @ (database, key), state) in &snapshot {
            assert!(
                model.get(place) == Some(state),
                "seed {seed}: {database} {}",
                key.escape_ascii()
            );
        }
        assert!(abandons_after.is_some() || snapshot.len() == model.len(), "seed {seed}");
        self.executor.keyspace.garbage().for_each(drop);
    }
}

#[test]
fn a_snapshot_holds_the_data_of_one_instant() {
    let registry = Registry::new(crate::commands::all());
    for seed in 0..std::env::var("RINGKV_SEEDS").map_or(3, |text| text.parse().unwrap()) {
        let config = Config { databases: DATABASES as _, ..Config::default() };
        let mut executor = Executor::new(config, registry, Clock::system());
        executor.keyspace.set_time(1_800_000_000_000);
        executor.rng.seed(seed);
        let mut node = Node { executor, registry, rng: Rng::with_seed(seed) };
        (0..5).for_each(|_| node.check_one_snapshot(seed));
    }
}

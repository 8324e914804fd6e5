//! Hit ratios of a cache whose users write what they miss.
//!
//! All servers get each batch of one trace in turn, at a fixed rate, because a policy's clock
//! counts seconds. Each has the limit under which it holds [`HELD`] keys. A second ringkv has the
//! largest of those limits, which is a peer's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use testkit::{Client, encode};

use super::Bench;
use super::limit::info;
use super::report::{Cell, Figure, Row};
use super::servers::{Contender, Program, Server};
use crate::progress::Progress;

const HELD: u64 = 20_000;
const VALUE: [u8; 100] = [b'v'; 100];
const BATCH: u64 = 100;
const INTERVAL: Duration = Duration::from_millis(5);
const BATCHES: u64 = 5000;
/// The first batches are not counted.
const WARM_UP: u64 = 2000;
/// Limits are corrected this often, in batches, since a peer's buffers count against them.
const CORRECTION_INTERVAL: u64 = 100;

const POLICIES: [&str; 5] =
    ["allkeys-lru", "allkeys-lfu", "allkeys-lrm", "allkeys-random", "volatile-ttl"];

/// Gives the key of the request with this number.
type Trace = fn(u64, &mut SmallRng) -> u64;

const TRACES: [(&str, Trace); 3] = [
    ("zipf", popular),
    // A third of the requests, in bursts, are for keys that never come again.
    ("scan", |at, rng| if at / HELD % 3 == 2 { 100 * HELD + at } else { popular(at, rng) }),
    ("loop", |at, _| at % (HELD * 5 / 4)),
];

fn popular(_: u64, rng: &mut SmallRng) -> u64 {
    rng.sample(Zipf::new(10.0 * HELD as f64, 0.9).expect("a valid distribution")) as u64
}

struct Cache {
    server: Server,
    client: Client,
    /// The words after the value in a SET.
    options: &'static [&'static [u8]],
    limit: f64,
    bytes_per_key: f64,
    hits: u64,
}

impl Cache {
    /// Full of keys that no trace asks for.
    fn new(server: Server, policy: &str) -> Result<Self> {
        server.configure("maxmemory-policy", policy)?;
        let options: &[&[u8]] =
            if policy.starts_with("volatile") { &[b"EX", b"3600"] } else { &[] };
        let mut cache = Self {
            client: server.client()?,
            server,
            options,
            limit: 0.0,
            bytes_per_key: 0.0,
            hits: 0,
        };
        let empty = info(&mut cache.client, "used_memory")?;
        for first in (50 * HELD..51 * HELD).step_by(BATCH as usize) {
            cache.serve(&(first..first + BATCH).collect::<Vec<_>>())?;
        }
        let full = info(&mut cache.client, "used_memory")?;
        cache.bytes_per_key = (full - empty) / HELD as f64;
        cache.set_limit(full).map(|()| cache)
    }

    fn set_limit(&mut self, limit: f64) -> Result<()> {
        self.limit = limit;
        self.client.try_call(&["CONFIG", "SET", "maxmemory", &format!("{limit:.0}")])?;
        Ok(())
    }

    fn correct_limit(&mut self) -> Result<()> {
        let held = self.client.try_call(&["DBSIZE"])?.integer().context("DBSIZE fails")?;
        self.set_limit(self.limit + (HELD as f64 - held as f64) * self.bytes_per_key / 2.0)
    }

    fn serve(&mut self, keys: &[u64]) -> Result<()> {
        let names: Vec<_> = keys.iter().map(|key| format!("key:{key:012}")).collect();
        self.client.try_send_raw(
            names.iter().flat_map(|name| encode(&["GET", name])).collect::<Vec<_>>(),
        )?;
        let mut writes = Vec::new();
        for name in &names {
            match self.client.try_read()?.bytes() == VALUE {
                true => self.hits += 1,
                false => writes
                    .push(encode(&[&[b"SET", name.as_bytes(), &VALUE], self.options].concat())),
            }
        }
        self.client.try_send_raw(writes.concat())?;
        for _ in writes {
            let reply = self.client.try_read()?;
            ensure!(reply.bytes() == b"OK", "SET answers {reply}; {}", self.server.describe());
        }
        Ok(())
    }
}

pub fn run(bench: &Bench, mut on_row: impl FnMut(Row)) -> Result<()> {
    for policy in POLICIES {
        let (_, order) = policy.split_once('-').expect("it has two words");
        for (workload, trace) in TRACES {
            let name = format!("{workload}-{order}");
            if bench.wants(&name) {
                let rows = measure(bench, &name, policy, trace).context(name)?;
                rows.into_iter().for_each(&mut on_row);
            }
        }
    }
    Ok(())
}

fn measure(bench: &Bench, name: &str, policy: &str, trace: Trace) -> Result<[Row; 2]> {
    let ringkv = bench.programs.iter().filter(|program| program.contender == Contender::Ringkv);
    let knows_policy =
        |it: &&Program| it.contender != Contender::Valkey || !policy.ends_with("lrm");
    let programs: Vec<_> = bench.programs.iter().filter(knows_policy).collect();
    let started = programs
        .iter()
        .copied()
        .chain(ringkv)
        .map(|it| Cache::new(it.start(1, bench.cpus)?, policy));
    let mut caches = started.collect::<Result<Vec<_>>>()?;
    let (mut rng, progress, start) =
        (SmallRng::seed_from_u64(1), Progress::new(name), Instant::now());
    for batch in 0..BATCHES {
        if batch % CORRECTION_INTERVAL == 0 {
            let (equal_keys, equal_bytes) = caches.split_at_mut(programs.len());
            equal_keys.iter_mut().try_for_each(Cache::correct_limit)?;
            let largest = equal_keys.iter().map(|cache| cache.limit).fold(0.0, f64::max);
            equal_bytes.iter_mut().try_for_each(|cache| cache.set_limit(largest))?;
            progress.set(batch as f64 / BATCHES as f64);
        }
        if batch == WARM_UP {
            caches.iter_mut().for_each(|cache| cache.hits = 0);
        }
        let keys: Vec<_> =
            (batch * BATCH..(batch + 1) * BATCH).map(|at| trace(at, &mut rng)).collect();
        std::thread::sleep((INTERVAL * batch as u32).saturating_sub(start.elapsed()));
        caches.iter_mut().try_for_each(|cache| cache.serve(&keys))?;
    }
    let row = |name, caches: &[Cache]| {
        let percent =
            |cache: &Cache| 100.0 * cache.hits as f64 / ((BATCHES - WARM_UP) * BATCH) as f64;
        // Of two ringkvs, the later stays.
        let cells = caches.iter().map(|it| (it.server.contender, Cell::median_of(&[percent(it)])));
        Row { name, figure: Figure::HitRatio, cells: cells.collect() }
    };
    Ok([row(name.into(), &caches[..programs.len()]), row(format!("{name}-same-bytes"), &caches)])
}

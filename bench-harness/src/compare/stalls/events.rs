//! The heavy things that happen.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use testkit::encode;

use super::Outcome;
use super::bulk::{Bulk, request};
use super::data::*;
use super::slow_disk::SlowDisk;
use super::stage::Stage;
use crate::compare::limit::info;
use crate::compare::persistence::{Job, POLL, REWRITE, SAVE, millis_since, under_load};
use crate::compare::replication::poll;
use crate::load::Traffic;
use Action::{Command, Grow, Other};

const WRITES_PER_SECOND: f64 = 50_000.0;
/// Redis reclaims hash fields at a limited rate, and would take minutes.
const EXPIRY_PATIENCE: Duration = Duration::from_secs(10);

pub struct Event {
    pub name: &'static str,
    pub action: Action,
    /// Besides the usual ones.
    pub needs: &'static [Key],
    /// What has to be written again afterwards. The key `result` is always deleted.
    pub spoils: Spoils,
}

pub enum Action {
    /// `#` stands for 500,000, times the scale.
    Command(&'static str),
    /// Writes 10 million items to an empty server.
    Grow(&'static str, &'static str),
    Other(fn(&Stage<'_>) -> Result<Outcome>),
}

pub enum Spoils {
    Nothing,
    Key(Key),
    Server,
}

const fn event(name: &'static str, action: Action) -> Event {
    Event { name, action, needs: &[], spoils: Spoils::Nothing }
}

impl Event {
    const fn with(self, needs: &'static [Key]) -> Self {
        Self { needs, ..self }
    }

    const fn spoiling(self, key: Key) -> Self {
        Self { spoils: Spoils::Key(key), ..self }
    }

    const fn last(self) -> Self {
        Self { spoils: Spoils::Server, ..self }
    }
}

/// In an order that saves loading.
#[rustfmt::skip]
pub const EVENTS: &[Event] = &[
    event("nothing", Other(nothing)),
    event("keys", Command("KEYS *")),
    event("smembers", Command("SMEMBERS set")),
    event("zrange", Command("ZRANGE zset 0 -1 WITHSCORES")),
    event("hgetall", Command("HGETALL hash")),
    event("lrange", Command("LRANGE list 0 -1")),
    event("xrange", Command("XRANGE stream - +")),
    event("copy", Command("COPY set result")),
    event("dump", Command("DUMP set")),
    event("restore", Other(restore)),
    event("del", Command("DEL set")).spoiling(SET),
    event("overwrite", Command("SET zset 1")).spoiling(ZSET),
    event("set-100mb", Other(set_string)),
    event("get-100mb", Command("GET string")).with(&[STRING]),
    event("bitcount", Command("BITCOUNT string")).with(&[STRING]),
    event("bitop", Command("BITOP XOR result string string2")).with(&[STRING, STRING2]),
    event("sunion", Command("SUNION set set2")).with(&[SET2]),
    event("sinter", Command("SINTER set set2")).with(&[SET2]),
    event("sdiff", Command("SDIFF set set2")).with(&[SET2]),
    event("sintercard", Command("SINTERCARD 2 set set2")).with(&[SET2]),
    event("sunionstore", Command("SUNIONSTORE result set set2")).with(&[SET2]),
    event("zunion", Command("ZUNION 2 zset zset2 WITHSCORES")).with(&[ZSET2]),
    event("zunionstore", Command("ZUNIONSTORE result 2 zset zset2")).with(&[ZSET2]),
    event("zinterstore", Command("ZINTERSTORE result 2 zset zset2")).with(&[ZSET2]),
    event("zrangestore", Command("ZRANGESTORE result zset 0 -1")),
    event("sort", Command("SORT list")),
    event("geosearch", Command("GEOSEARCH places FROMLONLAT 0 0 BYRADIUS 200 km ASC")).with(&[PLACES]),
    event("lcs", Command("LCS text text2")).with(&[TEXT, TEXT2]),
    event("lpos", Command("LPOS list absent")),
    event("lrem", Command("LREM list 0 0")).spoiling(LIST),
    event("ltrim", Command("LTRIM list # -1")).spoiling(LIST),
    event("zremrangebyrank", Command("ZREMRANGEBYRANK zset 1 #")).spoiling(ZSET),
    event("xtrim", Command("XTRIM stream MAXLEN #")).spoiling(STREAM),
    event("spop", Command("SPOP set #")).spoiling(SET),
    event("pipeline", Other(endless_pipeline)),
    event("expire-strings", Other(expire_keys)),
    event("expire-fields", Other(expire_fields)),
    event("bgsave", Other(|stage| under_writes(stage, &SAVE))),
    event("aof-rewrite", Other(rewrite)),
    event("slow-fsync", Other(|stage| slow_disk(stage, "everysec"))).last(),
    event("slow-fsync-always", Other(|stage| slow_disk(stage, "always"))).last(),
    event("full-sync", Other(full_sync)).last(),
    event("halve-maxmemory", Other(halve_maxmemory)).last(),
    event("flushall", Command("FLUSHALL")).last(),
    event("grow-keyspace", Grow("", "SET key:# value:#")).last(),
    event("grow-set", Grow("SADD @", "member:#")).last(),
    event("grow-hash", Grow("HSET @", "field:# value:#")).last(),
    event("grow-zset", Grow("ZADD @", "% member:#")).last(),
    event("grow-list", Grow("RPUSH @", "element:#")).last(),
];

impl Action {
    pub fn play(&self, stage: &Stage<'_>) -> Result<Outcome> {
        match *self {
            Command(line) => {
                let line = line.replace('#', &stage.scale.of(MILLION / 2).to_string());
                send(stage, &request(&line), 1)
            }
            Grow(command, item) => {
                let batches = stage.scale.batches("result", items(command, item, 10 * MILLION));
                let (mut bulk, batches) = (stage.bulk()?, batches.collect::<Vec<_>>());
                stage.time(|| bulk.feed(batches.into_iter()))
            }
            Other(play) => play(stage),
        }
    }
}

fn send(stage: &Stage<'_>, requests: &[u8], times: u64) -> Result<Outcome> {
    let mut bulk = stage.bulk()?;
    stage.time(|| bulk.exchange(requests, times))
}

fn nothing(stage: &Stage<'_>) -> Result<Outcome> {
    stage.time(|| {
        std::thread::sleep(Duration::from_secs(1));
        Ok(())
    })
}

fn restore(stage: &Stage<'_>) -> Result<Outcome> {
    let payload = stage.server.client()?.try_call(&["DUMP", "set"])?;
    send(stage, &encode(&[b"RESTORE", &b"result"[..], b"0", payload.bytes()]), 1)
}

fn set_string(stage: &Stage<'_>) -> Result<Outcome> {
    send(stage, &encode(&[b"SET", &b"result"[..], &stage.scale.string()]), 1)
}

fn endless_pipeline(stage: &Stage<'_>) -> Result<Outcome> {
    send(stage, &request("INCR result").repeat(10_000), stage.scale.of(500))
}

fn under_writes(stage: &Stage<'_>, job: &Job) -> Result<Outcome> {
    let traffic = Traffic { rate: Some(WRITES_PER_SECOND), ..Traffic::default() };
    stage.watch(|| {
        let mut time = 0.0;
        let work = || job.time(&stage.server).map(|millis| time = millis);
        under_load(&stage.server, &stage.keys, traffic, work).map(|_| time)
    })
}

fn start_aof(stage: &Stage<'_>) -> Result<()> {
    let mut client = stage.server.client()?;
    stage.server.configure("appendonly", "yes")?;
    poll(|| {
        let scheduled = info(&mut client, "aof_rewrite_scheduled")?;
        Ok(scheduled + info(&mut client, "aof_rewrite_in_progress")? == 0.0)
    })
}

/// Five seconds of writes, while each sync takes two.
fn slow_disk(stage: &Stage<'_>, policy: &str) -> Result<Outcome> {
    stage.server.configure("appendfsync", policy)?;
    start_aof(stage)?;
    let (mut writer, writes) = (stage.bulk()?, request("INCR result").repeat(50));
    stage.time(|| {
        SlowDisk::afflict(&stage.server)?;
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(5) {
            writer.exchange(&writes, 1)?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    })
}

fn rewrite(stage: &Stage<'_>) -> Result<Outcome> {
    start_aof(stage)?;
    let outcome = under_writes(stage, &REWRITE)?;
    stage.server.configure("appendonly", "no").map(|()| outcome)
}

/// The replica discards what it gets, which leaves the CPUs to the primary.
fn full_sync(stage: &Stage<'_>) -> Result<Outcome> {
    stage.server.configure("repl-diskless-sync-delay", 0)?;
    let mut replica = stage.bulk()?;
    stage.time(|| replica.sync())
}

fn halve_maxmemory(stage: &Stage<'_>) -> Result<Outcome> {
    let mut client = stage.server.client()?;
    let limit = info(&mut client, "used_memory")? / 2.0;
    stage.server.configure("maxmemory-policy", "allkeys-lru")?;
    stage.time(|| {
        stage.server.configure("maxmemory", limit as u64)?;
        poll(|| Ok(info(&mut client, "used_memory")? < 1.02 * limit))
    })
}

fn expire_keys(stage: &Stage<'_>) -> Result<Outcome> {
    let keys = items("", "SET doomed:# value:#", MILLION);
    expire(stage, keys, &["expired_keys"], None, |at, deadline| {
        format!("PEXPIREAT doomed:{at} {deadline}")
    })
}

fn expire_fields(stage: &Stage<'_>) -> Result<Outcome> {
    let counters = ["expired_subkeys", "expired_fields"];
    expire(stage, FIELDS, &counters, Some(EXPIRY_PATIENCE), |at, deadline| {
        format!("HPEXPIREAT result {deadline} FIELDS 1 field:{at}")
    })
}

/// Each server has one of `counters` in its INFO.
fn expire(
    stage: &Stage<'_>,
    items: Items,
    counters: &[&str],
    patience: Option<Duration>,
    command: fn(u64, u128) -> String,
) -> Result<Outcome> {
    let (count, mut bulk) = (stage.scale.of(items.count), stage.bulk()?);
    let set_deadlines = |bulk: &mut Bulk, delay| {
        let deadline = SystemTime::now() + delay;
        let millis = deadline.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
        bulk.feed(batches(String::new(), 0..count, |at| command(at, millis)))?;
        anyhow::Ok(deadline)
    };
    bulk.feed(stage.scale.batches("result", items))?;
    // A rehearsal shows how far ahead the deadline has to be.
    let start = Instant::now();
    set_deadlines(&mut bulk, Duration::from_secs(3600))?;
    let deadline = set_deadlines(&mut bulk, 2 * start.elapsed() + Duration::from_millis(500))?;
    let mut client = stage.server.client()?;
    let mut expired = || {
        let count = counters.iter().find_map(|counter| client.try_info::<u64>(counter));
        count.context("INFO does not count them")
    };
    let (all, left) = (expired()? + count, || deadline.duration_since(SystemTime::now()));
    ensure!(left().is_ok(), "the deadline passed while it was being set");
    std::thread::sleep(left().unwrap_or_default().saturating_sub(20 * POLL));
    stage.watch(|| {
        std::thread::sleep(left().unwrap_or_default());
        let start = Instant::now();
        poll(|| Ok(expired()? >= all || patience.is_some_and(|it| start.elapsed() > it)))?;
        Ok(millis_since(start))
    })
}

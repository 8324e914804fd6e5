//! Keeps a primary and its replica under checked load, in rounds. Each round evicts, saves,
//! rewrites the AOF, breaks the link and plays random commands, while the users go on.

mod levels;
mod users;

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use testkit::replication::*;
use testkit::{Client, Contents, Launch, Server};

use self::levels::Levels;
use self::users::User;
use crate::differential::Referee;

/// The room for the cache while there is a limit.
const CACHE_ROOM: usize = 4 << 20;
const EVICTIONS_PER_ROUND: u64 = 200;
/// What the run is there to exercise, by the primary's own count.
const COUNTERS: [&str; 8] = [
    "total_commands_processed",
    "total_connections_received",
    "evicted_keys",
    "expired_keys",
    "rdb_saves",
    "aof_rewrites",
    "sync_full",
    "sync_partial_ok",
];

#[derive(Args)]
pub struct Options {
    /// The least duration
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    /// The number of checkpoints, if rounds are not late
    #[arg(long, default_value_t = 40)]
    rounds: u32,
    /// How long each user rests between steps; 0 runs flat out
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 20)]
    rest: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// What the users' threads share with the rounds.
#[derive(Default)]
struct Crowd {
    /// A checkpoint holds it for writing.
    gate: RwLock<()>,
    checked: AtomicUsize,
    is_dismissed: AtomicBool,
}

impl Crowd {
    fn serve(&self, mut user: User, rest: Duration) {
        let _dismissal = Dismissal(self);
        while !self.is_dismissed.load(Relaxed) {
            let Ok(turn) = self.gate.read() else { return };
            self.checked.fetch_add(user(), Relaxed);
            drop(turn);
            thread::sleep(rest);
        }
    }
}

/// Ends the run for all when one thread leaves it, also by a failed check.
struct Dismissal<'a>(&'a Crowd);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.is_dismissed.store(true, Relaxed);
    }
}

struct Soak<'a> {
    crowd: &'a Crowd,
    referee: Referee,
    replica: Server,
    operator: Client,
    levels: [Levels; 2],
    seed: u64,
    rest: Duration,
}

pub fn run(options: &Options, server: &Launch, redis: &Launch) -> Result<()> {
    let setup = ["--io-threads", "4", "--appendonly", "yes", "--maxmemory-policy", "volatile-lru"];
    let server = server.clone().args(setup).args(EAGER).args(["--repl-backlog-size", "8mb"]);
    let (mut referee, replica) = (Referee::start(&server, redis)?, server.try_start()?);
    follow(&replica, referee.server());
    let users = users::all(referee.server().port(), referee.redis().port(), options.seed);
    let (crowd, rest) = (&Crowd::default(), Duration::from_millis(options.rest));
    let (operator, levels) = (referee.server().connect(), ["primary", "replica"].map(Levels::new));
    let mut soak = Soak { crowd, referee, replica, operator, levels, seed: options.seed, rest };

    let (start, length) = (Instant::now(), Duration::from_secs(60) * options.minutes);
    thread::scope(|scope| {
        let _dismissal = Dismissal(crowd);
        users.into_iter().for_each(|user| drop(scope.spawn(move || crowd.serve(user, rest))));
        for round in 0.. {
            if crowd.is_dismissed.load(Relaxed) || start.elapsed() >= length {
                break;
            }
            soak.round(round, Instant::now() + length / options.rounds)?;
            let [primary, replica] = &soak.levels;
            println!("{:>5} s  {primary}  {replica}", start.elapsed().as_secs());
        }
        anyhow::Ok(())
    })?;
    println!("checked {} replies in {:.0?}", crowd.checked.load(Relaxed), start.elapsed());
    soak.conclude()
}

impl Soak<'_> {
    fn round(&mut self, number: u32, end: Instant) -> Result<()> {
        self.evict()?;
        self.operator.check("BGSAVE SCHEDULE", "(any status)");
        self.play()?;
        self.operator.check("BGREWRITEAOF", "(any status)");
        self.play()?;
        self.break_link(number % 4 == 1);
        while Instant::now() < end && !self.crowd.is_dismissed.load(Relaxed) {
            self.play()?;
        }
        self.checkpoint()
    }

    /// The random commands do not run meanwhile, since their keys could be evicted.
    fn evict(&mut self) -> Result<()> {
        let limit = self.operator.info::<usize>("used_memory") + CACHE_ROOM;
        let goal = self.operator.info::<u64>("evicted_keys") + EVICTIONS_PER_ROUND;
        self.operator.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
        let mut evicted = 0;
        while evicted < goal && !self.crowd.is_dismissed.load(Relaxed) {
            ensure!(self.operator.info::<usize>("used_memory") < 2 * limit, "nothing is evicted");
            thread::sleep(Duration::from_millis(500));
            evicted = self.operator.info("evicted_keys");
        }
        self.operator.check("CONFIG SET maxmemory 0", "+OK");
        Ok(())
    }

    fn play(&mut self) -> Result<()> {
        self.crowd.checked.fetch_add(self.referee.play(self.seed)?, Relaxed);
        self.seed += 1;
        thread::sleep(self.rest * 10);
        Ok(())
    }

    fn break_link(&mut self, needs_full_sync: bool) {
        if needs_full_sync {
            let mut client = self.replica.connect();
            client.check("REPLICAOF NO ONE", "+OK");
            client.check("SET astray 1", "+OK");
            point(&self.replica, self.referee.server());
        } else {
            self.operator.check("CLIENT KILL TYPE replica", ":1");
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        let _stillness = self.crowd.gate.write();
        thread::sleep(users::SHORT_LIFE);
        assert_in_step(&self.replica, self.referee.server());
        // A full cache would hide a leak, by giving way to it.
        self.referee.clear()?;
        users::empty_cache(&mut self.referee.server().connect());
        catch_up(&self.replica, self.referee.server());
        self.levels[0].measure(self.referee.server())?;
        self.levels[1].measure(&self.replica)
    }

    fn conclude(mut self) -> Result<()> {
        for name in COUNTERS {
            let count: u64 = self.operator.info(name);
            println!("{name}: {count}");
            ensure!(count > 0, "the run was too short to raise {name}");
        }
        thread::sleep(users::SHORT_LIFE);
        let primary = self.referee.server();
        let held = Contents::of(&mut primary.connect()).replayable();
        primary.restart()?;
        wait_for_info(primary, "loading", "0");
        held.assert_same(&Contents::of(&mut primary.connect()).replayable());
        println!("the primary came back whole from SIGKILL");
        let verdicts = self.levels.map(|levels| levels.judge());
        verdicts.into_iter().collect()
    }
}

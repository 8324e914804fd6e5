//! Clients on several I/O threads see one order of all their commands, which keeps to real time.
//! `RINGKV_HISTORIES` sets how many histories each setup records.
//!
//! It is a binary of its own, since the checker's `serde_json` upsets type inference in other tests.

mod model;

use std::sync::Barrier;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::{fs, thread};

use fastrand::Rng;
use porcupine_rs::{Operation, check_operations};
use testkit::{Client, Launch, Reply, Server};

use self::model::{Command, Keyspace, PADDING};

const CLIENTS: u32 = 6;
const COMMANDS_EACH: i64 = 60;

type History = Vec<Operation<Keyspace>>;

fn start(arguments: &str) -> Server {
    let launch = Launch::new(env!("CARGO_BIN_EXE_ringkv-server"));
    launch.args(["--io-threads", "4"]).args(arguments.split(' ')).start()
}

fn record(server: &Server, seed: u64) -> History {
    let mut client = server.connect();
    let padding: String = (0..PADDING).map(|member| format!(" 0 p{member}")).collect();
    client.check("FLUSHALL", "+OK");
    client.check("MSET n0 0 n1 0", "+OK");
    client.check(&format!("ZADD z0{padding}"), &format!(":{PADDING}"));
    client.check("COPY z0 z1", ":1");
    let (clock, gate) = (&AtomicI64::new(0), &Barrier::new(CLIENTS as usize));
    let mut rng = Rng::with_seed(seed);
    thread::scope(|scope| {
        let spawn = |id| {
            let (client, rng) = (server.connect(), rng.fork());
            scope.spawn(move || {
                gate.wait();
                converse(client, id, rng, clock)
            })
        };
        let threads: Vec<_> = (0..CLIENTS).map(spawn).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn converse(mut client: Client, id: u32, mut rng: Rng, clock: &AtomicI64) -> History {
    let operation = |number| {
        let command = Command::random(&mut rng, (number * 10 + i64::from(id)) * 1000);
        let (requests, call_time) = (command.requests(), clock.fetch_add(1, SeqCst));
        requests.iter().for_each(|request| client.send(request));
        let reply = requests.iter().map(|_| client.read()).reduce(|_, later| later).unwrap();
        let (op, return_time) = ((command, reply), clock.fetch_add(1, SeqCst));
        Operation { client_id: Some(id), call_time, return_time, op, metadata: None }
    };
    (1..=COMMANDS_EACH).map(operation).collect()
}

fn check_histories(arguments: &str) {
    let server = start(arguments);
    let count = std::env::var("RINGKV_HISTORIES").map_or(2, |count| count.parse().unwrap());
    for seed in 0..count {
        let history = record(&server, seed);
        let overlaps = history.iter().filter(|it| it.return_time > it.call_time + 1).count();
        assert!(overlaps > history.len() / 10, "the clients took turns");
        assert!(check_operations(&history), "seed {seed} has no valid order: {history:?}");
    }
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().flatten();
    let mut names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
    assert!(names.any(|name| name.starts_with("errand")), "no command went to a worker thread");
}

#[test]
fn without_the_aof() {
    check_histories("--appendonly no");
}

#[test]
fn while_replies_wait_for_the_aof() {
    check_histories("--appendonly yes --appendfsync everysec");
}

#[test]
fn while_replies_wait_for_the_disk_on_epoll() {
    check_histories("--appendonly yes --appendfsync always --io-backend epoll");
}

#[test]
fn the_checker_rejects_a_stale_read() {
    let server = start("--appendonly no");
    let mut history = record(&server, 0);
    assert!(check_operations(&history));
    // The first value was right once, and no later write brings it back.
    let reads = history.iter_mut().filter(|it| matches!(it.op.0, Command::Get(_)));
    reads.max_by_key(|it| it.call_time).unwrap().op.1 = Reply::bulk("0");
    assert!(!check_operations(&history));
}

//! A long command takes effect at one instant between its request and its reply.
//!
//! A writer moves all keys through numbered versions, one atomic step each. In version `v`, a
//! collection holds a run of numbers that begins at `v`, so a reply shows which version it is of,
//! and a mix of two versions, or a lost write, shows as a gap.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use testkit::{Client, Contents, Reply, Server, encode, eventually};

use crate::support::ringkv;

/// Each is enough for commands to leave the main thread.
const MEMBERS: u64 = 10_000;
const ELEMENTS: u64 = 40_000;
const BITS: u64 = 20_000_000;
const HALF: u64 = MEMBERS / 2;
const RUN_EACH: &str = "for _, line in ipairs(ARGV) do
    local words = {}
    for word in line:gmatch('%S+') do words[#words + 1] = word end
    redis.call(unpack(words))
end";

fn request(line: &str) -> Vec<u8> {
    encode(&line.split(' ').collect::<Vec<_>>())
}

fn call_all(client: &mut Client, lines: &[String]) {
    client.send_raw(lines.iter().map(|line| request(line)).collect::<Vec<_>>().concat());
    for reply in lines.iter().map(|_| client.read()) {
        let is_error = |reply: &Reply| matches!(reply, Reply::Error(_));
        assert!(!is_error(&reply) && !reply.items().iter().any(is_error), "{reply}");
    }
}

/// `item` once for each number, which takes the place of `#`.
fn for_each(command: &str, item: &str, numbers: Range<u64>) -> String {
    numbers.fold(command.into(), |line, n| line + " " + &item.replace('#', &n.to_string()))
}

fn fill(client: &mut Client) {
    let lines = [
        for_each("SADD s", "#", 0..MEMBERS),
        for_each("SADD t", "#", HALF..HALF + MEMBERS),
        for_each("ZADD z", "# #", 0..MEMBERS),
        for_each("RPUSH l", "#", 0..ELEMENTS),
        format!("SETBIT b {} 0", BITS - 1),
    ];
    call_all(client, &lines);
}

/// From version `v` to the next.
fn step(v: u64) -> Vec<String> {
    let new = v + MEMBERS;
    vec![
        format!("SREM s {v}"),
        format!("SADD s {new}"),
        format!("SREM t {}", v + HALF),
        format!("SADD t {}", new + HALF),
        format!("ZREM z {v}"),
        format!("ZADD z {new} {new}"),
        format!("HDEL h {v}"),
        format!("HSET h {new} {new}"),
        format!("XDEL x {v}-1"),
        format!("XADD x {new}-1 field {new}"),
        format!("DEL {v}"),
        format!("SET {new} value"),
        "LPOP l".into(),
        format!("RPUSH l {}", v + ELEMENTS),
        format!("RPUSH log {v}"),
        format!("SETBIT b {v} 1"),
        format!("SETBIT b {} 1", BITS - 1 - v),
    ]
}

#[derive(Default)]
struct Versions {
    sent: AtomicU64,
    acknowledged: AtomicU64,
    /// A script that declares no keys does not wait for a long write, as a transaction does.
    by_script: AtomicBool,
}

fn write_while_wanted(mut client: Client, versions: &Weak<Versions>) {
    while let Some(versions) = versions.upgrade() {
        let lines = step(versions.sent.fetch_add(1, SeqCst));
        if versions.by_script.load(SeqCst) {
            let script = ["EVAL", RUN_EACH, "0"].map(String::from);
            client.send_raw(encode(&[&script[..], &lines].concat()));
            client.expect("$-1");
        } else {
            call_all(&mut client, &[vec!["MULTI".into()], lines, vec!["EXEC".into()]].concat());
        }
        versions.acknowledged.fetch_add(1, SeqCst);
    }
}

/// Asserts that a reply is of one version, and returns that.
type VersionOf = fn(&Reply) -> u64;

struct Observer {
    client: Client,
    versions: Arc<Versions>,
    writer: JoinHandle<()>,
}

impl Observer {
    fn start(server: &Server) -> Self {
        let (versions, client) = (Arc::default(), server.connect());
        let wanted = Arc::downgrade(&versions);
        let writer = thread::spawn(move || write_while_wanted(client, &wanted));
        Self { client: server.connect(), versions, writer }
    }

    /// Also returns the versions that existed between the request and the reply's first byte.
    fn call(&mut self, line: &str) -> (Reply, RangeInclusive<u64>) {
        let acknowledged = || self.versions.acknowledged.load(SeqCst);
        let earlier = acknowledged();
        eventually("the writer goes on", || acknowledged() > earlier);
        let first = acknowledged();
        self.client.send(line);
        self.client.socket().peek(&mut [std::mem::MaybeUninit::uninit()]).unwrap();
        let last = self.versions.sent.load(SeqCst);
        let reply = self.client.read();
        assert!(!matches!(reply, Reply::Error(_)), "{line}: {reply}");
        (reply, first..=last)
    }

    fn check_read(&mut self, line: &str, version_of: VersionOf) {
        let (reply, possible) = self.call(line);
        assert_within(line, || version_of(&reply), possible);
    }

    /// `line` writes a key that nobody else does, and `read` reads that.
    fn check_store(&mut self, line: &str, read: &str, version_of: VersionOf) {
        let (_, possible) = self.call(line);
        assert_within(line, || version_of(&self.call(read).0), possible);
    }

    fn end(self) -> Client {
        drop(self.versions);
        self.writer.join().unwrap();
        self.client
    }
}

fn assert_within(line: &str, version: impl FnOnce() -> u64, possible: RangeInclusive<u64>) {
    // Shown only on failure.
    println!("checking {line}");
    let version = version();
    assert!(possible.contains(&version), "{line} is of version {version}, not {possible:?}");
}

/// All strings in the reply that are numbers.
fn numbers(reply: &Reply) -> Vec<u64> {
    let own = reply.text().parse().ok();
    reply.items().iter().flat_map(numbers).chain(own).collect()
}

/// The first of `length` numbers in a row, each of which comes `times` times.
fn start_of_run(numbers: &[u64], length: u64, times: usize) -> u64 {
    let first = numbers[0];
    let wrong = numbers.iter().enumerate().find(|&(at, &n)| n != first + (at / times) as u64);
    assert_eq!(wrong, None, "a gap in the run from {first}");
    assert_eq!(numbers.len(), length as usize * times);
    first
}

fn ordered<const LENGTH: u64, const TIMES: usize>(reply: &Reply) -> u64 {
    start_of_run(&numbers(reply), LENGTH, TIMES)
}

fn unordered<const LENGTH: u64, const TIMES: usize>(reply: &Reply) -> u64 {
    let mut numbers = numbers(reply);
    numbers.sort_unstable();
    start_of_run(&numbers, LENGTH, TIMES)
}

/// Version `v` has that many bits set at each end.
fn bits(reply: &Reply) -> u64 {
    let bytes = reply.bytes();
    let full = bytes.iter().take_while(|&&byte| byte == 0xff).count();
    let mut expected = vec![0; BITS as usize / 8];
    let (rest, last) = (bytes[full].leading_ones(), expected.len() - 1 - full);
    expected[..full].fill(0xff);
    expected[last + 1..].fill(0xff);
    (expected[full], expected[last]) = (!(0xff >> rest), !(0xff << rest));
    assert!(bytes == expected, "its ends differ");
    8 * full as u64 + u64::from(rest)
}

fn log(reply: &Reply) -> u64 {
    let length = reply.items().len() as u64;
    assert_eq!(start_of_run(&numbers(reply), length, 1), 0);
    length
}

const SET: VersionOf = unordered::<MEMBERS, 1>;
const UNION: VersionOf = unordered::<{ MEMBERS + HALF }, 1>;
const SCORED: VersionOf = ordered::<MEMBERS, 2>;
const LIST: VersionOf = ordered::<ELEMENTS, 1>;

fn long_reads_are_of_one_instant(threads: &str) {
    let server = ringkv().args(["--io-threads", threads]).start();
    let mut client = server.connect();
    fill(&mut client);
    let mut lines: Vec<_> = (0..MEMBERS).map(|n| format!("XADD x {n}-1 field {n}")).collect();
    lines.push(for_each("HSET h", "# #", 0..MEMBERS));
    lines.push(for_each("MSET", "# value", 0..MEMBERS));
    call_all(&mut client, &lines);

    let mut observer = Observer::start(&server);
    let reads: [(&str, VersionOf); _] = [
        ("KEYS *", SET),
        ("SMEMBERS s", SET),
        ("HGETALL h", unordered::<MEMBERS, 2>),
        ("LRANGE l 0 -1", LIST),
        ("ZRANGE z 0 -1 WITHSCORES", SCORED),
        ("XRANGE x - +", ordered::<MEMBERS, 1>),
        ("GET b", bits),
        ("SUNION s t", UNION),
        ("SINTER s t", |reply| unordered::<HALF, 1>(reply) - HALF),
        ("SDIFF s t", unordered::<HALF, 1>),
        ("ZUNION 2 z t", UNION),
        ("SORT s", ordered::<MEMBERS, 1>),
        ("BITCOUNT b", |reply| {
            let count = reply.integer().unwrap() as u64;
            assert!(count.is_multiple_of(2), "its ends differ");
            count / 2
        }),
    ];
    for (line, version_of) in reads {
        observer.check_read(line, version_of);
    }
    observer.check_store("COPY s copy", "SMEMBERS copy", SET);

    let element = observer.versions.acknowledged.load(SeqCst) + ELEMENTS - 1;
    let (position, possible) = observer.call(&format!("LPOS l {element}"));
    assert_within("LPOS", || element - position.integer().unwrap() as u64, possible);

    let (payload, possible) = observer.call("DUMP z");
    client.send_raw(encode(&[b"RESTORE", &b"restored"[..], b"0", payload.bytes()]));
    client.expect("+OK");
    assert_within("DUMP", || SCORED(&client.call("ZRANGE restored 0 -1 WITHSCORES")), possible);
    observer.end();
}

fn long_writes_are_of_one_instant_and_lose_nothing(threads: &str, seed: u64) {
    let mut server = ringkv().args(["--io-threads", threads, "--appendonly", "yes"]).start();
    fill(&mut server.connect());
    let (mut observer, mut rng) = (Observer::start(&server), fastrand::Rng::with_seed(seed));
    let stores: [(&str, &str, VersionOf); _] = [
        ("SUNIONSTORE d1 s t", "SMEMBERS d1", UNION),
        ("ZUNIONSTORE d2 2 z t", "ZRANGE d2 0 -1", UNION),
        ("ZRANGESTORE d3 z 0 -1", "ZRANGE d3 0 -1 WITHSCORES", SCORED),
        ("SORT s STORE d4", "LRANGE d4 0 -1", ordered::<MEMBERS, 1>),
        ("BITOP OR d5 b", "GET d5", bits),
    ];
    for (line, read, version_of) in stores {
        observer.versions.by_script.store(rng.u8(..4) == 0, SeqCst);
        observer.check_store(line, read, version_of);
    }

    // Each of these leaves one of the writer's keys as it would be without the surplus.
    let surplus = [
        "RPUSH l surplus surplus".into(),
        for_each("LPUSH log", "#", 0..MEMBERS),
        for_each("ZADD z", "-1 surplus#", 0..HALF),
    ];
    call_all(&mut observer.client, &surplus);
    let edits: [(&str, &str, VersionOf); _] = [
        ("LREM l 0 surplus", "LRANGE l 0 -1", LIST),
        (&format!("LTRIM log {MEMBERS} -1"), "LRANGE log 0 -1", log),
        (&format!("ZREMRANGEBYRANK z 0 {}", HALF - 1), "ZRANGE z 0 -1 WITHSCORES", SCORED),
        ("SUNIONSTORE s s absent", "SMEMBERS s", SET),
        ("ZUNIONSTORE z 1 z", "ZRANGE z 0 -1 WITHSCORES", SCORED),
        ("BITOP OR b b", "GET b", bits),
    ];
    for (line, read, version_of) in edits {
        observer.versions.by_script.store(rng.u8(..4) == 0, SeqCst);
        println!("after {line}");
        observer.call(line);
        observer.check_read(read, version_of);
    }

    let before = Contents::of(&mut observer.end()).replayable();
    server.restart().unwrap();
    before.assert_same(&Contents::of(&mut server.connect()).replayable());
}

#[test]
fn long_reads_on_one_thread() {
    long_reads_are_of_one_instant("1");
}

#[test]
fn long_reads_with_io_threads() {
    long_reads_are_of_one_instant("3");
}

#[test]
fn long_writes_on_one_thread() {
    long_writes_are_of_one_instant_and_lose_nothing("1", 1);
}

#[test]
fn long_writes_with_io_threads() {
    long_writes_are_of_one_instant_and_lose_nothing("3", 2);
}

//! `maxmemory` and its policies, the limit on clients, and what stays resident.

use std::ops::Range;

use testkit::{Client, Launch, Reply, Server, eventually};

use crate::support::{MB, Process, on_every_setup, ringkv};

const OOM: &str = "-OOM command not allowed when used memory > 'maxmemory'.";
const ALL_KEYS: [&str; 4] = ["allkeys-lru", "allkeys-lfu", "allkeys-lrm", "allkeys-random"];
const VOLATILE: [&str; 5] =
    ["volatile-lru", "volatile-lfu", "volatile-lrm", "volatile-random", "volatile-ttl"];

on_every_setup!(the_largest_clients_are_closed_unless_they_are_exempt);

/// Pipelines `command` once for each number, which takes the place of `#`. None may fail.
fn for_each(client: &mut Client, numbers: Range<usize>, command: &str) -> Vec<Reply> {
    let line = |number: usize| command.replace('#', &number.to_string()) + "\r\n";
    let (numbers, mut replies) = (numbers.collect::<Vec<_>>(), Vec::new());
    for batch in numbers.chunks(1 + (64 << 10) / command.len()) {
        client.send_raw(batch.iter().copied().map(line).collect::<String>());
        replies.extend(batch.iter().map(|_| client.read()));
    }
    assert_eq!(replies.iter().find(|reply| reply.kind() == "error"), None);
    replies
}

fn count(client: &mut Client, numbers: Range<usize>, key: &str) -> usize {
    let replies = for_each(client, numbers, &format!("EXISTS {key}"));
    replies.iter().filter(|reply| reply.integer() == Some(1)).count()
}

fn text(len: usize) -> String {
    "v".repeat(len)
}

fn start(policy: &str) -> (Server, Client) {
    let server = ringkv().args(["--maxmemory-policy", policy]).start();
    let client = server.connect();
    (server, client)
}

/// Sets the limit this far from the memory in use, and returns it.
fn limit(client: &mut Client, room: isize) -> usize {
    let limit = client.info::<usize>("used_memory").strict_add_signed(room);
    client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    limit
}

fn settle(client: &mut Client, limit: usize) {
    eventually("the limit holds", || client.info::<usize>("used_memory") <= limit);
}

#[test]
fn every_policy_holds_the_limit_and_takes_only_the_keys_that_it_may() {
    for policy in ALL_KEYS.into_iter().chain(VOLATILE) {
        let (_server, mut client) = start(policy);
        let limit = limit(&mut client, 200_000);
        for_each(&mut client, 0..500, &format!("SET lasting:# {}", text(100)));
        client.check("HSET fields f v", ":1");
        client.call("HEXPIRE fields 1000 FIELDS 1 f");
        client.check("SELECT 3", "+OK");
        for_each(&mut client, 0..5000, &format!("SET passing:# {} EX 1000", text(100)));
        settle(&mut client, limit);
        assert!(client.info::<usize>("used_memory") > limit - 10_000, "{policy}");
        let passing = count(&mut client, 0..5000, "passing:#");
        client.check("SELECT 0", "+OK");
        let lasting = client.call("DBSIZE").integer().unwrap() as usize;
        assert_eq!(client.info::<usize>("evicted_keys"), 5501 - passing - lasting, "{policy}");
        assert_eq!(lasting == 501, VOLATILE.contains(&policy), "{policy}");

        client.check("CONFIG SET maxmemory 1", "+OK");
        eventually("no key is left to evict", || client.call("SET k v EX 99").kind() == "error");
        client.check("SET k v", OOM);
        client.check("DBSIZE", if VOLATILE.contains(&policy) { ":501" } else { ":0" });
    }
}

#[test]
fn each_order_spares_the_keys_that_it_values() {
    for (policy, usage, deed) in [
        ("allkeys-lru", "IDLETIME 1000", "GET good:#"),
        ("allkeys-lrm", "IDLETIME 1000", "SETRANGE good:# 0 w"),
        ("allkeys-lfu", "FREQ 3", "GET good:#"),
        ("volatile-ttl", "", "EXPIRE good:# 9000"),
    ] {
        let (_server, mut client) = start(policy);
        client.check(&format!("SET model {}", text(100)), "+OK");
        for name in ["good", "poor"] {
            let script = format!(
                "for i = 0, 1999 do redis.call('RESTORE', '{name}:' .. i, 5000000, \
                 redis.call('DUMP', 'model'), unpack(ARGV)) end"
            );
            let words = ["EVAL", &script, "0"].into_iter().chain(usage.split_whitespace());
            assert_ne!(client.try_call(&words.collect::<Vec<_>>()).unwrap().kind(), "error");
        }
        for_each(&mut client, 0..2000, deed);
        if policy == "allkeys-lrm" {
            for_each(&mut client, 0..2000, "GET poor:#");
            for_each(&mut client, 0..2000, "SETNX poor:# v");
        }
        let limit = limit(&mut client, -100_000);
        settle(&mut client, limit);
        assert!(count(&mut client, 0..2000, "poor:#") < 1400, "{policy}");
        assert!(count(&mut client, 0..2000, "good:#") > 1980, "{policy}");
    }
}

#[test]
fn a_use_counter_survives_overwriting_and_a_restart() {
    let launch = ringkv().args(["--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0"]);
    let mut server = launch.args(["--lfu-decay-time", "0"]).start();
    let mut client = server.connect();
    for (command, count) in
        [("SET k 1", 5), ("SET k 2", 6), ("GET k", 7), ("INCR k", 8), ("TTL k", 8), ("TOUCH k", 9)]
    {
        client.call(command);
        client.check("OBJECT FREQ k", &format!(":{count}"));
    }
    client.check("CLIENT NO-TOUCH ON", "+OK");
    client.check("SET k 3", "+OK");
    client.check("COPY k other", ":1");
    client.check("OBJECT FREQ other", ":5");
    assert!(client.call("OBJECT IDLETIME k").text().contains("idle time not tracked"));
    client.check("SAVE", "+OK");
    server.restart().unwrap();
    let mut client = server.connect();
    client.check("OBJECT FREQ k", ":9");
    client.check("CONFIG SET lfu-log-factor 10", "+OK");
    for_each(&mut client, 0..10_000, "GET k");
    assert!((30..75).contains(&client.call("OBJECT FREQ k").integer().unwrap()));
}

#[test]
fn idle_time_is_saved_only_under_lru() {
    for (policy, idle) in [("volatile-lru", 5000..5100), ("allkeys-lrm", 0..100)] {
        let (mut server, mut client) = start(policy);
        client.check("SET model v", "+OK");
        let dump = client.call("DUMP model");
        client
            .try_call(&[b"RESTORE", &b"k"[..], b"0", dump.bytes(), b"IDLETIME", b"5000"])
            .unwrap();
        client.check("SAVE", "+OK");
        server.restart().unwrap();
        let mut client = server.connect();
        assert!(idle.contains(&client.call("OBJECT IDLETIME k").integer().unwrap()), "{policy}");
        assert!(client.call("OBJECT IDLETIME model").integer().unwrap() < 100);
    }
}

#[test]
fn nothing_is_evicted_inside_a_transaction_or_a_script_or_during_a_pause() {
    let (_server, mut client) = start("allkeys-random");
    limit(&mut client, 50_000);
    let script =
        "for i = 1, 100 do redis.call('SETRANGE', i, 3000, 'v') end return redis.call('DBSIZE')";
    assert_eq!(client.try_call(&["EVAL", script, "0"]).unwrap().integer(), Some(100));
    client.check("FLUSHALL", "+OK");
    client.check("MULTI", "+OK");
    for_each(&mut client, 0..100, "SETRANGE k# 3000 v");
    client.check("CLIENT PAUSE 100000 WRITE", "+QUEUED");
    assert_eq!(client.call("EXEC").items().len(), 101);
    client.check("DBSIZE", ":100");
    client.check("CLIENT UNPAUSE", "+OK");
    eventually("keys are evicted", || client.call("DBSIZE").integer() < Some(20));
}

#[test]
fn an_eviction_reaches_watchers_subscribers_and_the_aof() {
    let launch = ringkv().args(["--appendonly", "yes", "--notify-keyspace-events", "Eeg"]);
    let mut server = launch.args(["--maxmemory-policy", "volatile-random"]).start();
    let (mut client, mut listener) = (server.connect(), server.connect());
    client.check("MSET kept 1 gone 2", "+OK");
    client.check("EXPIRE gone 1000", ":1");
    client.check("WATCH gone", "+OK");
    listener.call("PSUBSCRIBE __keyevent@0__:*");
    client.check("CONFIG SET maxmemory 1", "+OK");
    let message = listener.read();
    assert_eq!(message.items()[2..], ["__keyevent@0__:evicted", "gone"].map(Reply::bulk));
    assert_eq!(listener.call("PING").items()[0].text(), "pong");
    client.check("MULTI", "+OK");
    assert!(!matches!(client.call("EXEC"), Reply::Array(_)));
    client.check("DEL gone", ":0");
    server.restart().unwrap();
    assert_eq!(server.connect().call("KEYS *").items(), [Reply::bulk("kept")]);
}

#[test]
fn a_replica_follows_its_primarys_evictions_and_has_none_of_its_own_unless_told_to() {
    let ((server, mut primary), (_replica, mut replica)) =
        (start("allkeys-lru"), start("allkeys-lru"));
    primary.check("CONFIG SET repl-diskless-sync-delay 0", "+OK");
    replica.check(&format!("REPLICAOF 127.0.0.1 {}", server.port()), "+OK");
    eventually("it is linked", || replica.info::<String>("master_link_status") == "up");
    replica.check("CONFIG SET maxmemory 1", "+OK");
    let limit = limit(&mut primary, 100_000);
    for_each(&mut primary, 0..3000, &format!("SET k# {}", text(100)));
    settle(&mut primary, limit);
    eventually("they agree", || primary.call("DBSIZE") == replica.call("DBSIZE"));
    assert_eq!(replica.info::<u32>("evicted_keys"), 0);
    replica.check("CONFIG SET replica-ignore-maxmemory no", "+OK");
    eventually("the replica evicts", || replica.call("DBSIZE").integer() == Some(0));
}

#[test]
fn no_write_is_refused_while_a_lowered_limit_is_reached_or_large_values_displace_small_ones() {
    let (_server, mut client) = start("allkeys-lru");
    for_each(&mut client, 0..100_000, "SET small:# v");
    let limit = limit(&mut client, -1_000_000);
    for_each(&mut client, 0..2000, "SET more:# v");
    settle(&mut client, limit);
    let value = text(100_000);
    let mut requests = Vec::new();
    for number in 0..15 {
        requests.extend(testkit::encode(&["SET", &format!("large:{number}"), &value]));
    }
    client.send_raw(requests);
    (0..15).for_each(|_| client.expect("+OK"));
    assert!(client.info::<usize>("used_memory") < limit + 3 * value.len());
    assert!(client.info::<u64>("total_eviction_exceeded_time") > 0);
}

#[test]
fn resident_memory_stays_near_the_limit_while_sizes_shift() {
    const LIMIT: usize = 32 * MB;
    let launch = ringkv().args(["--maxmemory-policy", "allkeys-random", "--activedefrag", "no"]);
    let server = launch.args(["--maxmemory", &LIMIT.to_string()]).start();
    let mut client = server.connect();
    for_each(&mut client, 0..1000, &format!("SET warm {}", text(5000)));
    let before = Process::of(&server).peak_resident();
    for size in [700, 3000, 5000, 13_000, 1200] {
        let command = format!("SET {size}:# {}", text(size));
        for_each(&mut client, 0..LIMIT * 3 / 2 / size, &command);
    }
    let growth = Process::of(&server).peak_resident() - before;
    assert!(growth < LIMIT * 5 / 4, "{growth}");
}

#[test]
fn holes_between_the_parts_of_sorted_sets_go_back_to_the_system() {
    let (_server, mut client) = start("noeviction");
    for_each(&mut client, 0..10_000, &format!("ZADD z# 1 a{0} 2 b{0} 3 c", text(2000)));
    for digit in [0, 1, 3, 4, 5, 7, 8] {
        for_each(&mut client, 1..1000, &format!("DEL z#{digit}"));
    }
    eventually("the holes are gone", || client.info::<f64>("allocator_frag_ratio") < 1.25);
    client.check("ZRANGE z5552 -1 -1", r#"["c"]"#);
}

#[test]
fn holes_between_values_go_back_to_the_system() {
    for is_on in ["no", "yes"] {
        check_holes_go_back(is_on);
    }
}

fn check_holes_go_back(is_on_at_first: &str) {
    let server = ringkv().args(["--activedefrag", is_on_at_first]).start();
    let mut client = server.connect();
    let empty: usize = client.info("used_memory_rss");
    let sizes = [(300, 30_000), (2000, 10_000), (5000, 6000)];
    for (size, keys) in sizes {
        for_each(&mut client, 0..keys, &format!("SET {size}:# {}#", text(size)));
    }
    for (size, keys) in sizes {
        for digit in [0, 1, 3, 4, 5, 7, 8] {
            for_each(&mut client, 1..keys / 10, &format!("DEL {size}:#{digit}"));
        }
    }
    if is_on_at_first == "no" {
        client.check("MEMORY PURGE", "+OK");
        assert!(client.info::<f64>("allocator_frag_ratio") > 2.0);
        assert!(client.call("MEMORY DOCTOR").text().contains("CONFIG SET activedefrag yes"));
        client.check("CONFIG SET activedefrag yes", "+OK");
    }
    eventually("memory is returned", || {
        client.info::<usize>("used_memory_rss") - empty
            < client.info::<usize>("used_memory") * 3 / 2
    });
    eventually("the holes are gone", || client.info::<f64>("allocator_frag_ratio") < 1.15);
    eventually("the run ends", || client.info::<u32>("active_defrag_running") == 0);
    for (size, keys) in sizes {
        let values = for_each(&mut client, 1..keys / 10, &format!("GET {size}:#2"));
        assert!(values.iter().zip(1..).all(|(it, at)| it.text() == format!("{}{at}2", text(size))));
    }
    Process::of(&server).assert_resting();
}

fn the_largest_clients_are_closed_unless_they_are_exempt(launch: Launch) {
    let server = launch.args(["--maxmemory-clients", "3mb"]).start();
    let [mut observer, mut exempt, small, large, mut watcher] = [(); 5].map(|()| server.connect());
    exempt.check("CLIENT NO-EVICT ON", "+OK");
    let begin = |len| format!("*2\r\n$4\r\nECHO\r\n$9000000\r\n{}", text(len));
    exempt.send_raw(begin(3 * MB / 2));
    small.send_raw(begin(MB / 4));
    eventually("the input has arrived", || {
        observer.info::<usize>("mem_clients_normal") > MB * 7 / 4
    });
    let _ = large.try_send_raw(begin(MB * 11 / 8));
    eventually("one client is closed", || observer.info::<u32>("evicted_clients") == 1);
    assert!(observer.info::<usize>("mem_clients_normal").abs_diff(MB * 7 / 4) < MB / 8);

    let watch = |number: usize| watcher.try_call(&["WATCH", &format!("{number:01000}")]);
    assert!((0..5000).map(watch).any(|reply| reply.is_err()));
    assert!(server.connect().try_call(&["SET", "k", &text(2 * MB)]).is_err());
    observer.check("EXISTS k", ":0");
    assert_eq!(observer.info::<u32>("evicted_clients"), 3);
    assert_eq!(observer.info::<u32>("connected_clients"), 3);
}

#[test]
fn the_reports_agree_with_each_other() {
    let (_server, mut client) = start("noeviction");
    for_each(&mut client, 0..1000, &format!("SET k# {}", text(1000)));
    let stats = client.call("MEMORY STATS");
    let field = |name| stats.field(name).unwrap().integer().unwrap();
    assert_eq!(field("keys.count"), 1000);
    assert_eq!(field("total.allocated"), client.info("used_memory"));
    assert_eq!(field("total.allocated"), field("overhead.total") + field("dataset.bytes"));
    assert!((1_000_000..1_100_000).contains(&field("dataset.bytes")));
    assert!(stats.field("db.0").is_some() && stats.field("db.1").is_none());
    let report = client.call("MEMORY MALLOC-STATS").text();
    assert!(report.contains(&format!("{} bytes in blocks", field("dataset.bytes"))));
    assert!(report.contains("End jemalloc statistics"));
    limit(&mut client, -1000);
    assert!(client.call("MEMORY DOCTOR").text().contains("Writes are refused"));
}

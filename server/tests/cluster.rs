//! Several nodes: what becomes of requests while slots move and roles change.

use std::io::{BufReader, Write};
use std::net::TcpListener;

use testkit::cluster::{Node, form, survive_a_kill, wait_for_replica};
use testkit::{Client, Launch, Reply, encode, eventually};

use crate::support::ringkv;

/// The slot of the key `b`, which the first primary has. `a` is in 15495, with the last.
const SLOT: u16 = 3300;

fn chatty() -> Launch {
    ringkv().args(["--cluster-ping-interval", "300"])
}

fn pair(launch: &Launch) -> [Node; 2] {
    form(&[launch; 2], &[]).try_into().ok().expect("two nodes")
}

fn redirection(code: &str, to: &Node) -> String {
    format!("-{code} {SLOT} {}", to.address())
}

fn set_slot(node: &Node, action: &str, peer: &Node) {
    node.check(&format!("CLUSTER SETSLOT {SLOT} {action} {}", peer.id), "+OK");
}

/// Takes the slot without its keys.
fn seize(node: &Node, owner: &Node) {
    set_slot(node, "IMPORTING", owner);
    set_slot(node, "NODE", node);
}

/// Sends the commands in one piece.
fn pipeline(client: &mut Client, exchanges: &[(&str, &str)]) {
    let words = exchanges.iter().map(|(command, _)| command.split(' ').collect::<Vec<_>>());
    client.send_raw(words.flat_map(|words| encode(&words)).collect::<Vec<_>>());
    exchanges.iter().for_each(|(_, reply)| client.expect(reply));
}

fn block(node: &Node, command: &str) -> Client {
    let (client, mut observer) = (node.connect(), node.connect());
    let before = observer.info::<u32>("blocked_clients");
    client.send(command);
    eventually("it blocks", || observer.info::<u32>("blocked_clients") > before);
    client
}

#[test]
fn a_killed_primary_is_replaced_and_returns_as_a_replica() {
    survive_a_kill([&chatty(); 3], &chatty());
}

#[test]
fn requests_follow_a_slot_that_moves_key_by_key() {
    let [source, target] = pair(&chatty().args(["--io-threads", "2"]));
    let (ask, moved) = (redirection("ASK", &target), redirection("MOVED", &target));
    let (mut from, mut to, mut queued) = (source.connect(), target.connect(), source.connect());
    assert_eq!(from.info::<u32>("cluster_connections"), 2);
    let back = redirection("MOVED", &source);
    pipeline(&mut to, &[("MULTI", "+OK"), ("SET b 0", &back), ("EXEC", "-EXECABORT (...)")]);
    from.check("MSET b 1 {b}2 2", "+OK");
    from.check("XGROUP CREATE {b}log group $ MKSTREAM", "+OK");
    let mut popper = block(&source, "BLPOP {b}list 0");
    let mut reader = block(&source, "XREADGROUP GROUP group me BLOCK 0 STREAMS {b}log >");
    pipeline(&mut queued, &[("MULTI", "+OK"), ("INCR b", "+QUEUED")]);

    set_slot(&target, "IMPORTING", &source);
    set_slot(&source, "MIGRATING", &target);
    let migrate = |key| format!("MIGRATE 127.0.0.1 {} {key} 0 60000", target.port());
    from.check(&migrate("b"), "+OK");
    queued.check("EXEC", &ask);
    pipeline(&mut from, &[("MULTI", "+OK"), ("INCR b", &ask), ("EXEC", "-EXECABORT (...)")]);
    from.check("INCR {b}2", ":3");
    from.check("MGET b {b}2", "-TRYAGAIN (...)");
    from.check(r#"EVAL "return redis.call('INCR', KEYS[1])" 1 b"#, &ask);
    from.check(r#"EVAL "return redis.call('INCR', 'b')" 0"#, "-ERR Script attempted (...)");
    pipeline(&mut to, &[("ASKING", "+OK"), ("INCR b", ":2"), ("INCR b", &back)]);
    from.check(&format!("CLUSTER SETSLOT {SLOT} NODE {}", target.id), "-ERR Can't assign (...)");

    from.check(&migrate("{b}2"), "+OK");
    from.check(&migrate("{b}log"), "+OK");
    reader.expect(&ask);
    let give = format!("CLUSTER SETSLOT {SLOT} NODE {}", target.id);
    let exchanges = [("MULTI", "+OK"), (&give, "+QUEUED"), ("EXEC", "[+OK]"), ("INCR b", &moved)];
    pipeline(&mut from, &exchanges);
    popper.expect(&moved);
    set_slot(&target, "NODE", &target);
    to.check("MGET b {b}2", r#"["2", "3"]"#);
    from.check("DBSIZE", ":0");
}

#[test]
fn the_keys_of_a_lost_slot_go_quietly_and_stay_gone() {
    let [mut loser, winner] = pair(&chatty().args(["--notify-keyspace-events", "KA"]));
    let (mut cache, mut listener, mut mover) = (loser.connect(), loser.connect(), loser.connect());
    loser.check("MSET b 1 {b}2 2", "+OK");
    loser.check("SET {user1000}x 3", "+OK");
    loser.check("SAVE", "+OK");
    cache.call("HELLO 3");
    pipeline(&mut cache, &[("CLIENT TRACKING ON", "+OK"), ("GET b", r#""1""#)]);
    listener.call("PSUBSCRIBE *");
    let slow_target = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = slow_target.local_addr().unwrap().port();
    mover.send(&format!("MIGRATE 127.0.0.1 {port} {{b}}2 0 60000"));
    let mut socket = slow_target.accept().unwrap().0;
    Reply::read(&mut BufReader::new(&socket)).unwrap();

    seize(&winner, &loser);
    assert_eq!(cache.read().items()[1], Reply::Array(vec![Reply::bulk("b")]));
    eventually("the keys are gone", || loser.call("DBSIZE") == Reply::Integer(1));
    listener.check("PING", r#"["pong", ""]"#);
    // The target's copy is the only one now, and must not be withdrawn.
    socket.write_all(b"+OK\r\n+OK\r\n").unwrap();
    mover.expect(&redirection("MOVED", &winner));

    loser.server.restart().unwrap();
    eventually("only its own key is left", || loser.call("DBSIZE") == Reply::Integer(1));
    assert!(loser.log().contains(&format!("slots that other nodes own: {SLOT}")));
    assert!(loser.log().contains("`databases` is lowered to 1"));
}

#[test]
fn a_manual_failover_waits_for_a_running_script() {
    let nodes = form(&[&chatty().args(["--busy-reply-threshold", "10"])], &[&chatty()]);
    let (primary, replica, mut client) = (&nodes[0], &nodes[1], nodes[0].connect());
    client.check("INCR b", ":1");
    let script = "local function spin() \
                      local start = redis.call('TIME')[1] \
                      while redis.call('TIME')[1] - start < 2 do end \
                  end \
                  spin() redis.call('CLUSTER', 'INFO') spin() return redis.call('INCR', 'b')";
    client.send_raw(encode(&["EVAL", script, "0"]));
    eventually("the script runs", || primary.call("GET b") != Reply::bulk("1"));
    replica.take_over();
    client.expect(":2");
    replica.check("GET b", r#""2""#);

    wait_for_replica(&nodes, primary, replica);
    let moved = redirection("MOVED", replica);
    let exchanges =
        [("GET b", &*moved), ("READONLY", "+OK"), ("GET b", r#""2""#), ("INCR b", &moved)];
    pipeline(&mut client, &exchanges);
}

#[test]
fn expiry_and_eviction_reach_every_slot() {
    const KEYS: u32 = 3000;
    let node = &form(&[&ringkv().args(["--maxmemory-policy", "allkeys-lru"])], &[])[0];
    let mut client = node.connect();
    let value = "v".repeat(2000);
    for key in 0..KEYS {
        client.send(&format!("SET brief:{key} v PX 50"));
        client.send(&format!("SET lasting:{key} {value}"));
    }
    (0..2 * KEYS).for_each(|_| client.expect("+OK"));
    eventually("the sweep has found all", || client.info::<u32>("expired_keys") == KEYS);
    assert!(client.call("MEMORY USAGE lasting:0").integer() < Some(3000));

    let limit = client.info::<usize>("used_memory") - value.len() * KEYS as usize / 2;
    client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    eventually("it fits", || client.info::<usize>("used_memory") <= limit);
    let slots = client.call("CLUSTER SLOT-STATS ORDERBY key-count");
    let counted: i64 =
        slots.items().iter().filter_map(|it| it.items()[1].items()[1].integer()).sum();
    assert!(counted > 0 && counted < KEYS.into());
    assert_eq!(counted + client.info::<i64>("evicted_keys"), KEYS.into());
}

#[test]
fn the_memory_of_a_large_slot_is_added_up_in_slices_or_estimated() {
    let node = &form(&[&ringkv().args(["--cluster-slot-stats-enabled", "mem"])], &[])[0];
    let mut client = node.connect();
    let memory = |reply: &Reply| -> Vec<i64> {
        reply.items().iter().filter_map(|it| it.items()[1].items()[3].integer()).collect()
    };
    let keys_in = |slot: u16| {
        let mut tags = (0..).map(|tag: u32| format!("{tag:06}"));
        let tag = tags.find(|tag| store::Key::part_of_name(tag.as_bytes()) == slot.into());
        (0..).map(move |key: i64| format!("{{{}}}{key:05} v ", tag.as_ref().unwrap()))
    };
    let counts = [(0, 1), (1, 20_000), (2, 700), (16383, 300)];
    for (slot, count) in counts {
        client.check(&format!("MSET {}", keys_in(slot).take(count).collect::<String>()), "+OK");
    }
    let stats = "CLUSTER SLOT-STATS ORDERBY memory-bytes LIMIT 5";
    let sliced = memory(&client.call(stats));
    assert!(sliced[3] > 0);
    assert_eq!(sliced, [20_000, 700, 300, 1, 0].map(|count| count * sliced[3]));
    pipeline(&mut client, &[("MULTI", "+OK"), (stats, "+QUEUED")]);
    assert_eq!(memory(&client.call("EXEC").items()[0]), sliced);
}

/// The counts are those of Redis 8.8.
#[test]
fn a_standalone_server_counts_what_a_cluster_would_refuse() {
    let server = ringkv().args(["--cluster-compatibility-sample-ratio", "100"]).start();
    let mut observer = server.connect();
    for (count, commands) in [
        (0, "SELECT 0"),
        (1, "SELECT 1"),
        (1, "SELECT 99"),
        (0, "SELECT x"),
        (1, "SWAPDB 0 0"),
        (1, "SWAPDB 0 1"),
        (0, "SWAPDB 0 99"),
        (1, "MOVE none 1"),
        (0, "MOVE none 0"),
        (1, "SET a 1;MOVE a 1"),
        (0, "COPY a {a}2 DB 0"),
        (1, "COPY none {none}2 DB 1"),
        (2, "SELECT 1;COPY a {a}3"),
        (2, "COPY a b DB 1"),
        (0, "RPUSH l 1 2;SORT l BY nosort"),
        (3, "SORT l BY w* GET # GET o* GET p*"),
        (0, "SORT_RO l GET {l}*"),
        (1, "SORT l STORE b"),
        (1, "MGET a b"),
        (2, "MULTI;MGET a b;EXEC"),
        (1, "MULTI;MGET a b;DISCARD"),
        (1, "MULTI;GET a;GET b;GET c;EXEC"),
        (1, "MULTI;SELECT 1;EXEC"),
        (0, "MULTI;SELECT 1;DISCARD"),
        (1, "WATCH a b"),
        (0, r#"EVAL "redis.call('get','a') redis.call('get','b')" 0"#),
        (1, r#"EVAL "redis.call('mget','a','b') redis.call('mget','a','b')" 0"#),
        (
            1,
            r##"EVAL "#!lua\x0aredis.call('get','a') redis.call('get','b') redis.call('get','c')" 0"##,
        ),
        (1, r##"EVAL "#!lua\x0aredis.call('get','b')" 1 a"##),
        (1, r##"EVAL "#!lua\x0aredis.call('get','c')" 2 a b"##),
        (1, r#"EVAL "redis.call('select',1)" 0"#),
        (1, r##"MULTI;GET a;EVAL "#!lua\x0aredis.call('get','b')" 0;EXEC"##),
        (1, r##"EVAL "#!lua flags=no-cluster\x0areturn 1" 0"##),
    ] {
        let mut client = server.connect();
        observer.check("CONFIG RESETSTAT", "+OK");
        commands.split(';').for_each(|command| _ = client.call(command));
        assert_eq!(observer.info::<u32>("cluster_incompatible_ops"), count, "{commands}");
    }

    observer.check("CONFIG SET cluster-compatibility-sample-ratio 30", "+OK");
    observer.check("CONFIG RESETSTAT", "+OK");
    pipeline(&mut observer, &[("EXISTS x y", ":0"); 1000]);
    assert!((150..450).contains(&observer.info::<u32>("cluster_incompatible_ops")));
    observer.check("CONFIG SET cluster-compatibility-sample-ratio 0", "+OK");
    assert_eq!(observer.try_info::<u32>("cluster_incompatible_ops"), None);
}

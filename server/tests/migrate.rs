//! MIGRATE, and what other clients can do while it waits for its target.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use testkit::{Contents, Reply, Sample, eventually};

use crate::support::ringkv;

#[test]
fn every_type_moves_with_its_deadline() {
    let (source, target) = (ringkv().start(), ringkv().args(["--requirepass", "secret"]).start());
    let (mut from, mut to) = (source.connect(), target.connect());
    to.check("AUTH secret", "+OK");
    Sample::new(3).fill(&mut from);
    let before = Contents::of(&mut from);
    for (database, name) in before.keys.keys() {
        from.check(&format!("SELECT {database}"), "+OK");
        let start =
            format!("MIGRATE 127.0.0.1 {} - {database} 60000 AUTH secret KEYS", target.port());
        let words =
            start.split(' ').map(|word| if word == "-" { &b""[..] } else { word.as_bytes() });
        let words: Vec<_> = words.chain([&name[..], b"absent"]).collect();
        assert_eq!(from.try_call(&words).unwrap().text(), "OK");
    }
    assert!(Contents::of(&mut from).keys.is_empty());
    assert_eq!(from.info::<u32>("migrate_cached_sockets"), 1);

    // A deadline travels as a lifetime, so it can only move on a little.
    let mut after = Contents::of(&mut to);
    for (old, new) in before.keys.values().zip(after.keys.values_mut()) {
        assert!(new.deadline >= old.deadline && new.deadline.is_some() == old.deadline.is_some());
        new.deadline = old.deadline;
    }
    before.assert_same(&after);
}

#[test]
fn a_key_that_the_target_refuses_stays() {
    let (source, target) = (ringkv().start(), ringkv().start());
    let (mut from, mut to) = (source.connect(), target.connect());
    let migrate = |rest: &str| format!("MIGRATE 127.0.0.1 {} {rest}", target.port());
    from.check("MSET a 1 b 2 c 3", "+OK");
    to.check("SET a 0", "+OK");
    from.check(&migrate("absent 0 60000"), "+NOKEY");
    from.check(&migrate("a 0 60000 AUTH"), "-ERR syntax error");
    from.check(
        &migrate("c 99 60000"),
        "-ERR Target instance replied with error: ERR DB index is out of range",
    );
    from.check(
        &migrate(r#""" 0 60000 KEYS a b"#),
        "-ERR Target instance replied with error: BUSYKEY Target key name already exists.",
    );
    to.check("EXISTS c", ":0");
    from.check(
        &format!("MIGRATE 127.0.0.1 {} c 0 60000", u32::from(target.port()) + (1 << 16)),
        "-IOERR error or timeout connecting to the client",
    );
    from.check("EXISTS a c", ":2");
    from.check("EXISTS b", ":0");
    from.check("MULTI", "+OK");
    from.check(&migrate("a 0 60000 COPY REPLACE"), "+QUEUED");
    from.check("EXEC", "[+OK]");
    from.check("GET a", r#""1""#);
    to.check("GET a", r#""1""#);
}

#[test]
fn only_writers_of_the_same_key_wait_for_a_slow_target() {
    let (server, target) = (ringkv().start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut mover, mut writer, mut other) = (server.connect(), server.connect(), server.connect());
    mover.check("SET k 5", "+OK");
    mover.send(&format!("MIGRATE 127.0.0.1 {} k 0 60000", target.local_addr().unwrap().port()));
    let mut socket = target.accept().unwrap().0;
    assert!(socket.read(&mut [0; 1024]).unwrap() > 0);

    writer.send("INCR k");
    eventually("the write has arrived", || {
        other.call("CLIENT LIST").text().contains("tot-net-in=21 ")
    });
    other.check("SET other 1", "+OK");
    other.check("GET k", r#""5""#);
    socket.write_all(b"+OK\r\n+OK\r\n").unwrap();
    mover.expect("+OK");
    writer.expect(":1");

    // A script that does not declare the key cannot be held up, so the key is not lost.
    mover.send(&format!("MIGRATE 127.0.0.1 {} k 0 60000", target.local_addr().unwrap().port()));
    let mut seen = Vec::new();
    let mut read_until = |word: &str| {
        while !String::from_utf8_lossy(&seen).contains(word) {
            let mut bytes = [0; 1024];
            let read = (&socket).read(&mut bytes).unwrap();
            seen.extend(&bytes[..read]);
        }
    };
    read_until("RESTORE");
    other.check(r#"EVAL "return redis.call('SET', 'k', 'newer')" 0"#, "+OK");
    (&socket).write_all(b"+OK\r\n+OK\r\n").unwrap();
    read_until("newer");
    read_until("REPLACE");
    (&socket).write_all(b"+OK\r\n+OK\r\n").unwrap();
    mover.expect("+OK");
    other.check("EXISTS k", ":0");
}

/// Reads `count` requests as a target, and gives each without its lifetime and payload.
fn requests(socket: &mut BufReader<TcpStream>, count: usize) -> Vec<String> {
    let outline = |request: Reply| {
        let words = request.items().iter().enumerate().filter(|(at, _)| !(2..4).contains(at));
        words.map(|(_, word)| word.text()).collect::<Vec<_>>().join(" ")
    };
    (0..count).map(|_| outline(Reply::read(socket).unwrap())).collect()
}

#[test]
fn the_target_hears_again_only_of_the_keys_that_changed() {
    let (server, target) = (ringkv().start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut mover, mut other) = (server.connect(), server.connect());
    mover.check("MSET same 1 gone 2", "+OK");
    mover.check("XGROUP CREATE log first $ MKSTREAM", "+OK");
    let port = target.local_addr().unwrap().port();
    mover.send(&format!(r#"MIGRATE 127.0.0.1 {port} "" 0 60000 KEYS same gone log later"#));
    let mut socket = BufReader::new(target.accept().unwrap().0);
    socket.get_ref().set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let first = ["SELECT 0", "RESTORE same", "RESTORE gone", "RESTORE log"];
    assert_eq!(requests(&mut socket, 4), first);

    // WATCH does not notice a new group.
    for call in ["'DEL', 'gone'", "'XGROUP', 'CREATE', 'log', 'second', '$'", "'SET', 'later', 3"] {
        other.check(&format!(r#"EVAL "redis.call({call}) return 1" 0"#), ":1");
    }
    socket.get_ref().write_all(&b"+OK\r\n".repeat(4)).unwrap();
    assert_eq!(requests(&mut socket, 3), ["SELECT 0", "DEL gone", "RESTORE log REPLACE"]);
    // Meanwhile others go on, and nothing has left yet.
    other.check("EXISTS same log", ":2");
    other.check("DEL unrelated", ":0");
    socket.get_ref().write_all(b"+OK\r\n:1\r\n+OK\r\n").unwrap();
    mover.expect("+OK");
    other.check("KEYS *", r#"["later"]"#);
}

#[test]
fn a_key_that_keeps_changing_still_moves() {
    let (server, target) = (ringkv().start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut mover, mut other) = (server.connect(), server.connect());
    let change = r#"EVAL "return redis.call('INCR', 'k')" 0"#;
    other.check(change, ":1");
    mover.send(&format!("MIGRATE 127.0.0.1 {} k 0 60000", target.local_addr().unwrap().port()));
    let mut socket = BufReader::new(target.accept().unwrap().0);
    for count in [":2", ":3", ":4"] {
        requests(&mut socket, 2);
        other.check(change, count);
        socket.get_ref().write_all(b"+OK\r\n+OK\r\n").unwrap();
    }
    // In the last round, the script waits, and then finds no key.
    requests(&mut socket, 2);
    other.send(change);
    socket.get_ref().write_all(b"+OK\r\n+OK\r\n").unwrap();
    mover.expect("+OK");
    other.expect(":1");
}

#[test]
fn the_latest_deadline_does_not_lose_a_key() {
    let (source, target) = (ringkv().start(), ringkv().start());
    let mut from = source.connect();
    from.check(&format!("SET k v PXAT {}", i64::MAX), "+OK");
    // The transaction's time stands still while the script waits for the clock to move on.
    from.check("MULTI", "+OK");
    from.check(r#"EVAL "local t = os.clock() while os.clock() < t + 0.02 do end" 0"#, "+QUEUED");
    from.check(&format!("MIGRATE 127.0.0.1 {} k 0 60000", target.port()), "+QUEUED");
    assert_eq!(from.call("EXEC").items()[1].text(), "OK");
    target.connect().check("GET k", r#""v""#);
}

#[test]
fn no_password_reaches_a_monitor() {
    let server = ringkv().start();
    let (mut monitor, mut client) = (server.connect(), server.connect());
    monitor.check("MONITOR", "+OK");
    let many = format!("9 {}AUTH hunter2", "COPY ".repeat(50));
    for rest in
        ["9 AUTH hunter2", "9 AUTH2 ann hunter2", "9 AUTH ann hunter2", "AUTH hunter2", &many]
    {
        client.call(&format!("MIGRATE 127.0.0.1 {} absent 0 {rest}", server.port()));
        let line = monitor.read().text();
        assert!(line.contains("MIGRATE") && !line.contains("hunter2"), "{line}");
    }
}

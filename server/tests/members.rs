//! Long replies from sets and hashes, which are made while other clients change them.

use std::collections::BTreeSet;
use std::ops::Range;

use testkit::{Client, Launch, Reply, eventually};

use crate::support::{MB, Process, on_every_setup, ringkv};

on_every_setup! {
    long_replies_show_the_sets_as_they_were,
    a_large_value_is_sent_as_it_was,
}

/// Sends `start` with each number, as often as `copies` says.
fn with_numbers(client: &mut Client, start: &str, numbers: Range<usize>, copies: usize) {
    let words: String = numbers.map(|number| format!(" {number}").repeat(copies)).collect();
    assert_eq!(client.call(&format!("{start}{words}")).kind(), "integer");
}

fn numbers(reply: &Reply) -> Vec<usize> {
    let mut numbers = Vec::from_iter(reply.items().iter().map(|item| item.text().parse().unwrap()));
    numbers.sort_unstable();
    numbers
}

fn long_replies_show_the_sets_as_they_were(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    for (command, expected) in [
        ("SMEMBERS a", 0..12_000),
        ("SINTER a b", 4000..12_000),
        ("SUNION a b", 0..13_000),
        ("SDIFF a b", 0..4000),
        ("SPOP a 12000", 0..12_000),
    ] {
        with_numbers(&mut client, "SADD a", 0..12_000, 1);
        with_numbers(&mut client, "SADD b", 4000..13_000, 1);
        client.check("SINTERCARD 2 a b", ":8000");
        client.send_raw(format!("{command}\r\nSREM b 5000\r\nDEL a b\r\n"));
        assert!(numbers(&client.read()).into_iter().eq(expected), "{command}");
        client.expect(":1");
        client.expect("(1..2)");
    }
}

fn a_large_value_is_sent_as_it_was(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    let value = Reply::bulk(Vec::from_iter((0..MB + 5).map(|index| (index % 251) as u8)));
    client.try_call(&[b"HSET", b"h".as_slice(), b"f", value.bytes()]).unwrap();
    client.send_raw("HGET h f\r\nHVALS h\r\nHSCAN h 0\r\nHGETDEL h FIELDS 1 f\r\n");
    assert!(client.read() == value);
    assert!(client.read().items()[0] == value);
    assert!(client.read().items()[1].items()[1] == value);
    assert!(client.read().items()[0] == value);
    client.check("EXISTS h", ":0");
}

#[test]
fn random_picks_are_distinct_where_asked_and_reach_every_member() {
    let server = ringkv().start();
    let mut client = server.connect();
    for size in [20, 600] {
        with_numbers(&mut client, &format!("SADD set{size}"), 0..size, 1);
        with_numbers(&mut client, &format!("HSET hash{size}"), 0..size, 2);
        for command in [format!("SRANDMEMBER set{size}"), format!("HRANDFIELD hash{size}")] {
            for count in [size / 10, size / 2] {
                let mut seen = BTreeSet::new();
                for _ in 0..25 * size / count {
                    let picks = numbers(&client.call(&format!("{command} {count}")));
                    assert_eq!(BTreeSet::from_iter(&picks).len(), count);
                    seen.extend(picks);
                }
                assert!(seen.into_iter().eq(0..size), "{command} {count}");
            }
            let mut picks = numbers(&client.call(&format!("{command} -{}", 25 * size)));
            assert_eq!(picks.len(), 25 * size);
            picks.dedup();
            assert!(picks.into_iter().eq(0..size), "{command}");
        }
    }
}

#[test]
fn an_endless_number_of_picks_takes_little_memory_and_holds_up_no_one() {
    let server = ringkv().start();
    let mut client = server.connect();
    with_numbers(&mut client, "SADD small", 0..10, 1);
    with_numbers(&mut client, "SADD large", 0..1000, 1);
    let before = Process::of(&server).peak_resident();
    for key in ["small", "large"] {
        let greedy = server.connect();
        greedy.send(&format!("SRANDMEMBER {key} -9223372036854775807"));
        let mut start = vec![0; MB];
        std::io::Read::read_exact(&mut greedy.socket(), &mut start).unwrap();
        assert!(start.starts_with(b"*9223372036854775807\r\n$"));
        client.check(&format!("DEL {key}"), ":1");
    }
    assert!(Process::of(&server).peak_resident() < before + 32 * MB);
}

#[test]
fn a_small_reply_from_a_large_value_is_within_the_output_limit() {
    let server = ringkv().start();
    let mut client = server.connect();
    for start in (0..100_000).step_by(4000) {
        with_numbers(&mut client, "SADD a", start..start + 4000, 1);
        with_numbers(&mut client, "HSET h", start..start + 4000, 2);
    }
    let limit = ["CONFIG", "SET", "client-output-buffer-limit", "normal 512kb 0 0"];
    assert_eq!(client.try_call(&limit).unwrap().to_string(), "+OK");
    client.check("SINTERCARD 2 a a LIMIT 1", ":1");
    for (command, len) in [("SDIFF a a", 0), ("SRANDMEMBER a 300", 300), ("HRANDFIELD h -300", 300)]
    {
        assert_eq!(client.call(command).items().len(), len, "{command}");
    }
}

#[test]
fn a_repeated_set_is_not_copied_again() {
    let server = ringkv().start();
    let mut client = server.connect();
    with_numbers(&mut client, "SADD p", 1 << 40..(1 << 40) + 500, 1);
    with_numbers(&mut client, "SADD q", 1 << 40..(1 << 40) + 100, 1);
    let before = Process::of(&server).peak_resident();
    for repeats in [2, 10_000] {
        let keys = " p q".repeat(repeats);
        client.check(&format!("SINTERCARD {}{keys}", 2 * repeats), ":100");
        client.check(&format!("SUNIONSTORE d{keys} absent"), ":500");
        client.check(&format!("SINTERSTORE d{keys} absent"), ":0");
        client.check(&format!("SDIFFSTORE d{keys}"), ":0");
        client.check(&format!("SDIFFSTORE d p{}", " q".repeat(repeats)), ":400");
    }
    assert!(Process::of(&server).peak_resident() < before + 32 * MB);
}

#[test]
fn a_huge_member_is_freed_on_another_thread() {
    let server = ringkv().start();
    let (mut client, huge) = (server.connect(), "x".repeat(MB));
    let call = |client: &mut Client, line: &str| {
        let words = line.split(' ').map(|word| if word == "huge" { &huge } else { word });
        assert_ne!(client.try_call(&Vec::from_iter(words)).unwrap().kind(), "error");
    };
    for (fill, removal) in [
        ("HSET h stays 1 f huge", "HDEL h f"),
        ("HSET h f huge", "HSET h f small"),
        ("HSET h f huge", "HPEXPIRE h 1 FIELDS 1 f"),
        ("SADD s stays huge", "SREM s huge"),
        ("RPUSH l huge stays huge", "LREM l 0 huge"),
    ] {
        call(&mut client, fill);
        let before: u64 = client.info("lazyfreed_objects");
        call(&mut client, removal);
        eventually(removal, || client.info::<u64>("lazyfreed_objects") > before);
    }
}

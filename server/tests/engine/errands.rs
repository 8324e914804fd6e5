//! Long commands leave the main thread, and come to the same as they would on it.

use std::time::Duration;

use super::rig::Rig;
use super::{START, Targets, call, take_effects, word_lists};

const MEMBERS: usize = 6000;
const ELEMENTS: usize = 40_000;

fn add(rig: &mut Rig, prefix: &str, count: usize, item: impl Fn(usize) -> String) {
    let items: Vec<_> = (0..count).map(item).collect();
    assert!(call(rig, 0, &format!("{prefix} {}", items.join(" "))).starts_with(':'));
}

/// Values that are just too large for the main thread.
fn filled() -> Rig {
    let mut rig = Rig::new(4, START);
    add(&mut rig, "SADD s", MEMBERS, |n| format!("m{n}"));
    add(&mut rig, "SADD t", MEMBERS, |n| format!("m{}", n * 2));
    add(&mut rig, "ZADD z", MEMBERS * 2, |n| format!("{n} m{n}"));
    add(&mut rig, "GEOADD g", MEMBERS, |n| format!("{} 1 m{n}", n as f64 / 1e4));
    add(&mut rig, "RPUSH l", ELEMENTS, |n| format!("{}", n * 7 % 39_999));
    add(&mut rig, "ARINSERT a", MEMBERS, |n| n.to_string());
    for n in 1..MEMBERS {
        call(&mut rig, 0, &format!("XADD x {n}-0 f v"));
    }
    call(&mut rig, 0, "XGROUP CREATE x group 0");
    call(&mut rig, 0, "SETBIT b 20000000 1");
    rig.engine.executor.keyspace.effects.set_consumer(Targets::AOF, true);
    rig
}

fn await_reply(rig: &mut Rig, client: u32) -> Vec<u8> {
    let mut reply = Vec::new();
    testkit::eventually("the command ends", || {
        rig.wait(Duration::ZERO);
        reply.extend(rig.take_replies(client));
        // The client is free again once its I/O loop has let it resume.
        rig.execute();
        !reply.is_empty()
    });
    reply
}

fn send(rig: &mut Rig, client: u32, request: &str) {
    rig.queue(client, [request.split(' ')]);
    rig.execute();
    assert!(rig.take_replies(client).is_empty(), "{request} does not wait");
}

fn in_transaction(rig: &mut Rig, request: &str) -> Vec<u8> {
    rig.queue(0, ["MULTI", request, "EXEC"].map(|request| request.split(' ')));
    rig.execute();
    rig.take_replies(0).strip_prefix(b"+OK\r\n+QUEUED\r\n*1\r\n").unwrap().to_vec()
}

#[test]
fn a_long_command_gives_the_same_reply_and_effects_as_in_a_transaction() {
    let (mut apart, mut inline) = (filled(), filled());
    for request in [
        "SUNIONSTORE d s t",
        "SORT d ALPHA",
        "SINTERSTORE d s t",
        "SDIFFSTORE d s t",
        "SORT_RO l DESC LIMIT 5 9 GET #",
        "SORT l STORE d",
        "LPOS d 39000",
        "LINSERT l BEFORE 39992 new",
        "LREM l 0 0",
        "LPOS l 14 COUNT 0",
        "ZUNION 2 z s WITHSCORES",
        "ZINTER 2 z t WEIGHTS 2 3",
        "ZDIFF 2 z t",
        "ZINTERCARD 2 z s",
        "ZUNIONSTORE d 2 z s",
        "ZRANGESTORE d d 0 -2",
        "ZREMRANGEBYSCORE d 10 5000",
        "ZPOPMAX d 4500",
        "ZINTERSTORE d 2 d z",
        "ZREMRANGEBYRANK z 1 5000",
        "ZUNION 2 z d WITHSCORES",
        "GEOSEARCH g FROMLONLAT 0 1 BYRADIUS 99 km ASC WITHDIST",
        "GEORADIUS g 0 1 99 km STORE d",
        "BITOP NOT d b",
        "DIGEST d",
        "DUMP l",
        "ARRING a 5000 v",
        "XREADGROUP GROUP group c BLOCK 0 STREAMS x >",
        "XAUTOCLAIM x group other 0 0 COUNT 5000",
        "XREADGROUP GROUP group other STREAMS x 0",
        "XGROUP DELCONSUMER x group other",
        "XTRIM x MAXLEN 10 DELREF",
    ] {
        send(&mut apart, 0, request);
        assert_eq!(call(&mut apart, 1, "EXISTS s"), ":1\r\n");
        assert!(await_reply(&mut apart, 0) == in_transaction(&mut inline, request), "{request}");
        assert!(take_effects(&mut apart) == take_effects(&mut inline), "{request}");
    }
    for request in ["ZRANGE z 0 -1", "LRANGE l 0 -1", "ARGETRANGE a 0 6000", "XINFO STREAM x FULL"]
    {
        assert!(call(&mut apart, 0, request) == call(&mut inline, 0, request), "{request}");
    }
}

#[test]
fn a_stored_union_is_apart_from_the_set_that_it_began_as() {
    let mut rig = filled();
    assert_eq!(in_transaction(&mut rig, "SUNIONSTORE d s"), b":6000\r\n");
    assert_eq!(in_transaction(&mut rig, "SUNIONSTORE e t s t"), b":9000\r\n");
    call(&mut rig, 0, "SREM s m0 m1");
    call(&mut rig, 0, "SREM d m2");
    for (key, members) in [("s", "0\r\n:0\r\n:1"), ("d", "1\r\n:1\r\n:0"), ("e", "1\r\n:1\r\n:1")] {
        let reply = call(&mut rig, 0, &format!("SMISMEMBER {key} m0 m1 m2"));
        assert_eq!(reply, format!("*3\r\n:{members}\r\n"));
    }
}

#[test]
fn a_short_search_in_a_long_value_stays_on_the_main_thread() {
    let mut rig = filled();
    for (request, reply) in [
        ("LPOS l 14", ":2\r\n"),
        ("LPOS l absent MAXLEN 100", "$-1\r\n"),
        ("LREM l -1 39992", ":1\r\n"),
        ("ZINTERCARD 2 z s LIMIT 3", ":3\r\n"),
        ("ZREMRANGEBYRANK z 1 -1", ":11999\r\n"),
        ("XTRIM x MAXLEN 5990 DELREF", ":9\r\n"),
    ] {
        assert_eq!(call(&mut rig, 0, request), reply, "{request}");
    }
}

#[test]
fn only_writers_of_its_keys_wait_for_a_long_write() {
    let mut rig = filled();
    send(&mut rig, 0, "SPOP s 5000");
    send(&mut rig, 1, "SADD s late");
    assert_eq!(call(&mut rig, 2, "SCARD s"), ":6000\r\n");
    assert_eq!(call(&mut rig, 2, "SADD t other"), ":1\r\n");
    let popped = word_lists(&await_reply(&mut rig, 0)).remove(0);
    assert_eq!(await_reply(&mut rig, 1), b":1\r\n");
    assert_eq!(call(&mut rig, 2, "SCARD s"), ":1001\r\n");
    let removal = format!("SREM s {}", popped.join(" "));
    assert!(take_effects(&mut rig)[1..] == ["SADD t other", &removal, "SADD s late"]);

    // SORT is a write by its flags, but without STORE it holds up nobody.
    send(&mut rig, 0, "SORT l LIMIT 0 1");
    assert_eq!(call(&mut rig, 1, "LPUSH l -1"), ":40001\r\n");
    assert_eq!(await_reply(&mut rig, 0), b"*1\r\n$1\r\n0\r\n");
}

#[test]
fn a_write_that_slips_past_the_wait_is_not_lost() {
    let mut rig = filled();
    send(&mut rig, 0, "SUNIONSTORE d s t");
    assert_eq!(call(&mut rig, 1, "EVAL return(redis.call('SADD','s','late')) 0"), ":1\r\n");
    assert_eq!(await_reply(&mut rig, 0), b":9001\r\n");

    // This one changes nothing that a watcher would hear of.
    send(&mut rig, 0, "XTRIM x MAXLEN 0 DELREF");
    call(&mut rig, 1, "EVAL return(redis.call('XGROUP','CREATE','x','late','0')) 0");
    assert_eq!(await_reply(&mut rig, 0), b":5999\r\n");
    assert_eq!(call(&mut rig, 1, "XGROUP DESTROY x late"), ":1\r\n");
}

fn await_answer(rig: &mut Rig, request: &str, answer: &str) {
    testkit::eventually(request, || {
        rig.wait(Duration::ZERO);
        call(rig, 3, request) == answer
    });
}

#[test]
fn requests_behind_a_wait_outlive_their_connection() {
    let mut rig = filled();
    let pipeline = ["ZUNIONSTORE d 1 z", "SORT_RO l", "SET after 1"];
    rig.queue(0, pipeline.map(|request| request.split(' ')));
    send(&mut rig, 1, "ZADD z 1 late");
    rig.close(0);
    rig.close(1);
    await_answer(&mut rig, "EXISTS d after", ":2\r\n");
    assert_eq!(call(&mut rig, 3, "ZCARD z"), ":12001\r\n");
    testkit::eventually("both are forgotten", || {
        rig.wait(Duration::ZERO);
        rig.engine.clients.count() == 2
    });
}

#[test]
fn nothing_takes_effect_after_its_client_is_killed() {
    let mut rig = filled();
    send(&mut rig, 0, "ZUNIONSTORE d 1 z");
    send(&mut rig, 1, "ZADD z 1 late");
    rig.wait(Duration::ZERO);
    let exists = call(&mut rig, 2, "EXISTS d");
    assert_eq!(call(&mut rig, 2, "CLIENT KILL ID 1"), ":1\r\n");
    assert_eq!(await_reply(&mut rig, 1), b":1\r\n");
    assert_eq!(call(&mut rig, 2, "EXISTS d"), exists);
}

#[test]
fn a_blocking_command_whose_key_is_flushed_under_it_goes_on_to_block() {
    let mut rig = filled();
    send(&mut rig, 0, "BZMPOP 0 1 z MIN COUNT 6000");
    call(&mut rig, 1, "FLUSHDB");
    testkit::eventually("it blocks", || {
        rig.wait(Duration::ZERO);
        rig.engine.blocked_clients() == 1
    });
    call(&mut rig, 1, "ZADD z 1 m");
    assert!(await_reply(&mut rig, 0).ends_with(b"$1\r\nm\r\n$1\r\n1\r\n"));
}

#[test]
fn long_writes_that_began_together_stop_at_the_memory_limit() {
    let mut rig = filled();
    call(&mut rig, 0, "COPY b c");
    let limit = rig.engine.used_memory() + 100_000;
    call(&mut rig, 0, &format!("CONFIG SET maxmemory {limit}"));
    send(&mut rig, 0, "BITOP NOT d b");
    send(&mut rig, 1, "BITOP NOT e c");
    let mut replies = [0, 1].map(|client| await_reply(&mut rig, client)[..4].to_vec());
    replies.sort();
    assert_eq!(replies, [b"-OOM", b":250"]);
}

#[test]
fn a_writer_of_several_keys_is_not_overtaken() {
    let mut rig = filled();
    send(&mut rig, 0, "SUNIONSTORE d s t");
    send(&mut rig, 1, "DEL d e");
    send(&mut rig, 2, "ZUNIONSTORE e 1 z");
    assert_eq!(await_reply(&mut rig, 1), b":1\r\n");
    assert_eq!(await_reply(&mut rig, 2), b":12000\r\n");
    assert_eq!(take_effects(&mut rig)[1..], ["SUNIONSTORE d s t", "DEL d e", "ZUNIONSTORE e 1 z"]);
}

#[test]
fn a_cache_hears_of_a_write_after_the_long_read_that_it_outdates() {
    let mut rig = filled();
    call(&mut rig, 0, "HELLO 3");
    call(&mut rig, 0, "CLIENT TRACKING ON");
    send(&mut rig, 0, "SORT_RO l LIMIT 0 1");
    assert_eq!(call(&mut rig, 1, "LPUSH l -1"), ":40001\r\n");
    let mut heard = Vec::new();
    while !heard.ends_with(b"*1\r\n$1\r\n0\r\n>2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nl\r\n") {
        heard.extend(await_reply(&mut rig, 0));
    }
}

#[test]
fn a_few_large_members_are_long_work_too() {
    let mut rig = Rig::new(1, START);
    let member = |n| format!("{n:030000}");
    add(&mut rig, "RPUSH l", 60, member);
    add(&mut rig, "SADD s", 60, member);
    add(&mut rig, "ZADD z", 60, |n| format!("0 {}", member(n)));
    for request in [
        "SORT l ALPHA",
        "SUNIONSTORE d s",
        "ZRANGESTORE d z 0 -1",
        "ZUNION 1 z",
        "SSCAN s 0 COUNT 99",
        "SPOP s 59",
    ] {
        send(&mut rig, 0, request);
        await_reply(&mut rig, 0);
    }
}

#[test]
fn a_long_claim_of_nothing_still_notes_its_consumer() {
    let mut rig = filled();
    in_transaction(&mut rig, "XREADGROUP GROUP group c STREAMS x >");
    rig.wait(Duration::from_secs(7));
    send(&mut rig, 0, "XAUTOCLAIM x group c 99999 0 COUNT 5000");
    await_reply(&mut rig, 0);
    assert!(call(&mut rig, 0, "XINFO CONSUMERS x group").contains("idle\r\n:0\r\n"));
}

#[test]
fn scans_with_large_counts_cover_everything_once() {
    let mut rig = Rig::new(1, START);
    for n in 0..20_000 {
        call(&mut rig, 0, &format!("{} k{n} v", if n % 4 == 0 { "SADD" } else { "SET" }));
    }
    add(&mut rig, "SADD s", 20_000, |n| format!("k{n}"));
    add(&mut rig, "ZADD z", 20_000, |n| format!("0 k{n}"));
    add(&mut rig, "HSET h", 20_000, |n| format!("k{n} v"));
    for (command, options, expected) in [
        ("SCAN", "MATCH k*0 TYPE STRING", 1000),
        ("SSCAN s", "MATCH k*0", 2000),
        ("ZSCAN z", "MATCH k*0", 4000),
        ("HSCAN h", "MATCH k*0 NOVALUES", 2000),
    ] {
        let (mut cursor, mut calls, mut found) = ("0".to_owned(), 0, 0);
        while cursor != "0" || calls == 0 {
            send(&mut rig, 0, &format!("{command} {cursor} COUNT 8000 {options}"));
            let reply = testkit::Reply::read(&mut &await_reply(&mut rig, 0)[..]).unwrap();
            (cursor, calls) = (reply.items()[0].text(), calls + 1);
            found += reply.items()[1].items().len();
        }
        assert_eq!((found, calls), (expected, 3), "{command}");
    }
}

//! What people build on Redis, with many clients at once.

use std::collections::HashMap;
use std::sync::Barrier;
use std::thread;

use testkit::{Client, Launch, Reply, Server, eventually};

use crate::support::on_every_setup;

on_every_setup!(
    a_lock_with_a_lua_unlock_admits_one_holder,
    a_rate_limiter_admits_exactly_its_limit,
    stock_is_never_oversold,
    local_caches_follow_invalidations,
);

/// Starts `count` clients at one moment, and adds up what they return.
pub fn crowd(
    server: &Server,
    count: usize,
    work: impl Fn(usize, &mut Client) -> i64 + Sync,
) -> i64 {
    let (start, work) = (&Barrier::new(count), &work);
    let clients: Vec<_> = (0..count).map(|_| server.connect()).collect();
    thread::scope(|scope| {
        let run = |(number, mut client)| {
            scope.spawn(move || {
                start.wait();
                work(number, &mut client)
            })
        };
        let threads: Vec<_> = clients.into_iter().enumerate().map(run).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

#[track_caller]
fn number(reply: &Reply) -> i64 {
    match reply {
        Reply::Integer(value) => *value,
        Reply::Bulk(_) => reply.text().parse().unwrap(),
        _ => panic!("not a number: {reply}"),
    }
}

/// Returns the replies, or none if a watched key has changed.
fn transaction(client: &mut Client, commands: &[&str]) -> Option<Vec<Reply>> {
    client.check("MULTI", "+OK");
    commands.iter().for_each(|command| client.check(command, "+QUEUED"));
    match client.call("EXEC") {
        Reply::Array(replies) => Some(replies),
        Reply::NullArray => None,
        other => panic!("EXEC gave {other}"),
    }
}

fn a_lock_with_a_lua_unlock_admits_one_holder(launch: Launch) {
    const UNLOCK: &str = "EVAL \"if redis.call('GET', KEYS[1]) == ARGV[1] \
        then return redis.call('DEL', KEYS[1]) end return 0\" 1 lock";
    let acquire = |client: &mut Client, token: &str, millis: u32| {
        let set = format!("SET lock {token} NX PX {millis}");
        eventually("the lock is free", || client.call(&set) != Reply::NullBulk);
    };
    let server = launch.start();
    let mut client = server.connect();

    // A holder that outstays its lease cannot release the next one's.
    acquire(&mut client, "slow", 1);
    acquire(&mut client, "next", 600_000);
    client.check(&format!("{UNLOCK} slow"), ":0");
    client.check(&format!("{UNLOCK} next"), ":1");

    client.check("SET total 0", "+OK");
    crowd(&server, 10, |token, client| {
        for _ in 0..10 {
            acquire(client, &token.to_string(), 600_000);
            let total = number(&client.call("GET total"));
            client.check(&format!("SET total {}", total + 1), "+OK");
            client.check(&format!("{UNLOCK} {token}"), ":1");
        }
        0
    });
    client.check("GET total", r#""100""#);
}

fn a_rate_limiter_admits_exactly_its_limit(launch: Launch) {
    const SLIDING_WINDOW: &str = "local now, window = tonumber(ARGV[1]), 1000 \
        redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window) \
        if redis.call('ZCARD', KEYS[1]) >= 30 then return 0 end \
        return redis.call('ZADD', KEYS[1], now, ARGV[2])";
    let server = launch.start();
    let mut client = server.connect();

    let in_fixed_window = crowd(&server, 20, |_, client| {
        let mut ask = || transaction(client, &["INCR hits", "EXPIRE hits 600 NX"]).unwrap();
        (0..5).filter(|_| number(&ask()[0]) <= 30).count() as i64
    });
    assert_eq!(in_fixed_window, 30);
    client.check("TTL hits", "(1..600)");

    let script = client.call(&format!("SCRIPT LOAD \"{SLIDING_WINDOW}\"")).text();
    for (now, admitted) in [(5000, 30), (5999, 0), (6000, 30)] {
        let count = crowd(&server, 20, |caller, client| {
            let ask = |call| format!("EVALSHA {script} 1 calls {now} {now}-{caller}-{call}");
            (0..5).map(|call| number(&client.call(&ask(call)))).sum()
        });
        assert_eq!(count, admitted, "at {now}");
    }
}

fn stock_is_never_oversold(launch: Launch) {
    fn with_watch(client: &mut Client) -> bool {
        loop {
            client.check("WATCH stock", "+OK");
            if number(&client.call("GET stock")) == 0 {
                return false;
            } else if transaction(client, &["DECR stock", "RPUSH orders item"]).is_some() {
                return true;
            }
        }
    }
    fn with_a_script(client: &mut Client) -> bool {
        let buy = "EVAL \"if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end \
            redis.call('DECR', KEYS[1]) return redis.call('RPUSH', KEYS[2], 'item')\" 2 stock orders";
        number(&client.call(buy)) > 0
    }
    let server = launch.start();
    let mut client = server.connect();
    let ways = [with_watch, with_a_script];
    for buy in [&ways[..1], &ways[1..], &ways] {
        client.check("SET stock 60", "+OK");
        let sold = crowd(&server, 50, |buyer, client| {
            (0..2).filter(|_| buy[buyer % buy.len()](client)).count() as i64
        });
        assert_eq!(sold, 60);
        client.check("GET stock", r#""0""#);
        client.check("LLEN orders", ":60");
        client.check("DEL orders", ":1");
    }
}

fn local_caches_follow_invalidations(launch: Launch) {
    const KEYS: [&str; 3] = ["a", "b", "c"];
    let server = launch.start();
    let mut writer = server.connect();
    writer.check("MSET a 0 b 0 c 0", "+OK");
    thread::scope(|scope| {
        for _ in 0..3 {
            let (mut listener, mut reader) = (server.connect(), server.connect());
            listener.check("SUBSCRIBE stale", r#"["subscribe", "stale", :1]"#);
            scope.spawn(move || {
                let mut cache = HashMap::new();
                loop {
                    for key in KEYS {
                        cache.entry(key).or_insert_with(|| reader.call(&format!("GET {key}")));
                    }
                    if cache.remove(&*listener.read().items()[2].text()).is_none() {
                        break;
                    }
                }
                assert_eq!(KEYS.map(|key| number(&cache[key])), [50; 3]);
            });
        }
        crowd(&server, 5, |_, client| {
            for key in KEYS.repeat(10) {
                let update = [format!("INCR {key}"), format!("PUBLISH stale {key}")];
                transaction(client, &[&update[0], &update[1]]).unwrap();
            }
            0
        });
        writer.check("PUBLISH stale end", ":3");
    });
}

//! The clients that stay through a soak. Each has a database of its own, and checks its replies.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use fastrand::Rng;
use testkit::notation::abridge;
use testkit::{Client, Reply, encode};

/// Takes one step, and returns the number of replies that it checked. Panics at a wrong one.
pub type User = Box<dyn FnMut() -> usize + Send>;

/// The deadline of the cache's keys that are to expire.
pub const SHORT_LIFE: Duration = Duration::from_millis(300);
const CACHE_DATABASE: u8 = 2;
const CACHE_KEYS: u32 = 4_000;
const CACHE_LENGTHS: [usize; 8] = [8, 40, 150, 700, 3_000, 5_000, 20_000, 70_000];
/// Enough that set algebra goes to a worker thread, and that whole reads are frozen.
const MEMBERS: u32 = 6_000;
const PIPELINE: usize = 16;
/// The collections start at their full size, so that their growth is not taken for a leak.
const FILL: &str = "
    local call, text = redis.call, ('v'):rep(30)
    for n = 1, ARGV[1] do
        call('HSET', 'hash', 'm' .. n, text)
        call('SADD', 'set', 'm' .. n)
        call('ZADD', 'zset', n % 100, 'm' .. n)
        call('LPUSH', 'list', text)
        call('XADD', 'stream', n .. '-0', 'field', text)
        call('SETRANGE', 'bits', n * 30, text)
        call('PFADD', 'visitors', 'm' .. n)
        call('GEOADD', 'places', n % 100, n % 80, 'm' .. n)
        call('ARSET', 'array', n, text)
    end
    call('ZUNIONSTORE', 'union', 2, 'zset', 'set')
    return call('COPY', 'hash', 'copy')";

pub fn all(port: u16, redis_port: u16, seed: u64) -> Vec<User> {
    let rng = &mut Rng::with_seed(seed);
    vec![
        cache(port, rng.fork()),
        collector([port, redis_port], 3, rng.fork()),
        collector([port, redis_port], 4, rng.fork()),
        messenger(port, 5, rng.fork()),
        visitor(port, 6, rng.fork()),
    ]
}

fn connect(port: u16, database: u8) -> Client {
    let mut client = Client::try_connect((Ipv4Addr::LOCALHOST, port)).expect("the server listens");
    client.check(&format!("SELECT {database}"), "+OK");
    client
}

/// Key by key, since a flush would also free whatever the database has leaked.
pub fn empty_cache(client: &mut Client) {
    client.check(&format!("SELECT {CACHE_DATABASE}"), "+OK");
    let keys: String = (0..CACHE_KEYS).map(|key| format!(" {key}")).collect();
    client.check(&format!("UNLINK{keys}"), "(any integer)");
    client.check("DBSIZE", ":0");
}

/// A key may be gone, but never holds anything other than its last value.
fn cache(port: u16, mut rng: Rng) -> User {
    let (mut client, mut seeds) = (connect(port, CACHE_DATABASE), HashMap::new());
    let value = |seed: u64| {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = vec![0; CACHE_LENGTHS[rng.usize(..CACHE_LENGTHS.len())]];
        rng.fill(&mut bytes);
        bytes
    };
    Box::new(move || {
        let (key, seed) = (rng.u32(..CACHE_KEYS).to_string(), rng.u64(..));
        let life = if rng.u8(..4) == 0 { SHORT_LIFE } else { Duration::from_secs(3600) };
        let life = life.as_millis().to_string();
        client.send_raw(encode(&[b"SET", key.as_bytes(), &value(seed), b"PX", life.as_bytes()]));
        client.expect("+OK");
        seeds.insert(key, seed);
        let keys: Vec<_> = (0..PIPELINE).map(|_| rng.u32(..CACHE_KEYS).to_string()).collect();
        client.send_raw(keys.iter().flat_map(|key| encode(&["GET", key])).collect::<Vec<_>>());
        for key in keys {
            let got = client.read();
            let is_last = |&seed| got == Reply::Bulk(value(seed));
            let is_right = got == Reply::NullBulk || seeds.get(&key).is_some_and(is_last);
            assert!(is_right, "GET {key} gave {}", abridge(got));
        }
        1 + PIPELINE
    })
}

/// Keeps large collections for the whole run, and the same ones in Redis.
fn collector(ports: [u16; 2], database: u8, mut rng: Rng) -> User {
    let mut clients = ports.map(|port| connect(port, database));
    for client in &mut clients {
        let reply = client.try_call(&["EVAL", FILL, "0", &MEMBERS.to_string()]);
        assert_eq!(reply.expect("the server replies").integer(), Some(1));
    }
    let mut serial = MEMBERS;
    Box::new(move || {
        let mut next = || {
            serial += 1;
            collector_command(&mut rng, serial)
        };
        let commands: Vec<_> = (0..PIPELINE).map(|_| next()).collect();
        let words = |command: &String| encode(&command.split(' ').collect::<Vec<_>>());
        let pipeline: Vec<_> = commands.iter().flat_map(words).collect();
        clients.iter().for_each(|client| client.send_raw(&pipeline));
        for command in commands {
            let [got, expected] = clients.each_mut().map(Client::read);
            let is_right = got == expected && !matches!(got, Reply::Error(_));
            assert!(is_right, "{command}: {}, and Redis {}", abridge(got), abridge(expected));
        }
        PIPELINE
    })
}

fn collector_command(rng: &mut Rng, serial: u32) -> String {
    let (member, other) = (rng.u32(..MEMBERS), rng.u32(..MEMBERS));
    let text = "v".repeat(rng.usize(1..60));
    if rng.u16(..400) == 0 {
        let long = [
            "LRANGE list 0 -1",
            "ZRANGE zset 0 -1 WITHSCORES",
            "XRANGE stream - +",
            "SORT set ALPHA",
            "ZUNIONSTORE union 2 zset set",
            "SINTERCARD 2 set set",
            "COPY hash copy REPLACE",
            "GET bits",
        ];
        return long[rng.usize(..long.len())].to_owned();
    }
    match rng.u8(..22) {
        0 | 1 => format!("HSET hash m{member} {text}"),
        2 => format!("HDEL hash m{member}"),
        3 => format!("HMGET {} m{member} m{other}", if rng.bool() { "hash" } else { "copy" }),
        4 | 5 => format!("SADD set m{member} m{other}"),
        6 => format!("SREM set m{member}"),
        7 | 8 => format!("ZINCRBY zset {} m{member}", rng.i8(..)),
        9 => format!("ZREM zset m{member}"),
        10 => format!("ZRANK {} m{member}", if rng.bool() { "zset" } else { "union" }),
        11 | 12 => format!("LPUSH list {text}"),
        13 => format!("LTRIM list 0 {MEMBERS}"),
        14 => format!("LINDEX list {member}"),
        15 => format!("XADD stream MAXLEN {MEMBERS} {serial}-0 field {text}"),
        16 => format!("SETRANGE bits {} {text}", member * 30),
        17 => format!("PFADD visitors m{member}"),
        18 => format!("GEOADD places {} {} m{member}", rng.i8(..), rng.i8(-80..80)),
        19 => format!("ARSET array {member} {text}"),
        20 => format!("ARGET array {member}"),
        _ => format!("EVAL return(redis.call('INCRBY',KEYS[1],{member})) 1 counter"),
    }
}

/// Messages and list items reach those who wait for them, in order.
fn messenger(port: u16, database: u8, mut rng: Rng) -> User {
    let subscribe = move || {
        let mut client = connect(port, database);
        client.check("SUBSCRIBE news", r#"["subscribe", "news", :1]"#);
        client
    };
    let mut subscribers = [(); 3].map(|()| subscribe());
    let [mut sender, mut consumer] = [(); 2].map(|()| connect(port, database));
    Box::new(move || {
        let messages = [(); 4].map(|()| format!("m{}", rng.u64(..)));
        consumer.send("BLPOP jobs 0");
        messages.iter().for_each(|message| sender.send(&format!("PUBLISH news {message}")));
        messages.iter().for_each(|_| sender.expect(":3"));
        sender.check(&format!("RPUSH jobs {}", messages[0]), ":1");
        consumer.expect(&format!(r#"["jobs", "{}"]"#, messages[0]));
        for subscriber in &mut subscribers {
            for message in &messages {
                subscriber.expect(&format!(r#"["message", "news", "{message}"]"#));
            }
        }
        if rng.u8(..20) == 0 {
            let leaver = &mut subscribers[rng.usize(..3)];
            leaver.check("UNSUBSCRIBE", r#"["unsubscribe", "news", :0]"#);
            *leaver = subscribe();
        }
        2 + messages.len() * (1 + subscribers.len())
    })
}

/// Connects, and leaves in the middle of something.
fn visitor(port: u16, database: u8, mut rng: Rng) -> User {
    connect(port, database).check("SETRANGE large 300000 x", ":300001");
    Box::new(move || {
        let (mut client, name) = (connect(port, database), rng.u64(..));
        client.send(&format!("BF.ADD seen {}", name % 1000));
        client.expect("(any integer)");
        client.check(&format!("BF.EXISTS seen {}", name % 1000), ":1");
        let farewell = match rng.u8(..9) {
            0 => "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$200000\r\nunfinished".to_owned(),
            1 => format!("BLPOP {name} 0\r\nPING\r\n"),
            2 => format!("XREAD BLOCK 0 STREAMS {name} $\r\n"),
            3 => format!("WATCH {name}\r\nMULTI\r\nSET {name} 1\r\n"),
            4 => format!("SUBSCRIBE {name}\r\nPSUBSCRIBE {name}*\r\n"),
            5 => format!("HELLO 3\r\nCLIENT TRACKING ON BCAST PREFIX {name}\r\n"),
            6 => "GET large\r\n".repeat(4),
            7 => "*1\r\n$x\r\n".to_owned(),
            _ => "QUIT\r\n".to_owned(),
        };
        client.send_raw(farewell);
        if rng.bool() {
            client.reset();
        }
        3
    })
}

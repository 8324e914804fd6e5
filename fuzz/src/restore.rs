//! What RESTORE accepts is a sound value: commands work on it, and its dump is accepted too.

use std::cell::RefCell;
use std::time::Duration;

use crate::rig::Rig;
use crate::{Target, snapshot};

pub const TARGET: Target = Target { check, seeds };

/// RDB version 14, and the checksum that stands for none.
const FOOTER: &[u8] = b"\x0e\0\0\0\0\0\0\0\0\0";
thread_local! {
    static RIG: RefCell<Rig> = RefCell::new(Rig::new(1, Duration::from_secs(1_800_000_000)));
}

fn check(body: &[u8]) {
    if !restore(&[body, FOOTER].concat()) {
        return;
    }
    assert_dump_restores();
    restore(&[body, FOOTER].concat());
    let kind = call(&[b"TYPE", b"k"]);
    for command in
        ["MEMORY USAGE k", "COPY k copy REPLACE"].into_iter().chain(uses(&kind).split(';'))
    {
        call(&command.split(' ').map(str::as_bytes).collect::<Vec<_>>());
    }
    assert_dump_restores();
}

fn uses(kind: &[u8]) -> &'static str {
    match kind.trim_ascii_end() {
        b"+string" => "STRLEN k;PFCOUNT k;PFADD k a b c;PFMERGE k copy;INCR k;APPEND k x",
        b"+list" => "LRANGE k 0 -1;LINSERT k BEFORE a b;LREM k 0 1;RPOP k 2;LPUSH k a",
        b"+set" => "SMEMBERS k;SADD k 1 a;SINTERCARD 2 k copy;SPOP k 2",
        b"+hash" => "HGETALL k;HPERSIST k FIELDS 1 a;HEXPIRE k 9 FIELDS 1 b;HDEL k a;HSET k c d",
        b"+zset" => "ZRANGE k 0 -1 WITHSCORES;ZINCRBY k 1 a;ZPOPMIN k;ZREMRANGEBYSCORE k 0 2",
        b"+stream" => {
            "XINFO STREAM k FULL;XINFO GROUPS k;XREVRANGE k + -;XADD k * a b;XADD k IDMP p i * a b;\
             XREADGROUP GROUP g c STREAMS k 0;XREADGROUP GROUP g c STREAMS k >;XPENDING k g;\
             XINFO CONSUMERS k g;XAUTOCLAIM k g d 0 0;XGROUP DELCONSUMER k g c;XDEL k 1-1;\
             XTRIM k MAXLEN 1 ACKED;XTRIM k MAXLEN 1;XINFO STREAM k FULL"
        }
        b"+array" => "ARSCAN k 0 999999999999;ARINSERT k a;ARLASTITEMS k 3;ARRING k 4 a;ARDEL k 0",
        b"+MBbloom--" => "BF.INFO k;BF.MADD k a b c d e f;BF.EXISTS k b;BF.CARD k;BF.SCANDUMP k 0",
        _ => "EXISTS k",
    }
}

fn restore(payload: &[u8]) -> bool {
    call(&[b"RESTORE", b"k", b"0", payload, b"REPLACE"]) == b"+OK\r\n"
}

fn assert_dump_restores() {
    let reply = call(&[b"DUMP", b"k"]);
    let start = reply.iter().position(|&byte| byte == b'\n').expect("a reply") + 1;
    assert!(reply == b"$-1\r\n" || restore(&reply[start..reply.len() - 2]), "the dump is refused");
}

/// Inside a transaction, no command goes to a worker thread.
fn call(words: &[&[u8]]) -> Vec<u8> {
    RIG.with_borrow_mut(|rig| {
        rig.queue(0, [&[&b"MULTI"[..]], words, &[b"EXEC"]]);
        let mut replies = Vec::new();
        loop {
            rig.execute();
            replies.extend(rig.take_replies(0));
            if let Some(reply) = replies.strip_prefix(b"+OK\r\n+QUEUED\r\n*1\r\n") {
                return reply.to_vec();
            }
            assert!(!replies.starts_with(b"+OK\r\n-"), "{}", replies.escape_ascii());
        }
    })
}

fn seeds() -> Vec<Vec<u8>> {
    snapshot::each_key(|entry| {
        let payload = rdb::payload::write_value(Vec::new(), entry, false).unwrap();
        payload[..payload.len() - FOOTER.len()].to_vec()
    })
}

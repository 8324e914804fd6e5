//! Pub/Sub, transactions, scripts and functions.

use super::{NOTHING, OK, row, strings};
use crate::workload::Pass::{EachKey, Once};
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Exchange, Workload};

pub const SUBSCRIBE: Exchange = Exchange("SUBSCRIBE news", Exactly("*3 $subscribe $news :1"));
/// With what each subscriber receives.
pub const MESSAGE: Exchange =
    Exchange("PUBLISH news headline{pad}", Exactly("*3 $message $news $headline{pad}"));

/// Counters that expire, and a script that counts on them. It takes a limit and a window.
const RATES: DataSet =
    strings("rate:", 500_000, &[Once(LOAD_LIMITER), EachKey(Exchange("SET {key} 1 EX 86400", OK))]);
const LOAD_LIMITER: Exchange = Exchange(
    "SCRIPT LOAD `local count = redis.call('INCR', KEYS[1]) \
     if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end \
     if count > tonumber(ARGV[1]) then return 0 end \
     return 1",
    Exactly("$938a4aa978f9726dd8eecb5c9ddc02ec8127775e"),
);

const fn publish(name: &'static str, subscribers: usize, reply: &'static str) -> Workload {
    Workload { subscribers, ..row(name, &NOTHING, MESSAGE.0, Exactly(reply)) }
}

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("ping", &NOTHING, "PING", Exactly("+PONG")),
    publish("publish-1", 1, ":1"),
    publish("publish-100", 100, ":100"),

    row("multi", &RATES, "MULTI ; INCR {key} ; EXPIRE {key} 86400 ; EXEC", Like("+OK +QUEUED +QUEUED *2 :2 :1")),
    row("limiter", &RATES, "EVALSHA 938a4aa978f9726dd8eecb5c9ddc02ec8127775e 1 {key} 1000000 86400000", Exactly(":1")),
    // Each window has passed by the next request, so each starts one.
    row("limiter-first", &RATES, "EVALSHA 938a4aa978f9726dd8eecb5c9ddc02ec8127775e 1 first:00{k} 1000000 1", Exactly(":1")),

    row("function-load-delete", &NOTHING,
        "FUNCTION LOAD `#!lua name=lib{u}\nredis.register_function('f{u}', function() return 1 end) ; FUNCTION DELETE lib{u}",
        Exactly("$lib{u} +OK")).slow(),
    row("function-restore", &NOTHING, "FUNCTION RESTORE {library} REPLACE", OK).slow(),
    row("function-restore-flush", &NOTHING, "FUNCTION RESTORE {library} REPLACE ; FUNCTION FLUSH SYNC", Exactly("+OK +OK")).slow(),
];

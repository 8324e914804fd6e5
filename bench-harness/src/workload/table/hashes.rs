//! Hashes, and the deadlines of their fields.

use super::{CLEAR, INTEGER, OK, collections, row};
use crate::workload::Pass::EachMember;
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Exchange, Workload};

const HASHES: DataSet = collections(
    "hash:",
    &[CLEAR, EachMember(Exchange("HSET {key} field:{m} {m}{pad}", Exactly(":1")))],
);
const TALLIES: DataSet =
    collections("tally:", &[CLEAR, EachMember(Exchange("HSET {key} field:{m} 0", Exactly(":1")))]);
const HSETEX: Exchange =
    Exchange("HSETEX {key} EX 86400 FIELDS 1 field:{m} {m}{pad}", Exactly(":1"));
const SESSIONS: DataSet = collections("session:", &[CLEAR, EachMember(HSETEX)]);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("hget", &HASHES, "HGET {key} field:{m}", Exactly("${m}{pad}")),
    row("hset", &HASHES, "HSET {key} field:{m} {m}{pad}", Exactly(":0")),
    row("hmget", &HASHES, "HMGET {key} 3x( field:{m} )", Exactly("*3 3x( ${m}{pad} )")),
    row("hmset", &HASHES, "HMSET {key} 3x( field:{m} {m}{pad} )", OK),
    row("hexists", &HASHES, "HEXISTS {key} field:{m}", Exactly(":1")),
    row("hstrlen", &HASHES, "HSTRLEN {key} field:{m}", INTEGER).flat(),
    row("hlen", &HASHES, "HLEN {key}", Exactly(":{size}")).flat(),
    row("hrandfield", &HASHES, "HRANDFIELD {key}", Like("$field:{m}")),
    row("hscan", &HASHES, "HSCAN {key} {i}", Like("*2 $0 *20 10x( $field:{m} ${m}{pad} )")),
    row("hset-hdel", &HASHES, "HSET {key} extra:{u} {m}{pad} ; HDEL {key} extra:{u}", Exactly(":1 :1")),
    row("hsetnx-hgetdel", &HASHES,
        "HSETNX {key} extra:{u} {m}{pad} ; HGETDEL {key} FIELDS 1 extra:{u}", Exactly(":1 *1 ${m}{pad}")),
    row("hgetall", &HASHES, "HGETALL {key}", Like("*{size*2} {size}x( $field:{m} ${m}{pad} )")).whole(),
    row("hkeys", &HASHES, "HKEYS {key}", Like("*{size} {size}x( $field:{m} )")).whole(),
    row("hvals", &HASHES, "HVALS {key}", Like("*{size} {size}x( ${m}{pad} )")).whole(),

    row("hincrby", &TALLIES, "HINCRBY {key} field:{m} 1", INTEGER),
    row("hincrbyfloat", &TALLIES, "HINCRBYFLOAT {key} field:{m} 0.25 ; HINCRBYFLOAT {key} field:{m} 0.75", Like("$1.25 $2")),

    row("hsetex", &SESSIONS, HSETEX.0, HSETEX.1),
    row("hgetex", &SESSIONS, "HGETEX {key} EX 86400 FIELDS 1 field:{m}", Exactly("*1 ${m}{pad}")),
    row("hexpire", &SESSIONS, "HEXPIRE {key} 1{r} FIELDS 1 field:{m}", Exactly("*1 :1")),
    row("hpexpire", &SESSIONS, "HPEXPIRE {key} 1{r} FIELDS 1 field:{m}", Exactly("*1 :1")).flat(),
    row("hexpireat", &SESSIONS, "HEXPIREAT {key} 41{r} FIELDS 1 field:{m}", Exactly("*1 :1")).flat(),
    row("hpexpireat", &SESSIONS, "HPEXPIREAT {key} 41000{r} FIELDS 1 field:{m}", Exactly("*1 :1")).flat(),
    row("httl", &SESSIONS, "HTTL {key} FIELDS 1 field:{m}", Like("*1 :86400")),
    row("hpttl", &SESSIONS, "HPTTL {key} FIELDS 1 field:{m}", Like("*1 :86400000")).flat(),
    row("hexpiretime", &SESSIONS, "HEXPIRETIME {key} FIELDS 1 field:{m}", Like("*1 :41{m}")).flat(),
    row("hpexpiretime", &SESSIONS, "HPEXPIRETIME {key} FIELDS 1 field:{m}", Like("*1 :41000{m}")).flat(),
    row("hpersist-hexpire", &SESSIONS,
        "HPERSIST {key} FIELDS 1 field:{m} ; HEXPIRE {key} 86400 FIELDS 1 field:{m}", Like("*1 :1 *1 :1")),
];

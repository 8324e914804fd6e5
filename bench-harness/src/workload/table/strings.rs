//! Strings and counters.

use super::{INTEGER, OK, row, strings};
use crate::workload::Pass::EachKey;
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Exchange, Workload};

pub const SET: Exchange = Exchange("SET {key} {value}", OK);
pub const SET_EX: Exchange = Exchange("SET {key} {value} EX 86400", OK);

pub const STRINGS: DataSet = strings("key:", 2_000_000, &[EachKey(SET)]);
pub const EXPIRING: DataSet = strings("ttl:", 500_000, &[EachKey(SET_EX)]);
const COUNTERS: DataSet = strings("count:", 500_000, &[EachKey(Exchange("SET {key} 0", OK))]);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("get", &STRINGS, "GET {key}", Exactly("${value}")),
    row("set", &STRINGS, SET.0, OK),
    row("mget", &STRINGS, "MGET 10x( {key} )", Exactly("*10 10x( ${value} )")),
    row("mset", &STRINGS, "MSET 10x( {key} {value} )", OK),
    row("getset", &STRINGS, "GETSET {key} {value}", Exactly("${value}")),
    row("getrange", &STRINGS, "GETRANGE {key} 0 7", Exactly("${k}")),
    row("substr", &STRINGS, "SUBSTR {key} 0 7", Exactly("${k}")),
    row("setrange", &STRINGS, "SETRANGE {key} 0 {k}", INTEGER),
    row("strlen", &STRINGS, "STRLEN {key}", INTEGER),
    row("digest", &STRINGS, "DIGEST {key}", Like("$0123456789abcdef")),
    row("lcs", &STRINGS, "LCS 2x( {key} )", Like("${value}")),
    row("setnx-del", &STRINGS, "SETNX {tmp} {value} ; DEL {tmp}", Exactly(":1 :1")),
    row("msetnx-del", &STRINGS, "MSETNX 5x( {tmp} {value} ) ; DEL 5x( {tmp} )", Exactly(":1 :5")),
    row("set-getdel", &STRINGS, "SET {tmp} {value} ; GETDEL {tmp}", Exactly("+OK ${value}")),
    row("set-delex", &STRINGS, "SET {tmp} {value} ; DELEX {tmp} IFEQ {value}", Exactly("+OK :1")),
    row("append-del", &STRINGS, "APPEND {tmp} {k} ; APPEND {tmp} {k} ; APPEND {tmp} {k} ; DEL {tmp}", Exactly(":8 :16 :24 :1")),

    row("set-ex", &EXPIRING, SET_EX.0, OK),
    row("setex", &EXPIRING, "SETEX {key} 86400 {value}", OK),
    row("psetex", &EXPIRING, "PSETEX {key} 86400000 {value}", OK),
    row("msetex", &EXPIRING, "MSETEX 10 10x( {key} {value} ) EX 86400", Exactly(":1")),
    row("getex", &EXPIRING, "GETEX {key} EX 86400", Exactly("${value}")),

    row("incr", &COUNTERS, "INCR {key}", INTEGER),
    row("decr", &COUNTERS, "DECR {key}", INTEGER),
    row("incrby", &COUNTERS, "INCRBY {key} 1{r}", INTEGER),
    row("decrby", &COUNTERS, "DECRBY {key} 1{r}", INTEGER),
    row("incrbyfloat", &COUNTERS, "INCRBYFLOAT {key} 0.25 ; INCRBYFLOAT {key} 0.75", Like("$1.25 $2")),
    row("increx", &COUNTERS, "INCREX {key} BYINT 1 EX 86400", Like("*2 :1 :1")),
];

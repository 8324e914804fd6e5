//! Commands on keys of any type, and deadlines.

use super::strings::{EXPIRING, SET, STRINGS};
use super::{INTEGER, OK, row, strings};
use crate::workload::Pass::EachKey;
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Workload};

const FEW: DataSet = strings("few:", 1000, &[EachKey(SET)]);
const COUNTED: DataSet = DataSet {
    settings: &["--maxmemory-policy", "allkeys-lfu"],
    ..strings("lfu:", 100_000, &[EachKey(SET)])
};

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("exists", &STRINGS, "EXISTS {key}", Exactly(":1")),
    row("type", &STRINGS, "TYPE {key}", Exactly("+string")),
    row("touch", &STRINGS, "TOUCH {key}", Exactly(":1")),
    row("dbsize", &STRINGS, "DBSIZE", INTEGER),
    row("randomkey", &STRINGS, "RANDOMKEY", Like("${key}")),
    row("scan", &STRINGS, "SCAN 1{r}", Like("*2 $1{r} *10 10x( ${key} )")),
    row("object-encoding", &STRINGS, "OBJECT ENCODING {key}", Like("$embstr")),
    row("object-refcount", &STRINGS, "OBJECT REFCOUNT {key}", INTEGER),
    row("object-idletime", &STRINGS, "OBJECT IDLETIME {key}", INTEGER),
    row("memory-usage", &STRINGS, "MEMORY USAGE {key}", INTEGER),
    row("dump", &STRINGS, "DUMP {key}", Like("${dump}")),
    row("restore", &STRINGS, "RESTORE {dest} 0 {dump} REPLACE", OK),
    row("restore-asking", &STRINGS, "RESTORE-ASKING {dest} 0 {dump} REPLACE", OK),
    row("copy", &STRINGS, "COPY {key} {dest} REPLACE", Exactly(":1")),
    row("set-unlink", &STRINGS, "SET {tmp} {value} ; UNLINK {tmp}", Exactly("+OK :1")),
    row("set-rename", &STRINGS, "SET {tmp} {value} ; RENAME {tmp} {dest}", Exactly("+OK +OK")),
    row("set-renamenx-del", &STRINGS,
        "SET {tmp} {value} ; RENAMENX {tmp} {tmp}b ; RENAMENX {tmp}b {tmp} ; DEL {tmp}", Exactly("+OK :1 :1 :1")),
    row("set-move-del", &STRINGS,
        "SET {tmp} {value} ; MOVE {tmp} 1 ; SELECT 1 ; DEL {tmp} ; SELECT 0", Exactly("+OK :1 +OK :1 +OK")),
    row("swapdb", &STRINGS, "SWAPDB 0 1 ; SWAPDB 0 1", Exactly("+OK +OK")),
    row("keys", &FEW, "KEYS {key}*", Exactly("*1 ${key}")).slow(),
    row("object-freq", &COUNTED, "OBJECT FREQ {key}", INTEGER),

    row("expire", &EXPIRING, "EXPIRE {key} 1{r}", Exactly(":1")),
    row("pexpire", &EXPIRING, "PEXPIRE {key} 1{r}", Exactly(":1")),
    row("expireat", &EXPIRING, "EXPIREAT {key} 41{r}", Exactly(":1")),
    row("pexpireat", &EXPIRING, "PEXPIREAT {key} 41000{r}", Exactly(":1")),
    row("ttl", &EXPIRING, "TTL {key}", INTEGER),
    row("pttl", &EXPIRING, "PTTL {key}", INTEGER),
    row("expiretime", &EXPIRING, "EXPIRETIME {key}", INTEGER),
    row("pexpiretime", &EXPIRING, "PEXPIRETIME {key}", INTEGER),
    row("persist-expire", &EXPIRING, "PERSIST {key} ; EXPIRE {key} 86400", Like(":1 :1")),
];

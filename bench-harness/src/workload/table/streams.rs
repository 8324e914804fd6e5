//! Streams and their groups.

use super::{CLEAR, NOTHING, OK, collections, row};
use crate::workload::Pass::{EachKey, EachMember};
use crate::workload::Reply::{Exactly, Like, OfKind};
use crate::workload::{DataSet, Exchange, Workload};

pub const XADD: Exchange = Exchange("XADD {key} 1{m}-1 field {m}{pad}", Exactly("$1{m}-1"));

/// Every entry is pending in one group.
const STREAMS: DataSet = collections(
    "stream:",
    &[
        CLEAR,
        EachMember(XADD),
        EachKey(Exchange("XGROUP CREATE {key} group 0", OK)),
        EachKey(Exchange("XREADGROUP GROUP group reader STREAMS {key} >", Like("*1 *0"))),
    ],
);
/// Streams whose entries change.
const LOGS: DataSet = collections(
    "log:",
    &[CLEAR, EachMember(XADD), EachKey(Exchange("XGROUP CREATE {key} group $", OK))],
);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("xlen", &STREAMS, "XLEN {key}", Exactly(":{size}")).flat(),
    row("xrange", &STREAMS, "XRANGE {key} 1{m}-1 + COUNT 1", Exactly("*1 *2 $1{m}-1 *2 $field ${m}{pad}")),
    row("xrevrange", &STREAMS, "XREVRANGE {key} 1{m}-1 - COUNT 1", Exactly("*1 *2 $1{m}-1 *2 $field ${m}{pad}")),
    row("xread", &STREAMS, "XREAD COUNT 1 STREAMS {key} 1{m}-0", Exactly("*1 *2 ${key} *1 *2 $1{m}-1 *2 $field ${m}{pad}"))
        .resp3(Exactly("%1 ${key} *1 *2 $1{m}-1 *2 $field ${m}{pad}")),
    row("xinfo-stream", &STREAMS, "XINFO STREAM {key}", OfKind("*2 $length :{size}")).flat(),
    row("xinfo-groups", &STREAMS, "XINFO GROUPS {key}", Like("*1 *2 $name $group")).flat(),
    row("xinfo-consumers", &STREAMS, "XINFO CONSUMERS {key} group", OfKind("*1 *2 $name $reader")).flat(),
    row("xpending", &STREAMS, "XPENDING {key} group 1{m} + 1", Like("*1 *4 $1{m}-1 $reader :1000 :1")),
    row("xclaim", &STREAMS, "XCLAIM {key} group other 0 1{m}-1 ; XCLAIM {key} group reader 0 1{m}-1",
        Exactly("*1 *2 $1{m}-1 *2 $field ${m}{pad} *1 *2 $1{m}-1 *2 $field ${m}{pad}")),
    row("xautoclaim", &STREAMS, "XAUTOCLAIM {key} group other 0 1{m}-1 COUNT 1", Like("*3 $1{m}-1 *1 *2 $1{m}-1 *2 $field ${m}{pad} *0")),
    row("xack-xclaim", &STREAMS, "XACK {key} group 1{m}-1 ; XCLAIM {key} group reader 0 1{m}-1 FORCE JUSTID", Like(":1 *1 $1{m}-1")),
    row("xnack-xclaim", &STREAMS,
        "XNACK {key} group FAIL IDS 1 1{m}-1 ; XCLAIM {key} group reader 0 1{m}-1 JUSTID", Like(":1 *1 $1{m}-1")),
    row("xgroup-create-destroy", &STREAMS, "XGROUP CREATE {key} g{u} $ ; XGROUP DESTROY {key} g{u}", Exactly("+OK :1")).flat(),
    row("xgroup-createconsumer-delconsumer", &STREAMS,
        "XGROUP CREATECONSUMER {key} group c{u} ; XGROUP DELCONSUMER {key} group c{u}", Exactly(":1 :0")).flat(),
    row("xgroup-setid", &STREAMS, "XGROUP SETID {key} group 1{m}-1", OK).flat(),
    row("xsetid", &STREAMS, "XSETID {key} 2{r}-1", OK).flat(),
    row("xcfgset", &STREAMS, "XCFGSET {key} IDMP-MAXSIZE 50 ; XCFGSET {key} IDMP-MAXSIZE 100", Exactly("+OK +OK")).flat(),
    row("xidmprecord", &STREAMS, "XIDMPRECORD {key} producer {u}{m} 1{m}-1", OK),

    row("xadd", &LOGS, "XADD {key} MAXLEN ~ {size} * field {value}", Like("$1700000000000-0")),
    row("xadd-xreadgroup", &LOGS,
        "XADD {key} MAXLEN ~ {size} * field {value} ; XREADGROUP GROUP group reader COUNT 1 NOACK STREAMS {key} >",
        Like("$1700000000000-0 *1 *2 ${key} *1 *2 $1700000000000-0 *2 $field ${value}"))
        .resp3(Like("$1700000000000-0 %1 ${key} *1 *2 $1700000000000-0 *2 $field ${value}")),
    row("xadd-xtrim", &LOGS, "XADD {key} * field {value} ; XTRIM {key} MAXLEN {size}", Like("$1700000000000-0 :1")),

    // A stream never takes an ID again, so each of these requests has its own.
    row("xadd-xdel", &NOTHING,
        "XADD {tmp} 1-1 field {value} ; XDEL {tmp} 1-1 ; XADD {tmp} 2-1 field {value} ; XDEL {tmp} 2-1 ; DEL {tmp}",
        Exactly("$1-1 :1 $2-1 :1 :1")),
    row("xadd-xdelex", &NOTHING,
        "XADD {tmp} 1-1 field {value} ; XDELEX {tmp} IDS 1 1-1 ; XADD {tmp} 2-1 field {value} ; XDELEX {tmp} IDS 1 2-1 ; DEL {tmp}",
        Exactly("$1-1 *1 :1 $2-1 *1 :1 :1")),
    row("xadd-xackdel", &NOTHING,
        "XADD {tmp} 1-1 field {value} ; XGROUP CREATE {tmp} group $ ; XCLAIM {tmp} group reader 0 1-1 FORCE JUSTID ; \
         XACKDEL {tmp} group IDS 1 1-1 ; DEL {tmp}",
        Exactly("$1-1 +OK *1 $1-1 *1 :1 :1")),
];

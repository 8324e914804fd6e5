//! Lists.

use super::{CLEAR, INTEGER, OK, collections, row};
use crate::workload::Pass::EachMember;
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Exchange, Workload};

pub const RPUSH: Exchange = Exchange("RPUSH {key} {value}", INTEGER);

const LISTS: DataSet = collections("list:", &[CLEAR, EachMember(RPUSH)]);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("rpush-lpop", &LISTS, "RPUSH {key} {value} ; LPOP {key}", Like(":11 ${value}")),
    row("lpush-rpop", &LISTS, "LPUSH {key} {value} ; RPOP {key}", Like(":11 ${value}")),
    row("rpushx-blpop", &LISTS, "RPUSHX {key} {value} ; BLPOP {key} 1", Like(":11 *2 ${key} ${value}")),
    row("lpushx-brpop", &LISTS, "LPUSHX {key} {value} ; BRPOP {key} 1", Like(":11 *2 ${key} ${value}")).flat(),
    row("rpush-lmpop", &LISTS, "RPUSH {key} {value} ; LMPOP 1 {key} LEFT", Like(":11 *2 ${key} *1 ${value}")),
    row("rpush-blmpop", &LISTS, "RPUSH {key} {value} ; BLMPOP 1 1 {key} LEFT", Like(":11 *2 ${key} *1 ${value}")).flat(),
    row("lpush-ltrim", &LISTS, "LPUSH {key} {value} ; LTRIM {key} 0 {last}", Like(":11 +OK")),
    row("linsert-lrem", &LISTS, "LINSERT {key} AFTER {value} new:{u} ; LREM {key} 1 new:{u}", Like(":11 :1")),
    row("lmove", &LISTS, "LMOVE {key} {key} LEFT RIGHT", Exactly("${value}")),
    row("blmove", &LISTS, "BLMOVE {key} {key} LEFT RIGHT 1", Exactly("${value}")).flat(),
    row("rpoplpush", &LISTS, "RPOPLPUSH {key} {key}", Exactly("${value}")).flat(),
    row("brpoplpush", &LISTS, "BRPOPLPUSH {key} {key} 1", Exactly("${value}")).flat(),
    row("llen", &LISTS, "LLEN {key}", INTEGER).flat(),
    row("lindex", &LISTS, "LINDEX {key} {i}", Exactly("${value}")),
    row("lset", &LISTS, "LSET {key} {i} {value}", OK),
    row("lrange", &LISTS, "LRANGE {key} 0 9", Exactly("*10 10x( ${value} )")).page(),
    row("lrange-all", &LISTS, "LRANGE {key} 0 -1", Like("*{size} {size}x( ${value} )")).whole(),
    row("lpos", &LISTS, "LPOS {key} {value} RANK {size}", Exactly(":{last}")).whole(),
];

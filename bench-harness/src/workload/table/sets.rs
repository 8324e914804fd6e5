//! Sets, and SORT.

use super::pairs;
use super::{CLEAR, INTEGER, collections, row};
use crate::workload::Pass::{EachKey, EachMember};
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Exchange, Workload};

pub const SADD: Exchange = Exchange("SADD {key} member:00000{m}", Exactly(":1"));

const SETS: DataSet = collections("set:", &[CLEAR, EachMember(SADD)]);
/// Sets whose members change.
const POOLS: DataSet = collections("pool:", &[CLEAR, EachMember(SADD)]);
const PAIRS: DataSet = pairs(
    "sets:",
    &[
        EachKey(Exchange("UNLINK {key} {twin}", INTEGER)),
        EachMember(Exchange(
            "SADD {key} both:{m} left:{m} ; SADD {twin} both:{m} rite:{m}",
            Exactly(":2 :2"),
        )),
    ],
);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("sismember", &SETS, "SISMEMBER {key} member:00000{m}", Exactly(":1")),
    row("smismember", &SETS, "SMISMEMBER {key} 3x( member:00000{m} )", Exactly("*3 :1 :1 :1")),
    row("scard", &SETS, "SCARD {key}", Exactly(":{size}")).flat(),
    row("sadd-srem", &SETS, "SADD {key} extra:000000{u} ; SREM {key} extra:000000{u}", Exactly(":1 :1")),
    row("srandmember", &SETS, "SRANDMEMBER {key}", Like("$member:00000{m}")),
    row("sscan", &SETS, "SSCAN {key} {i}", Like("*2 $0 *10 10x( $member:00000{m} )")),
    row("smembers", &SETS, "SMEMBERS {key}", Like("*{size} {size}x( $member:00000{m} )")).whole(),
    row("sort", &SETS, "SORT {key} ALPHA STORE {dest}", Exactly(":{size}")).whole(),
    row("sort_ro", &SETS, "SORT_RO {key} ALPHA", Like("*{size} {size}x( $member:00000{m} )")).whole(),
    row("sadd-spop", &POOLS, "SADD {key} {u}:{r} ; SPOP {key}", Like(":1 $member:00000{m}")),

    row("sadd-smove-srem", &PAIRS,
        "SADD {key} new:{u} ; SMOVE {key} {twin} new:{u} ; SMOVE {twin} {key} new:{u} ; SREM {key} new:{u}",
        Exactly(":1 :1 :1 :1")),
    row("sinter", &PAIRS, "SINTER {key} {twin}", Like("*{size} {size}x( $both:{m} )")).whole(),
    row("sunion", &PAIRS, "SUNION {key} {twin}", Like("*{size*3} {size*3}x( $both:{m} )")).whole(),
    row("sdiff", &PAIRS, "SDIFF {key} {twin}", Like("*{size} {size}x( $left:{m} )")).whole(),
    row("sintercard", &PAIRS, "SINTERCARD 2 {key} {twin}", Exactly(":{size}")).whole(),
    row("sinterstore", &PAIRS, "SINTERSTORE {dest} {key} {twin}", Exactly(":{size}")).whole(),
    row("sunionstore", &PAIRS, "SUNIONSTORE {dest} {key} {twin}", Exactly(":{size*3}")).whole(),
    row("sdiffstore", &PAIRS, "SDIFFSTORE {dest} {key} {twin}", Exactly(":{size}")).whole(),
];

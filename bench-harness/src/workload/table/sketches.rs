//! HyperLogLogs and Bloom filters.

use super::{CLEAR, INTEGER, OK, collections, row};
use crate::workload::Pass::{EachKey, EachMember};
use crate::workload::Reply::{Exactly, Like, OfKind};
use crate::workload::{DataSet, Exchange, Workload};

const HYPERLOGLOGS: DataSet =
    collections("hll:", &[CLEAR, EachMember(Exchange("PFADD {key} visitor:{m}", INTEGER))]);
const FILTERS: DataSet = collections(
    "bloom:",
    &[
        CLEAR,
        EachKey(Exchange("BF.RESERVE {key} 0.01 {size}", OK)),
        EachMember(Exchange("BF.ADD {key} item:{m}", INTEGER)),
    ],
);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("pfadd", &HYPERLOGLOGS, "PFADD {key} visitor:{m}", Exactly(":0")),
    row("pfadd-del", &HYPERLOGLOGS, "PFADD {tmp} 5x( a:{r} ) ; PFADD {tmp} 5x( b:{r} ) ; DEL {tmp}", Like(":1 :1 :1")).flat(),
    row("pfcount", &HYPERLOGLOGS, "PFCOUNT {key}", Like(":{size}")),
    row("pfcount-union", &HYPERLOGLOGS, "PFCOUNT 2x( {key} )", Like(":{size}")).slow(),
    row("pfmerge-del", &HYPERLOGLOGS, "PFMERGE {tmp} 2x( {key} ) ; DEL {tmp}", Exactly("+OK :1")).slow(),

    row("bf-add", &FILTERS, "BF.ADD {key} item:{m}", Exactly(":0")).resp3(Exactly("#f")),
    row("bf-exists", &FILTERS, "BF.EXISTS {key} item:{m}", Exactly(":1")).resp3(Exactly("#t")),
    row("bf-exists-absent", &FILTERS, "BF.EXISTS {key} other:{r}", INTEGER),
    row("bf-mexists", &FILTERS, "BF.MEXISTS {key} 3x( item:{m} )", Exactly("*3 :1 :1 :1")).resp3(Exactly("*3 #t #t #t")),
    row("bf-card", &FILTERS, "BF.CARD {key}", INTEGER).flat(),
    row("bf-info", &FILTERS, "BF.INFO {key}", OfKind("*2 +Capacity :{size}")).flat(),
    row("bf-scandump", &FILTERS, "BF.SCANDUMP {key} 1", Like("*2 :{size} ${bits}")).flat(),
    row("bf-reserve-madd-del", &FILTERS,
        "BF.RESERVE {tmp} 0.01 100 ; BF.MADD {tmp} 5x( item:{r} ) ; DEL {tmp}", Like("+OK *5 5x( :1 ) :1")).flat(),
    row("bf-insert-del", &FILTERS, "BF.INSERT {tmp} ITEMS 5x( item:{r} ) ; DEL {tmp}", Like("*5 5x( :1 ) :1")).flat(),
];

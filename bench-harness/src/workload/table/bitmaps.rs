//! Bitmaps, which are also the long strings.

use super::{INTEGER, OK, collections, row};
use crate::workload::Pass::EachKey;
use crate::workload::Reply::Like;
use crate::workload::{DataSet, Exchange, Size, Workload};

const BITMAPS: DataSet = DataSet {
    small: Size::new(100_000, 1000),
    ..collections("bits:", &[EachKey(Exchange("SET {key} {bits}", OK))])
};

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("getbit", &BITMAPS, "GETBIT {key} {i}", INTEGER),
    row("setbit", &BITMAPS, "SETBIT {key} {i} 0 ; SETBIT {key} {i} 1", Like(":1 :0")),
    row("bitcount", &BITMAPS, "BITCOUNT {key}", Like(":{size}")),
    row("bitpos", &BITMAPS, "BITPOS {key} 1 {i} -1 BIT", INTEGER),
    row("bitfield", &BITMAPS, "BITFIELD {key} INCRBY u8 {i} 1", Like("*1 :100")),
    row("bitfield_ro", &BITMAPS, "BITFIELD_RO {key} GET u8 {i}", Like("*1 :100")),
    row("bitop", &BITMAPS, "BITOP XOR {dest} 2x( {key} )", INTEGER).slow(),
];

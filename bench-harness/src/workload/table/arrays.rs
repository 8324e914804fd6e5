//! Arrays.

use super::{CLEAR, INTEGER, collections, row};
use crate::workload::Pass::EachMember;
use crate::workload::Reply::{Exactly, Like, OfKind};
use crate::workload::{DataSet, Exchange, Workload};

const ARRAYS: DataSet =
    collections("array:", &[CLEAR, EachMember(Exchange("ARINSERT {key} {m}{pad}", INTEGER))]);
/// Arrays of numbers, which are written at the cursor.
const READINGS: DataSet =
    collections("ring:", &[CLEAR, EachMember(Exchange("ARRING {key} {size} 1{m}", INTEGER))]);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("arget", &ARRAYS, "ARGET {key} {i}", Exactly("${m}{pad}")),
    row("arset", &ARRAYS, "ARSET {key} {i} {m}{pad}", Exactly(":0")),
    row("armget", &ARRAYS, "ARMGET {key} 3x( {i} )", Exactly("*3 3x( ${m}{pad} )")),
    row("armset", &ARRAYS, "ARMSET {key} 3x( {i} {m}{pad} )", Exactly(":0")),
    row("argetrange", &ARRAYS, "ARGETRANGE {key} 0 9", Like("*10 10x( ${m}{pad} )")).page(),
    row("arscan", &ARRAYS, "ARSCAN {key} {i} {last} LIMIT 1", Exactly("*1 *2 :{i} ${m}{pad}")),
    row("argrep", &ARRAYS, "ARGREP {key} 0 {last} MATCH {m}{pad}", Exactly("*1 :{i}")).whole(),
    row("arlastitems", &ARRAYS, "ARLASTITEMS {key} 10", Like("*10 10x( ${m}{pad} )")).page(),
    row("arcount", &ARRAYS, "ARCOUNT {key}", Exactly(":{size}")).flat(),
    row("arlen", &ARRAYS, "ARLEN {key}", Exactly(":{size}")).flat(),
    row("arnext", &ARRAYS, "ARNEXT {key}", Exactly(":{size}")).flat(),
    row("arinfo", &ARRAYS, "ARINFO {key}", OfKind("*2 $count :{size}")).flat(),
    row("ardel-arset", &ARRAYS, "ARDEL {key} {i} ; ARSET {key} {i} {m}{pad}", Like(":1 :1")),
    row("ardelrange-arset", &ARRAYS, "ARDELRANGE {key} {i} {i} ; ARSET {key} {i} {m}{pad}", Like(":1 :1")),

    row("arop", &READINGS, "AROP {key} 0 {last} SUM", Like("$1{m}")).whole(),
    row("arring", &READINGS, "ARRING {key} {size} 1{r}", INTEGER),
    row("arseek-arinsert", &READINGS, "ARSEEK {key} {i} ; ARINSERT {key} 1{r}", Like(":1 :{i}")).flat(),
];

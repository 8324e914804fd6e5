//! Sorted sets.

use super::pairs;
use super::{CLEAR, INTEGER, collections, row};
use crate::workload::Pass::{EachKey, EachMember};
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Exchange, Workload};

pub const ZADD: Exchange = Exchange("ZADD {key} 1{m} member:0000{m}", Exactly(":1"));

const RANKED: DataSet = collections("zset:", &[CLEAR, EachMember(ZADD)]);
/// Ranges by name are defined only over equal scores.
const WORDS: DataSet = collections(
    "words:",
    &[CLEAR, EachMember(Exchange("ZADD {key} 0 member:0000{m}", Exactly(":1")))],
);
/// Sorted sets whose scores change.
const BOARDS: DataSet = collections("board:", &[CLEAR, EachMember(ZADD)]);
const PAIRS: DataSet = pairs(
    "zsets:",
    &[
        EachKey(Exchange("UNLINK {key} {twin}", INTEGER)),
        EachMember(Exchange(
            "ZADD {key} 1{r} both:{m} 1{r} left:{m} ; ZADD {twin} 1{r} both:{m} 1{r} rite:{m}",
            Exactly(":2 :2"),
        )),
    ],
);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("zscore", &RANKED, "ZSCORE {key} member:0000{m}", Exactly("$1{m}")).resp3(Like(",1{m}")),
    row("zmscore", &RANKED, "ZMSCORE {key} 3x( member:0000{m} )", Exactly("*3 3x( $1{m} )")).resp3(Like("*3 3x( ,1{m} )")),
    row("zrank", &RANKED, "ZRANK {key} member:0000{m}", Exactly(":{i}")),
    row("zrevrank", &RANKED, "ZREVRANK {key} member:0000{m}", INTEGER),
    row("zcard", &RANKED, "ZCARD {key}", Exactly(":{size}")).flat(),
    row("zcount", &RANKED, "ZCOUNT {key} -inf (1{m}", Exactly(":{i}")),
    row("zrandmember", &RANKED, "ZRANDMEMBER {key}", Like("$member:0000{m}")),
    row("zscan", &RANKED, "ZSCAN {key} {i}", Like("*2 $0 *20 10x( $member:0000{m} $1{m} )")),
    row("zrange", &RANKED, "ZRANGE {key} 0 9 WITHSCORES", Like("*20 10x( $member:0000{m} $1{m} )"))
        .page().resp3(Like("*10 10x( *2 $member:0000{m} ,1{m} )")),
    row("zrevrange", &RANKED, "ZREVRANGE {key} 0 -1", Like("*{size} {size}x( $member:0000{m} )")).whole(),
    row("zrange-byscore", &RANKED, "ZRANGE {key} 1{m} +inf BYSCORE LIMIT 0 1", Exactly("*1 $member:0000{m}")),
    row("zrangebyscore", &RANKED, "ZRANGEBYSCORE {key} 1{m} +inf LIMIT 0 1", Exactly("*1 $member:0000{m}")).flat(),
    row("zrevrangebyscore", &RANKED, "ZREVRANGEBYSCORE {key} 1{m} -inf LIMIT 0 1", Exactly("*1 $member:0000{m}")),
    row("zrangestore", &RANKED, "ZRANGESTORE {dest} {key} 0 -1", Exactly(":{size}")).whole(),
    row("zadd-zrem", &RANKED, "ZADD {key} 1{m} extra:00000{u} ; ZREM {key} extra:00000{u}", Exactly(":1 :1")),
    row("zadd-zremrangebyscore", &RANKED, "ZADD {key} 2{u} top:{u} ; ZREMRANGEBYSCORE {key} 2{u} 2{u}", Exactly(":1 :1")),
    row("zadd-zremrangebyrank", &RANKED, "ZADD {key} 2{u} top:{u} ; ZREMRANGEBYRANK {key} -1 -1", Like(":1 :1")),

    row("zlexcount", &WORDS, "ZLEXCOUNT {key} - (member:0000{m}", Exactly(":{i}")),
    row("zrangebylex", &WORDS, "ZRANGEBYLEX {key} [member:0000{m} + LIMIT 0 1", Exactly("*1 $member:0000{m}")),
    row("zrevrangebylex", &WORDS, "ZREVRANGEBYLEX {key} [member:0000{m} - LIMIT 0 1", Exactly("*1 $member:0000{m}")),
    row("zadd-zremrangebylex", &WORDS, "ZADD {key} 0 top:{u} ; ZREMRANGEBYLEX {key} [top:{u} [top:{u}", Exactly(":1 :1")),

    row("zadd", &BOARDS, "ZADD {key} 1{r} member:0000{m}", INTEGER),
    row("zincrby", &BOARDS, "ZINCRBY {key} 5 member:0000{m}", Like("$1{m}")),
    row("zadd-zpopmin", &BOARDS, "ZADD {key} 0.{r} job:{r} ; ZPOPMIN {key}", Like(":1 *2 $job:{m} $0.{m}")),
    row("zadd-zpopmax", &BOARDS, "ZADD {key} 9{r} job:{r} ; ZPOPMAX {key}", Like(":1 *2 $job:{m} $9{m}")),
    row("zadd-bzpopmin", &BOARDS, "ZADD {key} 0.{r} job:{r} ; BZPOPMIN {key} 1", Like(":1 *3 ${key} $job:{m} $0.{m}")).flat(),
    row("zadd-bzpopmax", &BOARDS, "ZADD {key} 9{r} job:{r} ; BZPOPMAX {key} 1", Like(":1 *3 ${key} $job:{m} $9{m}")).flat(),
    row("zadd-zmpop", &BOARDS, "ZADD {key} 9{r} job:{r} ; ZMPOP 1 {key} MAX", Like(":1 *2 ${key} *1 *2 $job:{m} $9{m}")),
    row("zadd-bzmpop", &BOARDS, "ZADD {key} 9{r} job:{r} ; BZMPOP 1 1 {key} MAX", Like(":1 *2 ${key} *1 *2 $job:{m} $9{m}")).flat(),

    row("zinter", &PAIRS, "ZINTER 2 {key} {twin}", Like("*{size} {size}x( $both:{m} )")).whole(),
    row("zunion", &PAIRS, "ZUNION 2 {key} {twin}", Like("*{size*3} {size*3}x( $both:{m} )")).whole(),
    row("zdiff", &PAIRS, "ZDIFF 2 {key} {twin}", Like("*{size} {size}x( $left:{m} )")).whole(),
    row("zintercard", &PAIRS, "ZINTERCARD 2 {key} {twin}", Exactly(":{size}")).whole(),
    row("zinterstore", &PAIRS, "ZINTERSTORE {dest} 2 {key} {twin}", Exactly(":{size}")).whole(),
    row("zunionstore", &PAIRS, "ZUNIONSTORE {dest} 2 {key} {twin}", Exactly(":{size*3}")).whole(),
    row("zdiffstore", &PAIRS, "ZDIFFSTORE {dest} 2 {key} {twin}", Exactly(":{size}")).whole(),
];

//! Places.

use super::{CLEAR, collections, row};
use crate::workload::Pass::EachMember;
use crate::workload::Reply::{Exactly, Like};
use crate::workload::{DataSet, Exchange, Workload};

const PLACES: DataSet = collections(
    "geo:",
    &[CLEAR, EachMember(Exchange("GEOADD {key} 13.{r} 52.{r} place:{m}", Exactly(":1")))],
);

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    row("geoadd", &PLACES, "GEOADD {key} 13.{r} 52.{r} place:{m}", Exactly(":0")),
    row("geopos", &PLACES, "GEOPOS {key} place:{m}", Like("*1 *2 $13.000000000000000 $52.000000000000000")),
    row("geodist", &PLACES, "GEODIST {key} 2x( place:{m} )", Like("$50000.0000")),
    row("geosearch", &PLACES, "GEOSEARCH {key} FROMMEMBER place:{m} BYRADIUS 100 m ASC COUNT 1", Like("*1 $place:{m}")),
    row("geohash", &PLACES, "GEOHASH {key} place:{m}", Like("*1 $u33d0000000")).flat(),
    row("geosearchstore", &PLACES, "GEOSEARCHSTORE {dest} {key} FROMMEMBER place:{m} BYBOX 200 200 m ASC COUNT 1", Exactly(":1")),
    row("georadiusbymember", &PLACES, "GEORADIUSBYMEMBER {key} place:{m} 100 m ASC COUNT 1 STORE {dest}", Exactly(":1")).flat(),
    row("georadiusbymember_ro", &PLACES, "GEORADIUSBYMEMBER_RO {key} place:{m} 100 m ASC COUNT 1", Like("*1 $place:{m}")).flat(),
    row("georadius", &PLACES, "GEORADIUS {key} 13.{r} 52.{r} 200 km STORE {dest}", Exactly(":{size}")).whole(),
    row("georadius_ro", &PLACES, "GEORADIUS_RO {key} 13.{r} 52.{r} 200 km ASC", Like("*{size} {size}x( $place:{m} )")).whole(),
];

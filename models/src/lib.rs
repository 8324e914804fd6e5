//! The server's own files for waking threads and passing them work, run by loom through their
//! interleavings and the stale values that their memory orderings allow. What lies around them,
//! which is the kernel, `rtrb` and the connections, has a stand-in here.
#![cfg(test)]
#![allow(dead_code, reason = "the server uses the rest of its files")]

extern crate self as nix;
extern crate self as ring;
extern crate self as rtrb;

#[path = "../../ring/src/doorbell.rs"]
mod doorbell;
mod net;
mod queue;
mod scenarios;
mod surroundings;

use doorbell::Doorbell;
use queue::{Consumer, Producer, RingBuffer};
use surroundings::{Options, Socket, config, mail, process, sys};

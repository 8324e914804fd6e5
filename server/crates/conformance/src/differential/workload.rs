//! The families' random commands as load on one server, with nobody to compare replies with.

use std::io::{self, Read};

use anyhow::{Context, Result};
use testkit::{Launch, Server, encode};

use super::family::{Request, Step};
use super::generator::Generator;

/// They would wipe out what is to be compared, end a snapshot, or set one server apart.
const LEFT_OUT: [&[u8]; 3] = [b"FLUSHALL", b"FLUSHDB", b"CONFIG"];

pub struct Workload(Generator);

impl Workload {
    /// A server that lacks some of the commands just refuses those.
    pub fn new(server: &Launch) -> Result<Self> {
        Generator::about_data(server).map(Self)
    }

    /// `is_lax` is for Valkey and Redis 7, which take some wrong commands that would stop a replica.
    pub fn play(&self, seed: u64, server: &Server, is_lax: bool) -> Result<()> {
        let is_left_out = |request: &Request| {
            let words: Vec<_> = request.command.iter().map(|it| it.to_ascii_uppercase()).collect();
            LEFT_OUT.contains(&&words[0][..]) || (is_lax && may_be_wrong(&words))
        };
        let steps = self.0.episode(seed).into_iter().filter(|step| !step.iter().any(is_left_out));
        send(steps, server).with_context(|| format!("the episode of seed {seed}"))
    }
}

/// Replies are not parsed, since Redis answers a few commands twice and breaks some errors' lines.
/// Nor is this a pipeline: Valkey stalls in some.
fn send(steps: impl Iterator<Item = Step>, server: &Server) -> io::Result<()> {
    let (client, mut replies) = (server.try_connect()?, vec![0; 1 << 20]);
    for request in steps.flatten() {
        client.try_send_raw(encode(&request.command))?;
        client.socket().read(&mut replies).map(drop)?;
    }
    client.try_send_raw(encode(&["QUIT"]))?;
    io::copy(&mut client.socket(), &mut io::sink()).map(drop)
}

/// An id below a deleted one, an odd number to sort, two lifetimes, or too late a field's deadline.
fn may_be_wrong(words: &[Vec<u8>]) -> bool {
    let is_lifetime =
        |word: &&Vec<u8>| matches!(&word[..], b"EX" | b"PX" | b"EXAT" | b"PXAT" | b"KEEPTTL");
    let in_millis = words[0].starts_with(b"HP") || words.iter().any(|word| word.starts_with(b"PX"));
    let latest = if in_millis { 1 << 45 } else { 1 << 35 };
    let is_far =
        |word: &Vec<u8>| String::from_utf8_lossy(word).parse().is_ok_and(|time: i64| time > latest);
    let times_fields = words[0].starts_with(b"H") && words[0].windows(2).any(|pair| pair == b"EX");
    matches!(&words[0][..], b"XSETID" | b"SORT")
        || (times_fields
            && (words.iter().filter(is_lifetime).count() > 1 || words.iter().any(is_far)))
}

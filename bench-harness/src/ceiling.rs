//! A server that does no work, to show what the kernel and the generator allow.
//!
//! It serves one workload and does not even parse: all requests of a workload have one length, so
//! it counts bytes, and sends a fixed reply of the right size for each whole request.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use ring::{Chunk, Event, Ring, SocketId};
use socket2::{Domain, Socket, Type};

use crate::sockets::open_ring;
use crate::workload::template::Script;

/// Serves on loopback until the process is ended.
pub fn serve(port: u16, script: &Script, connections: usize) -> Result<()> {
    let listener = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    listener.set_reuse_address(true)?;
    // Accepted sockets inherit this.
    listener.set_tcp_nodelay(true)?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    listener.bind(&address.into()).with_context(|| format!("cannot listen on {address}"))?;
    listener.listen(i32::MAX)?;
    let address = listener.local_addr()?.as_socket().context("not an IP socket")?;

    let request_bytes = script.request.bytes().len();
    let replies = Replies::new(script.reply.bytes());
    let mut ring = open_ring(connections, request_bytes)?;
    ring.listen(listener);
    println!("listening on {address}");

    // For each socket, the bytes received of a request that is not whole yet.
    let mut partial = Vec::new();
    let (mut accepted, mut owed, mut ended) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        ring.turn(None, |event| match event {
            Event::Received(id, bytes) => {
                let total = partial[id.index()] + bytes.len();
                partial[id.index()] = total % request_bytes;
                owed.push((id, total / request_bytes));
            }
            Event::Accepted { socket, .. } => accepted.push(socket),
            Event::AcceptFailed(error) => eprintln!("cannot accept: {error}"),
            Event::EndOfInput(id) => ended.push(id),
            Event::Sent(..) | Event::Closed(_) | Event::Filled(..) => {}
        })?;
        owed.drain(..).for_each(|(id, count)| replies.send(&mut ring, id, count));
        ended.drain(..).for_each(|id| ring.close(id));
        for socket in accepted.drain(..) {
            let index = ring.adopt(socket).index();
            partial.resize(partial.len().max(index + 1), 0);
            partial[index] = 0;
        }
    }
}

/// As many copies of the reply as fit a few pages, or one.
struct Replies {
    copies: Chunk,
    count: usize,
    reply_bytes: usize,
}

impl Replies {
    fn new(reply: &[u8]) -> Self {
        let count = ((8 << 10) / reply.len()).max(1);
        Self { copies: Chunk::new(reply.repeat(count)), count, reply_bytes: reply.len() }
    }

    fn send(&self, ring: &mut Ring, id: SocketId, count: usize) {
        for _ in 0..count / self.count {
            ring.send_chunk(id, self.copies.clone());
        }
        ring.send(id, &self.copies[..count % self.count * self.reply_bytes]);
    }
}

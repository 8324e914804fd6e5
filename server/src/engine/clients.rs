//! Each client's state on the main thread.

use std::ops::{Index, IndexMut, Range};

use resp::Protocol;
use slab::Slab;

use crate::mail::{ClientKey, Peer, Profile, Work};

/// The rest of a run, copied out of its batch because its client has to wait.
#[derive(Default)]
pub(super) struct Backlog {
    pub work: Work,
    pub next: usize,
}

impl Backlog {
    pub fn copy(work: &Work, range: Range<usize>) -> Box<Self> {
        let mut backlog = Box::<Self>::default();
        range.for_each(|index| backlog.work.push(work.requests.get(index), work.calls[index]));
        backlog
    }
}

/// What a client has said about itself.
#[derive(Default)]
pub struct Labels {
    pub name: Vec<u8>,
    pub library: Vec<u8>,
    pub library_version: Vec<u8>,
}

pub struct Client {
    pub id: u64,
    pub database: u32,
    pub protocol: Protocol,
    pub authenticated: bool,
    /// Set to close the connection after the current reply. Nothing more of it is executed.
    pub closing: bool,
    pub peer: Peer,
    pub labels: Labels,
    /// The number of its I/O loop.
    pub(super) io_loop: usize,
    pub(super) input_ended: bool,
    pub(super) backlog: Option<Box<Backlog>>,
}

impl Client {
    #[inline]
    pub(super) fn profile(&self) -> Profile {
        Profile { authenticated: self.authenticated, database: self.database }
    }
}

pub struct Clients {
    slab: Slab<Client>,
    /// Clients on each I/O loop.
    loads: Vec<usize>,
    last_id: u64,
}

impl Clients {
    pub(super) fn new(io_loops: usize) -> Self {
        Self { slab: Slab::new(), loads: vec![0; io_loops], last_id: 0 }
    }

    pub fn count(&self) -> usize {
        self.slab.len()
    }

    pub fn per_io_loop(&self) -> &[usize] {
        &self.loads
    }

    /// The client goes to the I/O loop that has the fewest.
    pub(super) fn add(&mut self, peer: Peer, authenticated: bool) -> ClientKey {
        let io_loop = (0..self.loads.len()).min_by_key(|&at| self.loads[at]).expect("a loop");
        self.loads[io_loop] += 1;
        self.last_id += 1;
        ClientKey(self.slab.insert(Client {
            id: self.last_id,
            database: 0,
            protocol: Protocol::default(),
            authenticated,
            closing: false,
            peer,
            labels: Labels::default(),
            io_loop,
            input_ended: false,
            backlog: None,
        }) as u32)
    }

    pub(super) fn remove(&mut self, key: ClientKey) {
        self.loads[self.slab.remove(key.index()).io_loop] -= 1;
    }
}

impl Index<ClientKey> for Clients {
    type Output = Client;

    #[inline]
    fn index(&self, key: ClientKey) -> &Client {
        &self.slab[key.index()]
    }
}

impl IndexMut<ClientKey> for Clients {
    #[inline]
    fn index_mut(&mut self, key: ClientKey) -> &mut Client {
        &mut self.slab[key.index()]
    }
}

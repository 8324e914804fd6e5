//! Keeps a request that names one value again and again from having it copied each time.

use ahash::HashMap;
use resp::{Chunk, Reply};

/// Values are copied until a reply has this many bytes, and small ones always.
const COPIED_REPLY: usize = 8 << 20;
const COPIED_VALUE: usize = 128;

/// For one read, during which stored bytes neither move nor change: their address names them.
pub struct Repeats {
    copies_until: usize,
    shared: Option<HashMap<(*const u8, usize), Chunk>>,
}

impl Repeats {
    #[inline]
    pub fn new(reply: &Reply) -> Self {
        Self { copies_until: reply.bytes().len() + COPIED_REPLY, shared: None }
    }

    #[inline]
    pub fn bulk(&mut self, reply: &mut Reply, stored: &[u8]) {
        if stored.len() <= COPIED_VALUE || reply.bytes().len() < self.copies_until {
            return reply.bulk(stored);
        }
        let shared = self.shared.get_or_insert_default().entry((stored.as_ptr(), stored.len()));
        reply.bulk_header(stored.len());
        reply.chunk(shared.or_insert_with(|| stored.to_vec().into()).clone());
        reply.bulk_end();
    }
}

//! Bytes that a connection sent while it had to wait for its turn.

use std::collections::VecDeque;

/// Small arrivals are gathered in pieces of this size, so a deep queue never has to be moved.
const PIECE_SIZE: usize = 16 * 1024;

#[derive(Default)]
pub struct HeldInput {
    pieces: VecDeque<Vec<u8>>,
    /// Bytes of the first piece that are already parsed.
    used: usize,
    len: usize,
}

impl HeldInput {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        match self.pieces.back_mut() {
            Some(last) if last.len() + bytes.len() <= PIECE_SIZE => last.extend_from_slice(bytes),
            _ => self.pieces.push_back(bytes.to_vec()),
        }
    }

    pub fn front(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |piece| &piece[self.used..])
    }

    pub fn consume(&mut self, len: usize) {
        self.len -= len;
        self.used += len;
        if self.is_empty() {
            *self = Self::default();
        } else if self.front().is_empty() {
            self.pieces.pop_front();
            self.used = 0;
        }
    }
}

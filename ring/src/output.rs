//! A socket's queue of bytes to send.

use std::collections::VecDeque;
use std::io::IoSlice;

use crate::Chunk;

/// Copied bytes are gathered in pieces of about this size, so memory returns as they are sent.
const PIECE_SIZE: usize = 64 * 1024;
/// The most pieces given to one send.
const PIECES_PER_SEND: usize = 64;
const SPARE_BUFFERS: usize = 256;
const SPARE_BUFFER_SIZE: usize = 16 * 1024;

/// Sent buffers, shared by a ring's sockets so that an idle socket holds none.
#[derive(Default)]
pub struct Spares(Vec<Vec<u8>>);

enum Piece {
    Copied(Vec<u8>),
    Shared(Chunk),
}

impl Piece {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Copied(bytes) => bytes,
            Self::Shared(chunk) => chunk,
        }
    }
}

#[derive(Default)]
pub struct Output {
    pieces: VecDeque<Piece>,
    /// Bytes of the first piece that are already sent.
    sent: usize,
    /// Leading pieces that the kernel may be reading. Their bytes neither move nor change.
    lent: usize,
    len: usize,
}

impl Output {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8], spares: &mut Spares) {
        if bytes.is_empty() {
            return;
        }
        self.len += bytes.len();
        if self.pieces.len() > self.lent
            && let Some(Piece::Copied(last)) = self.pieces.back_mut()
            && last.len() + bytes.len() <= PIECE_SIZE
        {
            return last.extend_from_slice(bytes);
        }
        let mut buffer = spares.0.pop().unwrap_or_default();
        buffer.extend_from_slice(bytes);
        self.pieces.push_back(Piece::Copied(buffer));
    }

    /// A large piece gets a buffer of its own, so that no earlier bytes are moved to make room.
    #[inline]
    pub fn push_with<T>(
        &mut self,
        size: usize,
        spares: &mut Spares,
        write: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        let may_grow = self.pieces.len() > self.lent;
        let has_room = |last: &mut Piece| {
            may_grow && matches!(last, Piece::Copied(last) if last.len() + size < SPARE_BUFFER_SIZE)
        };
        let mut buffer = match self.pieces.pop_back_if(has_room) {
            Some(Piece::Copied(last)) => last,
            _ if size < SPARE_BUFFER_SIZE => spares.0.pop().unwrap_or_default(),
            _ => Vec::new(),
        };
        let (before, result) = (buffer.len(), write(&mut buffer));
        self.len += buffer.len() - before;
        if !buffer.is_empty() {
            self.pieces.push_back(Piece::Copied(buffer));
        }
        result
    }

    pub fn push_chunk(&mut self, chunk: Chunk) {
        if !chunk.is_empty() {
            self.len += chunk.len();
            self.pieces.push_back(Piece::Shared(chunk));
        }
    }

    /// The next bytes to send. They stay in place until [`Output::settle`].
    pub fn lend(&mut self) -> impl ExactSizeIterator<Item = IoSlice<'_>> {
        self.lent = self.pieces.len().min(PIECES_PER_SEND);
        let mut skip = self.sent;
        (self.pieces.iter().take(self.lent))
            .map(move |piece| IoSlice::new(&piece.bytes()[std::mem::take(&mut skip)..]))
    }

    /// Ends the loan, of which the kernel took `taken` bytes.
    pub fn settle(&mut self, taken: usize, spares: &mut Spares) {
        self.lent = 0;
        self.len -= taken;
        self.sent += taken;
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.bytes().len() <= self.sent) {
            self.sent -= piece.bytes().len();
            if let Piece::Copied(mut buffer) = piece
                && buffer.capacity() <= SPARE_BUFFER_SIZE
                && spares.0.len() < SPARE_BUFFERS
            {
                buffer.clear();
                spares.0.push(buffer);
            }
        }
        if self.pieces.is_empty() {
            self.pieces.shrink_to(8);
        }
    }
}

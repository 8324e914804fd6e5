//! A connection's replies on their way to the ring, kept in order behind any that is streamed.

use std::collections::VecDeque;

use resp::{Attachment, Mark, Part, Progress, Reply};
use ring::{Ring, SocketId};

use super::Traffic;
use crate::lazy_free::LazyFree;
use crate::mail::{HIGH_WATER_MARK, RETAINED_BYTES};

/// A stream encodes more only while less than this waits in the ring.
const STREAM_WINDOW: usize = 256 * 1024;

/// Where one socket's bytes go.
pub struct Wire<'a> {
    pub ring: &'a mut Ring,
    pub socket: SocketId,
    pub traffic: &'a Traffic,
}

impl Wire<'_> {
    pub fn unsent(&self) -> usize {
        self.ring.unsent(self.socket)
    }

    /// Gives back a stream, which cannot be sent as it is.
    #[inline]
    fn send(&mut self, part: Part<'_>) -> Option<Attachment> {
        match part {
            Part::Bytes([]) => {}
            Part::Bytes(bytes) => {
                self.traffic.bytes_out.add(bytes.len());
                self.ring.send(self.socket, bytes);
            }
            Part::Attachment(Attachment::Chunk(chunk)) => {
                self.traffic.bytes_out.add(chunk.len());
                self.ring.send_chunk(self.socket, chunk);
            }
            Part::Attachment(stream) => return Some(stream),
        }
        None
    }
}

#[derive(Default)]
pub struct Output {
    /// Empty, or a stream and what follows it.
    queue: VecDeque<Attachment>,
}

impl Output {
    #[inline]
    pub fn push(&mut self, part: Part<'_>, wire: &mut Wire<'_>) {
        match part {
            part if self.queue.is_empty() => self.queue.extend(wire.send(part)),
            Part::Bytes([]) => {}
            Part::Bytes(bytes) => self.queue.push_back(Attachment::Chunk(bytes.to_vec().into())),
            Part::Attachment(attachment) => self.queue.push_back(attachment),
        }
    }

    #[inline]
    pub fn is_backed_up(&self, wire: &Wire<'_>) -> bool {
        !self.queue.is_empty() || wire.unsent() >= HIGH_WATER_MARK
    }

    pub fn is_sent(&self, wire: &Wire<'_>) -> bool {
        self.queue.is_empty() && wire.unsent() == 0
    }

    #[inline]
    pub fn can_stream(&self, wire: &Wire<'_>) -> bool {
        !self.queue.is_empty() && wire.unsent() < STREAM_WINDOW
    }

    /// Encodes one slice of the first stream.
    pub fn stream(&mut self, wire: &mut Wire<'_>, slice: &mut Reply, lazy_free: &LazyFree) {
        let Some(Attachment::Stream(mut stream, protocol)) = self.queue.pop_front() else { return };
        slice.set_protocol(protocol);
        let progress = stream.fill(slice);
        let mut rest = std::mem::take(&mut self.queue);
        slice.take(Mark::default()..slice.mark(), |part| self.push(part, wire));
        slice.clear(RETAINED_BYTES);
        match progress {
            Progress::More => rest.push_front(Attachment::Stream(stream, protocol)),
            // It may hold the last reference to a large value.
            Progress::Done => lazy_free.discard(stream),
        }
        while let Some(nested) = self.queue.pop_back() {
            rest.push_front(nested);
        }
        while let Some(chunk) = rest.pop_front_if(|next| matches!(next, Attachment::Chunk(_))) {
            wire.send(Part::Attachment(chunk));
        }
        if !rest.is_empty() {
            self.queue = rest;
        }
    }

    pub fn discard(self, lazy_free: &LazyFree) {
        if !self.queue.is_empty() {
            lazy_free.discard(Box::new(self.queue));
        }
    }
}

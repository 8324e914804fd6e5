//! A connection's replies on their way to the ring, kept in order behind any that is streamed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use resp::{Attachment, Mark, Part, Progress, Reply, Stream};
use ring::{Ring, SocketId};

use super::Traffic;
use super::secure::Secure;
use crate::config::OutputLimit;
use crate::lazy_free::LazyFree;
use crate::mail::{Gauges, HIGH_WATER_MARK, RETAINED_BYTES};

/// A stream encodes more only while less than this waits in the ring.
const STREAM_WINDOW: usize = 256 * 1024;

/// Where one socket's bytes go.
pub struct Wire<'a> {
    pub ring: &'a mut Ring,
    pub socket: SocketId,
    pub traffic: &'a Traffic,
    /// The start of a TLS record. Its loop's connections share it, and each leaves it empty.
    pub unsealed: &'a mut Vec<u8>,
}

impl Wire<'_> {
    pub fn unsent(&self) -> usize {
        self.ring.unsent(self.socket)
    }

    #[inline]
    fn count(&self, len: usize, gauges: &Gauges) {
        self.traffic.bytes_out.add(len);
        gauges.bytes_out.add(len);
    }

    /// Gives back a stream, which cannot be sent as it is.
    #[inline]
    fn send(&mut self, part: Part<'_>, gauges: &Gauges) -> Option<Attachment> {
        match part {
            Part::Bytes([]) => {}
            Part::Bytes(bytes) => {
                self.count(bytes.len(), gauges);
                self.ring.send(self.socket, bytes);
            }
            Part::Attachment(Attachment::Chunk(chunk)) => {
                self.count(chunk.len(), gauges);
                self.ring.send_chunk(self.socket, chunk);
            }
            Part::Attachment(stream) => return Some(stream),
        }
        None
    }

    /// Encrypting copies a chunk, so that too is given back while `window` bytes are unsent.
    fn seal(
        &mut self,
        part: Part<'_>,
        tls: &mut Secure,
        window: usize,
        gauges: &Gauges,
    ) -> Option<Attachment> {
        let bytes = match part {
            Part::Bytes(bytes) => bytes,
            Part::Attachment(Attachment::Chunk(ref chunk)) if self.unsent() < window => chunk,
            Part::Attachment(waiting) => return Some(waiting),
        };
        self.count(bytes.len(), gauges);
        tls.write(bytes, self);
        None
    }
}

pub struct Output {
    /// Empty, or what follows and includes a stream, or a chunk that is yet to be encrypted.
    queue: VecDeque<Attachment>,
    queued_weight: usize,
    over_soft_limit_since: Option<Instant>,
    pub gauges: Arc<Gauges>,
    pub tls: Option<Box<Secure>>,
}

impl Output {
    pub fn new(gauges: Arc<Gauges>, tls: Option<Box<Secure>>) -> Self {
        Self { queue: VecDeque::new(), queued_weight: 0, over_soft_limit_since: None, gauges, tls }
    }

    /// Takes a range of `reply`. What the engine paces itself is not held back here.
    #[inline]
    pub fn write(
        &mut self,
        reply: &mut Reply,
        range: Range<Mark>,
        is_paced: bool,
        wire: &mut Wire<'_>,
    ) {
        if self.tls.is_some() {
            return self.write_records(reply, range, is_paced, wire);
        }
        reply.take(range, |part| self.push(part, |part, gauges| wire.send(part, gauges)));
    }

    #[inline(never)]
    fn write_records(
        &mut self,
        reply: &mut Reply,
        range: Range<Mark>,
        is_paced: bool,
        wire: &mut Wire<'_>,
    ) {
        let mut tls = self.tls.take().expect("it has TLS");
        let window = if is_paced { usize::MAX } else { STREAM_WINDOW };
        reply.take(range, |part| {
            self.push(part, |part, gauges| wire.seal(part, &mut tls, window, gauges))
        });
        self.tls.insert(tls).flush(wire);
    }

    #[inline]
    fn push(&mut self, part: Part<'_>, send: impl FnOnce(Part<'_>, &Gauges) -> Option<Attachment>) {
        let waiting = match part {
            part if self.queue.is_empty() => send(part, &self.gauges),
            Part::Bytes([]) => None,
            Part::Bytes(bytes) => Some(Attachment::Chunk(bytes.to_vec().into())),
            Part::Attachment(attachment) => Some(attachment),
        };
        if let Some(attachment) = waiting {
            self.queued_weight += attachment.weight();
            self.queue.push_back(attachment);
        }
    }

    /// Publishes and returns the size of the output, given the part that is in the ring.
    #[inline]
    pub fn measure(&self, unsent: usize) -> usize {
        self.gauges.output.set(unsent + self.queued_weight);
        self.gauges.output_pieces.set(usize::from(unsent > 0) + self.queue.len());
        unsent + self.queued_weight
    }

    #[inline]
    pub fn exceeds(&mut self, limit: OutputLimit, wire: &Wire<'_>) -> bool {
        self.is_past(limit, self.measure(wire.unsent()) as u64)
    }

    #[inline]
    fn is_past(&mut self, limit: OutputLimit, size: u64) -> bool {
        let reaches = |limit| limit != 0 && size >= limit;
        if !reaches(limit.soft_bytes) {
            self.over_soft_limit_since = None;
        } else if self.over_soft_limit_since.get_or_insert_with(Instant::now).elapsed().as_secs()
            >= limit.soft_seconds.max(1)
        {
            return true;
        }
        reaches(limit.hard_bytes)
    }

    pub fn is_over_soft_limit(&self) -> bool {
        self.over_soft_limit_since.is_some()
    }

    #[inline]
    pub fn is_backed_up(&self, wire: &Wire<'_>) -> bool {
        !self.queue.is_empty() || wire.unsent() >= HIGH_WATER_MARK
    }

    /// The bytes of a TLS handshake that wait for their turn.
    pub fn handshake_input(&self) -> usize {
        self.tls.as_ref().and_then(|tls| tls.handshake.as_ref()).map_or(0, |it| it.input.len())
    }

    /// Ends the output, and returns whether it is all sent. Replies wait for a TLS handshake as
    /// long as input can still complete it.
    pub fn finish(&mut self, input_is_drained: bool, wire: &mut Wire<'_>) -> bool {
        match &mut self.tls {
            _ if !self.queue.is_empty() => return false,
            Some(tls) if tls.session.withheld() > 0 && !input_is_drained => return false,
            Some(tls) => tls.end(wire),
            None => {}
        }
        wire.unsent() == 0
    }

    #[inline]
    pub fn can_stream(&self, wire: &Wire<'_>) -> bool {
        !self.queue.is_empty() && wire.unsent() < STREAM_WINDOW
    }

    /// Encodes one slice of a stream that is first in the queue, and sends the chunks that then are.
    pub fn stream(
        &mut self,
        wire: &mut Wire<'_>,
        slice: &mut Reply,
        finished: &mut Vec<Box<dyn Stream>>,
    ) {
        let mut rest = std::mem::take(&mut self.queue);
        let is_stream = |next: &mut Attachment| matches!(next, Attachment::Stream(..));
        if let Some(Attachment::Stream(mut stream, protocol, weight)) = rest.pop_front_if(is_stream)
        {
            slice.set_protocol(protocol);
            let progress = stream.fill(slice);
            let all = Mark::default()..slice.mark();
            self.write(slice, all, false, wire);
            slice.clear(RETAINED_BYTES);
            match progress {
                Progress::More => rest.push_front(Attachment::Stream(stream, protocol, weight)),
                Progress::Done => {
                    self.queued_weight -= weight;
                    finished.push(stream);
                }
            }
            while let Some(nested) = self.queue.pop_back() {
                rest.push_front(nested);
            }
        }
        while let Some(next) = rest.pop_front() {
            let (weight, part) = (next.weight(), Part::Attachment(next));
            let waiting = match &mut self.tls {
                Some(tls) => wire.seal(part, tls, STREAM_WINDOW, &self.gauges),
                None => wire.send(part, &self.gauges),
            };
            if let Some(waiting) = waiting {
                rest.push_front(waiting);
                self.queue = rest;
                break;
            }
            self.queued_weight -= weight;
        }
        self.tls.iter_mut().for_each(|tls| tls.flush(wire));
    }

    pub fn discard(self, lazy_free: &LazyFree) {
        if !self.queue.is_empty() {
            lazy_free.discard(Box::new(self.queue));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_soft_limit_ends_after_its_seconds_and_starts_afresh_below_its_size() {
        let limit = OutputLimit { hard_bytes: 0, soft_bytes: 100, soft_seconds: 60 };
        let mut output = Output::new(Arc::default(), None);
        output.over_soft_limit_since = Some(Instant::now() - Duration::from_secs(60));
        assert!(output.is_past(limit, 100));
        assert!(!output.is_past(limit, 99));
        assert!(!output.is_past(limit, 100));
    }
}

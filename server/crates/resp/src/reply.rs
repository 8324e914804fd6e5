//! Encodes replies in RESP2 or RESP3.
//!
//! Handlers name the RESP3 type; a RESP2 connection gets its older equivalent.

use std::collections::VecDeque;
use std::ops::Range;

use crate::{Arguments, Chunk, DoubleText};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

impl Protocol {
    pub fn version(self) -> usize {
        2 + self as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    Done,
}

/// The rest of a large reply, encoded later by the thread that sends it, as the socket drains.
/// It reads only what it owns, such as a frozen value.
pub trait Stream: Send {
    /// Appends the next part, about until [`Reply::slice_is_full`]. A stream with other work to
    /// do may append less, or nothing, to keep each call short.
    fn fill(&mut self, reply: &mut Reply) -> Progress;
}

impl<F: FnMut(&mut Reply) -> Progress + Send> Stream for F {
    fn fill(&mut self, reply: &mut Reply) -> Progress {
        self(reply)
    }
}

pub enum Attachment {
    Chunk(Chunk),
    /// With the protocol that was in force when its command ran, and its weight.
    Stream(Box<dyn Stream>, Protocol, usize),
}

impl Attachment {
    pub fn weight(&self) -> usize {
        match self {
            Self::Chunk(chunk) => chunk.len(),
            Self::Stream(.., weight) => *weight,
        }
    }
}

pub enum Part<'a> {
    Bytes(&'a [u8]),
    Attachment(Attachment),
}

/// A position in a [`Reply`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    bytes: usize,
    attachments: usize,
}

struct Attached {
    /// The offset in `bytes` at which it belongs.
    at: usize,
    attachment: Attachment,
}

/// The amount that a stream encodes in one go.
const SLICE_SIZE: usize = 64 * 1024;

/// Encoded replies, with large parts attached by reference.
#[derive(Default)]
pub struct Reply {
    bytes: Vec<u8>,
    attachments: VecDeque<Attached>,
    /// Attachments that [`Reply::take`] has removed from the front.
    taken: usize,
    attached_weight: usize,
    protocol: Protocol,
}

impl Reply {
    /// The weight of a stream that only counts or computes, however large the value that it reads.
    /// If a long answer comes of that, the stream attaches another, with the answer's own size.
    pub const STEP_WEIGHT: usize = SLICE_SIZE;

    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `text` starts with the error code, as in `ERR syntax error`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(count) => self.count(count),
            Err(_) => self.long_header(b':', value),
        }
    }

    /// An integer that is a size or a number of things.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    /// The integer 1 or 0, in either protocol.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(value.into());
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    #[inline(always)]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.bulk_header(bytes.len());
        self.raw(bytes);
        self.bulk_end();
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// A request's argument as a bulk string; a large one goes by reference.
    pub fn argument(&mut self, arguments: Arguments<'_>, index: usize) {
        let Some(chunks) = arguments.chunks(index) else { return self.bulk(arguments.at(index)) };
        self.bulk_header(chunks.iter().map(|chunk| chunk.len()).sum());
        chunks.iter().for_each(|chunk| self.chunk(chunk.clone()));
        self.bulk_end();
    }

    /// A number sent as a bulk string.
    #[inline]
    pub fn bulk_integer(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    /// Starts a bulk string whose `len` bytes follow in parts, and then [`Reply::bulk_end`].
    #[inline]
    pub fn bulk_header(&mut self, len: usize) {
        self.header(b'$', len);
    }

    #[inline]
    pub fn bulk_end(&mut self) {
        self.raw(b"\r\n");
    }

    pub fn double(&mut self, value: f64) {
        self.double_text(DoubleText::new(value).as_bytes());
    }

    /// A floating-point number that is already printed.
    #[inline]
    pub fn double_text(&mut self, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(b',', text),
        }
    }

    /// An integer that may not fit in 64 bits with a sign.
    pub fn big_number(&mut self, value: impl itoa::Integer) {
        match self.protocol {
            Protocol::Resp2 => self.bulk_integer(value),
            Protocol::Resp3 => self.long_header(b'(', value),
        }
    }

    /// A big number that is already printed. Line breaks in it become spaces.
    pub fn big_number_text(&mut self, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(Vec::from_iter(on_one_line(text))),
            Protocol::Resp3 => self.line(b'(', text),
        }
    }

    /// Text meant to be shown as it is, such as INFO's.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        self.verbatim_as(*b"txt", text.as_ref());
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        self.raw(&format);
        self.raw(b":");
        self.raw(text);
        self.bulk_end();
    }

    /// A missing string.
    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// An array of bulk strings.
    pub fn bulks(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => self.header(b'%', pairs),
        }
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len);
    }

    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len);
    }

    /// Bytes that are already encoded, or part of a bulk string.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Like [`Reply::raw`], by reference.
    pub fn chunk(&mut self, chunk: Chunk) {
        self.attach(Attachment::Chunk(chunk));
    }

    /// Leaves a part of the reply to `stream`. `weight` is about the memory that it keeps alive,
    /// or the bytes that it will produce, and counts as the client's output.
    pub fn stream(&mut self, weight: usize, stream: impl Stream + 'static) {
        self.attach(Attachment::Stream(Box::new(stream), self.protocol, weight));
    }

    /// Takes the first `step` at once, on the `live` value. If there are more, `defer` gives the
    /// weight and the stream that takes them, on a frozen copy.
    #[inline]
    pub fn steps<V, F: FnMut(V, &mut Self) -> Progress, S: Stream + 'static>(
        &mut self,
        live: V,
        mut step: F,
        defer: impl FnOnce(F) -> (usize, S),
    ) {
        if step(live, self) == Progress::More {
            let (weight, rest) = defer(step);
            self.stream(weight, rest);
        }
    }

    /// Like [`Reply::steps`], for a stream that owns all that it reads.
    #[inline]
    pub fn start(&mut self, weight: usize, mut stream: impl Stream + 'static) {
        let step = move |(), reply: &mut Self| stream.fill(reply);
        self.steps((), step, |mut step| (weight, move |reply: &mut Self| step((), reply)));
    }

    /// Calls `next`, which encodes an item, until it returns false for having none left. The
    /// first slice is encoded at once, and any more are left to a stream of this `weight`.
    #[inline]
    pub fn items(
        &mut self,
        weight: usize,
        mut next: impl FnMut(&mut Self) -> bool + Send + 'static,
    ) {
        self.start(weight, move |reply: &mut Self| {
            let full = reply.weight() + SLICE_SIZE;
            while reply.weight() < full {
                if !next(reply) {
                    return Progress::Done;
                }
            }
            Progress::More
        });
    }

    /// Whether a stream has encoded enough for one go.
    #[inline]
    pub fn slice_is_full(&self) -> bool {
        self.weight() >= SLICE_SIZE
    }

    /// The bytes encoded, plus the weight of what is attached.
    #[inline]
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.attached_weight
    }

    pub fn weight_since(&self, mark: Mark) -> usize {
        let attached = self.attachments.iter().skip(mark.attachments.saturating_sub(self.taken));
        let attached: usize = attached.map(|attached| attached.attachment.weight()).sum();
        self.bytes.len().saturating_sub(mark.bytes) + attached
    }

    #[inline]
    pub fn has_attachments(&self) -> bool {
        !self.attachments.is_empty()
    }

    /// What is encoded, without what is attached.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), attachments: self.taken + self.attachments.len() }
    }

    /// Takes back everything after `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        let dropped = self.attachments.drain(mark.attachments - self.taken..);
        self.attached_weight -= dropped.map(|attached| attached.attachment.weight()).sum::<usize>();
    }

    /// Puts what `write` encodes at `mark`: for a header whose count is known only afterwards.
    pub fn insert(&mut self, mark: Mark, write: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        write(self);
        let added = self.bytes.len() - end;
        self.bytes[mark.bytes..].rotate_right(added);
        let later = self.attachments.range_mut(mark.attachments - self.taken..);
        later.for_each(|attached| attached.at += added);
    }

    /// Hands over the parts between two marks. Ranges are taken in order and without gaps.
    #[inline]
    pub fn take(&mut self, range: Range<Mark>, mut receive: impl FnMut(Part<'_>)) {
        let mut start = range.start.bytes;
        while self.taken < range.end.attachments {
            let attached = self.attachments.pop_front().expect("the mark counted it");
            self.taken += 1;
            receive(Part::Bytes(&self.bytes[start..attached.at]));
            receive(Part::Attachment(attached.attachment));
            start = attached.at;
        }
        receive(Part::Bytes(&self.bytes[start..range.end.bytes]));
    }

    /// The bytes between two marks with every stream run to its end, under the rules of
    /// [`Reply::take`].
    pub fn take_flat(&mut self, range: Range<Mark>, out: &mut Vec<u8>) {
        self.take_flat_within(range, out, usize::MAX);
    }

    /// Like [`Reply::take_flat`], but gives up and returns false once `out` is over `limit`.
    pub fn take_flat_within(
        &mut self,
        range: Range<Mark>,
        out: &mut Vec<u8>,
        limit: usize,
    ) -> bool {
        self.take(range, |part| match part {
            _ if out.len() > limit => {}
            Part::Bytes(bytes) => out.extend_from_slice(bytes),
            Part::Attachment(Attachment::Chunk(chunk)) => out.extend_from_slice(&chunk),
            Part::Attachment(Attachment::Stream(mut stream, protocol, _)) => loop {
                let mut slice = Self { protocol, ..Self::default() };
                let progress = stream.fill(&mut slice);
                let fits = slice.take_flat_within(Mark::default()..slice.mark(), out, limit);
                if progress == Progress::Done || !fits {
                    break;
                }
            },
        });
        out.len() <= limit
    }

    /// All of it, with every stream run to its end.
    pub fn into_bytes(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.take_flat(Mark::default()..self.mark(), &mut bytes);
        bytes
    }

    /// Moves all of `other` to the end of this reply.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        let offset = self.bytes.len();
        self.bytes.append(&mut other.bytes);
        self.attached_weight += std::mem::take(&mut other.attached_weight);
        while let Some(attached) = other.attachments.pop_front() {
            self.attachments.push_back(Attached { at: offset + attached.at, ..attached });
        }
    }

    /// Appends what `other` has after `mark`, sharing its chunks. That part holds no stream.
    #[inline]
    pub fn copy_from(&mut self, other: &Self, mark: Mark) {
        let mut start = mark.bytes;
        for attached in other.attachments.range(mark.attachments - other.taken..) {
            self.raw(&other.bytes[std::mem::replace(&mut start, attached.at)..attached.at]);
            let Attachment::Chunk(chunk) = &attached.attachment else { unreachable!("a stream") };
            self.chunk(chunk.clone());
        }
        self.raw(&other.bytes[start..]);
    }

    /// All the bytes, in order and in pieces, of a reply that holds no stream.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        let pairs = self.attachments.iter().flat_map(move |attached| {
            let Attachment::Chunk(chunk) = &attached.attachment else { unreachable!("a stream") };
            [&self.bytes[std::mem::replace(&mut start, attached.at)..attached.at], chunk]
        });
        let last = self.attachments.back().map_or(0, |attached| attached.at);
        pairs.chain([&self.bytes[last..]]).filter(|slice| !slice.is_empty())
    }

    /// Adds a part that was taken from another reply.
    #[inline]
    pub fn add(&mut self, part: Part<'_>) {
        match part {
            Part::Bytes(bytes) => self.raw(bytes),
            Part::Attachment(attachment) => self.attach(attachment),
        }
    }

    /// Like [`Reply::append`], but a long reply without attachments goes by reference.
    pub fn hand_over(mut self, to: &mut Self) {
        if self.bytes.len() <= SLICE_SIZE || !self.attachments.is_empty() {
            return to.append(&mut self);
        }
        to.chunk(self.bytes.into());
    }

    /// Like [`Reply::hand_over`], for a client. See [`Reply::raw_owned`].
    pub fn pass_on(mut self, to: &mut Self) {
        match self.attachments.is_empty() {
            true => to.raw_owned(self.bytes),
            false => to.append(&mut self),
        }
    }

    /// Many bytes go as a stream, since freeing them takes too long for the thread that sends them.
    pub fn raw_owned(&mut self, bytes: Vec<u8>) {
        if bytes.len() <= SLICE_SIZE {
            return self.raw(&bytes);
        }
        let mut sent = 0;
        self.stream(bytes.len(), move |reply: &mut Self| {
            let end = bytes.len().min(sent + SLICE_SIZE);
            reply.raw(&bytes[std::mem::replace(&mut sent, end)..end]);
            if sent < bytes.len() { Progress::More } else { Progress::Done }
        });
    }

    /// Empties the reply, keeping up to `retained` bytes of buffer for reuse.
    pub fn clear(&mut self, retained: usize) {
        self.bytes.clear();
        self.bytes.shrink_to(retained);
        self.attachments.clear();
        (self.taken, self.attached_weight) = (0, 0);
    }

    fn attach(&mut self, attachment: Attachment) {
        self.attached_weight += attachment.weight();
        self.attachments.push_back(Attached { at: self.bytes.len(), attachment });
    }

    /// A line break in the text would end the reply early, so it becomes a space.
    fn line(&mut self, marker: u8, text: &[u8]) {
        self.bytes.push(marker);
        self.bytes.extend(on_one_line(text));
        self.raw(b"\r\n");
    }

    #[inline(always)]
    fn header(&mut self, marker: u8, number: usize) {
        let digit = |value: usize| b'0' + value as u8;
        match number {
            0..10 => self.raw(&[marker, digit(number), b'\r', b'\n']),
            10..100 => self.raw(&[marker, digit(number / 10), digit(number % 10), b'\r', b'\n']),
            _ => self.long_header(marker, number),
        }
    }

    fn long_header(&mut self, marker: u8, number: impl itoa::Integer) {
        self.bytes.push(marker);
        self.raw(itoa::Buffer::new().format(number).as_bytes());
        self.raw(b"\r\n");
    }
}

fn on_one_line(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte })
}

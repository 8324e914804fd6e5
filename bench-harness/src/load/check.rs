//! Checks replies as they arrive, split at any byte, without keeping them.

use crate::workload::template::{Digits, Script, Template};

#[derive(Debug, thiserror::Error)]
#[error("wrong reply: expected {expected}, received \"{received}\"")]
pub struct WrongReply {
    expected: String,
    received: String,
}

impl WrongReply {
    /// The command that the server does not know, if that is what it replied.
    pub fn unknown_command(&self) -> Option<&str> {
        self.received.split_once(r"ERR unknown command \'")?.1.split('\\').next()
    }

    pub fn unrequested(received: &[u8]) -> Self {
        Self { expected: "nothing more".into(), received: excerpt(received) }
    }
}

fn excerpt(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(120)].escape_ascii().to_string()
}

/// The requests that one connection has sent, and how far their replies have come.
#[derive(Default)]
pub struct Batch {
    /// What the requests were filled with.
    pub numbers: Vec<Digits>,
    requests: usize,
    replies: usize,
    /// Bytes received, when replies are compared exactly.
    offset: usize,
    frames: FrameReader,
}

impl Batch {
    pub fn begin(&mut self, requests: usize) {
        (self.requests, self.replies, self.offset) = (requests, 0, 0);
    }
}

/// Serves every connection of a run.
pub struct Checker {
    reply: Template,
    stride: usize,
    commands: usize,
    method: Method,
}

enum Method {
    /// Copies of the reply, filled afresh for each piece of input: one `memcmp` checks it all.
    Exact { copies: Vec<u8> },
    /// The first line of each command's reply.
    Shape { heads: Vec<Head>, has_length: bool },
}

impl Checker {
    /// For batches of up to `max_requests`.
    pub fn new(script: &Script, max_requests: usize) -> Self {
        let example = script.reply.bytes();
        let method = if script.exact {
            Method::Exact { copies: example.repeat(max_requests) }
        } else {
            Method::Shape { heads: heads_of(example), has_length: script.has_length }
        };
        let (stride, commands) = (script.variables.len(), script.commands);
        Self { reply: script.reply.clone(), stride, commands, method }
    }

    pub fn is_answered(&self, batch: &Batch) -> bool {
        batch.replies == batch.requests * self.commands
    }

    /// Returns how many replies `input` completes.
    pub fn check(&mut self, batch: &mut Batch, mut input: &[u8]) -> Result<usize, WrongReply> {
        let before = batch.replies;
        match &mut self.method {
            Method::Exact { copies } => {
                let length = self.reply.bytes().len();
                let (within, excess) =
                    input.split_at(input.len().min(batch.requests * length - batch.offset));
                let (first, skipped) = (batch.offset / length, batch.offset % length);
                let copies = &mut copies[..(skipped + within.len()).next_multiple_of(length)];
                self.reply.fill(copies, &batch.numbers[first * self.stride..], self.stride);
                let expected = &copies[skipped..];
                if within != &expected[..within.len()] {
                    return Err(difference(expected, input));
                }
                batch.offset += within.len();
                batch.replies = batch.offset / length * self.commands;
                input = excess;
            }
            Method::Shape { heads, has_length } => {
                let fits = |expected: &Head, head: Head| {
                    *expected == head
                        || (!*has_length && expected.kind == b'*' && head.kind == b'*')
                };
                let mut heads = heads.iter().cycle().skip(batch.replies % self.commands);
                while !input.is_empty() && batch.replies < batch.requests * self.commands {
                    let start = input;
                    match batch.frames.read(&mut input) {
                        Ok(None) => {}
                        Ok(Some(head)) if heads.next().is_some_and(|it| fits(it, head)) => {
                            batch.replies += 1
                        }
                        _ => {
                            return Err(WrongReply {
                                expected: format!(
                                    "the form of \"{}\"",
                                    excerpt(self.reply.bytes())
                                ),
                                received: excerpt(start),
                            });
                        }
                    }
                }
            }
        }
        if input.is_empty() {
            Ok(batch.replies - before)
        } else {
            Err(WrongReply::unrequested(input))
        }
    }
}

#[cold]
fn difference(expected: &[u8], received: &[u8]) -> WrongReply {
    let same = expected.iter().zip(received).take_while(|(a, b)| a == b).count();
    let from = same.saturating_sub(24);
    WrongReply {
        expected: format!("\"{}\"", excerpt(&expected[from..])),
        received: excerpt(&received[from..]),
    }
}

fn heads_of(mut example: &[u8]) -> Vec<Head> {
    let mut frames = FrameReader::default();
    std::iter::from_fn(|| frames.read(&mut example).expect("the example is RESP")).collect()
}

/// A reply's type as RESP2 would send it, with its length if it is an array.
#[derive(Clone, Copy, Default, PartialEq)]
struct Head {
    kind: u8,
    elements: usize,
}

/// An error, a null, or bytes that are not RESP.
#[derive(Debug)]
struct BadFrame;

/// Finds where replies end.
#[derive(Default)]
struct FrameReader {
    state: State,
    head: Head,
    /// Frames that the reply still lacks, counting the current one.
    missing: usize,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Kind,
    Line {
        kind: u8,
        number: usize,
    },
    /// A bulk string's bytes, and the line end after them.
    Body {
        left: usize,
    },
}

impl FrameReader {
    /// Consumes input up to the end of a reply, or all of it.
    #[inline]
    fn read(&mut self, input: &mut &[u8]) -> Result<Option<Head>, BadFrame> {
        loop {
            if let State::Kind = self.state {
                match input.split_off_first() {
                    Some(&kind @ (b'+' | b':' | b'$' | b'*' | b'%' | b'~' | b',' | b'#')) => {
                        self.state = State::Line { kind, number: 0 };
                    }
                    Some(_) => return Err(BadFrame),
                    None => return Ok(None),
                }
            }
            if let State::Line { kind, mut number } = self.state {
                loop {
                    match input.split_off_first() {
                        Some(digit @ b'0'..=b'9') => {
                            number =
                                number.wrapping_mul(10).wrapping_add(usize::from(digit - b'0'));
                        }
                        Some(b'\n') => break,
                        Some(b'\r') => {}
                        Some(b'-') if kind == b':' => {}
                        Some(_) if matches!(kind, b'+' | b',' | b'#') => {}
                        Some(_) => return Err(BadFrame),
                        None => {
                            self.state = State::Line { kind, number };
                            return Ok(None);
                        }
                    }
                }
                let head = match kind {
                    b'*' | b'~' => Head { kind: b'*', elements: number },
                    b'%' => Head { kind: b'*', elements: number.saturating_mul(2) },
                    b',' => Head { kind: b'$', elements: 0 },
                    b'#' => Head { kind: b':', elements: 0 },
                    _ => Head { kind, elements: 0 },
                };
                if self.missing == 0 {
                    (self.head, self.missing) = (head, 1);
                }
                self.missing = self.missing.saturating_add(head.elements);
                if kind == b'$' {
                    self.state = State::Body { left: number.saturating_add(2) };
                }
            }
            if let State::Body { left } = self.state {
                if input.len() < left {
                    self.state = State::Body { left: left - input.len() };
                    *input = &[];
                    return Ok(None);
                }
                *input = &input[left..];
            }
            self.state = State::Kind;
            self.missing -= 1;
            if self.missing == 0 {
                return Ok(Some(self.head));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::ValueEnum;

    use crate::workload::interface::Interface;
    use crate::workload::table::workloads;
    use crate::workload::template::digits;
    use crate::workload::{Exchange, Reply, Size};

    /// Checks the replies to requests for keys 1 and 2, given in pieces of `piece` bytes.
    fn check(reply: Reply, input: &[u8], piece: usize) -> Result<usize, WrongReply> {
        let size = Size { value_bytes: 8, ..Size::new(10, 1) };
        let script = Script::new(Exchange("GET {key}", reply), "", size);
        let mut checker = Checker::new(&script, 2);
        let mut batch = Batch { numbers: vec![digits(1), digits(2)], ..Batch::default() };
        batch.begin(2);
        input.chunks(piece).map(|piece| checker.check(&mut batch, piece)).sum()
    }

    const VALUE: Reply = Reply::Exactly("${value}");
    const VALUES: &[u8] = b"$8\r\n00000001\r\n$8\r\n00000002\r\n";
    const PAIR: Reply = Reply::Like("*2 :1 $x");

    #[test]
    fn right_replies_pass_however_they_are_split() {
        let pairs = b"*2\r\n:-15\r\n$4\r\n\r\n-*\r\n*2\r\n*1\r\n+OK\r\n$0\r\n\r\n";
        for (reply, input) in [(VALUE, VALUES), (PAIR, pairs)] {
            for piece in 1..=input.len() {
                assert_eq!(check(reply, input, piece).unwrap(), 2);
                assert_eq!(check(reply, &input[..input.len() - 1], piece).unwrap(), 1);
            }
        }
    }

    #[test]
    fn any_wrong_byte_fails_an_exact_reply() {
        for at in 0..VALUES.len() {
            let mut input = VALUES.to_vec();
            input[at] ^= 1;
            for piece in [1, 5, input.len()] {
                assert!(check(VALUE, &input, piece).is_err(), "byte {at}");
            }
        }
    }

    #[test]
    fn errors_nulls_and_other_shapes_fail() {
        for input in [
            "-ERR no\r\n",
            "*-1\r\n",
            ":2\r\n",
            "*1\r\n:1\r\n",
            "*2\r\n:1\r\n$-1\r\n",
            "*2\r\n:1\r\n-ERR no\r\n",
            "*2\r\n:x\r\n",
            "HTTP/1.1 400\r\n",
        ] {
            for piece in [1, input.len()] {
                assert!(check(PAIR, input.as_bytes(), piece).is_err(), "{input:?}");
            }
        }
    }

    #[test]
    fn a_reply_too_many_fails() {
        for reply in [Reply::Exactly(":1"), Reply::Like(":1")] {
            for piece in [1, 12] {
                assert!(check(reply, b":1\r\n:1\r\n:1\r\n", piece).is_err());
            }
        }
    }

    #[test]
    fn every_workload_declares_a_reply_for_each_command() {
        for workload in workloads() {
            for through in Interface::value_variants().iter().filter(|it| it.carries(workload)) {
                let script = through.script(workload, workload.data.small);
                let replies = heads_of(script.reply.bytes()).len();
                assert_eq!(replies, script.commands, "{} through {through:?}", workload.name);
            }
        }
    }
}

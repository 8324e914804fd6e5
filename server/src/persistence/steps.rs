//! Cuts a stream of commands, from an AOF or from a primary, into batches of whole steps.
//!
//! A step is one command, or a transaction. Half of one is never handed on.

use resp::{Limits, Parser};

use crate::command::{Call, Registry};
use crate::mail::Work;

const LIMITS: Limits = Limits { argument_length: usize::MAX, authenticated: true };
/// What the requests of one batch can address.
const TRANSACTION_LIMIT: usize = 3 << 30;
const LONGEST_REMARK: usize = 1024;

/// Why the stream cannot be followed beyond [`Steps::whole`].
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the bytes there are not a command")]
    Damaged,
    #[error("it has the command '{0}', which this server lacks or takes other arguments for")]
    Unknown(String),
    #[error("a transaction there is larger than {} GB", TRANSACTION_LIMIT >> 30)]
    TooLarge,
}

pub struct Steps {
    registry: &'static Registry,
    parser: Parser,
    work: Work,
    /// How many of the requests belong to whole steps.
    whole_requests: usize,
    in_transaction: bool,
    in_remark: bool,
    /// The start of the last line, if that is a remark and no command.
    pub remark: Vec<u8>,
    database: u32,
    offset: u64,
    /// The offset that follows the last whole step.
    pub whole: u64,
    /// The offset that follows the last whole command.
    pub readable: u64,
}

impl Steps {
    pub fn new(registry: &'static Registry, offset: u64) -> Self {
        Self {
            registry,
            parser: Parser::strict(),
            work: Work::default(),
            whole_requests: 0,
            in_transaction: false,
            in_remark: false,
            remark: Vec::new(),
            database: 0,
            offset,
            whole: offset,
            readable: offset,
        }
    }

    /// After an error, the steps before it can still be taken.
    pub fn feed(&mut self, mut input: &[u8]) -> Result<(), Unreadable> {
        let end = self.offset + input.len() as u64;
        self.offset = end;
        while let [first, ..] = input {
            if self.in_remark || (self.parser.is_idle() && matches!(first, b'#' | b'\n')) {
                let line_end = memchr::memchr(b'\n', input);
                let (line, rest) = input.split_at(line_end.map_or(input.len(), |at| at + 1));
                self.remark.truncate(if self.in_remark { LONGEST_REMARK } else { 0 });
                self.remark.extend(line);
                (self.in_remark, input) = (line_end.is_none(), rest);
            } else {
                self.remark.clear();
                let (count, requests) = (self.work.calls.len(), &mut self.work.requests);
                let parsed = self.parser.parse(&mut input, LIMITS, requests, count + 1);
                parsed.or(Err(Unreadable::Damaged))?;
                if self.parser.buffered_packed() + requests.packed_size() > TRANSACTION_LIMIT {
                    return Err(Unreadable::TooLarge);
                } else if requests.len() > count {
                    self.resolve(count)?;
                }
            }
            if !self.in_remark && self.parser.is_idle() {
                self.readable = end - input.len() as u64;
                if !self.in_transaction {
                    (self.whole, self.whole_requests) = (self.readable, self.work.calls.len());
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn resolve(&mut self, index: usize) -> Result<(), Unreadable> {
        let request = self.work.requests.get(index);
        let call = Call::of(self.registry.resolve_logged(request), request, self.database);
        let fits = call
            .command
            .filter(|command| command.handler.is_some() && command.accepts(request.len()));
        let Some(command) = fits else {
            let name = &request.at(0)[..request.at(0).len().min(64)];
            return Err(Unreadable::Unknown(name.escape_ascii().to_string()));
        };
        match command.name {
            "multi" if self.in_transaction => return Err(Unreadable::Damaged),
            "multi" => self.in_transaction = true,
            "exec" => self.in_transaction = false,
            "select" => {
                let number = store::number::parse_integer(request.at(1));
                self.database = number.and_then(|number| number.try_into().ok()).unwrap_or(0);
            }
            _ => {}
        }
        self.work.calls.push(call);
        Ok(())
    }

    /// The whole steps that have not been taken yet, if there are any.
    pub fn take(&mut self) -> Option<Work> {
        let whole = Some(std::mem::take(&mut self.whole_requests)).filter(|&count| count > 0)?;
        let mut work = std::mem::take(&mut self.work);
        for index in whole..work.calls.len() {
            self.work.push(work.requests.get(index), work.calls[index]);
        }
        work.calls.truncate(whole);
        Some(work)
    }
}

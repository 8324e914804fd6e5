//! A request with the work that needs no keyspace, which is done before it reaches the engine.

use resp::{Arguments, Requests};
use store::Key;

use super::{Args, Command, Registry};

#[derive(Clone, Copy, Default)]
pub struct Call {
    pub command: Option<&'static Command>,
    pub key_hash: u64,
    pub member_hash: u64,
    /// The arguments that were hashed; zero for none.
    pub key_index: u8,
    pub member_index: u8,
    /// Where the key probably is. It only guides prefetching.
    pub database: u32,
}

impl Call {
    /// In place of `member_index`, when `member_hash` is a position.
    pub const POSITION: u8 = u8::MAX;

    #[inline(always)]
    pub fn prepare(registry: &'static Registry, request: Arguments<'_>, database: u32) -> Self {
        Self::of(registry.resolve(request), request, database)
    }

    #[inline(always)]
    pub fn of(command: Option<&'static Command>, request: Arguments<'_>, database: u32) -> Self {
        let Some(command) = command else { return Self::default() };
        let (key_index, key_hash) = hash_at(request, command.first_key);
        let (member_index, member_hash) = match command.member_is_position {
            false => hash_at(request, command.first_member),
            true => (Self::POSITION, request.get(command.first_member.into()).map_or(0, position)),
        };
        Self { command: Some(command), key_hash, member_hash, key_index, member_index, database }
    }
}

/// The number that an argument begins with. Anything but a digit or `-` stands for the end.
fn position(text: &[u8]) -> u64 {
    let digits = text.iter().take(19).take_while(|byte| byte.is_ascii_digit());
    match text.first() {
        Some(b'0'..=b'9' | b'-') => {
            digits.fold(0, |number, digit| number * 10 + u64::from(digit - b'0'))
        }
        _ => u64::MAX,
    }
}

#[inline(always)]
fn hash_at(request: Arguments<'_>, index: u8) -> (u8, u64) {
    match usize::from(index) {
        at if at != 0 && at < request.len() => (index, Key::new(request.at(at)).hash),
        _ => (0, 0),
    }
}

/// A copy of one request, for a command that goes on after its batch.
#[derive(Clone)]
pub struct KeptRequest {
    pub words: Requests,
    call: Call,
}

impl KeptRequest {
    pub fn of(args: Args<'_>) -> Self {
        let mut words = Requests::default();
        words.push(*args);
        Self { words, call: args.call() }
    }

    pub fn args(&self) -> Args<'_> {
        Args::new(self.words.get(0), &self.call)
    }
}

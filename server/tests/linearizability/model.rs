//! The commands of a history, and what a server that ran them one at a time would answer.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use porcupine_rs::Model;
use testkit::Reply;

/// Members that both sets always have. With them, their algebra goes to a worker thread.
pub const PADDING: usize = 4_200;
const MARKS: i64 = 6;
const SWAP: &str = "local old = redis.call('GET', KEYS[1]) redis.call('SET', KEYS[1], ARGV[1]) \
    return {old, redis.call('INCR', KEYS[2])}";

/// There are two keys of each type, named by a letter and a side: `n0`, `l1`.
type Side = usize;

#[derive(Clone, Debug)]
pub enum Command {
    Get(Side),
    Set(Side, i64),
    Increase(Side, i64),
    GetBoth,
    /// A script that replaces one number and counts in the other.
    Swap(Side, i64),
    Push(Side, i64),
    Pop(Side),
    BlockingPop(Side),
    BlockingMove(Side),
    Add(Side, i64),
    Remove(Side, i64),
    /// A read on a worker thread.
    CountCommon,
    /// A write on a worker thread, to one of the sets that it reads.
    StoreUnion(Side),
    Transaction(Vec<Command>),
}

impl Command {
    /// `value` is not used elsewhere in the history.
    pub fn random(rng: &mut Rng, value: i64) -> Self {
        match rng.u8(..8) {
            0 => Self::Transaction((0..3).map(|n| Self::single(rng, value + n)).collect()),
            _ => Self::single(rng, value),
        }
    }

    fn single(rng: &mut Rng, value: i64) -> Self {
        let side = rng.usize(..2);
        match rng.u8(..60) {
            0..6 => Self::Get(side),
            6..10 => Self::Set(side, value),
            10..16 => Self::Increase(side, rng.i64(1..9)),
            16..20 => Self::GetBoth,
            20..24 => Self::Swap(side, value),
            24..32 => Self::Push(side, value),
            32..37 => Self::Pop(side),
            37..43 => Self::BlockingPop(side),
            43..46 => Self::BlockingMove(side),
            46..51 => Self::Add(side, rng.i64(0..MARKS)),
            51..58 => Self::Remove(side, rng.i64(0..MARKS)),
            58 => Self::CountCommon,
            _ => Self::StoreUnion(side),
        }
    }

    /// In the notation of transcripts. The last request's reply is the command's.
    pub fn requests(&self) -> Vec<String> {
        vec![match self {
            Self::Get(side) => format!("GET n{side}"),
            Self::Set(side, value) => format!("SET n{side} {value}"),
            Self::Increase(side, step) => format!("INCRBY n{side} {step}"),
            Self::GetBoth => "MGET n0 n1".into(),
            Self::Swap(side, value) => format!("EVAL \"{SWAP}\" 2 n{side} n{} {value}", 1 - side),
            Self::Push(side, value) => format!("RPUSH l{side} {value}"),
            Self::Pop(side) => format!("LPOP l{side}"),
            Self::BlockingPop(side) => format!("BLPOP l{side} 0.005"),
            Self::BlockingMove(side) => format!("BLMOVE l{side} l{} LEFT RIGHT 0.005", 1 - side),
            Self::Add(side, mark) => format!("ZADD z{side} 0 {mark}"),
            Self::Remove(side, mark) => format!("ZREM z{side} {mark}"),
            Self::CountCommon => "ZINTERCARD 2 z0 z1".into(),
            Self::StoreUnion(side) => format!("ZUNIONSTORE z{side} 2 z0 z1"),
            Self::Transaction(commands) => {
                let queued = commands.iter().flat_map(Self::requests);
                return ["MULTI".into()].into_iter().chain(queued).chain(["EXEC".into()]).collect();
            }
        }]
    }
}

#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
pub struct Keyspace {
    numbers: [i64; 2],
    lists: [VecDeque<i64>; 2],
    sets: [BTreeSet<i64>; 2],
}

impl Keyspace {
    fn run(&mut self, command: &Command, in_transaction: bool) -> Reply {
        let text = |number: i64| Reply::bulk(number.to_string());
        let count = |count: usize| Reply::Integer(count as i64);
        match *command {
            Command::Get(side) => text(self.numbers[side]),
            Command::Set(side, value) => {
                self.numbers[side] = value;
                Reply::Simple("OK".into())
            }
            Command::Increase(side, step) => {
                self.numbers[side] += step;
                Reply::Integer(self.numbers[side])
            }
            Command::GetBoth => Reply::Array(self.numbers.map(text).into()),
            Command::Swap(side, value) => {
                let old = std::mem::replace(&mut self.numbers[side], value);
                Reply::Array(vec![text(old), self.run(&Command::Increase(1 - side, 1), true)])
            }
            Command::Push(side, value) => {
                self.lists[side].push_back(value);
                count(self.lists[side].len())
            }
            Command::Pop(side) => self.lists[side].pop_front().map_or(Reply::NullBulk, text),
            Command::BlockingPop(side) => {
                let with_key =
                    |item| Reply::Array(vec![Reply::bulk(format!("l{side}")), text(item)]);
                self.lists[side].pop_front().map_or(Reply::NullArray, with_key)
            }
            Command::BlockingMove(side) => {
                let item = self.lists[side].pop_front();
                self.lists[1 - side].extend(item);
                item.map_or(if in_transaction { Reply::NullBulk } else { Reply::NullArray }, text)
            }
            Command::Add(side, mark) => count(self.sets[side].insert(mark).into()),
            Command::Remove(side, mark) => count(self.sets[side].remove(&mark).into()),
            Command::CountCommon => count(PADDING + (&self.sets[0] & &self.sets[1]).len()),
            Command::StoreUnion(side) => {
                self.sets[side] = &self.sets[0] | &self.sets[1];
                count(PADDING + self.sets[side].len())
            }
            Command::Transaction(ref commands) => {
                Reply::Array(commands.iter().map(|command| self.run(command, true)).collect())
            }
        }
    }
}

impl Model for Keyspace {
    type State = Self;
    type Op = (Command, Reply);
    type Metadata = ();

    fn init() -> Self {
        Self::default()
    }

    fn step(state: &Self, (command, reply): &Self::Op) -> (bool, Self) {
        let mut next = state.clone();
        (next.run(command, false) == *reply, next)
    }
}

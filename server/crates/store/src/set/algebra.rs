//! Intersection, union and difference, a few members at a time.
//!
//! Each walks some operands and looks their members up in others, in groups whose cache misses
//! overlap. Operands that all hold integers are combined as numbers instead, in order.

use super::integers::Integers;
use super::{Builder, Cursor, Form, Frozen, Name, Set};
use crate::members::Members;
use crate::{Key, Stage};

const GROUP: usize = 16;
/// Remembering a member costs about as much as this many lookups.
const INSERT_COST: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Intersection,
    Union,
    /// The members of the first operand that no other has.
    Difference,
}

impl Operation {
    /// About how many members it has to visit.
    pub fn work(self, lens: impl ExactSizeIterator<Item = usize> + Clone) -> usize {
        let (sets, first) = (lens.len(), lens.clone().next().unwrap_or(0));
        match self {
            Self::Intersection => lens.min().unwrap_or(0).saturating_mul(sets),
            Self::Union => lens.sum(),
            Self::Difference => first.saturating_mul(sets).min(lens.sum()),
        }
    }
}

pub trait Operand {
    fn set(&self) -> Set<'_>;
}

impl Operand for Set<'_> {
    #[inline]
    fn set(&self) -> Set<'_> {
        *self
    }
}

impl Operand for Frozen {
    #[inline]
    fn set(&self) -> Set<'_> {
        self.set()
    }
}

enum Method {
    /// Walks the first operand, and keeps what each other one has, or what each lacks.
    Filter {
        wanted: bool,
    },
    /// Walks every operand, the largest first. That one need not be remembered, nor the last.
    Merge,
    /// Remembers every operand but the last, and keeps what else the last one has.
    Subtract,
    Computed(std::vec::IntoIter<i64>),
}

pub struct Combination<S> {
    method: Method,
    operands: Vec<S>,
    walked: usize,
    cursor: Cursor,
    seen: Option<Members>,
}

impl<S: Operand> Combination<S> {
    /// There is at least one operand.
    pub fn new(operation: Operation, mut operands: Vec<S>) -> Self {
        let len = |operand: &S| operand.set().len();
        match operation {
            Operation::Intersection => operands.sort_by_key(len),
            Operation::Union => operands.sort_by_key(|operand| usize::MAX - len(operand)),
            Operation::Difference => {}
        }
        if operation != Operation::Intersection && len(&operands[0]) > 0 {
            operands.retain(|operand| len(operand) > 0);
        }
        let method = match (combine_integers(operation, &operands), operation) {
            (Some(values), _) => Method::Computed(values.into_iter()),
            (_, Operation::Intersection) => Method::Filter { wanted: true },
            (_, Operation::Union) => Method::Merge,
            (_, Operation::Difference) => {
                let (first, others) = (len(&operands[0]), &operands[1..]);
                let remembering = INSERT_COST * others.iter().map(len).sum::<usize>() + first;
                if first.saturating_mul(others.len()) <= remembering {
                    Method::Filter { wanted: false }
                } else {
                    operands.rotate_left(1);
                    Method::Subtract
                }
            }
        };
        Self { method, operands, walked: 0, cursor: Cursor::default(), seen: None }
    }

    pub fn for_each(mut self, mut report: impl FnMut(&[u8])) {
        while self.step(&mut report) {}
    }

    /// `result` is empty.
    pub fn build(mut self, result: &mut Builder) {
        if matches!(self.method, Method::Merge) && result.share(self.operands[0].set()) {
            self.walked = 1;
        }
        if self.walked < self.operands.len() {
            self.for_each(|name| result.push(name));
        }
    }

    /// Reports the next few members of the result, or none. Returns whether there may be more.
    pub fn step(&mut self, mut report: impl FnMut(&[u8])) -> bool {
        if let Method::Computed(values) = &mut self.method {
            values
                .take(GROUP)
                .for_each(|value| report(itoa::Buffer::new().format(value).as_bytes()));
            return values.len() > 0;
        }
        let (source, mut names) = (self.operands[self.walked].set(), [Name::Stored(b""); GROUP]);
        let walk = std::iter::from_fn(|| source.next(&mut self.cursor));
        let len = names.iter_mut().zip(walk).map(|(place, name)| *place = name).count();
        let mut group = Group::new(&names[..len]);

        let is_last = self.walked + 1 == self.operands.len();
        if let Method::Filter { wanted } = self.method {
            for other in &self.operands[1..] {
                if group.keep(other.set(), wanted) == 0 {
                    break;
                }
            }
            group.keys().iter().for_each(|key| report(key.bytes));
            return len == GROUP;
        }
        let merges = matches!(self.method, Method::Merge);
        if merges && self.walked > 0 {
            group.keep(self.operands[0].set(), false);
        }
        if let Some(seen) = &self.seen {
            group.keep(Set(Form::Table(seen)), false);
        }
        if !is_last && (!merges || self.walked > 0) {
            let seen = self.seen.get_or_insert_default();
            group.keys().iter().for_each(|&key| seen.put(None, key, b"", None));
        }
        if merges || is_last {
            group.keys().iter().for_each(|key| report(key.bytes));
        }
        if len < GROUP && !is_last {
            (self.walked, self.cursor) = (self.walked + 1, Cursor::default());
        }
        len == GROUP || !is_last
    }
}

struct Group<'a> {
    keys: [Key<'a>; GROUP],
    len: usize,
}

impl<'a> Group<'a> {
    #[inline]
    fn new(names: &'a [Name<'_>]) -> Self {
        let mut keys = [Key { bytes: b"", hash: 0 }; GROUP];
        keys.iter_mut().zip(names).for_each(|(key, name)| *key = Key::new(name));
        Self { keys, len: names.len() }
    }

    #[inline]
    fn keys(&self) -> &[Key<'a>] {
        &self.keys[..self.len]
    }

    /// Keeps those that `set` has, or those that it lacks. Returns how many are left.
    fn keep(&mut self, set: Set<'_>, wanted: bool) -> usize {
        for stage in [Stage::Bucket, Stage::Record].into_iter().filter(|_| set.is_beyond_cache()) {
            self.keys().iter().for_each(|key| set.prefetch(key.hash, stage));
        }
        for index in 0..std::mem::take(&mut self.len) {
            let key = self.keys[index];
            self.keys[self.len] = key;
            self.len += usize::from(set.contains(key) == wanted);
        }
        self.len
    }
}

/// `None` unless every operand is a set of integers.
fn combine_integers(operation: Operation, operands: &[impl Operand]) -> Option<Vec<i64>> {
    let all: Option<Vec<Integers<'_>>> = (operands.iter().map(|operand| operand.set().0))
        .map(|form| if let Form::Integers(integers) = form { Some(integers) } else { None })
        .collect();
    let all = all?;
    let mut values: Vec<_> = all[0].iter().collect();
    for other in &all[1..] {
        let wanted = operation == Operation::Intersection;
        match operation {
            Operation::Union => values.extend(other.iter()),
            _ => values.retain(|&value| other.search(value).is_ok() == wanted),
        }
    }
    if operation == Operation::Union {
        // The stable sort merges runs that are in order already.
        values.sort();
        values.dedup();
    }
    Some(values)
}

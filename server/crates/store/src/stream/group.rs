//! A consumer group: its consumers, and the entries that they have not acknowledged.

use super::tree::Tree;
use super::{Id, Name};
use crate::Millis;

/// A pending entry's place in the line for claiming. Released entries come first, in the order of
/// their release; then delivered ones by time, and within a millisecond in the order of delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Turn(u64);

impl Turn {
    const DELIVERED: u64 = 1 << 63;
    const ORDER_BITS: u32 = 20;
    const LAST_IN_MILLISECOND: u64 = (1 << Self::ORDER_BITS) - 1;

    #[inline]
    fn first_at(time: Millis) -> Self {
        Self(Self::DELIVERED | time.min(!Self::DELIVERED >> Self::ORDER_BITS) << Self::ORDER_BITS)
    }

    #[inline]
    fn time(self) -> Millis {
        self.0.saturating_sub(Self::DELIVERED) >> Self::ORDER_BITS
    }
}

#[derive(Clone)]
pub struct Pending {
    /// `None` once it has been released by XNACK.
    pub owner: Option<Name>,
    pub deliveries: u64,
    turn: Turn,
}

impl Pending {
    /// Zero for a released entry.
    #[inline]
    pub fn delivered_at(&self) -> Millis {
        self.turn.time()
    }
}

#[derive(Clone)]
pub struct Consumer {
    name: Name,
    /// When it last tried to read or claim, and when it last got something.
    pub seen_at: Millis,
    pub active_at: Option<Millis>,
    pending: Tree<Id, ()>,
}

impl Consumer {
    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_from(&self, first: Id) -> impl Iterator<Item = Id> {
        self.pending.iter_after(|&id| id < first).map(|&(id, ())| id)
    }
}

/// Cloning it freezes it.
#[derive(Clone, Default)]
pub struct Group {
    pub last_delivered: Id,
    /// How many of all the entries ever added come up to `last_delivered`, if that is known.
    pub entries_read: Option<u64>,
    pending: Tree<Id, Pending>,
    line: Tree<(Turn, Id), ()>,
    released: usize,
    consumers: Tree<Name, Consumer>,
    consumer_bytes: usize,
}

impl Group {
    pub fn new(last_delivered: Id, entries_read: Option<u64>) -> Self {
        Self { last_delivered, entries_read, ..Self::default() }
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        let trees = self.pending.footprint() + self.line.footprint() + self.consumers.footprint();
        size_of::<(usize, Self)>() + trees + self.consumer_bytes
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn released_len(&self) -> usize {
        self.released
    }

    pub fn pending(&self, id: Id) -> Option<&Pending> {
        self.pending.get(&id)
    }

    pub fn pending_from(&self, first: Id) -> impl Iterator<Item = (Id, &Pending)> {
        self.pending.iter_after(|&id| id < first).map(|(id, pending)| (*id, pending))
    }

    pub fn last_pending(&self) -> Option<Id> {
        self.pending.last().map(|&(id, _)| id)
    }

    /// The pending entries with their times of delivery, the longest idle first.
    pub fn by_idleness(&self) -> impl Iterator<Item = (Id, Millis)> {
        self.line.iter().map(|&((turn, id), ())| (id, turn.time()))
    }

    pub fn consumers_len(&self) -> usize {
        self.consumers.len()
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.consumers.iter().map(|(_, consumer)| consumer)
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    #[inline]
    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Returns false if it exists already.
    pub fn add_consumer(&mut self, name: &[u8], now: Millis) -> bool {
        if self.consumer(name).is_some() {
            return false;
        }
        let (name, pending) = (Name::new(name), Tree::default());
        self.consumer_bytes += name.footprint();
        self.consumers
            .insert(name.clone(), Consumer { name, seen_at: now, active_at: None, pending });
        true
    }

    /// Removes a consumer with its pending entries, and returns how many those were.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        self.consumer_bytes -= consumer.name.footprint() + consumer.pending.footprint();
        for id in consumer.pending_from(Id::MIN) {
            let pending = self.pending.remove(&id).expect("a consumer's entries are its group's");
            self.line.remove(&(pending.turn, id));
        }
        Some(consumer.pending_len())
    }

    /// Makes an entry pending for a consumer of this group, whoever had it before.
    pub fn assign(&mut self, id: Id, consumer: &[u8], time: Millis, deliveries: u64) {
        let first = Turn::first_at(time);
        let turn = self.next_turn(first, Turn(first.0 | Turn::LAST_IN_MILLISECOND));
        let consumer = self.consumers.get_mut(consumer).expect("the consumer was added");
        self.consumer_bytes -= consumer.pending.footprint();
        consumer.pending.insert(id, ());
        self.consumer_bytes += consumer.pending.footprint();
        let owner = Some(consumer.name.clone());
        self.put(id, Pending { owner, deliveries, turn });
    }

    /// Makes an entry pending for no consumer, and claimable at once.
    pub fn release(&mut self, id: Id, deliveries: u64) {
        let turn = self.next_turn(Turn(0), Turn(Turn::DELIVERED - 1));
        self.released += 1;
        self.put(id, Pending { owner: None, deliveries, turn });
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(&mut self, id: Id) -> bool {
        self.pending.remove(&id).map(|old| self.unlink(id, old, false)).is_some()
    }

    /// The turn after the latest one from `first` to `last`. Entries that share a turn, which
    /// takes a million deliveries in a millisecond, go by id.
    #[inline]
    fn next_turn(&self, first: Turn, last: Turn) -> Turn {
        let latest = self.line.last_where(|&(turn, _)| turn <= last);
        latest.map_or(first, |&((turn, _), ())| Turn(turn.0.saturating_add(1)).clamp(first, last))
    }

    fn put(&mut self, id: Id, new: Pending) {
        let turn = new.turn;
        if let Some(old) = self.pending.insert(id, new) {
            let stays = self.pending(id).is_some_and(|new| new.owner == old.owner);
            self.unlink(id, old, stays);
        }
        self.line.insert((turn, id), ());
    }

    fn unlink(&mut self, id: Id, old: Pending, stays_with_owner: bool) {
        self.line.remove(&(old.turn, id));
        match old.owner {
            None => self.released -= 1,
            Some(_) if stays_with_owner => {}
            Some(owner) => {
                let consumer = self.consumers.get_mut(&*owner).expect("an owner is a consumer");
                self.consumer_bytes -= consumer.pending.footprint();
                consumer.pending.remove(&id);
                self.consumer_bytes += consumer.pending.footprint();
            }
        }
    }
}

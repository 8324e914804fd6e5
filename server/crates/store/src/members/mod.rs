//! The large form of hashes and sets: a table whose segments hold their members packed inside.

mod arena;

use arena::Arena;

pub use crate::table::Cursor;
use crate::table::{Place, Table};
use crate::{Key, Millis, Object, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    pub name: &'a [u8],
    /// A hash field's value. An empty one takes no room.
    pub payload: &'a [u8],
    pub deadline: Option<Millis>,
}

/// Where a member was found. Valid until the next change.
#[derive(Clone, Copy, Debug)]
pub struct Position(Place);

/// A clone shares the segments, and a write copies the one that it changes.
#[derive(Clone, Default)]
pub struct Members {
    table: Table<Arena>,
}

impl Members {
    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of members with a deadline.
    pub fn expiring(&self) -> usize {
        self.table.expiring()
    }

    /// A time before which no member expires; `None` if none has a deadline.
    pub fn earliest_deadline(&self) -> Option<Millis> {
        self.table.earliest()
    }

    #[inline]
    pub fn find(&self, name: Key<'_>) -> Option<Position> {
        self.table.find(name.hash, |arena, handle| name.is(arena.name(handle))).map(Position)
    }

    #[inline]
    pub fn at(&self, Position(place): Position) -> Member<'_> {
        self.table.records(place).get(place.handle)
    }

    #[inline]
    pub fn get(&self, name: Key<'_>) -> Option<Member<'_>> {
        self.find(name).map(|position| self.at(position))
    }

    /// Stores a member. `position` is what [`Members::find`] gave for its name.
    #[inline]
    pub fn put(
        &mut self,
        position: Option<Position>,
        name: Key<'_>,
        payload: &[u8],
        deadline: Option<Millis>,
    ) {
        let member = Member { name: name.bytes, payload, deadline };
        let Some(Position(mut place)) = position else {
            self.table.insert(&(), name.hash, deadline, |arena| arena.add(member));
            return;
        };
        let handle = place.handle;
        self.table.update(&mut place, |arena| arena.replace(handle, member));
        if deadline.is_some() || self.expiring() > 0 {
            self.table.set_deadline(place, deadline);
        }
        self.table.tidy(&(), place);
    }

    /// Adds or replaces a member; returns whether it is new.
    #[inline]
    pub fn insert(&mut self, name: Key<'_>, payload: &[u8], deadline: Option<Millis>) -> bool {
        let position = self.find(name);
        self.put(position, name, payload, deadline);
        position.is_none()
    }

    pub fn remove_at(&mut self, Position(place): Position) {
        self.table.remove(&(), place, |arena| arena.remove(place.handle));
    }

    pub fn remove(&mut self, name: Key<'_>) -> bool {
        self.find(name).map(|position| self.remove_at(position)).is_some()
    }

    /// Every member is equally likely.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Position> {
        self.table.random(rng).map(Position)
    }

    /// The member at `cursor`, which moves past it. For members that do not change, as when frozen.
    #[inline]
    pub fn next(&self, cursor: &mut Cursor) -> Option<Member<'_>> {
        self.table.next(cursor).map(|(arena, handle)| arena.get(handle))
    }

    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> {
        let mut cursor = Cursor::default();
        std::iter::from_fn(move || self.next(&mut cursor))
    }

    /// See [`Database::scan`](crate::Database::scan).
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        self.table.scan(&(), cursor, count, |arena, handle| visit(arena.get(handle)))
    }

    /// Removes about `limit` members whose deadline is before `now`, naming each to `report`.
    /// Returns whether there may be more.
    pub fn expire(&mut self, now: Millis, limit: usize, mut report: impl FnMut(&[u8])) -> bool {
        let mut names = Vec::new();
        let more = self.table.sweep(&(), now, limit, |arena, handle| {
            names.push(arena.name(handle).to_vec());
        });
        for name in names {
            self.remove(Key::new(&name));
            report(&name);
        }
        more
    }
}

impl Object for Members {
    #[inline]
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.table.footprint()
    }

    #[inline]
    fn prefetch(&self, member_hash: u64, stage: Stage) {
        self.table.prefetch(&(), member_hash, stage);
    }
}

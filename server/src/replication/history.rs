//! Which stream of writes the data is the result of, and how far along it.

use super::Backlog;
use crate::persistence::Id;

pub struct History {
    pub id: Id,
    /// The id that the stream had before, and the offset up to which it is the same stream.
    pub earlier: Option<(Id, u64)>,
    /// Without one, writes are not counted, and nobody can follow on from this data.
    pub backlog: Option<Backlog>,
    idle_offset: u64,
}

impl Default for History {
    fn default() -> Self {
        Self { id: Id::random(), earlier: None, backlog: None, idle_offset: 0 }
    }
}

impl History {
    pub fn at(id: Id, offset: u64) -> Self {
        Self { id, earlier: None, backlog: Some(Backlog::new(offset)), idle_offset: 0 }
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.backlog.as_ref().map_or(self.idle_offset, |backlog| backlog.range().end)
    }

    /// The stream goes on under another name.
    pub fn rename(&mut self, id: Id) {
        self.earlier = Some((std::mem::replace(&mut self.id, id), self.offset()));
    }

    /// Ends the stream, and returns its backlog.
    pub fn end(&mut self) -> Option<Backlog> {
        std::mem::replace(self, Self { idle_offset: self.offset(), ..Self::default() }).backlog
    }

    /// Whether a replica that has `offset` bytes of the stream `id` can be given the rest.
    pub fn continues(&self, id: Id, offset: u64) -> bool {
        let is_ours = id == self.id
            || self.earlier.is_some_and(|(earlier, end)| id == earlier && offset <= end);
        let held = self.backlog.as_ref().map(Backlog::range);
        is_ours && held.is_some_and(|held| (held.start..=held.end).contains(&offset))
    }
}

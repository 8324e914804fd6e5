//! Deleting entries by name, and trimming the oldest.

use super::{Id, Stream};
use crate::Garbage;

/// What removal does about groups that still need an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// The entry goes, and stays pending.
    #[default]
    Keep,
    /// The entry goes, from pending lists too.
    Delete,
    /// The entry stays until every group has read and acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Missing,
    Deleted,
    StillNeeded,
}

#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// Stops at the edge of a block.
    pub approximate: bool,
    /// Stops before a block that would take the removed entries above this number.
    pub limit: usize,
    pub references: References,
}

#[derive(Default)]
pub struct Trimmed {
    pub entries: usize,
    /// The last entry removed, unless references are kept: then whole blocks go unread.
    pub last: Option<Id>,
    /// Blocks that are too many to free on this thread.
    pub garbage: Option<Garbage>,
}

impl Stream {
    pub fn delete(&mut self, id: Id, references: References) -> Deletion {
        if !self.let_go(id, references) {
            return Deletion::StillNeeded;
        }
        if !self.log.delete(id) {
            return Deletion::Missing;
        }
        self.history.max_deleted = self.history.max_deleted.max(id);
        if id == self.first_id {
            self.find_first_id();
        }
        Deletion::Deleted
    }

    pub fn trim(&mut self, trim: Trim) -> Trimmed {
        const FREED_AT_ONCE: usize = 64 * 1024;
        let (len, footprint) = (self.log.len(), self.log.footprint());
        let (mut visited, mut last, mut garbage) = (None, None, Vec::new());
        let reach = self.reach(trim.references);
        while !matches!(trim.threshold, Threshold::MaxLen(most) if self.log.len() <= most)
            && let Some(block) = self.log.block_after(visited)
            && block.first_id() <= reach
            && len - self.log.len() + block.live() <= trim.limit
        {
            let key = *visited.insert(block.first_id());
            let is_surplus = match trim.threshold {
                Threshold::MaxLen(most) => self.log.len() - block.live() >= most,
                Threshold::MinId(least) => block.id(block.entries() - 1) < least,
            };
            if !is_surplus {
                if !trim.approximate || trim.references != References::Keep {
                    self.trim_block(key, trim, reach, &mut last);
                }
                break;
            }
            if trim.references == References::Keep || self.trim_block(key, trim, reach, &mut last) {
                let block = self.log.remove_block(key);
                if footprint.saturating_sub(self.log.footprint()) > FREED_AT_ONCE {
                    garbage.push(block);
                }
            }
        }
        let entries = len - self.log.len();
        if entries > 0 {
            self.find_first_id();
        }
        let garbage = (!garbage.is_empty()).then(|| Box::new(garbage) as Garbage);
        Trimmed { entries, last, garbage }
    }

    /// The blocks that a trim would drop unread, or the entries that it would look at, up to
    /// about `enough`.
    #[inline]
    pub fn trimming_steps(&self, trim: Trim, enough: usize) -> usize {
        let (mut visited, mut passed, mut steps) = (None, 0, 0);
        let reach = self.reach(trim.references);
        while steps < enough
            && self.log.len() >= enough
            && let Some(block) = self.log.block_after(visited)
            && block.first_id() <= reach
            && passed < trim.limit
            && match trim.threshold {
                Threshold::MaxLen(most) => self.log.len() - passed > most,
                Threshold::MinId(least) => block.first_id() < least,
            }
        {
            (visited, passed) = (Some(block.first_id()), passed + block.live());
            steps += if trim.references == References::Keep { 2 } else { block.live() };
        }
        steps
    }

    /// No entry after this one may go, so a trim need not look at an unread backlog.
    fn reach(&self, references: References) -> Id {
        match references {
            References::Respect => {
                self.groups().map(|(_, group)| group.last_delivered).min().unwrap_or(Id::MAX)
            }
            References::Keep | References::Delete => Id::MAX,
        }
    }

    /// Trims entry by entry, and returns whether that emptied the block.
    fn trim_block(&mut self, key: Id, trim: Trim, reach: Id, last: &mut Option<Id>) -> bool {
        let mut next = 0;
        loop {
            let block = self.log.block_up_to(key).expect("the block was found");
            let mut places = next.max(block.first_live())..block.entries();
            let Some(at) = places.find(|&at| block.is_live(at)) else { return block.live() == 0 };
            let id = block.id(at);
            match trim.threshold {
                Threshold::MaxLen(most) if self.log.len() <= most => return false,
                Threshold::MinId(least) if id >= least => return false,
                _ if id > reach => return false,
                _ => next = at + 1,
            }
            if self.let_go(id, trim.references) {
                self.log.delete_at(key, at);
                *last = Some(id);
            }
        }
    }

    pub fn is_pending(&self, id: Id) -> bool {
        self.groups().any(|(_, group)| group.pending(id).is_some())
    }

    /// Deals with the groups' references to an entry, and returns whether it may go.
    fn let_go(&mut self, id: Id, references: References) -> bool {
        match references {
            References::Keep => true,
            References::Respect => id <= self.reach(references) && !self.is_pending(id),
            References::Delete => {
                let holders = self.groups().filter(|(_, group)| group.pending(id).is_some());
                for name in holders.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                    self.edit_group(&name, |group, _| group.acknowledge(id));
                }
                true
            }
        }
    }

    fn find_first_id(&mut self) {
        self.first_id = self.log.first().map_or(Id::MIN, |record| record.id);
    }
}

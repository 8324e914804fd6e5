//! Finds the segment for a position, by the position's leading bits.

use slab::Slab;

#[derive(Clone, Default)]
pub struct Directory {
    pub depth: u32,
    /// The one segment at depth zero, which so needs no second load.
    only: u32,
    /// At a greater depth: a segment's index for each prefix of `depth` bits.
    entries: Vec<u32>,
}

impl Directory {
    /// For the first `2^depth` segments, in order.
    pub fn even(depth: u32) -> Self {
        Self { depth, only: 0, entries: (0..1 << depth).filter(|_| depth > 0).collect() }
    }

    #[inline(always)]
    fn prefix(&self, position: u64) -> usize {
        (position >> 32 >> (32 - self.depth)) as usize
    }

    #[inline(always)]
    pub fn get(&self, position: u64) -> usize {
        *self.entries.get(self.prefix(position)).unwrap_or(&self.only) as usize
    }

    pub fn footprint(&self) -> usize {
        size_of_val(&self.entries[..])
    }

    /// Has the positions with the first `depth` bits of `start` lead to segment `index`.
    pub fn point(&mut self, start: u64, depth: u32, index: usize) {
        let first = self.prefix(start);
        match self.depth {
            0 => self.only = index as u32,
            _ => self.entries[first..][..1 << (self.depth - depth)].fill(index as u32),
        }
    }

    pub fn double(&mut self) {
        let entries = if self.depth == 0 { &[self.only][..] } else { &self.entries };
        self.entries = entries.iter().flat_map(|&index| [index; 2]).collect();
        self.depth += 1;
    }

    /// Halves it as often as no segment needs the last bit.
    pub fn shrink(&mut self) {
        while self.depth > 0 && self.entries.chunks_exact(2).all(|pair| pair[0] == pair[1]) {
            (self.depth, self.only) = (self.depth - 1, self.entries[0]);
            self.entries =
                self.entries.iter().step_by(2).copied().filter(|_| self.depth > 0).collect();
        }
    }
}

/// The directories of a divided table. Most parts have one segment, and then take four bytes.
#[derive(Clone, Default)]
pub struct Parts {
    /// For each part: its only segment, or [`Self::DEEP`] plus its index in `deep`.
    entries: Box<[u32]>,
    deep: Slab<Directory>,
}

impl Parts {
    const DEEP: u32 = 1 << 31;

    /// All of them lead to segment zero.
    pub fn new(count: usize) -> Self {
        Self { entries: vec![0; count].into(), deep: Slab::new() }
    }

    /// `None` if the table is not divided.
    #[inline(always)]
    pub fn get(&self, part: usize, position: u64) -> Option<usize> {
        let entry = *self.entries.get(part)?;
        Some(match entry.checked_sub(Self::DEEP) {
            None => entry as usize,
            Some(index) => self.deep[index as usize].get(position),
        })
    }

    pub fn change(&mut self, part: usize, change: impl FnOnce(&mut Directory)) {
        let entry = &mut self.entries[part];
        let mut directory = match entry.checked_sub(Self::DEEP) {
            None => Directory { only: *entry, ..Directory::default() },
            Some(index) => self.deep.remove(index as usize),
        };
        change(&mut directory);
        *entry = match directory.depth {
            0 => directory.only,
            _ => Self::DEEP + self.deep.insert(directory) as u32,
        };
    }

    /// Without the entries of the directories.
    #[inline]
    pub fn footprint(&self) -> usize {
        size_of_val(&*self.entries) + self.deep.len() * size_of::<Directory>()
    }
}

//! Numbered items in shared chunks: a clone shares them, and a write copies one.

use triomphe::Arc;

use crate::relocation::Mover;

const CHUNK: usize = 32;

#[derive(Clone)]
enum Cell<T> {
    Taken(T),
    /// With the next vacant number.
    Vacant(u32),
}

#[derive(Clone)]
pub struct Pool<T> {
    chunks: Vec<Arc<[Cell<T>; CHUNK]>>,
    vacant: u32,
}

impl<T: Clone> Pool<T> {
    pub fn new() -> Self {
        Self { chunks: Vec::new(), vacant: 0 }
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        self.chunks.len() * (size_of::<[Cell<T>; CHUNK]>() + 2 * size_of::<usize>())
    }

    #[inline]
    pub fn get(&self, id: u32) -> &T {
        match &self.chunks[id as usize / CHUNK][id as usize % CHUNK] {
            Cell::Taken(item) => item,
            Cell::Vacant(_) => unreachable!("the item was removed"),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, id: u32) -> &mut T {
        match self.cell_mut(id) {
            Cell::Taken(item) => item,
            Cell::Vacant(_) => unreachable!("the item was removed"),
        }
    }

    pub fn insert(&mut self, item: T) -> u32 {
        let id = self.vacant;
        if id as usize == self.chunks.len() * CHUNK {
            self.chunks.push(Arc::new(std::array::from_fn(|at| Cell::Vacant(id + at as u32 + 1))));
        }
        if let Cell::Vacant(next) = std::mem::replace(self.cell_mut(id), Cell::Taken(item)) {
            self.vacant = next;
        }
        id
    }

    pub fn remove(&mut self, id: u32) {
        *self.cell_mut(id) = Cell::Vacant(self.vacant);
        self.vacant = id;
    }

    /// Moves a chunk, and with `each` what its items own. Returns whether others follow it.
    pub fn relocate(
        &mut self,
        number: usize,
        mover: &mut Mover<'_>,
        each: fn(&mut T, &mut Mover<'_>),
    ) -> bool {
        if let Some(chunk) = self.chunks.get_mut(number).and_then(|chunk| mover.shared(chunk)) {
            for cell in chunk {
                if let Cell::Taken(item) = cell {
                    each(item, mover);
                }
            }
        }
        number.saturating_add(1) < self.chunks.len()
    }

    #[inline]
    fn cell_mut(&mut self, id: u32) -> &mut Cell<T> {
        &mut Arc::make_mut(&mut self.chunks[id as usize / CHUNK])[id as usize % CHUNK]
    }
}

//! Moves buffers out of the general allocator's sparse slabs, so that it can free those.

use triomphe::Arc;

/// An address at the start of a live allocation of the global allocator, or just past its header.
#[derive(Clone, Copy)]
pub struct Allocation(*const u8);

impl Allocation {
    pub fn address(self) -> *const u8 {
        self.0
    }
}

/// Where the relocation of an object goes on from. Its meaning belongs to the object; zero starts.
pub type Part = u128;

/// A move keeps contents and capacity. It leaves alone what a frozen value shares.
pub struct Mover<'a> {
    is_sparse: &'a dyn Fn(Allocation) -> bool,
    pub moved: u64,
    pub kept: u64,
}

impl<'a> Mover<'a> {
    pub fn new(is_sparse: &'a dyn Fn(Allocation) -> bool) -> Self {
        Self { is_sparse, moved: 0, kept: 0 }
    }

    /// Whether the allocation at `address` should move, which the caller then sees to.
    pub(crate) fn wants<T: ?Sized>(&mut self, address: *const T) -> bool {
        let wanted = (self.is_sparse)(Allocation(address.cast()));
        *if wanted { &mut self.moved } else { &mut self.kept } += 1;
        wanted
    }

    pub(crate) fn vec<T>(&mut self, items: &mut Vec<T>) {
        if items.capacity() > 0 && self.wants(items.as_ptr()) {
            let mut moved = Vec::with_capacity(items.capacity());
            moved.append(items);
            *items = moved;
        }
    }

    pub(crate) fn boxed<T>(&mut self, items: &mut Box<[T]>) {
        let mut list = std::mem::take(items).into_vec();
        self.vec(&mut list);
        *items = list.into();
    }

    pub(crate) fn bytes(&mut self, bytes: &mut Arc<[u8]>) {
        if bytes.is_unique() && self.wants(bytes.heap_ptr()) {
            *bytes = Arc::from(&bytes[..]);
        }
    }

    /// Returns the item, unless a frozen value shares it.
    pub(crate) fn shared<'t, T: Clone>(&mut self, item: &'t mut Arc<T>) -> Option<&'t mut T> {
        if item.is_unique() && self.wants(item.heap_ptr()) {
            *item = Arc::new(T::clone(item));
        }
        Arc::get_mut(item)
    }

    pub(crate) fn record(&mut self, bytes: &mut std::sync::Arc<[u8]>) {
        if std::sync::Arc::strong_count(bytes) == 1 && self.wants(bytes.as_ptr()) {
            *bytes = bytes[..].into();
        }
    }
}

/// The part after `part`, of `count` that are numbered from zero.
pub(crate) fn next_part(part: Part, count: usize) -> Option<Part> {
    Some(part + 1).filter(|&next| next < count as Part)
}

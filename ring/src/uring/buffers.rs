//! The receive buffers that the kernel picks from: a provided buffer ring.
#![allow(unsafe_code)]

use std::io;

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use memmap2::{MmapRaw, UncheckedAdvice};

pub const GROUP: u16 = 0;

pub struct Buffers {
    entries: MmapRaw,
    memory: MmapRaw,
    count: u16,
    size: usize,
    tail: u16,
    /// Whether any has been used since their memory was last released.
    is_resident: bool,
}

impl Buffers {
    /// # Safety
    /// The result must outlive every request of `uring` that selects from [`GROUP`].
    pub unsafe fn register(uring: &IoUring, count: u16, size: usize) -> io::Result<Self> {
        let map = |len| memmap2::MmapMut::map_anon(len).map(MmapRaw::from);
        let entries = map(usize::from(count) * size_of::<BufRingEntry>())?;
        let memory = map(usize::from(count) * size)?;
        // SAFETY: `entries` is page-aligned and holds `count` entries; the caller keeps it alive.
        unsafe {
            uring.submitter().register_buf_ring_with_flags(entries.as_ptr() as u64, count, GROUP, 0)
        }?;
        let mut buffers = Self { entries, memory, count, size, tail: 0, is_resident: false };
        (0..count).for_each(|id| buffers.give_back(id));
        buffers.publish();
        Ok(buffers)
    }

    pub fn count(&self) -> usize {
        self.count.into()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Lets `read` see the bytes that a completion announced, then queues the buffer for reuse.
    ///
    /// # Safety
    /// `id` and `len` come from a completion, and are passed here once.
    #[inline]
    pub unsafe fn consume(&mut self, id: u16, len: usize, read: impl FnOnce(&mut [u8])) {
        assert!(id < self.count && len <= self.size);
        // SAFETY: in bounds, and the kernel leaves the buffer alone until it is given back.
        read(unsafe { std::slice::from_raw_parts_mut(self.address(id), len) });
        self.give_back(id);
        self.is_resident = true;
    }

    /// Returns the buffers' memory to the system until they are next used.
    ///
    /// # Safety
    /// The kernel is not writing to any, and none holds bytes that are yet to be consumed.
    pub unsafe fn release(&mut self) {
        if std::mem::take(&mut self.is_resident) {
            // SAFETY: the caller promises that nobody needs their contents.
            let _ = unsafe { self.memory.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }

    /// Makes the buffers that were given back available to the kernel.
    pub fn publish(&mut self) {
        // SAFETY: `entries` is the registered ring, and every entry before `tail` is filled in.
        unsafe { BufRingEntry::publish_tail(self.entries.as_ptr().cast(), self.tail) }
    }

    fn address(&self, id: u16) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(usize::from(id) * self.size)
    }

    fn give_back(&mut self, id: u16) {
        let index = usize::from(self.tail & (self.count - 1));
        // SAFETY: the index is in bounds. There are as many entries as buffers and the kernel does
        // not hold this one, so it has already consumed the entry at the tail.
        let entry = unsafe { &mut *self.entries.as_mut_ptr().cast::<BufRingEntry>().add(index) };
        entry.set_addr(self.address(id) as u64);
        entry.set_len(self.size as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
    }
}

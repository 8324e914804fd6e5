//! The members of one table segment, packed end to end.
//!
//! A record is a number (the name's length and two flags), the name, and then the payload and the
//! deadline if it has them. A large record has an allocation of its own.

use std::sync::Arc;

use slab::Slab;

use super::Member;
use crate::packed::{self, read_array, read_bytes, read_item, read_number};
use crate::prefetch::prefetch;
use crate::table::{Handle, Records};
use crate::{Key, Millis};

const HAS_PAYLOAD: u64 = 1;
const HAS_DEADLINE: u64 = 2;
/// Set in the handle of a large record. Other handles are offsets.
const LARGE: Handle = 1 << 23;
const PACKED_LIMIT: usize = 320;

impl<'a> Member<'a> {
    #[inline]
    fn header(&self) -> u64 {
        let payload = if self.payload.is_empty() { 0 } else { HAS_PAYLOAD };
        (self.name.len() as u64) << 2 | payload | self.deadline.map_or(0, |_| HAS_DEADLINE)
    }

    #[inline]
    fn size(&self) -> usize {
        let payload = if self.payload.is_empty() { 0 } else { packed::item_size(self.payload) };
        let deadline = self.deadline.map_or(0, |deadline| size_of_val(&deadline));
        packed::number_size(self.header()) + self.name.len() + payload + deadline
    }

    #[inline]
    fn write(&self, mut out: &mut [u8]) {
        packed::write_number(&mut out, self.header());
        packed::write_bytes(&mut out, self.name);
        if !self.payload.is_empty() {
            packed::write_item(&mut out, self.payload);
        }
        if let Some(deadline) = self.deadline {
            packed::write_bytes(&mut out, &deadline.to_le_bytes());
        }
    }

    #[inline]
    fn read(bytes: &mut &'a [u8]) -> Self {
        let header = read_number(bytes);
        Self {
            name: read_bytes(bytes, (header >> 2) as usize),
            payload: if header & HAS_PAYLOAD != 0 { read_item(bytes) } else { b"" },
            deadline: (header & HAS_DEADLINE != 0)
                .then(|| Millis::from_le_bytes(read_array(bytes))),
        }
    }
}

#[derive(Clone, Default)]
pub struct Arena {
    bytes: Vec<u8>,
    /// Bytes of records that were removed or have moved.
    dead: usize,
    large: Slab<Arc<[u8]>>,
    large_bytes: usize,
}

impl Arena {
    #[inline]
    fn record(&self, handle: Handle) -> &[u8] {
        match handle.checked_sub(LARGE) {
            None => &self.bytes[handle as usize..],
            Some(index) => &self.large[index as usize],
        }
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Member<'_> {
        Member::read(&mut self.record(handle))
    }

    #[inline]
    pub fn name(&self, handle: Handle) -> &[u8] {
        let record = &mut self.record(handle);
        let header = read_number(record);
        read_bytes(record, (header >> 2) as usize)
    }

    #[inline]
    pub fn add(&mut self, member: Member<'_>) -> Handle {
        let size = member.size();
        if size > PACKED_LIMIT {
            let mut record: Arc<[u8]> = std::iter::repeat_n(0, size).collect();
            member.write(Arc::get_mut(&mut record).expect("new"));
            return self.add_large(record);
        }
        let start = self.make_room(size);
        self.bytes.resize(start + size, 0);
        member.write(&mut self.bytes[start..]);
        start as Handle
    }

    #[inline]
    pub fn replace(&mut self, handle: Handle, member: Member<'_>) -> Handle {
        if handle < LARGE
            && let Some(spare) = self.get(handle).size().checked_sub(member.size())
        {
            member.write(&mut self.bytes[handle as usize..]);
            self.dead += spare;
            return handle;
        }
        self.remove(handle);
        self.add(member)
    }

    pub fn remove(&mut self, handle: Handle) {
        match handle.checked_sub(LARGE) {
            None => self.dead += self.get(handle).size(),
            Some(index) => self.large_bytes -= self.large.remove(index as usize).len(),
        }
    }

    fn add_large(&mut self, record: Arc<[u8]>) -> Handle {
        self.large_bytes += record.len();
        LARGE + self.large.insert(record) as Handle
    }

    /// Returns the offset of the next record. Growth is in small steps, to keep the slack small.
    #[inline]
    fn make_room(&mut self, size: usize) -> usize {
        if self.bytes.capacity() - self.bytes.len() < size {
            self.bytes.reserve_exact(size + self.bytes.len() / 8);
        }
        self.bytes.len()
    }
}

impl Records for Arena {
    const SLOTS: usize = 14;
    const HANDLE_BYTES: usize = 3;
    const MAX_BUCKETS: usize = 96;
    type Outside = ();

    #[inline]
    fn hash(&self, (): &(), handle: Handle) -> u64 {
        Key::new(self.name(handle)).hash
    }

    #[inline]
    fn prefetch(&self, (): &(), handle: Handle) {
        let record = self.record(handle).as_ptr();
        prefetch(record);
        prefetch(record.wrapping_add(40));
    }

    fn deadline(&self, (): &(), handle: Handle) -> Option<Millis> {
        self.get(handle).deadline
    }

    fn reserve_for(&mut self, source: &Self, share: f32) {
        let live = (source.bytes.len() - source.dead) as f32;
        self.bytes.reserve_exact((live * share * 1.1) as usize);
    }

    #[inline]
    fn adopt(&mut self, source: &Self, handle: Handle) -> Handle {
        if let Some(index) = handle.checked_sub(LARGE) {
            return self.add_large(source.large[index as usize].clone());
        }
        let record = source.record(handle);
        let mut rest = record;
        Member::read(&mut rest);
        let record = &record[..record.len() - rest.len()];
        let start = self.make_room(record.len());
        self.bytes.extend_from_slice(record);
        start as Handle
    }

    #[inline]
    fn is_wasteful(&self) -> bool {
        self.dead > 256 + self.bytes.len() / 2
    }

    #[inline]
    fn footprint(&self) -> usize {
        const PER_LARGE: usize = 2 * size_of::<Arc<[u8]>>();
        self.bytes.capacity() + self.large_bytes + self.large.capacity() * PER_LARGE
    }
}

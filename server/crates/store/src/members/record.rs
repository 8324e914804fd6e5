//! The bytes of one member, in either form: a number (the name's length and two flags), the name,
//! and then the payload and the deadline if it has them.

use crate::Millis;
use crate::packed::{self, read_array, read_bytes, read_item, read_number};

const HAS_PAYLOAD: u8 = 1;
const HAS_DEADLINE: u8 = 2;
const FLAG_BITS: u32 = 2;
pub const DEADLINE_SIZE: usize = size_of::<Millis>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    pub name: &'a [u8],
    /// A hash field's value. An empty one takes no room.
    pub payload: &'a [u8],
    pub deadline: Option<Millis>,
}

impl<'a> Member<'a> {
    #[inline]
    pub fn named(name: &'a [u8]) -> Self {
        Self { name, payload: b"", deadline: None }
    }

    #[inline]
    pub fn is_expired(&self, now: Millis) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now)
    }

    #[inline]
    fn header(&self) -> u64 {
        let payload = if self.payload.is_empty() { 0 } else { HAS_PAYLOAD };
        let flags = payload | self.deadline.map_or(0, |_| HAS_DEADLINE);
        (self.name.len() as u64) << FLAG_BITS | u64::from(flags)
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        let payload = if self.payload.is_empty() { 0 } else { packed::item_size(self.payload) };
        let deadline = self.deadline.map_or(0, |_| DEADLINE_SIZE);
        packed::number_size(self.header()) + self.name.len() + payload + deadline
    }

    #[inline]
    pub(super) fn write(&self, mut out: &mut [u8]) {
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
    pub(super) fn read(bytes: &mut &'a [u8]) -> Self {
        let header = read_number(bytes);
        let has = |flag| header as u8 & flag != 0;
        Self {
            name: read_bytes(bytes, (header >> FLAG_BITS) as usize),
            payload: if has(HAS_PAYLOAD) { read_item(bytes) } else { b"" },
            deadline: has(HAS_DEADLINE).then(|| Millis::from_le_bytes(read_array(bytes))),
        }
    }
}

#[inline]
pub fn name(mut record: &[u8]) -> &[u8] {
    let header = read_number(&mut record);
    read_bytes(&mut record, (header >> FLAG_BITS) as usize)
}

/// `record` already has the size that it needs with or without the deadline.
pub fn set_deadline(record: &mut [u8], deadline: Option<Millis>) {
    record[0] &= !HAS_DEADLINE;
    if let Some(deadline) = deadline {
        record[0] |= HAS_DEADLINE;
        *record.last_chunk_mut().expect("room was made") = deadline.to_le_bytes();
    }
}

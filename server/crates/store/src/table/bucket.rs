//! One cache line of a table: tags, handles, and what is known of their deadlines.

use std::marker::PhantomData;

use wide::u8x16;

use super::{Handle, Records};

/// Bytes 60 and 61: one bit per slot that has a deadline, then the overflow filter.
const FLAGS: usize = 60;
/// Bytes 62 and 63: a lower bound on the deadlines, in ticks after the segment's base.
const STAMP: usize = 62;

/// What a hash leaves in a bucket.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    /// Never zero, which marks an empty slot.
    tag: u8,
    /// The bit that this hash sets in each full bucket that it had to pass.
    overflow: u16,
}

impl Fingerprint {
    #[inline]
    pub fn new<R: Records>(hash: u64) -> Self {
        let filter_bits = 16 - R::SLOTS;
        let bit = (usize::from((hash >> 8) as u8) * filter_bits) >> 8;
        Self { tag: (hash as u8).max(1), overflow: 1 << (R::SLOTS + bit) }
    }
}

/// A set of slots in a bucket.
#[derive(Clone, Copy)]
pub struct Slots(u32);

impl Slots {
    #[inline]
    pub fn starting_at(self, slot: usize) -> Self {
        Self(self.0 >> slot << slot)
    }
}

impl Iterator for Slots {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let slot = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(slot as usize)
    }
}

#[derive(Clone)]
#[repr(C, align(64))]
pub struct Bucket<R> {
    bytes: [u8; 64],
    geometry: PhantomData<fn() -> R>,
}

impl<R: Records> Bucket<R> {
    const ALL_SLOTS: u16 = (1 << R::SLOTS) - 1;

    pub fn empty() -> Self {
        const { assert!(R::SLOTS * (1 + R::HANDLE_BYTES) <= FLAGS && R::SLOTS < 16) };
        Self { bytes: [0; 64], geometry: PhantomData }
    }

    #[inline]
    fn tagged(&self, tag: u8) -> u32 {
        let tags = u8x16::from_array(*self.bytes.first_chunk().expect("16 of 64 bytes"));
        tags.simd_eq(u8x16::splat(tag)).to_bitmask() & u32::from(Self::ALL_SLOTS)
    }

    #[inline]
    pub fn matching(&self, fingerprint: Fingerprint) -> Slots {
        Slots(self.tagged(fingerprint.tag))
    }

    #[inline]
    pub fn vacant(&self) -> Slots {
        Slots(self.tagged(0))
    }

    #[inline]
    pub fn occupied(&self) -> Slots {
        Slots(self.tagged(0) ^ u32::from(Self::ALL_SLOTS))
    }

    pub fn is_occupied(&self, slot: usize) -> bool {
        self.bytes[slot] != 0
    }

    #[inline]
    pub fn handle(&self, slot: usize) -> Handle {
        let bytes = self.bytes[R::SLOTS + slot * R::HANDLE_BYTES..].first_chunk();
        u64::from_le_bytes(*bytes.expect("flags and stamp follow the handles"))
            & ((1 << (8 * R::HANDLE_BYTES)) - 1)
    }

    #[inline]
    pub fn set_handle(&mut self, slot: usize, handle: Handle) {
        debug_assert!(handle >> (8 * R::HANDLE_BYTES) == 0);
        self.bytes[R::SLOTS + slot * R::HANDLE_BYTES..][..R::HANDLE_BYTES]
            .copy_from_slice(&handle.to_le_bytes()[..R::HANDLE_BYTES]);
    }

    #[inline]
    pub fn fill(&mut self, slot: usize, fingerprint: Fingerprint, handle: Handle) {
        self.bytes[slot] = fingerprint.tag;
        self.set_handle(slot, handle);
    }

    pub fn vacate(&mut self, slot: usize) {
        self.bytes[slot] = 0;
    }

    /// Whether a record with this fingerprint may be in a later bucket.
    #[inline]
    pub fn passed_on(&self, fingerprint: Fingerprint) -> bool {
        self.field(FLAGS) & fingerprint.overflow != 0
    }

    #[inline]
    pub fn passed_any_on(&self) -> bool {
        self.field(FLAGS) & !Self::ALL_SLOTS != 0
    }

    pub fn pass_on(&mut self, fingerprint: Fingerprint) {
        self.set_field(FLAGS, self.field(FLAGS) | fingerprint.overflow);
    }

    #[inline]
    pub fn expiring(&self) -> Slots {
        Slots((self.field(FLAGS) & Self::ALL_SLOTS).into())
    }

    #[inline]
    pub fn is_expiring(&self, slot: usize) -> bool {
        self.field(FLAGS) & 1 << slot != 0
    }

    pub fn mark_expiring(&mut self, slot: usize, stamp: u16) {
        let first = self.expiring().0 == 0;
        self.set_stamp(if first { stamp } else { stamp.min(self.stamp()) });
        self.set_field(FLAGS, self.field(FLAGS) | 1 << slot);
    }

    pub fn mark_lasting(&mut self, slot: usize) {
        self.set_field(FLAGS, self.field(FLAGS) & !(1 << slot));
    }

    pub fn stamp(&self) -> u16 {
        self.field(STAMP)
    }

    pub fn set_stamp(&mut self, stamp: u16) {
        self.set_field(STAMP, stamp);
    }

    #[inline]
    fn field(&self, at: usize) -> u16 {
        u16::from_le_bytes([self.bytes[at], self.bytes[at + 1]])
    }

    #[inline]
    fn set_field(&mut self, at: usize, value: u16) {
        self.bytes[at..at + 2].copy_from_slice(&value.to_le_bytes());
    }
}

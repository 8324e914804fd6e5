//! Asks the processor to start loading memory that a later lookup needs.
#![allow(unsafe_code)]

use crate::Key;

/// A lookup takes two dependent loads, so it is prepared in two steps, some time apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Bucket,
    Record,
}

pub const CACHE_LINE: usize = 64;
/// A value of this size is soon in the cache once a command has begun to search it.
pub const CACHED_BYTES: usize = 128 << 10;

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 processor has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

/// Prefetches the lines that hold `len` bytes at `address`.
#[inline(always)]
pub fn prefetch_bytes(address: *const u8, len: usize) {
    (0..len).step_by(CACHE_LINE).for_each(|offset| prefetch(address.wrapping_add(offset)));
    prefetch(address.wrapping_add(len.saturating_sub(1)));
}

/// Visits keys or members with their indexes, a group at a time. `prefetch` prepares the lookups of
/// a whole group first.
#[inline]
pub fn in_groups<'k, T>(
    target: &mut T,
    mut keys: impl Iterator<Item = Key<'k>>,
    prefetch: impl Fn(&T, u64, Stage),
    mut visit: impl FnMut(&mut T, usize, Key<'k>),
) {
    const GROUP: usize = 16;
    if keys.size_hint() == (1, Some(1)) {
        return visit(target, 0, keys.next().expect("one key"));
    }
    let mut group = [Key { bytes: b"", hash: 0 }; GROUP];
    for first in (0..).step_by(GROUP) {
        let len = group.iter_mut().zip(&mut keys).map(|(place, key)| *place = key).count();
        for stage in [Stage::Bucket, Stage::Record].into_iter().filter(|_| len > 1) {
            group[..len].iter().for_each(|key| prefetch(target, key.hash, stage));
        }
        for (offset, &key) in group[..len].iter().enumerate() {
            visit(target, first + offset, key);
        }
        if len < GROUP {
            break;
        }
    }
}

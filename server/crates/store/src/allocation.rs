//! The sizes of shared byte buffers in the general allocator.

/// What precedes the bytes of a `triomphe::Arc`.
pub const REFERENCE_COUNT: usize = size_of::<usize>();

/// What the allocator gives for `size` bytes: it has four sizes to each doubling.
#[inline]
pub fn rounded(size: usize) -> usize {
    let size = size + REFERENCE_COUNT;
    let step = (size.next_power_of_two() / 8).max(16);
    ((size + step - 1) & !(step - 1)) - REFERENCE_COUNT
}

//! The sizes of byte buffers in the general allocator.

/// What precedes the bytes of a `triomphe::Arc`.
pub const REFERENCE_COUNT: usize = size_of::<usize>();

/// What the allocator gives for `size` bytes: it has four sizes to each doubling.
#[inline]
pub fn size_class(size: usize) -> usize {
    let step = (size.next_power_of_two() / 8).max(16);
    (size + step - 1) & !(step - 1)
}

/// The room in a shared buffer that is allocated for `size` bytes.
#[inline]
pub fn rounded(size: usize) -> usize {
    size_class(size + REFERENCE_COUNT) - REFERENCE_COUNT
}

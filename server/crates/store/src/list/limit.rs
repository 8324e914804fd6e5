//! Where the small form ends, by the rules of `list-max-listpack-size`.

/// The bytes of an empty listpack.
const LISTPACK_OVERHEAD: usize = 7;
/// The most bytes of a small list under a limit on elements.
const COUNTED_BYTES: usize = 8192;
/// A listpack adds at most this to the text of an element.
const ELEMENT_OVERHEAD: usize = 8;
/// What the 16-bit counts of a run can describe.
const RUN_CAPACITY: usize = 2 * u16::MAX as usize;

/// A number of elements, or -1 to -5 for 4 KB to 64 KB.
#[derive(Clone, Copy, Debug)]
pub struct Limit(pub i32);

impl Limit {
    /// Whether `len` elements that take `size` bytes in a listpack are a small list.
    #[inline]
    pub(super) fn holds(self, len: usize, size: usize) -> bool {
        self.holds_with_divisor(len, size, 1)
    }

    /// Whether a small list stays small with `count` more elements, of `text` bytes in all. As in
    /// Redis, their overhead is not yet counted.
    #[inline]
    pub(super) fn admits(self, len: usize, size: usize, count: usize, text: usize) -> bool {
        self.holds(len + count, size + text)
            && size + text + count * ELEMENT_OVERHEAD <= RUN_CAPACITY
    }

    /// Whether a large list has shrunk enough to become small: to half the limit, so that a list
    /// near the limit does not keep changing form.
    #[inline]
    pub(super) fn takes_back(self, len: usize, size: usize) -> bool {
        self.holds_with_divisor(len, size, 2)
    }

    #[inline]
    fn holds_with_divisor(self, len: usize, size: usize, divisor: usize) -> bool {
        let size = size + LISTPACK_OVERHEAD;
        match usize::try_from(self.0) {
            Ok(most) => len <= most.max(1) / divisor && size <= COUNTED_BYTES,
            Err(_) => size <= (2048 << self.0.unsigned_abs().min(5)) / divisor,
        }
    }
}

//! Positions in a list or sorted set, where a negative one counts back from the end.

use std::ops::Range;

/// The ranks from `start` through `stop` that exist among `len` items; `0..0` if none does.
#[inline]
pub fn resolve(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_front = |rank: i64| if rank < 0 { rank + len } else { rank };
    let (start, stop) = (from_front(start).max(0), from_front(stop).min(len - 1));
    if start > stop { 0..0 } else { start as usize..stop as usize + 1 }
}

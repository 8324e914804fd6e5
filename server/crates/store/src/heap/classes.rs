//! Block sizes: 4 bytes apart up to 128, then 16 sizes to each doubling.

pub const ALIGNMENT: usize = 4;
/// The largest block that lives in a page.
pub const MAX_SIZE: usize = 4608;
pub const COUNT: usize = class_of(MAX_SIZE) + 1;

const FINE_LIMIT: usize = 128;
const FINE_CLASSES: usize = FINE_LIMIT / ALIGNMENT;
const STEPS: usize = 16;

#[inline]
pub const fn class_of(size: usize) -> usize {
    let last = size - 1;
    if last < FINE_LIMIT {
        return last / ALIGNMENT;
    }
    let doublings = (last / FINE_LIMIT).ilog2() as usize;
    FINE_CLASSES + doublings * STEPS + (last >> doublings) / (FINE_LIMIT / STEPS) - STEPS
}

#[inline]
pub const fn size_of_class(class: usize) -> usize {
    if class < FINE_CLASSES {
        return (class + 1) * ALIGNMENT;
    }
    let (doublings, step) = ((class - FINE_CLASSES) / STEPS, (class - FINE_CLASSES) % STEPS);
    ((STEPS + step + 1) * (FINE_LIMIT / STEPS)) << doublings
}

#[test]
fn every_size_gets_the_smallest_class_that_holds_it() {
    for size in ALIGNMENT + 1..=MAX_SIZE {
        let class = class_of(size);
        assert!(size_of_class(class - 1) < size && size <= size_of_class(class), "{size}");
        assert_eq!(size_of_class(class) % ALIGNMENT, 0);
    }
}

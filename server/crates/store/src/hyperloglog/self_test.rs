//! A check that a client can run on this build and this processor.

use super::{EMPTY, Fault, Observation, REGISTERS, Sketch, raise_in};

const LARGEST_COUNT: u64 = 10_000;
/// Six standard errors.
const TOLERANCE: f64 = 6.0 * 1.04 / 128.0;

/// Says what is wrong, if anything is.
pub fn self_test() -> Result<(), &'static str> {
    let unreadable = |_: Fault| "a new sketch cannot be read";
    let pattern =
        std::array::from_fn::<u8, REGISTERS, _>(|index| ((index + index / 64) % 64) as u8);
    let packed = Sketch(EMPTY).with_dense_registers(&pattern);
    if Sketch(&packed).registers() != Ok(pattern)
        || (0..REGISTERS).any(|index| Sketch(&packed).register(index) != Ok(pattern[index]))
    {
        return Err("a dense register does not keep its value");
    }

    let (mut sparse, mut dense) = (EMPTY.to_vec(), Sketch(EMPTY).to_dense().map_err(unreadable)?);
    for added in 1..=LARGEST_COUNT {
        let seen = [Observation::of(&added.to_le_bytes())];
        raise_in(&mut sparse, seen, 3000).and(raise_in(&mut dense, seen, 0)).map_err(unreadable)?;
        if added.is_power_of_two() || added == LARGEST_COUNT {
            let count = Sketch(&dense).count().map_err(unreadable)?;
            if Sketch(&sparse).count() != Ok(count) {
                return Err("dense/sparse disagree");
            } else if count.abs_diff(added) as f64 > (added as f64 * TOLERANCE).ceil() {
                return Err("an estimate is too far from the truth");
            }
        }
    }
    Ok(())
}

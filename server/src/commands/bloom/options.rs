//! How BF.RESERVE and BF.INSERT describe a new filter.

use store::bloom::Settings;

use crate::command::prelude::*;

/// A higher rate is lowered to this.
const HIGHEST_ERROR_RATE: f64 = 0.25;

#[derive(Clone, Copy)]
pub struct Shape {
    pub capacity: u64,
    pub error_rate: f64,
    expansion: u32,
    scales: bool,
}

impl Shape {
    pub const DEFAULT: Self = Self { capacity: 100, error_rate: 0.01, expansion: 2, scales: true };

    pub fn settings(self) -> Settings {
        Settings::new(self.expansion, self.scales)
    }
}

fn valid_error_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then_some(rate.min(HIGHEST_ERROR_RATE))
}

fn valid_capacity(capacity: i64) -> Option<u64> {
    (1..=1 << 30).contains(&capacity).then_some(capacity as u64)
}

fn valid_expansion(expansion: i64) -> Option<u32> {
    (0..=32768).contains(&expansion).then_some(expansion as u32)
}

pub fn parse_reserve(args: Args<'_>) -> Outcome<Shape> {
    if args.len() > 7 {
        return Err(args.arity_error());
    }
    let error_rate = valid_error_rate(args.double(2).or(Err(Error::new("ERR bad error rate")))?)
        .ok_or(Error::new("ERR error rate must be in the range (0.000000, 1.000000)"))?;
    let capacity = valid_capacity(args.integer(3).or(Err(Error::new("ERR bad capacity")))?)
        .ok_or(Error::new("ERR capacity must be in the range [1, 1073741824]"))?;
    let find = |option: &[u8]| (4..args.len()).find(|&index| &*args.word(index) == option);
    let scales = find(b"NONSCALING").is_none();
    let mut shape = Shape { capacity, error_rate, scales, ..Shape::DEFAULT };
    if let Some(index) = find(b"EXPANSION") {
        let expansion = args.get(index + 1).ok_or(Error::new("ERR no expansion"))?;
        let expansion = integer(expansion).or(Err(Error::new("ERR bad expansion")))?;
        if !scales && expansion != 0 {
            return Err(Error::new("Nonscaling filters cannot expand"));
        }
        shape.expansion = valid_expansion(expansion)
            .ok_or(Error::new("ERR expansion must be in the range [0, 32768]"))?;
    }
    Ok(shape)
}

/// The filter to create, if one may be, and the index of the first item.
pub fn parse_insert(args: Args<'_>) -> Outcome<(Option<Shape>, usize)> {
    let (mut shape, mut creates, mut indexes) = (Shape::DEFAULT, true, 2..args.len());
    let mut next = || indexes.next().ok_or_else(|| args.arity_error());
    loop {
        match &*args.word(next()?) {
            b"ITEMS" => return Ok((creates.then_some(shape), next()?)),
            b"NOCREATE" => creates = false,
            b"NONSCALING" => shape.scales = false,
            b"ERROR" => {
                let rate = args.double(next()?).ok().and_then(valid_error_rate);
                shape.error_rate = rate.ok_or(Error::new("Bad error rate"))?;
            }
            b"CAPACITY" => {
                let capacity = args.integer(next()?).ok().and_then(valid_capacity);
                shape.capacity = capacity.ok_or(Error::new("Bad capacity"))?;
            }
            b"EXPANSION" => {
                let expansion = args.integer(next()?).ok().and_then(valid_expansion);
                shape.expansion = expansion.ok_or(Error::new("Bad expansion"))?;
            }
            _ => return Err(Error::new("Unknown argument received")),
        }
    }
}

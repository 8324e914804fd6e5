//! Points as scores. The map is halved 26 times each way, and a score interleaves the bits of a
//! point's row and column, so every cell of a coarser grid is one range of scores.

use std::ops::Range;

use crate::command::prelude::*;

pub const FINEST: u32 = 26;
const LONGITUDES: Axis = Axis(180.0);
/// Where the Web Mercator projection ends.
const LATITUDES: Axis = Axis(85.051_128_78);
/// What a standard geohash divides.
const ALL_LATITUDES: Axis = Axis(90.0);

/// Degrees, as far on either side of zero.
#[derive(Clone, Copy)]
struct Axis(f64);

impl Axis {
    #[inline]
    fn index(self, degrees: f64, level: u32) -> u32 {
        ((degrees + self.0) / (2.0 * self.0) * f64::from(1 << level)) as u32
    }

    #[inline]
    fn span(self, index: u32, level: u32) -> Range<f64> {
        let edge = |index: u32| f64::from(index) / f64::from(1 << level) * (2.0 * self.0) - self.0;
        edge(index)..edge(index.wrapping_add(1))
    }

    #[inline]
    fn middle(self, index: u32) -> f64 {
        let Range { start, end } = self.span(index, FINEST);
        ((start + end) / 2.0).clamp(-self.0, self.0)
    }
}

#[derive(Clone, Copy)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    /// Reads a longitude at `index`, and a latitude after it.
    #[inline]
    pub fn parse(args: Args<'_>, index: usize) -> Outcome<Self> {
        let (longitude, latitude) = (args.double(index)?, args.double(index + 1)?);
        if longitude.abs() > LONGITUDES.0 || latitude.abs() > LATITUDES.0 {
            let pair = format!("{longitude:.6},{latitude:.6}");
            return Err(format!("ERR invalid longitude,latitude pair {pair}").into());
        }
        Ok(Self { longitude, latitude })
    }

    /// The middle of the score's cell. Any score gives some point, as it does in Redis.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        let bits = match score {
            f64::NEG_INFINITY..0.0 => score as i64 as u64,
            _ if score >= u64::MAX as f64 => 0,
            _ => score as u64,
        };
        Self {
            longitude: LONGITUDES.middle(even_bits(bits >> 1)),
            latitude: LATITUDES.middle(even_bits(bits)),
        }
    }

    #[inline]
    pub fn score(self) -> f64 {
        Cell::around(self, FINEST).bits() as f64
    }

    /// The standard text. Its last letter is always zero, as a score has only 52 bits.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = ALL_LATITUDES.index(self.latitude, FINEST);
        let bits = Cell { row, ..Cell::around(self, FINEST) }.bits();
        std::array::from_fn(|at| match at {
            ..10 => LETTERS[(bits >> (47 - 5 * at)) as usize % 32],
            _ => b'0',
        })
    }

    pub fn reply(self, reply: &mut Reply) {
        reply.array(2);
        reply.double(self.longitude);
        reply.double(self.latitude);
    }
}

/// A cell of the grid that has been halved `level` times each way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    column: u32,
    row: u32,
    level: u32,
}

impl Cell {
    #[inline]
    pub fn around(point: Point, level: u32) -> Self {
        let column = LONGITUDES.index(point.longitude, level);
        Self { column, row: LATITUDES.index(point.latitude, level), level }
    }

    /// The grid wraps round at every edge.
    pub fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.level),
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    pub fn longitudes(self) -> Range<f64> {
        LONGITUDES.span(self.column, self.level)
    }

    pub fn latitudes(self) -> Range<f64> {
        LATITUDES.span(self.row, self.level)
    }

    pub fn scores(self) -> Range<f64> {
        let first_score = |bits: u64| (bits << (2 * (FINEST - self.level))) as f64;
        first_score(self.bits())..first_score(self.bits() + 1)
    }

    #[inline]
    fn bits(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }
}

/// Runs of 1, 2, 4, 8, 16 and 32 ones, with as many zeros between them.
const RUNS: [u64; 6] =
    [u64::MAX / 3, u64::MAX / 5, u64::MAX / 17, u64::MAX / 257, u64::MAX / 65537, u64::MAX >> 32];

/// Moves bit `n` to bit `2n`.
#[inline]
fn spread(bits: u32) -> u64 {
    (0..5).rev().fold(bits.into(), |bits, step| (bits | bits << (1 << step)) & RUNS[step])
}

/// Moves bit `2n` to bit `n`.
#[inline]
fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, step| (bits | bits >> (1 << step)) & RUNS[step + 1]) as u32
}

//! Distances on the Earth. The operations are ordered so that they round as Redis' do.

use super::grid::Point;
use crate::command::prelude::*;

/// In metres.
pub const EARTH_RADIUS: f64 = 6_372_797.560_856;

/// A point to measure from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub point: Point,
    cos_latitude: f64,
}

impl Origin {
    #[inline]
    pub fn new(point: Point) -> Self {
        Self { point, cos_latitude: point.latitude.to_radians().cos() }
    }

    /// By the haversine formula.
    #[inline]
    pub fn metres_to(self, other: Self) -> f64 {
        let (from, to) = (self.point, other.point);
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let across = half_sine(from.longitude, to.longitude);
        if across == 0.0 {
            return metres_north_or_south(from, to);
        }
        let along = half_sine(from.latitude, to.latitude);
        let haversine = along * along + self.cos_latitude * other.cos_latitude * across * across;
        2.0 * EARTH_RADIUS * haversine.min(1.0).sqrt().asin()
    }

    /// The point of the same latitude at another longitude.
    #[inline]
    pub fn at_longitude(self, longitude: f64) -> Self {
        Self { point: Point { longitude, ..self.point }, ..self }
    }
}

#[inline]
pub fn metres_north_or_south(from: Point, to: Point) -> f64 {
    EARTH_RADIUS * (to.latitude.to_radians() - from.latitude.to_radians()).abs()
}

/// The metres in a unit.
pub fn unit(word: Word) -> Outcome<f64> {
    match &*word {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(Error::new("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

/// A string with four decimals, in either protocol.
pub fn reply_distance(reply: &mut Reply, distance: f64) {
    const SCALE: u64 = 10_000;
    let scaled = (distance * SCALE as f64).round_ties_even() as u64;
    let [mut whole, mut fraction] = [itoa::Buffer::new(); 2];
    let (whole, fraction) = (whole.format(scaled / SCALE), fraction.format(SCALE + scaled % SCALE));
    reply.bulk_header(whole.len() + fraction.len());
    [whole, ".", &fraction[1..]].iter().for_each(|part| reply.raw(part.as_bytes()));
    reply.bulk_end();
}

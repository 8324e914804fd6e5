//! A circle or a box on the map: the cells that cover it, and the points that are in it.
//!
//! An unsorted answer lists members cell by cell, so the cells and their order are Redis' own.

use std::f64::consts::{FRAC_PI_2, PI};

use super::grid::{Cell, FINEST, Point};
use super::sphere::{EARTH_RADIUS, Origin, metres_north_or_south};

/// Half of the equator's length on the Mercator map, in metres.
const HALF_MAP: f64 = 20_037_726.37;
/// Steps east and north to the cells that are searched.
const NEIGHBOURS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// Lengths are in a unit of `unit` metres.
#[derive(Clone, Copy)]
pub struct Shape {
    pub is_box: bool,
    pub half_width: f64,
    pub half_height: f64,
    pub unit: f64,
}

pub struct Area {
    centre: Origin,
    shape: Shape,
    /// No point inside is further from the centre, in degrees. This spares most of the points
    /// outside their trigonometry.
    latitude_reach: f64,
    longitude_reach: f64,
}

impl Area {
    pub fn new(centre: Point, shape: Shape) -> Self {
        let [across, along] =
            [shape.half_width, shape.half_height].map(|half| half * shape.unit / EARTH_RADIUS);
        let nearest_pole = (centre.latitude.abs().to_radians() + along).min(FRAC_PI_2);
        let sine = (across.min(PI) / 2.0).sin() / nearest_pole.cos();
        let generously = |radians: f64| radians.to_degrees() * 1.000_001 + 1e-9;
        Self {
            centre: Origin::new(centre),
            shape,
            latitude_reach: generously(along),
            longitude_reach: generously(2.0 * sine.min(1.0).asin()),
        }
    }

    /// The metres from the centre to a point that is inside.
    #[inline]
    pub fn distance_inside(&self, point: Point) -> Option<f64> {
        let (centre, Shape { is_box, half_width, half_height, unit }) = (self.centre, self.shape);
        let turn = (point.longitude - centre.point.longitude).abs();
        if (point.latitude - centre.point.latitude).abs() > self.latitude_reach
            || turn.min(360.0 - turn) > self.longitude_reach
        {
            return None;
        }
        let other = Origin::new(point);
        if !is_box {
            return Some(centre.metres_to(other)).filter(|&metres| metres <= half_width * unit);
        }
        let inside = metres_north_or_south(point, centre.point) <= half_height * unit
            && other.metres_to(other.at_longitude(centre.point.longitude)) <= half_width * unit;
        inside.then(|| centre.metres_to(other))
    }

    /// The centre's cell, and those around it that the area may reach.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let ([west, east], [south, north]) = self.edges();
        let mut level = self.level();
        let first_try = Cell::around(self.centre.point, level);
        let falls_short = first_try.moved(0, 1).latitudes().end < north
            || first_try.moved(0, -1).latitudes().start > south
            || first_try.moved(1, 0).longitudes().end < east
            || first_try.moved(-1, 0).longitudes().start > west;
        level -= u32::from(falls_short && level > 1);

        let middle = Cell::around(self.centre.point, level);
        let (longitudes, latitudes) = (middle.longitudes(), middle.latitudes());
        let is_reached = move |&(to_east, to_north): &(i32, i32)| {
            let is_spare = (to_east < 0 && longitudes.start < west)
                || (to_east > 0 && longitudes.end > east)
                || (to_north < 0 && latitudes.start < south)
                || (to_north > 0 && latitudes.end > north);
            level == 1 || !is_spare
        };
        // On the coarsest grid, steps in opposite directions reach the same cell.
        let mut previous = None;
        (NEIGHBOURS.into_iter().filter(is_reached))
            .map(move |(east, north)| middle.moved(east, north))
            .filter(move |&cell| previous.replace(cell) != Some(cell))
    }

    /// The longitudes and the latitudes of a bounding box.
    fn edges(&self) -> ([f64; 2], [f64; 2]) {
        let Point { longitude, latitude } = self.centre.point;
        let degrees = |radians: f64| radians / 1f64.to_radians();
        let along = degrees(self.shape.unit * self.shape.half_height / EARTH_RADIUS);
        let poleward = if latitude < 0.0 { latitude - along } else { latitude + along };
        let across = self.shape.unit * self.shape.half_width / EARTH_RADIUS;
        let across = degrees(across / poleward.to_radians().cos());
        ([longitude - across, longitude + across], [latitude - along, latitude + along])
    }

    /// A grid whose cells are about as large as the area's radius.
    fn level(&self) -> u32 {
        let Shape { is_box, half_width: width, half_height: height, unit } = self.shape;
        let radius = unit * if is_box { (width * width + height * height).sqrt() } else { width };
        let doublings = (0..FINEST + 3).take_while(|&n| radius * f64::from(1 << n) < HALF_MAP);
        let latitude = self.centre.point.latitude.abs();
        let narrowing = u32::from(latitude > 66.0) + u32::from(latitude > 80.0);
        (doublings.count() as u32).saturating_sub(1 + narrowing).clamp(1, FINEST)
    }
}

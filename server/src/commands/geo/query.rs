//! The arguments of the searches.

use resp::Arguments;
use store::sorted_set::{Order, SortedSet};

use super::area::Shape;
use super::grid::Point;
use super::sphere;
use crate::command::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    AroundPoint,
    AroundMember,
    /// The centre and the shape are options.
    Search,
}

#[derive(Clone, Copy, Default)]
pub struct Details {
    pub distance: bool,
    pub score: bool,
    pub position: bool,
}

impl Details {
    pub fn count(self) -> usize {
        usize::from(self.distance) + usize::from(self.score) + usize::from(self.position)
    }
}

/// The centre and the shape are known unless the source is empty.
#[derive(Default)]
pub struct Query {
    pub centre: Option<Point>,
    pub shape: Option<Shape>,
    pub details: Details,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the first `count` members that are found will do.
    pub any: bool,
    /// The index of the key to store to.
    pub destination: Option<usize>,
    pub stores_distance: bool,
}

impl Dialect {
    pub fn source(self, may_store: bool) -> usize {
        if self == Self::Search && may_store { 2 } else { 1 }
    }

    fn first_option(self, may_store: bool) -> usize {
        match self {
            Self::AroundPoint => 6,
            Self::AroundMember => 5,
            Self::Search => self.source(may_store) + 1,
        }
    }

    /// The source and every destination. A key spec would miss a repeated option, and it is the
    /// last that counts.
    pub fn keys(self, request: Arguments<'_>) -> Vec<(usize, KeyFlags)> {
        let (mut keys, mut index) = (vec![(1, RO | ACCESS)], self.first_option(true));
        while index + 1 < request.len() {
            if matches!(&*Word::new(request.at(index)), b"STORE" | b"STOREDIST") {
                index += 1;
                keys.push((index, OW | UPDATE));
            }
            index += 1;
        }
        keys
    }
}

impl Query {
    pub fn parse(
        args: Args<'_>,
        dialect: Dialect,
        may_store: bool,
        source: SortedSet<'_>,
    ) -> Outcome<Self> {
        let mut query = Self::default();
        match dialect {
            Dialect::AroundPoint => {
                query.centre = Some(Point::parse(args, 2)?);
                query.shape = Some(circle(args, 4)?);
            }
            Dialect::AroundMember => {
                query.centre = position(source, args.key(2))?;
                query.shape = query.centre.map(|_| circle(args, 3)).transpose()?;
            }
            Dialect::Search => query.destination = may_store.then_some(1),
        }

        let is_search = dialect == Dialect::Search;
        let (mut from_member, mut from_point) = (false, false);
        let mut index = dialect.first_option(may_store);
        while index < args.len() {
            let (at, is_box) = (index + 1, query.shape.map(|shape| shape.is_box));
            match (&*args.word(index), args.len() - at) {
                (b"WITHDIST", _) => query.details.distance = true,
                (b"WITHHASH", _) => query.details.score = true,
                (b"WITHCOORD", _) => query.details.position = true,
                (b"ANY", _) => query.any = true,
                (b"ASC", _) => query.order = Some(Order::Ascending),
                (b"DESC", _) => query.order = Some(Order::Descending),
                (b"COUNT", 1..) => {
                    args.integer(at)?;
                    query.count = Some(args.count(at, 1, Error::new("ERR COUNT must be > 0"))?);
                    index += 1;
                }
                (b"STOREDIST", _) if may_store && is_search => query.stores_distance = true,
                (word @ (b"STORE" | b"STOREDIST"), 1..) if may_store && !is_search => {
                    (query.destination, query.stores_distance) = (Some(at), word != b"STORE");
                    index += 1;
                }
                (b"FROMMEMBER", 1..) if is_search && !from_point => {
                    (query.centre, from_member) = (position(source, args.key(at))?, true);
                    index += 1;
                }
                (b"FROMLONLAT", 2..) if is_search && !from_member => {
                    (query.centre, from_point) = (Some(Point::parse(args, at)?), true);
                    index += 2;
                }
                (b"BYRADIUS", 2..) if is_search && is_box != Some(true) => {
                    query.shape = Some(circle(args, at)?);
                    index += 2;
                }
                (b"BYBOX", 3..) if is_search && is_box != Some(false) => {
                    query.shape = Some(rectangle(args, at)?);
                    index += 3;
                }
                _ => return Err(Error::SYNTAX),
            }
            index += 1;
        }
        query.check(args, is_search, from_member || from_point)?;
        Ok(query)
    }

    fn check(&self, args: Args<'_>, is_search: bool, has_centre: bool) -> Outcome {
        let missing = |choice| {
            let before = format!("ERR exactly one of {choice} can be specified for ");
            Err(Error::quoting(&before, args.at(0), ""))
        };
        if self.destination.is_some() && self.details.count() > 0 {
            let storing = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            let details = "WITHDIST, WITHHASH and WITHCOORD options";
            Err(format!("ERR {storing} is not compatible with {details}").into())
        } else if is_search && !has_centre {
            missing("FROMMEMBER or FROMLONLAT")
        } else if is_search && self.shape.is_none() {
            missing("BYRADIUS and BYBOX")
        } else if self.any && self.count.is_none() {
            Err(Error::new("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }
}

fn position(source: SortedSet<'_>, name: Key<'_>) -> Outcome<Option<Point>> {
    match source.score(name) {
        None if !source.is_empty() => Err(Error::new("ERR could not decode requested zset member")),
        score => Ok(score.map(Point::from_score)),
    }
}

fn length(args: Args<'_>, index: usize, name: &str) -> Outcome<f64> {
    args.double(index).map_err(|_| format!("ERR need numeric {name}").into())
}

fn circle(args: Args<'_>, index: usize) -> Outcome<Shape> {
    let radius = length(args, index, "radius")?;
    if radius < 0.0 {
        return Err(Error::new("ERR radius cannot be negative"));
    }
    let unit = sphere::unit(args.word(index + 1))?;
    Ok(Shape { is_box: false, half_width: radius, half_height: radius, unit })
}

fn rectangle(args: Args<'_>, index: usize) -> Outcome<Shape> {
    let (width, height) = (length(args, index, "width")?, length(args, index + 1, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(Error::new("ERR height or width cannot be negative"));
    }
    let unit = sphere::unit(args.word(index + 2))?;
    Ok(Shape { is_box: true, half_width: width / 2.0, half_height: height / 2.0, unit })
}

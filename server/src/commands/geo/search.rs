//! Finding the members in a circle or a box.

use store::sorted_set::{Boundary, Order, Scored, SortedSet};

use super::area::Area;
use super::grid::Point;
use super::query::Dialect::{self, AroundMember, AroundPoint, Search};
use super::query::{Details, Query};
use super::sphere::reply_distance;
use crate::command::prelude::*;
use crate::commands::sorted_sets::gathered::Gathered;
use crate::commands::sorted_sets::read;

const COMPLEXITY: &str = "O(log N + M) for M members in the grid cells that cover the area";

macro_rules! radius_syntax {
    ($centre:literal $(, $store:literal)?) => {
        concat!(
            "key ", $centre, " radius:double <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] ",
            "[(COUNT count:integer [ANY])] [<ASC|DESC>]" $(, $store)?
        )
    };
}

macro_rules! search_syntax {
    ($keys:literal, $options:literal) => {
        concat!(
            $keys,
            " <FROMMEMBER member|FROMLONLAT (longitude:double latitude:double)> ",
            "<(BYRADIUS radius:double <M|KM|FT|MI>)|(BYBOX width:double height:double ",
            "<M|KM|FT|MI>)> [<ASC|DESC>] [(COUNT count:integer [ANY])] ",
            $options
        )
    };
}

pub fn commands() -> Vec<Command> {
    let reader =
        |name, arity, handler| Command::data(name, arity, READONLY, handler).key(1, RO | ACCESS);
    let storer = |name, arity: i32, handler| {
        let destination = |word| KeySpec::after(word, -arity as isize, OW | UPDATE);
        let command = Command::data(name, arity, WRITE | DENYOOM, handler).key(1, RO | ACCESS);
        command.keys(destination("STORE")).keys(destination("STOREDIST"))
    };
    vec![
        reader("geosearch", -7, |cx| search(cx, Search, false))
            .doc("6.2.0", COMPLEXITY, "Finds the members in a circle or a box.")
            .syntax(search_syntax!("key", "[WITHCOORD] [WITHDIST] [WITHHASH]")),
        Command::data("geosearchstore", -8, WRITE | DENYOOM, |cx| search(cx, Search, true))
            .key(1, OW | UPDATE)
            .key(2, RO | ACCESS)
            .doc("6.2.0", COMPLEXITY, "Stores the members that are in a circle or a box.")
            .syntax(search_syntax!("destination:key source:key", "[STOREDIST]")),
        storer("georadius", -6, |cx| search(cx, AroundPoint, true))
            .key_finder(|request| AroundPoint.keys(request))
            .doc("3.2.0", COMPLEXITY, "Finds or stores the members near a point.")
            .deprecated("6.2.0", "`GEOSEARCH` or `GEOSEARCHSTORE` with `BYRADIUS`")
            .syntax(radius_syntax!(
                "longitude:double latitude:double",
                " [<STORE key:key|STOREDIST key:key>]"
            )),
        reader("georadius_ro", -6, |cx| search(cx, AroundPoint, false))
            .doc("3.2.10", COMPLEXITY, "Finds the members near a point.")
            .deprecated("6.2.0", "`GEOSEARCH` with `BYRADIUS`")
            .syntax(radius_syntax!("longitude:double latitude:double")),
        storer("georadiusbymember", -5, |cx| search(cx, AroundMember, true))
            .key_finder(|request| AroundMember.keys(request))
            .member(2)
            .doc("3.2.0", COMPLEXITY, "Finds or stores the members near another.")
            .deprecated("6.2.0", "`GEOSEARCH` or `GEOSEARCHSTORE` with `FROMMEMBER` and `BYRADIUS`")
            .syntax(radius_syntax!("member", " [<STORE key:key|STOREDIST key:key>]")),
        reader("georadiusbymember_ro", -5, |cx| search(cx, AroundMember, false))
            .member(2)
            .doc("3.2.10", COMPLEXITY, "Finds the members near another.")
            .deprecated("6.2.0", "`GEOSEARCH` with `FROMMEMBER` and `BYRADIUS`")
            .syntax(radius_syntax!("member")),
    ]
}

struct Hit<'a> {
    member: Scored<'a>,
    metres: f64,
    /// The number of hits before it, which decides between equal distances.
    serial: usize,
}

fn search(cx: &mut Context<'_>, dialect: Dialect, may_store: bool) -> Outcome {
    let source = read(cx.keys, cx.args.key(dialect.source(may_store)))?;
    let query = Query::parse(cx.args, dialect, may_store, source)?;
    let (mut hits, unit) = match query.centre.zip(query.shape) {
        Some((centre, shape)) => {
            (find(source, &Area::new(centre, shape), &query, cx.leeway)?, shape.unit)
        }
        None => (Vec::new(), 1.0),
    };
    arrange(&mut hits, &query);

    let Some(destination) = query.destination else {
        reply(cx.reply, &hits, query.details, unit);
        return Ok(());
    };
    let members = hits.iter().map(|hit| match query.stores_distance {
        true => Scored { score: hit.metres / unit, ..hit.member },
        false => hit.member,
    });
    let event = if dialect == Search { "geosearchstore" } else { "georadiusstore" };
    let members: Gathered = members.collect();
    let change = Change::new(Class::SortedSet, event).counting(members.len());
    members.store(cx, cx.args.key(destination), change)
}

fn find<'a>(
    source: SortedSet<'a>,
    area: &Area,
    query: &Query,
    leeway: Leeway,
) -> Outcome<Vec<Hit<'a>>> {
    let enough = query.count.filter(|_| query.any);
    let (mut hits, mut examined) = (Vec::new(), 0);
    let steps_each = Leeway::weigh(1, source.len(), source.footprint());
    for scores in area.cells().map(|cell| cell.scores()) {
        let ranks =
            source.ranks_between(Boundary::before(scores.start), Boundary::before(scores.end));
        for member in source.range(ranks, Order::Ascending) {
            examined += steps_each;
            leeway.allow(examined)?;
            if let Some(metres) = area.distance_inside(Point::from_score(member.score)) {
                hits.push(Hit { member, metres, serial: hits.len() });
                if Some(hits.len()) == enough {
                    return Ok(hits);
                }
            }
        }
    }
    Ok(hits)
}

/// Sorts only as many as are wanted. A count without an order means the nearest.
fn arrange(hits: &mut Vec<Hit<'_>>, query: &Query) {
    let nearest = (query.count.is_some() && !query.any).then_some(Order::Ascending);
    let Some(order) = query.order.or(nearest) else { return };
    // The bits of numbers that are not negative are in their order.
    let flip = if order == Order::Descending { u64::MAX } else { 0 };
    let place = |hit: &Hit<'_>| (hit.metres.to_bits() ^ flip, hit.serial);
    if let Some(count) = query.count.filter(|&count| count < hits.len()) {
        hits.select_nth_unstable_by_key(count, place);
        hits.truncate(count);
    }
    hits.sort_unstable_by_key(place);
}

fn reply(reply: &mut Reply, hits: &[Hit<'_>], details: Details, unit: f64) {
    reply.array(hits.len());
    for &Hit { member, metres, .. } in hits {
        if details.count() > 0 {
            reply.array(1 + details.count());
        }
        reply.bulk(member.name);
        if details.distance {
            reply_distance(reply, metres / unit);
        }
        if details.score {
            reply.integer(member.score as i64);
        }
        if details.position {
            Point::from_score(member.score).reply(reply);
        }
    }
}

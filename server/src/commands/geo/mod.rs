//! Places on the Earth, kept as sorted sets whose scores encode positions.

mod area;
mod grid;
mod query;
mod search;
mod sphere;

use grid::Point;
use sphere::Origin;

use super::sorted_sets::add::{Options, add};
use super::sorted_sets::read;
use crate::command::prelude::*;

pub fn family() -> Family {
    let reader = |name, arity, handler| {
        Command::data(name, arity, READONLY, handler).key(1, RO | ACCESS).member(2)
    };
    let mut commands = vec![
        Command::data("geoadd", -5, WRITE | DENYOOM, geoadd)
            .key(1, RW | UPDATE)
            .member(4)
            .doc("3.2.0", "O(log N) per member", "Adds members at positions, or moves them there.")
            .syntax("key [<NX|XX>] [CH] (longitude:double latitude:double member)..."),
        reader("geopos", -2, geopos)
            .doc("3.2.0", "O(1) per member", "Reads the longitudes and latitudes of members.")
            .syntax("key [member...]"),
        reader("geohash", -2, geohash)
            .doc("3.2.0", "O(1) per member", "Reads the positions of members as geohash strings.")
            .syntax("key [member...]"),
        reader("geodist", -4, geodist)
            .doc("3.2.0", "O(1)", "Measures the distance between two members.")
            .syntax("key member1 member2 [<M|KM|FT|MI>]"),
    ];
    commands.extend(search::commands());
    Family { group: "geo", category: Category::GEO, commands }
}

fn geoadd(cx: &mut Context<'_>) -> Outcome {
    let (args, mut options) = (cx.args, Options::default());
    let first = options.parse(args, false);
    let words = args.len() - first;
    if words == 0 || words % 3 != 0 || (options.only_new && options.only_present) {
        return Err(Error::SYNTAX);
    }
    add(cx, options, (first..args.len()).step_by(3), |at| {
        Ok((Point::parse(args, at)?.score(), args.key(at + 2)))
    })
}

fn geopos(cx: &mut Context<'_>) -> Outcome {
    reply_for_each(cx, |reply, point| match point {
        Some(point) => point.reply(reply),
        None => reply.null_array(),
    })
}

fn geohash(cx: &mut Context<'_>) -> Outcome {
    reply_for_each(cx, |reply, point| reply.bulk_or_null(point.map(Point::geohash)))
}

fn reply_for_each(cx: &mut Context<'_>, write: impl Fn(&mut Reply, Option<Point>)) -> Outcome {
    let set = read(cx.keys, cx.args.key(1))?;
    cx.reply.array(cx.args.len() - 2);
    set.scores(cx.args.keys(2), |score| write(cx.reply, score.map(Point::from_score)));
    Ok(())
}

fn geodist(cx: &mut Context<'_>) -> Outcome {
    let unit = match cx.args.len() {
        4 => 1.0,
        5 => sphere::unit(cx.args.word(4))?,
        _ => return Err(Error::SYNTAX),
    };
    let set = read(cx.keys, cx.args.key(1))?;
    let scores = [2, 3].map(|index| set.score(cx.args.key(index)));
    match scores.map(|score| score.map(Point::from_score).map(Origin::new)) {
        [Some(from), Some(to)] => sphere::reply_distance(cx.reply, from.metres_to(to) / unit),
        _ => cx.reply.null(),
    }
    Ok(())
}

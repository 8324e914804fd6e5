//! Adding members and changing their scores.

use store::sorted_set;

use super::change;
use crate::command::prelude::*;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("zadd", -4, WRITE | DENYOOM | FAST, |cx| zadd(cx, Options::default()))
            .key(1, RW | UPDATE)
            .member(3)
            .doc("1.2.0", "O(log N) per member", "Adds members, or gives them new scores.")
            .syntax("key [<NX|XX>] [<GT|LT>] [CH] [INCR] (score:double member)..."),
        Command::data("zincrby", 4, WRITE | DENYOOM | FAST, |cx| {
            zadd(cx, Options { increments: true, ..Options::default() })
        })
        .key(1, RW | ACCESS | UPDATE)
        .member(3)
        .doc("1.2.0", "O(log N)", "Adds to a member's score, which starts at zero.")
        .syntax("key increment:integer member"),
    ]
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub only_new: bool,
    pub only_present: bool,
    pub counts_changed: bool,
    only_higher: bool,
    only_lower: bool,
    increments: bool,
}

impl Options {
    /// Reads the options after the key, and returns the index of the argument that follows them.
    /// `compares` allows those that look at scores.
    #[inline]
    pub fn parse(&mut self, args: Args<'_>, compares: bool) -> usize {
        let mut index = 2;
        while let Some(word @ [b'A'..=b'z', ..]) = args.get(index) {
            *match &*Word::new(word) {
                b"NX" => &mut self.only_new,
                b"XX" => &mut self.only_present,
                b"CH" => &mut self.counts_changed,
                b"GT" if compares => &mut self.only_higher,
                b"LT" if compares => &mut self.only_lower,
                b"INCR" if compares => &mut self.increments,
                _ => break,
            } = true;
            index += 1;
        }
        index
    }

    #[inline]
    fn check(self, members: usize) -> Outcome {
        let exclusive = [self.only_new, self.only_higher, self.only_lower];
        Err(Error::new(if self.only_new && self.only_present {
            "ERR XX and NX options at the same time are not compatible"
        } else if exclusive.map(u8::from).iter().sum::<u8>() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.increments && members > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        }))
    }

    /// The score that a member is to have; `None` if the options leave it alone.
    #[inline]
    fn apply(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_present).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let refused = (self.only_higher && new <= old) || (self.only_lower && new >= old);
        (!self.only_new && !refused).then_some(new)
    }
}

#[inline]
fn zadd(cx: &mut Context<'_>, mut options: Options) -> Outcome {
    let args = cx.args;
    let first = options.parse(args, true);
    let pairs = (args.len() - first) / 2;
    if pairs == 0 || first + pairs * 2 < args.len() {
        return Err(Error::SYNTAX);
    }
    options.check(pairs)?;
    add(cx, options, (first..args.len()).step_by(2), |at| Ok((args.double(at)?, args.key(at + 1))))
}

/// Applies ZADD to the first key, and replies. `parse` reads the member at each of `starts`.
#[inline]
pub fn add<'a>(
    cx: &mut Context<'_>,
    options: Options,
    mut starts: impl ExactSizeIterator<Item = usize>,
    parse: impl Fn(usize) -> Outcome<(f64, Key<'a>)>,
) -> Outcome {
    match starts.len() {
        1 => add_parsed(cx, options, &[parse(starts.next().expect("one member"))?]),
        _ => add_parsed(cx, options, &starts.map(parse).collect::<Outcome<Vec<_>>>()?),
    }
}

fn add_parsed(cx: &mut Context<'_>, options: Options, members: &[(f64, Key<'_>)]) -> Outcome {
    let limits = cx.config.sorted_set_limits();
    let (mut added, mut changed, mut last) = (0, 0, None);
    cx.keys.write(cx.args.key(1), |slot| {
        if sorted_set::read(slot.entry())?.is_empty() && options.only_present {
            return Ok(Change::NONE);
        }
        sorted_set::expect(slot, members.len(), limits);
        sorted_set::for_each(slot, members.iter().map(|&(_, name)| name), |slot, index, name| {
            sorted_set::update(slot, name, limits, |old| {
                last = options.apply(old, members[index].0);
                let new = last.filter(|&new| !new.is_nan() && Some(new) != old)?;
                added += usize::from(old.is_none());
                changed += 1;
                Some(new)
            });
        });
        Ok(change(if options.increments { "zincr" } else { "zadd" }).times(changed))
    })?;
    match last {
        _ if !options.increments => {
            cx.reply.count(if options.counts_changed { changed } else { added });
        }
        Some(score) if score.is_nan() => {
            return Err(Error::new("ERR resulting score is not a number (NaN)"));
        }
        score => super::output::score_or_null(cx.reply, score),
    }
    Ok(())
}

//! The counted form that SRANDMEMBER, HRANDFIELD and ZRANDMEMBER share.

use std::hash::Hash;

use ahash::AHashSet;
use fastrand::Rng;

use crate::command::prelude::*;

/// More picks than this, each a cache miss, are not made on the main thread.
const PICKS_AT_ONCE: usize = 256;
/// Distinct picks walk the whole collection once they want one member in this many.
const WALK_RATIO: usize = 8;

/// A frozen collection to pick from.
pub trait Pool: Send + 'static {
    /// Names one member, such as by its rank or its position.
    type Pick: Copy + Eq + Hash + Send;
    type Cursor: Default + Send;

    /// Never zero.
    fn size(&self) -> usize;
    /// The bytes that it keeps alive.
    fn weight(&self) -> usize;
    fn pick(&self, rng: &mut Rng) -> Self::Pick;
    /// The member at `cursor`, which moves past it.
    fn walk(&self, cursor: &mut Self::Cursor) -> Option<Self::Pick>;
    /// Writes the member's name, and then its value if `with_value`.
    fn write(&self, pick: Self::Pick, with_value: bool, reply: &mut Reply);
}

#[derive(Clone, Copy)]
pub struct Draw {
    count: usize,
    repeats: bool,
    pub with_values: bool,
}

impl Draw {
    /// Reads `[count [option]]` after the key; `None` if there is no count. `option` is the word
    /// that asks for values too.
    pub fn parse(args: Args<'_>, option: Option<&[u8]>) -> Outcome<Option<Self>> {
        match args.len() {
            2 => return Ok(None),
            4.. if option.is_none() => return Err(Error::SYNTAX),
            _ => {}
        }
        let count = args.integer_in(2, -i64::MAX..=i64::MAX)?;
        let with_values = args.len() > 3;
        if args.len() > 4 || (with_values && option != Some(&args.word(3))) {
            return Err(Error::SYNTAX);
        }
        if with_values && count.abs() > i64::MAX / 2 {
            return Err(Error::new("ERR value is out of range"));
        }
        Ok(Some(Self { count: count.unsigned_abs() as usize, repeats: count < 0, with_values }))
    }

    /// Replies from the `size` members of a packed value. `write` is as [`Pool::write`].
    pub fn reply_packed<M: Copy>(
        self,
        reply: &mut Reply,
        rng: &mut Rng,
        size: usize,
        members: impl Iterator<Item = M>,
        write: impl Fn(M, bool, &mut Reply),
    ) {
        let count = self.header(reply, size);
        let write = |member, reply: &mut Reply| {
            self.open_item(reply);
            write(member, self.with_values, reply);
        };
        if !self.repeats {
            let mut selection = Selection::new(count, size);
            let chosen = members.filter(|_| selection.takes_next(rng));
            chosen.take(count).for_each(|member| write(member, reply));
        } else if count <= PICKS_AT_ONCE {
            let members: Vec<M> = members.collect();
            (0..count).for_each(|_| write(members[rng.usize(..size)], reply));
        } else {
            let (mut encoded, mut ends) = (Reply::default(), vec![0]);
            encoded.set_protocol(reply.protocol());
            for member in members {
                write(member, &mut encoded);
                ends.push(encoded.weight());
            }
            let (encoded, mut rng) = (encoded.into_bytes(), rng.fork());
            repeat(reply, count, encoded.len(), move |reply| {
                let index = rng.usize(..size);
                reply.raw(&encoded[ends[index]..ends[index + 1]]);
            });
        }
    }

    /// However large the count, the reply takes little memory: it is made as the client reads it.
    pub fn reply_frozen<P: Pool>(self, reply: &mut Reply, rng: &mut Rng, pool: P) {
        let count = self.header(reply, pool.size());
        let walks = !self.repeats && count >= pool.size() / WALK_RATIO;
        let (mut selection, mut cursor) =
            (Selection::new(count, pool.size()), P::Cursor::default());
        let (mut seen, mut rng) = (AHashSet::new(), rng.fork());
        let weight = pool.weight() / pool.size() * count.min(pool.size());
        repeat(reply, count, weight, move |reply| {
            let pick = loop {
                if walks {
                    let pick = pool.walk(&mut cursor).expect("the selection ends in time");
                    if selection.takes_next(&mut rng) {
                        break pick;
                    }
                } else {
                    let pick = pool.pick(&mut rng);
                    if self.repeats || seen.insert(pick) {
                        break pick;
                    }
                }
            };
            self.open_item(reply);
            pool.write(pick, self.with_values, reply);
        });
    }

    /// Returns the number of picks.
    fn header(self, reply: &mut Reply, size: usize) -> usize {
        let count = if self.repeats { self.count } else { self.count.min(size) };
        reply.array(if self.with_values && !reply.is_resp3() { count * 2 } else { count });
        count
    }

    fn open_item(self, reply: &mut Reply) {
        if self.with_values && reply.is_resp3() {
            reply.array(2);
        }
    }
}

/// Chooses some of a sequence in one pass, every choice being equally likely.
pub struct Selection {
    wanted: usize,
    left: usize,
}

impl Selection {
    pub fn new(wanted: usize, size: usize) -> Self {
        Self { wanted, left: size }
    }

    #[inline]
    pub fn takes_next(&mut self, rng: &mut Rng) -> bool {
        let takes = rng.usize(..self.left) < self.wanted;
        self.left -= 1;
        self.wanted -= usize::from(takes);
        takes
    }
}

fn repeat(
    reply: &mut Reply,
    mut count: usize,
    weight: usize,
    mut write: impl FnMut(&mut Reply) + Send + 'static,
) {
    let at_once = count <= PICKS_AT_ONCE;
    let mut next = move |reply: &mut Reply| {
        let Some(left) = count.checked_sub(1) else { return false };
        count = left;
        write(reply);
        true
    };
    if at_once {
        return reply.items(weight, next);
    }
    reply.stream(weight, move |reply: &mut Reply| {
        for _ in 0..PICKS_AT_ONCE * 4 {
            if !next(reply) {
                return Progress::Done;
            } else if reply.slice_is_full() {
                break;
            }
        }
        Progress::More
    });
}

//! A command's result, copied out of the keys that it came from.

use std::ops::Range;

use store::sorted_set::{self, Scored};

use super::output::Layout;
use crate::command::prelude::*;
use crate::commands::shared::destination::store_result;

struct Member {
    score: f64,
    name: Range<usize>,
}

impl Member {
    #[inline]
    fn read<'a>(&self, names: &'a [u8]) -> Scored<'a> {
        Scored { score: self.score, name: &names[self.name.clone()] }
    }
}

#[derive(Default)]
pub struct Gathered {
    members: Vec<Member>,
    names: Vec<u8>,
}

impl Gathered {
    #[inline]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Scored<'_> {
        self.members[index].read(&self.names)
    }

    #[inline]
    pub fn score_mut(&mut self, index: usize) -> &mut f64 {
        &mut self.members[index].score
    }

    #[inline]
    pub fn push(&mut self, Scored { score, name }: Scored<'_>) {
        let start = self.names.len();
        self.names.extend_from_slice(name);
        self.members.push(Member { score, name: start..self.names.len() });
    }

    pub fn weight(&self) -> usize {
        self.names.len() + size_of_val(&self.members[..])
    }

    /// Replies with the members in order.
    pub fn reply(mut self, reply: &mut Reply, with_scores: bool) {
        self.sort();
        let (layout, mut indexes) = (Layout::new(with_scores, reply), 0..self.len());
        layout.header(reply, self.len());
        reply.items(self.weight(), move |reply| {
            indexes.next().map(|index| layout.write(reply, self.get(index))).is_some()
        });
    }

    /// Makes the members, whose names differ, the value of `key`, and replies with their number.
    pub fn store(mut self, cx: &mut Context<'_>, key: Key<'_>, change: Change) -> Outcome {
        self.sort();
        let members = self.members.iter().map(|member| member.read(&self.names));
        let limits = cx.config.sorted_set_limits();
        store_result(cx, key, self.len(), change, |slot| {
            sorted_set::store(slot, members, limits);
        })
    }

    fn sort(&mut self) {
        self.members.sort_unstable_by(|a, b| match a.score == b.score {
            true => a.read(&self.names).name.cmp(b.read(&self.names).name),
            false => a.score.total_cmp(&b.score),
        });
    }
}

impl<'a> FromIterator<Scored<'a>> for Gathered {
    fn from_iter<I: IntoIterator<Item = Scored<'a>>>(members: I) -> Self {
        let mut gathered = Self::default();
        members.into_iter().for_each(|member| gathered.push(member));
        gathered
    }
}

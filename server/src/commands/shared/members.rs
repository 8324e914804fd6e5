//! Replies from the table that a large set or hash is. They are encoded as the client reads them.

use std::sync::Arc;

use fastrand::Rng;
use resp::CHUNK_SIZE;
use store::Object;
use store::members::{Cursor, Members, Position};

use super::random::Pool;
use crate::command::prelude::*;

/// What a listing gives of each member.
#[derive(Clone, Copy)]
pub struct Parts {
    pub names: bool,
    pub values: bool,
}

impl Parts {
    pub const NAMES: Self = Self { names: true, values: false };
    pub const VALUES: Self = Self { names: false, values: true };
    pub const BOTH: Self = Self { names: true, values: true };
}

/// Every member, after a header that the caller has written.
pub fn list(reply: &mut Reply, table: Arc<Members>, parts: Parts) {
    let mut cursor = Cursor::default();
    reply.items(table.footprint(), move |reply| {
        let position = table.next_position(&mut cursor);
        position.map(|position| write(reply, &table, position, parts)).is_some()
    });
}

#[inline]
pub fn write(reply: &mut Reply, table: &Arc<Members>, position: Position, parts: Parts) {
    let member = table.at(position);
    if parts.names {
        reply.bulk(member.name);
    }
    if parts.values && member.payload.len() > CHUNK_SIZE {
        stream_value(reply, table.clone(), position);
    } else if parts.values {
        reply.bulk(member.payload);
    }
}

#[cold]
fn stream_value(reply: &mut Reply, table: Arc<Members>, position: Position) {
    let (len, mut sent) = (table.at(position).payload.len(), 0);
    reply.bulk_header(len);
    reply.stream(len, move |reply: &mut Reply| {
        let end = len.min(sent + CHUNK_SIZE);
        reply.raw(&table.at(position).payload[sent..end]);
        sent = end;
        if sent < len { Progress::More } else { Progress::Done }
    });
    reply.bulk_end();
}

impl Pool for Arc<Members> {
    type Pick = Position;
    type Cursor = Cursor;

    fn size(&self) -> usize {
        self.len()
    }

    fn weight(&self) -> usize {
        self.footprint()
    }

    fn pick(&self, rng: &mut Rng) -> Position {
        self.random(rng).expect("a pool has members")
    }

    fn walk(&self, cursor: &mut Cursor) -> Option<Position> {
        self.next_position(cursor)
    }

    fn write(&self, pick: Position, with_value: bool, reply: &mut Reply) {
        write(reply, self, pick, Parts { names: true, values: with_value });
    }
}

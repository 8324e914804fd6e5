//! Handing a group's entries to one consumer. Each step is recorded with its time and its count,
//! so that it replays alike.

use store::stream::{Extent, Group, Id, Log, Pending, Span};

use super::event;
use super::ids::IdText;
use super::ranges::{reply_record, reply_span};
use crate::command::prelude::*;
use crate::engine::Rewrite;

/// A count of deliveries stops here, where XNACK's FATAL puts it.
pub const MOST_DELIVERIES: u64 = i64::MAX as u64;

/// What one delivery costs in steps of [`Leeway`].
pub const STEPS_PER_ENTRY: usize = 2;

#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub limit: usize,
    pub no_ack: bool,
    /// Pending entries that have been idle for this long come before new ones.
    pub claim_after: Option<u64>,
}

pub struct Delivery<'a> {
    pub group: &'a mut Group,
    pub log: &'a Log,
    /// Of the key, the group and the consumer.
    names: [&'a [u8]; 3],
    effects: &'a mut Rewrite,
    now: Millis,
    change: Change,
    /// Whether the consumer is new, and no recorded claim would create it.
    is_unrecorded: bool,
}

pub fn one_more(deliveries: u64) -> u64 {
    deliveries.min(MOST_DELIVERIES - 1) + 1
}

/// A released entry counts as idle for any length of time.
pub fn has_idled(pending: &Pending, millis: u64, now: Millis) -> bool {
    pending.owner.is_none() || now.saturating_sub(pending.delivered_at()) >= millis
}

impl<'a> Delivery<'a> {
    /// Notes that the consumer was seen, and creates it if need be.
    #[inline]
    pub fn begin(
        group: &'a mut Group,
        log: &'a Log,
        names: [&'a [u8]; 3],
        effects: &'a mut Rewrite,
        now: Millis,
    ) -> Self {
        let [.., consumer] = names;
        let is_new = group.consumer_mut(consumer).map(|known| known.seen_at = now).is_none();
        if is_new {
            group.add_consumer(consumer, now);
        }
        let change = event("xgroup-createconsumer").times(is_new.into());
        Self { group, log, names, effects, now, change, is_unrecorded: is_new }
    }

    pub fn end(self) -> Change {
        if self.is_unrecorded {
            let [key, group, consumer] = self.names;
            let words = [&b"XGROUP"[..], b"CREATECONSUMER", key, group, consumer];
            self.effects.instead(|effect| effect.bulks(words));
        }
        self.change
    }

    /// Makes an entry that is in the log pending for the consumer.
    #[inline]
    pub fn assign(&mut self, id: Id, time: Millis, deliveries: u64) {
        let [key, group, consumer] = self.names;
        self.group.assign(id, consumer, time, deliveries);
        self.is_unrecorded = false;
        self.record(Change::UNANNOUNCED.times(1), |effect| {
            let (id, [mut a, mut b]) = (IdText::new(id), [itoa::Buffer::new(); 2]);
            let (time, count) = (a.format(time).as_bytes(), b.format(deliveries).as_bytes());
            effect.bulks([
                &b"XCLAIM"[..],
                key,
                group,
                consumer,
                b"0",
                id.as_ref(),
                b"TIME",
                time,
                b"RETRYCOUNT",
                count,
                b"FORCE",
                b"JUSTID",
            ]);
        });
    }

    pub fn mark_active(&mut self) {
        if let Some(consumer) = self.group.consumer_mut(self.names[2]) {
            consumer.active_at = Some(self.now);
        }
    }

    /// Takes an entry that is no longer in the log off the pending list.
    pub fn forget(&mut self, id: Id) {
        let [key, group, _] = self.names;
        if self.group.acknowledge(id) {
            self.record(Change::UNANNOUNCED.times(1), |effect| {
                effect.bulks([b"XACK", key, group, IdText::new(id).as_ref()])
            });
        }
    }

    /// Call it after moving the group's last delivered id.
    pub fn record_position(&mut self) {
        let [key, group, _] = self.names;
        let (id, read) = (self.group.last_delivered, self.group.entries_read);
        self.record(Change::UNANNOUNCED, |effect| {
            let (id, mut digits) = (IdText::new(id), itoa::Buffer::new());
            let read = digits.format(read.map_or(-1, |read| (read as i64).max(-1))).as_bytes();
            effect.bulks([&b"XGROUP"[..], b"SETID", key, group, id.as_ref(), b"ENTRIESREAD", read]);
        });
    }

    /// Replies with the consumer's own pending entries after an id, which is always an answer.
    pub fn again(&mut self, reply: &mut Reply, after: Id, limit: usize) -> bool {
        let consumer = self.group.consumer(self.names[2]).expect("it was created");
        let ids = consumer.pending_from(after).filter(|&id| id > after);
        let ids: Vec<_> = ids.take(limit).collect();
        reply.array(ids.len());
        for id in ids {
            if let Some(record) = self.log.get(id) {
                reply_record(reply, record, 2);
                self.assign(id, self.now, one_more(self.deliveries(id)));
            } else {
                reply.array(2);
                reply.bulk(IdText::new(id));
                reply.null_array();
            }
        }
        true
    }

    /// Replies with claimed and new entries. Returns false if there are none.
    #[inline]
    pub fn fresh(&mut self, reply: &mut Reply, extent: Extent, reading: Reading) -> bool {
        let (log, start) = (self.log, reply.mark());
        let claimed = reading.claim_after.map_or(0, |idle| self.claim(reply, idle, reading.limit));
        let (span, mut new) = (Span::ALL.after(self.group.last_delivered), 0);
        for record in log.read(span).take(reading.limit - claimed) {
            new += 1;
            extent.advance(self.group, record.id);
            if !reading.no_ack {
                self.assign(record.id, self.now, 1);
            }
            if reading.claim_after.is_some() {
                reply_record(reply, record, 4);
                reply.count(0);
                reply.count(0);
            }
        }
        if new > 0 {
            self.record_position();
        }
        if claimed > 0 || (new > 0 && !reading.no_ack) {
            self.mark_active();
        }
        match reading.claim_after {
            Some(_) => reply.insert(start, |reply| reply.array(claimed + new)),
            None if new > 0 => reply_span(reply, log, span, new),
            None => {}
        }
        claimed + new > 0
    }

    /// When a consumer that found nothing to claim should look again.
    pub fn next_claim(&self, idle: u64) -> Millis {
        // Whatever is delivered from now on has yet to idle; this only keeps the looks rare.
        const LEAST_PAUSE: u64 = 100;
        let oldest = self.group.by_idleness().find(|&(id, _)| self.log.get(id).is_some());
        match oldest {
            Some((_, time)) => time.saturating_add(idle),
            None => self.now.saturating_add(idle.max(LEAST_PAUSE)),
        }
    }

    fn claim(&mut self, reply: &mut Reply, idle: u64, limit: usize) -> usize {
        let (log, now) = (self.log, self.now);
        let due =
            self.group.by_idleness().take_while(|(_, time)| now.saturating_sub(*time) >= idle);
        let due: Vec<_> =
            due.filter_map(|(id, time)| Some((log.get(id)?, time))).take(limit).collect();
        for &(record, time) in &due {
            let deliveries = self.deliveries(record.id);
            reply_record(reply, record, 4);
            reply.integer(now.saturating_sub(time) as i64);
            reply.integer(deliveries as i64);
            self.assign(record.id, now, one_more(deliveries));
        }
        due.len()
    }

    fn deliveries(&self, id: Id) -> u64 {
        self.group.pending(id).map_or(0, |pending| pending.deliveries)
    }

    #[inline]
    fn record(&mut self, change: Change, encode: impl FnOnce(&mut Reply)) {
        self.change = self.change.and(change);
        self.effects.instead(encode);
    }
}

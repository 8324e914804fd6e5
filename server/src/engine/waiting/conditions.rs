//! Clients that wait for something other than a key, such as a save or a replica.

use std::collections::BTreeMap;

use crate::command::{Command, Condition, Error};
use crate::engine::{Engine, Ticks};
use crate::mail::{ClientKey, RETAINED_BYTES};

struct Waiting {
    condition: Condition,
    command: &'static Command,
    deadline: Option<Ticks>,
}

#[derive(Default)]
pub(in crate::engine) struct Conditions {
    waiting: BTreeMap<ClientKey, Waiting>,
    /// No deadline is earlier.
    next_deadline: Option<Ticks>,
    may_hold: bool,
}

impl Conditions {
    /// Has them all looked at again, since something has moved.
    pub fn recheck(&mut self) {
        self.may_hold = !self.waiting.is_empty();
    }

    pub fn next_deadline(&self) -> Option<Ticks> {
        if self.may_hold { Some(0) } else { self.next_deadline }
    }

    pub fn blocks(&self, key: ClientKey) -> bool {
        self.waiting.get(&key).is_some_and(|waiting| waiting.condition.is_block)
    }

    pub fn blocked(&self) -> impl Iterator<Item = ClientKey> {
        self.waiting.keys().copied().filter(|&key| self.blocks(key))
    }

    pub fn forget(&mut self, key: ClientKey) {
        self.waiting.remove(&key);
    }
}

impl Engine {
    pub(in crate::engine) fn await_condition(
        &mut self,
        key: ClientKey,
        command: &'static Command,
        condition: Condition,
    ) {
        let (clock, conditions) = (&self.executor.clock, &mut self.conditions);
        let deadline = condition.timeout.map(|timeout| clock.ticks() + clock.ticks_in(timeout));
        conditions.next_deadline = conditions.next_deadline.into_iter().chain(deadline).min();
        conditions.waiting.insert(key, Waiting { condition, command, deadline });
    }

    pub(in crate::engine) fn check_conditions(&mut self) {
        let now = self.executor.clock.ticks();
        if self.conditions.next_deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        self.conditions.may_hold = false;
        let waiting = self.conditions.waiting.iter();
        let keys: Vec<_> = waiting.map(|(&key, waiting)| (key, waiting.deadline)).collect();
        for (key, deadline) in keys {
            self.check_condition(key, deadline.is_some_and(|deadline| deadline <= now), None);
        }
        self.conditions.next_deadline =
            self.conditions.waiting.values().filter_map(|it| it.deadline).min();
    }

    /// Ends the wait if its condition holds, if it `is_over`, or with an `error`.
    pub(in crate::engine) fn check_condition(
        &mut self,
        key: ClientKey,
        is_over: bool,
        error: Option<Error>,
    ) {
        let Some(mut waiting) = self.conditions.waiting.remove(&key) else { return };
        let (outer, mut reply) =
            (self.act_for(Some(key)), self.spare_reply.take().unwrap_or_default());
        reply.set_protocol(self.clients[key].protocol);
        match error.map(Err).or_else(|| (waiting.condition.check)(self, &mut reply, is_over)) {
            None => _ = self.conditions.waiting.insert(key, waiting),
            Some(outcome) => {
                if let Err(error) = outcome {
                    self.executor.stats.count_failure(waiting.command, &error);
                    reply.error(error.text());
                }
                self.clients.post(key, &mut self.outboxes);
                self.outbox_of(key).reply.append(&mut reply);
                self.end_wait(key);
            }
        }
        reply.clear(RETAINED_BYTES);
        self.spare_reply = Some(reply);
        self.act_for(outer);
    }
}

//! Nothing that reveals a write leaves before that write is logged.
//!
//! Each client remembers the last round of the log that it may have seen a write of. Its deliveries
//! wait here, in order, until the log has passed that round. The end of a run waits with them, so a
//! slow disk holds at most one run of each client.

use std::collections::VecDeque;

use resp::Mark;

use crate::engine::{Client, Engine};
use crate::mail::{Action, Class, ClientKey, Delivery, Outbox, RETAINED_BYTES};
use crate::persistence::Round;

/// The addressee of what was held for a client that has gone.
const NOBODY: ClientKey = ClientKey(u32::MAX);

struct Held {
    round: Round,
    outboxes: Vec<Outbox>,
    /// Bytes for clients that get output without asking.
    pushed: Vec<(ClientKey, usize)>,
}

#[derive(Default)]
pub(in crate::engine) struct Holding {
    /// The client for which the keyspace is being read and written.
    acting: Option<ClientKey>,
    pub logged: Round,
    /// The last round that any client waits for.
    awaited: Round,
    /// Oldest round first.
    held: VecDeque<Held>,
    spare: Vec<Held>,
    /// Deliveries that have been looked at, and may leave.
    released: Vec<Outbox>,
}

impl Holding {
    pub fn new(io_loops: usize) -> Self {
        Self { released: outboxes(io_loops), ..Self::default() }
    }

    fn for_round(&mut self, round: Round) -> &mut Held {
        let index = self.held.partition_point(|held| held.round < round);
        if self.held.get(index).is_none_or(|held| held.round != round) {
            let (outboxes, pushed) = match self.spare.pop() {
                Some(spare) => (spare.outboxes, spare.pushed),
                None => (outboxes(self.released.len()), Vec::new()),
            };
            self.held.insert(index, Held { round, outboxes, pushed });
        }
        &mut self.held[index]
    }

    pub fn await_round(&mut self, client: &mut Client, round: Round) {
        client.awaits = client.awaits.max(round);
        self.awaited = self.awaited.max(round);
    }

    /// The key may be given to a new client before the log moves on.
    pub fn forget(&mut self, key: ClientKey) {
        for held in &mut self.held {
            held.pushed.retain(|&(client, _)| client != key);
            let deliveries = held.outboxes.iter_mut().flat_map(|outbox| &mut outbox.deliveries);
            deliveries.filter(|it| it.client == key).for_each(|it| it.client = NOBODY);
        }
        self.acting.take_if(|acting| *acting == key);
    }
}

impl Engine {
    /// Charges what has been revealed so far to the client that was acting, which it returns, and
    /// goes on for another.
    #[inline]
    pub(in crate::engine) fn act_for(&mut self, client: Option<ClientKey>) -> Option<ClientKey> {
        let previous = std::mem::replace(&mut self.holding.acting, client);
        self.charge_stream(previous);
        let unlogged = &mut self.executor.keyspace.unlogged;
        let revealed = unlogged.revealed;
        self.holding.awaited = self.holding.awaited.max(revealed);
        self.clients.charge_messages(revealed);
        if let Some(previous) = previous {
            self.clients[previous].awaits = self.clients[previous].awaits.max(revealed);
        }
        unlogged.revealed = client.map_or(0, |client| self.clients[client].awaits);
        previous
    }

    /// Brings the acting client's record of what it has seen and written up to date.
    pub fn settle_acting_client(&mut self) {
        self.act_for(self.holding.acting);
    }

    /// Passes effects on to the log and the replicas, and returns the output that may leave now, by I/O loop.
    pub fn release_output(&mut self) -> &mut [Outbox] {
        self.settle_acting_client();
        self.pump_log();
        self.pump_stream();
        let Holding { awaited, logged, released, .. } = &self.holding;
        if awaited <= logged && released.iter().all(Outbox::is_empty) {
            return &mut self.outboxes;
        }
        self.sort_deliveries();
        &mut self.holding.released
    }

    fn sort_deliveries(&mut self) {
        let mut over_limit = Vec::new();
        let limits = &self.executor.config.client_output_buffer_limit;
        for (io_loop, outbox) in self.outboxes.iter_mut().enumerate() {
            let mut start = Mark::default();
            for Delivery { client: key, end, action } in outbox.deliveries.drain(..) {
                let range = std::mem::replace(&mut start, end)..end;
                let client = self.clients.get_mut(key).filter(|it| it.awaits > self.holding.logged);
                let Some(client) = client else {
                    let target = &mut self.holding.released[io_loop];
                    outbox.reply.take(range, |part| target.reply.add(part));
                    target.deliver(key, action);
                    continue;
                };
                let held = self.holding.for_round(client.awaits);
                let target = &mut held.outboxes[io_loop];
                let before = target.reply.weight();
                outbox.reply.take(range, |part| target.reply.add(part));
                if matches!(action, Action::Close) {
                    target.deliver(NOBODY, Action::Nothing);
                    self.holding.released[io_loop].deliver(key, action);
                    continue;
                }
                target.deliver(key, action);
                if client.class() != Class::Normal {
                    let bytes = target.reply.weight() - before;
                    held.pushed.push((key, bytes));
                    client.held_bytes += bytes;
                    let limit = client.class().limit(limits).hard_bytes as usize;
                    if limit != 0 && client.held_bytes >= limit && !client.closing {
                        over_limit.push(key);
                    }
                }
            }
            outbox.reply.clear(RETAINED_BYTES);
        }
        for key in over_limit {
            tracing::warn!("Closing a client whose output waits for the AOF and reached its limit");
            self.kill(key);
        }
    }

    /// Lets go of what waited for rounds up to this one. Returns how many runs that ends.
    pub(in crate::engine) fn release_through(&mut self, logged: Round) -> usize {
        // What is not sorted yet must come after what was held before it.
        self.settle_acting_client();
        self.sort_deliveries();
        self.holding.logged = logged;
        self.executor.keyspace.unlogged.note_logged(logged);
        let mut runs = 0;
        while let Some(mut held) = self.holding.held.pop_front_if(|held| held.round <= logged) {
            for (key, bytes) in held.pushed.drain(..) {
                self.clients[key].held_bytes -= bytes;
            }
            for (from, to) in held.outboxes.iter_mut().zip(&mut self.holding.released) {
                runs += from
                    .deliveries
                    .iter()
                    .filter(|it| matches!(it.action, Action::Ready(_)))
                    .count();
                to.append(from);
            }
            self.holding.spare.push(held);
        }
        runs
    }
}

fn outboxes(count: usize) -> Vec<Outbox> {
    (0..count).map(|_| Outbox::default()).collect()
}

//! `maxmemory-clients`: closes the largest clients while all of them together hold too much.

use std::collections::BinaryHeap;
use std::time::Duration;

use tracing::info;

use crate::config::MemoryShare;
use crate::engine::{Client, Engine, Modes, Ticks};
use crate::mail::Class;

/// Under a lower limit, nobody could connect to raise it.
const LEAST_LIMIT: usize = 128 << 10;
/// Counting takes this fraction of the main thread's time at most.
const COST_DIVISOR: Ticks = 32;
/// Other threads fill the buffers, so the main thread sleeps no longer than this.
pub(in crate::engine) const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// What a client's subscription, watch or prefix takes: the name is in its list and in the server's.
pub(in crate::engine) fn cost_of_name(name: &[u8]) -> usize {
    2 * (name.len() + size_of::<Box<[u8]>>()) + size_of::<[usize; 4]>()
}

#[derive(Default)]
pub(in crate::engine) struct ClientLimit {
    total: usize,
    next_count: Ticks,
}

impl ClientLimit {
    pub fn reconsider(&mut self) {
        self.next_count = 0;
    }
}

impl Client {
    /// All the memory that is held for it.
    pub fn footprint(&self) -> usize {
        size_of::<Self>()
            + (self.gauges.input.get() + self.gauges.output.get()) as usize
            + self.held_bytes
            + self.backlog.as_ref().map_or(0, |backlog| backlog.work.requests.packed_size())
            + self.transaction.as_ref().map_or(0, |transaction| transaction.bytes)
            + self.watched_bytes
            + self.subscriptions.bytes
            + self.tracking.as_ref().map_or(0, |mode| mode.prefix_bytes)
    }

    /// Whether it is a user's connection, and not a link between servers.
    pub fn is_ordinary(&self) -> bool {
        matches!(self.class(), Class::Normal | Class::Subscriber | Class::Monitor)
            && !self.modes.contains(Modes::REPLAYING)
    }
}

impl Engine {
    #[inline]
    pub(in crate::engine) fn limit_of_clients(&self) -> Option<usize> {
        let config = &self.executor.config;
        let bytes = match config.maxmemory_clients {
            MemoryShare::Bytes(bytes) => bytes,
            MemoryShare::Percent(percent) => {
                (config.maxmemory as f64 * f64::from(percent) / 100.0) as u64
            }
        };
        (bytes != 0).then(|| LEAST_LIMIT.max(bytes as usize))
    }

    /// Requests that have arrived count too, so call it before a batch is executed.
    #[inline]
    pub(in crate::engine) fn limit_clients(&mut self) {
        if let Some(limit) = self.limit_of_clients().filter(|_| self.busy.is_none()) {
            self.evict_clients(limit);
        }
    }

    fn evict_clients(&mut self, limit: usize) {
        let requests = &self.work.requests;
        let sizes = self.runs.iter().map(|run| {
            (run.client, run.range.clone().map(|index| requests.get(index).size()).sum::<usize>())
        });
        let arrived: usize = sizes.clone().map(|(_, size)| size).sum();
        let start = self.executor.clock.ticks();
        if start < self.client_limit.next_count
            && (arrived == 0 || self.client_limit.total + arrived <= limit)
        {
            return;
        }
        let ordinary = || self.clients.iter().filter(|(_, client)| client.is_ordinary());
        let mut total = arrived + ordinary().map(|(_, client)| client.footprint()).sum::<usize>();
        let mut largest = BinaryHeap::new();
        if total > limit {
            let arrivals: ahash::HashMap<_, _> = sizes.collect();
            let evictable =
                ordinary().filter(|(_, client)| !client.modes.contains(Modes::NO_EVICT));
            largest.extend(
                evictable.map(|(key, client)| {
                    (client.footprint() + arrivals.get(&key).unwrap_or(&0), key)
                }),
            );
        }
        while let Some((size, key)) = largest.pop().filter(|_| total > limit) {
            info!(
                "Closing {}, which holds {size} bytes, for maxmemory-clients",
                self.clients[key].peer
            );
            self.executor.stats.evicted_clients += 1;
            self.kill(key);
            total = total.saturating_sub(size);
        }
        self.executor.clock.advance();
        let cost = self.executor.clock.ticks() - start;
        let pause = (cost * COST_DIVISOR).min(self.executor.clock.ticks_in(10 * LONGEST_SLEEP));
        self.client_limit =
            ClientLimit { total: total.saturating_sub(arrived), next_count: start + pause };
    }
}

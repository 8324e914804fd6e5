//! Executes a client's requests in order, and keeps the rest when it has to stop.

use std::ops::Range;

use super::clients::Backlog;
use super::{Engine, Host};
use crate::command::Args;
use crate::mail::{Action, ClientKey, HIGH_WATER_MARK, Work};

impl Engine {
    #[inline]
    pub(super) fn run_from_batch(
        &mut self,
        client: ClientKey,
        work: &Work,
        range: Range<usize>,
        host: &mut dyn Host,
    ) {
        let rest = self.run(client, work, range, host);
        if let Some(rest) = rest {
            self.clients[client].backlog = Some(Backlog::copy(work, rest));
        }
    }

    /// Goes on with the runs of clients that have been waiting, and then posts all messages.
    pub(super) fn run_backlogs(&mut self, host: &mut dyn Host) {
        // Clients that these wake in turn are left for the next round.
        for _ in 0..self.runnable.len() {
            let Some(client) = self.runnable.pop_front() else { break };
            let Some(mut backlog) = self.clients[client].backlog.take() else { continue };
            let range = backlog.next..backlog.work.calls.len();
            if let Some(rest) = self.run(client, &backlog.work, range, host) {
                backlog.next = rest.start;
                self.clients[client].backlog = Some(backlog);
            }
        }
        self.tracking.broadcast(&mut self.clients);
        self.clients.post_all(&mut self.outboxes);
    }

    /// Returns the requests that are left for later, if the run did not end.
    #[inline]
    fn run(
        &mut self,
        key: ClientKey,
        work: &Work,
        mut range: Range<usize>,
        host: &mut dyn Host,
    ) -> Option<Range<usize>> {
        self.clients[key].last_active = self.executor.clock.ticks();
        let io_loop = self.clients[key].io_loop;
        let full_at = self.outboxes[io_loop].reply.weight() + HIGH_WATER_MARK;
        let time_is_up = self.executor.clock.ticks() + self.background.run_share;
        loop {
            self.clients.post(key, &mut self.outboxes);
            let client = &self.clients[key];
            if client.closing || self.stopping {
                self.disconnect(key, Action::Finish);
                return None;
            }
            let outbox = &mut self.outboxes[io_loop];
            if range.is_empty() {
                outbox.deliver(key, Action::Ready(client.profile()));
                return None;
            }
            if outbox.reply.weight() > full_at || self.executor.clock.ticks() > time_is_up {
                outbox.deliver(key, Action::Yield);
                return Some(range);
            }

            let index = range.start;
            self.executor.keyspace.prefetch_ahead(&work.calls, index);
            let args = Args::new(work.requests.get(index), &work.calls[index]);
            if self.pause.is_some() && self.hold_for_pause(key, args) {
                self.outboxes[io_loop].deliver(key, Action::Wait);
                return Some(range).filter(|_| !self.clients[key].closing);
            }
            range.start += 1;
            let waits = self
                .dispatch(key, args, host)
                .is_some_and(|wait| self.begin_wait(key, args, *wait));
            if self.executor.keyspace.has_ready_keys() && self.busy.is_none() {
                self.outboxes[io_loop].deliver(key, Action::Nothing);
                self.serve_ready_keys();
            }
            if waits {
                return Some(range);
            }
        }
    }
}

//! Executes a client's requests in order, and keeps the rest when it has to stop.

use std::ops::Range;

use super::checks::check_form;
use super::clients::RestOfRun;
use super::memory::eviction::Room;
use super::waiting::errands::locks_for;
use super::{Engine, Host, Origin, Ticks};
use crate::command::{Args, Command, Flags, Handler, Leeway, Wait};
use crate::mail::{Action, ClientKey, HIGH_WATER_MARK, Work};

/// What a stretch of plain requests came to.
struct Stretch {
    count: usize,
    /// What the last of them waits for.
    wait: Option<Box<Wait>>,
}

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
            self.clients[client].backlog = Some(RestOfRun::copy(work, rest));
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
            self.errands.locks.leave_unless_asleep(client, &mut self.runnable);
        }
        let outer = self.act_for(None);
        self.executor.keyspace.unlogged.note_read_of_all();
        self.tracking.broadcast(&mut self.clients);
        self.act_for(outer);
        self.clients.post_all(&mut self.outboxes);
    }

    /// Has the client's backlog run once there is room for more replies.
    pub(super) fn give_way(&mut self, key: ClientKey) {
        self.outbox_of(key).deliver(key, Action::Yield);
        self.clients[key].has_yielded = true;
        if self.clients[key].is_orphan {
            self.resume(key);
        }
    }

    pub(super) fn resume(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        if std::mem::take(&mut client.has_yielded) && !client.closing {
            self.runnable.push_back(key);
        }
    }

    /// Returns the requests that are left for later, if the run did not end.
    #[inline]
    fn run(
        &mut self,
        key: ClientKey,
        work: &Work,
        range: Range<usize>,
        host: &mut dyn Host,
    ) -> Option<Range<usize>> {
        let outer = self.act_for(Some(key));
        let rest = self.run_requests(key, work, range, host);
        self.act_for(outer);
        rest
    }

    #[inline]
    fn run_requests(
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
                self.give_way(key);
                return Some(range);
            }

            let plain = match work.calls[range.start].command {
                Some(Command { handler: Some(Handler::Data(_)), .. }) => {
                    self.run_plain(key, work, range.clone(), (full_at, time_is_up))
                }
                Some(Command { name: "multi", .. }) => Stretch {
                    count: self.run_plain_transaction(key, work, range.clone()),
                    wait: None,
                },
                _ => Stretch { count: 0, wait: None },
            };
            if plain.count > 0 {
                range.start += plain.count;
                let args = work.args(range.start - 1);
                if self.conclude_request(key, args, plain.wait) {
                    return Some(range);
                }
                continue;
            }

            let index = range.start;
            self.executor.keyspace.prefetch_ahead(&work.calls, index);
            let args = work.args(index);
            if self.pause.is_some() && self.hold_for_pause(key, args) {
                self.outboxes[io_loop].deliver(key, Action::Wait);
                return Some(range).filter(|_| !self.clients[key].closing);
            }
            if (self.saving.parked.is_some() || !self.errands.locks.is_empty())
                && self.park_if_writing(key, args)
            {
                return Some(range);
            }
            if !self.make_room_for(key, args) {
                self.give_way(key);
                return Some(range);
            }
            range.start += 1;
            let wait = match self.counts_slot_usage() {
                true => self.dispatch_and_count(key, args, host),
                false => self.dispatch(key, args, host),
            };
            if self.conclude_request(key, args, wait) {
                return Some(range);
            }
        }
    }

    #[cold]
    fn park_if_writing(&mut self, key: ClientKey, args: Args<'_>) -> bool {
        let writes = check_form(args).is_ok()
            && self.effective_flags(key, args).intersects(Flags::WRITE | Flags::MAY_REPLICATE)
            && !args.command().flags.contains(Flags::PUBSUB);
        if !writes {
            return false;
        }
        if let Some(parked) = &mut self.saving.parked {
            parked.push(key);
        } else {
            let locks = match &self.clients[key].transaction {
                None => locks_for(args).collect(),
                Some(_) if args.command().name != "exec" => return false,
                Some(transaction) => transaction.requests().flat_map(locks_for).collect(),
            };
            if self.errands.locks.admits(key, locks, &mut self.runnable) {
                return false;
            }
        }
        self.outbox_of(key).deliver(key, Action::Nothing);
        true
    }

    /// Returns whether the client now waits.
    fn conclude_request(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        wait: Option<Box<Wait>>,
    ) -> bool {
        self.record_if_notable(key, args, Origin::Client);
        self.announce_changes(Some(key));
        let waits = wait.is_some_and(|wait| self.begin_wait(key, args, *wait));
        if self.executor.keyspace.has_ready_keys() && self.busy.is_none() {
            self.outbox_of(key).deliver(key, Action::Nothing);
            self.serve_ready_keys();
        }
        waits
    }

    /// The common case, in a loop of its own: data commands to which no check and no listener
    /// applies. A data command cannot change that, so it is decided once for the stretch.
    #[inline(never)]
    fn run_plain(
        &mut self,
        key: ClientKey,
        work: &Work,
        range: Range<usize>,
        (full_at, time_is_up): (usize, Ticks),
    ) -> Stretch {
        let mut stretch = Stretch { count: 0, wait: None };
        if !self.is_plain(key) {
            return stretch;
        }
        let doubtful = if self.takes_writes_freely() { Flags::empty() } else { Flags::WRITE };
        let (room, client) = (self.room_for_data(), &mut self.clients[key]);
        let (executor, reply) = (&mut self.executor, &mut self.outboxes[client.io_loop].reply);
        reply.set_protocol(client.protocol);
        executor.may_read_any_key = true;
        // So that a notable command is always the last of its stretch.
        let time_is_up =
            time_is_up.min((executor.clock.ticks() + executor.notable_from).saturating_sub(1));
        let cluster = self.cluster.as_deref();
        for index in range {
            let (call, request) = (&work.calls[index], work.requests.get(index));
            let Some(command) = call.command.filter(|command| command.accepts(request.len()))
            else {
                break;
            };
            let Some(Handler::Data(handler)) = command.handler else { break };
            if command.flags.intersects(doubtful)
                || (executor.keyspace.footprint() > room
                    && executor.make_room(room, command.flags) != Room::Enough)
            {
                break;
            }
            if cluster.is_some_and(|node| !command.has_one_key || !node.serves(call.key_hash)) {
                break;
            }
            executor.keyspace.prefetch_ahead(&work.calls, index);
            executor.begin(client.database);
            let wait = executor.call(handler, Args::new(request, call), reply, Leeway::Full);
            executor.end();
            client.last_command = call.command;
            stretch.count += 1;
            if wait.is_some()
                || executor.keyspace.has_news()
                || reply.weight() > full_at
                || executor.clock.ticks() > time_is_up
            {
                stretch.wait = wait;
                break;
            }
        }
        client.commands += stretch.count as u64;
        stretch
    }
}

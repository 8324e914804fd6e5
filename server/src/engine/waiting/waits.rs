//! Clients whose command has not replied yet: blocked on keys, or served by a sliced job.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use ahash::HashMap;
use resp::{Progress, Reply};
use store::Key;

use crate::command::{
    Args, Block, Condition, Error, Flags, Handler, Job, KeptRequest, Leeway, Wait,
};
use crate::engine::diagnosis::Notable;
use crate::engine::keyspace::Ticket;
use crate::engine::{Engine, Modes, Origin, Ticks};
use crate::mail::{Action, ClientKey};

pub(in crate::engine) struct Blocked {
    block: Block,
    /// The one request to run again.
    request: KeptRequest,
    ticket: Ticket,
    deadline: Option<Ticks>,
    /// When it runs again even if no key has changed.
    alarm: Option<Ticks>,
}

impl Blocked {
    fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.request.args().slice(self.block.keys.clone()).iter()
    }
}

/// A command that goes on as a job. It is counted when that ends, with the time of its slices.
struct Sliced {
    job: Box<dyn Job>,
    request: KeptRequest,
    ticks: Ticks,
}

#[derive(Default)]
pub(in crate::engine) struct Waits {
    blocked: HashMap<ClientKey, Blocked>,
    deadlines: BTreeSet<(Ticks, ClientKey)>,
    alarms: BTreeSet<(Ticks, ClientKey)>,
    jobs: VecDeque<(ClientKey, Sliced)>,
}

impl Waits {
    pub fn next_deadline(&self) -> Option<Ticks> {
        self.deadlines.first().into_iter().chain(self.alarms.first()).map(|&(time, _)| time).min()
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }
}

impl Engine {
    pub fn blocked_clients(&self) -> usize {
        self.waits.blocked.len()
            + self.conditions.blocked().count()
            + self.pause.as_ref().map_or(0, |pause| pause.held.len())
    }

    /// The keys that have a waiter which their removal would wake.
    pub fn keys_awaiting_loss(&self) -> usize {
        self.executor.keyspace.waiters.keys_waking_on_loss()
    }

    pub fn clients_with_timeout(&self) -> usize {
        self.waits.deadlines.len()
    }

    /// Returns false if the client cannot wait, and is to be closed.
    pub(in crate::engine) fn begin_wait(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        wait: Wait,
    ) -> bool {
        let client = &mut self.clients[key];
        match wait {
            Wait::Job(job) => {
                self.waits
                    .jobs
                    .push_back((key, Sliced { job, request: KeptRequest::of(args), ticks: 0 }));
            }
            Wait::Block(_) | Wait::Until(Condition { is_block: true, .. })
                if client.input_ended =>
            {
                client.closing = true;
                return false;
            }
            Wait::Errand(errand) => self.begin_errand(key, args, errand),
            Wait::Until(condition) => self.await_condition(key, args.command(), condition),
            Wait::Block(mut block) => {
                let mut request = KeptRequest::of(args);
                block.retry_as.take().into_iter().for_each(|words| request.words = words);
                let (clock, waiters) = (&self.executor.clock, &mut self.executor.keyspace.waiters);
                let deadline = block.timeout.map(|timeout| clock.ticks() + clock.ticks_in(timeout));
                let ticket = waiters.ticket();
                let retry_in = block.retry_in;
                let blocked = Blocked { block, request, ticket, deadline, alarm: None };
                for name in blocked.keys() {
                    waiters.add(
                        client.database as usize,
                        name,
                        ticket,
                        key,
                        blocked.block.wakes_on_loss,
                    );
                }
                self.waits.deadlines.extend(deadline.map(|deadline| (deadline, key)));
                self.waits.blocked.insert(key, blocked);
                self.set_alarm(key, retry_in);
            }
        }
        self.outbox_of(key).deliver(key, Action::Wait);
        true
    }

    /// Ends a client's block, if it has one, without a reply.
    pub(in crate::engine) fn unblock(&mut self, key: ClientKey) -> Option<Blocked> {
        let blocked = self.waits.blocked.remove(&key)?;
        let database = self.clients[key].database as usize;
        for name in blocked.keys() {
            self.executor.keyspace.waiters.remove(database, name, blocked.ticket);
        }
        if let Some(deadline) = blocked.deadline {
            self.waits.deadlines.remove(&(deadline, key));
        }
        if let Some(alarm) = blocked.alarm {
            self.waits.alarms.remove(&(alarm, key));
        }
        Some(blocked)
    }

    fn set_alarm(&mut self, key: ClientKey, delay: Option<Duration>) {
        let (clock, waits) = (&self.executor.clock, &mut self.waits);
        let Some(blocked) = waits.blocked.get_mut(&key) else { return };
        let alarm = delay.map(|delay| clock.ticks() + clock.ticks_in(delay));
        if let Some(old) = std::mem::replace(&mut blocked.alarm, alarm) {
            waits.alarms.remove(&(old, key));
        }
        waits.alarms.extend(alarm.map(|alarm| (alarm, key)));
    }

    /// Offers each key that changed to its waiters, oldest first.
    pub(in crate::engine) fn serve_ready_keys(&mut self) {
        while let Some((database, name)) = self.executor.keyspace.waiters.take_ready() {
            let mut after = None;
            while let Some((ticket, key)) =
                self.executor.keyspace.waiters.next(database, &name, after)
            {
                after = Some(ticket);
                self.executor.begin(database as u32);
                let kind = self.executor.keyspace.view(Key::new(&name)).map(|entry| entry.kind());
                let block = &self.waits.blocked[&key].block;
                if kind == Some(block.kind) || block.wakes_on_loss {
                    self.retry(key);
                } else if kind.is_none()
                    && !self.executor.keyspace.waiters.any_wakes_on_loss(database, &name)
                {
                    // Stopping here keeps one push from visiting every idle worker.
                    break;
                }
            }
        }
    }

    /// Runs a blocked command again. If it blocks again, it keeps its place and its deadline.
    fn retry(&mut self, key: ClientKey) {
        let outer = self.act_for(Some(key));
        self.run_blocked_command(key);
        self.act_for(outer);
    }

    fn run_blocked_command(&mut self, key: ClientKey) {
        if self.acl.restricts() || self.cluster.is_some() {
            let request = self.waits.blocked[&key].request.clone();
            let args = request.args();
            let command = args.command();
            let allowed = self.authorize(key, command, *args, Origin::Client);
            if let Err(error) = allowed.and_then(|()| self.check_slot(key, args)) {
                self.executor.stats.count_rejection(Some(command), &error);
                self.unblock(key);
                return self.answer_wait(key, |reply| reply.error(error.text()));
            }
        }
        self.clients.post(key, &mut self.outboxes);
        let (client, blocked) = (&self.clients[key], &self.waits.blocked[&key]);
        let args = blocked.request.args();
        let Some(Handler::Data(handler)) = args.command().handler else { return };
        let reply = &mut self.outboxes[client.io_loop].reply;
        reply.set_protocol(client.protocol);
        self.executor.keyspace.set_marks_use(!client.modes.contains(Modes::NO_TOUCH));
        let wait = self.executor.call(handler, args, reply, Leeway::MayBlock);
        self.executor.keyspace.set_marks_use(true);
        self.executor.end();
        self.announce_changes(Some(key));
        if let Some(Wait::Block(block)) = wait.as_deref() {
            self.set_alarm(key, block.retry_in);
        } else {
            let blocked = self.unblock(key).expect("it was blocked");
            let args = blocked.request.args();
            self.record_if_notable(key, args, Origin::Client);
            self.track_reads(key, args);
            self.end_wait(key);
        }
    }

    pub(in crate::engine) fn time_out_blocked_clients(&mut self) {
        let now = self.executor.clock.ticks();
        while let Some(&(alarm, key)) = self.waits.alarms.first()
            && alarm <= now
        {
            if self.pause.is_some() {
                self.set_alarm(key, Some(self.pause_state().1.max(Duration::from_micros(1))));
                continue;
            }
            self.executor.begin(self.clients[key].database);
            self.retry(key);
        }
        while let Some(&(deadline, key)) = self.waits.deadlines.first()
            && deadline <= self.executor.clock.ticks()
        {
            self.end_block(key, None);
        }
    }

    pub fn is_blocked(&self, key: ClientKey) -> bool {
        self.waits.blocked.contains_key(&key)
            || self.conditions.blocks(key)
            || self.pause.as_ref().is_some_and(|pause| pause.held.contains(&key))
    }

    /// Answers a blocked client with an error, or as at its timeout. Returns whether it was blocked.
    pub fn end_block(&mut self, key: ClientKey, error: Option<Error>) -> bool {
        if self.conditions.blocks(key) {
            self.check_condition(key, true, error);
            return true;
        }
        let Some(blocked) = self.unblock(key) else { return false };
        let command = blocked.request.args().command();
        self.executor.stats.count_call(command, 0);
        match error {
            None => self.answer_wait(key, blocked.block.on_timeout),
            Some(error) => {
                self.executor.stats.count_failure(command, &error);
                self.answer_wait(key, |reply| reply.error(error.text()));
            }
        }
        true
    }

    /// Each client that waits for keys, with the first of them and whether its command writes.
    pub(in crate::engine) fn blocked_on_keys(
        &self,
    ) -> impl Iterator<Item = (ClientKey, Key<'_>, bool)> {
        self.waits.blocked.iter().filter_map(|(&client, blocked)| {
            let writes = blocked.request.args().command().flags.contains(Flags::WRITE);
            Some((client, Key::new(blocked.keys().next()?), writes))
        })
    }

    /// Answers every blocked client with `error`, and closes it.
    pub(in crate::engine) fn dismiss_blocked_clients(&mut self, error: &Error) {
        let blocked: Vec<_> =
            self.waits.blocked.keys().copied().chain(self.conditions.blocked()).collect();
        for key in blocked {
            self.end_block(key, Some(error.clone()));
            self.disconnect(key, Action::Finish);
        }
    }

    /// Gives the next job one step. Returns false if there is none.
    pub(in crate::engine) fn step_job(&mut self) -> bool {
        let Some((key, mut sliced)) = self.waits.jobs.pop_front() else { return false };
        self.clients.post(key, &mut self.outboxes);
        let client = &self.clients[key];
        self.executor.begin(client.database);
        let reply = &mut self.outboxes[client.io_loop].reply;
        reply.set_protocol(client.protocol);
        let (start, weight) = (self.executor.clock.ticks(), reply.weight());
        let progress = sliced.job.step(&mut self.executor.keyspace, reply);
        let reply_bytes = reply.weight() - weight;
        self.executor.clock.advance();
        sliced.ticks += self.executor.clock.ticks() - start;
        match progress {
            Progress::More => self.waits.jobs.push_back((key, sliced)),
            Progress::Done => {
                self.count_job(key, &sliced, reply_bytes);
                let outer = self.act_for(Some(key));
                self.executor.keyspace.unlogged.note_read_of_all();
                self.end_wait(key);
                self.act_for(outer);
            }
        }
        self.executor.end();
        true
    }

    pub(in crate::engine) fn abandon_job(&mut self, key: ClientKey) {
        let position = self.waits.jobs.iter().position(|&(client, _)| client == key);
        if let Some((_, mut sliced)) = position.and_then(|at| self.waits.jobs.remove(at)) {
            sliced.job.abandon(&mut self.executor.keyspace);
            self.count_job(key, &sliced, 0);
        }
    }

    fn count_job(&mut self, key: ClientKey, sliced: &Sliced, reply_bytes: usize) {
        let (args, ticks) = (sliced.request.args(), sliced.ticks);
        self.executor.stats.count_call(args.command(), ticks);
        self.executor.notable = Some(Notable { ticks, reply_bytes, is_sliced: true });
        self.record_if_notable(key, args, Origin::Client);
    }

    fn answer_wait(&mut self, key: ClientKey, answer: impl FnOnce(&mut Reply)) {
        // Messages that are posted here may tell of the acting client's writes.
        self.settle_acting_client();
        self.clients.post(key, &mut self.outboxes);
        let protocol = self.clients[key].protocol;
        let reply = &mut self.outbox_of(key).reply;
        reply.set_protocol(protocol);
        answer(reply);
        self.end_wait(key);
    }

    /// Sends the reply that was waited for. Requests behind it run once there is room for more.
    pub(in crate::engine) fn end_wait(&mut self, key: ClientKey) {
        self.end_command_in_mode(key, Flags::empty());
        let is_last = self.clients[key].backlog.as_ref().is_some_and(|backlog| backlog.is_done());
        if is_last {
            self.outbox_of(key).deliver(key, Action::Nothing);
            self.runnable.push_back(key);
        } else {
            self.give_way(key);
        }
    }
}

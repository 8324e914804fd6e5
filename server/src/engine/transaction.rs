//! MULTI's queue, WATCH's versions, and EXEC.

use std::ops::Range;

use ahash::HashMap;
use resp::Reply;
use store::Key;

use super::keyspace::Version;
use super::memory::client_limit::cost_of_name;
use super::{Engine, Host, Modes, Origin};
use crate::command::{Args, Error, Flags, Handler, Leeway, Outcome};
use crate::mail::{ClientKey, Work};

/// What a queue can address, whatever `client-query-buffer-limit` allows.
const QUEUE_LIMIT: u64 = 2 << 30;
const QUEUED: &[u8] = b"+QUEUED\r\n";

#[derive(Default)]
pub struct Transaction {
    queue: Work,
    /// The flags that any queued command has.
    pub flags: Flags,
    pub bytes: usize,
    /// A command was refused while queueing.
    pub(super) is_doomed: bool,
}

impl Transaction {
    pub(super) fn requests(&self) -> impl Iterator<Item = Args<'_>> {
        let Work { requests, calls } = &self.queue;
        calls.iter().enumerate().map(|(index, call)| Args::new(requests.get(index), call))
    }

    pub fn queued(&self) -> usize {
        self.queue.calls.len()
    }
}

/// By database and key: the version seen, and whether the key was there.
pub type Watched = HashMap<(usize, Box<[u8]>), (Version, bool)>;

impl Engine {
    pub fn begin_transaction(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        client.transaction = Some(self.spare_transaction.take().unwrap_or_default());
        client.modes |= Modes::QUEUEING;
    }

    pub(super) fn queue(&mut self, key: ClientKey, args: Args<'_>) {
        let (flags, room) = (self.effective_flags(key, args), self.room_in_queue());
        let client = &mut self.clients[key];
        let transaction = client.transaction.as_mut().expect("the client is queueing");
        transaction.bytes += args.size();
        if transaction.bytes > room {
            tracing::warn!(
                "Closing {}, whose transaction reached the query buffer limit",
                client.peer
            );
            client.closing = true;
            return;
        }
        if !transaction.is_doomed {
            transaction.queue.push(*args, args.call());
            transaction.flags |= flags;
        }
        self.outboxes[client.io_loop].reply.raw(QUEUED);
    }

    fn room_in_queue(&self) -> usize {
        self.executor.config.client_query_buffer_limit.min(QUEUE_LIMIT) as usize
    }

    /// Most clients send a transaction in one piece. If the requests in `range` begin with a whole
    /// one, of data commands that nothing can refuse, it runs from where it is, without a queue.
    /// Returns the number of requests that this took.
    #[inline(never)]
    pub(super) fn run_plain_transaction(
        &mut self,
        key: ClientKey,
        work: &Work,
        range: Range<usize>,
    ) -> usize {
        let is_plain = self.is_plain(key)
            && self.takes_writes_freely()
            && self.executor.keyspace.footprint() <= self.room_for_data()
            && self.clients[key].watched.is_empty();
        let Some(exec) = is_plain.then(|| self.find_plain_exec(work, range.clone())).flatten()
        else {
            return 0;
        };
        let (multi, body) = (range.start, range.start + 1..exec);
        if self
            .cluster
            .as_ref()
            .is_some_and(|node| !node.serves_together(&work.calls[body.clone()]))
        {
            return 0;
        }
        let (executor, client) = (&mut self.executor, &mut self.clients[key]);
        let reply = &mut self.outboxes[client.io_loop].reply;
        reply.set_protocol(client.protocol);
        reply.ok();
        body.clone().for_each(|_| reply.raw(QUEUED));
        reply.array(body.len());

        let started = executor.clock.ticks();
        executor.may_read_any_key = true;
        executor.begin(client.database);
        let io_loop = client.io_loop;
        for index in multi..exec + 1 {
            let (executor, reply) = (&mut self.executor, &mut self.outboxes[io_loop].reply);
            executor.keyspace.prefetch_ahead(&work.calls, index);
            let args = work.args(index);
            match args.command().handler {
                Some(Handler::Data(handler)) => {
                    _ = executor.call(handler, args, reply, Leeway::None)
                }
                // MULTI has taken no time, and EXEC that of them all.
                _ => executor.count_call(args.command(), executor.clock.ticks() - started, || 0),
            }
            self.record_if_notable(key, args, Origin::Transaction);
        }
        self.executor.end();
        let client = &mut self.clients[key];
        client.last_command = work.calls[exec].command;
        client.commands += body.len() as u64 + 2;
        body.len() + 2
    }

    /// The index of the EXEC that ends the transaction which `range` begins with.
    #[inline]
    fn find_plain_exec(&self, work: &Work, range: Range<usize>) -> Option<usize> {
        let mut room = self.room_in_queue();
        for index in range.clone() {
            let request = work.requests.get(index);
            let command =
                work.calls[index].command.filter(|command| command.accepts(request.len()))?;
            match command.handler? {
                Handler::Data(_) => room = room.checked_sub(request.size())?,
                Handler::Control(_) if index == range.start => {}
                Handler::Control(_) => return (command.name == "exec").then_some(index),
            }
        }
        None
    }

    pub fn execute_transaction(
        &mut self,
        key: ClientKey,
        reply: &mut Reply,
        host: &mut dyn Host,
    ) -> Outcome {
        let transaction =
            self.leave_transaction(key).ok_or(Error::new("ERR EXEC without MULTI"))?;
        let is_intact = self.unwatch(key);
        if transaction.is_doomed {
            return Err(Error::new("EXECABORT Transaction discarded because of previous errors."));
        } else if is_intact {
            let Work { requests, calls } = &transaction.queue;
            self.transaction_began_out_of_memory = self.is_out_of_memory();
            reply.array(calls.len());
            for (index, call) in calls.iter().enumerate() {
                self.executor.keyspace.prefetch_ahead(calls, index);
                reply.set_protocol(self.clients[key].protocol);
                self.call_nested(
                    key,
                    Args::new(requests.get(index), call),
                    reply,
                    host,
                    Origin::Transaction,
                );
            }
        } else {
            reply.null_array();
        }
        self.recycle(transaction);
        Ok(())
    }

    /// Whether memory was exhausted when the client's own command began. A transaction is not
    /// stopped by what it has added itself.
    #[inline]
    pub fn began_out_of_memory(&self, origin: Origin) -> bool {
        match origin {
            Origin::Transaction => self.transaction_began_out_of_memory,
            _ => self.is_out_of_memory(),
        }
    }

    /// Returns whether there was a transaction. The watches end in any case.
    pub fn discard_transaction(&mut self, key: ClientKey) -> bool {
        self.unwatch(key);
        self.leave_transaction(key).map(|transaction| self.recycle(transaction)).is_some()
    }

    fn leave_transaction(&mut self, key: ClientKey) -> Option<Box<Transaction>> {
        self.clients[key].modes -= Modes::QUEUEING;
        self.clients[key].transaction.take()
    }

    fn recycle(&mut self, mut transaction: Box<Transaction>) {
        transaction.queue.clear();
        (transaction.flags, transaction.bytes, transaction.is_doomed) = Default::default();
        self.spare_transaction = Some(transaction);
    }

    pub fn watch(&mut self, key: ClientKey, name: Key<'_>) {
        let client = &mut self.clients[key];
        let database = client.database as usize;
        client.watched.entry((database, name.bytes.into())).or_insert_with(|| {
            client.watched_bytes += cost_of_name(name.bytes);
            self.executor.keyspace.in_database(database, |keys| {
                let exists = keys.peek(name).is_some();
                (keys.watches.add(database, name.bytes), exists)
            })
        });
    }

    /// Ends a client's watches. Returns whether all the keys are as they were.
    #[inline]
    pub fn unwatch(&mut self, key: ClientKey) -> bool {
        if self.clients[key].watched.is_empty() {
            return true;
        }
        let is_intact = self.watches_are_intact(key);
        if !is_intact {
            self.executor.keyspace.unlogged.note_read_of_all();
        }
        self.clients[key].watched_bytes = 0;
        for (database, name) in std::mem::take(&mut self.clients[key].watched).into_keys() {
            self.executor.keyspace.watches.remove(database, &name);
        }
        is_intact
    }

    /// A key that has expired since counts as changed, whether or not it is removed yet.
    pub fn watches_are_intact(&self, key: ClientKey) -> bool {
        let keyspace = &self.executor.keyspace;
        self.clients[key].watched.iter().all(|((database, name), &(version, existed))| {
            let entry = keyspace.databases()[*database].get(Key::new(name));
            let exists = entry.is_some_and(|entry| !keyspace.is_expired(entry));
            keyspace.watches.version(*database, name) == version && exists == existed
        })
    }
}

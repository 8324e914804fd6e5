//! Calls the handler of one request, from a client or from inside another command.

use resp::Reply;

use super::{Engine, Host, Modes};
use crate::command::{Args, Control, Flags, Handler, Leeway, Outcome, Wait};
use crate::mail::{Action, ClientKey, RETAINED_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Transaction,
    Script,
}

impl Engine {
    /// Replies into the client's outbox, or returns what the command waits for.
    pub(super) fn dispatch(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        host: &mut dyn Host,
    ) -> Option<Box<Wait>> {
        self.clients[key].last_command = args.call().command;
        self.outbox_of(key).deliver(key, Action::Nothing);
        let flags = args.call().command.map_or(Flags::empty(), |command| command.flags);
        let modes = self.clients[key].modes;
        if modes.contains(Modes::QUEUEING) && !flags.contains(Flags::NOT_QUEUED) {
            match self.check(key, args) {
                Ok(()) => self.queue(key, args),
                Err(error) => self.reject(key, args, error),
            }
            self.end_command_in_mode(key, flags);
            return None;
        }
        self.executor.keyspace.set_marks_use(!modes.contains(Modes::NO_TOUCH));
        let wait = self.check_and_call(key, args, host);
        self.executor.keyspace.set_marks_use(true);
        if modes.contains(Modes::REPLICA) {
            // A reply would become part of its stream.
            self.outbox_of(key).drop_undelivered();
        }
        if wait.is_none() {
            self.end_command_in_mode(key, flags);
        }
        wait
    }

    /// Ends the modes that last for one command, and takes back a reply that is not wanted.
    pub(super) fn end_command_in_mode(&mut self, key: ClientKey, flags: Flags) {
        let client = &mut self.clients[key];
        if client.is_muted() && !flags.contains(Flags::ALWAYS_REPLIES) {
            self.outboxes[client.io_loop].drop_undelivered();
        }
        client.modes.set(Modes::SKIP_REPLY, client.modes.contains(Modes::SKIP_NEXT_REPLY));
        client.modes -= Modes::SKIP_NEXT_REPLY;
        if client.modes & (Modes::ASKING | Modes::QUEUEING) == Modes::ASKING
            && client.last_command.is_none_or(|command| command.name != "asking")
        {
            client.modes -= Modes::ASKING;
        }
        if let Some(mode) = &mut client.tracking
            && !client.modes.contains(Modes::QUEUEING)
            && client.last_command.is_none_or(|command| !command.name.starts_with("client|"))
        {
            mode.makes_exception = false;
        }
    }

    #[inline(always)]
    fn check_and_call(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        host: &mut dyn Host,
    ) -> Option<Box<Wait>> {
        if let Err(error) = self.check(key, args) {
            self.reject(key, args, error);
            return None;
        }
        match args.command().handler.expect("the request was checked") {
            Handler::Data(handler) => {
                let client = &self.clients[key];
                self.executor.begin(client.database);
                let reply = &mut self.outboxes[client.io_loop].reply;
                reply.set_protocol(client.protocol);
                let wait = self.executor.call(handler, args, reply, Leeway::Full);
                self.executor.end();
                self.after_call(key, args, Origin::Client);
                wait
            }
            Handler::Control(handler) => self.call_control_for_client(handler, key, args, host),
        }
    }

    /// The handler can reach every outbox, so its own reply is gathered apart.
    fn call_control_for_client(
        &mut self,
        handler: fn(&mut Control<'_>) -> Outcome,
        key: ClientKey,
        args: Args<'_>,
        host: &mut dyn Host,
    ) -> Option<Box<Wait>> {
        let mut reply = self.spare_reply.take().unwrap_or_default();
        reply.set_protocol(self.clients[key].protocol);
        // While a script is busy, its step goes on.
        let is_step = self.busy.is_none();
        if is_step {
            self.executor.begin(self.clients[key].database);
        }
        let wait = self.call_control(handler, key, args, &mut reply, host, Origin::Client);
        if is_step {
            self.executor.end();
            // What it called may have changed the cluster, and it may have run for long.
            if self.cluster.is_some()
                && (args.command().name == "exec"
                    || args.command().flags.contains(Flags::RUNS_SCRIPT))
            {
                self.take_cluster_events();
            }
        }
        self.outbox_of(key).reply.append(&mut reply);
        reply.clear(RETAINED_BYTES);
        self.spare_reply = Some(reply);
        wait
    }

    #[inline]
    fn call_control(
        &mut self,
        handler: fn(&mut Control<'_>) -> Outcome,
        client_key: ClientKey,
        args: Args<'_>,
        reply: &mut Reply,
        host: &mut dyn Host,
        origin: Origin,
    ) -> Option<Box<Wait>> {
        let start = (reply.mark(), self.executor.clock.ticks());
        let mut cx = Control { args, reply, engine: self, host, client_key, origin, wait: None };
        let (outcome, wait) = (handler(&mut cx), cx.wait);
        self.executor.conclude(args.command(), outcome, reply, start);
        self.after_call(client_key, args, origin);
        wait
    }

    /// Runs a command to completion inside the current step, in the client's selected database and
    /// in the protocol of `reply`. The caller has checked that it exists and fits its arity.
    pub fn call_nested(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        reply: &mut Reply,
        host: &mut dyn Host,
        origin: Origin,
    ) {
        if let Err(error) = self.authorize(key, args.command(), *args, origin) {
            self.executor.stats.count_rejection(Some(args.command()), &error);
            return reply.error(error.text());
        }
        self.call_authorized(key, args, reply, host, origin);
    }

    /// Like [`Engine::call_nested`], for a request that has just passed [`Engine::authorize`].
    #[inline]
    pub fn call_authorized(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        reply: &mut Reply,
        host: &mut dyn Host,
        origin: Origin,
    ) {
        self.executor.keyspace.select(self.clients[key].database as usize);
        match args.command().handler.expect("the caller checked the request") {
            Handler::Data(handler) => {
                self.executor.call(handler, args, reply, Leeway::None);
                self.after_call(key, args, origin);
            }
            Handler::Control(handler) => {
                _ = self.call_control(handler, key, args, reply, host, origin)
            }
        }
    }

    /// Tells those who listen. Changes come first, so a key that a read expired is tracked afresh.
    #[inline(always)]
    pub(super) fn after_call(&mut self, key: ClientKey, args: Args<'_>, origin: Origin) {
        self.clients[key].commands += 1;
        self.record_if_notable(key, args, origin);
        self.note_if_local_write(args);
        self.announce_changes(Some(key));
        if self.tracking.clients() > 0 {
            self.track_reads(key, args);
        }
        self.show_if_monitored(key, args, origin);
    }
}

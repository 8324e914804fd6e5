//! The reasons to refuse a client's request before it runs, in the order that Redis applies them.

use resp::{Arguments, Protocol};
use tracing::warn;

use super::{Engine, Modes, Origin};
use crate::command::{Args, Command, Error, Flags, Outcome, until_zero};
use crate::mail::ClientKey;

/// How much of a client's text an error repeats.
const QUOTE_LIMIT: usize = 128;

impl Engine {
    #[inline(always)]
    pub(super) fn check(&mut self, key: ClientKey, args: Args<'_>) -> Outcome {
        check_form(args)?;
        let flags = args.command().flags;
        if flags.contains(Flags::PROTECTED) {
            self.check_protected(key)?;
        }
        if !self.is_authenticated(key) && !flags.contains(Flags::NO_AUTH) {
            return Err(Error::new("NOAUTH Authentication required."));
        }
        self.authorize(key, args.command(), *args, Origin::Client)?;
        if self.cluster.is_some() {
            self.check_slot(key, args)?;
        } else if self.samples_compatibility() {
            self.sample_request(key, args);
        }
        if self.is_out_of_memory() && self.effective_flags(key, args).contains(Flags::DENYOOM) {
            return Err(Error::OUT_OF_MEMORY);
        }
        if !self.takes_writes_freely() {
            self.check_write(self.effective_flags(key, args), args.command())?;
        }
        if !self.clients[key].modes.is_empty() {
            self.check_modes(key, args.command())?;
        }
        if self.is_stale() && !self.common_flags(key, args).contains(Flags::STALE) {
            return Err(Error::STALE);
        }
        if self.lacks_data() && !self.common_flags(key, args).contains(Flags::LOADING)
            // It must be possible to point an emptied replica elsewhere.
            && (self.loading.is_some() || !flags.contains(Flags::ADMIN | Flags::STALE))
        {
            return Err(Error::LOADING);
        }
        match &self.busy {
            Some(busy) if !flags.contains(Flags::ALLOW_BUSY) => Err(busy.refusal.clone()),
            _ => Ok(()),
        }
    }

    /// Whether only its form and the memory limit can stand in the way of the client's data
    /// commands, and nothing follows them. Whatever joins `check` or `after_call` must join this.
    #[inline]
    pub(super) fn is_plain(&self, key: ClientKey) -> bool {
        self.clients[key].modes.is_empty()
            && self.is_authenticated(key)
            && (!self.acl.restricts() || self.user_of(key).is_unrestricted())
            && self.busy.is_none()
            && !self.lacks_data()
            && !self.is_stale()
            && self.pause.is_none()
            && self.monitors.is_empty()
            && !self.samples_compatibility()
    }

    #[inline]
    pub(super) fn lacks_data(&self) -> bool {
        self.loading.is_some() || self.is_emptied()
    }

    /// Whether nothing but memory refuses, holds up or follows a write.
    #[inline]
    pub(super) fn takes_writes_freely(&self) -> bool {
        !self.disk_stops_writes()
            && !self.replication.is_replica()
            && !self.role_stops_writes()
            && self.saving.parked.is_none()
            && self.errands.locks.is_empty()
    }

    /// PING fails with the disk too, so that a monitor notices.
    #[cold]
    fn check_write(&self, flags: Flags, command: &Command) -> Outcome {
        let writes = flags.contains(Flags::WRITE);
        let for_disk = self.disk_refusal().filter(|_| writes || command.name == "ping");
        for_disk.or_else(|| self.role_refusal().filter(|_| writes)).map_or(Ok(()), Err)
    }

    /// The keyspace's footprint above which memory is exhausted.
    #[inline]
    pub(super) fn room_for_data(&self) -> usize {
        let other = self.used_memory() - self.executor.keyspace.footprint();
        match self.executor.config.maxmemory {
            0 => usize::MAX,
            limit => (limit as usize).saturating_sub(other),
        }
    }

    /// A command's flags, with those of what it would run.
    pub(super) fn effective_flags(&self, key: ClientKey, args: Args<'_>) -> Flags {
        match (self.clients[key].transaction_run_by(args), args.command()) {
            (Some(transaction), command) => command.flags | transaction.flags,
            (_, command) if command.flags.contains(Flags::RUNS_SCRIPT) => {
                self.scripting.command_flags(args)
            }
            (_, command) => command.flags,
        }
    }

    /// The flags that a command shares with all that it would run.
    fn common_flags(&self, key: ClientKey, args: Args<'_>) -> Flags {
        let transaction = self.clients[key].transaction_run_by(args);
        let queued = transaction.into_iter().flat_map(|transaction| transaction.requests());
        queued.fold(args.command().flags, |flags, queued| flags & queued.command().flags)
    }

    pub(super) fn check_slot(&mut self, key: ClientKey, args: Args<'_>) -> Outcome {
        let Err(why) = self.route(key, args, self.effective_flags(key, args)) else {
            return Ok(());
        };
        Err(self.misdirection_error(key, why))
    }

    #[cold]
    fn check_protected(&self, key: ClientKey) -> Outcome {
        if self.executor.config.enable_debug_command.allows(self.clients[key].peer.is_local()) {
            return Ok(());
        }
        Err(Error::new(
            "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", \
             you can run it from a local connection, otherwise you need to set this option in the \
             configuration file, and then restart the server.",
        ))
    }

    fn check_modes(&self, key: ClientKey, command: &Command) -> Outcome {
        let (client, flags) = (&self.clients[key], command.flags);
        if client.modes.contains(Modes::QUEUEING) && flags.contains(Flags::NO_MULTI) {
            return Err(Error::new("ERR Command not allowed inside a transaction"));
        }
        if client.modes.contains(Modes::SUBSCRIBED)
            && client.protocol == Protocol::Resp2
            && !flags.contains(Flags::WHILE_SUBSCRIBED)
        {
            return Err(format!(
                "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET \
                 are allowed in this context",
                command.name
            )
            .into());
        }
        let is_about_data = flags.intersects(Flags::READONLY | Flags::WRITE | Flags::MAY_REPLICATE);
        if (client.modes.contains(Modes::MONITORING) && is_about_data)
            || (client.modes.contains(Modes::REPLICA)
                && !matches!(command.name, "replconf" | "ping" | "quit"))
        {
            return Err(Error::new("ERR Replica can't interact with the keyspace"));
        }
        Ok(())
    }

    /// A refusal dooms an open transaction, and a refused EXEC ends it.
    #[cold]
    pub(super) fn reject(&mut self, key: ClientKey, args: Args<'_>, mut error: Error) {
        let (client, command) = (&mut self.clients[key], args.call().command);
        if matches!(&*args.word(0), b"POST" | b"HOST:") {
            if self.background.may_warn_of_http(&self.executor.clock) {
                warn!(
                    "Closing {}, which sent HTTP: a web page may be trying to reach this server",
                    client.peer
                );
            }
            client.closing = true;
            return;
        }
        if let Some(transaction) = &mut client.transaction {
            transaction.is_doomed = true;
        }
        if command.is_some_and(|command| command.name == "exec") {
            self.discard_transaction(key);
            let cause = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
            // A cluster client must see a redirection as it is.
            if !matches!(
                error.code(),
                b"MOVED" | b"ASK" | b"TRYAGAIN" | b"CROSSSLOT" | b"CLUSTERDOWN"
            ) {
                error = Error::quoting("EXECABORT Transaction discarded because of: ", cause, "");
            }
        }
        self.executor.stats.count_rejection(command, &error);
        self.outbox_of(key).reply.error(error.text());
    }
}

#[inline(always)]
pub(super) fn check_form(args: Args<'_>) -> Outcome {
    let Some(command) = args.call().command else { return Err(unknown_command(*args)) };
    match command.handler {
        _ if !command.subcommands.is_empty() && args.len() > 1 => {
            Err(unknown_subcommand(command, args.at(1)))
        }
        Some(_) if command.accepts(args.len()) => Ok(()),
        _ => Err(args.arity_error()),
    }
}

fn quotable(text: &[u8], limit: usize) -> &[u8] {
    let text = &text[..text.len().min(limit)];
    until_zero(text)
}

#[cold]
fn unknown_command(request: Arguments<'_>) -> Error {
    let mut text = [b"ERR unknown command '", quotable(request.at(0), QUOTE_LIMIT), b"'"].concat();
    if request.len() > 1 {
        text.extend(b", with args beginning with: ");
    }
    let end = text.len() + QUOTE_LIMIT;
    for argument in request.tail(1).iter() {
        let Some(room @ 1..) = end.checked_sub(text.len()) else { break };
        text.extend([b"'", quotable(argument, room), b"' "].concat());
    }
    text.into()
}

#[cold]
fn unknown_subcommand(container: &Command, name: &[u8]) -> Error {
    let advice = format!("'. Try {} HELP.", container.name.to_uppercase());
    Error::quoting("ERR unknown subcommand '", quotable(name, QUOTE_LIMIT), &advice)
}

//! Checks one request and calls its handler.

use resp::Arguments;
use tracing::warn;

use super::{Engine, Host};
use crate::command::{Args, Command, Control, Error, Flags, Handler, Outcome, Wait};
use crate::mail::{Action, ClientKey};

/// How much of a client's text an error repeats.
const QUOTE_LIMIT: usize = 128;

impl Engine {
    /// Replies into the client's outbox, or returns what the command waits for.
    #[inline(always)]
    pub(super) fn dispatch(
        &mut self,
        key: ClientKey,
        args: Args<'_>,
        host: &mut dyn Host,
    ) -> Option<Box<Wait>> {
        let handler = match self.check(key, args) {
            Ok(handler) => handler,
            Err(error) => {
                self.reject(key, args, &error);
                return None;
            }
        };
        self.executor.begin(self.clients[key].database);
        let wait = match handler {
            Handler::Data(handler) => {
                let client = &self.clients[key];
                let reply = &mut self.outboxes[client.io_loop].reply;
                reply.set_protocol(client.protocol);
                self.executor.call(handler, args, reply, true)
            }
            Handler::Control(handler) => {
                self.call_control(handler, key, args, host);
                None
            }
        };
        self.executor.end();
        wait
    }

    #[inline(always)]
    fn check(&self, key: ClientKey, args: Args<'_>) -> Outcome<Handler> {
        let Some(command) = args.call().command else { return Err(unknown_command(*args)) };
        let handler = match command.handler {
            _ if !command.subcommands.is_empty() && args.len() > 1 => {
                return Err(unknown_subcommand(command, args.at(1)));
            }
            Some(handler) if command.accepts(args.len()) => handler,
            _ => return Err(args.arity_error()),
        };
        if !self.is_authenticated(key) && !command.flags.contains(Flags::NO_AUTH) {
            return Err(Error::new("NOAUTH Authentication required."));
        }
        if self.executor.config.maxmemory != 0
            && command.flags.contains(Flags::DENYOOM)
            && self.used_memory() as u64 > self.executor.config.maxmemory
        {
            return Err(Error::OUT_OF_MEMORY);
        }
        Ok(handler)
    }

    #[inline]
    pub fn is_authenticated(&self, key: ClientKey) -> bool {
        self.clients[key].authenticated || self.executor.config.requirepass.is_empty()
    }

    #[cold]
    fn reject(&mut self, key: ClientKey, args: Args<'_>, error: &Error) {
        if matches!(&*args.word(0), b"POST" | b"HOST:") {
            if self.background.may_warn_of_http(&self.executor.clock) {
                let peer = self.clients[key].peer;
                warn!(
                    "Closing {peer}, which sent HTTP: a web page may be trying to reach this server"
                );
            }
            self.clients[key].closing = true;
            return;
        }
        self.executor.stats.count_rejection(args.call().command, error);
        self.outbox_of(key).reply.error(error.text());
    }

    /// The handler can reach every outbox, so its own reply is gathered apart.
    fn call_control(
        &mut self,
        handler: fn(&mut Control<'_>) -> Outcome,
        key: ClientKey,
        args: Args<'_>,
        host: &mut dyn Host,
    ) {
        self.outbox_of(key).deliver(key, Action::Nothing);
        let mut reply = std::mem::take(&mut self.spare_reply);
        reply.set_protocol(self.clients[key].protocol);
        let start = reply.mark();
        let outcome =
            handler(&mut Control { args, reply: &mut reply, engine: self, host, client_key: key });
        self.executor.conclude(args.command(), outcome, &mut reply, start);
        self.outbox_of(key).reply.append(&mut reply);
        reply.clear(crate::mail::RETAINED_BYTES);
        self.spare_reply = reply;
    }
}

fn quotable(text: &[u8], limit: usize) -> &[u8] {
    let text = &text[..text.len().min(limit)];
    text.split(|&byte| byte == 0).next().unwrap_or_default()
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

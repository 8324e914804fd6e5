//! Applies commands that have already happened: those of an AOF, or of a primary.
//!
//! No limit, rule or deadline stands in their way, and nobody gets their replies.

use crate::command::{Args, Handler};
use crate::engine::{Engine, Host, Modes, Origin};
use crate::mail::{ClientKey, Peer, RETAINED_BYTES, Work};

/// The limit on strings may have been higher where the commands first ran.
const LONGEST_STRING: u64 = 8 << 30;

impl Engine {
    /// A client with no socket, to replay as.
    pub(in crate::engine) fn add_replayer(&mut self, peer: Peer) -> ClientKey {
        let key = self.clients.add(peer, -1, self.executor.clock.ticks());
        (self.clients[key].modes, self.clients[key].authenticated) = (Modes::REPLAYING, true);
        key
    }

    /// `work` holds whole steps. `on_error` is given each command that fails, with its error, and
    /// returns whether to go on.
    pub(in crate::engine) fn replay(
        &mut self,
        key: ClientKey,
        work: &Work,
        host: &mut dyn Host,
        mut on_error: impl FnMut(Args<'_>, &[u8]) -> bool,
    ) -> bool {
        let (outer, mut reply) =
            (self.act_for(Some(key)), self.spare_reply.take().unwrap_or_default());
        let (mut in_transaction, mut goes_on) = (false, true);
        let config = &mut self.executor.config;
        let limits = (config.proto_max_bulk_len, config.maxmemory);
        (config.proto_max_bulk_len, config.maxmemory) = (limits.0.max(LONGEST_STRING), 0);
        self.executor.keyspace.prefetch_start(&work.calls);
        for (index, call) in work.calls.iter().enumerate() {
            let args = Args::new(work.requests.get(index), call);
            self.executor.keyspace.prefetch_ahead(&work.calls, index);
            if !in_transaction {
                self.executor.keyspace.set_replaying(true);
                self.executor.begin(self.clients[key].database);
            }
            match args.command().handler {
                Some(Handler::Control(_)) if matches!(args.command().name, "multi" | "exec") => {
                    in_transaction = args.command().name == "multi";
                    self.executor.stats.count_call(args.command(), 0);
                    self.show_to_monitors(key, args, Origin::Client);
                }
                _ => self.call_nested(key, args, &mut reply, host, Origin::Transaction),
            }
            if let [b'-', error @ .., _, _] = reply.bytes() {
                goes_on &= on_error(args, error);
            }
            reply.clear(RETAINED_BYTES);
            if !in_transaction {
                self.executor.end();
                self.executor.keyspace.set_replaying(false);
                if self.executor.keyspace.has_ready_keys() {
                    self.serve_ready_keys();
                }
                if !goes_on {
                    break;
                }
            }
        }
        (self.executor.config.proto_max_bulk_len, self.executor.config.maxmemory) = limits;
        let client = &mut self.clients[key];
        client.commands += work.calls.len() as u64;
        client.last_command = work.calls.last().and_then(|call| call.command);
        client.last_active = self.executor.clock.ticks();
        self.spare_reply = Some(reply);
        self.act_for(outer);
        goes_on
    }
}

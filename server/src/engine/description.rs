//! A client as CLIENT LIST and ACL LOG show it.

use std::fmt::Write;

use super::{Client, Engine, Modes, Scope, Topic};
use crate::config::IoThreads;
use crate::mail::{ClientKey, Peer};

impl Engine {
    /// The client's end and the server's.
    pub fn addresses_of(&self, client: &Client) -> [String; 2] {
        match client.peer {
            Peer::Tcp { remote, local, .. } => [remote.to_string(), local.to_string()],
            Peer::Unix => {
                let path = self.executor.config.unixsocket.clone().unwrap_or_default();
                [(); 2].map(|()| format!("{}:0", path.display()))
            }
        }
    }

    fn flags_of(&self, key: ClientKey) -> String {
        let client = &self.clients[key];
        let (has, tracking) = (|mode| client.modes.contains(mode), client.tracking.as_deref());
        let letters = [
            ('O', has(Modes::MONITORING)),
            ('S', has(Modes::REPLICA)),
            ('M', has(Modes::REPLAYING)),
            ('P', has(Modes::SUBSCRIBED)),
            ('x', has(Modes::QUEUEING)),
            ('b', self.is_blocked(key)),
            ('t', has(Modes::TRACKING)),
            ('R', tracking.is_some_and(|mode| mode.redirect_is_broken)),
            ('B', tracking.is_some_and(|mode| mode.scope == Scope::Broadcast)),
            ('d', !self.watches_are_intact(key)),
            ('r', has(Modes::READS_REPLICA)),
            ('U', matches!(client.peer, Peer::Unix)),
            ('e', has(Modes::NO_EVICT)),
            ('T', has(Modes::NO_TOUCH)),
        ];
        let flags: String =
            letters.into_iter().filter_map(|(letter, set)| set.then_some(letter)).collect();
        if flags.is_empty() { "N".into() } else { flags }
    }

    /// Buffers are borrowed only while they hold something, so the figures for reserved space are zero.
    pub fn describe(&self, key: ClientKey) -> String {
        let (client, clock) = (&self.clients[key], &self.executor.clock);
        let since = |ticks| clock.duration_of(clock.ticks().saturating_sub(ticks)).as_secs();
        let (gauges, labels, transaction) =
            (&client.gauges, &client.labels, client.transaction.as_deref());
        let (input, output) = (gauges.input.get(), gauges.output.get());
        let queued = transaction.map_or(0, |transaction| transaction.bytes as u64);
        let [address, local_address] = self.addresses_of(client);
        let [channels, patterns, shards] =
            Topic::ALL.map(|topic| client.subscriptions.of(topic).len());
        let text = String::from_utf8_lossy;

        let mut line = String::new();
        let fields: &[(&str, &dyn std::fmt::Display)] = &[
            ("id", &client.id),
            ("addr", &address),
            ("laddr", &local_address),
            ("fd", &client.descriptor),
            ("name", &text(&labels.name)),
            ("age", &since(client.connected)),
            ("idle", &since(client.last_active)),
            ("flags", &self.flags_of(key)),
            ("db", &client.database),
            ("sub", &channels),
            ("psub", &patterns),
            ("ssub", &shards),
            ("multi", &transaction.map_or(-1, |transaction| transaction.queued() as i64)),
            ("watch", &client.watched.len()),
            ("qbuf", &input),
            ("qbuf-free", &0),
            ("argv-mem", &0),
            ("multi-mem", &queued),
            ("rbs", &0),
            ("rbp", &0),
            ("obl", &0),
            ("oll", &gauges.output_pieces.get()),
            ("omem", &output),
            ("tot-mem", &client.footprint()),
            ("events", &if output > 0 { "rw" } else { "r" }),
            ("cmd", &client.last_command.map_or("NULL", |command| command.name)),
            ("user", &text(&self.user_of(key).name)),
            ("redir", &client.redirect_id()),
            ("resp", &client.protocol.version()),
            ("lib-name", &text(&labels.library)),
            ("lib-ver", &text(&labels.library_version)),
            (
                "io-thread",
                &(client.io_loop
                    + usize::from(self.executor.config.io_threads != IoThreads::Fixed(1))),
            ),
            ("tot-net-in", &gauges.bytes_in.get()),
            ("tot-net-out", &gauges.bytes_out.get()),
            ("tot-cmds", &client.commands),
        ];
        for (name, value) in fields {
            write!(line, "{name}={value} ").expect("a string takes all writes");
        }
        line.pop();
        line + "\n"
    }
}

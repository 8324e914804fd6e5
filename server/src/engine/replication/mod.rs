//! Replication as the main thread sees it: the stream that it makes or passes on, and its role.

mod failover;
mod feeding;
mod following;
mod local;
mod marks;
mod replica;
mod syncing;

use std::collections::BTreeMap;
use std::time::Duration;

use failover::Failover;
pub use following::{Following, LinkState};
use local::LocalWrites;
use marks::Marks;
pub use replica::Stage;
use replica::{Introduction, Replica};
use resp::Reply;
use tracing::info;

use super::{Engine, Host, Targets};
use crate::command::Error;
use crate::mail::{ClientKey, RETAINED_BYTES};
use crate::persistence::{Id, Position};
use crate::replication::History;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub limit_closes: u64,
    pub attempts: u64,
}

#[derive(Default)]
pub struct Replication {
    pub history: History,
    /// Set while this server is a replica.
    pub following: Option<Following>,
    /// Oldest first.
    pub replicas: Vec<Replica>,
    /// What clients have said with REPLCONF, ahead of asking for a sync.
    pub introductions: BTreeMap<ClientKey, Introduction>,
    pub failover: Option<Failover>,
    pub counts: Counts,
    pub local: LocalWrites,
    marks: Marks,
    /// The database that the stream has selected, as far as a replica has come.
    database: u32,
    /// The end of the stream when a client last stopped acting.
    charged: u64,
    effects: Reply,
    wants_acks: bool,
    pub good_replicas: usize,
    /// Whether a replica waits for room in its socket.
    is_throttled: bool,
    /// On the clock's uptime.
    last_ping: Duration,
    last_replica_seen: Duration,
}

impl Replication {
    #[inline]
    pub fn is_replica(&self) -> bool {
        self.following.is_some()
    }

    /// Whether this server's own writes make the stream.
    pub(super) fn takes_effects(&self) -> bool {
        self.history.backlog.is_some() && !self.is_replica()
    }

    pub(super) fn wants_prompt_turn(&self) -> Option<Duration> {
        let is_behind = self.following.as_ref().is_some_and(|following| following.is_behind);
        if is_behind {
            Some(Duration::ZERO)
        } else {
            self.is_throttled.then_some(Duration::from_micros(500))
        }
    }
}

impl Engine {
    /// The offset that the stream will have once the effects so far are in it.
    #[inline]
    pub fn stream_end(&self) -> u64 {
        self.replication.history.offset()
            + self.executor.keyspace.effects.bytes(Targets::REPLICAS) as u64
    }

    /// If the stream has grown since the last call, `client` has written up to its end.
    #[inline]
    pub(super) fn charge_stream(&mut self, client: Option<ClientKey>) {
        if self.replication.takes_effects() {
            let end = self.stream_end();
            if let Some(client) = client.filter(|_| self.replication.charged != end) {
                self.clients[client].wrote_through = end;
            }
            self.replication.charged = end;
        }
    }

    /// Moves the finished steps' effects into the backlog.
    fn extend_stream(&mut self) {
        let (effects, this) = (&mut self.executor.keyspace.effects, &mut self.replication);
        if let Some(backlog) =
            this.history.backlog.as_mut().filter(|_| effects.has_any(Targets::REPLICAS))
        {
            effects.take(Targets::REPLICAS, &mut this.effects);
            backlog.push_effects(&mut this.effects);
            this.effects.clear(RETAINED_BYTES);
        }
    }

    /// Adds a command that is about the stream itself, and needs no database.
    fn add_to_stream<const N: usize>(&mut self, words: [&str; N]) {
        self.extend_stream();
        if let Some(backlog) = &mut self.replication.history.backlog {
            let mut command = Reply::default();
            command.bulks(words);
            backlog.push(command.bytes());
            self.replication.charged += command.bytes().len() as u64;
        }
    }

    /// Whether a transaction or script has written, and is not over yet.
    pub fn step_has_effects(&mut self) -> bool {
        let effects = &mut self.executor.keyspace.effects;
        effects.is_in_step(Targets::AOF) || effects.is_in_step(Targets::REPLICAS)
    }

    /// Has every replica say soon how far it has come.
    pub fn ask_for_acks(&mut self) {
        self.replication.wants_acks = true;
    }

    /// Sends replicas what they may have by now, and tells a primary how far this server is.
    #[inline]
    pub(super) fn pump_stream(&mut self) {
        if self.replication.history.backlog.is_some() {
            self.extend_stream();
            // A pause promises that the offset stands still.
            if self.pause.is_none()
                && std::mem::take(&mut self.replication.wants_acks)
                && self.replication.takes_effects()
            {
                self.add_to_stream(["REPLCONF", "GETACK", "*"]);
            }
            self.advance_marks();
            self.acknowledge();
            self.feed_replicas();
        }
    }

    /// Call this in every turn of the main loop, between steps.
    pub(super) fn tend_replication(&mut self, host: &mut dyn Host) {
        self.follow(host);
        self.tend_failover();
        self.ask_for_sync_snapshot();
    }

    /// Call this a few times a second.
    pub(super) fn check_replication(&mut self) {
        let (now, config) = (self.executor.clock.uptime(), &self.executor.config);
        let (period, patience) = (config.repl_ping_replica_period.into(), config.repl_backlog_ttl);
        let this = &mut self.replication;
        if !this.replicas.is_empty() || !this.takes_effects() {
            this.last_replica_seen = now;
        } else if patience > 0 && (now - this.last_replica_seen).as_secs() > patience {
            info!(
                "Freeing the replication backlog: no replica has been here for {patience} seconds"
            );
            self.end_history();
        }
        let this = &mut self.replication;
        if this.replicas.is_empty() || !this.takes_effects() {
            this.last_ping = now;
        } else if (now - this.last_ping).as_secs() >= period && self.pause.is_none() {
            this.last_ping = now;
            self.add_to_stream(["ping"]);
        }
        let timeout = Duration::from_secs(self.executor.config.repl_timeout.into());
        if let Some(link) = self.replication.following.as_mut().and_then(|it| it.link.as_mut()) {
            link.set_timeout(timeout);
        }
        self.check_replicas();
    }

    /// For data that no stream leads to any more. Every replica has to sync in full.
    pub fn end_history(&mut self) {
        self.drop_replicas();
        let backlog = self.replication.history.end();
        self.executor.keyspace.discard(backlog);
        self.update_modes();
    }

    fn begin_history(&mut self, history: History) {
        self.end_history();
        self.replication.marks = Marks::at(history.offset());
        (self.replication.charged, self.replication.history) = (history.offset(), history);
        self.update_modes();
    }

    /// Where the data is in the stream. Call it between steps.
    pub(super) fn stream_position(&mut self) -> Option<Position> {
        self.extend_stream();
        // Whoever starts from here must be told the database.
        self.executor.keyspace.effects.restart(Targets::REPLICAS);
        let Replication { history, database, .. } = &self.replication;
        history.backlog.as_ref().map(|_| Position {
            id: history.id,
            offset: history.offset(),
            database: *database,
        })
    }

    /// Takes up the stream that the loaded data is from. A primary may have gone further before it
    /// stopped, so it goes on under a new id.
    pub(super) fn resume_history(&mut self, position: Position) {
        if position.database < self.executor.config.databases {
            self.begin_history(History::at(position.id, position.offset));
            self.replication.database = position.database;
            if !self.replication.is_replica() {
                self.replication.history.rename(Id::random());
            }
        }
    }

    #[inline]
    pub(super) fn role_stops_writes(&self) -> bool {
        let config = &self.executor.config;
        match self.replication.is_replica() {
            true => config.replica_read_only,
            false => {
                config.min_replicas_max_lag > 0
                    && self.replication.good_replicas < config.min_replicas_to_write as usize
            }
        }
    }

    /// The error for a client's write, if the server's role forbids one.
    pub fn role_refusal(&self) -> Option<Error> {
        self.role_stops_writes().then(|| match self.replication.is_replica() {
            true => Error::new("READONLY You can't write against a read only replica."),
            false => Error::new("NOREPLICAS Not enough good replicas to write."),
        })
    }

    /// Whether the data has made room for a snapshot that has not arrived yet.
    #[inline]
    pub fn is_emptied(&self) -> bool {
        self.replication.following.as_ref().is_some_and(|following| following.is_emptied)
    }

    /// Whether the data is out of date, and may not be served so.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.replication.following.as_ref().is_some_and(|following| {
            following.state != LinkState::Up && !self.executor.config.replica_serve_stale_data
        })
    }
}

//! Being a replica: keeps a link to the primary, and applies what comes over it.

use std::fmt::Display;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use resp::Chunk;
use tracing::{info, warn};

use crate::command::{Args, Error};
use crate::config::Primary;
use crate::engine::{Engine, Host, Purposes, Targets};
use crate::mail::{ClientKey, Peer, Work};
use crate::persistence::Id;
use crate::persistence::dataset::{Dataset, Decoding};
use crate::process::logging::user_data;
use crate::replication::History;
use crate::replication::link::{Event, Link, Request};

const RETRY: Duration = Duration::from_secs(1);
/// After a link that was up, the least time between two attempts.
const QUICK_RETRY: Duration = Duration::from_millis(100);
/// How long the stream is applied between two turns to the clients.
const SLICE: Duration = Duration::from_micros(500);
/// The stream waits while this much waits for the AOF.
const AOF_BACKLOG_LIMIT: usize = 32 << 20;
/// How much of a key a message shows.
const SHOWN_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkState {
    Down,
    Connecting,
    Introducing,
    Syncing,
    Up,
    /// The primary sent what cannot be applied. Only REPLICAOF tries again.
    Stopped(String),
}

pub struct Following {
    pub primary: Primary,
    pub state: LinkState,
    pub link: Option<Link>,
    /// Stands for the primary in CLIENT LIST while the link is up.
    client: Option<ClientKey>,
    pub(super) is_emptied: bool,
    pub(super) is_behind: bool,
    /// The offset at which the link came up.
    pub first_offset: u64,
    /// The primary wants to hear as soon as this offset is logged.
    ack_at: Option<u64>,
    is_ack_asked: bool,
    /// Times are the clock's uptime.
    next_attempt: Duration,
    pub last_io: Duration,
    pub up_since: Duration,
    pub down_since: Option<Duration>,
    /// The length of the outages that have ended.
    pub time_down: Duration,
    pub attempts: u64,
    snapshot_bytes: u64,
}

impl Engine {
    pub fn become_replica(&mut self, primary: Primary) {
        // The effects so far are the end of this server's own stream.
        self.executor.keyspace.effects.end_step_for(Targets::REPLICAS);
        self.extend_stream();
        self.close_link();
        info!("Now a replica of {}:{}", primary.host.escape_debug(), primary.port);
        let is_emptied = self.is_emptied();
        self.executor.config.replicaof = self.cluster.is_none().then(|| primary.clone());
        self.replication.following = Some(Following {
            primary,
            state: LinkState::Down,
            link: None,
            client: None,
            is_emptied,
            is_behind: false,
            first_offset: 0,
            ack_at: None,
            is_ack_asked: false,
            next_attempt: Duration::ZERO,
            last_io: Duration::ZERO,
            up_since: Duration::ZERO,
            down_since: None,
            time_down: Duration::ZERO,
            attempts: 0,
            snapshot_bytes: 0,
        });
        self.update_modes();
        self.dismiss_blocked_clients(&Error::new(
            "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
        ));
    }

    pub fn become_primary(&mut self) {
        self.close_link();
        if let Some(following) = self.replication.following.take() {
            info!("Now a primary");
            self.executor.config.replicaof = None;
            self.replication.history.rename(Id::random());
            self.replication.charged = self.replication.history.offset();
            // They come back at once, and learn the new id.
            self.drop_replicas();
            self.update_modes();
            if self.forget_local_writes() {
                self.end_history();
            }
            if following.is_emptied {
                self.restart_aof();
            }
        }
    }

    fn close_link(&mut self) {
        let Some(following) = &mut self.replication.following else { return };
        if following.state == LinkState::Up {
            following.down_since = Some(self.executor.clock.uptime());
        }
        (following.state, following.is_behind, following.ack_at) = (LinkState::Down, false, None);
        if let Some(link) = following.link.take() {
            link.close();
            self.executor.keyspace.discard(link);
        }
        following.client.take().into_iter().for_each(|client| self.forget(client));
    }

    /// Connects when that is due, and takes in what the link has read.
    pub(super) fn follow(&mut self, host: &mut dyn Host) {
        if self.replication.is_replica() {
            self.tend_link(host);
            let has_more = self.pause.is_none() && self.expire_local_keys();
            self.replication.following.iter_mut().for_each(|it| it.is_behind |= has_more);
        }
    }

    fn tend_link(&mut self, host: &mut dyn Host) {
        let Some(following) = &mut self.replication.following else { return };
        following.is_behind = false;
        let now = self.executor.clock.uptime();
        if following.client.is_some_and(|client| self.clients[client].closing) {
            return self.lose_link("a client closed it");
        } else if following.state == LinkState::Down
            && now >= following.next_attempt
            && self.loading.is_none()
        {
            match self.connect(host) {
                Ok(link) => {
                    (self.following().link, self.following().state) =
                        (Some(link), LinkState::Connecting)
                }
                Err(error) => self.lose_link(error),
            }
        }
        if self.appending.failure.is_some() && self.executor.config.replica_ignore_disk_write_errors
        {
            self.restart_aof();
        }
        let end = self.executor.clock.ticks() + self.executor.clock.ticks_in(SLICE);
        while self.may_apply()
            && let Some(following) = &mut self.replication.following
            && let Some(link) = &following.link
        {
            let snapshot_bytes = link.shared.snapshot_bytes.load(Relaxed);
            if snapshot_bytes > following.snapshot_bytes {
                self.replication.counts.bytes_in += snapshot_bytes - following.snapshot_bytes;
                (following.snapshot_bytes, following.last_io) = (snapshot_bytes, now);
            }
            following.is_behind = self.executor.clock.ticks() >= end;
            let Some(Ok(event)) = (!following.is_behind).then(|| link.events.try_recv()) else {
                break;
            };
            following.last_io = now;
            self.take_event(event, host);
        }
    }

    fn may_apply(&self) -> bool {
        let is_up = self.replication.following.as_ref().is_some_and(|it| it.state == LinkState::Up);
        !is_up
            || (self.pause.is_none()
                && self.saving.parked.is_none()
                && self.aof_backlog() < AOF_BACKLOG_LIMIT)
    }

    fn following(&mut self) -> &mut super::Following {
        self.replication.following.as_mut().expect("this is a replica")
    }

    fn connect(&mut self, host: &dyn Host) -> io::Result<Link> {
        // A transaction goes on writing after its REPLICAOF, and only a full sync undoes that.
        if self.replication.local.exist && self.executor.config.replica_read_only {
            self.end_history();
        }
        self.following().snapshot_bytes = 0;
        self.following().attempts += 1;
        self.replication.counts.attempts += 1;
        let (primary, config, history) =
            (self.following().primary.clone(), &self.executor.config, &self.replication.history);
        let request = Request {
            primary,
            source: config.source_address()?,
            timeout: Duration::from_secs(config.repl_timeout.into()),
            tls: config.replication_tls(),
            user: config.masteruser.clone(),
            password: config.masterauth.clone(),
            announced_host: config.replica_announce_ip.clone(),
            announced_port: config.replica_port(),
            resume: history.backlog.as_ref().map(|_| (history.id, history.offset())),
            is_failover: self.replication.failover.is_some(),
            takes_second_channel: config.repl_rdb_channel,
            memory_to_keep_data: match config.repl_diskless_load {
                "flushdb" => u64::MAX,
                _ => self.executor.keyspace.footprint() as u64 * 5 / 4,
            },
            decoding: Decoding::new(config, self.executor.keyspace.access),
            registry: self.registry,
            folder: config.dir.clone(),
        };
        Link::start(request, &config.bio_cpulist, &host.shared().waker)
    }

    fn take_event(&mut self, event: Event, host: &mut dyn Host) {
        match event {
            Event::Connected => self.following().state = LinkState::Introducing,
            Event::Continued(..) if self.replication.history.backlog.is_none() => {
                self.lose_link("it goes on with a stream that this server has not had");
            }
            Event::Continued(peer, id) => {
                info!("The primary goes on from offset {}", self.replication.history.offset());
                if let Some(id) = id.filter(|&id| id != self.replication.history.id) {
                    self.replication.history.rename(id);
                    self.drop_replicas();
                }
                self.bring_up(peer);
            }
            Event::Syncing { keeps_data } => {
                info!("Taking a full sync from the primary");
                self.following().state = LinkState::Syncing;
                self.end_failover();
                if !keeps_data && self.executor.keyspace.key_count() > 0 {
                    info!("Dropping the old data first, to make room");
                    let empty = Dataset::empty(self.executor.keyspace.databases().len());
                    // The files keep the old data, in case the new never comes.
                    self.following().is_emptied = self.replace_data(empty).is_ok();
                    self.saving.wanted = Purposes::empty();
                }
            }
            Event::Synced { peer, id, offset, dataset } => {
                let database = dataset
                    .aux("repl-stream-db")
                    .and_then(store::number::parse_integer)
                    .unwrap_or(0);
                let Ok(database) = self.executor.keyspace.database_number(database.max(0)) else {
                    self.executor.keyspace.discard(dataset);
                    return self.stop_following(format!(
                        "it uses database {database}; set `databases` to more than that"
                    ));
                };
                if let Err(error) = self.replace_data(dataset) {
                    return self.stop_following(format!("its snapshot cannot be loaded: {error}"));
                }
                self.restart_aof();
                info!("The full sync is done: {} keys", self.executor.keyspace.key_count());
                self.begin_history(History::at(id, offset));
                (self.replication.database, self.following().is_emptied) = (database as u32, false);
                if !self.executor.config.appendonly && !self.executor.config.save.is_empty() {
                    self.saving.wanted |= Purposes::QUIET_SAVE;
                }
                self.bring_up(peer);
            }
            Event::Steps(work, bytes) => self.apply(work, bytes, host),
            Event::Unreadable(fault) => {
                // Going on from this offset would meet the same bytes again.
                self.end_history();
                self.stop_following(format!("its stream cannot be followed: {fault}"))
            }
            Event::Failed(error) => match error.kind() {
                _ if would_recur(&error) => {
                    self.stop_following(format!("its snapshot cannot be loaded: {error}"))
                }
                io::ErrorKind::UnexpectedEof => self.lose_link("the primary closed the connection"),
                io::ErrorKind::WouldBlock => {
                    self.lose_link("it has been silent for `repl-timeout`")
                }
                _ => self.lose_link(error),
            },
        }
    }

    fn replace_data(&mut self, dataset: Dataset) -> io::Result<()> {
        self.install(dataset)?;
        self.end_history();
        self.forget_local_writes();
        // Their writes are gone with the old data, so no replica will ever have them.
        let writers = self.clients.iter().filter(|(_, client)| client.wrote_through > 0);
        for key in writers.map(|(key, _)| key).collect::<Vec<_>>() {
            self.clients[key].wrote_through = u64::MAX;
        }
        self.serve_ready_keys();
        Ok(())
    }

    fn bring_up(&mut self, peer: Peer) {
        let (client, offset) = (self.add_replayer(peer), self.replication.history.offset());
        self.clients[client].database = self.replication.database;
        let (now, following) = (self.executor.clock.uptime(), self.following());
        following.time_down += following.down_since.take().map_or(Duration::ZERO, |it| now - it);
        following.up_since = now;
        (following.state, following.client, following.first_offset) =
            (LinkState::Up, Some(client), offset);
        following.ack_at = Some(offset);
        self.end_failover();
    }

    fn apply(&mut self, work: Option<Work>, bytes: Vec<Chunk>, host: &mut dyn Host) {
        let (client, mut failure) = (self.following().client.expect("the link is up"), None);
        if let Some(work) = work {
            self.replay(client, &work, host, |args, error| {
                failure.get_or_insert_with(|| describe_failure(args, error));
                false
            });
        }
        if let Some(failure) = failure {
            // The data is now at no offset of the stream.
            self.end_history();
            return self.stop_following(failure);
        }
        let this = &mut self.replication;
        this.database = self.clients[client].database;
        let backlog = this.history.backlog.as_mut().expect("the link is up");
        for chunk in bytes {
            this.counts.bytes_in += chunk.len() as u64;
            self.clients[client].gauges.bytes_in.add(chunk.len());
            backlog.push_chunk(chunk);
        }
        let end = backlog.range().end;
        if let Some(following) = this.following.as_mut().filter(|it| it.is_ack_asked) {
            (following.ack_at, following.is_ack_asked) = (Some(end), false);
        }
    }

    /// The primary has sent REPLCONF GETACK.
    pub fn note_ack_asked(&mut self) {
        self.replication.following.iter_mut().for_each(|following| following.is_ack_asked = true);
    }

    pub(super) fn acknowledge(&mut self) {
        let this = &mut self.replication;
        let Some(following) = this.following.as_mut().filter(|it| it.state == LinkState::Up) else {
            return;
        };
        let (logged, synced) = (this.marks.logged.offset, this.marks.synced.offset);
        // While it waits, every step forward is told: the primary may have asked for less before.
        let is_urgent = following.ack_at.is_some();
        following.ack_at.take_if(|offset| *offset <= logged);
        // With a failing disk it falls behind, and must not count as a good replica.
        if let Some(link) = following.link.as_ref().filter(|_| self.appending.failure.is_none()) {
            link.acknowledge(logged, self.appending.is_whole().then_some(synced), is_urgent);
        }
    }

    fn lose_link(&mut self, cause: impl Display) {
        let (now, following) = (self.executor.clock.uptime(), self.following());
        let (was_up, Primary { host, port }) =
            (following.state == LinkState::Up, &following.primary);
        warn!("No link to the primary {}:{port}: {cause}", host.escape_debug());
        following.next_attempt =
            if was_up { now.max(following.next_attempt + QUICK_RETRY) } else { now + RETRY };
        self.close_link();
        self.abort_failover("the replica did not take over");
    }

    fn stop_following(&mut self, cause: String) {
        warn!(
            "Replication has stopped, so that this server does not differ from its primary \
             unnoticed: {cause}. Remove the cause, and then say REPLICAOF again"
        );
        self.close_link();
        self.following().state = LinkState::Stopped(cause);
        self.drop_replicas();
    }
}

fn describe_failure(args: Args<'_>, error: &[u8]) -> String {
    let keys = args.command().find_keys(*args).unwrap_or_default();
    let place = keys.first().map_or_else(String::new, |&(index, _)| {
        let key = args.at(index);
        format!(" for the key \"{}\"", user_data(&key[..key.len().min(SHOWN_BYTES)]))
    });
    format!("its command '{}' fails here{place}: {}", args.command().name, user_data(error))
}

/// Whether every snapshot of this data would be refused. Asking again would only load the primary.
fn would_recur(error: &io::Error) -> bool {
    use rdb::Cause::{Database, Module, UnknownType, Version};
    let refusal = error.get_ref().and_then(|error| error.downcast_ref::<rdb::Error>());
    refusal
        .is_some_and(|it| matches!(it.cause, Version(_) | UnknownType(_) | Module(_) | Database(_)))
}

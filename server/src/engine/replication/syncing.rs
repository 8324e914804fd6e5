//! Takes a replica on: from the backlog if it can be, and otherwise from a snapshot.

use std::time::Duration;

use resp::Reply;
use tracing::info;

use super::{LinkState, Replica, Stage};
use crate::command::{Error, Outcome};
use crate::engine::durability::saving::Job;
use crate::engine::{Engine, Host, Modes, Purposes};
use crate::mail::{Action, ClientKey};
use crate::persistence::{Contents, Id, Position};
use crate::replication::transfer::Transfer;
use crate::replication::{History, Spool};

impl Engine {
    /// `asked` is the id and the offset of PSYNC, and absent for SYNC.
    pub fn attach_replica(
        &mut self,
        key: ClientKey,
        asked: Option<(&[u8], i64)>,
        reply: &mut Reply,
    ) -> Outcome {
        if self.replication.failover.is_some() {
            return Err(Error::new("NOMASTERLINK Can't SYNC while failing over"));
        } else if self.replication.following.as_ref().is_some_and(|it| it.state != LinkState::Up) {
            return Err(Error::new("NOMASTERLINK Can't SYNC while not connected with my master"));
        }
        let introduction = self.replication.introductions.remove(&key).unwrap_or_default();
        if let Some(wants_functions) = introduction.wants_functions
            && introduction.wants_only_snapshot
        {
            self.send_without_keys(wants_functions, reply);
            self.clients[key].closing = true;
            return Ok(());
        }
        self.extend_stream();
        if self.replication.history.backlog.is_none() {
            self.begin_history(History::at(Id::random(), self.replication.history.offset()));
        }
        // `redis-cli --replica` wants the stream, and no keys before it.
        let mut keyless_from = None;
        if let Some(wants_functions) = introduction.wants_functions
            && let Some(Position { id, offset, .. }) = self.stream_position()
        {
            asked.inspect(|_| reply.simple(format!("FULLRESYNC {id} {offset}")));
            self.send_without_keys(wants_functions, reply);
            keyless_from = Some(offset);
        }
        let (this, client, now) =
            (&mut self.replication, &mut self.clients[key], self.executor.clock.uptime());
        let resumed = asked
            .filter(|_| keyless_from.is_none())
            .and_then(|(id, next)| Id::parse(id).zip(u64::try_from(next.checked_sub(1)?).ok()));
        let resumed = resumed.filter(|&(id, offset)| this.history.continues(id, offset));
        let next = resumed.map(|(_, offset)| offset).or(keyless_from);
        let replica = Replica {
            client: key,
            introduction,
            stage: if next.is_some() { Stage::Online } else { Stage::AwaitsSnapshot },
            is_plain: asked.is_none(),
            next: next.unwrap_or(0),
            overflow: None,
            acknowledged: None,
            durable: None,
            last_ack: now,
            asked: now,
            last_keepalive: now,
            last_sign: (0, now),
            over_soft_limit_since: None,
            given: client.gauges.bytes_out.get(),
        };
        if resumed.is_some() {
            info!("Replica {} goes on from offset {}", replica.name(client), replica.next);
            this.counts.partial_syncs += 1;
            let id = if replica.introduction.takes_new_ids {
                format!(" {}", this.history.id)
            } else {
                String::new()
            };
            reply.simple(format!("CONTINUE{id}"));
        } else {
            info!("Replica {} needs a full sync", replica.name(client));
            this.counts.full_syncs += 1;
            this.counts.refused_partial_syncs += u64::from(asked.is_some_and(|(id, _)| id != b"?"));
        }
        client.modes |= Modes::REPLICA;
        this.replicas.push(replica);
        self.classify(key);
        self.count_good_replicas();
        Ok(())
    }

    fn send_without_keys(&self, wants_functions: bool, reply: &mut Reply) {
        let options =
            rdb::WriteOptions { version: rdb::FUNCTIONS_VERSION, compress: false, checksum: true };
        let mut writer = rdb::Writer::new(Vec::new(), options);
        let sources = self.scripting.libraries.sources().filter(|_| wants_functions);
        let written = sources.into_iter().try_for_each(|source| writer.function(source));
        let bytes = written.and_then(|()| writer.finish()).expect("a vector takes all writes");
        reply.bulk_header(bytes.len());
        reply.chunk(bytes.into());
    }

    fn waiting_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.replication
            .replicas
            .iter()
            .filter(|replica| matches!(replica.stage, Stage::AwaitsSnapshot))
    }

    fn syncs_without_file(&self) -> bool {
        self.executor.config.repl_diskless_sync
            && self.waiting_replicas().all(|it| it.introduction.takes_marks)
    }

    /// A sync without a file waits a while for more replicas, since none can join it later.
    pub(super) fn ask_for_sync_snapshot(&mut self) {
        let config = &self.executor.config;
        let is_due = self.waiting_replicas().next().is_some_and(|oldest| {
            let (delay, enough) =
                (config.repl_diskless_sync_delay, config.repl_diskless_sync_max_replicas);
            !self.syncs_without_file()
                || self.executor.clock.uptime() - oldest.asked >= Duration::from_secs(delay.into())
                || (enough > 0 && self.waiting_replicas().count() >= enough as usize)
        });
        self.saving.wanted.set(Purposes::SYNC, is_due);
    }

    /// Gives the waiting replicas their place in the stream, at a snapshot's cut.
    pub(in crate::engine) fn sync_job(&mut self, host: &dyn Host) -> Job {
        self.extend_stream();
        let (is_marked, round) = (self.syncs_without_file(), self.last_round_with_writes());
        let (config, this) = (&self.executor.config, &mut self.replication);
        let (id, offset, mut spools) = (this.history.id, this.history.offset(), Vec::new());
        let new_spool = || Spool::new(&config.dir, Some(host.shared().waker.clone()));
        for replica in
            this.replicas.iter_mut().filter(|it| matches!(it.stage, Stage::AwaitsSnapshot))
        {
            spools.push(new_spool());
            replica.stage = Stage::Receives {
                snapshot: spools[spools.len() - 1].clone(),
                is_marked,
                has_begun: false,
            };
            (replica.next, replica.overflow) = (offset, Some(new_spool()));
            let client = &mut self.clients[replica.client];
            // The snapshot reveals every write so far.
            self.holding.await_round(client, round);
            if !replica.is_plain {
                let line = format!("+FULLRESYNC {id} {offset}\r\n");
                replica.given += line.len() as u64;
                self.outboxes[client.io_loop].reply.raw(line.as_bytes());
                self.outboxes[client.io_loop].deliver(replica.client, Action::Nothing);
            }
        }
        info!("Starting a full sync of {} replicas at offset {offset}", spools.len());
        let transfer = Transfer::new(spools);
        if is_marked {
            return Box::new(move |contents| transfer.stream(contents));
        }
        let keeps_file = !config.rdb_del_sync_files || config.appendonly || !config.save.is_empty();
        let (dump, save) = (self.storage.dump(config), self.saver());
        Box::new(move |contents: Contents| {
            let file = save(contents)?;
            if !keeps_file {
                dump.disk.remove(&dump.path)?;
            }
            transfer.send_file(&file)
        })
    }
}

//! FAILOVER: holds writes until a replica has them all, and then changes places with it.

use std::time::Duration;

use tracing::{info, warn};

use super::Replica;
use crate::command::{Error, Outcome};
use crate::config::Primary;
use crate::engine::Engine;
use crate::engine::waiting::pause::Hold;

pub struct Failover {
    target: Option<Primary>,
    /// On the clock's uptime.
    deadline: Option<Duration>,
    is_forced: bool,
}

impl Engine {
    pub fn begin_failover(
        &mut self,
        target: Option<Primary>,
        timeout: Option<Duration>,
        is_forced: bool,
    ) -> Outcome {
        let replicas = &self.replication.replicas;
        let named =
            target.as_ref().map(|target| replicas.iter().find(|it| self.address_of(it) == *target));
        let problem = match named {
            _ if self.replication.failover.is_some() => "already in progress",
            _ if self.replication.is_replica() => "is not valid when server is a replica",
            _ if replicas.is_empty() => "requires connected replicas",
            _ if is_forced && (timeout.is_none() || target.is_none()) => {
                "with force option requires both a timeout and target HOST and IP"
            }
            Some(None) => "target HOST and PORT is not a replica",
            Some(Some(replica)) if !replica.is_online() => "target replica is not online",
            _ => {
                info!("A failover begins: writes wait until a replica has caught up");
                let deadline = timeout.map(|timeout| self.executor.clock.uptime() + timeout);
                self.replication.failover = Some(Failover { target, deadline, is_forced });
                self.hold_writes_for_replicas(Hold::FAILOVER);
                return Ok(());
            }
        };
        Err(Error::from(format!("ERR FAILOVER {problem}.")))
    }

    /// Asks how far the replicas are, which is the last that the stream says for now.
    pub(in crate::engine) fn hold_writes_for_replicas(&mut self, reason: Hold) {
        if self.replication.takes_effects() {
            self.add_to_stream(["REPLCONF", "GETACK", "*"]);
        }
        self.hold_writes(reason, true);
    }

    /// Whether a replica has every write.
    pub(in crate::engine) fn has_caught_up(&self, replica: &Replica) -> bool {
        replica.is_online() && replica.acknowledged >= Some(self.stream_end())
    }

    fn address_of(&self, replica: &Replica) -> Primary {
        Primary {
            host: replica.host(&self.clients[replica.client]),
            port: replica.introduction.port,
        }
    }

    pub(super) fn tend_failover(&mut self) {
        let Some(failover) =
            self.replication.failover.as_ref().filter(|_| !self.replication.is_replica())
        else {
            return;
        };
        let is_late =
            failover.deadline.is_some_and(|deadline| deadline <= self.executor.clock.uptime());
        let ready = self
            .replication
            .replicas
            .iter()
            .filter(|it| self.has_caught_up(it))
            .map(|it| self.address_of(it));
        let mut ready =
            ready.filter(|address| failover.target.as_ref().is_none_or(|target| target == address));
        match ready
            .next()
            .or_else(|| failover.target.clone().filter(|_| is_late && failover.is_forced))
        {
            Some(target) => {
                drop(ready);
                self.become_replica(target);
            }
            None if is_late => {
                drop(ready);
                self.abort_failover("no replica caught up in time");
            }
            None => {}
        }
    }

    /// Returns whether there was one.
    pub fn abort_failover(&mut self, reason: &str) -> bool {
        let is_under_way = self.replication.failover.is_some();
        if is_under_way {
            warn!("The failover is given up: {reason}");
            self.become_primary();
            self.end_failover();
        }
        is_under_way
    }

    pub(super) fn end_failover(&mut self) {
        if self.replication.failover.take().is_some() {
            self.hold_writes(Hold::FAILOVER, false);
        }
    }
}

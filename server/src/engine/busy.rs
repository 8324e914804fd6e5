//! Keeps I/O going while a script, which cannot be interrupted, holds the main thread.

use super::{Engine, Host, Modes};
use crate::command::Error;
use crate::mail::{Batch, ClientKey};

pub(super) struct Busy {
    pub client: ClientKey,
    /// The answer to commands that are not allowed meanwhile.
    pub refusal: Error,
}

impl Engine {
    /// Lets the replies that are already complete leave. Call it from inside a long command.
    pub fn send_finished_replies(&mut self, host: &mut dyn Host) {
        host.send(self.release_output());
    }

    /// From inside a long command of `client`: answers whatever other clients have sent. Only
    /// commands flagged `ALLOW_BUSY` run, and they change no data.
    pub fn answer_while_busy(&mut self, client: ClientKey, refusal: Error, host: &mut dyn Host) {
        self.busy = Some(Busy { client, refusal });
        let (outer_work, marks_use) = (self.work.clone(), self.executor.keyspace.marks_use());
        self.work_through_batch(host);
        for io_loop in 0..self.outboxes.len() {
            let mut batch = Batch::default();
            if host.receive(io_loop, &mut batch) {
                self.execute(&mut batch, host);
            }
        }
        (self.work, self.busy) = (outer_work, None);
        self.executor.keyspace.set_marks_use(marks_use);
        if self.stopping {
            // The unfinished step is never logged, so no reply may say that a part of it was done.
            self.executor.keyspace.effects.abandon_step();
            self.clients[client].modes |= Modes::SKIP_REPLY;
        }
        host.send(self.release_output());
    }

    pub(super) fn is_running(&self, client: ClientKey) -> bool {
        self.busy.as_ref().is_some_and(|busy| busy.client == client)
    }

    /// The BUSY error, if this command arrived while another is running.
    pub fn busy_refusal(&self) -> Option<Error> {
        self.busy.as_ref().map(|busy| busy.refusal.clone())
    }
}

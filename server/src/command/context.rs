//! What a handler sees.

use std::ops::Range;
use std::time::Duration;

use resp::{Progress, Reply, Requests};
use store::{Kind, Millis};

use super::{Args, Leeway, Outcome};
use crate::config::Config;
use crate::engine::{Client, Engine, Host, Keyspace, Origin, Rewrite, Targets};
use crate::mail::ClientKey;

/// For commands that work on data. The fields can be borrowed separately, so a handler can reply
/// while it holds an entry or a slot.
pub struct Context<'a> {
    pub args: Args<'a>,
    pub keys: &'a mut Keyspace,
    pub reply: &'a mut Reply,
    /// For a write that would not replay to the same result from its own arguments.
    pub effects: &'a mut Rewrite,
    pub config: &'a Config,
    pub rng: &'a mut fastrand::Rng,
    /// Fixed for the whole of a command, transaction or script.
    pub now: Millis,
    pub leeway: Leeway,
    pub in_script: bool,
    /// Whether access control lets the command read keys that its request does not name.
    pub may_read_any_key: bool,
    pub(crate) wait: Option<Box<Wait>>,
}

impl Context<'_> {
    /// Makes the client wait instead of replying. The command runs again when one of the keys may
    /// have something for it. Where it may not wait, it times out at once.
    pub fn block(&mut self, block: Block) {
        match self.leeway.may_wait() {
            true => self.wait = Some(Box::new(Wait::Block(block))),
            false => (block.on_timeout)(self.reply),
        }
    }

    /// Makes the client wait for `errand`. Call it only if the command may wait.
    pub fn run_errand(&mut self, errand: Errand) {
        self.wait = Some(Box::new(Wait::Errand(errand)));
    }

    /// Lets `job` produce the reply, in slices between other clients' commands.
    pub fn run_in_slices(&mut self, mut job: impl Job + 'static) {
        while job.step(self.keys, self.reply) == Progress::More {
            if self.leeway.may_wait() {
                self.wait = Some(Box::new(Wait::Job(Box::new(job))));
                break;
            }
        }
    }
}

pub enum Wait {
    Block(Block),
    Job(Box<dyn Job>),
    Until(Condition),
    Errand(Errand),
}

/// The long part of a command, for another thread.
pub struct Errand {
    pub work: Box<dyn FnOnce() -> Finish + Send>,
    /// Whether it talks to another server, and so takes no core but reveals what it has read.
    pub is_remote: bool,
}

/// The end of an errand, on the main thread. It is told whether the request's keys are as they were.
pub type Finish = Box<dyn FnOnce(&mut Context<'_>, bool) -> Outcome + Send>;

/// Replies and returns an outcome once the wait can end. It must do so if told that time is up.
type Check = Box<dyn FnMut(&mut Engine, &mut Reply, bool) -> Option<Outcome>>;

/// What a command about the server waits for.
pub struct Condition {
    pub check: Check,
    pub timeout: Option<Duration>,
    /// Whether the client counts as blocked: it can be unblocked, and is dropped when it hangs up.
    pub is_block: bool,
}

impl Condition {
    /// For work that is under way, and will end.
    pub fn working(
        check: impl FnMut(&mut Engine, &mut Reply, bool) -> Option<Outcome> + 'static,
    ) -> Self {
        Self { check: Box::new(check), timeout: None, is_block: false }
    }

    pub fn blocking(
        timeout: Option<Duration>,
        check: impl FnMut(&mut Engine, &mut Reply, bool) -> Option<Outcome> + 'static,
    ) -> Self {
        Self { check: Box::new(check), timeout, is_block: true }
    }
}

pub struct Block {
    /// The arguments that are the keys to wait for.
    pub keys: Range<usize>,
    /// A key wakes the client only while it holds this type.
    pub kind: Kind,
    /// Whether it also wakes when a key is removed or becomes another type.
    pub wakes_on_loss: bool,
    pub timeout: Option<Duration>,
    pub on_timeout: fn(&mut Reply),
    /// A request for the same command, with keys in the same places, to run in place of the first.
    pub retry_as: Option<Requests>,
    /// For a command that the passing of time can serve: it runs again after this long.
    pub retry_in: Option<Duration>,
}

impl Block {
    /// A wait that times out with a null array.
    pub fn new(keys: Range<usize>, kind: Kind, timeout: Option<Duration>) -> Self {
        let on_timeout = Reply::null_array;
        Self {
            keys,
            kind,
            wakes_on_loss: false,
            timeout,
            on_timeout,
            retry_as: None,
            retry_in: None,
        }
    }
}

/// The long part of a command. The client's database is selected in `keys`.
pub trait Job {
    /// Works for a few microseconds. Only the step that returns `Done` replies.
    fn step(&mut self, keys: &mut Keyspace, reply: &mut Reply) -> Progress;

    /// Called instead of the last step if the client goes away.
    fn abandon(&mut self, _keys: &mut Keyspace) {}
}

/// For commands that work on the connection or the server.
pub struct Control<'a> {
    pub args: Args<'a>,
    pub reply: &'a mut Reply,
    pub engine: &'a mut Engine,
    pub host: &'a mut dyn Host,
    pub client_key: ClientKey,
    pub origin: Origin,
    pub(crate) wait: Option<Box<Wait>>,
}

impl Control<'_> {
    /// Replies now if it can. Where a command may not wait, its time is up at once.
    pub fn wait_until(&mut self, mut condition: Condition) -> Outcome {
        (condition.check)(self.engine, self.reply, self.origin != Origin::Client).unwrap_or_else(
            || {
                self.wait = Some(Box::new(Wait::Until(condition)));
                Ok(())
            },
        )
    }

    pub fn client(&mut self) -> &mut Client {
        &mut self.engine.clients[self.client_key]
    }

    /// Passes the request on as it is. One that the AOF gets counts as a change of the data.
    pub fn record_request(&mut self, targets: Targets) {
        let database = self.client().database as usize;
        let keyspace = &mut self.engine.executor.keyspace;
        keyspace.effects.record_request(targets, database, self.args);
        if targets.contains(Targets::AOF) {
            keyspace.count_other_change();
        }
    }

    /// Closes a connection: another at once, and this one after its reply.
    pub fn kill(&mut self, victim: ClientKey) {
        match victim == self.client_key {
            true => self.client().closing = true,
            false => self.engine.kill(victim),
        }
    }
}

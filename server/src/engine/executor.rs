//! Runs data commands: everything that they can reach, and what is recorded about each.

use resp::{Mark, Reply};

use super::diagnosis::{NEVER, Notable};
use super::memory::defrag::Defrag;
use super::memory::eviction::Eviction;
use super::{Clock, Keyspace, Rewrite, Stats, Ticks};
use crate::command::{Args, Command, Context, Error, Leeway, Outcome, Registry, Wait};
use crate::config::Config;

pub struct Executor {
    pub keyspace: Keyspace,
    pub config: Config,
    pub clock: Clock,
    pub stats: Stats,
    pub rng: fastrand::Rng,
    pub(super) eviction: Eviction,
    pub defrag: Defrag,
    rewrite: Rewrite,
    pub(super) may_read_any_key: bool,
    pub in_script: bool,
    /// The duration from which a command is set aside in `notable`.
    pub(super) notable_from: Ticks,
    pub(super) notable: Option<Notable>,
}

impl Executor {
    pub(super) fn new(config: Config, registry: &Registry, clock: Clock) -> Self {
        let mut keyspace = Keyspace::new(config.databases as usize);
        keyspace.effects.has_renames = !config.rename_command.is_empty();
        Self {
            keyspace,
            config,
            clock,
            stats: Stats::new(registry),
            rng: fastrand::Rng::new(),
            eviction: Eviction::default(),
            defrag: Defrag::default(),
            rewrite: Rewrite::default(),
            may_read_any_key: true,
            in_script: false,
            notable_from: NEVER,
            notable: None,
        }
    }

    /// Starts a step that appears to happen at one instant: a command, or all that it calls.
    #[inline]
    pub(super) fn begin(&mut self, database: u32) {
        self.keyspace.set_time(self.clock.now());
        self.keyspace.select(database as usize);
    }

    #[inline]
    pub(super) fn end(&mut self) {
        self.keyspace.effects.end_step();
    }

    /// Returns what the command waits for, if it has not replied.
    #[inline(always)]
    pub fn call(
        &mut self,
        handler: impl FnOnce(&mut Context<'_>) -> Outcome,
        args: Args<'_>,
        reply: &mut Reply,
        leeway: Leeway,
    ) -> Option<Box<Wait>> {
        self.call_since(self.clock.ticks(), handler, args, reply, leeway)
    }

    /// For a command whose work began at `started`.
    #[inline(always)]
    pub(super) fn call_since(
        &mut self,
        started: Ticks,
        handler: impl FnOnce(&mut Context<'_>) -> Outcome,
        args: Args<'_>,
        reply: &mut Reply,
        leeway: Leeway,
    ) -> Option<Box<Wait>> {
        let (start, writes) = ((reply.mark(), started), self.keyspace.writes());
        self.rewrite.enabled = self.keyspace.effects.is_enabled();
        let mut context = Context {
            args,
            now: self.keyspace.now(),
            keys: &mut self.keyspace,
            reply,
            effects: &mut self.rewrite,
            config: &self.config,
            rng: &mut self.rng,
            leeway,
            in_script: self.in_script,
            may_read_any_key: self.may_read_any_key,
            wait: None,
        };
        let outcome = handler(&mut context);
        if outcome.as_ref().is_err_and(|error| *error == Error::TAKES_LONG) {
            context.reply.rewind(start.0);
            context.continue_elsewhere();
        }
        let wait = context.wait;
        if self.rewrite.enabled {
            if args.command().key_specs.is_empty() {
                self.keyspace.unlogged.note_read_of_all();
            }
            let (database, changed) = (self.keyspace.selected(), self.keyspace.writes() != writes);
            self.keyspace.effects.record_call(database, args, changed, &mut self.rewrite);
        }
        if wait.is_none() {
            self.conclude(args.command(), outcome, reply, start);
        }
        wait
    }

    #[inline(always)]
    pub(super) fn count_call(
        &mut self,
        command: &Command,
        ticks: Ticks,
        reply_bytes: impl FnOnce() -> usize,
    ) {
        self.stats.count_call(command, ticks);
        if ticks >= self.notable_from {
            std::hint::cold_path();
            self.notable = Some(Notable { ticks, reply_bytes: reply_bytes(), is_sliced: false });
        }
    }

    /// Counts a call, and puts its error in place of what it replied since `start`.
    #[inline(always)]
    pub(super) fn conclude(
        &mut self,
        command: &Command,
        outcome: Outcome,
        reply: &mut Reply,
        (start, started): (Mark, Ticks),
    ) {
        self.clock.advance();
        self.count_call(command, self.clock.ticks() - started, || reply.weight_since(start));
        if let Err(error) = outcome {
            self.stats.count_failure(command, &error);
            reply.rewind(start);
            reply.error(error.text());
        }
    }
}

//! One run of a script or function, from its arguments to its reply.

use std::time::Duration;

use lua::{Location, Scope, Status};
use resp::Protocol;
use tracing::warn;

use super::api::Buffers;
use super::permission::{Attempt, Standing, permit};
use super::sandbox::{self, Interpreter};
use super::to_reply::{self, Writer};
use super::{Digest, Kind, Program};
use crate::command::{Control, Error, Outcome};
use crate::engine::slot_of;
use crate::engine::{Targets, Ticks};

/// What other clients can learn of a script that is past `busy-reply-threshold`, and ask of it.
pub struct BusyScript {
    pub kind: Kind,
    pub name: Vec<u8>,
    pub request: Vec<Vec<u8>>,
    pub duration: Duration,
    pub has_written: bool,
    pub is_killed: bool,
}

pub(super) struct Run<'r, 'c> {
    pub cx: &'r mut Control<'c>,
    pub buffers: &'r mut Buffers,
    pub standing: Standing,
    /// Each millisecond, it lets finished replies leave and, once busy, answers other clients.
    pub next_look: Ticks,
    kind: Kind,
    started: Ticks,
    busy: Option<Box<BusyScript>>,
    /// Where it failed or was halted.
    location: Option<Location>,
}

/// The request is a name, `key_count`, so many keys, and the other arguments.
pub fn run(cx: &mut Control<'_>, kind: Kind, program: Program, key_count: usize) -> Outcome {
    let is_out_of_memory = cx.engine.began_out_of_memory(cx.origin);
    let slot = (cx.engine.cluster.is_some() && key_count > 0).then(|| slot_of(cx.args.key(3)));
    let standing = Standing { flags: program.flags, is_out_of_memory, has_written: false, slot };
    permit(cx, &standing, Attempt::Start)?;
    cx.engine.executor.keyspace.counts.unfit_for_cluster +=
        u64::from(program.flags.contains(super::ScriptFlags::NO_CLUSTER));

    let (database, engine) = (cx.client().database, &mut *cx.engine);
    let mut interpreter = engine.scripting.take(kind, &engine.executor.config);
    let Interpreter { lua, buffers, inputs, .. } = &mut *interpreter;
    buffers.reply.set_protocol(Protocol::Resp2);
    (engine.scripting.time, engine.executor.in_script) = (None, true);
    let started = engine.executor.clock.ticks();
    let next_look = started + engine.executor.clock.ticks_in_millisecond();
    let lists = [cx.args.slice(3..3 + key_count), cx.args.tail(3 + key_count)];

    let mut run =
        Run { cx, buffers, standing, next_look, kind, started, busy: None, location: None };
    let status = lua.call(&mut run, |scope| {
        scope.push(scope.kept(program.code))?;
        match kind {
            Kind::Script => inputs.set(scope, lists),
            Kind::Function => {
                lists.into_iter().try_for_each(|words| scope.push(sandbox::list(scope, words)))?
            }
        }
        Ok(())
    });
    let outcome = lua.with_result(|scope, result| run.reply(scope, status, result));
    buffers.trim();
    if kind == Kind::Script && lua.has_grown_much() {
        // What KEYS and ARGV hold would count against the next script.
        lua.with(|scope| inputs.set(scope, [cx.args.slice(0..0); 2]));
    }
    lua.settle();

    cx.client().database = database;
    cx.engine.executor.in_script = false;
    cx.engine.executor.keyspace.effects.set_targets(Targets::all());
    cx.engine.scripting.put_back(kind, interpreter);
    outcome
}

impl Run<'_, '_> {
    #[inline]
    fn reply<'a>(&mut self, scope: Scope<'a>, status: Status, result: lua::Value<'a>) -> Outcome {
        let failure = (status != Status::Returned).then(|| self.failure(scope, status, result));
        let (reply, executor) = (&mut *self.cx.reply, &mut self.cx.engine.executor);
        let limit = match executor.config.lua_memory_limit {
            0 => usize::MAX,
            limit => reply.weight() + limit as usize,
        };
        let (stats, protocol) = (&mut executor.stats, self.buffers.reply.protocol());
        let mut writer = Writer { reply, stats, protocol, limit, has_errors: false };
        match failure {
            None => writer.value(scope, result, 0)?,
            Some(error) => writer.error(&error, to_reply::is_counted(scope, result)),
        }
        if writer.has_errors {
            stats.commands[self.cx.args.command().id].failed += 1;
        }
        Ok(())
    }

    #[cold]
    fn failure<'a>(&self, scope: Scope<'a>, status: Status, error: lua::Value<'a>) -> Error {
        let name = String::from_utf8_lossy(&self.name()).into_owned();
        let cause = match status {
            Status::Halted => "ERR Script killed by user with SCRIPT KILL...".into(),
            Status::Exhausted => {
                return Error::quoting(
                    &format!("ERR Error running script {name}, "),
                    &error.describe(),
                    "",
                );
            }
            _ => to_reply::error_text(scope, error),
        };
        let place = self.location.as_ref().map(|Location { source, line }| {
            format!(" script: {name}, on {}:{line}.", String::from_utf8_lossy(source))
        });
        Error::quoting("", &cause, &place.unwrap_or_default())
    }

    fn name(&self) -> Vec<u8> {
        let (command, given) = (self.cx.args.command().name, self.cx.args.at(1));
        match self.cx.engine.scripting.libraries.function(given) {
            Some(function) if self.kind == Kind::Function => function.name.to_vec(),
            _ if command.starts_with("evalsha") => given.to_ascii_lowercase(),
            _ => Digest::of(given).0.into(),
        }
    }

    /// Returns whether the script must end.
    #[cold]
    fn look_up_from_work(&mut self) -> bool {
        let executor = &self.cx.engine.executor;
        let duration = executor.clock.duration_of(executor.clock.ticks() - self.started);
        let threshold = executor.config.busy_reply_threshold;
        if threshold == 0 || duration.as_millis() < threshold.into() {
            self.cx.engine.send_finished_replies(self.cx.host);
            return false;
        }
        let mut busy = self.busy.take().map_or_else(|| self.become_busy(duration), |busy| *busy);
        (busy.duration, busy.has_written) = (duration, self.standing.has_written);
        let Control { engine, host, client_key, .. } = &mut *self.cx;
        (engine.scripting.busy, engine.scripting.time) = (Some(busy), None);
        engine.answer_while_busy(*client_key, self.kind.busy_error(), *host);
        self.busy = engine.scripting.busy.take().map(Box::new);
        // A signal waits for a script that has written, so that half its work is never saved.
        let is_signalled = host.shared().stop_is_requested() && !self.standing.has_written;
        engine.is_stopping()
            || is_signalled
            || self.busy.as_ref().is_some_and(|busy| busy.is_killed)
    }

    fn become_busy(&self, duration: Duration) -> BusyScript {
        let (kind, name) = (self.kind, self.name());
        warn!(
            "The script {} has run for {} ms, and other clients now get BUSY",
            String::from_utf8_lossy(&name),
            duration.as_millis()
        );
        let request = self.cx.args.iter().map(Vec::from).collect();
        BusyScript { kind, name, request, duration, has_written: false, is_killed: false }
    }
}

impl lua::Host for Run<'_, '_> {
    fn call<'a>(&mut self, id: usize, scope: Scope<'a>) -> lua::Outcome<'a> {
        self.call_api(id, scope)
    }

    fn should_halt(&mut self, locate: &dyn Fn() -> Option<Location>) -> bool {
        self.cx.engine.executor.clock.advance();
        if self.cx.engine.executor.clock.ticks() < self.next_look {
            return false;
        }
        let must_end = self.look_up_from_work();
        let clock = &mut self.cx.engine.executor.clock;
        clock.advance();
        self.next_look = clock.ticks() + clock.ticks_in_millisecond();
        if must_end {
            self.location = locate();
        }
        must_end
    }

    fn note_error(&mut self, location: Option<Location>) {
        self.location = location;
    }
}

impl Kind {
    pub fn busy_error(self) -> Error {
        Error::new(match self {
            Self::Script => {
                "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
            }
            Self::Function => {
                "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE."
            }
        })
    }
}

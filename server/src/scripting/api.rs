//! The `redis` object.

use lua::{Native, Outcome, Scope, Table, Value, to_c_integer};
use resp::{DoubleText, Mark, Protocol, Reply, Requests};
use tracing::{debug, info, trace, warn};

use super::permission::{Attempt, permit, permit_keys};
use super::random::Random;
use super::run::Run;
use super::{Digest, Kind, from_reply};
use crate::command::{self, Args, Call, Command, Error, Flags};
use crate::config::REDIS_VERSION;
use crate::engine::{Origin, Targets};
use crate::mail::RETAINED_BYTES;

/// The weight of a large reply is only an estimate, so no more than this is reserved on its word.
const PRESIZED_BYTES: usize = 64 << 20;

/// The functions that need the host.
#[derive(Clone, Copy)]
pub(super) enum Api {
    Call,
    ProtectedCall,
    SetResp,
    SetRepl,
    AclCheck,
    Random,
    RandomSeed,
    RegisterFunction,
}

impl Api {
    const ALL: [Self; 8] = [
        Self::Call,
        Self::ProtectedCall,
        Self::SetResp,
        Self::SetRepl,
        Self::AclCheck,
        Self::Random,
        Self::RandomSeed,
        Self::RegisterFunction,
    ];
}

/// What every `redis.call` uses again.
#[derive(Default)]
pub(super) struct Buffers {
    request: Requests,
    /// Its protocol is the one that the script has chosen.
    pub reply: Reply,
}

/// What a library sees while it loads.
pub(super) fn for_loading(scope: Scope<'_>) -> Table<'_> {
    let redis = common(scope);
    scope.set_field(
        redis,
        "register_function",
        scope.host_function(Api::RegisterFunction as usize),
    );
    redis
}

pub(super) fn for_running(scope: Scope<'_>, kind: Kind) -> Table<'_> {
    let redis = common(scope);
    for (name, function) in [
        ("call", Api::Call),
        ("pcall", Api::ProtectedCall),
        ("setresp", Api::SetResp),
        ("set_repl", Api::SetRepl),
        ("acl_check_cmd", Api::AclCheck),
    ] {
        scope.set_field(redis, name, scope.host_function(function as usize));
    }
    for (name, targets) in [
        ("REPL_NONE", Targets::empty()),
        ("REPL_AOF", Targets::AOF),
        ("REPL_SLAVE", Targets::REPLICAS),
        ("REPL_REPLICA", Targets::REPLICAS),
        ("REPL_ALL", Targets::all()),
    ] {
        scope.set_field(redis, name, f64::from(targets.bits()));
    }
    let everywhere: [(&str, Native); 3] =
        [("sha1hex", sha1hex), ("error_reply", error_reply), ("status_reply", status_reply)];
    // The last two do nothing in Redis either, outside its debugger.
    let in_scripts: [(&str, Native); 3] = [
        ("replicate_commands", |scope| scope.push(true)),
        ("breakpoint", |scope| scope.push(false)),
        ("debug", |_| Ok(())),
    ];
    for (name, function) in
        everywhere.into_iter().chain(in_scripts.into_iter().filter(|_| kind == Kind::Script))
    {
        scope.set_field(redis, name, scope.function(function));
    }
    redis
}

fn common(scope: Scope<'_>) -> Table<'_> {
    let redis = scope.record("log", scope.function(log));
    for (level, name) in (0..).zip(["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"]) {
        scope.set_field(redis, name, f64::from(level));
    }
    let parts = REDIS_VERSION.split('.').filter_map(|part| part.parse::<f64>().ok());
    scope.set_field(
        redis,
        "REDIS_VERSION_NUM",
        parts.fold(0.0, |number, part| number * 256.0 + part),
    );
    scope.set_field(redis, "REDIS_VERSION", scope.string(REDIS_VERSION));
    redis
}

/// `text` begins with the error code.
pub(super) fn failure<'a>(scope: Scope<'a>, text: &str) -> lua::Error<'a> {
    lua::Error::Value(scope.record("err", scope.string(text)).into())
}

impl Run<'_, '_> {
    #[inline]
    pub(super) fn call_api<'a>(&mut self, id: usize, scope: Scope<'a>) -> Outcome<'a> {
        match Api::ALL[id] {
            api @ (Api::Call | Api::ProtectedCall) => match self.call_command(scope) {
                Ok(reply) => scope.push(reply),
                Err(lua::Error::Value(error)) if matches!(api, Api::ProtectedCall) => {
                    scope.push(error)
                }
                Err(error) => Err(error),
            },
            Api::SetResp => {
                self.buffers.reply.set_protocol(match only_integer(scope, "setresp")? {
                    2 => Protocol::Resp2,
                    3 => Protocol::Resp3,
                    _ => return Err(failure(scope, "ERR RESP version must be 2 or 3.")),
                });
                Ok(())
            }
            Api::SetRepl => {
                let targets = u8::try_from(only_integer(scope, "set_repl")?)
                    .ok()
                    .and_then(Targets::from_bits);
                let refusal = "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
                let targets = targets.ok_or_else(|| failure(scope, refusal))?;
                self.cx.engine.executor.keyspace.effects.set_targets(targets);
                Ok(())
            }
            Api::AclCheck => self.check_acl(scope),
            Api::Random => self.cx.engine.scripting.random.draw(scope),
            Api::RandomSeed => {
                self.cx.engine.scripting.random = Random::seeded(scope.integer_argument(1)?);
                Ok(())
            }
            Api::RegisterFunction => Err(failure(
                scope,
                "ERR redis.register_function can only be called on FUNCTION LOAD command",
            )),
        }
    }

    #[inline]
    fn call_command<'a>(&mut self, scope: Scope<'a>) -> Outcome<'a, Value<'a>> {
        let Buffers { request, reply } = &mut *self.buffers;
        gather_request(scope, request)?;
        let (cx, request) = (&mut *self.cx, request.get(0));
        let call = Call::prepare(cx.engine.registry, request, cx.client().database);
        let allowed = check_form(call.command, request.len()).and_then(|command| {
            cx.engine.authorize(cx.client_key, command, request, Origin::Script)?;
            permit(cx, &self.standing, Attempt::Call(command))?;
            if cx.engine.cluster.is_some() {
                permit_keys(cx, &mut self.standing, Args::new(request, &call))?;
            } else if cx.engine.samples_compatibility() {
                cx.engine
                    .sample_script_call(Args::new(request, &call), self.standing.may_cross_slots());
            }
            Ok(command)
        });
        match allowed {
            Ok(command) => self.standing.has_written |= command.flags.contains(Flags::WRITE),
            Err(error) => {
                let known = cx.engine.registry.resolve_exactly(request);
                cx.engine.executor.stats.count_rejection(known, &error);
                return Err(lua::Error::Value(from_reply::error(scope, error.text())));
            }
        }
        cx.engine.call_authorized(
            cx.client_key,
            Args::new(request, &call),
            reply,
            cx.host,
            Origin::Script,
        );
        if cx.engine.executor.clock.ticks() >= self.next_look {
            scope.poll_soon();
        }

        let value = match reply.has_attachments() {
            false => from_reply::convert(scope, reply.bytes()),
            true => {
                let mut bytes =
                    Vec::with_capacity(reply.weight().min(scope.room()).min(PRESIZED_BYTES));
                match reply.take_flat_within(
                    Mark::default()..reply.mark(),
                    &mut bytes,
                    scope.room(),
                ) {
                    true => from_reply::convert(scope, &bytes),
                    false => Err(lua::Error::Memory),
                }
            }
        };
        reply.clear(RETAINED_BYTES);
        value
    }

    fn check_acl<'a>(&mut self, scope: Scope<'a>) -> Outcome<'a> {
        gather_request(scope, &mut self.buffers.request)?;
        let (engine, request) = (&self.cx.engine, self.buffers.request.get(0));
        match engine.registry.resolve_exactly(request) {
            None => Err(failure(scope, "ERR Invalid command passed to redis.acl_check_cmd()")),
            Some(command) if !command.accepts(request.len()) => {
                Err(failure(scope, "ERR Wrong number of args for redis.acl_check_cmd()"))
            }
            Some(command) => {
                scope.push(engine.user_of(self.cx.client_key).check(command, request).is_ok())
            }
        }
    }
}

impl Buffers {
    /// Lets go of the last request.
    #[inline]
    pub fn trim(&mut self) {
        self.request.clear(RETAINED_BYTES);
    }
}

#[inline]
fn check_form(
    command: Option<&'static Command>,
    words: usize,
) -> command::Outcome<&'static Command> {
    match command.filter(|command| command.subcommands.is_empty() || words == 1) {
        None => Err(Error::new("ERR Unknown Redis command called from script")),
        Some(command) if !command.accepts(words) => {
            Err(Error::new("ERR Wrong number of args calling Redis command from script"))
        }
        Some(command) if command.flags.contains(Flags::NOSCRIPT) => {
            Err(Error::new("ERR This Redis command is not allowed from script"))
        }
        Some(command) => Ok(command),
    }
}

/// Makes the running function's arguments the only request in `request`.
#[inline]
fn gather_request<'a>(scope: Scope<'a>, request: &mut Requests) -> Outcome<'a> {
    if scope.argument_count() == 0 {
        return Err(failure(
            scope,
            "ERR Please specify at least one argument for this redis lib call",
        ));
    }
    request.clear(RETAINED_BYTES);
    let mut large_bytes = 0;
    for number in 1..scope.argument_count() + 1 {
        match scope.argument(number) {
            Value::String(text) => {
                // One string can be given thousands of times, and each is a copy.
                if text.bytes().len() > resp::CHUNK_SIZE {
                    large_bytes += text.bytes().len();
                    scope.check_room(large_bytes - text.bytes().len())?;
                }
                request.push_word(text.bytes());
            }
            Value::Number(number) if number.is_nan() && number.is_sign_negative() => {
                request.push_word(b"-nan")
            }
            // The sum turns a negative zero into a plain one.
            Value::Number(number) => request.push_word(DoubleText::new(number + 0.0).as_bytes()),
            _ => {
                return Err(failure(
                    scope,
                    "ERR Lua redis lib command arguments must be strings or integers",
                ));
            }
        }
    }
    request.end_request();
    Ok(())
}

/// Anything but a number counts as zero.
fn only_integer<'a>(scope: Scope<'a>, function: &str) -> Outcome<'a, i64> {
    if scope.argument_count() != 1 {
        return Err(failure(scope, &format!("ERR redis.{function}() requires one argument.")));
    }
    Ok(scope.argument(1).to_number().map_or(0, to_c_integer))
}

fn sha1hex(scope: Scope<'_>) -> Outcome<'_> {
    if scope.argument_count() != 1 {
        return Err(failure(scope, "ERR wrong number of arguments"));
    }
    scope.push(scope.string(Digest::of(&scope.argument(1).to_text().unwrap_or_default()).0))
}

/// Without exactly one string, the result is an error reply.
fn reply_from_text<'a>(scope: Scope<'a>, make: impl FnOnce(&'a [u8]) -> Table<'a>) -> Outcome<'a> {
    scope.push(match scope.argument(1).as_bytes().filter(|_| scope.argument_count() == 1) {
        Some(text) => make(text),
        None => scope.record("err", scope.string("ERR wrong number or type of arguments")),
    })
}

fn status_reply(scope: Scope<'_>) -> Outcome<'_> {
    reply_from_text(scope, |text| scope.record("ok", scope.string(text)))
}

/// A single word is not taken for an error code.
fn error_reply(scope: Scope<'_>) -> Outcome<'_> {
    reply_from_text(scope, |text| {
        let text = text.strip_prefix(b"-").unwrap_or(text);
        let error = Error::quoting(if text.contains(&b' ') { "" } else { "ERR " }, text, "");
        scope.record("err", scope.string(error.text()))
    })
}

fn log(scope: Scope<'_>) -> Outcome<'_> {
    if scope.argument_count() < 2 {
        return Err(failure(scope, "ERR redis.log() requires two arguments or more."));
    }
    let level = scope.argument(1).to_number();
    let level =
        level.ok_or_else(|| failure(scope, "ERR First argument must be a number (log level)."))?;
    let parts =
        Vec::from_iter((2..=scope.argument_count()).filter_map(|at| scope.argument(at).to_text()));
    scope.check_room(parts.iter().map(|part| part.len()).sum())?;
    let line = || String::from_utf8_lossy(&parts.join(&b' ')).into_owned();
    match to_c_integer(level) {
        0 => trace!("{}", line()),
        1 => debug!("{}", line()),
        2 => info!("{}", line()),
        3 => warn!("{}", line()),
        _ => return Err(failure(scope, "ERR Invalid log level.")),
    }
    Ok(())
}

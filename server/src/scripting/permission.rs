//! Whether the server's state lets a script start, and lets it call a command.

use cluster::Slot;

use super::ScriptFlags;
use crate::command::{Args, Command, Control, Error, Flags, Outcome};
use crate::engine::Misdirected;

pub(super) enum Attempt {
    Start,
    /// The command exists, fits its arity, is meant for scripts, and has passed the ACL.
    Call(&'static Command),
}

/// What is known of a running script.
pub(super) struct Standing {
    pub flags: ScriptFlags,
    /// As it was when the client's command began.
    pub is_out_of_memory: bool,
    pub has_written: bool,
    /// In cluster mode: the slot of the keys that it has declared or used.
    pub slot: Option<Slot>,
}

impl Standing {
    pub fn may_cross_slots(&self) -> bool {
        self.flags.intersects(ScriptFlags::ALLOW_CROSS_SLOT_KEYS | ScriptFlags::UNDECLARED)
    }
}

/// In cluster mode, whether a script may use the keys of this request.
pub(super) fn permit_keys(
    cx: &mut Control<'_>,
    script: &mut Standing,
    request: Args<'_>,
) -> Outcome {
    if cx.engine.executor.keyspace.is_replaying() {
        return Ok(());
    }
    let slot = cx.engine.route(cx.client_key, request, request.command().flags).map_err(|why| match why {
        Misdirected::OnlyReads => Error::new("ERR Script attempted to execute a write command while the cluster is down and readonly"),
        Misdirected::Down => Error::new("ERR Script attempted to access a key while the cluster is down"),
        Misdirected::CrossSlot => {
            format!("ERR Command '{}' in script attempted to access keys that don't hash to the same slot", request.command().name).into()
        }
        Misdirected::Split => format!(
            "ERR Unable to execute multiple keys command '{}' in script because undeclared keys were accessed during rehashing of the slot",
            request.command().name
        ).into(),
        Misdirected::Unserved => Error::new("ERR Script attempted to access a slot not served"),
        Misdirected::Ask(_) | Misdirected::Moved(_) => Error::new("ERR Script attempted to access a non local key in a cluster node"),
    })?;
    match slot {
        Some(slot) if !script.may_cross_slots() && *script.slot.get_or_insert(slot) != slot => {
            Err(Error::new("ERR Script attempted to access keys that do not hash to the same slot"))
        }
        _ => Ok(()),
    }
}

/// A script that declares its flags is refused before it starts. One that does not is refused at
/// the call, unless it has written already: stopping then would leave its work half done.
#[inline]
pub(super) fn permit(cx: &Control<'_>, script: &Standing, attempt: Attempt) -> Outcome {
    let is_declared = !script.flags.contains(ScriptFlags::UNDECLARED);
    let may_write = !script.flags.contains(ScriptFlags::NO_WRITES);
    let is_read_only_command = cx.args.command().flags.contains(Flags::READONLY);
    let (engine, allows_stale) = (&*cx.engine, script.flags.contains(ScriptFlags::ALLOW_STALE));
    let is_bound = !engine.executor.keyspace.is_replaying();
    let write_refusal =
        || engine.role_refusal().or_else(|| engine.disk_refusal()).filter(|_| is_bound);
    match attempt {
        Attempt::Start
            if engine.cluster.is_some() && script.flags.contains(ScriptFlags::NO_CLUSTER) =>
        {
            return Err(Error::new("ERR Can not run script on cluster, 'no-cluster' flag is set."));
        }
        Attempt::Start if engine.is_stale() && !is_declared => return Err(Error::STALE),
        Attempt::Start if engine.is_stale() && !allows_stale => {
            return Err(Error::new(
                "MASTERDOWN Link with MASTER is down, replica-serve-stale-data is set to 'no' and \
                 'allow-stale' flag is not set on the script.",
            ));
        }
        Attempt::Call(command) if engine.is_stale() && !command.flags.contains(Flags::STALE) => {
            return Err(Error::new("ERR Can not execute the command on a stale replica"));
        }
        Attempt::Start if !is_declared || !may_write => {}
        Attempt::Start if is_read_only_command => {
            return Err(Error::new(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        Attempt::Start => {
            write_refusal().map_or(Ok(()), Err)?;
            if script.is_out_of_memory && !script.flags.contains(ScriptFlags::ALLOW_OOM) {
                return Err(Error::new(
                    "OOM allow-oom flag is not set on the script, can not run it when used memory > 'maxmemory'",
                ));
            }
        }
        Attempt::Call(command) => {
            if (is_read_only_command || !may_write)
                && command.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
            {
                return Err(Error::new(
                    "ERR Write commands are not allowed from read-only scripts.",
                ));
            }
            if command.flags.contains(Flags::WRITE) && !script.has_written {
                write_refusal().map_or(Ok(()), Err)?;
            }
            if script.is_out_of_memory
                && !is_declared
                && !script.has_written
                && command.flags.contains(Flags::DENYOOM)
            {
                return Err(Error::OUT_OF_MEMORY);
            }
        }
    }
    Ok(())
}

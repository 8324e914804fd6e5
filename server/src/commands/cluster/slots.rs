//! The subcommands about the keys in a slot.

use cluster::Slot as HashSlot;

use super::{DISABLED, REPORT, UNPREDICTABLE, node};
use crate::command::prelude::*;
use crate::engine::slot_of;

pub fn commands() -> Vec<Command> {
    vec![
        Command::control("cluster|keyslot", 3, REPORT, keyslot)
            .doc("3.0.0", "O(N) in the key's length", "Gives the slot of a key.")
            .syntax("key:string"),
        Command::data("cluster|countkeysinslot", 3, STALE, countkeysinslot)
            .doc("3.0.0", "O(1)", "Counts this node's keys in a slot.")
            .syntax("slot:integer"),
        Command::data("cluster|getkeysinslot", 4, STALE, getkeysinslot)
            .tips(UNPREDICTABLE)
            .doc("3.0.0", "O(N) in the keys given", "Lists some of this node's keys in a slot.")
            .syntax("slot:integer count:integer"),
    ]
}

fn keyslot(cx: &mut Control<'_>) -> Outcome {
    node(cx)?;
    cx.reply.count(slot_of(cx.args.key(2)).index());
    Ok(())
}

fn countkeysinslot(cx: &mut Context<'_>) -> Outcome {
    cx.config.cluster_enabled.then_some(()).ok_or(DISABLED)?;
    let slot = HashSlot::new(cx.args.integer(2)?).ok_or(Error::new("ERR Invalid slot"))?;
    cx.reply.count(cx.keys.database().len_of_part(slot.index()));
    Ok(())
}

fn getkeysinslot(cx: &mut Context<'_>) -> Outcome {
    cx.config.cluster_enabled.then_some(()).ok_or(DISABLED)?;
    let (slot, count) =
        (HashSlot::new(cx.args.integer(2)?), usize::try_from(cx.args.integer(3)?).ok());
    let (slot, count) = slot.zip(count).ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    let (database, reply) = (cx.keys.database(), &mut *cx.reply);
    reply.array(count.min(database.len_of_part(slot.index())));
    database.visit_part(slot.index(), count, |entry| reply.bulk(entry.key()));
    Ok(())
}

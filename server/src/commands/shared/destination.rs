//! The last step of the commands that store a collection which they have worked out.

use crate::command::prelude::*;

/// Replies with `len`, and has `put` replace the value of `key`. An empty result removes the key.
pub fn store_result(
    cx: &mut Context<'_>,
    key: Key<'_>,
    len: usize,
    change: Change,
    put: impl FnOnce(&mut Slot<'_>),
) -> Outcome {
    cx.reply.count(len);
    cx.keys.write(key, |slot| {
        if len == 0 {
            return Ok(Change::DELETED.when(slot.remove()));
        }
        put(slot);
        Ok(change)
    })?;
    Ok(())
}

//! Reclaiming expired fields. The key goes with its last one.

use super::Field;
use crate::members::{Members, packed};
use crate::{Key, Millis, Slot};

/// Removes about `limit` fields that have expired at `now`, or all from a packed hash, naming each
/// to `report`. Sets the member deadline again: the key stays due only if there may be more.
pub fn expire(slot: &mut Slot<'_>, now: Millis, limit: usize, mut report: impl FnMut(&[u8])) {
    let mut earliest = None;
    if let Some(table) = slot.object_mut::<Members>() {
        let mut garbage = Vec::new();
        table.expire(now, limit, &mut garbage, report);
        earliest = table.earliest_deadline();
        if table.is_empty() {
            slot.remove();
        }
        garbage.into_iter().for_each(|huge| slot.discard(huge));
    } else {
        packed::retain(slot, |field| {
            if field.is_expired(now) {
                report(field.name);
            } else {
                earliest = earliest.into_iter().chain(field.deadline).min();
            }
            !field.is_expired(now)
        });
    }
    if slot.exists() {
        slot.set_member_deadline(earliest);
    }
}

/// Like [`expire`], for those of `names` that have expired.
pub fn expire_named<'k>(
    slot: &mut Slot<'_>,
    now: Millis,
    names: impl Iterator<Item = Key<'k>>,
    mut report: impl FnMut(&[u8]),
) {
    for name in names {
        if let Ok(field) = Field::open(slot, name)
            && field.get().is_some_and(|field| field.is_expired(now))
        {
            field.remove();
            report(name.bytes);
        }
    }
}

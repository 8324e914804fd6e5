//! Removing a stream's oldest entries.

use store::stream::{References, Stream, Threshold, Trim};

use super::ids::IdText;
use super::options::Options;
use super::{UNPREDICTABLE, event, stream_in};
use crate::command::prelude::*;
use crate::engine::Rewrite;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("xtrim", -4, WRITE, xtrim)
            .key(1, RW | DELETE)
            .tips(UNPREDICTABLE)
            .syntax(
                "key (<MAXLEN|MINID> [<=|~>] threshold [LIMIT count:integer] \
                 [<KEEPREF|DELREF|ACKED>])",
            )
            .doc(
                "5.0.0",
                "O(N) in the blocks removed; in the entries with DELREF or ACKED",
                "Removes the oldest entries of a stream.",
            ),
    ]
}

/// What a trim came to. Blocks may end elsewhere on a replica, so it replays by an exact threshold.
#[derive(Clone, Copy)]
pub struct Cut {
    removed: usize,
    threshold: Threshold,
    references: References,
}

impl Cut {
    pub const CHANGE: Change = event("xtrim");

    /// `None` if it removed nothing.
    #[inline]
    pub fn make(slot: &mut Slot<'_>, trim: Trim) -> Option<Self> {
        let stream = slot.object_mut::<Stream>()?;
        let (trimmed, len) = (stream.trim(trim), stream.log().len());
        if let Some(garbage) = trimmed.garbage {
            slot.discard(garbage);
        }
        let threshold = match (trim.references, trimmed.last) {
            // It passes over entries that are still needed, so a length does not say which went.
            (References::Respect, Some(last)) => {
                last.next().map_or(Threshold::MaxLen(0), Threshold::MinId)
            }
            _ => Threshold::MaxLen(len),
        };
        let cut = Self { removed: trimmed.entries, threshold, references: trim.references };
        (cut.removed > 0).then_some(cut)
    }

    pub fn words(self) -> usize {
        2 + usize::from(self.references != References::Keep)
    }

    pub fn encode(self, effect: &mut Reply) {
        match self.threshold {
            Threshold::MaxLen(len) => {
                effect.bulk("MAXLEN");
                effect.bulk_integer(len);
            }
            Threshold::MinId(id) => {
                effect.bulk("MINID");
                effect.bulk(IdText::new(id));
            }
        }
        match self.references {
            References::Keep => {}
            References::Delete => effect.bulk("DELREF"),
            References::Respect => effect.bulk("ACKED"),
        }
    }

    pub fn record(self, effects: &mut Rewrite, key: &[u8]) {
        effects.instead(|effect| {
            effect.array(2 + self.words());
            effect.bulk("XTRIM");
            effect.bulk(key);
            self.encode(effect);
        });
    }
}

fn xtrim(cx: &mut Context<'_>) -> Outcome {
    let (trim, mut cut) = (Options::of_trim(cx.args, cx.config, cx.keys.is_replaying())?, None);
    cx.keys.write(cx.args.key(1), |slot| {
        let stream = stream_in(slot.entry())?;
        cx.leeway
            .allow(stream.map_or(0, |stream| stream.trimming_steps(trim, Leeway::STEPS + 1)))?;
        cut = Cut::make(slot, trim);
        Ok(Cut::CHANGE.times(cut.map_or(0, |cut| cut.removed)))
    })?;
    if let Some(cut) = cut {
        cut.record(cx.effects, cx.args.at(1));
    }
    cx.reply.count(cut.map_or(0, |cut| cut.removed));
    Ok(())
}

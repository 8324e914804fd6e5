//! CLIENT PAUSE: holds commands back, and keeps the data still meanwhile.

use std::time::Duration;

use bitflags::bitflags;

use crate::command::{Args, Flags};
use crate::engine::checks::check_form;
use crate::engine::{Engine, Modes, Ticks};
use crate::mail::{Action, ClientKey};

bitflags! {
    /// Why the server itself holds writes back. No client's timeout or UNPAUSE ends that.
    #[derive(Clone, Copy, Default)]
    pub struct Hold: u8 {
        const FAILOVER = 1;
        const SHUTDOWN = 2;
        /// A replica in a cluster is taking over.
        const HANDOVER = 4;
    }
}

#[derive(Default)]
pub(in crate::engine) struct Pause {
    /// The end of what clients have asked for.
    pub until: Option<Ticks>,
    holds: Hold,
    holds_reads: bool,
    /// Oldest first.
    pub held: Vec<ClientKey>,
}

impl Engine {
    /// A pause that is already on keeps its end if that is later, and its reach if that is wider.
    pub fn pause(&mut self, duration: Duration, holds_reads: bool) {
        let until = self.executor.clock.ticks() + self.executor.clock.ticks_in(duration);
        let pause = self.pause.get_or_insert_default();
        (pause.until, pause.holds_reads) =
            (pause.until.max(Some(until)), pause.holds_reads || holds_reads);
        self.update_modes();
    }

    pub fn unpause(&mut self) {
        self.pause.iter_mut().for_each(|pause| (pause.until, pause.holds_reads) = (None, false));
        self.review_pause();
    }

    pub(in crate::engine) fn hold_writes(&mut self, reason: Hold, holds: bool) {
        self.pause.get_or_insert_default().holds.set(reason, holds);
        self.review_pause();
    }

    /// Those who were held try again.
    fn review_pause(&mut self) {
        self.runnable.extend(self.pause.iter_mut().flat_map(|pause| pause.held.drain(..)));
        self.pause.take_if(|pause| pause.until.is_none() && pause.holds.is_empty());
        self.update_modes();
    }

    /// What is paused, as INFO names it, and for how much longer.
    pub fn pause_state(&self) -> (&'static str, Duration) {
        let clock = &self.executor.clock;
        self.pause.as_ref().map_or(("none", Duration::ZERO), |pause| {
            let left = clock.duration_of(pause.until.unwrap_or(0).saturating_sub(clock.ticks()));
            (if pause.holds_reads { "all" } else { "write" }, left)
        })
    }

    /// Puts the client in line if the pause applies to this request. Errors are not held back,
    /// and a client whose input has ended is closed, as at any other wait.
    #[cold]
    pub(in crate::engine) fn hold_for_pause(&mut self, key: ClientKey, args: Args<'_>) -> bool {
        let holds = check_form(args).is_ok()
            && self.is_authenticated(key)
            && !self.clients[key].modes.contains(Modes::REPLICA)
            && (self.pause.as_ref().is_some_and(|pause| pause.holds_reads)
                || self.effective_flags(key, args).intersects(Flags::WRITE | Flags::MAY_REPLICATE));
        match self.pause.as_mut().filter(|_| holds) {
            Some(_) if self.clients[key].input_ended => self.disconnect(key, Action::Finish),
            Some(pause) => pause.held.push(key),
            None => {}
        }
        holds
    }
}

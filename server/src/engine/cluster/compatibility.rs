//! Counts, on a server outside cluster mode, the requests whose keys a cluster would not take
//! together. Commands that a cluster refuses for other reasons count themselves.

use cluster::Slot;

use crate::command::Args;
use crate::engine::Engine;
use crate::mail::ClientKey;

/// How far a client's command has been checked, with the calls of its scripts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SlotSample {
    /// It was not drawn, or has been counted.
    #[default]
    Closed,
    /// With the slot of its keys so far.
    Open(Option<Slot>),
}

impl SlotSample {
    /// Returns false if the request's keys are in another slot too.
    fn admits(&mut self, request: Args<'_>) -> bool {
        let Self::Open(slot) = self else { return true };
        let keys = request.command().find_routed(*request).into_iter();
        keys.map(|index| super::slot_of_name(request.at(index)))
            .all(|it| *slot.get_or_insert(it) == it)
    }
}

impl Engine {
    #[inline]
    pub fn samples_compatibility(&self) -> bool {
        self.executor.config.cluster_compatibility_sample_ratio > 0 && self.cluster.is_none()
    }

    #[cold]
    pub(in crate::engine) fn sample_request(&mut self, key: ClientKey, args: Args<'_>) {
        // The sample is the running script's.
        if self.busy.is_some() {
            return;
        }
        let ratio = self.executor.config.cluster_compatibility_sample_ratio;
        let is_drawn = self.executor.rng.u32(..100) < ratio;
        let mut sample = if is_drawn { SlotSample::Open(None) } else { SlotSample::Closed };
        let transaction = self.clients[key].transaction_run_by(args);
        let mut requests = transaction.into_iter().flat_map(|it| it.requests()).chain([args]);
        let fits = requests.all(|request| sample.admits(request));
        drop(requests);
        self.slot_sample = sample;
        self.count_unless(fits);
    }

    /// A script that `may_cross` slots must still keep each of its calls within one.
    #[cold]
    pub fn sample_script_call(&mut self, request: Args<'_>, may_cross: bool) {
        let fits = match self.slot_sample {
            SlotSample::Open(_) if may_cross => SlotSample::Open(None).admits(request),
            _ => self.slot_sample.admits(request),
        };
        self.count_unless(fits);
    }

    fn count_unless(&mut self, fits: bool) {
        if !fits {
            self.executor.keyspace.counts.unfit_for_cluster += 1;
            self.slot_sample = SlotSample::Closed;
        }
    }
}

//! The largest input and output that any one client has lately had waiting.

use std::time::Duration;

use crate::engine::{Client, Clients};

const SECONDS_REMEMBERED: usize = 8;
/// Each client is looked at in one of this many samples, so that none takes long.
const SAMPLES_PER_ROUND: usize = 10;
const FEWEST_PER_SAMPLE: usize = 64;

#[derive(Default)]
pub struct BufferPeaks {
    /// The second of uptime, and its input and output.
    slots: [(u64, [u64; 2]); SECONDS_REMEMBERED],
    next_id: u64,
}

impl BufferPeaks {
    pub fn sample(&mut self, uptime: Duration, clients: &Clients) {
        let second = uptime.as_secs();
        let slot = &mut self.slots[second as usize % SECONDS_REMEMBERED];
        if slot.0 != second {
            *slot = (second, [0; 2]);
        }
        let mut rest = clients.onward_from(self.next_id);
        let share = FEWEST_PER_SAMPLE.max(clients.count() / SAMPLES_PER_ROUND);
        slot.1 = rest.by_ref().take(share).map(waiting).fold(slot.1, larger);
        self.next_id = rest.next().map_or(0, |client| client.id);
    }

    /// Input and output, the present included.
    pub fn recent(&self, clients: &Clients) -> [u64; 2] {
        let earlier = self.slots.iter().map(|&(_, peaks)| peaks);
        clients.onward_from(0).map(waiting).chain(earlier).fold([0; 2], larger)
    }
}

fn waiting(client: &Client) -> [u64; 2] {
    [client.gauges.input.get(), client.gauges.output.get()]
}

fn larger(first: [u64; 2], second: [u64; 2]) -> [u64; 2] {
    [first[0].max(second[0]), first[1].max(second[1])]
}

//! Does what the bus asks: changes of role, of slots, and published messages.

use cluster::bus::Event;
use cluster::wire::Publication;
use cluster::{Action, Routing, Slot, SlotSet};
use store::Key;

use super::{Misdirected, slot_of};
use crate::config::Primary;
use crate::engine::waiting::pause::Hold;
use crate::engine::{Change, Engine, Modes, Topic};

/// Keys of an abandoned slot that are removed in one step.
const DROP_STEP: usize = 32;

impl Engine {
    /// Call this between commands. With nothing to take it costs one load.
    #[inline]
    pub fn take_cluster_events(&mut self) {
        while let Some(event) = self.cluster.as_mut().and_then(|node| node.bus.next_event()) {
            self.take_cluster_event(event);
        }
    }

    #[cold]
    fn take_cluster_event(&mut self, event: Event) {
        match event {
            Event::Routing(_) => self.note_routing(),
            Event::Failed(error) => self.fail(error),
            Event::Act(Action::BecomePrimary) => self.become_primary(),
            Event::Act(Action::BecomeReplica { address, .. }) => {
                let port = address.client_port(self.executor.config.tls_replication);
                self.become_replica(Primary { host: address.host.to_string(), port });
                // Its primary's data will take the place of all that is here.
                self.node().abandoned = SlotSet::default();
            }
            Event::Act(Action::PauseWrites(pause)) => {
                // The successor would not know that these keys are to go.
                while self.drop_abandoned_keys() {}
                self.hold_writes(Hold::HANDOVER, true);
                let offset = self.stream_end();
                self.node().bus.run(move |cluster| cluster.writes_paused(pause, offset));
            }
            Event::Act(Action::ResumeWrites) => self.hold_writes(Hold::HANDOVER, false),
            Event::Act(Action::DropKeys(slots)) if slots.len() == Slot::COUNT => {
                self.executor.keyspace.flush_all();
                self.executor.keyspace.effects.record(0, |effect| effect.bulks(["FLUSHALL"]));
                self.executor.end();
                self.announce_changes(None);
            }
            Event::Act(Action::DropKeys(slots)) => {
                self.node().abandoned = self.node().abandoned.union(&slots);
                self.clear_returned_slots();
            }
            Event::Act(Action::Deliver(Publication { sharded, channel, payload })) => {
                match sharded {
                    true => self.pubsub.publish_to_shard(&mut self.clients, &channel, &payload),
                    false => self.pubsub.publish(&mut self.clients, &channel, &payload),
                };
            }
        }
    }

    pub(super) fn node(&mut self) -> &mut super::ClusterNode {
        self.cluster.as_mut().expect("cluster mode is on")
    }

    pub(super) fn note_routing(&mut self) {
        let routing = self.node().bus.routing().clone();
        self.note_served_slots();
        self.clear_returned_slots();
        self.redirect_blocked_clients(&routing);
        self.end_shard_subscriptions(&routing);
        for (usage, slot) in self.node().usage.iter_mut().zip(SlotSet::all().iter()) {
            if !routing.holds_or_imports(slot) && !routing.is_replicated(slot) {
                *usage = Default::default();
            }
        }
    }

    pub(super) fn note_served_slots(&mut self) {
        let node = self.node();
        let routing = node.bus.routing();
        let is_open = routing.is_up() && !node.counts_usage;
        node.served = if is_open { routing.settled_slots() } else { SlotSet::default() };
    }

    /// A slot that comes back must not show what is left of its old keys.
    fn clear_returned_slots(&mut self) {
        let (routing, abandoned) =
            (self.node().bus.routing().clone(), self.node().abandoned.clone());
        for slot in abandoned.iter().filter(|&slot| routing.holds_or_imports(slot)) {
            while self.drop_keys_of(slot) {}
        }
    }

    /// Removes some keys of an abandoned slot. Returns false if there are none, or it may not.
    pub(in crate::engine) fn drop_abandoned_keys(&mut self) -> bool {
        let slot = self.cluster.as_ref().and_then(|node| node.abandoned.iter().next());
        slot.filter(|_| self.pause.is_none()).map(|slot| self.drop_keys_of(slot)).is_some()
    }

    /// Returns whether the slot has more.
    fn drop_keys_of(&mut self, slot: Slot) -> bool {
        self.executor.begin(0);
        let (keyspace, mut names) = (&mut self.executor.keyspace, Vec::new());
        keyspace
            .database()
            .visit_part(slot.index(), DROP_STEP, |entry| names.push(entry.key().to_vec()));
        for name in &names {
            // The key lives on elsewhere: caches are told, but there is no `del` event.
            let removal = keyspace.write(Key::new(name), |it| Ok(Change::MOVED.when(it.remove())));
            if removal == Ok(true) {
                keyspace.effects.record(0, |effect| effect.bulks([b"DEL", &name[..]]));
            }
            keyspace.effects.end_step();
        }
        self.announce_changes(None);
        if names.is_empty() {
            self.node().abandoned = self.node().abandoned.difference(&SlotSet::range(slot, slot));
        }
        !names.is_empty()
    }

    fn redirect_blocked_clients(&mut self, routing: &Routing) {
        let refusal = |(client, key, writes): (_, Key<'_>, bool)| {
            let slot = slot_of(key);
            let reads_copy = !writes && self.clients[client].modes.contains(Modes::READS_REPLICA);
            let stays =
                routing.holds_or_imports(slot) || (reads_copy && routing.is_replicated(slot));
            match routing.owner(slot) {
                _ if !routing.is_up() => Some((client, Misdirected::Down)),
                _ if stays => None,
                Some(_) => Some((client, Misdirected::Moved(slot))),
                None => Some((client, Misdirected::Unserved)),
            }
        };
        let refused: Vec<_> = self.blocked_on_keys().filter_map(refusal).collect();
        for (client, why) in refused {
            self.end_block(client, Some(why.error(routing, self.clients[client].peer.is_tls())));
        }
    }

    fn end_shard_subscriptions(&mut self, routing: &Routing) {
        let is_lost = |slot| !routing.is_mine(slot) && !routing.is_replicated(slot);
        let channels = self
            .pubsub
            .topics(Topic::Shard)
            .iter()
            .filter(|(name, _)| is_lost(super::slot_of_name(name)));
        let lost: Vec<_> = channels
            .flat_map(|(name, clients)| clients.iter().map(|&it| (it, name.clone())))
            .collect();
        for (client, name) in lost {
            self.pubsub.unsubscribe(&mut self.clients, client, Topic::Shard, &name);
            let left = self.clients[client].subscriptions.count(Topic::Shard);
            let message = self.clients.inbox(client);
            message.push(3);
            message.bulk("sunsubscribe");
            message.bulk(name);
            message.count(left);
        }
    }
}

//! Channels, patterns and shard channels, and the fan-out of a message.

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::HashMap;
use resp::Reply;
use store::glob;

use super::memory::client_limit::cost_of_name;
use super::{Clients, Modes};
use crate::mail::{ClientKey, RETAINED_BYTES};

/// A longer message is shared by its subscribers, not copied to each.
const COPY_LIMIT: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

/// One client's subscriptions, by kind of topic.
#[derive(Default)]
pub struct Subscriptions {
    names: [BTreeSet<Box<[u8]>>; 3],
    pub(super) bytes: usize,
}

impl Subscriptions {
    pub fn of(&self, topic: Topic) -> &BTreeSet<Box<[u8]>> {
        &self.names[topic as usize]
    }

    /// The number in a confirmation. Shard channels are counted apart.
    pub fn count(&self, topic: Topic) -> usize {
        match topic {
            Topic::Shard => self.of(topic).len(),
            _ => self.of(Topic::Channel).len() + self.of(Topic::Pattern).len(),
        }
    }
}

#[derive(Default)]
pub struct PubSub {
    topics: [HashMap<Box<[u8]>, BTreeSet<ClientKey>>; 3],
    /// A message without its header, which is all that differs between the protocols.
    encoded: Reply,
}

impl PubSub {
    /// Each name that has subscribers, and those.
    pub fn topics(&self, topic: Topic) -> &HashMap<Box<[u8]>, BTreeSet<ClientKey>> {
        &self.topics[topic as usize]
    }

    pub fn has_listeners(&self) -> bool {
        !self.topics(Topic::Channel).is_empty() || !self.topics(Topic::Pattern).is_empty()
    }

    pub fn subscribe(&mut self, clients: &mut Clients, key: ClientKey, topic: Topic, name: &[u8]) {
        let subscriptions = &mut clients[key].subscriptions;
        if subscriptions.names[topic as usize].insert(name.into()) {
            subscriptions.bytes += cost_of_name(name);
        }
        clients[key].modes |= Modes::SUBSCRIBED;
        self.topics[topic as usize].entry(name.into()).or_default().insert(key);
    }

    pub fn unsubscribe(
        &mut self,
        clients: &mut Clients,
        key: ClientKey,
        topic: Topic,
        name: &[u8],
    ) {
        let (client, table) = (&mut clients[key], &mut self.topics[topic as usize]);
        if client.subscriptions.names[topic as usize].remove(name) {
            client.subscriptions.bytes -= cost_of_name(name);
        }
        if client.subscriptions.names.iter().all(BTreeSet::is_empty) {
            client.modes -= Modes::SUBSCRIBED;
        }
        if table.get_mut(name).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
            table.remove(name);
        }
    }

    pub(super) fn unsubscribe_all(&mut self, clients: &mut Clients, key: ClientKey) {
        for topic in Topic::ALL {
            for name in clients[key].subscriptions.of(topic).clone() {
                self.unsubscribe(clients, key, topic, &name);
            }
        }
    }

    /// Returns the number of deliveries.
    pub fn publish(&mut self, clients: &mut Clients, channel: &[u8], message: &[u8]) -> usize {
        let [channels, patterns, _] = &self.topics;
        let mut send =
            |subscribers, parts: &[&[u8]]| fan_out(&mut self.encoded, clients, subscribers, parts);
        let direct =
            channels.get(channel).map_or(0, |keys| send(keys, &[b"message", channel, message]));
        let matching = patterns.iter().filter(|(pattern, _)| glob::matches(pattern, channel));
        matching.fold(direct, |sum, (pattern, keys)| {
            sum + send(keys, &[b"pmessage", pattern, channel, message])
        })
    }

    pub fn publish_to_shard(
        &mut self,
        clients: &mut Clients,
        channel: &[u8],
        message: &[u8],
    ) -> usize {
        let subscribers = self.topics[Topic::Shard as usize].get(channel);
        subscribers.map_or(0, |keys| {
            fan_out(&mut self.encoded, clients, keys, &[b"smessage", channel, message])
        })
    }
}

#[inline(always)]
fn fan_out(
    encoded: &mut Reply,
    clients: &mut Clients,
    subscribers: &BTreeSet<ClientKey>,
    parts: &[&[u8]],
) -> usize {
    if subscribers.len() == 1
        && let Some(&only) = subscribers.first()
    {
        let inbox = clients.inbox(only);
        inbox.push(parts.len());
        parts.iter().for_each(|part| inbox.bulk(part));
        return 1;
    }
    parts.iter().for_each(|part| encoded.bulk(part));
    let shared = (encoded.weight() > COPY_LIMIT).then(|| Arc::new(encoded.bytes().to_vec()));
    for &key in subscribers {
        let inbox = clients.inbox(key);
        inbox.push(parts.len());
        match &shared {
            Some(chunk) => inbox.chunk(chunk.clone()),
            None => inbox.raw(encoded.bytes()),
        }
    }
    encoded.clear(RETAINED_BYTES);
    subscribers.len()
}

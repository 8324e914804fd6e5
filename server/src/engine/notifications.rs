//! Tells of what happened to keys: keyspace events to subscribers, invalidations to caches.

use super::keyspace::Happening;
use super::{Change, Class, Engine};
use crate::config::EventClasses;
use crate::mail::ClientKey;

impl Engine {
    /// Has the keyspace keep a journal only while something will read it.
    pub fn update_journal(&mut self) {
        let classes = self.executor.config.notify_keyspace_events;
        let notifies = classes.intersects(EventClasses::KEYSPACE | EventClasses::KEYEVENT);
        let journal = &mut self.executor.keyspace.journal;
        journal.wants_changes = notifies || self.tracking.clients() > 0;
        journal.wants_misses = notifies && classes.contains(EventClasses::KEY_MISS);
    }

    /// `writer` is the client whose command made the changes, if one did.
    #[inline]
    pub(super) fn announce_changes(&mut self, writer: Option<ClientKey>) {
        if !self.executor.keyspace.journal.is_empty() {
            self.announce_journal(writer);
        }
    }

    fn announce_journal(&mut self, writer: Option<ClientKey>) {
        let wanted = self.executor.config.notify_keyspace_events;
        let Self { executor, tracking, pubsub, clients, .. } = self;
        executor.keyspace.journal.drain(|database, key, happening| {
            match happening {
                Happening::Changed(change, ..) if change.is_expiry() => {
                    tracking.invalidate(clients, key, None)
                }
                Happening::Changed(change, ..) if change.alters_value() => {
                    tracking.invalidate(clients, key, writer)
                }
                Happening::Flushed => tracking.invalidate_all(clients),
                _ => {}
            }
            if !pubsub.has_listeners() {
                return;
            }
            each_event(happening, |class, event| {
                let channel = |kind, name: &[u8]| {
                    [format!("__key{kind}@{database}__:").as_bytes(), name].concat()
                };
                if wanted.contains(class | EventClasses::KEYSPACE) {
                    pubsub.publish(clients, &channel("space", key), event.as_bytes());
                }
                if wanted.contains(class | EventClasses::KEYEVENT) {
                    pubsub.publish(clients, &channel("event", event.as_bytes()), key);
                }
            });
        });
    }
}

/// The events that a handler named, among those that follow from the key's types, in Redis' order.
fn each_event(happening: Happening, mut emit: impl FnMut(EventClasses, &str)) {
    let (change, old, new) = match happening {
        Happening::Changed(change, old, new) => (change, old, new),
        Happening::Missed => return emit(EventClasses::KEY_MISS, "keymiss"),
        Happening::Flushed => return,
    };
    let first = change.events().next().map_or("", |(_, event)| event);
    let arrives = matches!(first, "rename_to" | "copy_to" | "move_to" | "restore");
    let replaces =
        old.and(new).is_some() && (arrives || first == "set" || first.ends_with("store"));
    let replacement = [
        replaces.then_some((EventClasses::OVERWRITTEN, "overwritten")),
        (replaces && old != new).then_some((EventClasses::TYPE_CHANGED, "type_changed")),
    ];
    // Fields set with a deadline that has passed make a hash and empty it again.
    let is_transient = old.or(new).is_none() && first == "hset";
    if is_transient || (new.is_some() && (old.is_none() || arrives)) {
        emit(EventClasses::NEW, "new");
    }
    let named = change.events().map(|(class, event)| (class.into(), event));
    let (before, after) = if arrives { ([None; 2], replacement) } else { (replacement, [None; 2]) };
    let events = before.into_iter().flatten().chain(named).chain(after.into_iter().flatten());
    events.for_each(|(class, event)| emit(class, event));
    if is_transient || (old.is_some() && new.is_none() && !names_the_removal(change)) {
        emit(EventClasses::GENERIC, "del");
    }
}

fn names_the_removal(change: Change) -> bool {
    change.events().any(|(class, _)| matches!(class, Class::Generic | Class::Expired))
}

impl From<Class> for EventClasses {
    fn from(class: Class) -> Self {
        match class {
            Class::Generic => Self::GENERIC,
            Class::String => Self::STRING,
            Class::List => Self::LIST,
            Class::Set => Self::SET,
            Class::Hash => Self::HASH,
            Class::SortedSet => Self::SORTED_SET,
            Class::Stream => Self::STREAM,
            Class::Array => Self::ARRAY,
            Class::Module => Self::MODULE,
            Class::Expired => Self::EXPIRED,
        }
    }
}

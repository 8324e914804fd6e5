//! Client-side caching: who has read which key, or follows which prefix, and telling them.

use std::collections::{BTreeMap, BTreeSet};

use resp::{Protocol, Reply};
use store::Key;
use store::members::Members;

use super::{Clients, Engine, Modes};
use crate::command::{Args, Category, Flags};
use crate::mail::ClientKey;

/// Keys forgotten for each one remembered while the table is over its limit.
const TRIM_STEP: usize = 16;
/// A key may have this many readers too many before those that have left are dropped.
const SPARE_READERS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// Every key that the client reads.
    #[default]
    Reads,
    OptIn,
    OptOut,
    /// Every key with one of its prefixes.
    Broadcast,
}

#[derive(Default)]
pub struct TrackingMode {
    pub scope: Scope,
    /// Whether it is spared its own changes.
    pub no_loop: bool,
    /// The id of the client that gets the messages in its place.
    pub redirect: Option<u64>,
    pub redirect_is_broken: bool,
    /// Set by CLIENT CACHING, to make the next command an exception to the scope.
    pub makes_exception: bool,
    pub prefixes: BTreeSet<Box<[u8]>>,
    pub prefix_bytes: usize,
}

#[derive(Default)]
struct Broadcast {
    followers: BTreeSet<ClientKey>,
    /// Keys changed since the last message, each with its writer if it had only one.
    changed: BTreeMap<Box<[u8]>, Option<ClientKey>>,
}

#[derive(Default)]
pub struct Tracking {
    /// A key's payload is the ids of its readers, in order. An id may outlive its client.
    readers: Members,
    items: usize,
    broadcasts: BTreeMap<Box<[u8]>, Broadcast>,
    has_changes: bool,
    clients: BTreeSet<ClientKey>,
}

impl Tracking {
    pub fn clients(&self) -> usize {
        self.clients.len()
    }

    /// The numbers of keys, of readers over all keys, and of prefixes.
    pub fn sizes(&self) -> [usize; 3] {
        [self.readers.len(), self.items, self.broadcasts.len()]
    }

    fn remember(&mut self, clients: &Clients, key: Key<'_>, id: u64) {
        let position = self.readers.find(key);
        let known = position.map_or(&[][..], |position| self.readers.at(position).payload);
        let known = known.as_chunks().0;
        let Err(index) = known.binary_search(&id.to_be_bytes()) else { return };
        let mut ids = [&known[..index], &[id.to_be_bytes()], &known[index..]].concat();
        // Or a key that never changes would collect the id of every connection there ever was.
        if ids.len() > 2 * self.clients.len() + SPARE_READERS {
            let reader = |id| clients.with_id(u64::from_be_bytes(id));
            ids.retain(|&id| reader(id).is_some_and(|reader| self.clients.contains(&reader)));
        }
        self.items = self.items + ids.len() - known.len();
        self.readers.put(position, key, ids.as_flattened(), None);
    }

    pub(super) fn invalidate(
        &mut self,
        clients: &mut Clients,
        key: &[u8],
        writer: Option<ClientKey>,
    ) {
        for (_, broadcast) in
            self.broadcasts.iter_mut().filter(|(prefix, _)| key.starts_with(prefix))
        {
            let only_writer = broadcast.changed.entry(key.into()).or_insert(writer);
            *only_writer = only_writer.filter(|_| *only_writer == writer);
            self.has_changes = true;
        }
        self.tell_readers(clients, key, writer);
    }

    fn tell_readers(&mut self, clients: &mut Clients, key: &[u8], writer: Option<ClientKey>) {
        let Some(position) = self.readers.find(Key::new(key)) else { return };
        for &id in self.readers.at(position).payload.as_chunks().0 {
            self.items -= 1;
            if let Some(reader) = clients.with_id(u64::from_be_bytes(id))
                && let Some(mode) = &clients[reader].tracking
                && mode.scope != Scope::Broadcast
                && !(mode.no_loop && writer == Some(reader))
            {
                send(clients, reader, |reply| reply.bulks([key]));
            }
        }
        self.readers.remove_at(position);
    }

    pub(super) fn invalidate_all(&mut self, clients: &mut Clients) {
        self.clients.iter().for_each(|&key| send(clients, key, Reply::null));
        (self.readers, self.items) = Default::default();
    }

    /// Sends each prefix's changes as one message.
    #[inline]
    pub(super) fn broadcast(&mut self, clients: &mut Clients) {
        if !std::mem::take(&mut self.has_changes) {
            return;
        }
        for broadcast in
            self.broadcasts.values_mut().filter(|broadcast| !broadcast.changed.is_empty())
        {
            let changed = std::mem::take(&mut broadcast.changed);
            for &follower in &broadcast.followers {
                let no_loop = clients[follower].tracking.as_ref().is_some_and(|mode| mode.no_loop);
                let news =
                    changed.iter().filter(|(_, writer)| !no_loop || **writer != Some(follower));
                let keys: Vec<_> = news.map(|(key, _)| key).collect();
                if !keys.is_empty() {
                    send(clients, follower, |reply| reply.bulks(keys));
                }
            }
        }
    }

    /// Forgets a few keys, telling their readers, if there are more than `limit`. Returns whether
    /// there were.
    pub(super) fn trim(
        &mut self,
        clients: &mut Clients,
        limit: u64,
        rng: &mut fastrand::Rng,
    ) -> bool {
        let excess = if limit == 0 { 0 } else { self.readers.len().saturating_sub(limit as usize) };
        for _ in 0..excess.min(TRIM_STEP) {
            let position = self.readers.random(rng).expect("the table is over its limit");
            let key = self.readers.at(position).name.to_vec();
            self.tell_readers(clients, &key, None);
        }
        excess > 0
    }
}

fn send(clients: &mut Clients, owner: ClientKey, keys: impl FnOnce(&mut Reply)) {
    let mut receiver = owner;
    let redirect = clients[owner].tracking.as_ref().and_then(|mode| mode.redirect);
    if let Some(id) = redirect {
        let Some(key) = clients.with_id(id) else {
            return report_broken_redirect(clients, owner, id);
        };
        receiver = key;
    }
    let heading: &[&str] = match clients[receiver].protocol {
        Protocol::Resp3 => &["invalidate"],
        Protocol::Resp2
            if redirect.is_some() && clients[receiver].modes.contains(Modes::SUBSCRIBED) =>
        {
            &["message", "__redis__:invalidate"]
        }
        // RESP2 has no way to mix a push into replies.
        Protocol::Resp2 => return,
    };
    let inbox = clients.inbox(receiver);
    inbox.push(heading.len() + 1);
    heading.iter().for_each(|word| inbox.bulk(word));
    keys(inbox);
}

fn report_broken_redirect(clients: &mut Clients, owner: ClientKey, id: u64) {
    clients[owner].tracking.as_mut().expect("it redirects").redirect_is_broken = true;
    if clients[owner].protocol == Protocol::Resp3 {
        let inbox = clients.inbox(owner);
        inbox.push(2);
        inbox.bulk("tracking-redir-broken");
        inbox.integer(id as i64);
    }
}

impl Engine {
    /// Starts tracking, or changes its mode. Earlier prefixes stay.
    pub fn start_tracking(&mut self, key: ClientKey, mut mode: TrackingMode) {
        let client = &mut self.clients[key];
        mode.prefixes.extend(client.tracking.take().into_iter().flat_map(|old| old.prefixes));
        for prefix in &mode.prefixes {
            mode.prefix_bytes += super::memory::client_limit::cost_of_name(prefix);
            self.tracking.broadcasts.entry(prefix.clone()).or_default().followers.insert(key);
        }
        client.tracking = Some(Box::new(mode));
        client.modes |= Modes::TRACKING;
        self.tracking.clients.insert(key);
        self.update_journal();
    }

    pub fn stop_tracking(&mut self, key: ClientKey) {
        let Some(mode) = self.clients[key].tracking.take() else { return };
        self.clients[key].modes -= Modes::TRACKING;
        let tracking = &mut self.tracking;
        for prefix in mode.prefixes {
            let followers =
                &mut tracking.broadcasts.get_mut(&prefix).expect("it follows it").followers;
            if followers.remove(&key) && followers.is_empty() {
                tracking.broadcasts.remove(&prefix);
            }
        }
        tracking.clients.remove(&key);
        if tracking.clients.is_empty() && !tracking.readers.is_empty() {
            self.executor.keyspace.discard(std::mem::take(tracking));
        }
        self.update_journal();
    }

    /// Notes the keys of a command that a tracking client has just run, if it is a read.
    pub(super) fn track_reads(&mut self, key: ClientKey, args: Args<'_>) {
        let (client, command) = (&self.clients[key], args.command());
        let is_wanted = client.tracking.as_ref().is_some_and(|mode| match mode.scope {
            Scope::Reads => true,
            Scope::OptIn => mode.makes_exception,
            Scope::OptOut => !mode.makes_exception,
            Scope::Broadcast => false,
        });
        // A script's reads are tracked one by one.
        if is_wanted
            && command.flags.contains(Flags::READONLY)
            && !command.categories.contains(Category::SCRIPTING)
        {
            for (index, _) in command.find_keys(*args).unwrap_or_default() {
                self.tracking.remember(&self.clients, args.key(index), client.id);
            }
            let limit = self.executor.config.tracking_table_max_keys;
            self.tracking.trim(&mut self.clients, limit, &mut self.executor.rng);
        }
    }

    pub(super) fn invalidate_for(&mut self, key: ClientKey, name: &[u8]) {
        send(&mut self.clients, key, |reply| reply.bulks([name]));
    }
}

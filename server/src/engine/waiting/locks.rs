//! The keys that errands are writing, and the writers that wait for them.
//!
//! A writer that must wait joins the line of each of its keys at once, so all lines agree on who
//! came first. No two wait for each other, and none is overtaken for ever.

use std::collections::VecDeque;

use ahash::HashMap;

use crate::mail::ClientKey;

#[derive(Default)]
struct Lock {
    holders: usize,
    line: VecDeque<ClientKey>,
}

struct Place {
    keys: Vec<u64>,
    /// Otherwise it has been woken, and keeps its place until it has tried again.
    is_asleep: bool,
}

/// Keys go by their hashes. Methods add the clients that should try again to `woken`.
#[derive(Default)]
pub(in crate::engine) struct Locks {
    locks: HashMap<u64, Lock>,
    places: HashMap<ClientKey, Place>,
}

impl Locks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.locks.is_empty()
    }

    pub fn take(&mut self, key: u64) {
        self.locks.entry(key).or_default().holders += 1;
    }

    pub fn give_back(&mut self, key: u64, woken: &mut VecDeque<ClientKey>) {
        self.locks.get_mut(&key).expect("it was taken").holders -= 1;
        self.review(key, woken);
    }

    /// Returns whether the client may write these keys now. Otherwise it waits in line.
    pub fn admits(
        &mut self,
        client: ClientKey,
        mut keys: Vec<u64>,
        woken: &mut VecDeque<ClientKey>,
    ) -> bool {
        let is_its_turn =
            |lock: &Lock| lock.holders == 0 && lock.line.front().is_none_or(|&it| it == client);
        if keys.iter().all(|key| self.locks.get(key).is_none_or(is_its_turn)) {
            self.leave(client, woken);
            return true;
        }
        keys.sort_unstable();
        keys.dedup();
        if self.places.get(&client).is_none_or(|place| place.keys != keys) {
            self.leave(client, woken);
            keys.iter().for_each(|&key| self.locks.entry(key).or_default().line.push_back(client));
        }
        self.places.insert(client, Place { keys, is_asleep: true });
        false
    }

    /// For a client that has had its turn.
    #[inline]
    pub fn leave_unless_asleep(&mut self, client: ClientKey, woken: &mut VecDeque<ClientKey>) {
        if !self.is_empty() && self.places.get(&client).is_some_and(|place| !place.is_asleep) {
            self.leave(client, woken);
        }
    }

    pub fn leave(&mut self, client: ClientKey, woken: &mut VecDeque<ClientKey>) {
        for key in self.places.remove(&client).into_iter().flat_map(|place| place.keys) {
            let line = &mut self.locks.get_mut(&key).expect("it has a line").line;
            line.remove(line.iter().position(|&it| it == client).expect("it is in the line"));
            self.review(key, woken);
        }
    }

    fn review(&mut self, key: u64, woken: &mut VecDeque<ClientKey>) {
        let lock = &self.locks[&key];
        match lock.line.front() {
            _ if lock.holders > 0 => {}
            None => _ = self.locks.remove(&key),
            Some(&first) => {
                let place = self.places.get_mut(&first).expect("it has a place");
                woken.extend(std::mem::take(&mut place.is_asleep).then_some(first));
            }
        }
    }
}

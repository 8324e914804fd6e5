//! Users and what they may do. The engine asks here before each command.

mod file;
mod log;
mod rewrite;
mod selector;
mod user;

use std::collections::BTreeMap;

pub use file::{load, save};
pub use log::{Log, LogEntry};
pub use selector::{Denial, Reason, Selector};
use slab::Slab;
pub use user::{RuleError, User, join_selectors};

use crate::command::Registry;
use crate::config::Config;

pub const DEFAULT_NAME: &[u8] = b"default";

/// Users by name.
pub type Users = BTreeMap<Vec<u8>, User>;

/// Stays the same while a user's rules change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserId(u32);

impl UserId {
    pub const DEFAULT: Self = Self(0);
    /// What is left to a client whose user was removed: it may do nothing.
    pub const NOBODY: Self = Self(1);
}

pub struct Acl {
    users: Slab<User>,
    ids: BTreeMap<Vec<u8>, UserId>,
    /// Whether any user is short of any permission. While none is, no request needs a check.
    restricts: bool,
    requires_login: bool,
    pub log: Log,
}

impl Acl {
    pub fn new(config: &Config, registry: &Registry) -> Self {
        let mut acl = Self {
            users: Slab::new(),
            ids: BTreeMap::new(),
            restricts: false,
            requires_login: false,
            log: Log::default(),
        };
        acl.put(User::stock_default(registry));
        acl.users.insert(User::new(b"", config));
        acl.require_password(&config.requirepass);
        acl
    }

    #[inline]
    pub fn restricts(&self) -> bool {
        self.restricts
    }

    /// Whether a new connection must log in before anything else.
    #[inline]
    pub fn requires_login(&self) -> bool {
        self.requires_login
    }

    #[inline]
    pub fn user(&self, id: UserId) -> &User {
        &self.users[id.0 as usize]
    }

    pub fn find(&self, name: &[u8]) -> Option<UserId> {
        self.ids.get(name).copied()
    }

    /// In the order of their names.
    pub fn users(&self) -> impl ExactSizeIterator<Item = &User> {
        self.ids.values().map(|&id| self.user(id))
    }

    /// Adds a user, or replaces the one of that name.
    pub fn put(&mut self, user: User) {
        self.restricts |= !user.is_unrestricted();
        if user.name == DEFAULT_NAME {
            self.requires_login = !user.is_open();
        }
        match self.find(&user.name) {
            Some(id) => self.users[id.0 as usize] = user,
            None => _ = self.ids.insert(user.name.clone(), UserId(self.users.insert(user) as u32)),
        }
    }

    /// No client may refer to the user afterwards.
    pub fn remove(&mut self, id: UserId) {
        self.ids.remove(&self.users.remove(id.0 as usize).name);
        // Its clients become `NOBODY`, who must be checked.
        self.restricts = true;
    }

    /// `requirepass`: makes this the default user's only password, or with none lets anyone in.
    pub fn require_password(&mut self, password: &[u8]) {
        let mut default = self.user(UserId::DEFAULT).clone();
        default.set_only_password(password);
        self.put(default);
    }
}

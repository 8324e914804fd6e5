//! Applies the ACL to clients: logging in, each request, and rules that change under them.

use resp::Arguments;

use super::{Engine, Host, Modes, Origin, Topic};
use crate::acl::{self, Denial, LogEntry, Reason, User, UserId};
use crate::command::{Command, Error, Outcome, Start};
use crate::mail::{Action, ClientKey};

impl Engine {
    #[inline]
    pub fn is_authenticated(&self, key: ClientKey) -> bool {
        self.clients[key].authenticated || !self.acl.requires_login()
    }

    pub fn user_of(&self, key: ClientKey) -> &User {
        self.acl.user(self.clients[key].user)
    }

    pub fn log_in(&mut self, key: ClientKey, name: &[u8], password: &[u8]) -> Outcome {
        let Some(id) = self.acl.find(name).filter(|&id| self.acl.user(id).accepts(password)) else {
            self.log_refusal(key, Reason::Auth, b"AUTH".into(), name.into(), Origin::Client);
            return Err(Error::new(
                "WRONGPASS invalid username-password pair or user is disabled.",
            ));
        };
        (self.clients[key].user, self.clients[key].authenticated) = (id, true);
        Ok(())
    }

    /// A name that is no enabled user's leaves the client as it was.
    pub(super) fn log_in_by_certificate(&mut self, key: ClientKey, name: Vec<u8>) {
        match self.acl.find(&name).filter(|&id| self.acl.user(id).is_enabled()) {
            _ if self.clients[key].closing => return,
            Some(id) => (self.clients[key].user, self.clients[key].authenticated) = (id, true),
            None => self.log_refusal(key, Reason::Certificate, Vec::new(), name, Origin::Client),
        }
        let profile = self.clients[key].profile();
        self.outbox_of(key).deliver(key, Action::Ready(profile));
    }

    /// Checks a request against the rules in force now. A refusal is logged.
    #[inline]
    pub fn authorize(
        &mut self,
        key: ClientKey,
        command: &Command,
        request: Arguments<'_>,
        origin: Origin,
    ) -> Outcome {
        if self.acl.restricts() && !self.clients[key].modes.contains(Modes::REPLAYING) {
            self.consult_rules(key, command, request, origin)
        } else {
            self.executor.may_read_any_key = true;
            Ok(())
        }
    }

    fn consult_rules(
        &mut self,
        key: ClientKey,
        command: &Command,
        request: Arguments<'_>,
        origin: Origin,
    ) -> Outcome {
        let user = self.user_of(key);
        let Err(denial) = user.check(command, request) else {
            let has_unnamed_keys =
                command.key_specs.iter().any(|spec| matches!(spec.start, Start::Unknown));
            self.executor.may_read_any_key =
                has_unnamed_keys && user.reads_every_key(command, request);
            return Ok(());
        };
        let object = match denial.reason {
            Reason::Command => command.name.as_bytes(),
            _ => request.at(denial.index),
        };
        let text = match (origin, denial.reason) {
            (Origin::Transaction, reason) => {
                let why = match reason {
                    Reason::Command => "execute the command or subcommand",
                    Reason::Key => "touch the specified keys",
                    _ => "access one of the channels used as arguments",
                };
                format!(
                    "NOPERM ACLs rules changed between the moment the transaction was accumulated and the \
                     EXEC call. This command is no longer allowed for the following reason: no permission to {why}"
                )
                .into_bytes()
            }
            (_, reason) => {
                let start: &[u8] = if origin == Origin::Script {
                    b"ERR ACL failure in script: "
                } else {
                    b"NOPERM "
                };
                // The name of a key or channel is told only to those who may read the log.
                let why = match reason {
                    Reason::Command => explain(user, command, request, denial),
                    _ => format!("No permissions to access a {}", reason.name()).into_bytes(),
                };
                [start, &why].concat()
            }
        };
        self.log_refusal(key, denial.reason, object.into(), user.name.clone(), origin);
        Err(text.into())
    }

    fn log_refusal(
        &mut self,
        key: ClientKey,
        reason: Reason,
        object: Vec<u8>,
        user_name: Vec<u8>,
        origin: Origin,
    ) {
        let context = match origin {
            Origin::Script => "lua",
            Origin::Client if !self.clients[key].modes.contains(Modes::QUEUEING) => "toplevel",
            _ => "multi",
        };
        let (client, now) = (self.describe(key).trim_end().into(), self.executor.clock.now());
        let entry = LogEntry {
            reason,
            context,
            object,
            user_name,
            client,
            id: 0,
            count: 1,
            created: now,
            updated: now,
        };
        self.acl.log.record(entry, self.executor.config.acllog_max_len as usize);
    }

    /// Replaces all users with those of the configuration or its ACL file, or changes nothing.
    /// Returns the clients that must be closed.
    pub fn load_users(&mut self, host: &dyn Host) -> Result<Vec<ClientKey>, String> {
        let users = acl::load(&self.executor.config, self.registry)?;
        let gone = self.acl.users().filter(|user| !users.contains_key(&user.name));
        let gone: Vec<_> = gone.filter_map(|user| self.acl.find(&user.name)).collect();
        let mut victims: Vec<_> = gone.into_iter().flat_map(|id| self.remove_user(id)).collect();
        users.into_values().for_each(|user| victims.extend(self.put_user(user, host)));
        Ok(victims)
    }

    /// Returns the user's clients that are subscribed to something that it may no longer hear.
    pub fn put_user(&mut self, user: User, host: &dyn Host) -> Vec<ClientKey> {
        let id = self.acl.find(&user.name);
        let may_hear = |topic, name: &[u8]| {
            user.selectors
                .iter()
                .any(|selector| selector.allows_channel(name, topic == Topic::Pattern))
        };
        let victims = (self.clients.iter().filter(|(_, client)| Some(client.user) == id))
            .filter(|(_, client)| {
                !Topic::ALL.iter().all(|&topic| {
                    client.subscriptions.of(topic).iter().all(|name| may_hear(topic, name))
                })
            })
            .map(|(key, _)| key)
            .collect();
        self.acl.put(user);
        host.shared().require_login(self.acl.requires_login());
        victims
    }

    /// Returns the user's clients.
    pub fn remove_user(&mut self, id: UserId) -> Vec<ClientKey> {
        let victims: Vec<_> = self
            .clients
            .iter()
            .filter(|(_, client)| client.user == id)
            .map(|(key, _)| key)
            .collect();
        victims.iter().for_each(|&key| self.clients[key].user = UserId::NOBODY);
        self.acl.remove(id);
        victims
    }
}

/// Why a user may not make a request, naming the command, key or channel.
pub fn explain(user: &User, command: &Command, request: Arguments<'_>, denial: Denial) -> Vec<u8> {
    let (verb, object) = match denial.reason {
        Reason::Command => ("run", command.name.as_bytes()),
        _ => ("access", request.at(denial.index)),
    };
    let (middle, end) =
        (format!(" has no permissions to {verb} the '"), format!("' {}", denial.reason.name()));
    [b"User ", &user.name[..], middle.as_bytes(), object, end.as_bytes()].concat()
}

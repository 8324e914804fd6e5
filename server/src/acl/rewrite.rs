//! The users' part of `CONFIG REWRITE`.

use std::io;

use super::{Acl, Users, load};
use crate::command::Registry;
use crate::config::{Config, Lines, Rewritten};

impl Acl {
    /// Touches only the lines of users that have changed, and none if they are in an ACL file.
    pub fn rewrite(
        &self,
        file: &mut Rewritten,
        config: &Config,
        registry: &Registry,
    ) -> io::Result<()> {
        if config.aclfile.is_some() {
            return Ok(());
        }
        let load = |user: Lines| {
            load(&Config { user, ..config.clone() }, registry).map_err(io::Error::other)
        };
        let before = load(file.users().clone())?;
        let now: Users = self.users().map(|user| (user.name.clone(), user.clone())).collect();
        let names = before.keys().filter(|name| !now.contains_key(*name)).chain(now.keys());
        let described = |users: &Users, name: &[u8]| users.get(name).map(|user| user.describe());
        for name in names {
            let refusal = |why| io::Error::other(format!("user '{}' {why}", name.escape_ascii()));
            let wanted = described(&now, name);
            if wanted == described(&before, name) {
                continue;
            }
            let split =
                |line: &Vec<u8>| Vec::from_iter(line.split(|&byte| byte == b' ').map(Vec::from));
            let words = wanted.as_ref().map(split);
            if !file.set_user(name, words.as_deref()) {
                return Err(refusal("has changed, but is defined in an included file"));
            }
            let reread = words.and_then(|words| load(vec![words[1..].into()]).ok());
            if reread.and_then(|users| described(&users, name)) != wanted {
                return Err(refusal("would not load as it is now"));
            }
        }
        Ok(())
    }
}

//! A user: passwords and selectors, changed by rules and described as rules.

use resp::Arguments;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::selector::plain;
use super::{DEFAULT_NAME, Denial, Selector};
use crate::command::{Command, Registry};
use crate::config::Config;

/// The texts are Redis'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have \
         any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not \
         have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadHash,
    #[error("Allowing first-arg of a subcommand is not supported")]
    SubcommandArgument,
}

#[derive(Clone)]
pub struct User {
    pub name: Vec<u8>,
    enabled: bool,
    needs_no_password: bool,
    /// Kept only to be read back: payloads are always checked.
    skips_sanitizing: bool,
    /// SHA-256 digests in hexadecimal.
    pub passwords: Vec<Vec<u8>>,
    /// The first is the user's own.
    pub selectors: Vec<Selector>,
}

fn digest(password: &[u8]) -> Vec<u8> {
    hex::encode(Sha256::digest(password)).into()
}

fn new_selector(config: &Config) -> Selector {
    Selector::new(config.acl_pubsub_default == "allchannels")
}

impl User {
    /// Switched off, and allowed nothing.
    pub fn new(name: &[u8], config: &Config) -> Self {
        Self {
            name: name.into(),
            enabled: false,
            needs_no_password: false,
            skips_sanitizing: false,
            passwords: Vec::new(),
            selectors: vec![new_selector(config)],
        }
    }

    pub fn stock_default(registry: &Registry) -> Self {
        let config = Config::default();
        let mut user = Self::new(DEFAULT_NAME, &config);
        for rule in ["on", "nopass", "~*", "&*", "+@all"] {
            user.apply(rule.as_bytes(), &config, registry).expect("a valid rule");
        }
        user
    }

    pub fn is_valid_name(name: &[u8]) -> bool {
        plain(name).is_ok()
    }

    pub fn apply(
        &mut self,
        rule: &[u8],
        config: &Config,
        registry: &Registry,
    ) -> Result<(), RuleError> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"", _) => {}
            (word @ (b"on" | b"off"), _) => self.enabled = word == b"on",
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (word @ (b"nopass" | b"resetpass"), _) => {
                (self.needs_no_password, self.passwords) = (word == b"nopass", Vec::new());
            }
            (b"clearselectors", _) => self.selectors.truncate(1),
            (b"reset", _) => *self = Self::new(&self.name, config),
            (_, [b'>', password @ ..]) => self.add_password(digest(password)),
            (_, [b'<', password @ ..]) => self.remove_password(&digest(password))?,
            (_, [b'#', hash @ ..]) => self.add_password(checked_hash(hash)?.into()),
            (_, [b'!', hash @ ..]) => self.remove_password(checked_hash(hash)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = new_selector(config);
                let mut rules =
                    rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty());
                rules.try_for_each(|rule| selector.apply(rule, registry))?;
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(rule, registry)?,
        }
        Ok(())
    }

    pub fn set_only_password(&mut self, password: &[u8]) {
        self.needs_no_password = password.is_empty();
        self.passwords = Vec::from_iter((!password.is_empty()).then(|| digest(password)));
    }

    fn add_password(&mut self, hash: Vec<u8>) {
        self.needs_no_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    fn remove_password(&mut self, hash: &[u8]) -> Result<(), RuleError> {
        let position = self.passwords.iter().position(|known| known == hash);
        self.passwords.remove(position.ok_or(RuleError::NoSuchPassword)?);
        Ok(())
    }

    pub fn needs_no_password(&self) -> bool {
        self.needs_no_password
    }

    pub fn is_open(&self) -> bool {
        self.enabled && self.needs_no_password
    }

    /// Takes the same time whatever the password has in common with a right one.
    pub fn accepts(&self, password: &[u8]) -> bool {
        let given = digest(password);
        let matches =
            self.passwords.iter().fold(Choice::from(0), |any, known| any | known.ct_eq(&given));
        self.enabled && (self.needs_no_password || matches.into())
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub fn is_unrestricted(&self) -> bool {
        self.selectors.iter().any(Selector::is_unrestricted)
    }

    pub fn check(&self, command: &Command, request: Arguments<'_>) -> Result<(), Denial> {
        let mut most_telling = None;
        for selector in &self.selectors {
            let Err(denial) = selector.check(command, request) else { return Ok(()) };
            most_telling = most_telling.max(Some(denial));
        }
        Err(most_telling.expect("a user has a selector"))
    }

    /// Whether it may run this request with access to keys that the request does not name.
    pub fn reads_every_key(&self, command: &Command, request: Arguments<'_>) -> bool {
        let allows = |selector: &Selector| {
            selector.reads_every_key() && selector.check(command, request).is_ok()
        };
        self.selectors.iter().any(allows)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let flags = [
            Some(if self.enabled { "on" } else { "off" }),
            self.needs_no_password.then_some("nopass"),
            Some(if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" }),
        ];
        flags.into_iter().flatten().collect()
    }

    /// The user's line in ACL LIST and in the ACL file.
    pub fn describe(&self) -> Vec<u8> {
        let mut words = vec![b"user".to_vec(), self.name.clone()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.passwords.iter().map(|hash| [b"#", &hash[..]].concat()));
        words.push(self.selectors[0].describe());
        words.extend(
            self.selectors[1..]
                .iter()
                .map(|selector| [b"(", &selector.describe()[..], b")"].concat()),
        );
        words.join(&b' ')
    }
}

fn checked_hash(hash: &[u8]) -> Result<&[u8], RuleError> {
    let is_hex = hash.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    if hash.len() == 64 && is_hex { Ok(hash) } else { Err(RuleError::BadHash) }
}

/// Makes one rule of the words from a `(` to a `)`. The error is the word that is never closed.
pub fn join_selectors<'a>(
    words: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<Vec<u8>>, &'a [u8]> {
    let (mut rules, mut words) = (Vec::new(), words.into_iter());
    while let Some(first) = words.next() {
        let mut rule = first.to_vec();
        while first.starts_with(b"(") && !rule.ends_with(b")") {
            rule.push(b' ');
            rule.extend(words.next().ok_or(first)?);
        }
        rules.push(rule);
    }
    Ok(rules)
}

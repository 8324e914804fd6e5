//! One set of permissions: commands, keys and channels. A request must fit one selector wholly.

use resp::Arguments;
use store::glob;

use super::RuleError;
use crate::command::{Category, Channels, Command, Flags, KeyFlags, Registry};

/// In rising order of how much it tells, when several selectors refuse a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Command,
    Key,
    Auth,
    Channel,
    Certificate,
}

impl Reason {
    pub fn name(self) -> &'static str {
        ["command", "key", "auth", "channel", "tls-cert"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    pub reason: Reason,
    /// The argument that is the key or channel.
    pub index: usize,
}

#[derive(Clone)]
struct KeyPattern {
    pattern: Vec<u8>,
    reads: bool,
    writes: bool,
}

#[derive(Clone, Default)]
pub struct Selector {
    /// Whether its command rules start from `+@all`.
    starts_open: bool,
    command_rules: Vec<Vec<u8>>,
    /// By command id: whether it differs from the start.
    exceptions: Vec<bool>,
    /// Commands that are allowed only with a certain first argument.
    first_arguments: Vec<(usize, Vec<u8>)>,
    all_keys: bool,
    keys: Vec<KeyPattern>,
    all_channels: bool,
    channels: Vec<Vec<u8>>,
}

impl Selector {
    pub fn new(all_channels: bool) -> Self {
        Self { all_channels, ..Self::default() }
    }

    pub fn apply(&mut self, rule: &[u8], registry: &Registry) -> Result<(), RuleError> {
        let lower = rule.to_ascii_lowercase();
        match (&lower[..], rule) {
            (b"allkeys" | b"~*" | b"resetkeys", _) => {
                (self.all_keys, self.keys) = (lower != b"resetkeys", Vec::new());
            }
            (b"allchannels" | b"&*" | b"resetchannels", _) => {
                (self.all_channels, self.channels) = (lower != b"resetchannels", Vec::new());
            }
            (b"allcommands" | b"+@all" | b"nocommands" | b"-@all", _) => {
                self.starts_open = matches!(lower[0], b'a' | b'+');
                (self.command_rules, self.exceptions, self.first_arguments) = Default::default();
            }
            (_, [b'~' | b'%', ..]) => self.add_key_pattern(rule)?,
            (_, [b'&', ..]) if self.all_channels => return Err(RuleError::AfterAllChannels),
            (_, [b'&', pattern @ ..]) if !self.channels.iter().any(|known| known == pattern) => {
                self.channels.push(plain(pattern)?);
            }
            (_, [b'&', ..]) => {}
            ([sign @ (b'+' | b'-'), name @ ..], _) => {
                self.change_commands(*sign == b'+', name, registry)?;
                let is_replaced = |rule: &[u8]| {
                    rule[1..].strip_prefix(name).is_some_and(|rest| matches!(rest, [] | [b'|', ..]))
                };
                self.command_rules.retain(|rule| !is_replaced(rule));
                self.command_rules.push(lower);
            }
            _ => return Err(RuleError::Syntax),
        }
        Ok(())
    }

    fn add_key_pattern(&mut self, rule: &[u8]) -> Result<(), RuleError> {
        if self.all_keys {
            return Err(RuleError::AfterAllKeys);
        }
        let mut parts = rule.splitn(2, |&byte| byte == b'~');
        let access = parts.next().unwrap_or_default().to_ascii_uppercase();
        let access = access.strip_prefix(b"%").unwrap_or(b"RW");
        if access.is_empty() || !access.iter().all(|letter| b"RW".contains(letter)) {
            return Err(RuleError::Syntax);
        }
        let pattern = plain(parts.next().unwrap_or_default())?;
        let (reads, writes) = (access.contains(&b'R'), access.contains(&b'W'));
        match self.keys.iter_mut().find(|known| known.pattern == pattern) {
            Some(known) => {
                (known.reads, known.writes) = (known.reads || reads, known.writes || writes)
            }
            None => self.keys.push(KeyPattern { pattern, reads, writes }),
        }
        Ok(())
    }

    fn change_commands(
        &mut self,
        allow: bool,
        name: &[u8],
        registry: &Registry,
    ) -> Result<(), RuleError> {
        let chosen: Vec<&Command> = if let Some(name) = name.strip_prefix(b"@") {
            let category = Category::named(name).ok_or(RuleError::UnknownName)?;
            registry.all().filter(|command| command.categories.contains(category)).collect()
        } else if let Some(command) = registry.declared(name) {
            vec![command]
        } else {
            let bar = name.iter().rposition(|&byte| byte == b'|').filter(|_| allow);
            let (name, argument) = name.split_at(bar.ok_or(RuleError::UnknownName)?);
            let command = registry.declared(name).ok_or(RuleError::UnknownName)?;
            return match &argument[1..] {
                _ if name.contains(&b'|') => Err(RuleError::SubcommandArgument),
                [] => Err(RuleError::Syntax),
                _ if !command.subcommands.is_empty() => Err(RuleError::UnknownName),
                argument => {
                    self.first_arguments.push((command.id, plain(argument)?));
                    Ok(())
                }
            };
        };
        self.exceptions.resize(registry.id_limit(), false);
        for command in
            chosen.into_iter().flat_map(|command| [command].into_iter().chain(&command.subcommands))
        {
            self.exceptions[command.id] = allow != self.starts_open;
            self.first_arguments.retain(|&(id, _)| id != command.id);
        }
        Ok(())
    }

    pub fn is_unrestricted(&self) -> bool {
        self.starts_open && !self.exceptions.contains(&true) && self.all_keys && self.all_channels
    }

    pub fn check(&self, command: &Command, request: Arguments<'_>) -> Result<(), Denial> {
        if !self.allows_command(command, request) {
            return Err(Denial { reason: Reason::Command, index: 0 });
        }
        if !self.all_keys
            && !command.key_specs.is_empty()
            && let Some((index, _)) = (command.find_keys(request).into_iter().flatten())
                .find(|&(index, flags)| !self.allows_key(request.at(index), flags))
        {
            return Err(Denial { reason: Reason::Key, index });
        }
        let (mut indexes, as_pattern) = match command.channels {
            Channels::None => return Ok(()),
            Channels::First => (1..2, false),
            Channels::All => (1..request.len(), false),
            Channels::Patterns => (1..request.len(), true),
        };
        let denied = indexes.find(|&index| !self.allows_channel(request.at(index), as_pattern));
        denied.map_or(Ok(()), |index| Err(Denial { reason: Reason::Channel, index }))
    }

    fn allows_command(&self, command: &Command, request: Arguments<'_>) -> bool {
        let is_first = |argument: &[u8]| {
            request.get(1).is_some_and(|first| first.eq_ignore_ascii_case(argument))
        };
        self.starts_open != self.exceptions.get(command.id).is_some_and(|&differs| differs)
            || command.flags.contains(Flags::NO_AUTH)
            || self
                .first_arguments
                .iter()
                .any(|(id, argument)| *id == command.id && is_first(argument))
    }

    fn allows_key(&self, key: &[u8], flags: KeyFlags) -> bool {
        let reads = flags.contains(KeyFlags::ACCESS);
        let writes = flags.intersects(KeyFlags::INSERT | KeyFlags::UPDATE | KeyFlags::DELETE);
        let covers = |known: &KeyPattern| (known.reads || !reads) && (known.writes || !writes);
        self.keys.iter().any(|known| covers(known) && glob::matches(&known.pattern, key))
    }

    pub fn reads_every_key(&self) -> bool {
        self.all_keys || self.keys.iter().any(|known| known.reads && known.pattern == b"*")
    }

    /// A pattern is allowed only if it is, to the letter, one of the selector's.
    pub fn allows_channel(&self, name: &[u8], as_pattern: bool) -> bool {
        let fits =
            |known: &Vec<u8>| if as_pattern { known == name } else { glob::matches(known, name) };
        self.all_channels || self.channels.iter().any(fits)
    }

    pub fn command_rules(&self) -> Vec<u8> {
        let start = if self.starts_open { b"+@all" } else { b"-@all" }.to_vec();
        [&[start], &self.command_rules[..]].concat().join(&b' ')
    }

    pub fn key_rules(&self) -> Vec<u8> {
        let rule = |known: &KeyPattern| match (known.reads, known.writes) {
            (true, true) => [b"~", &known.pattern[..]].concat(),
            (true, false) => [b"%R~", &known.pattern[..]].concat(),
            (false, _) => [b"%W~", &known.pattern[..]].concat(),
        };
        let rules: Vec<_> = self.keys.iter().map(rule).collect();
        if self.all_keys { b"~*".into() } else { rules.join(&b' ') }
    }

    pub fn channel_rules(&self) -> Vec<u8> {
        let rules: Vec<_> =
            self.channels.iter().map(|pattern| [b"&", &pattern[..]].concat()).collect();
        if self.all_channels { b"&*".into() } else { rules.join(&b' ') }
    }

    /// Rules that make this selector from a new one.
    pub fn describe(&self) -> Vec<u8> {
        let reset = if self.all_channels { "" } else { "resetchannels" };
        let mut parts =
            vec![self.key_rules(), reset.into(), self.channel_rules(), self.command_rules()];
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }
}

/// Rules are saved with spaces between them and a user to a line, so they can hold neither.
pub(super) fn plain(text: &[u8]) -> Result<Vec<u8>, RuleError> {
    let breaks_line = |byte: &u8| byte.is_ascii_whitespace() || b"\0\x0b".contains(byte);
    if text.iter().any(breaks_line) { Err(RuleError::Syntax) } else { Ok(text.into()) }
}

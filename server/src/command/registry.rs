//! All commands, completed from their declarations and found by name.

use resp::Arguments;

use super::{Category, Command, Extent, Family, Flags, KeyFlags, KeySpec, Start};

/// Several times the number of commands, so that a lookup rarely probes twice.
const SLOTS: usize = 2048;
const LONGEST_NAME: usize = 64;

pub struct Registry {
    commands: &'static [Command],
    by_name: Vec<Option<&'static Command>>,
    count: usize,
}

impl Registry {
    /// It lives as long as the process, so that every thread can point into it.
    pub fn new(families: Vec<Family>) -> &'static Self {
        let (mut commands, mut count) = (Vec::new(), 0);
        for family in families {
            for mut command in family.commands {
                complete(&mut command, family.group, family.category, &mut count);
                commands.push(command);
            }
        }
        let commands = &*commands.leak();
        let mut by_name = vec![None::<&Command>; SLOTS];
        for command in commands {
            let mut slots = probes(command.name.as_bytes());
            let free = slots.find(|&slot| by_name[slot].is_none()).expect("there are spare slots");
            by_name[free] = Some(command);
        }
        Box::leak(Box::new(Self { commands, by_name, count }))
    }

    pub fn top_level(&self) -> &'static [Command] {
        self.commands
    }

    /// Every command and subcommand.
    pub fn all(&self) -> impl Iterator<Item = &'static Command> + use<> {
        self.commands.iter().flat_map(|command| [command].into_iter().chain(&command.subcommands))
    }

    /// One more than the largest [`Command::id`].
    pub fn id_limit(&self) -> usize {
        self.count
    }

    /// Finds `name` or `container|name`.
    pub fn find(&self, name: &[u8]) -> Option<&'static Command> {
        let mut parts = name.splitn(2, |&byte| byte == b'|');
        let command = self.find_top_level(parts.next()?)?;
        parts.next().map_or(Some(command), |name| find_subcommand(command, name))
    }

    /// The command that a request calls: its container, if that lacks the subcommand.
    #[inline(always)]
    pub fn resolve(&self, request: Arguments<'_>) -> Option<&'static Command> {
        let command = self.find_top_level(request.at(0))?;
        if command.subcommands.is_empty() {
            return Some(command);
        }
        request.get(1).and_then(|name| find_subcommand(command, name)).or(Some(command))
    }

    #[inline(always)]
    fn find_top_level(&self, name: &[u8]) -> Option<&'static Command> {
        if name.len() > LONGEST_NAME {
            return None;
        }
        (probes(name).map_while(|slot| self.by_name[slot]))
            .find(|command| name.eq_ignore_ascii_case(command.name.as_bytes()))
    }
}

fn find_subcommand(container: &'static Command, name: &[u8]) -> Option<&'static Command> {
    let prefix = container.name.len() + 1;
    container
        .subcommands
        .iter()
        .find(|sub| name.eq_ignore_ascii_case(&sub.name.as_bytes()[prefix..]))
}

/// The names are fixed, so a hash that merely ignores case is enough.
#[inline]
fn probes(name: &[u8]) -> impl Iterator<Item = usize> {
    let folded = name.iter().fold(0u64, |hash, &byte| hash.rotate_left(7) ^ u64::from(byte | 0x20));
    let first = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    (first..).map(|slot| slot % SLOTS)
}

/// Fills in what follows from the rest of a declaration.
fn complete(command: &mut Command, group: &'static str, category: Category, next_id: &mut usize) {
    command.id = *next_id;
    *next_id += 1;
    command.docs.group = group;
    if command.handler.is_some() {
        command.categories |= category;
    }
    let flags = command.flags;
    for (applies, implied) in [
        (flags.contains(Flags::WRITE), Category::WRITE),
        (flags.contains(Flags::READONLY) && category != Category::SCRIPTING, Category::READ),
        (flags.contains(Flags::ADMIN), Category::ADMIN | Category::DANGEROUS),
        (flags.contains(Flags::PUBSUB), Category::PUBSUB),
        (flags.contains(Flags::BLOCKING), Category::BLOCKING),
        (flags.contains(Flags::FAST), Category::FAST),
        (!flags.contains(Flags::FAST), Category::SLOW),
    ] {
        command.categories |= if applies { implied } else { Category::empty() };
    }

    let is_fixed = |spec: &KeySpec| {
        matches!((spec.start, spec.extent), (Start::Index(_), Extent::Range { .. }))
    };
    command.flags.set(Flags::MOVABLEKEYS, !command.key_specs.iter().all(is_fixed));
    let first = command.key_specs.iter().find(|spec| !spec.flags.contains(KeyFlags::NOT_KEY));
    command.first_key = first.and_then(KeySpec::fixed_first).unwrap_or(0) as u8;

    for subcommand in &mut command.subcommands {
        complete(subcommand, group, category, next_id);
    }
}

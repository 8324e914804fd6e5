//! All commands, completed from their declarations and found by name.

use resp::Arguments;

use super::{Category, Command, Extent, Family, Flags, KeyFlags, KeySpec, Start};

/// Several times the number of commands, so that a lookup rarely probes twice.
const SLOTS: usize = 2048;

type Named = (Box<[u8]>, &'static Command);

struct Place {
    digest: Digest,
    name: Box<[u8]>,
    command: &'static Command,
}

/// A name's length, and its last eight bytes in lower case: all of it, for most commands.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Digest(usize, u64);

impl Digest {
    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        const ONES: u64 = u64::MAX / 0xff;
        let word = match *name {
            [] => 0,
            [first, .., last] | [first @ last] if name.len() < 4 => {
                u64::from_le_bytes([first, name[name.len() / 2], last, 0, 0, 0, 0, 0])
            }
            _ => match name.last_chunk() {
                Some(&end) => u64::from_le_bytes(end),
                None => {
                    let half = |at: usize| {
                        u32::from_le_bytes(*name[at..].first_chunk().expect("four bytes"))
                    };
                    u64::from(half(0)) << 32 | u64::from(half(name.len() - 4))
                }
            },
        };
        // The top bit of each byte ends up saying whether it is a capital.
        let reaches = |letter: u8| (word & (0x7f * ONES)) + u64::from(0x80 - letter) * ONES;
        let capitals = reaches(b'A') & !reaches(b'Z' + 1) & !word & (0x80 * ONES);
        Self(name.len(), word | capitals >> 2)
    }

    /// The names are fixed, so any spread will do.
    #[inline(always)]
    fn probes(self) -> impl Iterator<Item = usize> {
        let first = (self.1.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize + self.0;
        (first..).map(|slot| slot % SLOTS)
    }
}

pub struct Registry {
    declared: &'static [Command],
    /// Those that have a name.
    top_level: Vec<&'static Command>,
    by_name: Box<[Option<Place>; SLOTS]>,
    count: usize,
}

impl Registry {
    pub fn new(families: Vec<Family>) -> &'static Self {
        Self::with_renames(families, &[]).expect("only a rename can fail")
    }

    /// Each rename is an old name and a new one, or an empty one that takes the command away.
    /// The registry lives as long as the process, so that every thread can point into it.
    pub fn with_renames(
        families: Vec<Family>,
        renames: &[Vec<Vec<u8>>],
    ) -> Result<&'static Self, String> {
        let (mut commands, mut count) = (Vec::new(), 0);
        for family in families {
            for mut command in family.commands {
                complete(&mut command, family.group, family.category, &mut count);
                commands.push(command);
            }
        }
        let declared = &*commands.leak();
        let mut named: Vec<Named> =
            declared.iter().map(|command| (command.name.as_bytes().into(), command)).collect();
        for (number, rename) in renames.iter().enumerate() {
            // A new name serves as a password, so no error repeats one.
            let failed = |cause| format!("rename-command line {}: {cause}", number + 1);
            let position =
                |name: &[u8]| named.iter().position(|(known, _)| known.eq_ignore_ascii_case(name));
            match (
                position(&rename[0]).ok_or_else(|| failed("no such command"))?,
                position(&rename[1]),
            ) {
                (old, Some(taken)) if old != taken => return Err(failed("the new name is taken")),
                (old, _) if rename[1].is_empty() => _ = named.remove(old),
                (old, _) => named[old].0 = rename[1].clone().into(),
            }
        }
        let top_level = named.iter().map(|&(_, command)| command).collect();
        let mut by_name = Box::new([const { None }; SLOTS]);
        for (name, command) in named {
            let digest = Digest::of(&name);
            let free = digest
                .probes()
                .find(|&slot| by_name[slot].is_none())
                .expect("there are spare slots");
            by_name[free] = Some(Place { digest, name, command });
        }
        Ok(Box::leak(Box::new(Self { declared, top_level, by_name, count })))
    }

    pub fn top_level(&self) -> &[&'static Command] {
        &self.top_level
    }

    /// Finds `name` or `container|name` as declared, whatever it was renamed to.
    pub fn declared(&self, name: &[u8]) -> Option<&'static Command> {
        self.all().find(|command| name.eq_ignore_ascii_case(command.name.as_bytes()))
    }

    /// Every command and subcommand.
    pub fn all(&self) -> impl Iterator<Item = &'static Command> + use<> {
        self.declared.iter().flat_map(|command| [command].into_iter().chain(&command.subcommands))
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

    /// Like [`Registry::resolve`], for a command from an AOF or a primary. It may go by its
    /// declared name, whatever that has been changed to.
    #[inline]
    pub fn resolve_logged(&self, request: Arguments<'_>) -> Option<&'static Command> {
        self.resolve(request).or_else(|| {
            let mut declared = self.declared.iter();
            let command =
                declared.find(|it| it.name.as_bytes().eq_ignore_ascii_case(request.at(0)))?;
            Some(request.get(1).and_then(|name| find_subcommand(command, name)).unwrap_or(command))
        })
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

    /// Like [`Registry::resolve`], but an unknown subcommand is no command.
    pub fn resolve_exactly(&self, request: Arguments<'_>) -> Option<&'static Command> {
        self.resolve(request).filter(|command| command.subcommands.is_empty() || request.len() == 1)
    }

    #[inline(always)]
    fn find_top_level(&self, name: &[u8]) -> Option<&'static Command> {
        let digest = Digest::of(name);
        for slot in digest.probes() {
            let place = self.by_name[slot].as_ref()?;
            if place.digest == digest && (name.len() <= 8 || name.eq_ignore_ascii_case(&place.name))
            {
                return Some(place.command);
            }
        }
        None
    }
}

fn find_subcommand(container: &'static Command, name: &[u8]) -> Option<&'static Command> {
    let prefix = container.name.len() + 1;
    container
        .subcommands
        .iter()
        .find(|sub| name.eq_ignore_ascii_case(&sub.name.as_bytes()[prefix..]))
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
    let is_single =
        matches!(command.key_specs[..], [KeySpec { extent: Extent::Range { last: 0, .. }, .. }]);
    command.has_one_key = is_single && command.first_key != 0;

    for subcommand in &mut command.subcommands {
        complete(subcommand, group, category, next_id);
    }
}

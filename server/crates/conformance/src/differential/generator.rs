//! Turns a seed into an episode: a sequence of steps that starts on an empty server.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, ensure};
use testkit::Launch;

use super::family::{Family, Recipe, Request, SOURCES, Step};
use super::grammar::{Command, Dice};
use super::rule::Rule;
use crate::catalog::Catalog;

/// Short episodes meet absent keys; long ones grow large collections.
const EPISODE_LENGTHS: [usize; 4] = [20, 100, 400, 1500];
const SAMPLE_SHARE: f64 = 0.02;
const OTHER_FAMILY_SHARE: f64 = 0.15;
const DAMAGED_SHARE: f64 = 0.06;
/// How often the servers are also asked which arguments of a command are keys.
const KEY_QUESTION_SHARE: f64 = 0.01;
/// None is a number, so damage never makes a short deadline, an endless wait or a huge reply.
const JUNK: [&[u8]; 6] = [b"", b"junk", b"1x", b" 1", b"\xff\r\n", b"a\0b"];
/// Enough expansions of a recipe to meet every command that it can name.
const PROBES: u64 = 64;

pub struct Generator {
    /// The families under test come first; the others only supply keys of their types.
    families: Vec<Family>,
    under_test: usize,
}

impl Generator {
    /// Keeps what the server can run of the families in `wanted`, or of all, and names the rest.
    pub fn new(wanted: &[String], server: &Catalog, redis: &Catalog) -> Result<Self> {
        let absent_from = |recipe: &Recipe| -> BTreeSet<String> {
            let requests = (0..PROBES).flat_map(|seed| recipe.expand(&mut Dice::new(seed)));
            requests.filter_map(|request| server.lacks(&request.command, redis)).collect()
        };
        let (mut tested, mut others) = (Vec::new(), Vec::new());
        for mut family in Family::load_all()? {
            let name = family.name;
            let is_named = wanted.iter().any(|each| each == name);
            let essential = absent_from(&family.recipes[0].1);
            if let Some(command) = essential.first() {
                ensure!(!is_named, "{name}: the server lacks {command}");
                if wanted.is_empty() {
                    println!("{name}: not run, the server lacks {command}");
                }
                continue;
            }
            let mut absent = BTreeSet::new();
            let mut can_run = |recipe: &Recipe| {
                let names = absent_from(recipe);
                absent.extend(names.iter().cloned());
                names.is_empty()
            };
            family.recipes.retain(|(_, recipe)| can_run(recipe));
            family.samples.retain(|(_, recipe)| can_run(recipe));
            family.readers.retain(|(_, recipe)| can_run(recipe));
            if is_named || wanted.is_empty() {
                if !absent.is_empty() {
                    println!("{name}: run without {}", Vec::from_iter(absent).join(", "));
                }
                tested.push(family);
            } else {
                others.push(family);
            }
        }
        ensure!(!tested.is_empty(), "the server can run no family");
        let under_test = tested.len();
        tested.extend(others);
        Ok(Self { families: tested, under_test })
    }

    /// Of every family but the one about connections.
    pub fn about_data(server: &Launch) -> Result<Self> {
        let names = SOURCES.iter().map(|&(name, _)| name).filter(|&name| name != "connection");
        let (names, catalog): (Vec<_>, _) = (names.map(Into::into).collect(), Catalog::of(server)?);
        Self::new(&names, &catalog, &catalog)
    }

    pub fn names(&self) -> Vec<&str> {
        self.families[..self.under_test].iter().map(|family| family.name).collect()
    }

    pub fn episode(&self, seed: u64) -> Vec<Step> {
        let dice = &mut Dice::new(seed);
        let mut steps = Vec::new();
        if dice.rng.bool() {
            steps.push(vec![request(&[b"HELLO", b"3"], Rule::Kind)]);
        }
        let setup = self.families.iter().flat_map(|family| &family.setup);
        steps.extend(setup.map(|recipe| recipe.expand(dice)));
        let lead = dice.rng.usize(..self.under_test);
        for _ in 0..EPISODE_LENGTHS[dice.rng.usize(..EPISODE_LENGTHS.len())] {
            let recipes = match dice.rng.f64() {
                ..SAMPLE_SHARE => &self.families[dice.rng.usize(..self.families.len())].samples,
                ..OTHER_FAMILY_SHARE => &self.families[dice.rng.usize(..self.under_test)].recipes,
                _ => &self.families[lead].recipes,
            };
            if recipes.is_empty() {
                continue;
            }
            let mut step = dice.pick(recipes).expand(dice);
            if let [request] = step.as_mut_slice()
                && !request.is_fragile
                && dice.rng.f64() < DAMAGED_SHARE
            {
                damage(&mut request.command, dice);
            }
            if dice.rng.f64() < KEY_QUESTION_SHARE {
                let mut question = request(&[b"COMMAND", b"GETKEYSANDFLAGS"], Rule::Exact);
                question.command.extend_from_slice(&step[0].command);
                steps.push(vec![question]);
            }
            steps.push(step);
        }
        steps
    }

    /// The steps that read all of `key`, whose type is `kind`.
    pub fn readers(&self, key: &[u8], kind: &str) -> Vec<Step> {
        // The families give absolute deadlines from this time on, and relative ones before it.
        let deadline = Rule::Near { tolerance: 30_000, exact_from: 4_000_000_000_000 };
        let mut steps = vec![
            vec![request(&[b"TYPE", key], Rule::Exact)],
            vec![request(&[b"PEXPIRETIME", key], deadline)],
        ];
        let mut dice = Dice::new(0);
        let readers = self.families.iter().flat_map(|family| &family.readers);
        for (_, recipe) in readers.filter(|(each, _)| each == kind) {
            dice.bind("key:it", key);
            steps.push(recipe.expand(&mut dice));
        }
        steps
    }
}

pub fn request(words: &[&[u8]], rule: Rule) -> Request {
    Request {
        command: words.iter().map(|word| word.to_vec()).collect(),
        rule: Rc::new(rule),
        is_fragile: true,
    }
}

/// Makes one of the mistakes that a caller makes, or changes the case of the keywords.
fn damage(command: &mut Command, dice: &mut Dice) {
    let junk = JUNK[dice.rng.usize(..JUNK.len())].to_vec();
    let position = dice.rng.usize(1..=command.len());
    match dice.rng.u8(..4) {
        0 => command.truncate(position),
        1 => command.push(junk),
        // The first argument is the key that makes many replies certain, or a subcommand.
        2 if (2..command.len()).contains(&position) => command[position] = junk,
        _ => {
            let is_keyword = |word: &&mut Vec<u8>| word.iter().all(u8::is_ascii_uppercase);
            command.iter_mut().filter(is_keyword).for_each(|word| word.make_ascii_lowercase());
        }
    }
}

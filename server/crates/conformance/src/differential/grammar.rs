//! Templates that expand to random argument lists. `families/README.md` gives the syntax.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use testkit::notation::take_string;

pub type Command = Vec<Vec<u8>>;
/// The holes that a template may name.
pub type Holes = HashMap<String, Rc<Template>>;

pub enum Template {
    Literal(Vec<u8>),
    Sequence(Vec<Template>),
    /// The parts make one argument together.
    Joined(Vec<Template>),
    Choice(Vec<(f64, Template)>),
    Repeat {
        body: Box<Template>,
        times: RangeInclusive<usize>,
        counted: bool,
    },
    Hole(Rc<Template>),
    /// Expands once in a step, however often the name is used.
    Bound(String, Rc<Template>),
    Integer(RangeInclusive<i128>),
    Float(f64, f64),
    Text {
        alphabet: RangeInclusive<u8>,
        length: RangeInclusive<usize>,
    },
    Serial,
    Recent,
}

/// The state that expansions draw on.
pub struct Dice {
    pub rng: Rng,
    serial: u64,
    bound: HashMap<String, Command>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), serial: 0, bound: HashMap::new() }
    }

    pub fn begin_step(&mut self) {
        self.bound.clear();
    }

    pub fn bind(&mut self, name: &str, value: &[u8]) {
        self.bound.insert(name.to_owned(), vec![value.to_vec()]);
    }

    pub fn pick<'a, T>(&mut self, options: &'a [(f64, T)]) -> &'a T {
        let mut left = self.rng.f64() * options.iter().map(|(weight, _)| weight).sum::<f64>();
        let found = options.iter().find(|(weight, _)| {
            left -= weight;
            left < 0.0
        });
        &found.unwrap_or(&options[0]).1
    }
}

impl Template {
    pub fn parse(text: &str, holes: &Holes) -> Result<Self> {
        let mut parser = Parser { rest: text, holes };
        let template = parser.choice()?;
        ensure!(parser.rest.is_empty(), "unexpected \"{}\"", parser.rest);
        Ok(template)
    }

    pub fn expand(&self, dice: &mut Dice) -> Command {
        let mut arguments = Vec::new();
        self.expand_into(dice, &mut arguments);
        arguments
    }

    fn expand_into(&self, dice: &mut Dice, out: &mut Command) {
        match self {
            Self::Literal(bytes) => out.push(bytes.clone()),
            Self::Sequence(items) => items.iter().for_each(|item| item.expand_into(dice, out)),
            Self::Joined(parts) => {
                out.push(parts.iter().flat_map(|part| part.expand(dice)).flatten().collect());
            }
            Self::Choice(options) => dice.pick(options).expand_into(dice, out),
            Self::Repeat { body, times, counted } => {
                let times = dice.rng.usize(times.clone());
                out.extend(counted.then(|| times.to_string().into()));
                (0..times).for_each(|_| body.expand_into(dice, out));
            }
            Self::Hole(body) => body.expand_into(dice, out),
            Self::Bound(name, body) => {
                if !dice.bound.contains_key(name) {
                    let value = body.expand(dice);
                    dice.bound.insert(name.clone(), value);
                }
                out.extend_from_slice(&dice.bound[name]);
            }
            Self::Integer(range) => out.push(dice.rng.i128(range.clone()).to_string().into()),
            Self::Float(low, high) => {
                let (value, digits) = (low + dice.rng.f64() * (high - low), dice.rng.usize(1..=17));
                out.push(format!("{value:.digits$}").into());
            }
            Self::Text { alphabet, length } => {
                // A short repeated unit prints compactly, and its odd length exposes a wrong offset.
                let unit_length = [3, 7, 13][dice.rng.usize(..3)];
                let unit: Vec<_> =
                    (0..unit_length).map(|_| dice.rng.u8(alphabet.clone())).collect();
                let length = dice.rng.usize(length.clone());
                let mut text = unit.repeat(length.div_ceil(unit_length));
                text.truncate(length);
                out.push(text);
            }
            Self::Serial => {
                dice.serial += 1;
                out.push(dice.serial.to_string().into());
            }
            Self::Recent => {
                let reach = if dice.rng.bool() { 8 } else { dice.serial };
                let number = dice.rng.u64(dice.serial.saturating_sub(reach)..=dice.serial + 1);
                out.push(number.to_string().into());
            }
        }
    }
}

/// Splits a leading `2.5:` from `text`. The weight is 1 without one.
pub fn take_weight(text: &str) -> (f64, &str) {
    let text = text.trim_start();
    let weighted = text.split_once(": ").and_then(|(head, rest)| Some((head.parse().ok()?, rest)));
    weighted.unwrap_or((1.0, text))
}

struct Parser<'a> {
    rest: &'a str,
    holes: &'a Holes,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, mark: &str) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, close: char) -> Result<&'a str> {
        let (inside, rest) = self.rest.split_once(close).with_context(|| format!("no {close}"))?;
        self.rest = rest;
        Ok(inside)
    }

    fn choice(&mut self) -> Result<Template> {
        let mut options = Vec::new();
        loop {
            let weight;
            (weight, self.rest) = take_weight(self.rest);
            options.push((weight, self.sequence()?));
            if !self.eat("|") {
                break;
            }
        }
        Ok(if options.len() == 1 { options.remove(0).1 } else { Template::Choice(options) })
    }

    fn sequence(&mut self) -> Result<Template> {
        let mut items = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')', ']']) {
                return Ok(Template::Sequence(items));
            }
            items.push(self.item()?);
        }
    }

    fn item(&mut self) -> Result<Template> {
        let counted = self.eat("#");
        let body = if self.eat("(") {
            self.group(")")?
        } else if self.eat("[") {
            Template::Repeat { body: Box::new(self.group("]")?), times: 0..=1, counted: false }
        } else {
            self.word()?
        };
        let times = if self.eat("...") {
            1..=3
        } else if self.eat("{") {
            let (low, high) = self.until('}')?.split_once(',').context("expected {low,high}")?;
            low.parse()?..=high.parse()?
        } else {
            ensure!(!counted, "# needs a repetition");
            return Ok(body);
        };
        Ok(Template::Repeat { body: Box::new(body), times, counted })
    }

    fn group(&mut self, close: &str) -> Result<Template> {
        let body = self.choice()?;
        ensure!(self.eat(close), "no {close}");
        Ok(body)
    }

    fn word(&mut self) -> Result<Template> {
        let mut parts = Vec::new();
        loop {
            let special = self.rest.find(|c| " ()[]{|<\"".contains(c)).unwrap_or(self.rest.len());
            let plain = self.rest[..special].find("...").unwrap_or(special);
            if plain > 0 {
                parts.push(Template::Literal(self.rest[..plain].into()));
                self.rest = &self.rest[plain..];
            } else if self.rest.starts_with('"') {
                let (bytes, rest) = take_string(self.rest).context("bad quoting")?;
                parts.push(Template::Literal(bytes));
                self.rest = rest;
            } else if self.eat("<") {
                let name = self.until('>')?;
                parts.push(self.hole(name).with_context(|| format!("<{name}>"))?);
            } else {
                break;
            }
        }
        ensure!(!parts.is_empty(), "unexpected \"{}\"", self.rest);
        Ok(if parts.len() == 1 { parts.remove(0) } else { Template::Joined(parts) })
    }

    fn hole(&self, name: &str) -> Result<Template> {
        if let Some((hole, _)) = name.split_once(':') {
            return Ok(Template::Bound(name.to_owned(), Rc::new(self.hole(hole)?)));
        }
        let (kind, range) = name.split_once(' ').unwrap_or(("", name));
        let Some((low, high)) = range.split_once("..") else {
            return Ok(match name {
                "serial" => Template::Serial,
                "recent" => Template::Recent,
                _ => Template::Hole(self.holes.get(name).context("no such hole")?.clone()),
            });
        };
        let text = |alphabet| Ok(Template::Text { alphabet, length: low.parse()?..=high.parse()? });
        match kind {
            "" => Ok(Template::Integer(low.parse()?..=high.parse()?)),
            "float" => Ok(Template::Float(low.parse()?, high.parse()?)),
            "text" => text(b'a'..=b'z'),
            "bytes" => text(0..=u8::MAX),
            _ => bail!("no such kind of range"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use testkit::notation::format_command;

    use super::*;

    fn expansions(text: &str) -> Vec<String> {
        let template = Template::parse(text, &Holes::new()).unwrap();
        let lines = (0..200).map(|seed| format_command(&template.expand(&mut Dice::new(seed))));
        lines.collect::<BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn templates_expand_to_all_their_forms_and_no_others() {
        assert_eq!(expansions("A [b | 3: c d]"), ["A", "A b", "A c d"]);
        assert_eq!(expansions("#(k v){1,2}"), ["1 k v", "2 k v k v"]);
        assert_eq!(expansions("x..."), ["x", "x x", "x x x"]);
        assert_eq!(expansions(r#""("<-1..0>-* """#), [r#"(-1-* """#, r#"(0-* """#]);
        assert_eq!(expansions("<1..2:n> <1..2:n> <serial> <serial>"), ["1 1 1 2", "2 2 1 2"]);
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["(a", "a]", "<absent>", "#a", "a{1}", "<word 1..2>"] {
            assert!(Template::parse(text, &Holes::new()).is_err(), "{text}");
        }
    }
}

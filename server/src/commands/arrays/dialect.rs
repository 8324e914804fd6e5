//! Redis' regular expressions, rewritten for the `regex` crate.
//!
//! Redis takes POSIX extended expressions over bytes, with some escapes and group options added.
//! The errors are its own texts, so this module finds every mistake before the crate sees one.

use crate::command::prelude::*;

const MOST_REPEATS: u32 = 255;
const CLASS_NAMES: [&str; 11] = [
    "alnum", "alpha", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper",
    "xdigit",
];
const NO_BYTE: &str = "[a&&b]";

/// A mistake, in Redis' words.
type Parsed<T = ()> = Result<T, &'static str>;

const BAD_GROUP: &str = "Invalid regexp";
const BAD_RANGE: &str = "Invalid character range";
const BAD_BOUNDS: &str = "Invalid contents of {}";
const OPEN_BRACE: &str = "Missing '}'";
const OPEN_BRACKET: &str = "Missing ']'";

pub fn translate(expression: &[u8]) -> Outcome<String> {
    if expression.is_empty() {
        return Err(Error::new("ERR regular expression is empty"));
    }
    let mut translator = Translator { rest: expression, ..Translator::default() };
    translator.run().map_err(|mistake| format!("ERR invalid regular expression: {mistake}"))?;
    match translator.highest_reference {
        Some(_) => Err(Error::new("ERR regular expression backreferences are not supported")),
        None => Ok(translator.out),
    }
}

struct Group {
    /// Where it begins in the output.
    start: usize,
    /// Options such as `(?i)` open a group that ends with the one around it.
    is_implied: bool,
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a [u8],
    out: String,
    /// Where the thing that a repetition would apply to begins in the output.
    atom: usize,
    open: Vec<Group>,
    captures: usize,
    highest_reference: Option<usize>,
}

impl Translator<'_> {
    fn run(&mut self) -> Parsed {
        while let Some(byte) = self.next() {
            let previous = std::mem::replace(&mut self.atom, self.out.len());
            match byte {
                b'*' | b'+' | b'?' => self.repeat(previous, &char::from(byte).to_string())?,
                b'{' => {
                    let bounds = self.bounds()?;
                    self.repeat(previous, &bounds)?;
                }
                b'|' => {
                    self.out.push('|');
                    self.atom = self.out.len();
                }
                b'(' => self.open_group()?,
                b')' if self.open.iter().any(|group| !group.is_implied) => {
                    self.close_group();
                }
                b'[' => self.bracket()?,
                b'\\' => self.escape()?,
                b'.' | b'^' | b'$' => self.out.push(byte.into()),
                _ => self.literal(byte),
            }
        }
        if self.close_group() {
            return Err("Missing ')'");
        }
        if self.highest_reference > Some(self.captures) {
            Err("Invalid back reference")
        } else {
            Ok(())
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    /// Up to `most` digits; saturates.
    fn number(&mut self, radix: u32, most: usize) -> Option<u32> {
        let digits =
            self.rest.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        self.rest = &self.rest[digits.clone().count()..];
        digits.reduce(|number, digit| number.saturating_mul(radix).saturating_add(digit))
    }

    fn literal(&mut self, byte: u8) {
        self.out += &format!("\\x{byte:02x}");
    }

    /// With nothing before it, a repetition repeats the empty text.
    fn repeat(&mut self, atom: usize, operator: &str) -> Parsed {
        // A lazy repetition matches wherever a greedy one does.
        if !self.take("?") && matches!(self.rest, [b'*' | b'+', ..]) {
            return Err("Invalid use of repetition operators");
        }
        self.out.insert_str(atom, "(?:");
        self.out.extend([")", operator]);
        self.atom = atom;
        Ok(())
    }

    fn bounds(&mut self) -> Parsed<String> {
        let least = self.number(10, usize::MAX);
        let is_range = self.take(",");
        let most = if is_range { self.number(10, usize::MAX) } else { least };
        if most.is_some() && least > most {
            return Err(BAD_BOUNDS);
        } else if least.max(most) > Some(MOST_REPEATS) {
            return Err("Maximum repetition in {} larger than 255");
        } else if self.next().ok_or(OPEN_BRACE)? != b'}' || (least.is_none() && !is_range) {
            return Err(BAD_BOUNDS);
        }
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        Ok(format!("{{{},{most}}}", least.unwrap_or(0)))
    }

    fn open_group(&mut self) -> Parsed {
        let (mut ignores_case, mut stops_at_newline, mut is_implied) = (None, None, false);
        if self.take("?") {
            let mut turns_on = true;
            loop {
                match self.next().ok_or(BAD_GROUP)? {
                    b'i' => ignores_case = Some(turns_on),
                    b'n' => stops_at_newline = Some(turns_on),
                    // These choose among matches, and never decide whether there is one.
                    b'r' | b'U' => {}
                    b'-' => turns_on = false,
                    b':' => break,
                    end @ (b'#' | b')') => {
                        while end == b'#' && self.next().ok_or(BAD_GROUP)? != b')' {}
                        is_implied = true;
                        break;
                    }
                    _ => return Err(BAD_GROUP),
                }
            }
        } else {
            self.captures += 1;
        }
        self.open.push(Group { start: self.out.len(), is_implied });
        self.out += "(?:";
        self.out.extend(ignores_case.map(|on| if on { "(?i)" } else { "(?-i)" }));
        self.out.extend(stops_at_newline.map(|on| if on { "(?-s)" } else { "(?s)" }));
        self.atom = self.out.len();
        Ok(())
    }

    /// Returns whether a written group was open.
    fn close_group(&mut self) -> bool {
        while let Some(group) = self.open.pop() {
            self.out.push(')');
            self.atom = group.start;
            if !group.is_implied {
                return true;
            }
        }
        false
    }

    fn escape(&mut self) -> Parsed {
        match self.next().ok_or("Trailing backslash")? {
            byte if b"wWsSdDB<>tnrfa".contains(&byte) => self.out.extend(['\\', byte.into()]),
            // To Redis both ends are always boundaries.
            b'b' => self.out += r"(?:\b|^|$)",
            b'e' => self.literal(0x1b),
            b'x' => {
                let is_braced = self.take("{");
                let code = self.number(16, if is_braced { usize::MAX } else { 2 }).unwrap_or(0);
                if is_braced && !self.take("}") {
                    return Err(OPEN_BRACE);
                }
                match u8::try_from(code) {
                    Ok(byte) => self.literal(byte),
                    Err(_) => self.out += NO_BYTE,
                }
            }
            b'Q' if !self.rest.is_empty() => {
                while !self.take("\\E")
                    && let Some(byte) = self.next()
                {
                    self.atom = self.out.len();
                    self.literal(byte);
                }
            }
            digit @ b'0'..=b'9' => {
                self.highest_reference = self.highest_reference.max(Some((digit - b'0').into()));
            }
            byte => self.literal(byte),
        }
        Ok(())
    }

    /// Inside brackets a backslash is an ordinary byte, and so is `]` at the start.
    fn bracket(&mut self) -> Parsed {
        let opening = if self.take("^") { "[^" } else { "[" };
        self.out += opening;
        let mut is_first = true;
        while is_first || !self.take("]") {
            match *self.rest {
                [] => return Err(OPEN_BRACKET),
                [low, b'-', high, ..] if high != b']' => {
                    if low > high {
                        return Err(BAD_RANGE);
                    }
                    self.literal(low);
                    self.out.push('-');
                    self.literal(high);
                    self.rest = &self.rest[3..];
                }
                [b'[', b'.' | b'=', ..] => return Err("Unknown collating element"),
                [b'[', b':', ..] => {
                    let mut classes = CLASS_NAMES.iter().map(|name| format!("[:{name}:]"));
                    let class = classes.find(|class| self.take(class));
                    self.out += &class.ok_or("Unknown character class name")?;
                }
                [b'-', next, ..] if next != b']' && !is_first => return Err(BAD_RANGE),
                [byte, ..] => {
                    self.literal(byte);
                    self.rest = &self.rest[1..];
                }
            }
            is_first = false;
        }
        self.out.push(']');
        Ok(())
    }
}

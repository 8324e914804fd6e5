//! Turns the words of an exchange into RESP bytes with holes for digits. Within a word:
//!
//! | Placeholder | Becomes |
//! |---|---|
//! | `{k}`, `{m}` | the item's key or member number, in eight digits |
//! | `{i}` | the member number without leading zeros, for use as an index |
//! | `{r}` | eight random digits |
//! | `{u}` | eight digits that no other request in flight has |
//! | `{key}` | a 16-byte key: the data set's prefix, then `{k}` |
//! | `{twin}` | a second key that goes with `{key}` |
//! | `{tmp}` | a key of this request alone, which it must remove |
//! | `{dest}` | one of a hundred keys that take results |
//! | `{pad}` | the letters that bring eight digits up to the value size |
//! | `{value}` | `{k}{pad}` |
//! | `{size}`, `{size*2}`, `{size*3}` | the number of members in a collection, and its multiples |
//! | `{last}` | the highest index in a collection |
//! | `{dump}`, `{library}` | payloads for RESTORE and FUNCTION RESTORE |
//! | `{bits}` | letters, one bit for each member |
//!
//! Every request of a workload has the same length, so a batch is one copy and a few stores.

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::wording::{Wording, with_counts};
use super::{Exchange, Reply, Size};

/// Each ends with RDB version 10, which every server reads, and a checksum.
const DUMP: &[u8] = b"\x00 a value of thirty-two characters\
    \x0a\x00\xa8\xbe\x99\x88\xff\xf6\xa3\x6b";
const LIBRARY: &[u8] = b"\xf5;#!lua name=lib\x0aredis.register_function('f', function() end)\
    \x0a\x00\x43\xcb\x68\xb4\xa7\x0f\x4c\xa5";

/// A number below [`NUMBERS`] as ASCII, with leading zeros.
pub type Digits = [u8; 8];

/// How many numbers fit in [`Digits`].
pub const NUMBERS: u32 = 100_000_000;

/// Splits the number into halves, pairs and single digits, in the lanes of one register.
#[inline]
pub fn digits(number: u32) -> Digits {
    let halves = u64::from(number / 10_000) | (u64::from(number % 10_000) << 32);
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | ((halves - 100 * hundreds) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    (tens | ((pairs - 10 * tens) << 8) | u64::from_le_bytes(*b"00000000")).to_le_bytes()
}

/// One number that is drawn for each request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variable {
    Key { item: u32 },
    Member { item: u32 },
    Unique { item: u32 },
    Random,
}

#[derive(Clone, Copy)]
struct Hole {
    offset: usize,
    width: usize,
    variable: usize,
}

/// RESP bytes of a fixed length, in which every hole holds zeros.
#[derive(Clone, Default)]
pub struct Template {
    bytes: Vec<u8>,
    holes: Vec<Hole>,
}

impl Template {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same bytes, which [`Self::fill`] leaves as they are.
    pub fn without_holes(&self) -> Self {
        Self { bytes: self.bytes.clone(), holes: Vec::new() }
    }

    /// Removes and returns what follows the last hole, if that is at least `min_bytes`.
    pub fn split_off_tail(&mut self, min_bytes: usize) -> Option<Vec<u8>> {
        let last = self.holes.last()?;
        let end = last.offset + last.width;
        (self.bytes.len() - end >= min_bytes).then(|| self.bytes.split_off(end))
    }

    /// Fills consecutive copies of the template, each from `stride` consecutive numbers.
    #[inline]
    pub fn fill(&self, copies: &mut [u8], numbers: &[Digits], stride: usize) {
        for hole in &self.holes {
            let copies = copies.chunks_exact_mut(self.bytes.len());
            for (copy, numbers) in copies.zip(numbers.chunks_exact(stride)) {
                let number = &numbers[hole.variable];
                // A constant width makes the usual case one store.
                if hole.width == number.len() {
                    copy[hole.offset..][..number.len()].copy_from_slice(number);
                } else {
                    copy[hole.offset..][..hole.width]
                        .copy_from_slice(&number[number.len() - hole.width..]);
                }
            }
        }
    }

    fn push(&mut self, text: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(text.as_ref());
    }

    fn push_hole(&mut self, variable: usize, width: usize) {
        self.holes.push(Hole { offset: self.bytes.len(), width, variable });
        self.push("0".repeat(width));
    }

    fn push_letters(&mut self, count: usize) {
        // Irregular, so that a piece of a value in the wrong place is noticed.
        let mut rng = SmallRng::seed_from_u64(0);
        self.bytes.extend((0..count).map(|_| rng.random_range(b'a'..=b'z')));
    }

    fn push_line(&mut self, line: &Self) {
        let start = self.bytes.len();
        let moved = |hole: &Hole| Hole { offset: start + hole.offset, ..*hole };
        self.holes.extend(line.holes.iter().map(moved));
        self.push(&line.bytes);
        self.push("\r\n");
    }

    fn push_bulk(&mut self, content: &Self) {
        self.push(format!("${}\r\n", content.bytes.len()));
        self.push_line(content);
    }
}

/// An [`Exchange`], encoded for one size of data.
#[derive(Clone)]
pub struct Script {
    pub request: Template,
    pub reply: Template,
    /// Whether replies must equal `reply`, or only have its shape.
    pub exact: bool,
    /// Whether a shape includes the length of an array.
    pub has_length: bool,
    pub is_resp3: bool,
    /// Commands in one request.
    pub commands: usize,
    pub variables: Vec<Variable>,
    pub size: Size,
    /// Above zero if the request has an index, which must always be of the same width.
    pub first_member: u32,
    pub subscribers: usize,
    /// How many messages each subscriber gets for one request.
    pub messages: usize,
}

impl Script {
    /// # Panics
    /// If the exchange is not in the notation above.
    pub fn new(exchange: Exchange, prefix: &str, size: Size) -> Self {
        Self::encode(&Wording::new(exchange, size), prefix, size)
    }

    pub fn encode(wording: &Wording, prefix: &str, size: Size) -> Self {
        let tag = if wording.is_tagged { "{t}" } else { "" };
        let mut encoder = Encoder { prefix, tag, size, variables: Vec::new(), first_member: 0 };

        let mut request = Template::default();
        for words in &wording.commands {
            request.push(format!("*{}\r\n", words.len()));
            for &(word, item) in words {
                request.push_bulk(&encoder.word(word, item));
            }
        }

        let mut reply = Template::default();
        for (word, item) in &wording.reply {
            match word.strip_prefix('$') {
                Some(content) => reply.push_bulk(&encoder.word(content, *item)),
                None => reply.push_line(&encoder.word(word, *item)),
            }
        }

        Self {
            request,
            reply,
            exact: matches!(wording.declared, Reply::Exactly(_)),
            has_length: !matches!(wording.declared, Reply::OfKind(_)),
            is_resp3: false,
            commands: wording.commands.len(),
            variables: encoder.variables,
            size,
            first_member: encoder.first_member,
            subscribers: 0,
            messages: wording
                .commands
                .iter()
                .flatten()
                .filter(|(word, _)| *word == "PUBLISH")
                .count(),
        }
    }

    /// Expects what the ceiling sends: replies of the right form and size, whatever the key.
    pub fn for_ceiling(&self) -> Self {
        Self { reply: self.reply.without_holes(), exact: true, ..self.clone() }
    }
}

struct Encoder<'a> {
    prefix: &'a str,
    /// What every key begins with.
    tag: &'a str,
    size: Size,
    variables: Vec<Variable>,
    first_member: u32,
}

impl Encoder<'_> {
    fn word(&mut self, word: &str, item: u32) -> Template {
        const WIDTH: usize = size_of::<Digits>();
        let word = with_counts(word, self.size)
            .replace("{key}", &format!("{{tag}}{:0<8}{{k}}", self.prefix))
            .replace("{twin}", &format!("{{tag}}{:1<8}{{k}}", self.prefix))
            .replace("{tmp}", "{tag}tmp:0000{u}")
            .replace("{value}", "{k}{pad}");

        let mut template = Template::default();
        let mut rest = word.as_str();
        while let Some((text, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').expect("a placeholder is closed");
            template.push(text);
            match name {
                "k" => template.push_hole(self.index_of(Variable::Key { item }), WIDTH),
                "m" => template.push_hole(self.index_of(Variable::Member { item }), WIDTH),
                "r" => template.push_hole(self.index_of(Variable::Random), WIDTH),
                "u" => template.push_hole(self.index_of(Variable::Unique { item }), WIDTH),
                "tag" => template.push(self.tag),
                "dest" => {
                    template.push(format!("{}destination:00", self.tag));
                    template.push_hole(self.index_of(Variable::Random), 2);
                }
                "dump" => template.push(DUMP),
                "library" => template.push(LIBRARY),
                "i" => {
                    let power = (self.size.members - 1).checked_ilog10().unwrap_or(0);
                    self.first_member = if power == 0 { 0 } else { 10_u32.pow(power) };
                    let variable = self.index_of(Variable::Member { item });
                    template.push_hole(variable, power as usize + 1);
                }
                "pad" => template.push_letters(self.size.value_bytes - WIDTH),
                "bits" => template.push_letters(self.size.members.div_ceil(8) as usize),
                _ => panic!("unknown placeholder {{{name}}}"),
            }
            rest = after;
        }
        template.push(rest);
        template
    }

    fn index_of(&mut self, variable: Variable) -> usize {
        let known = self.variables.iter().position(|&other| other == variable);
        known.filter(|_| variable != Variable::Random).unwrap_or_else(|| {
            self.variables.push(variable);
            self.variables.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size { keys: 100, members: 1000, value_bytes: 8 };

    fn filled(template: &Template, numbers: &[u32]) -> String {
        let numbers: Vec<_> = numbers.iter().copied().map(digits).collect();
        let mut bytes = template.bytes().to_vec();
        template.fill(&mut bytes, &numbers, numbers.len());
        String::from_utf8(bytes).unwrap().replace("\r\n", " ")
    }

    #[test]
    fn digits_match_the_standard_formatter() {
        for number in (0..NUMBERS).step_by(9973).chain(0..10_001).chain([NUMBERS - 1]) {
            assert_eq!(digits(number), format!("{number:08}").as_bytes());
        }
    }

    #[test]
    fn each_repeat_has_its_own_key_in_request_and_reply() {
        let exchange = Exchange("MGET 2x( {key} )", Reply::Exactly("*2 2x( ${value} )"));
        let script = Script::new(exchange, "key:", SIZE);
        assert_eq!(
            filled(&script.request, &[7, 42]),
            "*3 $4 MGET $16 key:000000000007 $16 key:000000000042 "
        );
        assert_eq!(filled(&script.reply, &[7, 42]), "*2 $8 00000007 $8 00000042 ");
    }

    #[test]
    fn an_index_has_no_leading_zero() {
        let script = Script::new(Exchange("A {i} ; B {m}", Reply::Like(":1 :1")), "", SIZE);
        assert_eq!((script.commands, script.first_member), (2, 100));
        assert_eq!(filled(&script.request, &[123]), "*2 $1 A $3 123 *2 $1 B $8 00000123 ");
    }
}

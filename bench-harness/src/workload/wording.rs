//! Splits an exchange into commands and words.
//!
//! A request is words separated by spaces, and `;` starts another command. A reply is RESP frames
//! separated by spaces, with `$text` standing for a whole bulk string. In both, `10x( ... )`
//! repeats its words, each time for another item. The rest of a command after a backquote is one
//! word. [`super::template`] fills the placeholders.

use super::{Exchange, Reply, Size};

/// With the number of the item that it belongs to.
pub type Word = (&'static str, u32);

pub struct Wording {
    pub commands: Vec<Vec<Word>>,
    pub reply: Vec<(String, u32)>,
    pub declared: Reply,
    /// Whether all keys have the same hash tag.
    pub is_tagged: bool,
}

impl Wording {
    pub fn new(Exchange(request, declared): Exchange, size: Size) -> Self {
        let (Reply::Exactly(reply) | Reply::Like(reply) | Reply::OfKind(reply)) = declared;
        let commands = request.split(';').map(|command| expand_repeats(command, size)).collect();
        let mut wording = Self { commands, reply: Vec::new(), declared, is_tagged: false };
        let items = wording.items();
        let reply = expand_repeats(reply, size).into_iter();
        wording.reply = reply.map(|(word, item)| (word.to_owned(), item % items)).collect();
        wording
    }

    /// How many items the request names.
    pub fn items(&self) -> u32 {
        self.commands.iter().flatten().map(|(_, item)| item + 1).max().unwrap_or(1)
    }
}

/// The different keys that a command names.
pub fn keys_of(command: &[Word]) -> Vec<Word> {
    let is_key =
        |word: &str| ["{key}", "{twin}", "{tmp}", "{dest}"].iter().any(|it| word.starts_with(it));
    let mut keys: Vec<_> = command.iter().copied().filter(|(word, _)| is_key(word)).collect();
    keys.dedup();
    keys
}

pub fn with_counts(word: &str, Size { members, .. }: Size) -> String {
    word.replace("{size}", &members.to_string())
        .replace("{size*2}", &(2 * members).to_string())
        .replace("{size*3}", &(3 * members).to_string())
        .replace("{last}", &(members - 1).to_string())
}

fn expand_repeats(text: &'static str, size: Size) -> Vec<Word> {
    let mut expanded = Vec::new();
    let (text, quoted) =
        text.split_once('`').map_or((text, None), |(text, rest)| (text, Some(rest)));
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        let Some(count) = word.strip_suffix("x(") else {
            expanded.push((word, 0));
            continue;
        };
        let group: Vec<_> = words.by_ref().take_while(|&word| word != ")").collect();
        for item in 0..with_counts(count, size).parse().expect("a repeat starts with its count") {
            expanded.extend(group.iter().map(|&word| (word, item)));
        }
    }
    expanded.extend(quoted.map(|word| (word, 0)));
    expanded
}

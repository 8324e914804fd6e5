//! The notation in which commands declare their arguments, and its reading for COMMAND DOCS.
//!
//! | Notation | Meaning |
//! |---|---|
//! | `value`, `count:integer` | an argument, a string unless typed; `key` alone is a key |
//! | `NX`, `*` | a word without lower-case letters is a token |
//! | `COUNT count:integer` | a token introduces the argument or `(...)` or `<...>` after it |
//! | `[a]`, `(a b)`, `<a\|b>` | optional; together; one of |
//! | `a...`, `GET a...*` | repeated; repeated with its token |

#[derive(Debug, Default)]
pub struct Argument {
    pub name: String,
    pub kind: &'static str,
    pub token: Option<&'static str>,
    pub optional: bool,
    pub multiple: bool,
    pub multiple_token: bool,
    pub children: Vec<Argument>,
}

const KINDS: [&str; 6] = ["string", "integer", "double", "key", "pattern", "unix-time"];

/// Panics on malformed notation, which a test of every declaration rules out.
pub fn parse(mut notation: &'static str) -> Vec<Argument> {
    let arguments = sequence(&mut notation);
    assert!(notation.is_empty(), "unexpected {notation:?}");
    arguments
}

pub fn without_types(notation: &str) -> String {
    let plain = notation.replace("...*", "...");
    KINDS.iter().fold(plain, |text, kind| text.replace(&format!(":{kind}"), ""))
}

fn sequence(rest: &mut &'static str) -> Vec<Argument> {
    let mut arguments = Vec::new();
    loop {
        *rest = rest.trim_start();
        if rest.is_empty() || rest.starts_with([']', ')', '>', '|']) {
            return arguments;
        }
        arguments.push(item(rest));
    }
}

fn item(rest: &mut &'static str) -> Argument {
    let mut argument = if take(rest, "[") {
        Argument { optional: true, ..closed(together(sequence(rest)), "]", rest) }
    } else if take(rest, "(") {
        closed(group("block", sequence(rest)), ")", rest)
    } else if take(rest, "<") {
        let mut choices = vec![together(sequence(rest))];
        while take(rest, "|") {
            choices.push(together(sequence(rest)));
        }
        closed(group("oneof", choices), ">", rest)
    } else {
        word(rest)
    };
    if take(rest, "...") {
        argument.multiple = true;
        argument.multiple_token = take(rest, "*");
    }
    argument
}

fn word(rest: &mut &'static str) -> Argument {
    let end = rest.find([' ', '[', ']', '(', ')', '<', '>', '|', '.']).unwrap_or(rest.len());
    assert!(end > 0, "unexpected {rest:?}");
    let word = &rest[..end];
    *rest = &rest[end..];
    if word.contains(char::is_lowercase) {
        let (name, kind) =
            word.rsplit_once(':').unwrap_or((word, if word == "key" { word } else { "string" }));
        assert!(KINDS.contains(&kind), "unknown type in {word:?}");
        return Argument { name: name.into(), kind, ..Argument::default() };
    }
    let introduces = |next: char| next.is_lowercase() || "(<".contains(next);
    if rest.strip_prefix(' ').is_some_and(|next| next.starts_with(introduces)) {
        take(rest, " ");
        return Argument { token: Some(word), ..item(rest) };
    }
    Argument {
        name: word.to_lowercase(),
        kind: "pure-token",
        token: Some(word),
        ..Argument::default()
    }
}

fn together(mut arguments: Vec<Argument>) -> Argument {
    if arguments.len() == 1 { arguments.remove(0) } else { group("block", arguments) }
}

fn group(kind: &'static str, children: Vec<Argument>) -> Argument {
    let names: Vec<_> = children.iter().map(|child| child.name.as_str()).collect();
    Argument { name: names.join("-"), kind, children, ..Argument::default() }
}

fn closed(argument: Argument, closer: &str, rest: &mut &'static str) -> Argument {
    assert!(take(rest, closer), "expected {closer} at {rest:?}");
    argument
}

fn take(rest: &mut &'static str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

//! Reads a transcript, keeping every line so that it can be written back.

use std::path::Path;
use std::time::Duration;

use crate::notation::parse_command;

pub struct Transcript {
    /// The comments before the first case.
    pub preamble: Vec<String>,
    pub cases: Vec<Case>,
}

pub struct Case {
    /// The name of the file, for messages.
    pub origin: String,
    pub title: String,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub number: usize,
    pub text: String,
    pub step: Step,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// A comment or a blank line.
    Remark,
    Start(Vec<String>),
    Send(char, Vec<Vec<u8>>),
    Expect(char, String),
    Close(char),
    Wait(Duration),
}

impl Transcript {
    pub fn load(path: &Path) -> Result<Self, String> {
        let origin = path.display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| format!("{origin}: {error}"))?;
        Self::parse(&origin, &text)
    }

    pub fn parse(origin: &str, text: &str) -> Result<Self, String> {
        let mut transcript = Self { preamble: Vec::new(), cases: Vec::new() };
        for (text, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let text = text.trim().to_owned();
            if let Some(title) = text.strip_prefix("==") {
                let (origin, title) = (origin.to_owned(), title.trim().to_owned());
                transcript.cases.push(Case { origin, title, lines: Vec::new() });
                continue;
            }
            let step = parse_step(&text).map_err(|error| format!("{origin}:{number}: {error}"))?;
            match (transcript.cases.last_mut(), step) {
                (Some(case), step) => case.lines.push(Line { number, text, step }),
                (None, Step::Remark) => transcript.preamble.push(text),
                (None, _) => return Err(format!("{origin}:{number}: expected \"== title\" first")),
            }
        }
        if transcript.cases.is_empty() {
            return Err(format!("{origin}: no cases"));
        }
        Ok(transcript)
    }
}

impl Case {
    pub fn is_ringkv_only(&self) -> bool {
        self.title.starts_with("ringkv only:")
    }

    pub fn commands(&self) -> impl Iterator<Item = &[Vec<u8>]> {
        self.lines.iter().filter_map(|line| match &line.step {
            Step::Send(_, command) => Some(command.as_slice()),
            _ => None,
        })
    }
}

fn parse_step(text: &str) -> Result<Step, String> {
    if text.is_empty() || text.starts_with('#') {
        return Ok(Step::Remark);
    }
    let unknown = || format!("cannot understand \"{text}\"");
    let (head, rest) = text.split_once(' ').ok_or_else(unknown)?;
    let rest = rest.trim_start();
    match (head.as_bytes(), rest.as_bytes()) {
        (&[name @ b'A'..=b'Z', b'>'], _) => Ok(Step::Send(name.into(), parse_command(rest)?)),
        (&[name @ b'A'..=b'Z', b'<'], _) => Ok(Step::Expect(name.into(), rest.to_owned())),
        (b"close", &[name @ b'A'..=b'Z']) => Ok(Step::Close(name.into())),
        (b"start", _) => {
            let words = parse_command(rest)?;
            Ok(Step::Start(words.iter().map(|word| String::from_utf8_lossy(word).into()).collect()))
        }
        (b"wait", _) => {
            let millis = rest.strip_suffix(" ms").and_then(|number| number.parse().ok());
            Ok(Step::Wait(Duration::from_millis(millis.ok_or_else(unknown)?)))
        }
        _ => Err(unknown()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_is_read() {
        let text =
            "\u{feff}# top\r\n== t\r\nstart --a \"\"\r\nA> GET k\r\nB< $-1\r\nclose A\r\nwait 5 ms";
        let transcript = Transcript::parse("f", text).unwrap();
        let steps: Vec<_> = transcript.cases[0].lines.iter().map(|line| &line.step).collect();
        let expected = [
            &Step::Start(vec!["--a".into(), String::new()]),
            &Step::Send('A', vec![b"GET".to_vec(), b"k".to_vec()]),
            &Step::Expect('B', "$-1".into()),
            &Step::Close('A'),
            &Step::Wait(Duration::from_millis(5)),
        ];
        assert_eq!(steps, expected);
    }

    #[test]
    fn mistakes_name_their_line() {
        let error = |text| Transcript::parse("f", text).err().unwrap();
        assert_eq!(error("== t\n\nGET k"), "f:3: cannot understand \"GET k\"");
        assert_eq!(error("A> GET k"), "f:1: expected \"== title\" first");
        assert_eq!(error("# nothing"), "f: no cases");
    }
}

//! Writes the real Redis' replies into a transcript.
//!
//! A reply line that still matches is kept as it is, so patterns survive. Consecutive commands stay
//! a pipeline only if two or more reply lines follow them; otherwise each gets its reply under it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use testkit::transcript::{Case, Line, QUIET, Session, Step, Transcript};
use testkit::{Launch, Received, Reply};

use crate::catalog::Catalog;

/// How long to wait for a reply that the transcript already has.
const PROMISED: Duration = Duration::from_secs(3);
/// How long to wait for a message that nothing has announced.
const UNANNOUNCED: Duration = Duration::from_millis(2);

pub fn record(file: &Path, redis: &Launch) -> Result<()> {
    let transcript = Transcript::load(file).map_err(Error::msg)?;
    let catalog = Catalog::of(redis)?;
    let mut output = transcript.preamble;
    for case in &transcript.cases {
        output.push(format!("== {}", case.title));
        if case.is_ringkv_only() {
            output.extend(case.lines.iter().map(|line| line.text.clone()));
            continue;
        }
        let session = Session::start(case, redis)?;
        let mut recorder = Recorder { case, catalog: &catalog, session, output: &mut output };
        recorder.record().with_context(|| case.title.clone())?;
    }
    output.push(String::new());
    Ok(std::fs::write(file, output.join("\n"))?)
}

struct Recorder<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    session: Session,
    output: &'a mut Vec<String>,
}

impl Recorder<'_> {
    fn record(&mut self) -> Result<()> {
        let mut lines = self.case.lines.as_slice();
        while !lines.is_empty() {
            let (actions, rest) = lines.split_at(actions_in_turn(lines));
            let (replies, rest) = rest.split_at(leading_replies(rest));
            self.record_turn(actions, replies)?;
            lines = rest;
        }
        Ok(())
    }

    fn record_turn(&mut self, actions: &[Line], replies: &[Line]) -> Result<()> {
        for line in actions {
            self.session.act(&line.step)?;
            self.output.push(line.text.clone());
        }
        let (sender, command) = match actions {
            [Line { step: Step::Send(name, command), .. }] => (Some(*name), command.as_slice()),
            [.., Line { step: Step::Send(name, _), .. }] => (Some(*name), &[][..]),
            _ => (None, &[][..]),
        };
        let command_of = |name| if sender == Some(name) { command } else { &[] };
        let mut is_blocked = false;
        for line in replies {
            let Step::Expect(name, pattern) = &line.step else {
                self.output.push(line.text.clone());
                continue;
            };
            let limit = if pattern == Received::NOTHING { QUIET } else { PROMISED };
            let received = self.session.receive(*name, limit)?;
            is_blocked |= sender == Some(*name) && received == Received::Nothing;
            if received.matches(pattern) {
                self.output.push(line.text.clone());
            } else {
                println!("{}:{}: {pattern} is now {received}", self.case.origin, line.number);
                self.write(*name, &received, command_of(*name));
            }
        }
        if let Some(name) = sender {
            while !is_blocked && self.session.is_waiting(name) {
                let received = self.session.receive(name, QUIET)?;
                is_blocked = received == Received::Nothing;
                self.write(name, &received, command);
            }
        }
        if actions.iter().any(|line| line.step != Step::Remark) {
            self.record_unannounced()?;
        }
        Ok(())
    }

    fn record_unannounced(&mut self) -> Result<()> {
        for name in self.session.names() {
            while self.session.names().contains(&name) {
                match self.session.receive(name, UNANNOUNCED)? {
                    Received::Nothing => break,
                    received => self.write(name, &received, &[]),
                }
            }
        }
        Ok(())
    }

    /// Writes a reply line, as a pattern where the reply to `command` is known to vary.
    fn write(&mut self, name: char, received: &Received, command: &[Vec<u8>]) {
        let command = self.catalog.name_of(command).unwrap_or_default();
        let is_unordered = self.catalog.has_tip(&command, "nondeterministic_output_order");
        let text = match (command.as_str(), received) {
            ("hello", Received::Reply(reply)) if !reply.items().is_empty() => {
                format!("(any {})", reply.kind())
            }
            ("hgetall" | "config|get", Received::Reply(Reply::Array(items))) if items.len() > 2 => {
                format!("(unordered pairs) {received}")
            }
            ("hgetall", _) => received.to_string(),
            (_, Received::Reply(Reply::Array(items))) if is_unordered && items.len() > 1 => {
                format!("(unordered) {received}")
            }
            _ => received.to_string(),
        };
        self.output.push(format!("{name}< {}", text.trim_end()));
    }
}

/// How many of the first lines are carried out before replies are read.
fn actions_in_turn(lines: &[Line]) -> usize {
    match lines[0].step {
        Step::Expect(..) => 0,
        Step::Send(name, _) => {
            let is_own = |line: &&Line| matches!(line.step, Step::Send(other, _) if other == name);
            let commands = lines.iter().take_while(is_own).count();
            if leading_replies(&lines[commands..]) >= 2 { commands } else { 1 }
        }
        _ => 1,
    }
}

/// How many of the first lines are replies, with any remarks between them.
fn leading_replies(lines: &[Line]) -> usize {
    let passive = |line: &&Line| matches!(line.step, Step::Expect(..) | Step::Remark);
    let lines = &lines[..lines.iter().take_while(passive).count()];
    lines.iter().rposition(|line| line.step != Step::Remark).map_or(0, |last| last + 1)
}

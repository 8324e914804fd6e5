//! Plays the cases of a transcript against a server.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::time::Duration;

use super::{Case, Step};
use crate::notation::abridge;
use crate::{Client, Launch, PATIENCE, Received, Server, encode, holds_within};

/// The silence that counts as `(nothing yet)` when the server cannot confirm a blocked client.
pub const QUIET: Duration = Duration::from_millis(150);
/// How long the server gets to confirm a block or a disconnection.
const CONFIRMATION: Duration = Duration::from_secs(3);
/// Enough to see a reply that has already been sent.
const GLANCE: Duration = Duration::from_millis(1);

pub(crate) fn time_allowed(pattern: &str) -> Duration {
    if pattern == Received::NOTHING { QUIET } else { PATIENCE }
}

impl Case {
    /// Runs the case on a new server. The error describes the first step that went wrong.
    pub fn run(&self, launch: &Launch) -> Result<(), String> {
        let mut session = Session::start(self, launch)
            .map_err(|error| format!("{}: {}: {error}", self.origin, self.title))?;
        let mut last_commands = BTreeMap::new();
        for line in &self.lines {
            let outcome = match &line.step {
                Step::Expect(name, pattern) => session.expect(*name, pattern).map_err(|got| {
                    let command = last_commands.get(name).copied().unwrap_or("connecting");
                    let (command, pattern) = (abridge(command), abridge(pattern));
                    format!("     after {command}\n  expected {pattern}\n       got {got}")
                }),
                step => session.act(step).map_err(|error| format!("  {}: {error}", line.text)),
            };
            if let Step::Send(name, _) = line.step {
                last_commands.insert(name, line.text.as_str());
            }
            outcome.map_err(|problem| {
                let (origin, title, crash) = (&self.origin, &self.title, session.crash_report());
                format!("{origin}:{}: {title}\n{problem}{crash}", line.number)
            })?;
        }
        session.finish().map_err(|problem| format!("{}: {}\n  {problem}", self.origin, self.title))
    }
}

struct Connection {
    client: Client,
    unanswered: usize,
}

/// The server of one case, and its named connections.
pub struct Session {
    server: Server,
    connections: BTreeMap<char, Connection>,
    /// Consecutive commands of one connection, gathered into one write.
    pipeline: Option<(char, Vec<u8>)>,
}

impl Session {
    pub fn start(case: &Case, launch: &Launch) -> io::Result<Self> {
        let launch = case.lines.iter().fold(launch.clone(), |launch, line| match &line.step {
            Step::Start(arguments) => launch.args(arguments),
            _ => launch,
        });
        Ok(Self { server: launch.try_start()?, connections: BTreeMap::new(), pipeline: None })
    }

    /// Carries out a step that expects nothing.
    pub fn act(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::Send(name, command) => {
                if self.pipeline.as_ref().is_some_and(|(sender, _)| sender != name) {
                    self.flush()?;
                }
                self.connection(*name)?.unanswered += 1;
                self.pipeline.get_or_insert((*name, Vec::new())).1.extend(encode(command));
            }
            Step::Close(name) => {
                self.flush()?;
                self.connections.remove(name);
                let open_with_probe = self.connections.len() + 1;
                self.confirm("connected_clients", |count| count <= open_with_probe);
            }
            Step::Wait(pause) => {
                self.flush()?;
                std::thread::sleep(*pause);
            }
            Step::Remark | Step::Start(_) | Step::Expect(..) => {}
        }
        Ok(())
    }

    pub fn receive(&mut self, name: char, limit: Duration) -> io::Result<Received> {
        self.flush()?;
        let connection = self.connection(name)?;
        let received = connection.client.try_receive(limit)?;
        match received {
            Received::Reply(_) => connection.unanswered = connection.unanswered.saturating_sub(1),
            Received::Closed => drop(self.connections.remove(&name)),
            Received::Nothing => {}
        }
        Ok(received)
    }

    /// The names of the open connections.
    pub fn names(&self) -> Vec<char> {
        self.connections.keys().copied().collect()
    }

    /// Whether `name` has sent more commands than it has had replies.
    pub fn is_waiting(&self, name: char) -> bool {
        self.connections.get(&name).is_some_and(|connection| connection.unanswered > 0)
    }

    fn expect(&mut self, name: char, pattern: &str) -> Result<(), String> {
        self.flush().map_err(|error| error.to_string())?;
        let mut limit = time_allowed(pattern);
        // Asking is quicker than waiting, and the next step cannot overtake a slow server.
        if pattern == Received::NOTHING && self.is_waiting(name) {
            let waiting = self.connections.values().filter(|each| each.unanswered > 0).count();
            if self.confirm("blocked_clients", |count| count >= waiting) {
                limit = GLANCE;
            }
        }
        match self.receive(name, limit) {
            Ok(received) if received.matches(pattern) => Ok(()),
            Ok(received) => Err(abridge(received)),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Waits for an INFO field to meet `condition`. False if it does not, or INFO is refused.
    fn confirm(&self, field: &str, condition: impl Fn(usize) -> bool) -> bool {
        let Ok(mut probe) = self.server.try_connect() else {
            return false;
        };
        let mut confirmed = false;
        holds_within(CONFIRMATION, || {
            let value = probe.try_info(field);
            confirmed = value.is_some_and(&condition);
            confirmed || value.is_none()
        });
        confirmed
    }

    /// Fails if a reply was left unread, so that a case cannot pass by leaving out its replies.
    fn finish(&mut self) -> Result<(), String> {
        for name in self.names() {
            let limit = if self.is_waiting(name) { QUIET } else { GLANCE };
            match self.receive(name, limit).map_err(|error| error.to_string())? {
                Received::Nothing => {}
                extra => {
                    let (extra, crash) = (abridge(extra), self.crash_report());
                    return Err(format!("the case ends before {name}< {extra}{crash}"));
                }
            }
        }
        Ok(())
    }

    fn crash_report(&mut self) -> String {
        if holds_within(QUIET, || self.server.exit_status().is_some()) {
            format!("\nthe server has ended:\n{}", self.server.log())
        } else {
            String::new()
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.pipeline.take() {
            Some((name, bytes)) => self.connection(name)?.client.try_send_raw(bytes),
            None => Ok(()),
        }
    }

    fn connection(&mut self, name: char) -> io::Result<&mut Connection> {
        Ok(match self.connections.entry(name) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Connection { client: self.server.try_connect()?, unanswered: 0 })
            }
        })
    }
}

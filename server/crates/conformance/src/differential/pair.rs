//! Plays one script on both servers and finds the first reply that differs.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use testkit::notation::{abridge, format_command};
use testkit::{Client, Launch, Reply, Server, encode};

use super::family::Step;

/// A server that is silent for this long has hung.
const HANG: Duration = Duration::from_secs(20);

/// The first reply that differs, and what led to it.
pub struct Difference {
    /// The script, cut after the command that differs.
    pub steps: Vec<Step>,
    /// Redis' replies to `steps`.
    pub expected: Vec<Reply>,
    /// The server's last reply, or why there was none.
    pub got: Result<Reply, String>,
}

impl Difference {
    /// The same for two differences that probably have one cause.
    pub fn signature(&self) -> String {
        let outline = |reply: &Reply| match reply {
            Reply::Error(text) => String::from_utf8_lossy(&text[..text.len().min(24)]).into_owned(),
            _ => reply.kind().to_owned(),
        };
        let name = self.steps.iter().flatten().last().map(|request| &request.command[0]);
        let name = name.map(|name| String::from_utf8_lossy(name).to_uppercase());
        format!(
            "{name:?} {:?} {:?}",
            self.expected.last().map(outline),
            self.got.as_ref().ok().map(outline)
        )
    }
}

/// Redis, and the server under test.
pub struct Pair {
    redis: Peer,
    server: Peer,
    /// Redis' default configuration.
    defaults: Reply,
    /// The directives that scripts have set since the last reset.
    changed: BTreeSet<String>,
}

impl Pair {
    pub fn start(server: &Launch, redis: &Launch) -> Result<Self> {
        // Redis ends a blocked command only on a tick of its timer.
        let mut redis = Peer::start(redis.clone().args(["--hz", "500"]))?;
        let defaults = redis.client.try_call(&["CONFIG", "GET", "*"])?;
        Ok(Self { redis, server: Peer::start(server.clone())?, defaults, changed: BTreeSet::new() })
    }

    pub fn server(&mut self) -> &mut Server {
        &mut self.server.process
    }

    pub fn redis(&self) -> &Server {
        &self.redis.process
    }

    /// Plays `steps` from the state of a new server.
    pub fn play_afresh(&mut self, steps: &[Step]) -> Result<Option<Difference>> {
        let mut reset = vec![vec!["RESET".to_owned()], vec!["FLUSHALL".to_owned()]];
        for name in std::mem::take(&mut self.changed) {
            let default = self.defaults.field(&name).map(Reply::text);
            reset.extend(default.map(|value| vec!["CONFIG".into(), "SET".into(), name, value]));
        }
        self.redis.reset(&reset)?;
        self.server.reset(&reset)?;
        self.play(steps)
    }

    pub fn play(&mut self, steps: &[Step]) -> Result<Option<Difference>> {
        let mut pipeline = Vec::new();
        for request in steps.iter().flatten() {
            pipeline.extend(encode(&request.command));
            if let [name, _, directive, ..] = request.command.as_slice()
                && name.eq_ignore_ascii_case(b"CONFIG")
            {
                self.changed.insert(String::from_utf8_lossy(directive).into_owned());
            }
        }
        // A failed write shows as a missing reply, which names the command.
        let _ = self.redis.client.try_send_raw(&pipeline);
        let _ = self.server.client.try_send_raw(&pipeline);
        let mut expected = Vec::new();
        for (step_index, step) in steps.iter().enumerate() {
            for (index, request) in step.iter().enumerate() {
                let reply = self.redis.read().map_err(|problem| {
                    anyhow!(
                        "Redis failed on {}: {problem}",
                        abridge(format_command(&request.command))
                    )
                })?;
                let got = self.server.read();
                let [heard, told] = [&mut self.redis, &mut self.server].map(Peer::take_messages);
                let (reply, got) = if heard == told { (reply, got) } else { (heard, Ok(told)) };
                let previous = expected.last().unwrap_or(&Reply::Null);
                let agrees = got.as_ref().is_ok_and(|got| match reply {
                    Reply::Push(_) => reply == *got,
                    _ => request.rule.accepts(&reply, got, previous),
                });
                expected.push(reply);
                if !agrees {
                    let mut steps = steps[..=step_index].to_vec();
                    steps[step_index].truncate(index + 1);
                    return Ok(Some(Difference { steps, expected, got }));
                }
            }
        }
        Ok(None)
    }

    /// The keys that Redis holds in a database, with their types. Redis stays in that database.
    pub fn keys_in_redis(&mut self, database: &str) -> Result<Vec<(Vec<u8>, String)>> {
        let client = &mut self.redis.client;
        let selected = client.try_call(&["SELECT", database])?;
        ensure!(selected.bytes() == b"OK", "Redis has answered one command twice");
        let mut keys = client.try_call(&["KEYS", "*"])?.items().to_vec();
        keys.sort();
        let questions = keys.iter().flat_map(|key| encode(&[b"TYPE", key.bytes()]));
        client.try_send_raw(questions.collect::<Vec<_>>())?;
        keys.iter().map(|key| Ok((key.bytes().to_vec(), client.try_read()?.text()))).collect()
    }
}

struct Peer {
    launch: Launch,
    process: Server,
    client: Client,
    messages: Vec<Reply>,
    is_broken: bool,
}

impl Peer {
    fn start(launch: Launch) -> io::Result<Self> {
        let process = launch.try_start()?;
        let client = process.try_connect()?;
        client.socket().set_read_timeout(Some(HANG))?;
        Ok(Self { launch, process, client, messages: Vec::new(), is_broken: false })
    }

    fn read(&mut self) -> Result<Reply, String> {
        loop {
            let reply = self.client.try_read().map_err(|error| {
                self.is_broken = true;
                format!("no reply ({error}); the log:\n{}", self.process.log())
            })?;
            match &reply {
                Reply::Push(items) if matches!(items[0].bytes(), b"pmessage" | b"invalidate") => {
                    self.messages.push(reply);
                }
                _ => return Ok(reply),
            }
        }
    }

    /// What came before the last reply: the events in their order, then the invalidations.
    fn take_messages(&mut self) -> Reply {
        let mut messages = std::mem::take(&mut self.messages);
        // Redis tells of a flush before its reply, and of any other change after it.
        messages.retain(|message| message.items()[1] != Reply::Null);
        messages
            .sort_by_key(|each| (each.items()[0].bytes() == b"invalidate").then(|| each.clone()));
        Reply::Push(messages)
    }

    /// Sends `commands`, and drops their replies along with any that are still unread.
    fn catch_up(&mut self, commands: &[Vec<String>]) -> io::Result<()> {
        const MARK: &str = "caught up";
        let mut pipeline: Vec<_> = commands.iter().flat_map(|command| encode(command)).collect();
        pipeline.extend(encode(&["ECHO", MARK]));
        self.client.try_send_raw(pipeline)?;
        while self.client.try_read()?.bytes() != MARK.as_bytes() {}
        Ok(())
    }

    fn reset(&mut self, commands: &[Vec<String>]) -> Result<()> {
        if self.is_broken || self.catch_up(commands).is_err() {
            *self = Self::start(self.launch.clone()).context("restarting a server")?;
        }
        Ok(())
    }
}

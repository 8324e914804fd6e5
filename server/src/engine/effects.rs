//! Writes, as commands that replay to the same result. Each is encoded once, and only if wanted.

use bitflags::bitflags;
use resp::{Mark, Reply};

use crate::command::Args;

/// A handler's replacement for its own request.
#[derive(Default)]
pub struct Rewrite {
    pub(super) enabled: bool,
    replaces_request: bool,
    commands: usize,
    encoded: Reply,
}

impl Rewrite {
    pub(super) fn wanted() -> Self {
        Self { enabled: true, ..Self::default() }
    }

    /// Has long effects pass to the streams by reference.
    pub(super) fn share(&mut self) {
        std::mem::take(&mut self.encoded).hand_over(&mut self.encoded);
    }

    /// Whether anything consumes effects. Check it before collecting data only for them.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.enabled
    }

    /// Records the one command that `encode` writes, as an array of bulk strings, in place of the
    /// request. Call it once for each command.
    #[inline]
    pub fn instead(&mut self, encode: impl FnOnce(&mut Reply)) {
        if self.enabled {
            encode(&mut self.encoded);
            self.commands += 1;
            self.replaces_request = true;
        }
    }

    /// Records a key's removal. `lazily` asks a Redis that replays it to free it in the background.
    pub fn removal(&mut self, key: &[u8], lazily: bool) {
        self.instead(|effect| effect.bulks([if lazily { &b"UNLINK"[..] } else { b"DEL" }, key]));
    }

    /// Leaves the request out even if nothing is recorded in its place.
    pub fn omit_request(&mut self) {
        self.replaces_request = self.enabled;
    }
}

bitflags! {
    /// Who gets an effect.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Targets: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}

/// One target's effects since it last took them.
#[derive(Default)]
struct Feed {
    stream: Reply,
    selected: Option<usize>,
    /// Where the current step's commands start, and how many there are.
    step_start: Mark,
    step_commands: usize,
}

impl Feed {
    #[inline]
    fn open(&mut self, database: usize, commands: usize) -> &mut Reply {
        if self.step_commands == 0 {
            self.step_start = self.stream.mark();
        }
        if self.selected.replace(database) != Some(database) {
            self.stream.bulks(["SELECT", itoa::Buffer::new().format(database)]);
        }
        self.step_commands += commands;
        &mut self.stream
    }

    /// Several commands from one step must replay together or not at all.
    #[inline]
    fn end_step(&mut self) {
        if std::mem::take(&mut self.step_commands) > 1 {
            self.stream.insert(self.step_start, |stream| stream.bulks(["MULTI"]));
            self.stream.bulks(["EXEC"]);
        }
    }
}

#[derive(Default)]
pub struct Effects {
    /// The targets that are there, and those that the current step keeps its effects from.
    consumers: Targets,
    left_out: Targets,
    pub(super) has_renames: bool,
    aof: Feed,
    replicas: Feed,
}

impl Effects {
    #[inline]
    pub fn is_enabled(&self) -> bool {
        !self.consumers.is_empty()
    }

    /// Starts or stops encoding for one target, which has taken its stream.
    pub fn set_consumer(&mut self, target: Targets, consumes: bool) {
        if self.consumers.contains(target) != consumes {
            self.consumers.toggle(target);
            *self.feed(target) = Feed::default();
        }
    }

    /// Has a target's next effect name its database, for a reader that starts there.
    pub fn restart(&mut self, target: Targets) {
        self.feed(target).selected = None;
    }

    /// Limits who gets the effects of the commands that follow, until it is called again.
    pub fn set_targets(&mut self, targets: Targets) {
        self.left_out = targets.complement();
    }

    /// For a server that stops in the middle of a step: takes that back, and records no more.
    pub fn abandon_step(&mut self) {
        self.consumers = Targets::empty();
        for feed in [&mut self.aof, &mut self.replicas] {
            if std::mem::take(&mut feed.step_commands) > 0 {
                feed.stream.rewind(feed.step_start);
            }
        }
    }

    /// Whether a target has effects to take.
    #[inline]
    pub fn has_any(&mut self, target: Targets) -> bool {
        let Feed { stream, step_start, step_commands, .. } = self.feed(target);
        stream.weight() > 0 && (*step_commands == 0 || *step_start != Mark::default())
    }

    #[inline]
    pub fn bytes(&self, target: Targets) -> usize {
        if target == Targets::AOF { &self.aof } else { &self.replicas }.stream.weight()
    }

    /// Whether the current step has effects for a target. They cannot be taken until it ends.
    pub fn is_in_step(&mut self, target: Targets) -> bool {
        self.feed(target).step_commands > 0
    }

    /// Swaps the effects of a target's finished steps with the empty `stream`.
    pub fn take(&mut self, target: Targets, stream: &mut Reply) {
        let feed = self.feed(target);
        std::mem::swap(&mut feed.stream, stream);
        if feed.step_commands > 0 {
            let start = std::mem::take(&mut feed.step_start);
            feed.stream.copy_from(stream, start);
            stream.rewind(start);
        }
    }

    /// Records one command that the server runs of its own accord, such as an expiry's DEL.
    #[inline]
    pub fn record(&mut self, database: usize, encode: impl FnOnce(&mut Reply)) {
        self.emit(self.consumers, database, 1, encode);
    }

    /// Adds a line that is no command to the AOF, between steps.
    pub(super) fn add_remark(&mut self, line: &str) {
        if self.consumers.contains(Targets::AOF) {
            self.aof.stream.raw(line.as_bytes());
        }
    }

    /// Records a request as it is, but under the name that its command has everywhere.
    #[inline]
    pub fn record_request(&mut self, targets: Targets, database: usize, request: Args<'_>) {
        let has_renames = self.has_renames;
        self.emit((targets & self.consumers) - self.left_out, database, 1, |stream| {
            stream.array(request.len());
            let name = request.command().name;
            stream.bulk(match has_renames {
                true => name.split('|').next().unwrap_or(name).as_bytes(),
                false => request.at(0),
            });
            (1..request.len()).for_each(|index| stream.argument(*request, index));
        });
    }

    pub(super) fn record_call(
        &mut self,
        database: usize,
        request: Args<'_>,
        changed: bool,
        rewrite: &mut Rewrite,
    ) {
        if std::mem::take(&mut rewrite.replaces_request) {
            if let commands @ 1.. = std::mem::take(&mut rewrite.commands) {
                let targets = self.consumers - self.left_out;
                self.emit(targets, database, commands, |out| out.append(&mut rewrite.encoded));
                rewrite.encoded.rewind(Mark::default());
            }
        } else if changed {
            self.record_request(Targets::all(), database, request);
        }
    }

    #[inline]
    pub fn end_step(&mut self) {
        if self.is_enabled() {
            self.aof.end_step();
            self.replicas.end_step();
        }
    }

    /// For a target whose stream ends in the middle of a step.
    pub(super) fn end_step_for(&mut self, target: Targets) {
        self.feed(target).end_step();
    }

    #[inline]
    fn emit(
        &mut self,
        targets: Targets,
        database: usize,
        commands: usize,
        encode: impl FnOnce(&mut Reply),
    ) {
        if targets.is_empty() {
            return;
        }
        let first = if targets.contains(Targets::AOF) { &mut self.aof } else { &mut self.replicas };
        let stream = first.open(database, commands);
        let start = stream.mark();
        encode(stream);
        if targets.is_all() {
            self.replicas.open(database, commands).copy_from(&self.aof.stream, start);
        }
    }

    #[inline]
    fn feed(&mut self, target: Targets) -> &mut Feed {
        if target == Targets::AOF { &mut self.aof } else { &mut self.replicas }
    }
}

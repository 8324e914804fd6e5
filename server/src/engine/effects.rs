//! Writes, as commands that replay to the same result. Each is encoded once, and only if wanted.

use resp::{Arguments, Mark, Reply};

/// A handler's replacement for its own request.
#[derive(Default)]
pub struct Rewrite {
    pub(super) enabled: bool,
    replaces_request: bool,
    commands: usize,
    encoded: Reply,
}

impl Rewrite {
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

    /// Leaves the request out even if nothing is recorded in its place.
    pub fn omit_request(&mut self) {
        self.replaces_request = self.enabled;
    }
}

/// The stream of effects since its consumer last took it.
#[derive(Default)]
pub struct Effects {
    enabled: bool,
    stream: Reply,
    selected: Option<usize>,
    /// Where the current step's commands start, and how many there are.
    step_start: Mark,
    step_commands: usize,
}

impl Effects {
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub fn enable(&mut self) {
        self.enabled = true;
    }

    /// Call this between steps.
    pub fn take(&mut self) -> Reply {
        std::mem::take(&mut self.stream)
    }

    /// Records one command that the server runs of its own accord, such as an expiry's DEL.
    #[inline]
    pub(super) fn record(&mut self, database: usize, encode: impl FnOnce(&mut Reply)) {
        if self.enabled {
            encode(self.open(database, 1));
        }
    }

    pub(super) fn record_call(
        &mut self,
        database: usize,
        request: Arguments<'_>,
        changed: bool,
        rewrite: &mut Rewrite,
    ) {
        if std::mem::take(&mut rewrite.replaces_request) {
            if let commands @ 1.. = std::mem::take(&mut rewrite.commands) {
                self.open(database, commands).append(&mut rewrite.encoded);
            }
        } else if changed {
            let stream = self.open(database, 1);
            stream.array(request.len());
            (0..request.len()).for_each(|index| stream.argument(request, index));
        }
    }

    /// Several commands from one step must replay together or not at all.
    #[inline]
    pub(super) fn end_step(&mut self) {
        if std::mem::take(&mut self.step_commands) > 1 {
            self.stream.insert(self.step_start, |stream| stream.bulks(["MULTI"]));
            self.stream.bulks(["EXEC"]);
        }
    }

    fn open(&mut self, database: usize, commands: usize) -> &mut Reply {
        if self.selected.replace(database) != Some(database) {
            self.stream.bulks(["SELECT", itoa::Buffer::new().format(database)]);
        }
        if self.step_commands == 0 {
            self.step_start = self.stream.mark();
        }
        self.step_commands += commands;
        &mut self.stream
    }
}

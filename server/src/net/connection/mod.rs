//! One client as its I/O loop sees it: when to parse, when to read, and when to close.

mod records;

use std::ops::Range;

use resp::{Limits, Mark, Parser, ProtocolError, Reply};
use tracing::{debug, warn};

use super::Traffic;
use super::input::HeldInput;
use super::output::{Output, Wire};
use super::shared::Settings;
use crate::command::Registry;
use crate::mail::{Action, Batch, Class, ClientKey, Notice, Profile, Run};

/// The most requests of one connection in a batch, so that a greedy one delays others little.
const RUN_LIMIT: usize = 512;
/// Reading pauses at this much held input, as long as the engine is working through it.
const PAUSE_ABOVE: usize = 512 * 1024;
const RESUME_BELOW: usize = 128 * 1024;
const UNAUTHENTICATED_INPUT_LIMIT: usize = 1024 * 1024;
/// Small arguments are addressed in 32 bits: one request, and a batch before it, get a share each.
const PACKED_LIMIT: usize = 2 << 30;
const FULL_BATCH: usize = 64 << 20;

/// What a connection needs in order to turn input into a run.
pub struct Intake<'a> {
    pub batch: &'a mut Batch,
    pub registry: &'static Registry,
    pub settings: &'a Settings,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Phase {
    /// No run is with the engine.
    Free,
    Executing,
    Waiting,
    Yielded,
    /// No more requests are taken; the socket closes when its output is sent.
    Finishing,
    /// The ring has been asked to close it.
    Closed,
}

pub struct Connection {
    pub client: ClientKey,
    pub output: Output,
    /// Whether it is in its loop's list of connections to advance.
    pub listed: bool,
    pub idle_seconds: u32,
    profile: Profile,
    phase: Phase,
    parser: Parser,
    held: HeldInput,
    /// Reported once the requests before it are answered.
    error: Option<ProtocolError>,
    backed_up: bool,
    receiving: bool,
    input_ended: bool,
}

impl Connection {
    pub fn new(client: ClientKey, profile: Profile, output: Output) -> Self {
        Self {
            client,
            output,
            listed: false,
            idle_seconds: 0,
            profile,
            phase: Phase::Free,
            parser: Parser::default(),
            held: HeldInput::default(),
            error: None,
            backed_up: false,
            receiving: true,
            input_ended: false,
        }
    }

    /// Returns whether the connection now needs [`Connection::advance`].
    #[inline]
    pub fn receive(
        &mut self,
        bytes: &mut [u8],
        intake: &mut Intake<'_>,
        traffic: &Traffic,
    ) -> bool {
        match self.output.tls {
            None => self.receive_plain(bytes, intake, traffic),
            Some(_) => self.receive_records(bytes, intake, traffic),
        }
    }

    #[inline]
    fn receive_plain(
        &mut self,
        mut bytes: &[u8],
        intake: &mut Intake<'_>,
        traffic: &Traffic,
    ) -> bool {
        self.count_input(bytes.len(), traffic);
        if self.held.is_empty() {
            self.parse(&mut bytes, intake);
        }
        if !bytes.is_empty() && self.phase < Phase::Finishing && self.error.is_none() {
            self.held.push(bytes);
        }
        !self.held.is_empty() || self.error.is_some() || self.parser.buffered() > 0
    }

    /// Takes back the buffer that a large argument was being received into.
    pub fn receive_lent(&mut self, buffer: Vec<u8>, traffic: &Traffic) {
        let before = self.parser.buffered();
        self.parser.take_back(buffer);
        self.count_input(self.parser.buffered().saturating_sub(before), traffic);
    }

    #[inline]
    fn count_input(&mut self, len: usize, traffic: &Traffic) {
        self.idle_seconds = 0;
        self.output.gauges.bytes_in.add(len);
        traffic.bytes_in.add(len);
    }

    pub fn end_input(&mut self, batch: &mut Batch) {
        if !std::mem::replace(&mut self.input_ended, true) {
            batch.notices.push(Notice::InputEnded(self.client));
        }
    }

    #[inline]
    pub fn write(&mut self, reply: &mut Reply, range: Range<Mark>, wire: &mut Wire<'_>) {
        self.output.write(reply, range, self.profile.class == Class::Replica, wire);
    }

    /// Whether progress in sending could change what the connection does.
    #[inline]
    pub fn waits_for_sending(&self) -> bool {
        self.backed_up || self.phase == Phase::Finishing || self.output.is_over_soft_limit()
    }

    pub fn can_time_out(&self) -> bool {
        self.profile.class == Class::Normal
            && !matches!(self.phase, Phase::Executing | Phase::Waiting)
    }

    #[inline]
    pub fn apply(&mut self, action: &Action, wire: &mut Wire<'_>) {
        self.phase = match *action {
            Action::Close => return self.close(wire),
            _ if self.phase >= Phase::Finishing => return,
            Action::Nothing | Action::Adopt { .. } => return,
            Action::Classify(class) => return self.profile.class = class,
            Action::Ready(profile) => {
                self.profile = profile;
                Phase::Free
            }
            Action::Wait => Phase::Waiting,
            Action::Yield => Phase::Yielded,
            Action::Finish => Phase::Finishing,
        };
    }

    /// Does whatever has become possible. Returns whether there is more to do without an event.
    #[inline]
    pub fn advance(&mut self, wire: &mut Wire<'_>, intake: &mut Intake<'_>) -> bool {
        // A replica's acknowledgements are read however much waits for it.
        self.backed_up = self.output.is_backed_up(wire) && self.profile.class != Class::Replica;
        let limit = self.profile.class.limit(&intake.settings.output_limits);
        if self.output.exceeds(limit, wire) && self.phase != Phase::Closed {
            warn!("Closing a client that reached its output buffer limit");
            wire.traffic.output_limit_closes.add(1);
            self.close(wire);
        }
        let is_quiet = self.phase == Phase::Free
            && self.held.is_empty()
            && self.error.is_none()
            && self.parser.buffered() == 0
            && (self.receiving && !self.input_ended && !self.backed_up);
        let has_more = !is_quiet && self.advance_fully(wire, intake);
        self.output.gauges.input.set(self.held.len() + self.parser.buffered());
        has_more
    }

    pub fn close(&mut self, wire: &mut Wire<'_>) {
        self.phase = Phase::Closed;
        self.output.tls.iter_mut().for_each(|tls| tls.end_at_once(wire));
        wire.ring.close(wire.socket);
    }

    fn advance_fully(&mut self, wire: &mut Wire<'_>, intake: &mut Intake<'_>) -> bool {
        if self.phase == Phase::Closed {
            return false;
        }
        if self.phase == Phase::Yielded && !self.backed_up {
            self.phase = Phase::Executing;
            intake.batch.notices.push(Notice::Resume(self.client));
        }
        self.parse_held(intake);
        let is_drained = self.input_ended && self.output.handshake_input() == 0;
        if self.phase == Phase::Free {
            if let Some(error) = self.error {
                debug!("Closing a client for a protocol error: {error}");
                let mut reply = Reply::default();
                reply.raw(&error.reply());
                let all = Mark::default()..reply.mark();
                self.write(&mut reply, all, wire);
                self.phase = Phase::Finishing;
            } else if is_drained && self.held.is_empty() {
                self.phase = Phase::Finishing;
            }
        }
        if self.phase == Phase::Finishing {
            (self.held, self.parser) = Default::default();
            if self.output.finish(is_drained, wire) {
                self.close(wire);
            }
        } else if self.exceeds_input_limit(intake.settings) {
            warn!("Closing a client that reached the query buffer limit");
            wire.traffic.input_limit_closes.add(1);
            self.close(wire);
        }
        if self.held.is_empty()
            && self.output.tls.is_none()
            && let Some((buffer, room)) = self.parser.lend()
        {
            wire.ring.receive_into(wire.socket, buffer, room);
        }
        self.pace_reading(wire);
        let waits_for_room = self.phase == Phase::Free && !self.backed_up && !self.held.is_empty();
        waits_for_room || self.output.can_stream(wire)
    }

    /// A client that is not being executed is still read: it may be writing a whole pipeline
    /// before it reads a reply, and its end of input must be seen.
    fn pace_reading(&mut self, wire: &mut Wire<'_>) {
        let threshold = if self.receiving { PAUSE_ABOVE } else { RESUME_BELOW };
        let waiting = self.held.len() + self.output.handshake_input();
        let receiving = waiting < threshold || self.backed_up || self.phase == Phase::Waiting;
        if std::mem::replace(&mut self.receiving, receiving) != receiving {
            wire.ring.set_receiving(wire.socket, receiving);
        }
    }

    fn is_authenticated(&self, settings: &Settings) -> bool {
        self.profile.authenticated || !settings.password_required
    }

    fn exceeds_input_limit(&self, settings: &Settings) -> bool {
        // A request that is executing may be the AUTH that lifts the small limit.
        let is_guest = !self.is_authenticated(settings) && self.phase != Phase::Executing;
        let limit = if is_guest { UNAUTHENTICATED_INPUT_LIMIT } else { settings.input_limit };
        // While the engine keeps up, held input is bounded by the pause in reading.
        let is_stuck = self.backed_up || self.phase == Phase::Waiting;
        let held = if is_stuck { self.held.len() } else { 0 };
        held + self.parser.buffered() > limit || self.parser.buffered_packed() > PACKED_LIMIT
    }

    fn parse_held(&mut self, intake: &mut Intake<'_>) {
        let mut held = std::mem::take(&mut self.held);
        while !held.is_empty() {
            let mut rest = held.front();
            self.parse(&mut rest, intake);
            let (parsed, stopped) = (held.front().len() - rest.len(), !rest.is_empty());
            held.consume(parsed);
            if stopped {
                break;
            }
        }
        if self.error.is_none() {
            self.held = held;
        }
    }

    /// Starts a run, or extends one that is still the last in the batch being built.
    #[inline]
    fn parse(&mut self, input: &mut &[u8], intake: &mut Intake<'_>) {
        let Batch { work, runs, .. } = &mut *intake.batch;
        let start = match runs.last() {
            _ if self.backed_up || self.error.is_some() => return,
            _ if work.requests.packed_size() > FULL_BATCH => return,
            _ if self.phase == Phase::Free => work.calls.len(),
            Some(run) if run.client == self.client && self.phase == Phase::Executing => {
                run.range.start
            }
            _ => return,
        };
        // A guest's requests go one at a time, so each is parsed knowing the result of any AUTH.
        let authenticated = self.is_authenticated(intake.settings);
        let up_to = start + if authenticated { RUN_LIMIT } else { 1 };
        let limits = Limits { argument_length: intake.settings.argument_length, authenticated };
        self.error = self.parser.parse(input, limits, &mut work.requests, up_to).err();
        work.prepare(intake.registry, self.profile.database);

        let range = start..work.calls.len();
        match runs.last_mut() {
            Some(run) if self.phase == Phase::Executing => run.range = range,
            _ if range.is_empty() => {}
            _ => {
                runs.push(Run { client: self.client, range });
                self.phase = Phase::Executing;
            }
        }
    }
}

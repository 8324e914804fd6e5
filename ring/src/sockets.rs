//! The sockets of one ring: what the caller wants of each, for a driver to bring about.

use std::io;
use std::time::{Duration, Instant};

use slab::Slab;
use socket2::Socket;

use crate::inlet::Inlet;
use crate::output::{Output, Spares};
use crate::{Event, SocketId};

/// How long a listener waits after a failed accept. Without it, running out of descriptors spins.
const ACCEPT_REST: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Listener,
    Stream,
}

pub struct State {
    pub socket: Socket,
    pub role: Role,
    pub output: Output,
    pub inlet: Option<Inlet>,
    pub paused: bool,
    pub input_ended: bool,
    pub closing: bool,
    changed: bool,
}

impl State {
    pub fn wants_input(&self) -> bool {
        !(self.paused || self.input_ended || self.closing)
    }
}

#[derive(Default)]
pub struct Sockets {
    states: Slab<State>,
    /// Sockets whose wishes the driver has not looked at yet.
    changed: Vec<SocketId>,
    spares: Spares,
    resting: Vec<SocketId>,
    rest_ends: Option<Instant>,
}

impl Sockets {
    pub fn insert(&mut self, socket: Socket, role: Role) -> SocketId {
        let id = SocketId(self.states.insert(State {
            socket,
            role,
            output: Output::default(),
            inlet: None,
            paused: false,
            input_ended: false,
            closing: false,
            changed: false,
        }) as u32);
        self.change(id);
        id
    }

    /// Closes the descriptor. Nothing may be in flight on it.
    pub fn remove(&mut self, id: SocketId, on_event: &mut impl FnMut(Event<'_>)) {
        self.states.remove(id.index());
        self.resting.retain(|&resting| resting != id);
        on_event(Event::Closed(id));
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    pub fn ids(&self) -> Vec<SocketId> {
        self.states.iter().map(|(index, _)| SocketId(index as u32)).collect()
    }

    #[inline]
    pub fn get(&self, id: SocketId) -> &State {
        &self.states[id.index()]
    }

    #[inline]
    pub fn get_mut(&mut self, id: SocketId) -> &mut State {
        &mut self.states[id.index()]
    }

    /// Like `get_mut`, and the driver looks at the socket again in its next turn.
    #[inline]
    pub fn change(&mut self, id: SocketId) -> &mut State {
        let state = &mut self.states[id.index()];
        if !std::mem::replace(&mut state.changed, true) {
            self.changed.push(id);
        }
        state
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Moves the changed sockets into `list`, oldest change first.
    pub fn take_changes(&mut self, list: &mut Vec<SocketId>) {
        list.clear();
        std::mem::swap(list, &mut self.changed);
        for id in list {
            self.states[id.index()].changed = false;
        }
    }

    #[inline]
    pub fn send(&mut self, id: SocketId, bytes: &[u8]) {
        self.change(id);
        self.states[id.index()].output.push(bytes, &mut self.spares);
    }

    #[inline]
    pub fn send_with<T>(
        &mut self,
        id: SocketId,
        size: usize,
        write: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        self.change(id);
        self.states[id.index()].output.push_with(size, &mut self.spares, write)
    }

    pub fn finish_send(
        &mut self,
        id: SocketId,
        result: io::Result<usize>,
        on_event: &mut impl FnMut(Event<'_>),
    ) {
        let state = &mut self.states[id.index()];
        state.output.settle(*result.as_ref().unwrap_or(&0), &mut self.spares);
        match result {
            Ok(_) if !state.closing => on_event(Event::Sent(id, state.output.len())),
            Err(error) if !is_transient(&error) => self.fail(id, on_event),
            _ => {}
        }
    }

    #[inline]
    pub fn finish_receive(
        &mut self,
        id: SocketId,
        result: io::Result<&mut [u8]>,
        on_event: &mut impl FnMut(Event<'_>),
    ) {
        match result {
            _ if self.get(id).closing => {}
            Ok([]) => {
                self.change(id).input_ended = true;
                on_event(Event::EndOfInput(id));
            }
            Ok(mut bytes) => {
                if let Some(inlet) = self.get_mut(id).inlet.take() {
                    on_event(Event::Filled(id, inlet.fill_from(&mut bytes)));
                }
                if !bytes.is_empty() {
                    on_event(Event::Received(id, bytes));
                }
            }
            Err(error) if is_transient(&error) => {}
            Err(_) => self.fail(id, on_event),
        }
    }

    /// A receive into the socket's inlet: the buffer, or `None` at the end of input.
    pub fn finish_fill(
        &mut self,
        id: SocketId,
        result: io::Result<Option<Vec<u8>>>,
        on_event: &mut impl FnMut(Event<'_>),
    ) {
        match result {
            Ok(Some(buffer)) if !self.get(id).closing => on_event(Event::Filled(id, buffer)),
            other => self.finish_receive(id, other.map(|_| &mut [][..]), on_event),
        }
    }

    /// The closing is reported only in a later turn, but the caller should know now that the peer is gone.
    fn fail(&mut self, id: SocketId, on_event: &mut impl FnMut(Event<'_>)) {
        let state = self.change(id);
        let was_open = !(state.closing || state.input_ended);
        state.closing = true;
        if was_open {
            on_event(Event::EndOfInput(id));
        }
    }

    pub fn finish_accept(
        &mut self,
        id: SocketId,
        result: io::Result<Socket>,
        on_event: &mut impl FnMut(Event<'_>),
    ) {
        match result {
            Ok(socket) => on_event(Event::Accepted { listener: id, socket }),
            Err(error) if is_transient(&error) || self.get(id).closing => {}
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // The owner shut the listener down through another descriptor.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                self.change(id).closing = true;
            }
            Err(error) => {
                self.change(id).paused = true;
                self.resting.push(id);
                self.rest_ends = Some(Instant::now() + ACCEPT_REST);
                on_event(Event::AcceptFailed(error));
            }
        }
    }

    /// Returns `timeout`, shortened to the end of a rest that goes on.
    pub fn wake_rested_listeners(&mut self, timeout: Option<Duration>) -> Option<Duration> {
        let Some(ends) = self.rest_ends else { return timeout };
        if let Some(left) = ends.checked_duration_since(Instant::now()) {
            return Some(timeout.map_or(left, |timeout| timeout.min(left)));
        }
        self.rest_ends = None;
        while let Some(id) = self.resting.pop() {
            self.change(id).paused = false;
        }
        timeout
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR | libc::ECANCELED))
}

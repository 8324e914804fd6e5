//! The io_uring driver: keeps one accept or receive, and at most one send, in flight per socket.

mod buffers;
mod queue;
mod setup;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use queue::{Completion, Input, Message, Queue};

use crate::sockets::{Role, Sockets};
use crate::{Doorbell, Event, Options, SocketId};

/// A repeating receive drains a large payload before an inlet can be set for it. So after an inlet,
/// a socket makes this many single receives, in case more such payloads follow.
const SINGLES_AFTER_INLET: u8 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Request {
    #[default]
    None,
    InFlight,
    Cancelling,
    /// A receive ended for lack of buffers, and waits in line to be armed again.
    Starved,
}

#[derive(Default)]
struct Requests {
    input: Request,
    kind: Input,
    /// Receives still to be made one at a time.
    singles_left: u8,
    send: Request,
    message: Option<Box<Message>>,
}

pub struct Driver {
    queue: Queue,
    doorbell: Arc<Doorbell>,
    watching_doorbell: bool,
    requests: Vec<Requests>,
    starved: VecDeque<SocketId>,
    changes: Vec<SocketId>,
    pub system_calls: u64,
}

impl Driver {
    pub fn new(options: &Options, doorbell: Arc<Doorbell>) -> io::Result<Self> {
        let mut queue = Queue::new(options)?;
        // A seccomp profile can allow the setup and deny the use.
        queue.enter(Some(Duration::ZERO)).map_err(setup::explain)?;
        Ok(Self {
            queue,
            doorbell,
            watching_doorbell: false,
            requests: Vec::new(),
            starved: VecDeque::new(),
            changes: Vec::new(),
            system_calls: 0,
        })
    }

    pub fn turn(
        &mut self,
        sockets: &mut Sockets,
        mut timeout: Option<Duration>,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        if !std::mem::replace(&mut self.watching_doorbell, true) {
            self.queue.watch(&self.doorbell);
        }
        // All buffers are back by now. Arming more receives than that would starve them again.
        for id in self.starved.drain(..self.starved.len().min(self.queue.buffer_count())) {
            self.requests[id.index()].input = Request::None;
            sockets.change(id);
        }
        let mut removed = false;
        sockets.take_changes(&mut self.changes);
        for index in 0..self.changes.len() {
            removed |= self.apply(sockets, self.changes[index], on_event);
        }
        if removed || !self.starved.is_empty() {
            timeout = Some(Duration::ZERO);
        }
        self.system_calls += self.queue.enter(timeout)?;
        self.reap(sockets, on_event);
        Ok(())
    }

    /// Brings the socket's requests in line with its state. Returns whether it was removed.
    fn apply(
        &mut self,
        sockets: &mut Sockets,
        id: SocketId,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> bool {
        if self.requests.len() <= id.index() {
            self.requests.resize_with(id.index() + 1, Requests::default);
        }
        let requests = &mut self.requests[id.index()];
        let state = sockets.get_mut(id);
        if state.inlet.is_some() {
            requests.singles_left = SINGLES_AFTER_INLET;
        }
        let gives_way = requests.kind == Input::Repeating && state.inlet.is_some();
        match requests.input {
            Request::None if state.wants_input() => {
                requests.kind = match state.role {
                    Role::Listener => Input::Accept,
                    Role::Stream if state.inlet.is_some() => Input::Fill,
                    Role::Stream if requests.singles_left > 0 => Input::Single,
                    Role::Stream => Input::Repeating,
                };
                match requests.kind {
                    Input::Accept => self.queue.accept(id, &state.socket),
                    Input::Fill => self.queue.fill(id, state),
                    kind => self.queue.receive(id, &state.socket, kind == Input::Repeating),
                }
                requests.singles_left = requests.singles_left.saturating_sub(1);
                requests.input = Request::InFlight;
            }
            Request::InFlight if gives_way || !state.wants_input() => {
                self.queue.cancel_input(id, requests.kind);
                requests.input = Request::Cancelling;
            }
            _ => {}
        }
        match (requests.send, state.closing) {
            (Request::None, false) if !state.output.is_empty() => {
                requests.message = self.queue.send(id, state);
                requests.send = Request::InFlight;
            }
            (Request::InFlight, true) => {
                self.queue.cancel_send(id);
                requests.send = Request::Cancelling;
            }
            _ => {}
        }
        let done =
            state.closing && (requests.input, requests.send) == (Request::None, Request::None);
        if done {
            *requests = Requests::default();
            sockets.remove(id, on_event);
        }
        done
    }

    fn reap(&mut self, sockets: &mut Sockets, on_event: &mut impl FnMut(Event<'_>)) {
        self.queue.reap(|completion, last| {
            let input_of = match completion {
                Completion::Doorbell => return self.watching_doorbell = !last,
                Completion::Send(id, result) => {
                    let requests = &mut self.requests[id.index()];
                    (requests.send, requests.message) = (Request::None, None);
                    sockets.finish_send(id, result, on_event);
                    let state = sockets.get(id);
                    if state.closing || !state.output.is_empty() {
                        sockets.change(id);
                    }
                    return;
                }
                Completion::Receive(id, Err(error))
                    if error.raw_os_error() == Some(libc::ENOBUFS) =>
                {
                    self.requests[id.index()].input = Request::Starved;
                    return self.starved.push_back(id);
                }
                Completion::Receive(id, result) => {
                    sockets.finish_receive(id, result, on_event);
                    id
                }
                Completion::Fill(id, result) => {
                    let result = result.map(|filling| filling.take_from(sockets.get_mut(id)));
                    sockets.finish_fill(id, result, on_event);
                    id
                }
                Completion::Accept(id, result) => {
                    sockets.finish_accept(id, result, on_event);
                    id
                }
            };
            if last {
                self.requests[input_of.index()].input = Request::None;
                sockets.change(input_of);
            }
        });
    }
}

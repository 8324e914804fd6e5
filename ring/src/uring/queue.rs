//! The requests that the driver submits and the completions that come back.
//!
//! Every request is built here, so what the kernel may touch can be checked in one place.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;

use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use socket2::Socket;

use super::buffers::{Buffers, GROUP};
use super::setup;
use crate::sockets::State;
use crate::{Doorbell, Options, SocketId};

/// A ring that has been idle this long gives up the memory of its receive buffers.
const RELEASE_AFTER: Duration = Duration::from_millis(500);

const DOORBELL: u8 = 0;
const ACCEPT: u8 = 1;
const RECEIVE: u8 = 2;
const SEND: u8 = 3;
const FILL: u8 = 4;
const CANCEL: u8 = 5;

/// A socket is reused only after its last completion, so a tag needs no generation.
fn tag(operation: u8, id: SocketId) -> u64 {
    u64::from(id.0) << 8 | u64::from(operation)
}

/// The requests that bring something in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Input {
    #[default]
    Accept,
    Repeating,
    Single,
    Fill,
}

pub enum Completion<'a> {
    Doorbell,
    Accept(SocketId, io::Result<Socket>),
    Receive(SocketId, io::Result<&'a mut [u8]>),
    Fill(SocketId, io::Result<Filling>),
    Send(SocketId, io::Result<usize>),
}

/// Proof that the kernel wrote this many bytes into the inlet of the completion's socket.
pub struct Filling(usize);

impl Filling {
    /// Takes that socket's inlet, unless the input has ended.
    pub fn take_from(self, state: &mut State) -> Option<Vec<u8>> {
        // SAFETY: the inlet has stayed in place since the request that this completes.
        state.inlet.take_if(|_| self.0 > 0).map(|inlet| unsafe { inlet.filled(self.0) })
    }
}

/// What a vectored send points to. It is kept until the send completes.
pub struct Message {
    header: libc::msghdr,
    slices: Vec<libc::iovec>,
}

pub struct Queue {
    uring: IoUring,
    buffers: Buffers,
    /// Requests that did not fit the submission queue, in order.
    waiting: std::collections::VecDeque<squeue::Entry>,
    wait_flags: EnterFlags,
    multishot_receive: bool,
    /// Whether the kernel receives only inside `enter`.
    is_deferred: bool,
    /// Time spent waiting since the last completion.
    idle: Duration,
}

impl Queue {
    pub fn new(options: &Options) -> io::Result<Self> {
        let (uring, is_deferred) = setup::create(options)?;
        // SAFETY: a `Ring` waits for all of its receives to end before it drops the queue.
        let buffers =
            unsafe { Buffers::register(&uring, options.buffer_count, options.buffer_size) }
                .map_err(setup::explain)?;
        let mut wait_flags = EnterFlags::empty();
        let no_iowait = options.no_iowait && uring.params().is_feature_no_iowait();
        wait_flags.set(EnterFlags::NO_IOWAIT, no_iowait);
        let multishot_receive = options.multishot_receive && setup::has_multishot_receive(&uring);
        Ok(Self {
            uring,
            buffers,
            waiting: Default::default(),
            wait_flags,
            multishot_receive,
            is_deferred,
            idle: Duration::ZERO,
        })
    }

    pub fn buffer_count(&self) -> usize {
        self.buffers.count()
    }

    pub fn watch(&mut self, doorbell: &Doorbell) {
        let descriptor = Fd(doorbell.descriptor().as_raw_fd());
        let poll = opcode::PollAdd::new(descriptor, libc::POLLIN as u32).multi(true);
        self.push(poll.build().user_data(DOORBELL.into()));
    }

    pub fn accept(&mut self, id: SocketId, listener: &Socket) {
        let accept = opcode::AcceptMulti::new(Fd(listener.as_raw_fd())).flags(libc::SOCK_CLOEXEC);
        self.push(accept.build().user_data(tag(ACCEPT, id)));
    }

    pub fn receive(&mut self, id: SocketId, socket: &Socket, repeating: bool) {
        let descriptor = Fd(socket.as_raw_fd());
        let receive = if repeating && self.multishot_receive {
            opcode::RecvMulti::new(descriptor, GROUP).build()
        } else {
            // A length of zero stands for the whole buffer only from Linux 6.0 on.
            let len = self.buffers.size() as u32;
            let single = opcode::Recv::new(descriptor, std::ptr::null_mut(), len).buf_group(GROUP);
            single.build().flags(squeue::Flags::BUFFER_SELECT)
        };
        self.push(receive.user_data(tag(RECEIVE, id)));
    }

    /// Receives into the socket's inlet, which the caller leaves in place until the completion.
    pub fn fill(&mut self, id: SocketId, state: &mut State) {
        let space = state.inlet.as_mut().expect("an inlet is set").space();
        let (start, len) = (space.as_mut_ptr().cast(), space.len().min(i32::MAX as usize) as u32);
        let receive = opcode::Recv::new(Fd(state.socket.as_raw_fd()), start, len);
        self.push(receive.build().user_data(tag(FILL, id)));
    }

    /// Sends the front of the socket's output, which stays lent until the completion. The caller
    /// keeps `state` and the returned message until then.
    pub fn send(&mut self, id: SocketId, state: &mut State) -> Option<Box<Message>> {
        let descriptor = Fd(state.socket.as_raw_fd());
        let mut slices = state.output.lend();
        if slices.len() == 1 {
            let bytes = slices.next().expect("one slice");
            let len = bytes.len().min(i32::MAX as usize) as u32;
            let send = opcode::Send::new(descriptor, bytes.as_ptr(), len).flags(libc::MSG_NOSIGNAL);
            self.push(send.build().user_data(tag(SEND, id)));
            return None;
        }
        let raw = |slice: IoSlice<'_>| libc::iovec {
            iov_base: slice.as_ptr().cast_mut().cast(),
            iov_len: slice.len(),
        };
        // SAFETY: all zeros is a valid, empty `msghdr`.
        let header = unsafe { std::mem::zeroed() };
        let mut message = Box::new(Message { header, slices: slices.map(raw).collect() });
        message.header.msg_iov = message.slices.as_mut_ptr();
        message.header.msg_iovlen = message.slices.len() as _;
        let send = opcode::SendMsg::new(descriptor, &message.header);
        self.push(send.flags(libc::MSG_NOSIGNAL as u32).build().user_data(tag(SEND, id)));
        Some(message)
    }

    pub fn cancel_input(&mut self, id: SocketId, input: Input) {
        let operation = match input {
            Input::Accept => ACCEPT,
            Input::Repeating | Input::Single => RECEIVE,
            Input::Fill => FILL,
        };
        self.cancel(tag(operation, id));
    }

    pub fn cancel_send(&mut self, id: SocketId) {
        self.cancel(tag(SEND, id));
    }

    fn cancel(&mut self, target: u64) {
        let cancel = opcode::AsyncCancel2::new(CancelBuilder::user_data(target));
        self.push(cancel.build().user_data(CANCEL.into()));
    }

    #[inline]
    fn push(&mut self, request: squeue::Entry) {
        if !self.waiting.is_empty() || !Self::try_push(&mut self.uring, &request) {
            self.waiting.push_back(request);
        }
    }

    #[inline]
    fn try_push(uring: &mut IoUring, request: &squeue::Entry) -> bool {
        // SAFETY: a request points only to the receive buffers, an inlet, lent output and its
        // `Message`. The driver removes no socket and drops no message with a request in flight.
        unsafe { uring.submission().push(request) }.is_ok()
    }

    /// Submits, and waits up to `timeout` for a completion. Returns the number of system calls.
    pub fn enter(&mut self, mut timeout: Option<Duration>) -> io::Result<u64> {
        let mut calls = 0;
        loop {
            while self.waiting.pop_front_if(|next| Self::try_push(&mut self.uring, next)).is_some()
            {
            }
            if !self.waiting.is_empty() {
                timeout = Some(Duration::ZERO);
            }
            calls += 1;
            let limit = timeout.map(Timespec::from);
            let arguments = SubmitArgs::new();
            let arguments = match &limit {
                Some(limit) => arguments.timespec(limit),
                None => arguments,
            };
            let result = match timeout {
                Some(Duration::ZERO) => self.submit_and_run_deferred_work(),
                _ => (self.uring.submitter()).submit_with_args_and_flags(
                    1,
                    &arguments,
                    self.wait_flags,
                ),
            };
            match result.as_ref().map_err(io::Error::raw_os_error) {
                Ok(_) if !self.waiting.is_empty() => {}
                Err(Some(libc::ETIME)) => {
                    self.note_idleness(timeout.unwrap_or_default());
                    return Ok(calls);
                }
                // On EBUSY and EAGAIN the requests stay queued, and reaping makes room for them.
                Ok(_) | Err(Some(libc::EINTR | libc::EBUSY | libc::EAGAIN)) => {
                    return Ok(calls);
                }
                Err(_) => return result.map(|_| calls),
            }
        }
    }

    fn note_idleness(&mut self, waited: Duration) {
        self.idle += waited;
        if self.idle >= RELEASE_AFTER && self.is_deferred && self.uring.completion().is_empty() {
            // SAFETY: no completion is waiting, and none can be made until the next `enter`.
            unsafe { self.buffers.release() };
        }
    }

    fn submit_and_run_deferred_work(&mut self) -> io::Result<usize> {
        let queued = self.uring.submission().len() as u32;
        let flags = EnterFlags::GETEVENTS.bits();
        // SAFETY: no argument is passed, and `try_push` vouches for the queued requests.
        unsafe { self.uring.submitter().enter::<libc::sigset_t>(queued, 0, flags, None) }
    }

    /// Passes on each completion, and whether it is the last of its request.
    pub fn reap(&mut self, mut handle: impl FnMut(Completion<'_>, bool)) {
        for entry in self.uring.completion() {
            self.idle = Duration::ZERO;
            let id = SocketId((entry.user_data() >> 8) as u32);
            let last = !cqueue::more(entry.flags());
            let result = usize::try_from(entry.result())
                .map_err(|_| io::Error::from_raw_os_error(-entry.result()));
            match entry.user_data() as u8 {
                RECEIVE => match cqueue::buffer_select(entry.flags()) {
                    Some(buffer) => {
                        let len = *result.as_ref().unwrap_or(&0);
                        let read = |bytes: &mut [u8]| {
                            handle(Completion::Receive(id, result.map(|_| bytes)), last);
                        };
                        // SAFETY: the buffer and its length are this completion's.
                        unsafe { self.buffers.consume(buffer, len, read) }
                    }
                    None => handle(Completion::Receive(id, result.map(|_| &mut [][..])), last),
                },
                FILL => handle(Completion::Fill(id, result.map(Filling)), last),
                SEND => handle(Completion::Send(id, result), last),
                ACCEPT => {
                    // SAFETY: a successful accept returns a new descriptor that nothing else owns.
                    let socket = result.map(|fd| unsafe { Socket::from_raw_fd(fd as i32) });
                    handle(Completion::Accept(id, socket), last);
                }
                DOORBELL => handle(Completion::Doorbell, last),
                _ => {}
            }
        }
        self.buffers.publish();
    }
}

//! The driver for hosts that deny io_uring: readiness turned into the same completions.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{MsgFlags, recv};

use crate::inlet::Inlet;
use crate::sockets::{Role, Sockets};
use crate::{Doorbell, Event, Options, SocketId};

const DOORBELL: u64 = u64::MAX;
const ACCEPTS_PER_TURN: usize = 64;
/// One read may fill this many receive buffers' worth.
const BUFFERS_PER_READ: usize = 2;
const SEND_FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;

pub struct Driver {
    epoll: Epoll,
    _doorbell: Arc<Doorbell>,
    /// What each socket is registered for; `None` if it is not registered.
    interests: Vec<Option<EpollFlags>>,
    ready: Vec<EpollEvent>,
    changes: Vec<SocketId>,
    buffer: Vec<u8>,
    pub system_calls: u64,
}

impl Driver {
    pub fn new(options: &Options, doorbell: Arc<Doorbell>) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let edge = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, DOORBELL);
        epoll.add(doorbell.descriptor(), edge)?;
        Ok(Self {
            epoll,
            _doorbell: doorbell,
            interests: Vec::new(),
            ready: vec![EpollEvent::empty(); options.buffer_count.into()],
            changes: Vec::new(),
            buffer: vec![0; options.buffer_size * BUFFERS_PER_READ],
            system_calls: 0,
        })
    }

    pub fn turn(
        &mut self,
        sockets: &mut Sockets,
        timeout: Option<Duration>,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        // Changes can produce events, which the caller must see before this thread sleeps.
        let timeout = if sockets.has_changes() { Some(Duration::ZERO) } else { timeout };
        while sockets.has_changes() {
            sockets.take_changes(&mut self.changes);
            for index in 0..self.changes.len() {
                self.apply(sockets, self.changes[index], on_event);
            }
        }

        let timeout = timeout.map_or(EpollTimeout::NONE, |timeout| {
            EpollTimeout::try_from(timeout.as_nanos().div_ceil(1_000_000))
                .unwrap_or(EpollTimeout::MAX)
        });
        self.system_calls += 1;
        let count = match self.epoll.wait(&mut self.ready, timeout) {
            Err(Errno::EINTR) => 0,
            result => result?,
        };
        for index in 0..count {
            let ready = self.ready[index];
            if ready.data() != DOORBELL {
                self.serve(sockets, SocketId(ready.data() as u32), ready.events(), on_event);
            }
        }
        Ok(())
    }

    fn apply(&mut self, sockets: &mut Sockets, id: SocketId, on_event: &mut impl FnMut(Event<'_>)) {
        if self.interests.len() <= id.index() {
            self.interests.resize(id.index() + 1, None);
        }
        let state = sockets.get_mut(id);
        if state.closing {
            // Another descriptor may keep the socket open, and with it the registration.
            if self.interests[id.index()].take().is_some() {
                let _ = self.epoll.delete(&state.socket);
            }
            return sockets.remove(id, on_event);
        }
        if !state.output.is_empty() {
            self.system_calls += 1;
            let mut slices = state.output.lend();
            let result = match slices.len() {
                1 => state.socket.send_with_flags(&slices.next().expect("one slice"), SEND_FLAGS),
                _ => {
                    let slices: Vec<_> = slices.by_ref().collect();
                    state.socket.send_vectored_with_flags(&slices, SEND_FLAGS)
                }
            };
            drop(slices);
            sockets.finish_send(id, result, on_event);
        }
        if self.register(sockets, id).is_err() {
            sockets.change(id).closing = true;
        }
    }

    fn register(&mut self, sockets: &Sockets, id: SocketId) -> io::Result<()> {
        let state = sockets.get(id);
        let mut wanted = EpollFlags::empty();
        wanted.set(EpollFlags::EPOLLIN, state.wants_input());
        wanted.set(EpollFlags::EPOLLOUT, !state.output.is_empty());
        // A hang-up is reported whatever the interest, so a socket with none leaves the set.
        let wanted = (!wanted.is_empty()).then_some(wanted);
        let known = std::mem::replace(&mut self.interests[id.index()], wanted);
        if known == wanted {
            return Ok(());
        }
        self.system_calls += 1;
        let event = |flags| EpollEvent::new(flags, id.0.into());
        match (known, wanted) {
            (_, None) => self.epoll.delete(&state.socket)?,
            (Some(_), Some(flags)) => self.epoll.modify(&state.socket, &mut event(flags))?,
            (None, Some(flags)) => {
                if state.role == Role::Listener {
                    state.socket.set_nonblocking(true)?;
                }
                self.epoll.add(&state.socket, event(flags))?;
            }
        }
        Ok(())
    }

    fn serve(
        &mut self,
        sockets: &mut Sockets,
        id: SocketId,
        ready: EpollFlags,
        on_event: &mut impl FnMut(Event<'_>),
    ) {
        if ready != EpollFlags::EPOLLIN {
            sockets.change(id);
        }
        let state = sockets.get(id);
        if ready == EpollFlags::EPOLLOUT || !state.wants_input() {
            return;
        }
        if state.inlet.is_some() {
            self.system_calls += 1;
            let state = sockets.get_mut(id);
            let result = Inlet::read(&mut state.inlet, &state.socket);
            return sockets.finish_fill(id, result, on_event);
        }
        if state.role == Role::Stream {
            self.system_calls += 1;
            let result = recv(state.socket.as_raw_fd(), &mut self.buffer, MsgFlags::MSG_DONTWAIT);
            let result = result.map(|len| &mut self.buffer[..len]).map_err(io::Error::from);
            return sockets.finish_receive(id, result, on_event);
        }
        for _ in 0..ACCEPTS_PER_TURN {
            self.system_calls += 1;
            let result = sockets.get(id).socket.accept().map(|(socket, _)| socket);
            let failed = result.is_err();
            sockets.finish_accept(id, result, on_event);
            if failed {
                break;
            }
        }
    }
}

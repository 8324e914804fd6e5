//! A caller's buffer that a socket receives straight into, saving a copy of a large payload.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;

use socket2::Socket;

pub struct Inlet {
    buffer: Vec<u8>,
    /// The most bytes to add; within the buffer's spare capacity.
    room: usize,
}

impl Inlet {
    pub fn new(mut buffer: Vec<u8>, room: usize) -> Self {
        assert!(room > 0, "an empty receive would look like the end of input");
        buffer.reserve_exact(room);
        Self { buffer, room }
    }

    /// It does not move when the inlet does.
    pub fn space(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.buffer.spare_capacity_mut()[..self.room]
    }

    /// # Safety
    /// The first `len` bytes of [`Inlet::space`] have been written.
    pub unsafe fn filled(mut self, len: usize) -> Vec<u8> {
        assert!(len <= self.room);
        // SAFETY: within the capacity, and initialised as the caller promises.
        unsafe { self.buffer.set_len(self.buffer.len() + len) };
        self.buffer
    }

    /// Takes what fits from the front of `bytes`.
    pub fn fill_from(mut self, bytes: &mut &mut [u8]) -> Vec<u8> {
        let taken = bytes.split_off_mut(..self.room.min(bytes.len())).expect("within its length");
        self.buffer.extend_from_slice(taken);
        self.buffer
    }

    /// Reads without waiting. The inlet in `place` is taken if any bytes came.
    pub fn read(place: &mut Option<Self>, socket: &Socket) -> io::Result<Option<Vec<u8>>> {
        let space = place.as_mut().expect("an inlet is set").space();
        let len = socket.recv_with_flags(space, libc::MSG_DONTWAIT)?;
        // SAFETY: the kernel wrote `len` bytes.
        Ok(place.take_if(|_| len > 0).map(|inlet| unsafe { inlet.filled(len) }))
    }
}

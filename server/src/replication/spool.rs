//! A queue of bytes whose middle spills to disk. Neither end ever waits for that.
//!
//! Bytes pass from `back` through files to `front`. A thread, started at the first need, moves
//! them. The files have no names, so they vanish with the process.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use resp::Chunk;
use tracing::warn;

use crate::config::CpuList;
use crate::net::Waker;
use crate::persistence::disk::{File, Reader};
use crate::process::threads;

/// What is kept in memory at the reading end.
const FRONT_BYTES: usize = 2 << 20;
const READ_BYTES: u64 = 256 << 10;
/// Disk space goes back a file at a time.
const FILE_BYTES: u64 = 64 << 20;
/// A spill leaves this much of the disk, or a tenth of it, for the AOF and the dump.
const RESERVE: u64 = 4 << 30;
const RETRY: Duration = Duration::from_secs(1);

pub enum Piece {
    Bytes(Chunk),
    /// Nothing is ready yet.
    Pending,
    End,
    Failed,
}

#[derive(Default)]
struct State {
    front: VecDeque<Chunk>,
    front_bytes: usize,
    files: VecDeque<(Arc<dyn File>, Range<u64>)>,
    file_bytes: u64,
    back: VecDeque<Chunk>,
    back_bytes: usize,
    has_thread: bool,
    cannot_spill: bool,
    is_finished: bool,
    is_closed: bool,
}

impl State {
    fn is_empty(&self) -> bool {
        self.front.is_empty() && self.files.is_empty() && self.back.is_empty()
    }

    fn push_front(&mut self, chunk: Chunk) {
        self.front_bytes += chunk.len();
        self.front.push_back(chunk);
    }
}

pub struct Spool {
    state: Mutex<State>,
    changed: Condvar,
    folder: PathBuf,
    /// Woken when bytes become ready.
    reader: Option<Waker>,
}

impl Spool {
    /// About the most that it holds in memory while the disk keeps up.
    pub const USUAL_MEMORY: usize = 2 * FRONT_BYTES;

    pub fn new(folder: &Path, reader: Option<Waker>) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            folder: folder.into(),
            reader,
        })
    }

    pub fn push(self: &Arc<Self>, chunk: Chunk) {
        let mut state = self.lock();
        if state.is_closed || chunk.is_empty() {
            return;
        } else if state.files.is_empty() && state.back.is_empty() && state.front_bytes < FRONT_BYTES
        {
            state.push_front(chunk);
        } else {
            state.back_bytes += chunk.len();
            state.back.push_back(chunk);
            self.ensure_thread(&mut state);
        }
        self.announce(state);
    }

    /// Adds a file that is on disk already. Nothing has spilled before it, and nothing follows.
    pub fn push_file(self: &Arc<Self>, file: Arc<dyn File>, len: u64) {
        let mut state = self.lock();
        state.files.push_back((file, 0..len));
        state.file_bytes += len;
        self.ensure_thread(&mut state);
        self.announce(state);
    }

    /// Nothing more will be pushed.
    pub fn finish(&self) {
        let mut state = self.lock();
        state.is_finished = true;
        self.announce(state);
    }

    /// Gives up on the rest, from either end.
    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        self.announce(state);
    }

    /// Waits up to `patience` for the next piece.
    pub fn pop(&self, patience: Duration) -> Piece {
        let is_pending = |state: &mut State| {
            state.front.is_empty() && !state.is_closed && !(state.is_finished && state.is_empty())
        };
        let mut state = self.wait_while(patience, is_pending);
        if is_pending(&mut state) {
            return Piece::Pending;
        } else if state.is_closed {
            return Piece::Failed;
        }
        let Some(chunk) = state.front.pop_front() else { return Piece::End };
        let was_half_full = state.front_bytes >= FRONT_BYTES / 2;
        state.front_bytes -= chunk.len();
        if was_half_full && state.front_bytes < FRONT_BYTES / 2 {
            self.changed.notify_all();
        }
        Piece::Bytes(chunk)
    }

    /// Waits up to `patience` until a push would not spill, and returns whether that is so.
    pub fn wait_for_reader(&self, patience: Duration) -> bool {
        let is_full = |state: &mut State| !state.is_closed && state.front_bytes >= FRONT_BYTES;
        !is_full(&mut self.wait_while(patience, is_full))
    }

    /// Waits up to `patience` until the disk has caught up, and returns whether it has.
    pub fn wait_for_disk(&self, patience: Duration) -> bool {
        let is_behind = |state: &mut State| !state.is_closed && state.back_bytes >= FRONT_BYTES;
        !is_behind(&mut self.wait_while(patience, is_behind))
    }

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    pub fn cannot_spill(&self) -> bool {
        self.lock().cannot_spill
    }

    /// Its bytes in memory, and on disk.
    pub fn sizes(&self) -> (usize, u64) {
        let state = self.lock();
        (state.front_bytes + state.back_bytes, state.file_bytes)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    fn wait_while(
        &self,
        patience: Duration,
        test: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        match patience.is_zero() {
            true => self.lock(),
            false => {
                self.changed
                    .wait_timeout_while(self.lock(), patience, test)
                    .expect("a panic ends the process")
                    .0
            }
        }
    }

    fn announce(&self, state: MutexGuard<'_, State>) {
        drop(state);
        self.changed.notify_all();
        self.reader.iter().for_each(Waker::wake);
    }

    fn ensure_thread(self: &Arc<Self>, state: &mut State) {
        if !std::mem::replace(&mut state.has_thread, true) {
            let this = self.clone();
            state.is_closed |=
                threads::spawn("spool", &CpuList::default(), move || this.serve()).is_err();
        }
    }

    fn serve(&self) {
        loop {
            let can_refill = |state: &State| {
                state.front_bytes < FRONT_BYTES
                    && !(state.files.is_empty() && state.back.is_empty())
            };
            let mut state = self.wait_while(RETRY, |state| {
                !state.is_closed
                    && !can_refill(state)
                    && (state.back.is_empty() || state.cannot_spill)
            });
            if state.is_closed {
                // Closing large files can be slow, and is not for the main thread.
                let rest = (std::mem::take(&mut state.files), std::mem::take(&mut state.back));
                return drop((state, rest));
            }
            // Writing comes first when it is behind, or memory would grow while the reader keeps up.
            let is_behind = state.back_bytes >= FRONT_BYTES && !state.cannot_spill;
            if can_refill(&state) && (state.files.is_empty() || !is_behind) {
                if let Err(error) = self.refill(state) {
                    warn!("Cannot read back a replication buffer: {error}");
                    self.close();
                }
            } else if !state.back.is_empty() {
                self.spill(state);
            }
        }
    }

    fn refill(&self, mut state: MutexGuard<'_, State>) -> io::Result<()> {
        let Some((file, range)) = state.files.front().cloned() else {
            let chunk = state.back.pop_front().expect("it is not empty");
            state.back_bytes -= chunk.len();
            state.push_front(chunk);
            self.announce(state);
            return Ok(());
        };
        drop(state);
        let mut bytes = vec![0; (range.end - range.start).min(READ_BYTES) as usize];
        Reader::new(file.clone(), range).read_exact(&mut bytes)?;
        let mut state = self.lock();
        state.files[0].1.start += bytes.len() as u64;
        state.files.pop_front_if(|(_, range)| range.is_empty());
        state.file_bytes -= bytes.len() as u64;
        state.push_front(bytes.into());
        self.announce(state);
        Ok(())
    }

    fn spill(&self, state: MutexGuard<'_, State>) {
        let chunk = state.back[0].clone();
        let last = state.files.back().filter(|(_, range)| range.end < FILE_BYTES).cloned();
        drop(state);
        let end = last.as_ref().map_or(0, |(_, range)| range.end);
        let written = last.map_or_else(|| self.new_file(), |(file, _)| Ok(file)).and_then(|file| {
            match file.write_at(&[IoSlice::new(&chunk)], end)? == chunk.len() {
                true => Ok(file),
                false => Err(io::ErrorKind::StorageFull.into()),
            }
        });
        let mut state = self.lock();
        match written {
            Ok(file) => {
                match state.files.back_mut().filter(|_| end > 0) {
                    Some((_, range)) => range.end += chunk.len() as u64,
                    None => state.files.push_back((file, 0..chunk.len() as u64)),
                }
                state.back.pop_front();
                state.back_bytes -= chunk.len();
                (state.file_bytes, state.cannot_spill) =
                    (state.file_bytes + chunk.len() as u64, false);
            }
            Err(error) if !std::mem::replace(&mut state.cannot_spill, true) => {
                warn!("Cannot spill a replication buffer to {}: {error}", self.folder.display());
            }
            Err(_) => {}
        }
        self.changed.notify_all();
    }

    fn new_file(&self) -> io::Result<Arc<dyn File>> {
        let disk = nix::sys::statvfs::statvfs(&self.folder)?;
        let [free, all] =
            [disk.blocks_available(), disk.blocks()].map(|it| it * disk.fragment_size());
        if free < FILE_BYTES + RESERVE.min(all / 10) {
            return Err(io::Error::other("too little of the disk is free"));
        }
        Ok(Arc::new(tempfile::tempfile_in(&self.folder)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_what_was_pushed_whether_or_not_it_can_spill() {
        for (folder, spills) in [(std::env::temp_dir(), true), ("/no such folder".into(), false)] {
            let (spool, mut rng) = (Spool::new(&folder, None), fastrand::Rng::with_seed(2));
            let (mut pushed, mut popped) = (Vec::<u8>::new(), Vec::<u8>::new());
            for round in 0..400 {
                let bytes = vec![round as u8; rng.usize(..100_000)];
                pushed.extend(&bytes);
                spool.push(bytes.into());
                if round == 200 {
                    assert_eq!(spool.wait_for_disk(RETRY * if spills { 60 } else { 0 }), spills);
                    assert_eq!(spool.sizes().1 > 0, spills);
                }
                if round > 200
                    && let Piece::Bytes(chunk) = spool.pop(Duration::ZERO)
                {
                    popped.extend(chunk.iter());
                }
            }
            spool.finish();
            while let Piece::Bytes(chunk) = spool.pop(RETRY * 60) {
                popped.extend(chunk.iter());
            }
            assert!(popped == pushed && matches!(spool.pop(Duration::ZERO), Piece::End));
            spool.close();
        }
    }
}

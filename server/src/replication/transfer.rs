//! Carries one snapshot to the spools of the replicas that wait for it. Runs on the snapshot thread.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use resp::Chunk;
use tracing::warn;

use super::Spool;
use crate::persistence::disk::File;
use crate::persistence::{Contents, Id};

const LOOK_INTERVAL: Duration = Duration::from_millis(2);
/// A replica that holds the snapshot up for this long in all gets the rest from a spill file.
const PATIENCE: Duration = Duration::from_secs(5);

/// If it is dropped before its end, the replicas are told that it failed.
pub struct Transfer(Vec<Arc<Spool>>);

impl Transfer {
    pub fn new(spools: Vec<Arc<Spool>>) -> Self {
        Self(spools)
    }

    /// Sends the snapshot as it is made, between two copies of a mark.
    pub fn stream(self, contents: Contents) -> io::Result<()> {
        let (mark, patience) = (Id::random(), vec![PATIENCE; self.0.len()]);
        let mut out = Fan { spools: &self.0, patience, is_pressed: contents.pressure() };
        out.write_all(format!("$EOF:{mark}\r\n").as_bytes())?;
        contents.write_rdb(&mut out)?;
        out.write_all(mark.to_string().as_bytes())?;
        drop(out);
        self.finish()
    }

    /// Sends a snapshot that is on disk, after its length.
    pub fn send_file(self, file: &Arc<dyn File>) -> io::Result<()> {
        let size = file.size()?;
        for spool in &self.0 {
            spool.push(format!("${size}\r\n").into_bytes().into());
            spool.push_file(file.clone(), size);
        }
        self.finish()
    }

    fn finish(mut self) -> io::Result<()> {
        self.0.drain(..).for_each(|spool| spool.finish());
        Ok(())
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.0.iter().for_each(|spool| spool.close());
    }
}

struct Fan<'a, P> {
    spools: &'a [Arc<Spool>],
    patience: Vec<Duration>,
    /// Whether waiting any longer would hold up writing clients, or the server's stop.
    is_pressed: P,
}

impl<P: Fn() -> bool> Write for Fan<'_, P> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Chunk::new(bytes[..bytes.len().min(1 << 20)].to_vec());
        for (spool, patience) in self.spools.iter().zip(&mut self.patience) {
            let start = Instant::now();
            while start.elapsed() < *patience
                && !(self.is_pressed)()
                && !spool.wait_for_reader(LOOK_INTERVAL)
            {}
            *patience = patience.saturating_sub(start.elapsed());
            while !spool.wait_for_disk(LOOK_INTERVAL) {
                if spool.cannot_spill() && (self.is_pressed)() {
                    warn!(
                        "Dropping a replica that is too slow for its snapshot, which cannot be spilled"
                    );
                    spool.close();
                }
            }
            spool.push(chunk.clone());
        }
        match self.spools.iter().all(|spool| spool.is_closed()) {
            true => Err(io::Error::other("no replica is left to take it")),
            false => Ok(chunk.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The thread that reads a dump or an AOF, while the main thread goes on answering.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::Dump;
use super::aof::{Folder, Found, Founding, Leniency, Log, Visitor};
use super::dataset::{Dataset, Decoding};
use super::disk::{File, Reader, about};
use crate::command::Registry;
use crate::config::Config;
use crate::mail::Work;
use crate::net::Waker;
use crate::persistence::Position;
use crate::process::threads;
use crate::recency::AccessClock;

/// Batches of commands that may wait for the main thread.
const QUEUE: usize = 16;

pub enum Loaded {
    /// Takes the place of all data.
    Dataset(Dataset),
    /// The commands that follow start in the first database.
    NextFile,
    Commands(Work),
    /// With the data's place in a replication stream, if the files record that.
    Done(io::Result<Option<Position>>),
}

enum Source {
    Aof(Found),
    Dump(Option<Arc<dyn File>>),
}

/// What to load. With a log, the AOF is then opened for it, or founded on the dump.
pub struct Plan {
    source: Source,
    dump: Dump,
    aof: Option<(Folder, Arc<Log>)>,
    pub total_bytes: u64,
}

impl Plan {
    /// Prefers the AOF in `folder`, if there is one.
    pub fn new(dump: Dump, folder: Option<&Folder>, log: Option<Arc<Log>>) -> io::Result<Self> {
        let (source, total_bytes) = match folder.map(Found::find).transpose()?.flatten() {
            Some(found) => found.size().map(|size| (Source::Aof(found), size))?,
            None => {
                let file = dump.open()?;
                let size = file.as_ref().map_or(Ok(0), |file| file.size())?;
                (Source::Dump(file), size)
            }
        };
        Ok(Self { source, dump, aof: folder.cloned().zip(log), total_bytes })
    }

    /// For the log; `None` if there is nothing to load.
    pub fn describe(&self) -> Option<String> {
        match &self.source {
            Source::Aof(_) => Some("the AOF".into()),
            Source::Dump(file) => file.as_ref().map(|_| self.dump.path.display().to_string()),
        }
    }

    pub fn start(
        self,
        config: &Config,
        access: AccessClock,
        registry: &'static Registry,
        main: &Waker,
    ) -> io::Result<(Receiver<Loaded>, Arc<AtomicU64>)> {
        let (out, received) = sync_channel(QUEUE);
        let progress = Arc::<AtomicU64>::default();
        let mut courier = Courier {
            out,
            main: main.clone(),
            config: config.clone(),
            decoding: Decoding::new(config, access),
            progress: progress.clone(),
            before: 0,
            position: None,
            total_bytes: self.total_bytes,
        };
        threads::spawn("loader", &config.bio_cpulist, move || {
            let outcome = self.run(registry, &mut courier);
            let _ = courier.send(Loaded::Done(outcome.map(|()| courier.position)));
        })?;
        Ok((received, progress))
    }

    fn run(self, registry: &'static Registry, courier: &mut Courier) -> io::Result<()> {
        let Self { source, dump, aof, .. } = self;
        match source {
            Source::Aof(found) => {
                found.load(
                    registry,
                    Leniency::of(&courier.config),
                    courier,
                    |courier, before| {
                        courier.before = before;
                        let _ = courier.send(Loaded::NextFile);
                    },
                )?;
                let Some((_, log)) = aof else { return Ok(()) };
                found.resume(&log, &dump, courier.config.aof_disable_auto_gc)
            }
            Source::Dump(file) => {
                let (copied, folder) = (file.clone(), aof.as_ref().map(|aof| aof.0.clone()));
                let copy = move || folder.map(|folder| Founding::begin(folder, copied)).transpose();
                let copying = threads::spawn("aof-base", &courier.config.bio_cpulist, copy)?;
                let loaded =
                    file.map_or(Ok(0), |file| courier.snapshot(Reader::new(file, 0..u64::MAX)));
                let founding = copying.join().expect("a panic ends the process");
                let len = match loaded {
                    Ok(len) => len,
                    Err(error) => {
                        founding.ok().flatten().into_iter().for_each(Founding::abandon);
                        return Err(about(&dump.path)(error));
                    }
                };
                let Some((founding, (_, log))) = founding?.zip(aof) else { return Ok(()) };
                founding.finish(&log, &dump, len)
            }
        }
    }
}

struct Courier {
    out: SyncSender<Loaded>,
    main: Waker,
    config: Config,
    decoding: Decoding,
    progress: Arc<AtomicU64>,
    /// The bytes of the files that are done.
    before: u64,
    position: Option<Position>,
    total_bytes: u64,
}

impl Courier {
    fn send(&self, loaded: Loaded) -> io::Result<()> {
        self.out.send(loaded).map_err(|_| io::Error::other("the load was given up"))?;
        self.main.wake();
        Ok(())
    }
}

impl Visitor for Courier {
    fn snapshot(&mut self, input: Reader) -> io::Result<u64> {
        if self.before > 0 {
            return Err(io::Error::other("only the first file of an AOF can hold a snapshot"));
        }
        let (dataset, len) = self.decoding.read(input, self.total_bytes, &self.progress)?;
        self.position = Position::of_dump(&dataset);
        self.send(Loaded::Dataset(dataset)).map(|()| len)
    }

    fn commands(&mut self, work: Work, offset: u64) -> io::Result<()> {
        self.decoding.delay(work.calls.len());
        self.progress.store(self.before + offset, Relaxed);
        self.send(Loaded::Commands(work))
    }

    fn last_remark(&mut self, line: &[u8]) {
        self.position = Position::of_remark(line);
    }
}

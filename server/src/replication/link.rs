//! A replica's connection to its primary, on threads of its own.
//!
//! One thread reads: it builds a snapshot's databases straight from the socket, and parses the
//! stream, so the main thread has only to execute. Another acknowledges, or while the main
//! thread is held up, only keeps the link alive.

use std::io::{self, BufRead, Read, Write};
use std::net::{IpAddr, Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use resp::{Chunk, Reply};

use super::handshake::{self, Answer, unexpected};
use super::{Piece, Spool};
use crate::command::Registry;
use crate::config::{CpuList, Primary};
use crate::mail::{Peer, Work};
use crate::net::{self, Outbound, Waker};
use crate::persistence::Id;
use crate::persistence::dataset::{Dataset, Decoding};
use crate::persistence::steps::{Steps, Unreadable};
use crate::process::{self, threads};

/// Reads that may wait for the main thread.
const QUEUE: usize = 32;
const ACK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Request {
    pub primary: Primary,
    pub source: Option<IpAddr>,
    pub timeout: Duration,
    pub tls: Option<tls::Connector>,
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub announced_host: Vec<u8>,
    pub announced_port: u16,
    /// The stream and the offset that the data is at.
    pub resume: Option<(Id, u64)>,
    pub is_failover: bool,
    pub takes_second_channel: bool,
    /// The old data is kept during a full sync if this much memory is free.
    pub memory_to_keep_data: u64,
    pub decoding: Decoding,
    pub registry: &'static Registry,
    pub folder: PathBuf,
}

pub enum Event {
    Connected,
    Continued(Peer, Option<Id>),
    /// A snapshot is coming. Unless the old data is kept, it should be dropped now.
    Syncing {
        keeps_data: bool,
    },
    Synced {
        peer: Peer,
        id: Id,
        offset: u64,
        dataset: Dataset,
    },
    /// Whole steps, and their bytes.
    Steps(Option<Work>, Vec<Chunk>),
    Unreadable(Unreadable),
    Failed(io::Error),
}

#[derive(Default)]
pub struct Shared {
    /// The bytes of the stream that have been read.
    pub stream_bytes: AtomicU64,
    pub snapshot_bytes: AtomicU64,
    /// Zero if the primary has not said.
    pub snapshot_size: AtomicU64,
    pub spool: OnceLock<Arc<Spool>>,
    /// The offsets to acknowledge; negative for none.
    applied: AtomicI64,
    durable: AtomicI64,
    /// Whether the main thread has confirmed them since they last went out.
    are_fresh: AtomicBool,
    acknowledger: OnceLock<Thread>,
    sockets: Mutex<Vec<TcpStream>>,
    is_closed: AtomicBool,
}

impl Shared {
    fn close(&self) {
        self.is_closed.store(true, Relaxed);
        let sockets = self.sockets.lock().expect("a panic ends the process");
        sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        self.spool.get().inspect(|spool| spool.close());
        self.acknowledger.get().inspect(|thread| thread.unpark());
    }
}

/// The main thread's end of one attempt.
pub struct Link {
    pub events: Receiver<Event>,
    pub shared: Arc<Shared>,
    timeout: Duration,
}

impl Link {
    pub fn start(request: Request, cpus: &CpuList, main: &Waker) -> io::Result<Self> {
        let ((out, events), timeout) = (sync_channel(QUEUE), request.timeout);
        let shared =
            Arc::new(Shared { applied: (-1).into(), durable: (-1).into(), ..Shared::default() });
        let reader = Reader { request, shared: shared.clone(), out, main: main.clone() };
        threads::spawn("primary-link", cpus, move || {
            let Err(error) = reader.run();
            let _ = reader.send(Event::Failed(error));
        })?;
        Ok(Self { events, shared, timeout })
    }

    /// It holds from the next read on.
    pub fn set_timeout(&mut self, timeout: Duration) {
        if std::mem::replace(&mut self.timeout, timeout) != timeout {
            let sockets = self.shared.sockets.lock().expect("a panic ends the process");
            sockets.iter().for_each(|socket| drop(socket.set_read_timeout(Some(timeout))));
        }
    }

    /// The offsets go out within a second, or at once if they are `urgent`.
    pub fn acknowledge(&self, applied: u64, durable: Option<u64>, is_urgent: bool) {
        let durable = durable.map_or(-1, |offset| offset as i64);
        let is_first = self.shared.applied.swap(applied as i64, Relaxed) < 0;
        let is_news = self.shared.durable.swap(durable, Relaxed) != durable;
        self.shared.are_fresh.store(true, Release);
        if is_news || is_urgent || is_first {
            self.shared.acknowledger.get().inspect(|thread| thread.unpark());
        }
    }

    /// Ends the threads. Dropping it afterwards may free a whole dataset.
    pub fn close(&self) {
        self.shared.close();
    }
}

struct Reader {
    request: Request,
    shared: Arc<Shared>,
    out: SyncSender<Event>,
    main: Waker,
}

impl Reader {
    fn run(&self) -> io::Result<std::convert::Infallible> {
        let mut primary = self.dial()?;
        self.send(Event::Connected)?;
        let (socket, is_tls) = (primary.socket(), self.request.tls.is_some());
        let peer = Peer::Tcp { remote: socket.peer_addr()?, local: socket.local_addr()?, is_tls };
        let answer = handshake::introduce(&mut primary, &self.request)?;
        let (writer, shared) = (primary.stream.writer()?, self.shared.clone());
        let acknowledger = threads::spawn("primary-acks", &CpuList::default(), move || {
            acknowledge(&writer, &shared)
        })?;
        self.shared.acknowledger.get_or_init(|| acknowledger.thread().clone());

        let mut stream =
            Stream { steps: Steps::new(self.request.registry, 0), held: Vec::new(), read: 0 };
        match answer {
            Answer::Continue(id) => self.send(Event::Continued(peer, id))?,
            Answer::Full(id, offset) => self.sync(&mut primary, peer, id, offset)?,
            Answer::SecondChannel(client) => {
                let mut second = self.dial()?;
                let (id, offset) = handshake::fetch(&mut second, &self.request, &client)?;
                let spool =
                    self.shared.spool.get_or_init(|| Spool::new(&self.request.folder, None));
                let is_wanted = AtomicBool::new(true);
                thread::scope(|scope| {
                    let filler = scope.spawn(|| {
                        fill(spool, &mut primary, &is_wanted).inspect_err(|_| spool.close())
                    });
                    let caught_up = self.sync(&mut second, peer, id, offset).and_then(|()| {
                        second.socket().shutdown(Shutdown::Both).ok();
                        self.drain(spool, &mut stream, &is_wanted)
                    });
                    let failed_first = spool.is_closed();
                    caught_up.as_ref().inspect_err(|_| self.shared.close()).ok();
                    let filled = filler.join().expect("a panic ends the process");
                    if failed_first { filled.and(caught_up) } else { caught_up }
                })?;
                spool.close();
            }
        }
        loop {
            self.take(&mut stream, next_chunk(&mut primary)?)?;
        }
    }

    fn dial(&self) -> io::Result<Outbound> {
        let Request { primary, source, timeout, tls, .. } = &self.request;
        let connection = net::dial(&primary.host, primary.port, *source, *timeout, tls.as_ref())?;
        self.shared
            .sockets
            .lock()
            .expect("a panic ends the process")
            .push(connection.socket().try_clone()?);
        match self.shared.is_closed.load(Relaxed) {
            true => Err(io::ErrorKind::Interrupted.into()),
            false => Ok(connection),
        }
    }

    fn sync(&self, primary: &mut Outbound, peer: Peer, id: Id, offset: u64) -> io::Result<()> {
        let free = process::available_memory();
        self.send(Event::Syncing { keeps_data: free >= self.request.memory_to_keep_data })?;
        let header = primary.line()?;
        let size = header
            .strip_prefix(b"$")
            .and_then(store::number::parse_integer)
            .map(|size| size as u64);
        let mark = header.strip_prefix(b"$EOF:").unwrap_or_default();
        if size.is_none() && mark.is_empty() {
            return Err(unexpected("the request for a snapshot", &header));
        }
        self.shared.snapshot_size.store(size.unwrap_or(0), Relaxed);
        let mut input = (&mut primary.stream).take(size.unwrap_or(u64::MAX));
        let (dataset, len) = self.request.decoding.read_exactly(
            &mut input,
            size.unwrap_or(free),
            &self.shared.snapshot_bytes,
        )?;
        let mut end = vec![0; mark.len()];
        input.read_exact(&mut end)?;
        if end != mark || size.is_some_and(|size| size != len) {
            return Err(io::Error::other("its snapshot does not end where it said"));
        }
        self.send(Event::Synced { peer, id, offset, dataset })
    }

    /// Applies what came during the sync. Once that is caught up with, the spool is done without.
    fn drain(&self, spool: &Spool, stream: &mut Stream, is_wanted: &AtomicBool) -> io::Result<()> {
        loop {
            if spool.is_empty() {
                is_wanted.store(false, Relaxed);
            }
            match spool.pop(ACK_INTERVAL) {
                Piece::Bytes(chunk) => self.take(stream, chunk)?,
                Piece::Pending => {}
                Piece::End => return Ok(()),
                Piece::Failed => {
                    return Err(io::Error::other("the writes made during the sync are lost"));
                }
            }
        }
    }

    fn take(&self, stream: &mut Stream, chunk: Chunk) -> io::Result<()> {
        let (start, outcome) = (stream.read, stream.steps.feed(&chunk));
        stream.read += chunk.len() as u64;
        self.shared.stream_bytes.store(stream.read, Relaxed);
        match stream.steps.whole.checked_sub(start).filter(|&whole| whole > 0) {
            None => stream.held.push(chunk),
            Some(whole) => {
                let (mut bytes, mut chunk) =
                    (std::mem::take(&mut stream.held), Arc::unwrap_or_clone(chunk));
                stream.held.push(chunk.split_off(whole as usize).into());
                bytes.push(chunk.into());
                self.send(Event::Steps(stream.steps.take(), bytes))?;
            }
        }
        outcome.or_else(|fault| {
            self.send(Event::Unreadable(fault)).and(Err(io::ErrorKind::InvalidData.into()))
        })
    }

    fn send(&self, event: Event) -> io::Result<()> {
        self.out.send(event).map_err(|_| io::ErrorKind::Interrupted)?;
        self.main.wake();
        Ok(())
    }
}

struct Stream {
    steps: Steps,
    /// The bytes of a step that is not whole yet.
    held: Vec<Chunk>,
    read: u64,
}

fn next_chunk(primary: &mut Outbound) -> io::Result<Chunk> {
    let bytes = primary.stream.fill_buf()?.to_vec();
    primary.stream.consume(bytes.len());
    if bytes.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes.into()) }
}

/// Takes the stream off the primary's hands while a snapshot loads.
fn fill(spool: &Arc<Spool>, primary: &mut Outbound, is_wanted: &AtomicBool) -> io::Result<()> {
    while is_wanted.load(Relaxed) {
        if spool.wait_for_disk(ACK_INTERVAL) {
            spool.push(next_chunk(primary)?);
        }
    }
    spool.finish();
    Ok(())
}

fn acknowledge(mut primary: &tls::Stream, shared: &Shared) {
    while !shared.is_closed.load(Relaxed) {
        let (mut message, are_fresh) = (Reply::default(), shared.are_fresh.swap(false, Acquire));
        let [applied, durable] = [&shared.applied, &shared.durable].map(|it| it.load(Relaxed));
        let words = ["REPLCONF", "ACK", &applied.to_string(), "FACK", &durable.to_string()]
            .map(String::from);
        match (are_fresh, durable) {
            (false, _) => message.raw(b"\n"),
            (_, ..0) => message.bulks(&words[..3]),
            _ => message.bulks(&words),
        }
        if primary.write_all(message.bytes()).is_err() {
            return;
        }
        thread::park_timeout(ACK_INTERVAL);
    }
}

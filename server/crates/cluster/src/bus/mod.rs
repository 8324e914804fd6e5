//! The bus thread, which runs a [`Cluster`] over real sockets, and the server's handle on it.
//!
//! The thread never waits for the server, so it answers other nodes while the server is busy.

mod conf_file;
mod driver;
mod sessions;
mod shared;
mod sockets;

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::{self, JoinHandle};

use ring::Socket;

use crate::wire::Publication;
use crate::{
    Action, Cluster, Error, Millis, NodesConfError, PrimaryLink, Routing, Secret, Settings,
};
use conf_file::ConfFile;
use driver::{Driver, Request};
use shared::Shared;

/// With this many requests queued, the handle waits for room: publishers are slowed, not dropped.
const REQUEST_QUEUE: usize = 16384;

pub struct Options {
    pub settings: Settings,
    /// `cluster-config-file`
    pub conf_path: PathBuf,
    /// Listening on [`Settings::listening_bus_port`].
    pub listeners: Vec<Socket>,
    /// `bind-source-addr`
    pub source: Option<IpAddr>,
    /// With `tls-cluster`.
    pub tls: Option<Arc<tls::Context>>,
    /// Called on the bus thread when there are events to take, or a [`Pending`] is ready.
    pub wake: Box<dyn Fn() + Send>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("another server is using the cluster config file {0}; each node needs its own")]
    Locked(PathBuf),
    #[error("cannot use the cluster config file {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("the cluster config file {0} is invalid: {1}")]
    Invalid(PathBuf, NodesConfError),
    #[error("cannot start the cluster bus: {0}")]
    System(#[from] io::Error),
}

#[derive(Debug)]
pub enum Event {
    /// From now on, [`Handle::routing`] gives this.
    Routing(Arc<Routing>),
    Act(Action),
    /// The bus has stopped, typically because it could not save nodes.conf. The server must not
    /// go on serving: it would never learn that it was replaced.
    Failed(io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the cluster bus has stopped")]
pub struct Stopped;

/// The result of an operation. It is ready only once what the operation changed is in nodes.conf
/// and its events can be taken.
pub struct Pending<T>(Receiver<T>);

impl<T> Pending<T> {
    pub fn try_take(&self) -> Result<Option<T>, Stopped> {
        match self.0.try_recv() {
            Ok(result) => Ok(Some(result)),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => Err(Stopped),
        }
    }

    pub fn wait(self) -> Result<T, Stopped> {
        self.0.recv().map_err(|_| Stopped)
    }
}

/// Dropping it saves nodes.conf, stops the thread and releases the file.
pub struct Handle {
    shared: Arc<Shared>,
    requests: SyncSender<Request>,
    events: VecDeque<Event>,
    routing: Arc<Routing>,
    thread: Option<JoinHandle<()>>,
}

/// Locks and loads nodes.conf, or creates it, and starts the thread. If the node is a replica,
/// the event that says so is ready on return.
pub fn start(options: Options) -> Result<Handle, StartError> {
    let Options { settings, conf_path, listeners, source, tls, wake } = options;
    let (file, saved) = ConfFile::open(&conf_path, settings.tls)?;
    let shared = Arc::new(Shared::new()?);
    let seed = getrandom::u64().map_err(io::Error::other)?;
    let cluster = Cluster::new(settings, saved.as_ref(), seed, random_secret()?, shared.now());
    let routing = Arc::new(cluster.routing());

    let (requests, inbox) = mpsc::sync_channel(REQUEST_QUEUE);
    let (started, startup) = mpsc::sync_channel(1);
    let for_thread = Arc::clone(&shared);
    let thread = thread::Builder::new().name("cluster-bus".into()).spawn(move || {
        let sockets = sockets::Sockets::new(&for_thread.doorbell, listeners, source, tls);
        match sockets.and_then(|sockets| Driver::new(cluster, file, sockets, for_thread, wake)) {
            Ok(driver) => {
                let _ = started.send(Ok(()));
                driver.run(&inbox);
            }
            Err(error) => _ = started.send(Err(error)),
        }
    })?;
    let handle =
        Handle { shared, requests, events: VecDeque::new(), routing, thread: Some(thread) };
    startup.recv().map_err(io::Error::other)??;
    Ok(handle)
}

fn random_secret() -> io::Result<Secret> {
    let mut bytes = [0; _];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(Secret(bytes.map(|byte| b"0123456789abcdef"[usize::from(byte % 16)])))
}

impl Handle {
    /// The snapshot of the last [`Event::Routing`] taken, so it moves in step with the actions.
    #[inline]
    pub fn routing(&self) -> &Arc<Routing> {
        &self.routing
    }

    /// Take all events before the next command: those of one change arrive together, and only
    /// together leave the server consistent. With none waiting, this is one atomic load.
    #[inline]
    pub fn next_event(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            self.shared.take_events(&mut self.events);
        }
        let event = self.events.pop_front()?;
        if let Event::Routing(routing) = &event {
            self.routing = Arc::clone(routing);
        }
        Some(event)
    }

    /// Runs an operation or a report on the bus thread, in order with other requests.
    pub fn run<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Cluster) -> T + Send + 'static,
    ) -> Pending<T> {
        self.submit(|cluster, _| operation(cluster))
    }

    /// CLUSTER SAVECONFIG. Unlike that of other saves, its failure does not stop the bus.
    pub fn save_config(&self) -> Pending<Result<(), Error>> {
        self.submit(|cluster, file| {
            file.save(&cluster.nodes_conf(), true).map_err(|error| Error::Save(error.to_string()))
        })
    }

    /// Forwards a message to other nodes. The server delivers it to its own subscribers.
    pub fn publish(&self, publication: Publication) {
        self.send(Request::Publish(publication));
    }

    /// It holds for the links that open from now on.
    pub fn set_tls(&self, tls: Option<Arc<tls::Context>>) {
        self.send(Request::SetTls(tls));
    }

    pub fn connections(&self) -> usize {
        self.shared.links.load(Ordering::Relaxed)
    }

    pub fn unsent_bytes(&self) -> usize {
        self.shared.unsent_bytes.load(Ordering::Relaxed)
    }

    /// The clock of [`PrimaryLink`]: Unix time at startup, and monotonic since.
    pub fn now(&self) -> Millis {
        self.shared.now()
    }

    #[inline]
    pub fn set_replication_offset(&self, offset: u64) {
        self.shared.set_replication_offset(offset);
    }

    #[inline]
    pub fn set_primary_link(&self, link: PrimaryLink) {
        self.shared.set_primary_link(link);
    }

    fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Cluster, &mut ConfFile) -> T + Send + 'static,
    ) -> Pending<T> {
        let (reply, result) = mpsc::sync_channel(1);
        self.send(Request::Run(Box::new(move |cluster, file| {
            let result = job(cluster, file);
            Box::new(move || _ = reply.send(result))
        })));
        Pending(result)
    }

    fn send(&self, request: Request) {
        // If the thread is gone, `Event::Failed` has said why.
        let _ = self.requests.send(request);
        self.shared.doorbell.ring();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.send(Request::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

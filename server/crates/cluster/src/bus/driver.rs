//! The bus thread's loop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use super::Event;
use super::conf_file::ConfFile;
use super::shared::Shared;
use super::sockets::Sockets;
use crate::wire::Publication;
use crate::{Cluster, Output};

/// So that a flood of published messages cannot keep the thread from its sockets.
const REQUESTS_PER_TURN: usize = 64;

type Reply = Box<dyn FnOnce()>;
type Job = Box<dyn FnOnce(&mut Cluster, &mut ConfFile) -> Reply + Send>;

pub enum Request {
    Run(Job),
    Publish(Publication),
    SetTls(Option<Arc<tls::Context>>),
    Stop,
}

pub struct Driver {
    cluster: Cluster,
    file: ConfFile,
    sockets: Sockets,
    shared: Arc<Shared>,
    wake: Box<dyn Fn() + Send>,
}

impl Driver {
    pub fn new(
        cluster: Cluster,
        file: ConfFile,
        sockets: Sockets,
        shared: Arc<Shared>,
        wake: Box<dyn Fn() + Send>,
    ) -> io::Result<Self> {
        let mut driver = Self { cluster, file, sockets, shared, wake };
        driver.carry_out(Vec::new())?;
        Ok(driver)
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        if let Err(error) = self.serve(requests) {
            tracing::error!("The cluster bus has stopped: {error}");
            self.shared.post([Event::Failed(error)]);
            (self.wake)();
        }
    }

    fn serve(&mut self, requests: &Receiver<Request>) -> io::Result<()> {
        loop {
            self.shared.doorbell.arm();
            let first = requests.try_recv().ok();
            let idle = self.cluster.next_timer().saturating_sub(self.shared.now());
            let timeout = Duration::from_millis(if first.is_some() { 0 } else { idle });
            // Input comes before timers: after a stall, answers that have arrived must count.
            self.sockets.turn(timeout, &mut self.cluster, &self.shared)?;
            self.shared.doorbell.disarm();
            self.cluster.run_timers();

            let (mut replies, mut stops) = (Vec::new(), false);
            for request in first.into_iter().chain(requests.try_iter()).take(REQUESTS_PER_TURN) {
                match request {
                    Request::Run(job) => {
                        self.cluster.observe(self.shared.now(), self.shared.facts());
                        replies.push(job(&mut self.cluster, &mut self.file));
                    }
                    Request::Publish(publication) => self.cluster.publish(publication),
                    Request::SetTls(context) => self.sockets.sessions.context = context,
                    Request::Stop => stops = true,
                }
            }
            self.carry_out(replies)?;
            let (links, unsent) = self.cluster.link_totals();
            self.shared.links.store(links, Ordering::Relaxed);
            self.shared.unsent_bytes.store(unsent, Ordering::Relaxed);
            if stops {
                return self.file.save(&self.cluster.nodes_conf(), true);
            }
        }
    }

    fn carry_out(&mut self, replies: Vec<Reply>) -> io::Result<()> {
        let mut events = Vec::new();
        while let Some(output) = self.cluster.poll() {
            match output {
                Output::Save { conf, sync } => self.file.save(&conf, sync).map_err(|error| {
                    let path = self.file.path().display();
                    io::Error::new(error.kind(), format!("cannot save {path}: {error}"))
                })?,
                Output::RoutingChanged => {
                    events.push(Event::Routing(Arc::new(self.cluster.routing())))
                }
                Output::Act(action) => events.push(Event::Act(action)),
                Output::Connect { link, host, port } => {
                    self.sockets.connect(link, host, port, &mut self.cluster)
                }
                Output::Send { link, bytes } => self.sockets.send(link, bytes, &mut self.cluster),
                Output::Close(link) => self.sockets.close(link),
            }
        }
        if !(events.is_empty() && replies.is_empty()) {
            self.shared.post(events);
            replies.into_iter().for_each(|reply| reply());
            (self.wake)();
        }
        Ok(())
    }
}

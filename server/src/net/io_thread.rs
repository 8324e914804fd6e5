//! An I/O loop on a thread of its own, joined to the main thread by two lanes.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use ring::{Doorbell, Options, Socket};

use super::io_loop::IoLoop;
use super::lane::{Receiver, Sender, lane};
use super::{Port, Shared};
use crate::config::CpuList;
use crate::mail::{Batch, Outbox};
use crate::process::threads;

/// How soon a full lane is tried again.
pub const LANE_RETRY: Duration = Duration::from_micros(200);

enum Order {
    Listen(Socket, Port),
    Stop,
}

/// The main thread's end.
pub struct IoThread {
    batches: Receiver<Batch>,
    outboxes: Sender<Outbox>,
    orders: mpsc::Sender<Order>,
    doorbell: Arc<Doorbell>,
    thread: JoinHandle<()>,
}

impl IoThread {
    pub fn start(
        number: usize,
        options: &Options,
        cpus: &CpuList,
        shared: &Arc<Shared>,
    ) -> io::Result<Self> {
        let (send_batches, batches) = lane();
        let (outboxes, receive_outboxes) = lane();
        let (orders, receive_orders) = mpsc::channel();
        let (report, started) = mpsc::channel();
        let doorbell = shared.doorbells[number].clone();
        let (options, shared) = (options.clone(), shared.clone());
        let thread =
            threads::spawn(format!("io-{}", number + 1), cpus, move || {
                match IoLoop::new(number, &options, shared.clone()) {
                    Ok(io) => {
                        let _ = report.send(Ok(()));
                        serve(io, send_batches, receive_outboxes, &receive_orders, &shared);
                    }
                    Err(error) => drop(report.send(Err(error))),
                }
            })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { batches, outboxes, orders, doorbell, thread })
    }

    pub fn has_batch(&self) -> bool {
        !self.batches.is_empty()
    }

    pub fn receive(&mut self, batch: &mut Batch) -> bool {
        self.batches.receive(batch)
    }

    pub fn send(&mut self, outbox: &mut Outbox) -> bool {
        let sent = self.outboxes.send(outbox);
        self.doorbell.ring();
        sent
    }

    pub fn listen(&self, listener: Socket, port: Port) {
        self.order(Order::Listen(listener, port));
    }

    pub fn stop(self) {
        self.order(Order::Stop);
        let _ = self.thread.join();
    }

    fn order(&self, order: Order) {
        self.orders.send(order).expect("the thread runs until it is told to stop");
        self.doorbell.ring();
    }
}

fn serve(
    mut io: IoLoop,
    mut batches: Sender<Batch>,
    mut outboxes: Receiver<Outbox>,
    orders: &mpsc::Receiver<Order>,
    shared: &Shared,
) {
    let mut outbox = Outbox::default();
    loop {
        let mut order = None;
        let timeout = if io.batch().is_empty() { Duration::MAX } else { LANE_RETRY };
        io.turn(timeout, || {
            order = orders.try_recv().ok();
            order.is_some() || !outboxes.is_empty()
        });
        while outboxes.receive(&mut outbox) {
            io.deliver(&mut outbox);
        }
        if !io.batch().is_empty() {
            batches.send(io.batch());
            shared.waker.thread.unpark();
        }
        match order {
            Some(Order::Listen(listener, port)) => io.listen(listener, port),
            Some(Order::Stop) => return io.stop(),
            None => {}
        }
    }
}

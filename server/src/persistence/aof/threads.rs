//! The two threads of the log. One writes, so that the other may take long over a sync.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use super::log::{Log, RoundBytes};
use crate::config::CpuList;
use crate::net::Waker;
use crate::persistence::Round;
use crate::process::threads;

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

enum Order {
    Append(Round, RoundBytes),
    Run(Box<dyn FnOnce(&Log) + Send>),
}

#[derive(Clone)]
pub struct LogThreads {
    pub log: Arc<Log>,
    syncs_each_second: Arc<AtomicBool>,
    orders: Sender<Order>,
}

impl LogThreads {
    pub fn start(cpus: &CpuList, waker: &Waker) -> io::Result<Self> {
        let (orders, received) = channel();
        let this = Self { log: Arc::default(), syncs_each_second: Arc::default(), orders };
        let (log, main) = (this.log.clone(), waker.clone());
        threads::spawn("aof-write", cpus, move || write(&log, &received, &main))?;
        let (log, is_on, main) = (this.log.clone(), this.syncs_each_second.clone(), waker.clone());
        threads::spawn("aof-sync", cpus, move || sync(&log, &is_on, &main))?;
        Ok(this)
    }

    pub fn set_policy(&self, always: bool, each_second: bool) {
        self.log.syncs_always.store(always, Relaxed);
        self.syncs_each_second.store(each_second || always, Relaxed);
    }

    pub fn append(&self, round: Round, effects: RoundBytes) {
        self.order(Order::Append(round, effects));
    }

    /// Runs `work` on the writing thread, after the rounds that were appended before.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Log) -> T + Send + 'static,
    ) -> Receiver<T> {
        let (answer, answered) = channel();
        self.order(Order::Run(Box::new(move |log| drop(answer.send(work(log))))));
        answered
    }

    fn order(&self, order: Order) {
        self.orders.send(order).expect("the thread lives as long as a sender does");
    }
}

fn write(log: &Log, orders: &Receiver<Order>, main: &Waker) {
    let mut patience = Duration::MAX;
    loop {
        let first = match orders.recv_timeout(patience) {
            Err(RecvTimeoutError::Disconnected) => return,
            order => order.ok(),
        };
        for order in first.into_iter().chain(orders.try_iter()) {
            match order {
                Order::Append(round, effects) => log.append(round, effects),
                Order::Run(work) => work(log),
            }
        }
        patience = if log.flush() { Duration::MAX } else { RETRY_INTERVAL };
        main.wake();
    }
}

fn sync(log: &Log, is_on: &AtomicBool, main: &Waker) {
    let mut took = Duration::ZERO;
    loop {
        std::thread::sleep(SYNC_INTERVAL.saturating_sub(took));
        let start = Instant::now();
        if is_on.load(Relaxed) {
            log.sync();
            main.wake();
        }
        took = start.elapsed();
        log.progress.late_syncs.fetch_add(u64::from(took > SYNC_INTERVAL), Relaxed);
    }
}

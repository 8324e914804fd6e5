//! The threads that run errands. A few stay for the next one, since starting a thread can take
//! longer than a small errand does.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::command::Finish;
use crate::config::CpuList;
use crate::net::Waker;
use crate::process::threads;

const MOST_IDLE: usize = 4;

type Task = Box<dyn FnOnce() -> Finish + Send>;

/// Its thread ends when this is dropped.
pub struct Worker {
    work: Sender<Task>,
    results: Receiver<(Finish, Duration)>,
}

impl Worker {
    fn start(cpus: &CpuList, main: Waker) -> io::Result<Self> {
        let ((work, inbox), (report, results)) = (channel::<Task>(), channel());
        threads::spawn("errand", cpus, move || {
            for work in inbox {
                let started = Instant::now();
                let _ = report.send((work(), started.elapsed()));
                main.wake();
            }
        })?;
        Ok(Self { work, results })
    }

    /// The rest of the errand, and the time that its work took, once that is done.
    pub fn result(&self) -> Option<(Finish, Duration)> {
        self.results.try_recv().ok()
    }
}

#[derive(Default)]
pub struct Workers {
    idle: Vec<Worker>,
}

impl Workers {
    /// `main` is woken when the work is done.
    pub fn assign(&mut self, work: Task, cpus: &CpuList, main: &Waker) -> io::Result<Worker> {
        let worker = self.idle.pop().map_or_else(|| Worker::start(cpus, main.clone()), Ok)?;
        worker.work.send(work).expect("its thread lives as long as the worker");
        Ok(worker)
    }

    pub fn take_back(&mut self, worker: Worker) {
        if self.idle.len() < MOST_IDLE {
            self.idle.push(worker);
        }
    }
}

//! The load generator.
//!
//! A connection sends a batch of `depth` commands in one write and waits for all of their replies,
//! as `redis-benchmark -P` does. In a closed loop it then sends the next at once. At a fixed rate
//! batches fall due on a schedule and go to the connection that has been free longest; if none is
//! free the wait counts as latency, so a stall cannot hide the requests it held back.

mod audience;
pub mod check;
pub mod keys;
pub mod preload;
pub mod target;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use hdrhistogram::Histogram;
use ring::{Chunk, Event, Ring, SocketId};

use crate::workload::template::Script;
use crate::{host, sockets};
use audience::Audience;
use check::{Batch, Checker};
use keys::{Chooser, Order};
use target::Target;

/// A server that makes no progress for this long fails the run.
const PATIENCE: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const SHARED_TAIL_BYTES: usize = 8 << 10;

#[derive(Clone, Copy)]
pub struct Traffic {
    pub connections: usize,
    /// Commands in a batch, rounded up to whole requests.
    pub depth: usize,
    /// Commands a second over all connections; `None` for a closed loop.
    pub rate: Option<f64>,
    pub order: Order,
}

impl Default for Traffic {
    fn default() -> Self {
        Self { connections: 50, depth: 1, rate: None, order: Order::Uniform }
    }
}

#[derive(Clone, Copy)]
pub enum Limit {
    Time(Duration),
    Requests(u64),
}

pub struct Outcome {
    /// Until the last reply.
    pub elapsed: Duration,
    pub generator_cpu: Duration,
    /// In nanoseconds, one for each command.
    latencies: Histogram<u64>,
}

impl Outcome {
    pub fn commands(&self) -> u64 {
        self.latencies.len()
    }

    pub fn per_second(&self) -> f64 {
        self.commands() as f64 / self.elapsed.as_secs_f64()
    }

    pub fn latency_micros(&self, percentile: f64) -> f64 {
        self.latencies.value_at_percentile(percentile) as f64 / 1e3
    }

    /// That much CPU time as a share of one core.
    pub fn cpu_share(&self, cpu: Duration) -> f64 {
        cpu.div_duration_f64(self.elapsed)
    }
}

struct Connection {
    /// Copies of the request. Only their digits are rewritten, and the ring sends them in place.
    requests: Chunk,
    batch: Batch,
    /// When the batch was due.
    started: Instant,
    session: Option<Box<tls::Session>>,
}

pub struct Generator {
    ring: Ring,
    script: Script,
    /// The constant end of a large request, cut from the script. One copy stays in the cache.
    shared_tail: Option<Chunk>,
    chooser: Chooser,
    checker: Checker,
    /// By socket index.
    connections: Vec<Connection>,
    free: VecDeque<SocketId>,
    audience: Audience,
    batch_requests: usize,
    rate: Option<f64>,
}

impl Generator {
    pub fn connect(
        target: &Target,
        mut script: Script,
        traffic: Traffic,
        seed: u64,
    ) -> Result<Self> {
        let batch_requests = traffic.depth.div_ceil(script.commands);
        let shared_tail = match target {
            Target::Tls(..) => None,
            _ => script.request.split_off_tail(SHARED_TAIL_BYTES).map(Chunk::new),
        };
        let sockets = traffic.connections + script.subscribers;
        let mut ring = sockets::open_ring(sockets, script.reply.bytes().len())?;
        let (mut free, mut connections) = (VecDeque::new(), Vec::new());
        for _ in 0..traffic.connections {
            let (socket, session) = target.open()?;
            if script.is_resp3 {
                target::switch_to_resp3(&socket)?;
            }
            free.push_back(ring.adopt(socket));
            connections.push(Connection {
                requests: Chunk::new(script.request.bytes().repeat(batch_requests)),
                batch: Batch::default(),
                started: Instant::now(),
                session: session.map(Box::new),
            });
        }
        Ok(Self {
            audience: Audience::gather(target, &script, &mut ring)?,
            ring,
            chooser: Chooser::new(&script, traffic.order, seed)?,
            checker: Checker::new(&script, batch_requests),
            connections,
            free,
            batch_requests,
            rate: traffic.rate,
            script,
            shared_tail,
        })
    }

    /// Sends until the limit and waits for every reply. Tells `progress` the share that is done.
    pub fn run(&mut self, limit: Limit, progress: impl Fn(f64)) -> Result<Outcome> {
        let mut latencies = Histogram::new_with_max(3600 * 1_000_000_000, 3)?;
        let cpu_before = host::own_cpu_time()?;
        let start = Instant::now();
        let (mut last_heard, mut last_progress) = (start, start);
        let mut sent = 0;
        loop {
            let now = Instant::now();
            let mut next = self.next_batch(limit, sent, now - start);
            while let Some((due, requests)) = next
                && start + due <= now
                && !self.must_wait_for_audience()
                && let Some(id) = self.free.pop_front()
            {
                self.send(id, requests, start + due)?;
                sent += requests as u64;
                next = self.next_batch(limit, sent, now - start);
            }

            if self.free.len() == self.connections.len() && !self.audience.lags_by(0) {
                last_heard = now;
                if next.is_none() {
                    let generator_cpu = host::own_cpu_time()? - cpu_before;
                    return Ok(Outcome { elapsed: now - start, generator_cpu, latencies });
                }
            }
            ensure!(now - last_heard < PATIENCE, "the server has been silent for {PATIENCE:?}");
            if now - last_progress >= PROGRESS_INTERVAL {
                last_progress = now;
                progress(match limit {
                    Limit::Time(time) => (now - start).div_duration_f64(time),
                    Limit::Requests(requests) => sent as f64 / requests as f64,
                });
            }

            let timeout = match next {
                Some((due, _)) if !self.free.is_empty() && !self.must_wait_for_audience() => {
                    due.saturating_sub(start.elapsed())
                }
                _ => PROGRESS_INTERVAL,
            };
            if self.receive(timeout, &mut latencies)? {
                last_heard = now;
            }
        }
    }

    /// A server gains nothing by piling messages up.
    fn must_wait_for_audience(&self) -> bool {
        self.audience.lags_by(2 * self.connections.len() * self.batch_requests)
    }

    /// When the batch after `sent` requests is due, and its size; `None` past the limit.
    fn next_batch(&self, limit: Limit, sent: u64, elapsed: Duration) -> Option<(Duration, usize)> {
        let commands = sent as f64 * self.script.commands as f64;
        let due = self.rate.map_or(elapsed, |rate| Duration::from_secs_f64(commands / rate));
        match limit {
            Limit::Time(time) => (sent == 0 || due < time).then_some((due, self.batch_requests)),
            Limit::Requests(total) => {
                (sent < total).then(|| (due, self.batch_requests.min((total - sent) as usize)))
            }
        }
    }

    fn send(&mut self, id: SocketId, count: usize, due: Instant) -> Result<()> {
        let Script { request, variables, .. } = &self.script;
        let Connection { requests, batch, started, session } = &mut self.connections[id.index()];
        *started = due;
        batch.begin(count);
        self.audience.expect(count * self.script.messages);
        self.chooser.draw(count, &mut batch.numbers);
        request.fill(Chunk::make_mut(requests).as_mut_slice(), &batch.numbers, variables.len());
        if let Some(session) = session {
            let plain = &requests[..count * request.bytes().len()];
            self.ring.send_with(id, plain.len(), |out| session.send(plain, out))?;
        } else if let Some(tail) = &self.shared_tail {
            for head in requests.chunks(request.bytes().len()).take(count) {
                self.ring.send(id, head);
                self.ring.send_chunk(id, tail.clone());
            }
        } else if count == self.batch_requests {
            self.ring.send_chunk(id, requests.clone());
        } else {
            self.ring.send(id, &requests[..count * request.bytes().len()]);
        }
        Ok(())
    }

    /// Returns whether any reply bytes came.
    fn receive(&mut self, timeout: Duration, latencies: &mut Histogram<u64>) -> Result<bool> {
        let mut result = Ok(false);
        self.ring.turn(Some(timeout), |event| match event {
            _ if result.is_err() => {}
            Event::Received(id, bytes) if id.index() >= self.connections.len() => {
                result = self.audience.receive(id, bytes).map(|()| true);
            }
            Event::Received(id, bytes) => {
                let Connection { batch, started, session, .. } = &mut self.connections[id.index()];
                let mut check = |bytes: &[u8]| match self.checker.check(batch, bytes) {
                    _ if result.is_err() => {}
                    Ok(0) => result = Ok(true),
                    Ok(replies) => {
                        let nanos = started.elapsed().as_nanos() as u64;
                        latencies.saturating_record_n(nanos, replies as u64);
                        if self.checker.is_answered(batch) {
                            self.free.push_back(id);
                        }
                        result = Ok(true);
                    }
                    Err(error) => result = Err(error.into()),
                };
                let Some(session) = session else { return check(bytes) };
                if let Err(error) = session.receive(bytes, check) {
                    result = Err(error.into());
                }
            }
            Event::EndOfInput(_) | Event::Closed(_) => {
                result = Err(anyhow!("the server closed a connection"));
            }
            Event::Sent(..)
            | Event::Accepted { .. }
            | Event::AcceptFailed(_)
            | Event::Filled(..) => {}
        })?;
        result
    }
}

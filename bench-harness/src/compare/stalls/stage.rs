//! A server, with the data that the next event needs. What an event leaves whole is kept.

use std::time::{Duration, Instant};

use anyhow::Result;
use testkit::encode;

use super::bulk::{Bulk, request};
use super::data::{Key, MILLION, Scale, USUAL, Value};
use super::events::{Action, Event, Spoils};
use super::slow_disk::SlowDisk;
use super::{Options, Outcome, bystander};
use crate::compare::Bench;
use crate::compare::persistence::{Data, millis_since};
use crate::compare::servers::{Contender, Program, Server};
use crate::host;
use crate::load::preload::preload;
use crate::workload::{Size, Workload};

/// A server is at rest once it uses less than a third of a CPU for this long.
const REST: Duration = Duration::from_millis(60);
const REST_PATIENCE: Duration = Duration::from_secs(20);

pub struct Stage<'a> {
    pub server: Server,
    pub scale: Scale,
    pub keys: Data,
    has_keys: bool,
    held: Vec<Key>,
    start: Box<dyn Fn() -> Result<Server> + Sync + 'a>,
}

impl<'a> Stage<'a> {
    pub fn new(bench: &'a Bench, program: &'a Program, options: &'a Options) -> Result<Self> {
        let config = options.ringkv_config.as_deref();
        let config = config.filter(|_| program.contender == Contender::Ringkv);
        let disk = SlowDisk::build()?;
        let start = Box::new(move || {
            program.start_configured(
                config,
                &disk.library(),
                bench.io_threads[0],
                &bench.shared_cpus,
            )
        });
        let scale = Scale(options.scale);
        let size = Size::new(scale.of(4 * MILLION).try_into()?, 1);
        let keys = Data { writes: Workload::named("set")?, size };
        Ok(Self { server: start()?, scale, keys, has_keys: false, held: Vec::new(), start })
    }

    pub fn play(&mut self, event: &Event) -> Result<Outcome> {
        match event.action {
            Action::Grow(..) => self.start_afresh()?,
            _ => self.hold(&[&USUAL, event.needs].concat())?,
        }
        let outcome = event.action.play(self)?;
        self.delete("result")?;
        match event.spoils {
            Spoils::Nothing => {}
            Spoils::Key(key) => self.forget(key)?,
            Spoils::Server => self.start_afresh()?,
        }
        // It would take CPU time from the next server.
        self.wait_for_rest().map(|()| outcome)
    }

    pub fn bulk(&self) -> Result<Bulk> {
        Bulk::connect(&self.server)
    }

    /// The bystander stays for what the server still does after `event`, which returns its time.
    pub fn watch(&self, event: impl FnOnce() -> Result<f64>) -> Result<Outcome> {
        bystander::watch(&self.server, || {
            let time = event()?;
            self.wait_for_rest().map(|()| time)
        })
    }

    pub fn time(&self, event: impl FnOnce() -> Result<()>) -> Result<Outcome> {
        self.wait_for_rest()?;
        self.watch(|| {
            let start = Instant::now();
            event().map(|()| millis_since(start))
        })
    }

    fn start_afresh(&mut self) -> Result<()> {
        (self.server, self.has_keys, self.held) = ((self.start)()?, false, Vec::new());
        Ok(())
    }

    fn hold(&mut self, wanted: &[Key]) -> Result<()> {
        if !std::mem::replace(&mut self.has_keys, true) {
            preload(&self.server.target, self.keys.writes.data, self.keys.size, |_| {})?;
        }
        for key in self.held.clone().into_iter().filter(|key| !wanted.contains(key)) {
            self.forget(key)?;
        }
        let (mut bulk, scale) = (self.bulk()?, self.scale);
        for &(name, value) in wanted.iter().filter(|key| !self.held.contains(key)) {
            let set = |value: &[u8]| encode(&[b"SET", name.as_bytes(), value]);
            match value {
                Value::Collection(items) => bulk.feed(scale.batches(name, items)),
                Value::Places => bulk.feed(scale.places(name)),
                Value::String => bulk.exchange(&set(&scale.string()), 1),
                Value::Text => bulk.exchange(&set(scale.text(name).as_bytes()), 1),
            }?;
        }
        self.held = wanted.to_vec();
        self.wait_for_rest()
    }

    fn forget(&mut self, key: Key) -> Result<()> {
        self.held.retain(|held| *held != key);
        self.delete(key.0)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.bulk()?.exchange(&request(&format!("UNLINK {name}")), 1)
    }

    fn wait_for_rest(&self) -> Result<()> {
        let (start, pid) = (Instant::now(), self.server.pid());
        loop {
            let before = host::cpu_time(pid)?;
            std::thread::sleep(REST);
            if host::cpu_time(pid)? - before < REST / 3 || start.elapsed() > REST_PATIENCE {
                return Ok(());
            }
        }
    }
}

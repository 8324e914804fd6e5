//! Starts and ends the servers under comparison.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use nix::sched::sched_setaffinity;
use nix::sys::{prctl, signal::Signal};
use nix::unistd::Pid;
use serde::Serialize;
use tempfile::TempDir;
use testkit::Client;

use crate::host;
use crate::load::target::Target;
use crate::load::{Generator, Limit, Traffic};
use crate::workload::{Size, Workload};

const START_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Contender {
    Ringkv,
    Redis,
    Valkey,
    Ceiling,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ringkv => "ringkv",
            Self::Redis => "Redis",
            Self::Valkey => "Valkey",
            Self::Ceiling => "ceiling",
        }
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Redis | Self::Valkey)
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Cpus {
    pub server: usize,
    pub load: usize,
    /// For all but the main thread of a server with I/O threads.
    pub io: usize,
}

/// A server program that takes Redis' command line.
pub struct Program {
    pub contender: Contender,
    pub path: PathBuf,
    pub extra_arguments: Vec<String>,
}

impl Program {
    pub fn version(&self) -> Result<String> {
        let output = Command::new(&self.path).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", self.path.display()))?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn command(&self, io_threads: usize, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(["--bind", "127.0.0.1", "--save", "", "--appendonly", "no"]);
        command.args(["--tcp-backlog", "4096", "--io-threads", &io_threads.to_string()]);
        command.args(arguments).args(&self.extra_arguments);
        command
    }

    /// For work that a server spreads over threads or children. It may run on any of `cpus`.
    pub fn start_unpinned(&self, arguments: &[&str], cpus: &[usize]) -> Result<Server> {
        self.start_on(1, arguments, cpus)
    }

    pub fn start_on(
        &self,
        io_threads: usize,
        arguments: &[&str],
        cpus: &[usize],
    ) -> Result<Server> {
        let mut server = Server::start(self.contender, self.command(io_threads, arguments), cpus)?;
        server.io_threads = io_threads;
        Ok(server)
    }

    /// Unpinned, and on a file that may have been written for a system service.
    pub fn start_configured(
        &self,
        config: Option<&Path>,
        preloaded: &Path,
        io_threads: usize,
        cpus: &[usize],
    ) -> Result<Server> {
        let in_place = ["--daemonize", "no", "--dir", ".", "--logfile", "", "--pidfile", ""];
        let mut command = Command::new(&self.path);
        command
            .env("LD_PRELOAD", preloaded)
            .args(config)
            .args(self.command(io_threads, &in_place).get_args());
        Server::start(self.contender, command, cpus)
    }

    pub fn start(&self, io_threads: usize, cpus: Cpus) -> Result<Server> {
        self.start_pinned(io_threads, &[], cpus.server, &[cpus.io])
    }

    pub fn start_pinned(
        &self,
        io_threads: usize,
        arguments: &[&str],
        main_cpu: usize,
        io_cpus: &[usize],
    ) -> Result<Server> {
        let server = self.start_on(io_threads, arguments, &[main_cpu])?;
        if io_threads > 1 {
            // A reply shows that the server is past starting its threads.
            drop(server.open_idle_connections(1)?);
            for thread in host::threads_of(server.pid())? {
                if thread != server.pid() {
                    sched_setaffinity(thread, &host::cpu_set(io_cpus)?)?;
                }
            }
        }
        Ok(server)
    }
}

/// A running server. Dropping it kills the process.
pub struct Server {
    pub contender: Contender,
    /// Where load goes.
    pub target: Target,
    pub io_threads: usize,
    port: u16,
    command: Command,
    child: Child,
    dir: TempDir,
}

impl Server {
    pub fn ceiling(
        workload: &Workload,
        size: Size,
        connections: usize,
        cpu: usize,
    ) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([
            "ceiling".to_owned(),
            format!("--workload={}", workload.name),
            format!("--members={}", size.members),
            format!("--value-size={}", size.value_bytes),
            format!("--connections={connections}"),
        ]);
        Self::start(Contender::Ceiling, command, &[cpu])
    }

    fn start(contender: Contender, mut command: Command, cpus: &[usize]) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let log = File::create(dir.path().join("log"))?;
        command.current_dir(&dir).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        confine(&mut command, cpus)?;
        let (child, port) = spawn(&mut command)?;
        let mut server =
            Self { contender, target: loopback(port), io_threads: 1, port, command, child, dir };
        server.wait_until_listening().map(|()| server)
    }

    /// Kills it, and starts another on its files. Returns when that was started.
    pub fn restart(&mut self) -> Result<Instant> {
        self.child.kill().and_then(|()| self.child.wait())?;
        let started = Instant::now();
        (self.child, self.port) = spawn(&mut self.command)?;
        self.target = loopback(self.port);
        self.wait_until_listening().map(|()| started)
    }

    fn wait_until_listening(&mut self) -> Result<()> {
        let started = Instant::now();
        while self.target.connect().is_err() {
            if self.child.try_wait()?.is_some() || started.elapsed() > START_PATIENCE {
                bail!("it did not start; {}", self.describe());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    pub fn configure(&self, name: &str, value: impl ToString) -> Result<()> {
        let reply = self.client()?.try_call(&["CONFIG", "SET", name, &value.to_string()])?;
        ensure!(reply.bytes() == b"OK", "{} answers {reply} for {name}", self.contender.name());
        Ok(())
    }

    /// A connection for single commands.
    pub fn client(&self) -> Result<Client> {
        Ok(Client::try_connect((Ipv4Addr::LOCALHOST, self.port))?)
    }

    pub fn folder(&self) -> &Path {
        self.dir.path()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Connections that have each had one PING answered, for as long as the result is held.
    pub fn open_idle_connections(&self, connections: usize) -> Result<Generator> {
        let ping = Workload::named("ping")?;
        let traffic = Traffic { connections, ..Traffic::default() };
        let mut generator =
            Generator::connect(&self.target, ping.script(ping.data.small), traffic, 0)?;
        generator.run(Limit::Requests(connections as u64), |_| {})?;
        Ok(generator)
    }

    /// For error messages.
    pub fn describe(&self) -> String {
        let log = fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        format!("the server was {}, whose log ends:\n{tail}", self.contender.name())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Failure means that it has ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// On a new port each time, since the kernel may be slow to free that of a killed server.
fn spawn(command: &mut Command) -> Result<(Child, u16)> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    command.args(["--port", &port.to_string()]);
    let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
    Ok((child, port))
}

fn loopback(port: u16) -> Target {
    Target::Tcp { host: Ipv4Addr::LOCALHOST.to_string(), port }
}

/// Pins the child before it starts any thread, and has it die with this process, however that ends.
#[allow(unsafe_code)]
fn confine(command: &mut Command, cpus: &[usize]) -> Result<()> {
    let cpus = host::cpu_set(cpus)?;
    let in_child = move || {
        sched_setaffinity(host::THIS_THREAD, &cpus)?;
        Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
    };
    // SAFETY: two plain system calls, which neither allocate nor take a lock.
    unsafe { command.pre_exec(in_child) };
    Ok(())
}

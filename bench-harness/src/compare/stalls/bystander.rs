//! A client that sends one GET at a time, and watches the server's main thread while it waits.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::unistd::Pid;
use socket2::Socket;
use testkit::encode;

use super::Outcome;
use super::scheduling::{exact_main_thread_cpu_time, run_in_real_time};
use crate::compare::persistence::millis_since;
use crate::compare::servers::Server;

const INTERVAL: Duration = Duration::from_micros(200);
/// Between two readings of CPU time. In a long wait they are 1% of it apart.
const STEP: Duration = Duration::from_micros(100);
/// A reading that comes this much too late was held up by a pause of the machine.
const LATENESS: Duration = Duration::from_micros(200);

/// `event` returns its own time.
pub fn watch(server: &Server, event: impl FnOnce() -> Result<f64>) -> Result<Outcome> {
    server.client()?.try_call(&["SET", "bystander", "1"])?;
    let (socket, pid, has_ended) = (server.target.connect()?, server.pid(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let bystander = scope.spawn(|| ask_until(&has_ended, &socket, pid));
        std::thread::sleep(50 * INTERVAL);
        let time = event();
        has_ended.store(true, Ordering::Relaxed);
        let longest = bystander.join().expect("it does not panic");
        Ok(Outcome { time: time?, ..longest? })
    })
}

fn ask_until(has_ended: &AtomicBool, mut socket: &Socket, server: Pid) -> Result<Outcome> {
    run_in_real_time();
    let (request, mut reply) = (encode(&["GET", "bystander"]), [0; 256]);
    let (mut wait, mut stretch) = (0.0_f64, STEP);
    while !has_ended.load(Ordering::Relaxed) {
        let sent = Instant::now();
        socket.write_all(&request)?;
        stretch = stretch.max(cpu_time_until_answered(socket, server)?);
        wait = wait.max(millis_since(sent));
        let length = socket.read(&mut reply)?;
        let text = String::from_utf8_lossy(&reply[..length]);
        ensure!(matches!(&*text, "$1\r\n1\r\n" | "$-1\r\n"), "the bystander is told {text:?}");
        std::thread::sleep(INTERVAL.saturating_sub(sent.elapsed()));
    }
    Ok(Outcome { wait, stretch: stretch.as_secs_f64() * 1e3, time: 0.0 })
}

/// Only readings from before the answer count, so a bystander that wakes late adds nothing.
fn cpu_time_until_answered(socket: &Socket, server: Pid) -> Result<Duration> {
    let answer_comes_within = |limit: Duration| {
        let mut readable = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
        ppoll(&mut readable, Some(limit.into()), None).map(|ready| ready > 0)
    };
    let (mut used, start) = (Duration::ZERO, Instant::now());
    let mut last = exact_main_thread_cpu_time(server)?;
    loop {
        let step = STEP.max(start.elapsed() / 100);
        if answer_comes_within(step)? {
            return Ok(used);
        }
        let now = exact_main_thread_cpu_time(server)?;
        if answer_comes_within(Duration::ZERO)? {
            return Ok(used);
        }
        // A virtual machine's pauses are charged to the thread that was running.
        used += (now - last).min(step + LATENESS);
        last = now;
    }
}

//! Starting, stopping, threads and the choice of backend.

use std::fs;
use std::process::Command;

use nix::libc;
use nix::sys::signal::Signal;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use testkit::{Launch, eventually};

use crate::support::{BINARY, Process, on_every_setup, ringkv};

on_every_setup!(
    signals_and_shutdown_end_the_server_cleanly,
    a_restart_right_after_a_kill_gets_its_port,
    an_idle_server_rests,
    a_daemon_writes_its_pid_and_log,
);

fn signals_and_shutdown_end_the_server_cleanly(launch: Launch) {
    let launch = launch.args(["--pidfile", "server.pid"]);
    for signal in [Some(Signal::SIGTERM), Some(Signal::SIGINT), None] {
        let mut server = launch.start();
        let pid_file = server.dir().join("server.pid");
        assert_eq!(fs::read_to_string(&pid_file).unwrap(), format!("{}\n", server.pid()));
        Process::of(&server).signal(Signal::SIGHUP);

        // Neither a client that is halfway through a request nor one that never reads holds it up.
        let (mut client, halfway, deaf) = (server.connect(), server.connect(), server.connect());
        client.check(r#"SET k "x"*1000000"#, "+OK");
        halfway.send_raw("*2\r\n$3\r\nGE");
        deaf.send_raw("GET k\r\n".repeat(100));
        match signal {
            Some(signal) => Process::of(&server).signal(signal),
            None => client.send("SHUTDOWN NOSAVE"),
        }
        client.expect("(closed)");
        assert_eq!(server.wait_for_exit().code(), Some(0), "{signal:?}");
        assert!(!pid_file.exists());
    }
}

fn a_restart_right_after_a_kill_gets_its_port(launch: Launch) {
    let mut server = launch.args(["--unixsocket", "s"]).start();
    let mut left_open = Vec::new();
    for _ in 0..5 {
        let mut client = server.connect();
        client.check("INCR n", ":1");
        left_open.push(client);
        server.restart().unwrap();
    }
}

fn an_idle_server_rests(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    client.check("SET k v EX 1000", "+OK");
    Process::of(&server).assert_resting();
}

fn a_daemon_writes_its_pid_and_log(launch: Launch) {
    /// A daemon is not our child, so nothing else would end it if the test failed.
    struct Daemon(Process);
    impl Drop for Daemon {
        fn drop(&mut self) {
            self.0.signal(Signal::SIGTERM);
        }
    }

    let launch = launch.args(["--daemonize", "yes", "--pidfile", "d.pid", "--logfile", "d.log"]);
    let mut parent = launch.spawn().unwrap();
    assert!(parent.wait_for_exit().success());
    let read = |name| fs::read_to_string(parent.dir().join(name)).unwrap_or_default();
    eventually("the daemon writes its pid", || read("d.pid").ends_with('\n'));
    let daemon = Daemon(Process(read("d.pid").trim().parse().unwrap()));
    assert_ne!(daemon.0.0, parent.pid());
    assert_eq!(parent.connect().info::<u32>("process_id"), daemon.0.0);
    assert!(read("d.log").contains("Ready to accept connections"));
    assert_eq!(parent.log(), "");

    drop(daemon);
    eventually("the daemon removes its pid", || read("d.pid").is_empty());
}

#[test]
fn a_port_in_use_stops_the_start() {
    let first = ringkv().start();
    let mut second = ringkv().args(["--port", &first.port().to_string()]).spawn().unwrap();
    assert_eq!(second.wait_for_exit().code(), Some(1));
    assert!(second.log().contains(&format!("127.0.0.1:{}: Address already in use", first.port())));
}

#[test]
fn threads_are_named_counted_and_pinned() {
    let allowed = Process(std::process::id()).threads("Cpus_allowed_list").remove(0);
    let cpu = allowed.split([',', '-']).next().unwrap();
    let pinned = ringkv().args(["--server-cpulist", cpu, "--bio-cpulist", cpu]);

    let server = pinned.clone().args(["--io-threads", "3"]).start();
    assert!(server.log().contains("I/O threads: 3 (set by io-threads)"));
    server.connect().check("CONFIG GET io-threads", r#"["io-threads", "3"]"#);
    let process = Process::of(&server);
    eventually("the threads have their names", || {
        let names = process.threads("Name");
        let count = |prefix| names.iter().filter(|name| name.starts_with(prefix)).count();
        [count("ringkv-server"), count("io-"), count("lazy-free")] == [1, 2, 1]
    });
    let threads = process.threads("Name").into_iter().zip(process.threads("Cpus_allowed_list"));
    for (name, cpus) in threads.filter(|(name, _)| name != "signals") {
        assert_eq!(cpus, cpu, "{name}");
    }

    let server = pinned.start();
    assert!(server.log().contains("I/O threads: 1 (io-threads auto, 1 usable core)"));
    server.connect().check("CONFIG GET io-threads", r#"["io-threads", "1"]"#);
}

#[test]
fn where_io_uring_is_denied_the_server_runs_on_epoll_and_says_why() {
    assert!(ringkv().start().log().contains("I/O backend: io_uring"));
    for errno in [libc::EPERM, libc::ENOSYS] {
        // A filter holds for the thread that installs it, and for the processes that it starts.
        let denied = std::thread::spawn(move || {
            let calls = [(libc::SYS_io_uring_setup, Vec::new())].into();
            let (deny, arch) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH);
            let filter =
                SeccompFilter::new(calls, SeccompAction::Allow, deny, arch.try_into().unwrap());
            seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();

            let server = ringkv().args(["--io-threads", "3"]).start();
            server.connect().check("PING", "+PONG");
            let log = server.log();
            assert!(log.contains("I/O backend: epoll") && log.contains("seccomp"), "{log}");

            let refusal = ringkv().args(["--io-backend", "io_uring"]).try_start().err().unwrap();
            assert!(refusal.to_string().contains("seccomp"), "{refusal}");
        });
        denied.join().unwrap();
    }
}

#[test]
fn help_and_version_start_nothing() {
    for (flag, text) in [("--version", env!("CARGO_PKG_VERSION")), ("--help", "ringkv-server")] {
        let output = Command::new(BINARY).arg(flag).output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8_lossy(&output.stdout).contains(text), "{output:?}");
    }
}

//! The server under a service manager, syslog and logrotate, and `--check`.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use testkit::PATIENCE;

use crate::support::{BINARY, ringkv};

struct Mailbox(UnixDatagram);

impl Mailbox {
    fn at(path: &Path) -> Self {
        let socket = UnixDatagram::bind(path).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    fn wait_for(&self, text: &str) -> String {
        let mut buffer = [0; 4096];
        loop {
            let length = self.0.recv(&mut buffer).expect(text);
            let message = String::from_utf8_lossy(&buffer[..length]);
            if message.contains(text) {
                return message.into();
            }
        }
    }
}

#[test]
fn systemd_hears_of_the_start_and_the_stop() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notify");
    let systemd = Mailbox::at(&path);
    let launch = ringkv().wrapped_in(&["env", &format!("NOTIFY_SOCKET={}", path.display())]);
    let server = launch.args(["--supervised", "auto", "--daemonize", "yes"]).start();
    systemd.wait_for("READY=1");
    let mut client = server.connect();
    assert_eq!(client.info::<String>("process_supervised"), "systemd");
    assert_eq!(client.info::<u32>("process_id"), server.pid());
    client.check("SHUTDOWN", "(closed)");
    systemd.wait_for("STOPPING=1");
}

#[test]
#[ignore = "needs `unshare`; scripts/conformance runs it"]
fn the_log_reaches_syslog_in_a_mount_namespace() {
    let dev = tempfile::tempdir().unwrap();
    let syslog = Mailbox::at(&dev.path().join("log"));
    let script = format!(r#"mount --bind {} /dev && exec "$@""#, dev.path().display());
    let launch =
        ringkv().wrapped_in(&["unshare", "--map-root-user", "--mount", "sh", "-c", &script, "-"]);
    let launch = launch.config("syslog-enabled yes\nsyslog-ident cache\nsyslog-facility local3\n");
    let server = launch.spawn().unwrap();
    let line = syslog.wait_for("Ready");
    let end = format!("cache[{}]: Ready to accept connections", server.pid());
    assert!(line.starts_with("<157>") && line.ends_with(&end), "{line}");
}

#[test]
fn a_log_that_was_moved_away_begins_again() {
    let mut server = ringkv().args(["--logfile", "output.log"]).start();
    let log = server.dir().join("output.log");
    fs::rename(&log, log.with_extension("log.1")).unwrap();
    server.connect().check("SHUTDOWN", "(closed)");
    server.wait_for_exit();
    assert!(server.log().contains("Shut down cleanly") && !server.log().contains("Ready"));
}

#[test]
fn the_oom_score_follows_the_directives_and_the_role() {
    let server = ringkv()
        .args(["--oom-score-adj", "absolute", "--oom-score-adj-values", "700 800 900"])
        .start();
    let score = |process: &str| -> i32 {
        fs::read_to_string(format!("/proc/{process}/oom_score_adj"))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    };
    let (mut client, pid, inherited) = (server.connect(), server.pid().to_string(), score("self"));
    assert_eq!(score(&pid), 700);
    let primary = ringkv().start();
    for (command, expected) in [
        (&*format!("REPLICAOF 127.0.0.1 {}", primary.port()), 800),
        ("CONFIG SET oom-score-adj yes", (inherited + 800).min(1000)),
        ("REPLICAOF NO ONE", (inherited + 700).min(1000)),
        ("CONFIG SET oom-score-adj no", inherited),
    ] {
        client.check(command, "+OK");
        assert_eq!(score(&pid), expected, "after {command}");
    }
}

#[test]
fn cpus_of_a_larger_host_cost_only_a_warning() {
    let server = ringkv().args(["--server-cpulist", "1023", "--bio-cpulist", "1023"]).start();
    server.connect().check("PING", "+PONG");
    assert!(server.log().contains("Cannot pin thread main to CPUs 1023"));
}

#[test]
fn check_judges_a_file_and_leaves_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    for (text, code, clue) in [
        ("logfile a.log\npidfile a.pid\nhz 5\n", 0, "no effect here: hz"),
        ("tcp-backlog 2000000000\n", 0, "fix: sysctl -w net.core.somaxconn=2000000000"),
        ("port 1\nmaxmemroy 1\n", 1, "a.conf:2: unknown directive"),
        ("loadmodule a.so\n", 1, "does not support modules"),
        ("user a on +nosuch\n", 1, "ERROR   Error in user declaration 'a'"),
        ("logfile absent/a.log\n", 1, "change `logfile`"),
        ("logfile .\n", 1, "change `logfile`"),
        ("bind 192.0.2.1\n", 1, "cannot listen on 192.0.2.1"),
        ("bind 127.0.0.1 -192.0.2.1\n", 0, "Errors: 0"),
        ("metrics-port 6379\n", 1, "change `metrics-port`"),
        (&format!("unixsocket {}\n", "a".repeat(200)), 1, "choose a shorter path"),
        ("bio-cpulist 1023\n", 0, "`bio-cpulist 1023` names no CPU"),
    ] {
        fs::write(folder.path().join("a.conf"), text).unwrap();
        let output =
            Command::new(BINARY).args(["--check", "a.conf"]).current_dir(&folder).output().unwrap();
        let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(code) && report.contains(clue), "{report}");
        assert!(!report.contains("overcommit"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

//! These change the whole process, so each runs its subject in a child.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

use super::*;
use crate::config::{Config, CpuList, LogLevel};

/// Runs the calling test again in an empty folder, where this call runs `subject` and exits.
fn in_child(subject: impl FnOnce()) -> Output {
    const IS_CHILD: &str = "RINGKV_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        subject();
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env(IS_CHILD, "1")
        .current_dir(&folder)
        .output()
        .unwrap()
}

#[track_caller]
fn passes_in_child(subject: impl FnOnce()) {
    let output = in_child(|| {
        subject();
        println!("the subject ran");
    });
    let passed = String::from_utf8_lossy(&output.stdout).contains("the subject ran");
    assert!(passed, "{}", String::from_utf8_lossy(&output.stderr));
}

/// The mark and message of each line, once its prefix has been checked.
fn messages(file: &str) -> Vec<String> {
    let message = |line: &str| {
        let rest = line.strip_prefix(&format!("{}:M ", std::process::id())).unwrap();
        let (_, rest) =
            chrono::NaiveDateTime::parse_and_remainder(rest, "%d %b %Y %H:%M:%S%.3f ").unwrap();
        rest.to_owned()
    };
    fs::read_to_string(file).unwrap().lines().map(message).collect()
}

#[test]
fn the_log_follows_its_level_and_survives_rotation() {
    passes_in_child(|| {
        let config = Config { logfile: Some("log".into()), ..Config::default() };
        logging::init(&config).unwrap();
        let log_at_each_level = || {
            tracing::trace!("t");
            tracing::debug!("d");
            tracing::info!("i");
            tracing::warn!("w");
        };
        log_at_each_level();
        fs::rename("log", "log.1").unwrap();
        std::env::set_current_dir("/").unwrap();
        for level in [LogLevel::Nothing, LogLevel::Debug, LogLevel::Warning] {
            logging::set_level(level);
            log_at_each_level();
        }
        tracing::warn!("name {}", "a\r\n1:M forged\x1b[2J");
        std::env::set_current_dir(config.dir).unwrap();
        assert_eq!(messages("log.1"), ["* i", "# w"]);
        let escaped = r"# name a\r\n1:M forged\u{1b}[2J";
        assert_eq!(messages("log"), [". t", "- d", "* i", "# w", "# w", escaped]);
    });
}

#[test]
fn a_panic_on_any_thread_is_logged_and_aborts() {
    let output = in_child(|| {
        setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
        install_panic_hook();
        let thread = threads::spawn("doomed", &CpuList::default(), || panic!("on purpose"));
        let _ = thread.unwrap().join();
    });
    assert_eq!(output.status.signal(), Some(Signal::SIGABRT as i32));
    let log = String::from_utf8(output.stdout).unwrap();
    assert!(log.contains("thread doomed panicked at ") && log.contains(": on purpose\n"), "{log}");
    assert!(log.contains("threads.rs"), "{log}");
}

/// The test runner's main thread stands in for a thread that predates the mask.
#[test]
fn only_stop_signals_are_passed_on() {
    passes_in_child(|| {
        let (sender, stops) = mpsc::channel();
        signals::watch(move |name| sender.send(name).unwrap()).unwrap();
        for stop in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGTERM] {
            for signal in [Signal::SIGHUP, Signal::SIGPIPE, stop] {
                kill(Pid::this(), signal).unwrap();
            }
            assert_eq!(stops.recv_timeout(Duration::from_secs(60)), Ok(stop));
        }
    });
}

#[test]
fn a_daemon_leads_its_own_session_in_the_same_folder() {
    passes_in_child(|| {
        let folder = std::env::current_dir().unwrap();
        let stdout = nix::unistd::dup(std::io::stdout()).unwrap();
        daemonize().unwrap();
        let detached = fs::read_link("/proc/self/fd/1").unwrap();
        nix::unistd::dup2_stdout(stdout).unwrap();
        assert_eq!(detached.as_os_str(), "/dev/null");
        assert_eq!(getsid(None), Ok(Pid::this()));
        assert_eq!(std::env::current_dir().unwrap(), folder);
    });
}

#[test]
fn the_descriptor_limit_rises_to_fit() {
    passes_in_child(|| {
        let soft_limit = || getrlimit(Resource::RLIMIT_NOFILE).unwrap().0;
        setrlimit(Resource::RLIMIT_NOFILE, 100, 500).unwrap();
        assert_eq!((fit_descriptor_limit(10), soft_limit()), (10, 100));
        assert_eq!((fit_descriptor_limit(200), soft_limit()), (200, 264));
        assert_eq!((fit_descriptor_limit(u32::MAX), soft_limit()), (436, 500));
    });
}

#[test]
fn usage_follows_work() {
    passes_in_child(|| {
        let total = |time: CpuTime| time.user + time.system;
        let (bytes_before, cpu_before) = (resident_bytes().unwrap(), cpu_times());
        let _held = std::hint::black_box(vec![1_u8; 64 << 20]);
        let grown = resident_bytes().unwrap() - bytes_before;
        assert!((56 << 20..80 << 20).contains(&grown), "{grown}");
        assert!(total(cpu_times().process) > total(cpu_before.process));
    });
}

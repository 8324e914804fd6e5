//! Directives, seen from outside the process.

use std::net::Ipv4Addr;
use std::process::Command;

use testkit::{Client, Launch, Reply, eventually};

use crate::support::{Bystander, on_every_setup, ringkv, wait_for_clients};

on_every_setup!(maxclients_turns_the_next_client_away, timeout_closes_only_idle_clients);

#[test]
fn a_file_is_read_and_the_command_line_wins() {
    let text = "\u{feff}# as saved on Windows\r\nMaxMemory 2gb\r\ntimeout 7\r\n\
                requirepass \"two words\"\r\nhash-max-ziplist-entries 9\r\n\
                io-threads-do-reads yes\r\nappendonly no\r\n";
    let server = ringkv().config(text).args(["--timeout", "900"]).start();
    let mut client = server.connect();
    client.check(r#"AUTH "two words""#, "+OK");
    for (name, value) in [
        ("maxmemory", "2147483648"),
        ("timeout", "900"),
        ("hash-max-listpack-entries", "9"),
        ("appendonly", "no"),
        ("save", ""),
    ] {
        client.check(&format!("CONFIG GET {name}"), &format!("[{name:?}, {value:?}]"));
    }
    assert!(!server.log().contains("two words"));
}

#[test]
fn a_mistake_stops_the_start_and_names_its_place() {
    for (text, clues) in [
        ("timeout 1\n\nmaxmemroy 1gb\n", ["server.conf:3", "maxmemory"]),
        ("maxclients many\n", ["server.conf:1", "maxclients"]),
        ("include absent.conf\n", ["server.conf:1", "absent.conf"]),
    ] {
        let mut server = ringkv().config(text).spawn().unwrap();
        assert_eq!(server.wait_for_exit().code(), Some(1));
        assert!(clues.iter().all(|clue| server.log().contains(clue)), "{}", server.log());
    }
}

#[test]
fn dir_holds_relative_paths_and_is_protected() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().display().to_string();
    let server = ringkv().args(["--dir", &path, "--pidfile", "p"]).start();
    assert!(folder.path().join("p").exists());
    let mut client = server.connect();
    client.check("CONFIG GET dir", &format!("[\"dir\", {path:?}]"));
    client.check(
        "CONFIG SET dir ..",
        "-ERR CONFIG SET failed (possibly related to argument 'dir') - can't set protected config",
    );

    let server = ringkv().args(["--enable-protected-configs", "yes"]).start();
    let mut client = server.connect();
    client.check(&format!("CONFIG SET dir {path:?}"), "+OK");
    client.check("CONFIG GET dir", &format!("[\"dir\", {path:?}]"));
}

#[test]
fn loglevel_changes_while_running() {
    let server = ringkv().start();
    let misbehave = || {
        let mut client = server.connect();
        client.send_raw("*x\r\n");
        client.expect("(any error)");
        client.expect("(closed)");
    };
    misbehave();
    assert!(!server.log().contains("protocol error"));
    server.connect().check("CONFIG SET loglevel debug", "+OK");
    misbehave();
    assert!(server.log().contains("protocol error"));
}

fn maxclients_turns_the_next_client_away(launch: Launch) {
    let server = launch.args(["--maxclients", "2"]).start();
    let admit = || {
        let mut client = server.connect();
        client.check("PING", "+PONG");
        client
    };
    let turn_away = || {
        let mut client = server.connect();
        client.expect("-ERR max number of clients reached");
        client.expect("(closed)");
    };
    let (mut first, second) = (admit(), admit());
    turn_away();
    drop(second);
    wait_for_clients(&mut first, 1);
    let _second = admit();
    first.check("CONFIG SET maxclients 3", "+OK");
    let _third = admit();
    turn_away();
    assert_eq!(first.info::<u32>("rejected_connections"), 2);
}

fn timeout_closes_only_idle_clients(launch: Launch) {
    let server = launch.args(["--timeout", "2"]).start();
    let _bystander = Bystander::of(&server);
    let (mut idle, mut halfway) = (server.connect(), server.connect());
    halfway.send_raw("*2\r\n");
    idle.expect("(closed)");
    halfway.expect("(closed)");
}

#[test]
fn maxmemory_refuses_writes_that_grow_and_nothing_else() {
    const FULL: &str = "-OOM command not allowed when used memory > 'maxmemory'.";
    let server = ringkv().start();
    let mut client = server.connect();
    let limit = client.info::<usize>("used_memory") + 8_000_000;
    client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    for size in [200, 100_000] {
        let set = |client: &mut Client, number| client.call(&format!("SET {number} \"x\"*{size}"));
        let stored = (0..16_000_000 / size)
            .find(|&number| matches!(set(&mut client, number), Reply::Error(_)))
            .expect("the limit is reached");
        assert!(stored * size > 4_000_000, "only {stored} values of {size} bytes fit");

        client.check(&format!("CONFIG SET maxmemory {}", limit - 2_000_000), "+OK");
        client.check("APPEND 0 x", FULL);
        client.check("GET 0", &format!("\"x\"*{size}"));
        client.check("EXPIRE 0 100", ":1");
        client.check("DEL 0", ":1");
        client.check("FLUSHALL", "+OK");
        client.check("SET k v", "+OK");
        client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
        eventually("the memory is back", || {
            client.info::<usize>("used_memory") < limit - 6_000_000
        });
    }
}

#[test]
fn the_port_can_be_changed_while_running() {
    let (server, mut other) = (ringkv().start(), ringkv().start());
    let mut client = server.connect();
    let command = format!("CONFIG SET port {}", other.port());
    client.check(&command, "-ERR CONFIG SET failed (possibly related to argument 'port')(...)");
    server.connect().check("SET k v", "+OK");

    other.connect().check("SHUTDOWN", "(closed)");
    other.wait_for_exit();
    client.check(&command, "+OK");
    other.connect().check("GET k", "\"v\"");
}

/// Only a peer outside 127.0.0.0/8 is a stranger, so the test runs again where such an address can
/// be given to the loopback device and nothing else can be reached.
#[test]
#[ignore = "needs `unshare` and `ip`; scripts/conformance runs it"]
fn protected_mode_turns_strangers_away_in_a_network_namespace() {
    const INSIDE: &str = "RINGKV_TEST_IS_IN_A_NAMESPACE";
    const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);
    if std::env::var_os(INSIDE).is_none() {
        let prepare =
            format!(r#"ip link set lo up && ip address add {ADDRESS} dev lo && exec "$@""#);
        let output = Command::new("unshare")
            .args(["--map-root-user", "--net", "sh", "-c", &prepare, "-"])
            .arg(std::env::current_exe().unwrap())
            .args(["--ignored", "protected_mode_turns_strangers_away"])
            .env(INSIDE, "yes")
            .output()
            .unwrap();
        let (report, errors) = (output.stdout.escape_ascii(), output.stderr.escape_ascii());
        assert!(report.to_string().contains("ok. 1 passed"), "{report}\n{errors}");
        return;
    }

    let server = ringkv().args(["--bind", "127.0.0.1", &ADDRESS.to_string()]).start();
    let stranger = || Client::try_connect((ADDRESS, server.port())).unwrap();
    let mut refused = stranger();
    refused.check("SET planted 1", "-DENIED (...)");
    refused.expect("(closed)");

    let mut local = server.connect();
    local.check("EXISTS planted", ":0");
    local.check("CONFIG SET requirepass secret", "+OK");
    stranger().check("AUTH secret", "+OK");
    local.check(r#"CONFIG SET requirepass """#, "+OK");
    stranger().expect("-DENIED (...)");
    local.check("CONFIG SET protected-mode no", "+OK");
    stranger().check("PING", "+PONG");
}

//! `metrics-port`. `scripts/conformance` holds it against Prometheus and redis_exporter.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use testkit::{Launch, Server, eventually, free_port, http_get};

use crate::support::{on_every_setup, ringkv};

on_every_setup!(metrics_follow_the_server_and_hold_no_user_text);

fn start(launch: Launch) -> (Server, u16) {
    let port = free_port();
    (launch.args(["--metrics-port", &port.to_string()]).start(), port)
}

fn metrics_follow_the_server_and_hold_no_user_text(launch: Launch) {
    let (server, port) =
        start(launch.args(["--requirepass", "private", "--slowlog-log-slower-than", "0"]));
    let mut client = server.connect();
    for command in [
        "AUTH private",
        "CLIENT SETNAME private",
        "SET private private EX 100",
        "GET private",
        "LPUSH private private",
        "private private",
        "EVAL \"return redis.error_reply(ARGV[1])\" 0 \"private words\"",
    ] {
        client.call(command);
    }
    let (status, text) = http_get(port, "/metrics?any=thing").unwrap();
    assert!(status == 200 && !text.to_lowercase().contains("private"), "{text}");
    for line in [
        "redis_up 1",
        "ringkv_ready 1",
        "redis_connected_clients 1",
        "redis_keyspace_hits_total 1",
        "redis_rdb_last_bgsave_status 1",
        "redis_slowlog_last_id 5",
        r#"redis_db_keys_expiring{db="db0"} 1"#,
        r#"redis_db_keys{db="db15"} 0"#,
        r#"redis_commands_failed_calls_total{cmd="lpush"} 1"#,
        r#"redis_commands_latencies_usec_bucket{cmd="get",le="+Inf"} 1"#,
        r#"redis_errors_total{err="WRONGTYPE"} 1"#,
        r#"redis_errors_total{err="other"} 1"#,
    ] {
        assert!(text.lines().any(|found| found == line), "no {line} in:\n{text}");
    }
}

#[test]
fn health_tells_ready_from_busy_and_stale() {
    let (server, port) = start(ringkv().args(["--replica-serve-stale-data", "no"]));
    let health = || http_get(port, "/health").unwrap();
    assert_eq!(health(), (200, "ready\n".into()));

    let (script, mut client) = (server.connect(), server.connect());
    client.check("CONFIG SET busy-reply-threshold 10", "+OK");
    script.send("EVAL \"while true do end\" 0");
    eventually("it is busy", || health() == (503, "busy\n".into()));
    assert_eq!(http_get(port, "/live").unwrap().0, 200);
    client.check("SCRIPT KILL", "+OK");
    eventually("it is ready", || health().0 == 200);

    let silent_primary = TcpListener::bind("127.0.0.1:0").unwrap();
    client.check(
        &format!("REPLICAOF 127.0.0.1 {}", silent_primary.local_addr().unwrap().port()),
        "+OK",
    );
    assert_eq!(health(), (503, "stale\n".into()));
}

#[test]
fn health_says_loading_until_the_data_is_there() {
    let source = ringkv().args(["--rdbcompression", "no"]).start();
    source.connect().check(r#"SET k "x"*2000"#, "+OK");
    source.connect().check("SAVE", "+OK");
    let slowly = "key-load-delay 60000000\nloading-process-events-interval-bytes 1024\n";
    let (launch, port) =
        (ringkv().config(slowly).args(["--dir".as_ref(), source.dir()]), free_port());
    let _server = launch.args(["--metrics-port", &port.to_string()]).spawn().unwrap();
    eventually("it loads", || http_get(port, "/health").ok() == Some((503, "loading\n".into())));
    assert!(http_get(port, "/metrics").unwrap().1.contains("\nredis_loading_dump_file 1\n"));
}

#[test]
fn bad_and_idle_connections_hold_up_no_scrape() {
    let (_server, port) = start(ringkv());
    let connect = || TcpStream::connect(("127.0.0.1", port)).unwrap();
    let _idle: Vec<_> = (0..40).map(|_| connect()).collect();
    assert_eq!(http_get(port, "/live").unwrap().0, 200);
    for (request, start) in [
        ("*1\r\n$4\r\nPING\r\n", "HTTP/1.1 400 "),
        ("POST /metrics HTTP/1.1\r\n\r\n", "HTTP/1.1 405 "),
        ("GET /other HTTP/1.0\r\n\r\n", "HTTP/1.1 404 "),
        ("HEAD /health HTTP/1.1\r\n\r\n", "HTTP/1.1 200 "),
    ] {
        let (mut stream, mut response) = (connect(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with(start) && !response.contains("ready"), "{response}");
    }
}

#[test]
fn a_metrics_port_in_use_stops_the_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let mut server = ringkv().args(["--metrics-port", &port]).spawn().unwrap();
    assert_eq!(server.wait_for_exit().code(), Some(1));
    assert!(server.log().contains("cannot serve metrics on 127.0.0.1:"));
}

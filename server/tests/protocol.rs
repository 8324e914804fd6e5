//! Requests in every form, over every kind of socket.

use std::net::Ipv6Addr;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use testkit::{Client, Launch, Reply, encode};

use crate::support::{MB, on_every_setup};

on_every_setup!(
    a_pipeline_may_be_split_at_any_byte,
    inline_commands_are_quoted_as_in_a_shell,
    keys_and_values_are_binary_safe_at_every_size,
    a_reply_keeps_the_value_and_protocol_of_its_moment,
    concurrent_pipelines_stay_apart,
    ipv6_and_unix_sockets_reach_the_same_keys,
);

fn a_pipeline_may_be_split_at_any_byte(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    let requests = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$10\r\n\r\n$2\r\n*1\r\n\r\n\
                     *0\r\n\r\nECHO \"a b\"\r\n*2\r\n$3\r\nget\r\n$1\r\nk\r\nPING\n";
    let splits = (1..requests.len()).map(|at| vec![&requests[..at], &requests[at..]]);
    for pieces in splits.chain([requests.chunks(1).collect()]) {
        for piece in pieces {
            client.send_raw(piece);
            // Gives the server the chance to read this piece alone.
            std::thread::sleep(Duration::from_millis(1));
        }
        for reply in ["+OK", r#""a b""#, r#""\x0d\x0a$2\x0d\x0a*1\x0d\x0a""#, "+PONG"] {
            client.expect(reply);
        }
    }
}

fn inline_commands_are_quoted_as_in_a_shell(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    for (line, reply) in [
        ("  echo \t plain  \r\n", r#""plain""#),
        ("\r\n\n*-1\r\nECHO \"\"\n", r#""""#),
        ("ECHO \"\\x41\\n\\\"\"\r\n", r#""A\x0a\"""#),
        ("ECHO 'it\\'s \\n'\r\n", r#""it's \\n""#),
        ("ECHO a b\r\n", "-ERR wrong number of arguments for 'echo' command"),
    ] {
        client.send_raw(line);
        client.expect(reply);
    }
    client.send_raw(format!("ECHO {}\r\n", "x".repeat(60_000)));
    client.expect(r#""x"*60000"#);
}

fn keys_and_values_are_binary_safe_at_every_size(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    let pattern: Vec<u8> = (0..=u8::MAX).chain([b'\r', b'\n', 0]).collect();
    let pattern = pattern.repeat(6 * MB / pattern.len());
    let around_powers_of_two = (0..=17).flat_map(|bits| (1 << bits) - 1..=(1 << bits) + 1);
    for size in around_powers_of_two.chain([MB, 5 * MB + 1]) {
        let (key, value) = (&pattern[..size.min(MB)], &pattern[1..=size]);
        client.send_raw([encode(&[b"SET", key, value]), encode(&[b"GET", key])].concat());
        client.expect("+OK");
        assert!(client.read() == Reply::bulk(value), "a value of {size} bytes");
        assert!(client.try_call(&[b"ECHO", value]).unwrap() == Reply::bulk(value), "{size} bytes");
    }
}

fn a_reply_keeps_the_value_and_protocol_of_its_moment(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    client.check(r#"SET k "old"*8000000"#, "+OK");
    client.send_raw("MGET k no\r\nHELLO 3\r\nMGET k no\r\nSETRANGE k 7999999 !\r\nDEL k\r\n");
    for reply in [r#"["old"*8000000, $-1]"#, "(any map)", r#"["old"*8000000, _]"#, ":8000000", ":1"]
    {
        client.expect(reply);
    }
}

fn concurrent_pipelines_stay_apart(launch: Launch) {
    const CLIENTS: usize = 12;
    const ROUNDS: usize = 1000;
    let server = launch.start();
    std::thread::scope(|scope| {
        for number in 0..CLIENTS {
            let mut client = server.connect();
            scope.spawn(move || {
                client.send_raw(format!("INCR shared\r\nINCR own:{number}\r\n").repeat(ROUNDS));
                let mut last = None;
                for round in 1..=ROUNDS {
                    let shared = client.read().integer();
                    assert!(shared > last);
                    last = shared;
                    assert_eq!(client.read(), Reply::Integer(round as i64));
                }
            });
        }
    });
    server.connect().check("GET shared", &format!("\"{}\"", CLIENTS * ROUNDS));
}

fn ipv6_and_unix_sockets_reach_the_same_keys(launch: Launch) {
    let listeners = ["--bind", "127.0.0.1", "::1", "--unixsocket", "s", "--unixsocketperm", "640"];
    let mut server = launch.args(listeners).start();
    let path = server.dir().join("s");
    server.connect().check("INCR n", ":1");
    Client::try_connect((Ipv6Addr::LOCALHOST, server.port())).unwrap().check("INCR n", ":2");
    let mut local = Client::try_connect_unix(&path).unwrap();
    local.check("INCR n", ":3");
    local.check(r#"ECHO "abc"*3000000"#, r#""abc"*3000000"#);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);

    local.check("SHUTDOWN", "(closed)");
    assert!(server.wait_for_exit().success());
    assert!(!path.exists());
}

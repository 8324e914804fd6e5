//! Clients that break the protocol, ask for too much or vanish. A bystander is served throughout.

use std::time::Duration;

use nix::sys::signal::Signal;
use testkit::{Client, Launch, PATIENCE, Received, Reply, Server, encode, eventually};

use crate::support::{Bystander, MB, Process, on_every_setup, wait_for_clients};

on_every_setup!(
    a_malformed_request_is_refused_after_the_earlier_replies,
    an_announced_size_reserves_no_memory,
    arguments_and_unread_input_have_limits,
    guests_have_small_limits,
    a_web_request_closes_the_connection,
    a_million_commands_may_be_written_before_any_is_read,
    asking_for_gigabytes_without_reading_costs_bounded_memory,
    a_half_closed_client_gets_its_replies,
    the_end_of_input_cancels_a_wait,
    resets_in_any_state_leak_nothing,
    running_out_of_descriptors_is_survived,
    running_out_of_receive_buffers_is_survived,
);

/// Sends `request` behind a good one, and expects both answers and then the end.
#[track_caller]
fn assert_refused(server: &Server, request: &str, reason: &str) {
    let mut client = server.connect();
    // The server may close before it has taken all of a long request.
    let _ = client.try_send_raw(format!("AUTH nobody x\r\n{request}"));
    client.expect("-WRONGPASS (...)");
    client.expect(&format!("-ERR Protocol error: {reason}"));
    client.expect("(closed)");
}

fn a_malformed_request_is_refused_after_the_earlier_replies(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    let endless = "1".repeat(66_000);
    for (request, reason) in [
        ("*x\r\nSET after 1\r\n", "invalid multibulk length"),
        ("*2147483648\r\n", "invalid multibulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$1x\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("SET k \"open\r\nSET after 1\r\n", "unbalanced quotes in request"),
        (&endless, "too big inline request"),
        (&format!("*{endless}"), "too big mbulk count string"),
        (&format!("*1\r\n${endless}"), "too big bulk count string"),
    ] {
        assert_refused(&server, request, reason);
    }

    let mut client = server.connect();
    client.check("EXISTS after", ":0");
    client.check(r#"SET large "abc"*4000000"#, "+OK");
    client.send_raw(format!("GET large\r\n{}*x\r\n", "PING\r\n".repeat(3000)));
    client.expect(r#""abc"*4000000"#);
    (0..3000).for_each(|_| client.expect("+PONG"));
    client.expect("-ERR Protocol error: invalid multibulk length");
    client.expect("(closed)");
}

fn an_announced_size_reserves_no_memory(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    let mut observer = server.connect();
    let announcements = ["*2000000000\r\n$1\r\na\r\n", "*2\r\n$4\r\nECHO\r\n$500000000\r\nabc"];
    let (resident, used) =
        (Process::of(&server).peak_resident(), observer.info::<usize>("used_memory"));
    let announce = |announcement| {
        let mut client = server.connect();
        client.send_raw(format!("PING\r\n{announcement}"));
        client.expect("+PONG");
        client
    };
    let _clients: Vec<_> = announcements.repeat(20).into_iter().map(announce).collect();
    assert!(observer.info::<usize>("used_memory") < used + 16 * MB);
    assert!(Process::of(&server).peak_resident() < resident + 32 * MB);
}

fn arguments_and_unread_input_have_limits(launch: Launch) {
    let limits = ["--proto-max-bulk-len", "1mb", "--client-query-buffer-limit", "2mb"];
    let server = launch.args(limits).start();
    let _bystander = Bystander::of(&server);
    let mut client = server.connect();
    client.check(r#"SET k "x"*1048576"#, "+OK");
    client.check("APPEND k x", "-ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    assert_refused(&server, "*1\r\n$1048577\r\n", "invalid bulk length");

    // One endless command, and endless commands behind replies that are never read.
    for (start, repeated) in [("*2000000000\r\n", "$1\r\nx\r\n"), ("", "GET k\r\n")] {
        let flooder = server.connect();
        flooder.send_raw(start);
        let piece = repeated.repeat(MB / repeated.len());
        assert!(
            (0..200).any(|_| flooder.try_send_raw(&piece).is_err()),
            "{repeated:?} has no limit"
        );
    }
    assert_eq!(client.info::<u32>("client_query_buffer_limit_disconnections"), 2);

    // The limit is on what waits, not on a pipeline that is being worked through.
    client.send_raw(encode(&["SET", "k", &"x".repeat(1000)]).repeat(10_000));
    (0..10_000).for_each(|_| client.expect("+OK"));
}

fn guests_have_small_limits(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    server.connect().check("CONFIG SET requirepass secret", "+OK");
    assert_refused(&server, "*11\r\n", "unauthenticated multibulk length");
    assert_refused(&server, "*1\r\n$16385\r\n", "unauthenticated bulk length");

    let mut client = server.connect();
    let (value, mut many) = ("x".repeat(3 * MB), vec!["EXISTS"]);
    many.extend(["k"; 20]);
    client.send_raw(
        [encode(&["AUTH", "secret"]), encode(&["SET", "k", &value]), encode(&many)].concat(),
    );
    ["+OK", "+OK", ":20"].iter().for_each(|reply| client.expect(reply));

    client.send_raw("RESET\r\nPING\r\n");
    client.expect("+RESET");
    client.expect("-NOAUTH Authentication required.");
    client.send_raw("*11\r\n");
    client.expect("-ERR Protocol error: unauthenticated multibulk length");
}

fn a_web_request_closes_the_connection(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    for start in ["POST / HTTP/1.1\r\n", "host: localhost\r\n", "PUT / HTTP/1.1\r\nHost: a\r\n"] {
        let mut client = server.connect();
        client.send_raw(format!("{start}\r\nSET planted 1\r\n"));
        if start.starts_with("PUT") {
            // The error for the first line may or may not get out.
            let _ = client.try_read();
        }
        client.expect("(closed)");
    }
    server.connect().check("EXISTS planted", ":0");
}

fn a_million_commands_may_be_written_before_any_is_read(launch: Launch) {
    const COMMANDS: usize = 1_000_000;
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    let mut client = server.connect();
    client.send_raw(encode(&["INCR", "n"]).repeat(COMMANDS));
    for count in 1..=COMMANDS {
        assert_eq!(client.read(), Reply::Integer(count as i64));
    }
}

fn asking_for_gigabytes_without_reading_costs_bounded_memory(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    let (mut observer, process) = (server.connect(), Process::of(&server));
    // Small values are copied into a reply, and large ones shared with it.
    for (key, size) in [("small", 3000), ("medium", 60_000), ("large", 4_000_000)] {
        observer.check(&format!("SET {key} \"abc\"*{size}"), "+OK");
    }
    let before = process.peak_resident();
    let requests = [
        "GET small\r\n".repeat(700_000),
        "GET medium\r\n".repeat(50_000),
        "GET large\r\n".repeat(2000),
        "GETRANGE large 1 -2\r\n".repeat(2000),
        "SETRANGE large 0 a\r\nGET large\r\n".repeat(2000),
        format!("MGET{}\r\n", " large".repeat(1000)),
        format!("MGET{}\r\n", " medium".repeat(9000)).repeat(4),
    ];
    let ask = |request: &String| {
        let client = server.connect();
        client.send_raw(request);
        client
    };
    let mut greedy: Vec<_> = requests.iter().map(ask).collect();
    process.assert_resting();
    let growth = (process.peak_resident() - before) / MB;
    assert!(growth < 128, "the server grew by {growth} MB");

    // They were held back, not dropped.
    (0..500).for_each(|_| greedy[1].expect(r#""abc"*60000"#));
    drop(greedy);
    wait_for_clients(&mut observer, 2);
}

fn a_half_closed_client_gets_its_replies(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    server.connect().check(r#"SET large "abc"*2000000"#, "+OK");
    let mut client = server.connect();
    client.send_raw("GET large\r\n".repeat(10) + &"INCR n\r\n".repeat(5000));
    client.send_raw("*3\r\n$3\r\nSET\r\n$10\r\nunfinished\r\n$2\r\na");
    client.half_close();
    Process::of(&server).assert_resting();
    (0..10).for_each(|_| client.expect(r#""abc"*2000000"#));
    (1..=5000).for_each(|count| client.expect(&format!(":{count}")));
    client.expect("(closed)");
    server.connect().check("EXISTS unfinished", ":0");

    let mut silent = server.connect();
    silent.half_close();
    silent.expect("(closed)");
}

fn the_end_of_input_cancels_a_wait(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    let mut observer = server.connect();
    // The end comes while the worker waits, or before a long pipeline has reached the wait.
    for (earlier, is_waiting) in [(1, true), (20_000, false)] {
        let mut worker = server.connect();
        worker.send_raw("PING\r\n".repeat(earlier) + "BLPOP jobs 0\r\nSET after 1\r\n");
        if is_waiting {
            eventually("the worker waits", || observer.info::<u32>("blocked_clients") == 1);
        }
        worker.half_close();
        (0..earlier).for_each(|_| worker.expect("+PONG"));
        worker.expect("(closed)");
        observer.check("RPUSH jobs job", ":1");
        observer.check("LPOP jobs", r#""job""#);
        observer.check("EXISTS after", ":0");
    }
}

fn resets_in_any_state_leak_nothing(launch: Launch) {
    // Slots that leaked would soon be missed.
    let server = launch.args(["--maxclients", "40"]).start();
    let _bystander = Bystander::of(&server);
    let (mut observer, process) = (server.connect(), Process::of(&server));
    observer.check(r#"SET large "abc"*2000000"#, "+OK");
    let states = [
        String::new(),
        "GET lar".to_owned(),
        format!("*2\r\n$4\r\nECHO\r\n$900000\r\n{}", "x".repeat(300_000)),
        "PING\r\n".repeat(2000),
        "BLPOP jobs 0\r\n".repeat(2000),
        "GET large\r\n".repeat(50),
        "GET large\r\n".repeat(10) + &"PING\r\n".repeat(50_000),
        "GET large\r\n".repeat(10) + "QUIT\r\n",
        "GET large\r\n".repeat(10) + "*x\r\n",
    ];
    let round = |observer: &mut Client, number: usize| {
        for state in &states {
            let client = server.connect();
            client.send_raw(state);
            if number.is_multiple_of(3) {
                client.half_close();
            }
            if number.is_multiple_of(2) {
                observer.check("PING", "+PONG");
            }
            client.reset();
        }
        // Connections are accepted in order, so after this one's reply all of those have been.
        server.connect().check("PING", "+PONG");
        wait_for_clients(observer, 2);
    };
    let descriptors = process.descriptors();
    (0..6).for_each(|number| round(&mut observer, number));
    let used = observer.info::<usize>("used_memory");
    (0..60).for_each(|number| round(&mut observer, number));
    assert_eq!(observer.info::<u32>("blocked_clients"), 0);
    eventually("every descriptor is closed", || process.descriptors() <= descriptors);
    eventually("the memory is back", || observer.info::<usize>("used_memory") < used + 6 * MB);
}

fn running_out_of_descriptors_is_survived(launch: Launch) {
    // Inherited descriptors use up the room that the server counted on.
    let crowd = r#"ulimit -n 128; for _ in {1..70}; do exec {fd}</dev/null; done; exec "$@""#;
    let server =
        launch.wrapped_in(&["bash", "-c", crowd, "-"]).args(["--maxclients", "64"]).start();
    let _bystander = Bystander::of(&server);
    let clients: Vec<_> = (0..60).map(|_| server.connect()).collect();
    clients.iter().for_each(|client| client.send("PING"));
    eventually("accepting fails", || server.log().contains("Too many open files"));
    Process::of(&server).assert_resting();
    assert!(server.log().matches("Too many open files").count() < 10);

    // Each client that leaves makes room for one that waits.
    for mut client in clients {
        client.expect("+PONG");
    }
}

fn running_out_of_receive_buffers_is_survived(launch: Launch) {
    let server = launch.start();
    let _bystander = Bystander::of(&server);
    let process = Process::of(&server);
    let mut clients: Vec<_> = (0..300).map(|_| server.connect()).collect();
    clients.iter_mut().for_each(|client| client.check("PING", "+PONG"));
    let value = |number: usize| format!("{number:05}").repeat(20_000);

    // All of this is waiting when the server next looks.
    process.signal(Signal::SIGSTOP);
    let waker = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(500));
        process.signal(Signal::SIGCONT);
    });
    for (number, client) in clients.iter().enumerate() {
        client.send_raw(encode(&["ECHO", &value(number)]));
    }
    waker.join().unwrap();

    for (number, client) in clients.iter_mut().enumerate() {
        let echo = client.try_receive(PATIENCE).unwrap();
        assert!(echo == Received::Reply(Reply::bulk(value(number))), "client {number}");
    }
    process.assert_resting();
}

#[test]
fn naming_one_value_many_times_does_not_copy_it_each_time() {
    let server = crate::support::ringkv().start();
    let (mut client, value) = (server.connect(), "x".repeat(4000));
    for (write, read) in [("SET 0", "MGET"), ("HSET h 0", "HMGET h"), ("ARSET a 0", "ARMGET a")] {
        client.call(&format!("{write} {value}"));
        let reply = client.call(&format!("{read}{}", " 0".repeat(40_000)));
        assert_eq!(reply.items().len(), 40_000);
        assert!(reply.items().iter().all(|item| item.bytes() == value.as_bytes()));
    }
    assert!(Process::of(&server).peak_resident() < 100 * MB);
}

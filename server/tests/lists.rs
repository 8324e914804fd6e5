//! Clients that wait on lists, and long replies from lists that are changing.

use std::thread;
use std::time::{Duration, Instant};

use testkit::{Client, Launch, Reply, Server, encode, eventually};

use crate::support::{on_every_setup, wait_for_clients};

on_every_setup! {
    waiters_are_served_oldest_first,
    each_waiter_times_out_at_its_own_deadline,
    commands_behind_a_block_wait_for_it,
    a_waiter_that_has_gone_takes_nothing,
    an_element_passes_along_a_chain_of_moves,
    concurrent_workers_take_each_element_once,
    a_long_reply_shows_the_list_as_it_was,
}

#[track_caller]
fn wait_for_blocked(observer: &mut Client, count: usize) {
    let what = format!("{count} clients are blocked");
    eventually(&what, || observer.info::<usize>("blocked_clients") == count);
}

/// A new client that has sent `command` and is blocked by it.
#[track_caller]
fn waiter(server: &Server, observer: &mut Client, command: &str) -> Client {
    let (client, blocked) = (server.connect(), observer.info::<usize>("blocked_clients"));
    client.send(command);
    wait_for_blocked(observer, blocked + 1);
    client
}

fn pipeline(commands: &[&str]) -> Vec<u8> {
    commands.iter().flat_map(|command| encode(&Vec::from_iter(command.split(' ')))).collect()
}

fn waiters_are_served_oldest_first(launch: Launch) {
    let server = launch.start();
    let mut producer = server.connect();
    let commands = ["BLPOP k 0", "BLPOP other k 0", "BLPOP k other 100"];
    let mut waiters: Vec<_> =
        (0..9).map(|number| waiter(&server, &mut producer, commands[number % 3])).collect();
    producer.check("RPUSH k 0 1 2 3", ":4");
    // The first to be served waits again, and so goes to the back.
    waiters[0].expect(r#"["k", "0"]"#);
    waiters[0].send("BLPOP k 0");
    wait_for_blocked(&mut producer, 6);
    (4..10).for_each(|number| producer.check(&format!("RPUSH k {number}"), ":1"));
    for number in 1..10 {
        waiters[number % 9].expect(&format!(r#"["k", "{number}"]"#));
    }
    producer.check("RPUSH other a", ":1");
    producer.check("DBSIZE", ":1");
}

fn each_waiter_times_out_at_its_own_deadline(launch: Launch) {
    let server = launch.start();
    let (mut observer, mut hasty) = (server.connect(), server.connect());
    let mut patient = waiter(&server, &mut observer, "BLPOP k 1000");
    for command in ["BRPOP k 0.05", "BLMPOP 0.05 1 k LEFT", "BLMOVE k other LEFT LEFT 0.05"] {
        let start = Instant::now();
        hasty.check(command, "*-1");
        assert!(start.elapsed() >= Duration::from_millis(49), "{command} gave up early");
    }
    observer.check("RPUSH k a b", ":2");
    patient.expect(r#"["k", "a"]"#);
    hasty.check("LRANGE k 0 -1", r#"["b"]"#);
    assert_eq!(observer.info::<usize>("clients_in_timeout_table"), 0);
}

fn commands_behind_a_block_wait_for_it(launch: Launch) {
    let server = launch.start();
    let (mut producer, mut worker) = (server.connect(), server.connect());
    worker.send_raw(pipeline(&["INCR n", "BLPOP k 0", "INCR n", "BLPOP none 0.01", "BRPOP k 0"]));
    worker.expect(":1");
    wait_for_blocked(&mut producer, 1);
    // More than one batch takes from one client.
    worker.send_raw(pipeline(&["INCR n"; 2000]));
    producer.check("GET n", r#""1""#);

    producer.check("RPUSH k a", ":1");
    [r#"["k", "a"]"#, ":2", "*-1"].into_iter().for_each(|reply| worker.expect(reply));
    wait_for_blocked(&mut producer, 1);
    producer.send_raw(pipeline(&["GET n", "RPUSH k b", "LLEN k"]));
    [r#""2""#, ":1", ":0"].into_iter().for_each(|reply| producer.expect(reply));
    worker.expect(r#"["k", "b"]"#);
    (3..2003).for_each(|count| assert_eq!(worker.read(), Reply::Integer(count)));
}

fn a_waiter_that_has_gone_takes_nothing(launch: Launch) {
    let server = launch.start();
    let mut producer = server.connect();
    let [closed, reset, mut half_closed, mut alive] =
        [(); 4].map(|()| waiter(&server, &mut producer, "BLPOP k 0"));
    half_closed.send("DEL k");
    drop(closed);
    reset.reset();
    half_closed.half_close();
    half_closed.expect("(closed)");

    // Here the input has ended by the time that the command blocks.
    let mut late = server.connect();
    late.send_raw(pipeline(&["PING", "BLMOVE k lost LEFT LEFT 0"]));
    late.half_close();
    late.expect("+PONG");
    late.expect("(closed)");

    wait_for_clients(&mut producer, 2);
    assert_eq!(producer.info::<usize>("blocked_clients"), 1);
    producer.check("RPUSH k a b", ":2");
    alive.expect(r#"["k", "a"]"#);
    producer.check("LRANGE k 0 -1", r#"["b"]"#);
}

fn an_element_passes_along_a_chain_of_moves(launch: Launch) {
    let server = launch.start();
    let mut producer = server.connect();
    // The last link closes a ring, whose first link has been served by then.
    let moves = (0..20).map(|from| format!("BLMOVE k{from} k{} LEFT RIGHT 0", (from + 1) % 20));
    let mut waiters: Vec<_> =
        moves.rev().map(|command| waiter(&server, &mut producer, &command)).collect();
    waiters.push(waiter(&server, &mut producer, "BRPOPLPUSH k0 k0 0"));
    producer.send_raw(pipeline(&["RPUSH k0 a", "KEYS *", "LLEN k0"]));
    [":1", r#"["k0"]"#, ":1"].into_iter().for_each(|reply| producer.expect(reply));
    waiters.iter_mut().for_each(|waiter| waiter.expect(r#""a""#));
}

fn concurrent_workers_take_each_element_once(launch: Launch) {
    const JOBS: usize = 3000;
    const TAKERS: [&str; 5] = [
        "BLPOP jobs 0",
        "BRPOP none jobs 0.001",
        "BLMPOP 0 1 jobs LEFT",
        "BLMOVE jobs done LEFT LEFT 0.002",
        "LPOP jobs",
    ];
    fn job(reply: &Reply) -> Option<String> {
        match reply {
            Reply::Array(items) => job(items.last()?),
            Reply::Bulk(_) => Some(reply.text()),
            _ => None,
        }
    }
    let server = launch.start();
    let work = |command| {
        let mut client = server.connect();
        let jobs = std::iter::repeat_with(|| job(&client.call(command))).flatten();
        jobs.take_while(|job| job != "stop").map(|job| job.parse().unwrap()).collect::<Vec<usize>>()
    };
    let mut taken: Vec<_> = thread::scope(|scope| {
        let commands = TAKERS.into_iter().cycle().take(14);
        let workers: Vec<_> = commands.map(|command| scope.spawn(move || work(command))).collect();
        let mut producer = server.connect();
        for first in (0..JOBS).step_by(3) {
            producer.call(&format!("RPUSH jobs {first} {} {}", first + 1, first + 2));
        }
        eventually("the queue is empty", || producer.call("LLEN jobs") == Reply::Integer(0));
        producer.call(&format!("RPUSH jobs{}", " stop".repeat(workers.len())));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    taken.sort();
    assert_eq!(taken, Vec::from_iter(0..JOBS));
}

fn a_long_reply_shows_the_list_as_it_was(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    let elements: Vec<_> = (0..5000).map(|number| format!("{number:0>200}")).collect();
    client.check(&format!("RPUSH k {}", elements.join(" ")), ":5000");
    let commands = ["LRANGE k 1 -1", "LSET k 2000 x", "RPOP k 2500", "LTRIM k 2000 2000", "LPOP k"];
    client.send_raw(pipeline(&commands));
    assert!(client.read().items().iter().map(Reply::text).eq(elements[1..].iter().cloned()));
    client.expect("+OK");
    let popped = elements[2500..].iter().rev().cloned();
    assert!(client.read().items().iter().map(Reply::text).eq(popped));
    client.expect("+OK");
    client.expect(r#""x""#);
}

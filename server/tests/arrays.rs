//! Long answers from arrays that are changing, and requests that ask for too much.

use testkit::{Client, Launch, Reply, encode};

use crate::support::{on_every_setup, ringkv};

on_every_setup!(long_answers_show_the_array_as_it_was);

const COUNT: usize = 20_000;

/// Each even index gets its half.
fn fill(client: &mut Client) {
    let pairs: String = (0..COUNT).map(|half| format!(" {} {half}", 2 * half)).collect();
    client.check(&format!("ARMSET a{pairs}"), &format!(":{COUNT}"));
}

fn long_answers_show_the_array_as_it_was(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    fill(&mut client);
    let commands = [
        "AROP a 0 99999 SUM",
        "ARGETRANGE a 39999 0",
        "ARSCAN a 0 99999 LIMIT 15000",
        "ARGREP a + - RE 7$ WITHVALUES",
        "ARDELRANGE a 2 99999",
    ];
    client.send_raw(commands.map(|command| encode(&Vec::from_iter(command.split(' ')))).concat());

    let value = |half: usize| Reply::bulk(half.to_string());
    let check_pairs = |reply: Reply, halves: Vec<usize>| {
        let pairs = halves.into_iter().map(|half| [Reply::Integer(2 * half as i64), value(half)]);
        assert!(reply.items().iter().map(Reply::items).eq(pairs));
    };
    assert_eq!(client.read(), value(COUNT * (COUNT - 1) / 2));
    let positions = client.read();
    assert_eq!(positions.items().len(), 2 * COUNT);
    assert!(positions.items().iter().rev().step_by(2).cloned().eq((0..COUNT).map(value)));
    check_pairs(client.read(), (0..15_000).collect());
    check_pairs(client.read(), (7..COUNT).step_by(10).rev().collect());
    client.expect(&format!(":{}", COUNT - 1));
}

#[test]
fn an_expression_that_compiles_to_too_much_is_refused() {
    let server = ringkv().start();
    for expression in ["((a{255}){255}){255}".into(), "(".repeat(1000) + &")".repeat(1000)] {
        let reply = server.connect().call(&format!("ARGREP a - + RE {expression}"));
        assert_eq!(reply.text(), "ERR regular expression is too complex");
    }
}

#[test]
fn info_and_memory_usage_describe_the_real_structure() {
    let server = ringkv().start();
    let mut client = server.connect();
    fill(&mut client);
    let info = client.call("ARINFO a FULL");
    let figure = |name| info.field(name).and_then(Reply::integer).unwrap() as usize;
    assert_eq!((figure("count"), figure("dense-slices")), (COUNT, 0));
    let fewest = COUNT.div_ceil(figure("slice-size"));
    assert!((fewest..fewest + 3).contains(&figure("slices")));

    // Two bytes for an index and two for a value.
    let bytes = client.call("MEMORY USAGE a").integer().unwrap() as usize;
    assert!((4 * COUNT..5 * COUNT).contains(&bytes), "{bytes}");
}

#[test]
fn only_the_size_of_an_answer_counts_against_the_output_limit() {
    let server = ringkv().start();
    let mut client = server.connect();
    let values = format!(" {}", "x".repeat(1000)).repeat(3000);
    client.check(&format!("ARSET a 0{values} 1e3 2.5e1"), ":3002");
    client.check("SETRANGE long 3000000 x", ":3000001");
    client.check("SET short xy", "+OK");
    client.check(r#"CONFIG SET client-output-buffer-limit "normal 1mb 0 0""#, "+OK");
    client.check("AROP a 0 9999 SUM", r#""1025""#);
    client.check("ARGREP a - + MATCH e", "[:3000, :3001]");
    assert_eq!(client.call("ARGREP a - + MATCH x").items().len(), 3000);
    assert_eq!(client.call("ARGETRANGE a 3000 9999").items().len(), 7000);
    client.check("LCS long short LEN", ":1");
    assert!(client.try_call(&["ARGREP", "a", "-", "+", "MATCH", "x", "WITHVALUES"]).is_err());
}

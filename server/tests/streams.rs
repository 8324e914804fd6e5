//! Streams too long to answer in one go.

use testkit::{Client, Reply, encode, eventually};

use crate::support::ringkv;

const ENTRIES: usize = 30_000;

fn id(number: usize) -> String {
    format!("{number}-0")
}

/// Adds the entries from 1 to `ENTRIES`, and deletes every tenth.
fn fill(client: &mut Client) {
    for number in 1..=ENTRIES {
        client.send_raw(encode(&["XADD", "s", &id(number), "field", &format!("{number:>60}")]));
    }
    (10..=ENTRIES).step_by(10).for_each(|number| client.send(&format!("XDEL s {number}")));
    (0..ENTRIES + ENTRIES / 10).for_each(|_| drop(client.read()));
}

fn kept() -> impl DoubleEndedIterator<Item = usize> {
    (1..=ENTRIES).filter(|number| number % 10 != 0)
}

#[track_caller]
fn assert_ids(entries: &Reply, numbers: impl Iterator<Item = usize>) {
    assert!(entries.items().iter().map(|entry| entry.items()[0].text()).eq(numbers.map(id)));
}

#[test]
fn a_long_range_shows_the_stream_as_it_was() {
    let server = ringkv().start();
    let mut client = server.connect();
    fill(&mut client);
    client.send_raw(
        "XRANGE s - +\r\nXREVRANGE s (29999 50 COUNT 20000\r\nXREAD STREAMS s s 100 29998\r\n\
         XADD s MAXLEN 1 * a 1\r\n",
    );
    assert_ids(&client.read(), kept());
    assert_ids(&client.read(), kept().rev().take(20_000));
    let streams = client.read();
    assert_ids(&streams.items()[0].items()[1], kept().filter(|&number| number > 100));
    assert_ids(&streams.items()[1].items()[1], [29_999].into_iter());
    client.expect("(any string)");
    client.check("XLEN s", ":1");
}

#[test]
fn a_long_pending_list_shows_the_group_as_it_was() {
    let server = ringkv().start();
    let mut client = server.connect();
    fill(&mut client);
    client.check("XGROUP CREATE s g 0", "+OK");
    let delivered = client.call("XREADGROUP GROUP g ann STREAMS s >");
    assert_ids(&delivered.items()[0].items()[1], kept());
    client.check("XCLAIM s g bob 0 29001 IDLE 100000000 JUSTID", r#"["29001-0"]"#);
    client.send_raw(
        "XPENDING s g - + 20000\r\nXPENDING s g IDLE 100000000 - + 10\r\n\
         XPENDING s g 5 + 99999 ann\r\nXINFO STREAM s FULL COUNT 0\r\nXGROUP DELCONSUMER s g ann\r\n",
    );
    assert_ids(&client.read(), kept().take(20_000));
    assert_ids(&client.read(), [29_001].into_iter());
    assert_ids(&client.read(), kept().filter(|&number| number >= 5 && number != 29_001));
    let info = client.read();
    assert_ids(info.field("entries").unwrap(), kept());
    assert_ids(info.field("groups").unwrap().items()[0].field("pending").unwrap(), kept());
    client.expect(":26999");
}

#[test]
fn idempotent_ids_are_freed_without_a_visit() {
    let server = ringkv().args(["--stream-idmp-duration", "1"]).start();
    let mut client = server.connect();
    let before: usize = client.info("used_memory_dataset");
    let long = "x".repeat(4000);
    (0..1000).for_each(|number| client.send(&format!("XADD s IDMP p{number} {long} * a 1")));
    (0..1000).for_each(|_| client.expect("(any string)"));
    eventually("the ids are freed", || {
        client.info::<usize>("used_memory_dataset") < before + 1_000_000
    });
    let info = client.call("XINFO STREAM s");
    assert_eq!(info.field("iids-added"), Some(&Reply::Integer(1000)));
    client.check("XLEN s", ":1000");
}

#[test]
fn only_the_size_of_an_answer_counts_against_the_output_limit() {
    let server = ringkv().start();
    let mut client = server.connect();
    fill(&mut client);
    client.check("XGROUP CREATE s g 0", "+OK");
    client.call("XREADGROUP GROUP g ann STREAMS s >");
    client.call("XCLAIM s g bob 0 29001 IDLE 100000000 JUSTID");
    client.check(r#"CONFIG SET client-output-buffer-limit "normal 1mb 0 0""#, "+OK");
    assert_ids(&client.call("XRANGE s 1 3000"), kept().take(2700));
    assert_ids(&client.call("XPENDING s g IDLE 100000000 - + 99999"), [29_001].into_iter());
    assert!(client.try_call(&["XRANGE", "s", "-", "+"]).is_err());
}

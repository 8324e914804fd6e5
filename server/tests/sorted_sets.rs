//! Long replies from sorted sets that are changing, and the keys of geo searches.

use testkit::{Launch, Reply, encode};

use crate::support::{on_every_setup, ringkv};

on_every_setup!(a_long_reply_shows_the_sorted_set_as_it_was);

fn a_long_reply_shows_the_sorted_set_as_it_was(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    let members = Vec::from_iter((0..5000).map(|rank| [rank.to_string(), format!("{rank:0>200}")]));
    client.check(&format!("ZADD z {}", members.concat().join(" ")), ":5000");
    let names = Vec::from_iter(members.iter().map(|[_, name]| name.clone()));
    let commands = ["ZRANGE z 1 -1", "ZPOPMAX z 2500", "ZRANGE z 0 999", "ZREMRANGEBYRANK z 1 -1"];
    client.send_raw(commands.map(|command| encode(&Vec::from_iter(command.split(' ')))).concat());
    let mut read = || Vec::from_iter(client.read().items().iter().map(Reply::text));
    assert!(read() == names[1..]);
    assert!(read().iter().eq(members[2500..].iter().flatten().rev()));
    assert!(read() == names[..1000]);
    client.expect(":2499");
}

/// Redis names only the first, though it writes to the last.
#[test]
fn every_destination_of_a_search_counts_as_a_key() {
    let server = ringkv().start();
    let command = "COMMAND GETKEYS GEORADIUS g 0 0 1 m STORE a STORE b";
    server.connect().check(command, r#"["g", "a", "b"]"#);
}

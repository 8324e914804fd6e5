//! What a replica cannot apply stops it with a message, and is never passed over.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};

use testkit::replication::*;
use testkit::{PATIENCE, Reply, encode, eventually};

use super::*;

const EMPTY_SNAPSHOT: &[u8] = b"$18\r\nREDIS0009\xff\0\0\0\0\0\0\0\0";

/// A primary that sends what the test tells it to.
struct Impostor(TcpListener);

impl Impostor {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        socket2::SockRef::from(&listener).set_read_timeout(Some(PATIENCE)).unwrap();
        Self(listener)
    }

    /// Gives the replica an empty full sync and then `stream`. Returns the offset that it asked for.
    fn serve(&self, replica: &Server, stream: &[u8]) -> (TcpStream, String) {
        let port = self.0.local_addr().unwrap().port();
        replica.connect().check(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK(...)");
        let (mut socket, _) = self.0.accept().unwrap();
        let mut input = BufReader::new(socket.try_clone().unwrap());
        loop {
            let request = Reply::read(&mut input).unwrap();
            if request.items()[0].bytes() == b"PSYNC" {
                write!(socket, "+FULLRESYNC {} 0\r\n", "a".repeat(40)).unwrap();
                socket.write_all(&[EMPTY_SNAPSHOT, stream].concat()).unwrap();
                return (socket, request.items()[2].text());
            }
            socket.write_all(b"+OK\r\n").unwrap();
        }
    }
}

fn stream(commands: &[&str]) -> Vec<u8> {
    commands.iter().flat_map(|it| encode(&it.split(' ').collect::<Vec<_>>())).collect()
}

#[track_caller]
fn assert_stops(replica: &Server, cause: &str) {
    let mut client = replica.connect();
    eventually("it stops", || client.try_info::<String>("master_link_stop_reason").is_some());
    let reason: String = client.info("master_link_stop_reason");
    assert!(reason.contains(cause) && replica.log().contains(cause), "{reason}");
    assert_eq!(client.info::<String>("master_link_status"), "down");
}

#[test]
fn the_key_of_a_failure_can_be_kept_from_the_log() {
    let (primary, replica) = (Impostor::new(), ringkv().start());
    replica.connect().check("CONFIG SET hide-user-data-from-log yes", "+OK");
    let _link = primary.serve(&replica, &stream(&["SET private 1", "LPUSH private 1"]));
    assert_stops(&replica, "'lpush' fails here for the key \"*redacted*\"");
    assert!(!replica.log().contains("private"));
}

#[test]
fn an_unknown_command_stops_the_replica_before_its_transaction() {
    let (primary, replica) = (Impostor::new(), ringkv().start());
    let commands = ["SET key 1", "MULTI", "SET key 2", "JSON.SET doc $ 1", "EXEC", "SET key 3"];
    let _link = primary.serve(&replica, &stream(&commands));
    assert_stops(&replica, "JSON.SET");
    replica.connect().check("GET key", "\"1\"");
    assert_eq!(replica.connect().info::<u64>("slave_repl_offset"), 0);
    // Going on from there would meet the same command.
    assert_eq!(primary.serve(&replica, b"").1, "-1");
}

#[test]
fn half_a_transaction_is_neither_applied_nor_counted() {
    let (primary, replica) = (Impostor::new(), ringkv().start());
    let whole = stream(&["SET key 1"]);
    let (link, _) =
        primary.serve(&replica, &[&whole[..], &stream(&["MULTI", "SET key 2"])].concat());
    wait_for_info(&replica, "slave_repl_offset", &whole.len().to_string());
    replica.connect().check("GET key", "\"1\"");
    drop(link);
    assert_eq!(primary.serve(&replica, b"").1, (whole.len() + 1).to_string());
}

#[test]
fn only_what_redis_took_for_a_repeat_is_one() {
    let (primary, replica) = (Impostor::new(), ringkv().start());
    let commands = [
        "XADD s IDMP p message 1-0 a 1",
        "XADD s IDMP p message 200000-0 a 1",
        "XADD s IDMP p message * a 1",
    ];
    let _link = primary.serve(&replica, &stream(&commands));
    wait_for_info(&replica, "slave_repl_offset", &stream(&commands).len().to_string());
    replica.connect().check("XLEN s", ":2");
}

#[test]
fn a_command_that_fails_or_a_snapshot_that_cannot_load_stops_the_replica() {
    let (primary, replica) = (with(&ringkv(), "--databases 32").start(), ringkv().start());
    follow(&replica, &primary);
    let mut client = primary.connect();
    client.check("SELECT 20", "+OK");
    client.check("SET key value", "+OK");
    assert_stops(&replica, "its command 'select' fails here");
    replica.connect().check("DBSIZE", ":0");
    client.check("WAIT 1 10", ":0");

    point(&replica, &primary);
    assert_stops(&replica, "it uses database 20");
    client.check("MOVE key 0", ":1");
    follow(&replica, &primary);
    assert_in_step(&replica, &primary);
    assert_eq!(syncs(&primary), (3, 0));
}

//! Field expiry under a clock that the test sets, and the effects that it leaves.

use resp::{Reply, Requests};
use store::Millis;

use crate::command::{Args, Call, Handler, Registry};
use crate::config::Config;
use crate::engine::Targets;
use crate::engine::{Clock, Executor};

struct Node {
    executor: Executor,
    registry: &'static Registry,
}

impl Node {
    fn at(now: Millis) -> Self {
        let registry = Registry::new(crate::commands::all());
        let mut executor = Executor::new(Config::default(), registry, Clock::system());
        executor.keyspace.effects.set_consumer(Targets::AOF, true);
        executor.keyspace.set_time(now);
        Self { executor, registry }
    }

    fn call(&mut self, line: &str) -> testkit::Reply {
        let (mut requests, mut reply) = (Requests::default(), Reply::default());
        requests.push_words(line.split(' '));
        let call = Call::prepare(self.registry, requests.get(0), 0);
        let Some(Handler::Data(handler)) = call.command.unwrap().handler else { panic!("{line}") };
        self.executor.keyspace.set_time(self.executor.keyspace.now());
        self.executor.keyspace.select(0);
        self.executor.call(
            handler,
            Args::new(requests.get(0), &call),
            &mut reply,
            crate::command::Leeway::None,
        );
        self.executor.end();
        testkit::Reply::read(&mut &reply.into_bytes()[..]).unwrap()
    }

    #[track_caller]
    fn check(&mut self, line: &str, expected: &str) {
        assert_eq!(self.call(line).to_string(), expected, "{line}");
    }

    /// The writes since the last call, without what frames them.
    fn effects(&mut self) -> Vec<String> {
        let mut stream = Reply::default();
        self.executor.keyspace.effects.take(Targets::AOF, &mut stream);
        let stream = stream.into_bytes();
        let mut rest = &stream[..];
        std::iter::from_fn(|| testkit::Reply::read(&mut rest).ok())
            .map(|command| Vec::from_iter(command.items().iter().map(|word| word.text())).join(" "))
            .filter(|line| !["SELECT 0", "MULTI", "EXEC"].contains(&line.as_str()))
            .collect()
    }

    fn fill(&mut self, key: &str, fields: usize, deadline: Millis) {
        let pairs: String = (0..fields).map(|number| format!(" f{number} 7")).collect();
        self.check(&format!("HSETEX {key} PXAT {deadline} FIELDS {fields}{pairs}"), ":1");
    }

    fn reclaimed(&self) -> u64 {
        self.executor.keyspace.counts.expired_members
    }
}

#[test]
fn fields_that_wait_to_be_reclaimed_are_hidden() {
    let mut node = Node::at(1000);
    node.fill("h", 5000, 2000);
    node.check("HSET h stays 1", ":1");
    node.executor.keyspace.set_time(2000);
    node.check("HLEN h", ":5001");
    node.executor.keyspace.set_time(2001);
    let stored = node.call("HLEN h").to_string();
    assert_eq!(stored, format!(":{}", 5001 - node.reclaimed()));
    for (line, expected) in [
        ("HGETALL h", r#"["stays", "1"]"#),
        ("HRANDFIELD h", r#""stays""#),
        ("HRANDFIELD h -2", r#"["stays", "stays"]"#),
        ("HSCAN h 0 COUNT 100000 NOVALUES", r#"["0", ["stays"]]"#),
        ("HMGET h f1 f2 f3", "[$-1, $-1, $-1]"),
        ("HTTL h FIELDS 2 f4 f5", "[:-2, :-2]"),
        ("HDEL h f6 f7 f8", ":0"),
        ("HSET h f9 1 f10 1", ":2"),
        ("HPERSIST h FIELDS 2 f11 f12", "[:-2, :-2]"),
    ] {
        let before = node.reclaimed();
        node.check(line, expected);
        assert!((1..130).contains(&(node.reclaimed() - before)), "{line}");
    }
}

#[test]
fn a_hash_does_not_vanish_in_the_middle_of_a_command() {
    let mut node = Node::at(0);
    for (line, if_found) in [("EXPIRE h 100", ":1"), ("EXISTS h h", ":2")] {
        for fields in (520..720).step_by(50) {
            node.executor.keyspace.set_time(1000);
            node.fill("h", fields, 2000);
            node.executor.keyspace.set_time(2001);
            let mut exists = true;
            while exists {
                let reply = node.call(line).to_string();
                exists = !node.executor.keyspace.database().is_empty();
                assert_eq!(reply, if exists { if_found } else { ":0" }, "{line}");
            }
        }
    }
}

#[test]
fn the_sweep_reclaims_every_field_in_short_steps() {
    let mut node = Node::at(1000);
    node.fill("large", 10_000, 2000);
    (0..200).for_each(|number| node.fill(&format!("small{number}"), 50, 2000));
    node.fill("later", 600, 3000);
    for (now, reclaimed, keys) in [(2001, 20_000, 1), (3001, 20_600, 0)] {
        node.executor.keyspace.set_time(now);
        let mut more = true;
        while more {
            let before = node.reclaimed();
            more = node.executor.keyspace.tidy();
            assert!(node.reclaimed() - before < 400);
        }
        let database = &node.executor.keyspace.databases()[0];
        assert_eq!((node.reclaimed(), database.keys_with_member_deadline()), (reclaimed, keys));
        assert_eq!(database.len(), keys);
    }
    assert_eq!(node.executor.keyspace.counts.expired_keys, 0);
}

#[test]
fn effects_replay_alike_where_nothing_expires() {
    let (mut primary, mut replica) = (Node::at(1000), Node::at(0));
    primary.fill("h", 3000, 2000);
    primary.executor.keyspace.set_time(2001);
    for line in [
        "HINCRBY h f1 1",
        "HINCRBYFLOAT h f2 0.5",
        "HSETNX h f3 new",
        "HSETEX h FNX EX 50 FIELDS 3 f4 a f5 b f6 c",
        "HSETEX h KEEPTTL FIELDS 2 f4 d f7 e",
        "HEXPIRE h 90 GT FIELDS 3 f5 f1 f8",
        "HGETEX h PERSIST FIELDS 2 f6 f9",
        "HGETEX h PX 5 FIELDS 1 f2",
        "HGETDEL h FIELDS 2 f3 f10",
        "HSETEX h EX 0 FIELDS 1 f7 gone",
        "HSETEX small PX 9 FIELDS 2 a 1 b 2",
        "HPEXPIRE small 0 FIELDS 1 a",
        "RPUSH l h",
        "SORT l BY nosort GET *->f11 GET *->f12 GET *->f13 STORE sorted",
        "SADD s 1 2 3 4 5 6 7 8 9",
        "SPOP s",
        "SPOP s 3",
        "SADD emptied 1",
        "SPOP emptied 2",
    ] {
        assert_ne!(primary.call(line).kind(), "error", "{line}");
    }
    while primary.executor.keyspace.tidy() {}
    for line in primary.effects() {
        assert_ne!(replica.call(&line).kind(), "error", "{line}");
    }
    primary.check("HLEN h", ":5");
    let fields = "f1 f2 f3 f4 f5 f6 f7";
    let reads = [format!("HMGET h {fields}"), format!("HPEXPIRETIME h FIELDS 7 {fields}")];
    let others = ["HLEN h", "HGETALL small", "SMEMBERS s", "EXISTS emptied", "LRANGE sorted 0 -1"];
    for line in reads.iter().map(String::as_str).chain(others) {
        assert_eq!(replica.call(line), primary.call(line), "{line}");
    }
}

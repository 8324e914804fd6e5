//! The engine as a state machine, under a clock that the tests move.

mod errands;
mod rig;

use std::collections::BTreeSet;
use std::time::Duration;

use resp::{Limits, Parser, Progress, Reply, Requests};
use rig::Rig;
use ringkv_server::command::{Job, syntax};
use ringkv_server::engine::{Filter, Listing, Targets};

const START: Duration = Duration::from_secs(1_800_000_000);

fn call(rig: &mut Rig, client: u32, request: &str) -> String {
    rig.queue(client, [request.split(' ')]);
    rig.execute();
    String::from_utf8(rig.take_replies(client)).unwrap()
}

/// Requests, and arrays of bulk strings, have the same encoding.
fn word_lists(bytes: &[u8]) -> Vec<Vec<String>> {
    let (limits, mut parsed) =
        (Limits { argument_length: usize::MAX, authenticated: true }, Requests::default());
    Parser::default().parse(&mut &*bytes, limits, &mut parsed, usize::MAX).unwrap();
    let text = |word: &[u8]| String::from_utf8(word.into()).unwrap();
    (0..parsed.len()).map(|index| parsed.get(index).iter().map(text).collect()).collect()
}

fn take_effects(rig: &mut Rig) -> Vec<String> {
    let mut stream = resp::Reply::default();
    rig.engine.executor.keyspace.effects.take(Targets::AOF, &mut stream);
    let stream = stream.into_bytes();
    word_lists(&stream).iter().map(|words| words.join(" ")).collect()
}

#[test]
fn effects_replay_to_the_same_result_at_any_time() {
    let mut rig = Rig::new(2, START);
    rig.engine.executor.keyspace.effects.set_consumer(Targets::AOF, true);
    for (request, effects) in [
        ("SET a 1", &["SELECT 0", "SET a 1"][..]),
        ("SET a 2 NX", &[]),
        ("GET a", &[]),
        ("SET a 2 EX 10 GET", &["SET a 2 PXAT 1800000010000"]),
        ("INCRBYFLOAT a 0.5", &["SET a 2.5 KEEPTTL"]),
        ("EXPIRE a 20", &["PEXPIREAT a 1800000020000"]),
        ("GETEX a PERSIST", &["PERSIST a"]),
        ("EXPIRE a -1", &["DEL a"]),
        (
            "RESTORE r 70 \0\x01v\t\0\0\0\0\0\0\0\0\0",
            &["RESTORE r 1800000000070 \0\x01v\t\0\0\0\0\0\0\0\0\0 ABSTTL"],
        ),
        ("RESTORE r 1 \0\x01v\t\0\0\0\0\0\0\0\0\0 ABSTTL REPLACE", &["DEL r"]),
        ("SADD s x", &["SADD s x"]),
        ("SPOP s", &["SREM s x"]),
        ("MULTI", &[]),
        ("INCR n", &[]),
        ("SELECT 1", &[]),
        ("PSETEX t 5 v", &[]),
        ("EXEC", &["MULTI", "INCR n", "SELECT 1", "SET t v PXAT 1800000000005", "EXEC"]),
    ] {
        call(&mut rig, 0, request);
        assert_eq!(take_effects(&mut rig), effects, "{request}");
    }
    rig.wait(Duration::from_millis(6));
    assert_eq!(take_effects(&mut rig), ["DEL t"]);

    call(&mut rig, 1, "BLPOP q 0");
    call(&mut rig, 0, "SELECT 0");
    call(&mut rig, 0, "RPUSH q job");
    assert_eq!(take_effects(&mut rig), ["SELECT 0", "RPUSH q job", "LPOP q"]);
}

#[test]
fn effects_have_the_shape_that_redis_gives_them() {
    let mut rig = Rig::new(1, START);
    for request in ["SADD s x", "XADD x 1-1 f v", "XGROUP CREATE x g 0", "SELECT 2", "MSET a 1 b 2"]
    {
        call(&mut rig, 0, request);
    }
    rig.engine.executor.config.lazyfree_lazy_server_del = true;
    rig.engine.executor.keyspace.sweeps = false;
    rig.engine.executor.keyspace.effects.set_consumer(Targets::AOF, true);
    let mut effects_of = |requests: &[&str]| {
        requests.iter().for_each(|request| _ = call(&mut rig, 0, request));
        rig.wait(Duration::from_millis(2));
        take_effects(&mut rig)
    };
    let transaction = effects_of(&["MULTI", "PEXPIRE a 1", "PEXPIRE b 1", "EXEC"]);
    assert_eq!(transaction[..2], ["MULTI", "SELECT 2"]);
    let mut removals = effects_of(&["RANDOMKEY"]);
    removals.sort();
    assert_eq!(removals, ["DEL a", "DEL b"]);
    assert_eq!(effects_of(&["set k v pxat 1900000000000"]), ["set k v pxat 1900000000000"]);
    assert_eq!(effects_of(&["SELECT 0", "SPOP s 1"]), ["SELECT 0", "UNLINK s"]);
    assert!(effects_of(&["XREADGROUP GROUP g busy STREAMS x >"])[1].starts_with("XCLAIM x g busy"));
    let idle = effects_of(&["XREADGROUP GROUP g idle STREAMS x >"]);
    assert_eq!(idle, ["XGROUP CREATECONSUMER x g idle"]);
}

#[test]
fn a_trim_that_passes_over_needed_entries_replays() {
    let (mut source, mut copy) = (Rig::new(1, START), Rig::new(1, START));
    source.engine.executor.keyspace.effects.set_consumer(Targets::AOF, true);
    (1..=300).for_each(|id| drop(call(&mut source, 0, &format!("XADD s {id}-1 a 1"))));
    call(&mut source, 0, "XGROUP CREATE s g 0");
    call(&mut source, 0, "XREADGROUP GROUP g ann COUNT 200 STREAMS s >");
    for (acknowledged, trim, len) in [
        ("150-1", "XTRIM s MAXLEN 0 ACKED", 299),
        ("120-1 200-1", "XADD s ACKED MAXLEN ~ 10 301-1 a 1", 298),
        ("7-1 160-1", "XTRIM s MAXLEN 297 ACKED", 297),
    ] {
        call(&mut source, 0, &format!("XACK s g {acknowledged}"));
        call(&mut source, 0, trim);
        assert_eq!(call(&mut source, 0, "XLEN s"), format!(":{len}\r\n"));
        take_effects(&mut source).iter().for_each(|effect| drop(call(&mut copy, 0, effect)));
        assert!(call(&mut copy, 0, "XRANGE s - +") == call(&mut source, 0, "XRANGE s - +"));
    }
}

#[test]
fn a_block_times_out_at_its_deadline_and_then_the_pipeline_goes_on() {
    let mut rig = Rig::new(1, START);
    rig.queue(0, ["BLPOP q 0.25", "PING"].map(|request| request.split(' ')));
    rig.execute();
    rig.wait(Duration::from_micros(249_900));
    assert_eq!(rig.take_replies(0), b"");
    assert_eq!(rig.engine.time_to_spare(), Duration::from_micros(100));
    rig.wait(Duration::from_micros(100));
    rig.execute();
    assert_eq!(rig.take_replies(0), b"*-1\r\n+PONG\r\n");
}

#[test]
fn requests_behind_a_job_wait_for_room_to_send() {
    let mut rig = Rig::new(1, START);
    (0..2000).for_each(|key| _ = call(&mut rig, 0, &format!("SET k{key} v")));
    rig.queue(0, ["KEYS k7", "PING"].map(|request| request.split(' ')));
    rig.execute();
    rig.wait(Duration::ZERO);
    assert_eq!(rig.take_replies(0), b"*1\r\n$2\r\nk7\r\n");
    rig.execute();
    assert_eq!(rig.take_replies(0), b"+PONG\r\n");
}

#[test]
fn a_sliced_listing_is_exact_at_its_end_whatever_is_written_meanwhile() {
    for seed in 0..3 {
        let (mut rig, mut rng) = (Rig::new(1, START), fastrand::Rng::with_seed(seed));
        let mut write = |rig: &mut Rig| {
            let key = rng.u32(..12_000);
            let request = match rng.u8(..8) {
                0 => format!("DEL k{key}"),
                1 => format!("RENAME k{key} k{}", rng.u32(..12_000)),
                2 => format!("SET k{key} v PX {}", rng.u32(1..60)),
                _ => format!("SET k{key} v"),
            };
            call(rig, 0, &request);
        };
        (0..12_000).for_each(|_| write(&mut rig));

        let mut listing =
            Listing::start(&mut rig.engine.executor.keyspace, Filter::new(b"k*[^7]", None), None);
        let (mut reply, mut steps) = (Reply::default(), 0);
        while listing.step(&mut rig.engine.executor.keyspace, &mut reply) == Progress::More {
            steps += 1;
            rig.wait(Duration::from_millis(2));
            (0..200).for_each(|_| write(&mut rig));
            if steps == 4 && seed == 0 {
                call(&mut rig, 0, "SWAPDB 0 1");
                call(&mut rig, 0, "SWAPDB 0 1");
            }
        }
        assert!(steps > 4);

        let listed = word_lists(&reply.into_bytes()).remove(0);
        let names = (0..12_000).filter(|key| key % 10 != 7).map(|key| format!("k{key}"));
        let live: BTreeSet<_> =
            names.filter(|name| call(&mut rig, 0, &format!("EXISTS {name}")) == ":1\r\n").collect();
        assert_eq!(listed.len(), live.len());
        assert!(BTreeSet::from_iter(listed) == live);
    }
}

#[test]
fn every_declaration_is_complete_and_in_the_manual() {
    let registry = Rig::new(0, START).engine.registry;
    let mut page = String::from(
        "# Commands\n\nThis page is generated from the declarations. Replies and errors are those of \
         Redis 8.8, apart from [the differences](differences.md).\n",
    );
    for group in BTreeSet::from_iter(registry.all().map(|command| command.docs.group)) {
        page += &format!("\n## {group}\n\n| Command | What it does | Cost |\n|---|---|---|\n");
        let mut commands: Vec<_> =
            registry.all().filter(|command| command.docs.group == group).collect();
        commands.sort_by_key(|command| command.name);
        for command in commands.into_iter().filter(|command| command.handler.is_some()) {
            let docs = command.docs;
            assert!(!docs.summary.is_empty() && !docs.since.is_empty(), "{}", command.name);
            assert!(
                registry.find(command.name.as_bytes()).is_some_and(|found| found.id == command.id)
            );
            syntax::parse(docs.syntax);
            let usage = command.usage().replace('|', "\\|");
            page += &format!("| `{usage}` | {} | {} |\n", docs.summary, docs.complexity);
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
    if std::env::var_os("RINGKV_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "docs/commands.md is stale: run the tests with RINGKV_UPDATE_DOCS=1");
}

#[test]
fn a_script_is_passed_on_as_the_writes_that_it_chooses() {
    let mut rig = Rig::new(1, START);
    rig.engine.executor.keyspace.effects.set_consumer(Targets::AOF, true);
    let library = "#!lua\tname=a\nredis.register_function('f',function()end)";
    let load = format!("FUNCTION LOAD {library}");
    for (request, effects) in [
        ("EVAL redis.call('INCR','n') 0", &["SELECT 0", "INCR n"][..]),
        ("EVAL redis.call('get','n') 0", &[]),
        (
            "EVAL redis.call('expire','n',1)redis.call('DEL','n')error() 0",
            &["MULTI", "PEXPIREAT n 1800000001000", "DEL n", "EXEC"],
        ),
        ("EVAL redis.set_repl(redis.REPL_REPLICA)redis.call('INCR','n') 0", &[]),
        ("INCR n", &["INCR n"]),
        (&load, &[&load]),
        (&load, &[]),
        ("FCALL f 0", &[]),
        ("FUNCTION DELETE a", &["FUNCTION DELETE a"]),
    ] {
        call(&mut rig, 0, request);
        assert_eq!(take_effects(&mut rig), effects, "{request}");
    }
}

#[test]
fn a_transaction_is_the_same_in_one_piece_and_in_many() {
    let choices = [
        "MULTI",
        "MULTI",
        "EXEC",
        "EXEC",
        "INCR n",
        "EXPIRE n 9",
        "LPUSH n x",
        "BLPOP l 0 x",
        "GET",
        "DEL n",
        "SELECT 1",
        "WATCH n",
        "MOVE n 1",
        "DISCARD",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let requests = Vec::from_iter((0..5000).map(|_| *rng.choice(&choices).unwrap()));
    let [whole, apart] = [500, 1].map(|piece| {
        let mut rig = Rig::new(1, START);
        rig.engine.executor.keyspace.effects.set_consumer(Targets::AOF, true);
        for run in requests.chunks(piece) {
            rig.queue(0, run.iter().map(|request| request.split(' ')));
            rig.execute();
        }
        let counts = rig.engine.executor.stats.commands.iter();
        let counts = Vec::from_iter(counts.map(|it| (it.calls, it.failed, it.rejected)));
        (rig.take_replies(0), take_effects(&mut rig), counts)
    });
    assert!(whole == apart);
}

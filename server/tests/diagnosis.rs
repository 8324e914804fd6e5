//! SLOWLOG, LATENCY, HOTKEYS and INFO, where a transcript cannot say it.

use std::time::Duration;

use testkit::replication::{EAGER, follow};
use testkit::{Client, Launch, Reply, eventually, free_port};

use crate::support::{on_every_setup, ringkv};

on_every_setup!(the_threads_section_accounts_for_the_work);

fn slow_commands(client: &mut Client) -> Vec<String> {
    let words = |entry: &Reply| Vec::from_iter(entry.items()[3].items().iter().map(Reply::text));
    client.call("SLOWLOG GET -1").items().iter().rev().map(|it| words(it).join(" ")).collect()
}

#[test]
fn each_command_of_a_pipeline_is_logged_once_with_its_client() {
    let server = ringkv().args(["--slowlog-log-slower-than", "0"]).start();
    let mut client = server.connect();
    client.send_raw("SET a 1\r\nINCR a\r\nCLIENT SETNAME n\r\nGET a\r\n");
    ["+OK", ":2", "+OK", "\"2\""].iter().for_each(|reply| client.expect(reply));
    let entries = client.call("SLOWLOG GET");
    assert_eq!(
        Vec::from_iter(entries.items().iter().map(|it| it.items()[5].text())),
        ["n", "n", "", ""]
    );
    assert_eq!(
        slow_commands(&mut client),
        ["SET a 1", "INCR a", "CLIENT SETNAME n", "GET a", "SLOWLOG GET"]
    );
}

#[test]
fn a_transaction_is_logged_as_its_commands() {
    let server = ringkv().args(["--slowlog-log-slower-than", "0"]).start();
    let mut client = server.connect();
    client.send_raw("MULTI\r\nINCR a\r\nINCR b\r\nEXEC\r\n");
    ["+OK", "+QUEUED", "+QUEUED", "[:1, :1]"].iter().for_each(|reply| client.expect(reply));
    assert_eq!(slow_commands(&mut client), ["MULTI", "INCR a", "INCR b"]);
}

#[test]
fn a_slow_command_amid_fast_ones_is_the_one_that_is_logged() {
    let server =
        ringkv().args(["--slowlog-log-slower-than", "200", "--slowlog-max-len", "9999"]).start();
    let mut client = server.connect();
    client.check(
        "EVAL \"for i=1,30000 do redis.call('lpush','l',i) redis.call('set',i,i) end\" 0",
        "(any)",
    );
    client.check("SLOWLOG RESET", "+OK");
    client.send_raw("GET a\r\nSORT l LIMIT 0 0\r\nSORT l LIMIT 0 1\r\nGET b\r\nKEYS none*\r\n");
    (0..5).for_each(|_| client.expect("(any)"));
    let logged = slow_commands(&mut client);
    for slow in ["SORT l LIMIT 0 1", "KEYS none*"] {
        assert_eq!(logged.iter().filter(|line| *line == slow).count(), 1, "{logged:?}");
    }
    assert!(client.call("INFO commandstats").text().contains("cmdstat_keys:calls=1,"));
}

#[test]
fn no_password_reaches_the_slow_log() {
    let server = ringkv().args(["--slowlog-log-slower-than", "0"]).start();
    let mut client = server.connect();
    let commands = [
        "AUTH hunter2",
        "AUTH user hunter2",
        "HELLO 2 AUTH user hunter2",
        "ACL SETUSER user >hunter2",
        "ACL DRYRUN default AUTH hunter2",
        "CONFIG SET timeout 0 MasterAuth hunter2",
        "CONFIG SET requirepas hunter2",
        "CONFIG SET requirepass my hunter2 hunter2",
        "MODULE LOAD m.so password hunter2",
        "COMMAND GETKEYS MIGRATE host 1 key 0 1 AUTH hunter2",
        "COMMAND GETKEYSANDFLAGS MIGRATE host 1 key 0 1 AUTH hunter2",
    ];
    commands.iter().for_each(|command| drop(client.call(command)));
    let logged = slow_commands(&mut client);
    assert_eq!(logged.len(), commands.len());
    assert!(!logged.concat().contains("hunter2"), "{logged:?}");
    assert_eq!(logged[5], "CONFIG SET timeout 0 MasterAuth (redacted)");
}

#[test]
fn a_slow_log_without_room_stands_still() {
    let server = ringkv().args(["--slowlog-log-slower-than", "0"]).start();
    let mut client = server.connect();
    client.check("PING", "+PONG");
    client.check("CONFIG SET slowlog-max-len 0", "+OK");
    assert_eq!(slow_commands(&mut client), ["PING"]);
}

#[test]
fn replication_counts_in_the_traffic_of_both_sides() {
    let (primary, replica) = (ringkv().args(EAGER).start(), ringkv().start());
    follow(&replica, &primary);
    let (mut writer, mut reader) = (primary.connect(), replica.connect());
    eventually("the rates show it", || {
        writer.check(r#"SET k "x"*1000000"#, "+OK");
        writer.check("WAIT 1 0", ":1");
        writer.info::<f64>("instantaneous_output_repl_kbps") > 100.0
            && reader.info::<f64>("instantaneous_input_repl_kbps") > 100.0
            && reader.info::<f64>("instantaneous_input_kbps") > 100.0
    });
    assert!(reader.info::<u64>("total_net_input_bytes") > 1_000_000);
    assert_eq!(writer.info::<f64>("instantaneous_input_repl_kbps"), 0.0);
    assert_eq!(reader.info::<f64>("instantaneous_output_repl_kbps"), 0.0);
}

#[test]
fn a_spike_is_recorded_drawn_and_explained() {
    let server = ringkv().args(["--enable-debug-command", "yes"]).start();
    let mut client = server.connect();
    client.check("DEBUG SLEEP 0.02", "+OK");
    client.check("LATENCY LATEST", "[]");
    assert_eq!(slow_commands(&mut client).first().unwrap(), "DEBUG SLEEP 0.02");
    client.check("CONFIG SET latency-monitor-threshold 5", "+OK");
    client.check("DEBUG SLEEP 0.02", "+OK");
    let spikes = client.call("LATENCY HISTORY command");
    assert!(spikes.items().iter().any(|spike| spike.items()[1].integer() >= Some(20)));
    assert!(client.call("LATENCY GRAPH command").text().starts_with("command - high "));
    let report = client.call("LATENCY DOCTOR").text();
    assert!(report.contains("SLOWLOG GET") && report.contains("slower-than 5000"), "{report}");
    let stats = client.call("INFO latencystats").text();
    let median = stats.split("usec_debug:p50=").nth(1).unwrap().split(',').next().unwrap();
    assert!(median.parse::<f64>().unwrap() >= 20_000.0, "{stats}");
}

#[test]
fn a_slow_disk_is_a_latency_event() {
    let server = ringkv().args(["--appendonly", "yes", "--latency-monitor-threshold", "1"]).start();
    let mut client = server.connect();
    eventually("a large write takes a millisecond", || {
        client.check(r#"SET k "x"*20000000"#, "+OK");
        std::thread::sleep(Duration::from_millis(150));
        !client.call("LATENCY HISTORY aof-write").items().is_empty()
    });
}

#[test]
fn hotkeys_ranks_by_traffic_and_stops_by_itself() {
    let server = ringkv().start();
    let mut client = server.connect();
    client.check(r#"SET large "x"*100000"#, "+OK");
    client.check("HOTKEYS START METRICS 2 NET CPU COUNT 2 DURATION 2", "+OK");
    client.send_raw("GET large\r\nGET often\r\nGET rare\r\nGET often\r\n");
    (0..4).for_each(|_| client.expect("(any)"));
    eventually("it stops", || client.info::<u8>("hotkeys-tracking-active") == 0);
    client.check("GET rare", "(any)");
    let result = client.call("HOTKEYS GET");
    let ranking = result.items()[0].field("by-net-bytes").unwrap();
    assert_eq!(ranking.to_string(), r#"["large", :100035, "often", :58]"#);
}

fn the_threads_section_accounts_for_the_work(launch: Launch) {
    let server = launch.start();
    let mut client = server.connect();
    let value = |client: &mut Client, thread: usize, name: &str| -> f64 {
        let line: String = client.info(&format!("io_thread_{thread}"));
        let mut pairs = line.split(',').filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0 == name).unwrap().1.parse().unwrap()
    };
    let its_thread = usize::from(client.info::<usize>("io_threads") > 1);
    eventually("the threads are busy", || {
        client.send_raw("PING\r\n".repeat(500));
        (0..500).for_each(|_| client.expect("+PONG"));
        [0, its_thread].iter().all(|&thread| value(&mut client, thread, "busy_perc") > 0.0)
    });
    assert!(value(&mut client, its_thread, "requests_per_batch") > 10.0);
    assert!(value(&mut client, its_thread, "system_calls") > 0.0);
    client.check("CONFIG RESETSTAT", "+OK");
    assert_eq!(value(&mut client, 0, "requests"), 1.0);
}

#[test]
fn a_client_that_does_not_read_shows_in_the_recent_output_buffer() {
    let server = ringkv().start();
    let (mut client, deaf) = (server.connect(), server.connect());
    client.check(r#"SET k "x"*1000000"#, "+OK");
    deaf.send_raw("GET k\r\n".repeat(50));
    eventually("it shows", || client.info::<usize>("client_recent_max_output_buffer") > 500_000);
}

#[test]
fn hotkeys_keeps_to_the_given_slots() {
    let bus = free_port().to_string();
    let server = ringkv().args(["--cluster-enabled", "yes", "--cluster-port", &bus]).start();
    let mut client = server.connect();
    client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    eventually("it serves", || client.call("EXISTS a").integer().is_some());
    client.check("HOTKEYS START METRICS 1 NET SLOTS 2 1 1", "-ERR duplicate slot number");
    client.check("HOTKEYS START METRICS 1 NET SLOTS 3 15495 2 1 COUNT 5", "+OK");
    ["GET a", "GET b"].iter().for_each(|command| client.check(command, "$-1"));
    let result = client.call("HOTKEYS GET");
    for (name, value) in [
        ("selected-slots", "[[:1, :2], [:15495]]"),
        ("net-bytes-all-commands-all-slots", ":50"),
        ("by-net-bytes", r#"["a", :25]"#),
    ] {
        assert_eq!(result.items()[0].field(name).unwrap().to_string(), value);
    }
}

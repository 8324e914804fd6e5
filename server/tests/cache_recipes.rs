//! The recipes of docs/recipes.md. Every command comes from that page.

use std::collections::BTreeMap;

use testkit::{Client, Reply, Server, eventually};

use crate::recipes::crowd;
use crate::support::ringkv;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/recipes.md");

struct Step {
    client: char,
    /// Empty if the client only receives.
    command: String,
    reply: Vec<String>,
}

struct Recipe(Vec<Step>);

impl Recipe {
    /// Reads the session under `heading`, and checks that a new server answers as it shows.
    fn verified(heading: &str) -> Self {
        let page = std::fs::read_to_string(PAGE).unwrap();
        let (_, section) = page.split_once(&format!("\n## {heading}\n")).expect(heading);
        let session = section.split("```").nth(1).unwrap().lines().skip(1);
        let mut steps = Vec::new();
        for line in session.filter(|line| !line.starts_with('#')) {
            if let [client @ (b'A' | b'B'), b'>' | b'<', ..] = line.as_bytes() {
                let command = line[2..].trim().into();
                steps.push(Step { client: char::from(*client), command, reply: Vec::new() });
            } else {
                steps.last_mut().unwrap().reply.push(line.into());
            }
        }
        let (server, mut clients) = (ringkv().start(), BTreeMap::new());
        for Step { client, command, reply } in &steps {
            let client = clients.entry(client).or_insert_with(|| server.connect());
            let got = if command.is_empty() { client.read() } else { client.call(command) };
            assert_eq!(&as_redis_cli_shows(&got), reply, "after {command}");
        }
        Self(steps)
    }

    /// The first that begins so.
    fn command(&self, start: &str) -> &str {
        &self.0.iter().find(|step| step.command.starts_with(start)).expect(start).command
    }
}

fn as_redis_cli_shows(reply: &Reply) -> Vec<String> {
    let line = |reply: &Reply| match reply {
        Reply::Simple(_) => reply.text(),
        Reply::Integer(value) => format!("(integer) {value}"),
        Reply::NullBulk => "(nil)".into(),
        other => other.to_string(),
    };
    match reply {
        Reply::Array(items) => {
            (1..).zip(items).map(|(number, item)| format!("{number}) {}", line(item))).collect()
        }
        other => vec![line(other)],
    }
}

fn pipeline(client: &mut Client, commands: impl Iterator<Item = String>) -> Vec<Reply> {
    let count = commands.map(|command| client.send(&command)).count();
    (0..count).map(|_| client.read()).collect()
}

fn started() -> (Server, Client) {
    let server = ringkv().start();
    let client = server.connect();
    (server, client)
}

#[test]
fn a_bloom_filter_stops_lookups_of_absent_keys() {
    let recipe = Recipe::verified("Lookups of absent keys");
    let (_server, mut client) = started();
    client.check(recipe.command("BF.RESERVE"), "+OK");
    let mut count_yes = |start: &str, ids: std::ops::Range<u32>| {
        let (command, _) = recipe.command(start).rsplit_once(':').unwrap();
        let replies = pipeline(&mut client, ids.map(|id| format!("{command}:{id}")));
        replies.iter().filter(|reply| reply.integer().unwrap() == 1).count()
    };
    count_yes("BF.ADD", 0..2000);
    assert_eq!(count_yes("BF.EXISTS", 0..2000), 2000);
    assert!(count_yes("BF.EXISTS", 2000..4000) <= 2);
}

#[test]
fn a_lock_lets_one_of_a_crowd_rebuild_an_expired_key() {
    let recipe = Recipe::verified("A stampede on one expired key");
    let (server, mut client) = started();
    for _ in 0..3 {
        let rebuilds = crowd(&server, 20, |number, client| {
            let mut run = |start| {
                client.call(&recipe.command(start).replace("token-a", &format!("token-{number}")))
            };
            let mut rebuilds = 0;
            eventually("the page is there", || {
                if run("GET") != Reply::NullBulk {
                    return true;
                } else if run("SET lock") == Reply::NullBulk {
                    return false;
                }
                if run("GET") == Reply::NullBulk {
                    rebuilds += 1;
                    run("SET page");
                }
                assert_eq!(run("DELEX"), Reply::Integer(1));
                true
            });
            rebuilds
        });
        assert_eq!(rebuilds, 1);
        client.check("PEXPIREAT page 1", ":1");
    }
}

#[test]
fn jitter_spreads_deadlines_and_a_change_reaches_subscribers() {
    let recipe = Recipe::verified("Mass expiry");
    let (_server, mut client) = started();
    let keys = (0..1000).map(|number| format!("price:{number}"));
    pipeline(&mut client, keys.clone().map(|key| recipe.command("EVAL").replace("price:7", &key)));
    let mut by_minute = BTreeMap::<i64, usize>::new();
    for left in pipeline(&mut client, keys.map(|key| format!("TTL {key}"))) {
        *by_minute.entry(left.integer().unwrap() / 60).or_default() += 1;
    }
    let is_spread = |(minute, count): (&i64, &usize)| (58..=70).contains(minute) && *count < 150;
    assert!(by_minute.iter().all(is_spread), "{by_minute:?}");
}

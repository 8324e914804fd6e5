//! A cluster node outlives any message and any nodes.conf, and saves only what it can load.
//! It is the state machine alone, so nothing that it would send goes anywhere.

use std::net::Ipv4Addr;

use cluster::wire::{Body, Claim, Decoder, Message, Publication};
use cluster::{Cluster, Facts, LinkId, Millis, NodesConf, Output, Secret, Settings};

use crate::Target;

pub const MESSAGES: Target = Target { check: check_messages, seeds: message_seeds };
pub const NODES_CONF: Target = Target { check: check_conf, seeds: || NAMES.map(conf_of).into() };

const START: Millis = 1_800_000_000_000;
const NAMES: [char; 3] = ['A', 'B', 'C'];
/// A capital letter stands for an id.
const NODES: &str = "\
A 127.0.0.1:7000@17000,a.example,tls-port=0,nodename=alpha,shard-id=D master - 0 0 1 connected 0-8191
B 127.0.0.1:7001@17001,,tls-port=0,shard-id=F master - 0 0 2 connected 8192-16383
C ::1:7002@17002,,tls-port=7102,shard-id=D slave A 0 0 1 connected
";
/// Where a message has its slots. An input gives one byte for each 64 of those, so that mutations
/// are spent on the other fields.
const SLOTS_AT: usize = 80;
const SLOT_BYTES: usize = 32;
const SPREAD: usize = 64;

struct Node {
    cluster: Cluster,
    now: Millis,
    links: Vec<LinkId>,
    sent: Vec<Vec<u8>>,
}

impl Node {
    fn start(conf: &NodesConf) -> Self {
        let mut cluster = Cluster::new(Settings::default(), Some(conf), 0, Secret([0; _]), START);
        let host = Ipv4Addr::LOCALHOST.into();
        let links = vec![cluster.accepted(host, host), cluster.accepted(host, host)];
        let mut node = Self { cluster, now: START, links, sent: Vec::new() };
        node.wait(0);
        node
    }

    fn wait(&mut self, time: Millis) {
        self.now += time;
        self.cluster.observe(self.now, Facts::default());
        self.cluster.run_timers();
        while let Some(output) = self.cluster.poll() {
            match output {
                Output::Connect { link, .. } => {
                    self.links.push(link);
                    self.cluster.connected(link);
                }
                Output::Send { bytes, .. } => self.sent.push(bytes.to_vec()),
                _ => {}
            }
        }
    }

    fn examine(&self) {
        let cluster = &self.cluster;
        drop((cluster.routing(), cluster.info_text(), cluster.shards(), cluster.links()));
        let saved = cluster.nodes_conf().to_string();
        if let Err(error) = NodesConf::parse(saved.as_bytes(), false) {
            panic!("{error}, in what it saved:\n{saved}");
        }
        self.sent.iter().for_each(|bytes| assert!(decode(bytes).is_some(), "it sent nonsense"));
    }
}

fn decode(mut bytes: &[u8]) -> Option<Message> {
    Decoder::default().next(&mut bytes, usize::MAX).ok().flatten()
}

fn conf_of(myself: char) -> Vec<u8> {
    let line = |line: &str| match line.starts_with(myself) {
        true => line.replace(" master", " myself,master").replace(" slave", " myself,slave") + "\n",
        false => format!("{line}\n"),
    };
    let text: String = NODES.lines().map(line).collect();
    let text =
        text.replace("0-8191\n", if myself == 'A' { "0-8191 [1->-B]\n" } else { "0-8191\n" });
    let with_id = |text: String, c: char| text.replace(c, &c.to_lowercase().to_string().repeat(40));
    (('A'..='F').fold(text, with_id) + "vars currentEpoch 2 lastVoteEpoch 1\n").into()
}

fn node(name: char) -> Node {
    Node::start(&NodesConf::parse(&conf_of(name), false).unwrap().unwrap())
}

fn check_conf(text: &[u8]) {
    let _ = NodesConf::parse(text, true);
    if let Ok(Some(conf)) = NodesConf::parse(text, false) {
        let mut node = Node::start(&conf);
        node.wait(20_000);
        node.examine();
    }
}

/// An input is `node:1`, then frames of `link:1  wait:1  length:2  message`.
fn check_messages(input: &[u8]) {
    let &[name, ref rest @ ..] = input else { return };
    let (mut node, mut rest) = (node(NAMES[usize::from(name) % NAMES.len()]), rest);
    while let &[link, wait, low, high, ref after @ ..] = rest {
        let frame;
        (frame, rest) = after.split_at(after.len().min(u16::from_le_bytes([low, high]).into()));
        let (head, tail) = frame.split_at(frame.len().min(SLOTS_AT));
        let (slots, tail) = tail.split_at(tail.len().min(SLOT_BYTES));
        let slots: Vec<_> = slots.iter().flat_map(|&byte| [byte; SPREAD]).collect();
        let (mut message, link) = ([head, &slots, tail].concat(), usize::from(link));
        let length = (message.len() as u32).to_be_bytes();
        if let Some(stated) = message.get_mut(4..8).filter(|_| link < 200) {
            stated.copy_from_slice(&length);
        }
        node.cluster.received(node.links[link % node.links.len()], &message);
        node.wait(Millis::from(wait) * 100);
    }
    node.examine();
}

fn message_seeds() -> Vec<Vec<u8>> {
    let frame = |link: u8, message: Vec<u8>| {
        let (slots, tail) = message[SLOTS_AT..].split_at(SLOT_BYTES * SPREAD);
        let slots: Vec<_> = slots.iter().copied().step_by(SPREAD).collect();
        let short = [&message[..SLOTS_AT], &slots, tail].concat();
        [&[link, 1], &(short.len() as u16).to_le_bytes(), &short[..]].concat()
    };
    let mut seeds = Vec::new();
    for (index, sender) in (0..).zip(NAMES) {
        let (mut node, mut other) = (node(sender), node(NAMES[(usize::from(index) + 1) % 3]));
        node.cluster.received(node.links[0], &other.sent.remove(0));
        node.wait(0);
        let [ping, pong] = [&node.sent[0], node.sent.last().unwrap()].map(|it| decode(it).unwrap());
        let header = ping.header.clone();
        let claim = Claim { owner: header.sender, config_epoch: 9, slots: header.slots.clone() };
        let news = Publication { sharded: false, channel: b"a".into(), payload: b"b".into() };
        let bodies = [
            pong.body,
            Body::Fail(other.cluster.my_id()),
            Body::Publish(news),
            Body::VoteRequest,
            Body::Vote,
            Body::Update(claim),
            Body::PauseRequest,
        ];
        for (body, link) in bodies.into_iter().zip([2, 0, 0, 0, 3, 0, 0]) {
            let second = frame(link, Message { header: header.clone(), body }.encode());
            let to = |receiver| [vec![receiver], frame(0, ping.encode()), second.clone()].concat();
            seeds.extend([to(index + 1), to(index + 2)]);
        }
    }
    seeds
}

//! The subcommands that tell of the cluster.

use cluster::{Endpoint, LinkReport, Shard, ShardNode, SlotRange};

use super::{REPORT, UNPREDICTABLE, ask, node};
use crate::command::prelude::*;

const PER_NODE: &str = "O(N) in the nodes";

pub fn commands() -> Vec<Command> {
    let report = |name, handler| Command::control(name, 2, REPORT, handler).tips(UNPREDICTABLE);
    let about_node = |name, handler| {
        Command::control(name, 3, REPORT | ADMIN, handler).tips(UNPREDICTABLE).syntax("node-id")
    };
    let lists_replicas = "Lists the replicas of a node.";
    vec![
        report("cluster|info", |cx| ask(cx, |cluster| Ok(cluster.info_text()), Reply::verbatim))
            .doc("3.0.0", PER_NODE, "Reports the cluster's state and counters."),
        report("cluster|nodes", |cx| {
            let is_tls = cx.client().peer.is_tls();
            ask(cx, move |cluster| Ok(cluster.nodes_text(is_tls)), Reply::verbatim)
        })
        .doc("3.0.0", PER_NODE, "Describes the nodes, a line each."),
        report("cluster|slots", |cx| {
            let is_tls = cx.client().peer.is_tls();
            ask(cx, move |cluster| Ok((cluster.slot_ranges(), is_tls)), slots)
        })
        .doc("3.0.0", "O(N) in the slots", "Lists the ranges of slots, with their nodes.")
        .deprecated("7.0.0", "`CLUSTER SHARDS`"),
        report("cluster|shards", |cx| ask(cx, |cluster| Ok(cluster.shards()), shards)).doc(
            "7.0.0",
            PER_NODE,
            "Lists the shards, with their slots and nodes.",
        ),
        report("cluster|links", |cx| ask(cx, |cluster| Ok(cluster.links()), links)).doc(
            "7.0.0",
            PER_NODE,
            "Describes this node's connections on the bus.",
        ),
        report("cluster|myshardid", |cx| {
            ask(cx, |cluster| Ok(cluster.my_shard_id().to_string()), Reply::bulk)
        })
        .doc("7.2.0", "O(1)", "Gives the id of this node's shard."),
        Command::control("cluster|myid", 2, REPORT, |cx| {
            let id = node(cx)?.bus.routing().myself().id;
            cx.reply.bulk(id.as_str());
            Ok(())
        })
        .doc("3.0.0", "O(1)", "Gives this node's id."),
        about_node("cluster|replicas", replicas).doc("5.0.0", PER_NODE, lists_replicas),
        about_node("cluster|slaves", replicas)
            .doc("3.0.0", PER_NODE, lists_replicas)
            .deprecated("5.0.0", "`CLUSTER REPLICAS`"),
        about_node("cluster|count-failure-reports", |cx| {
            let id = cx.args.at(2).to_vec();
            ask(cx, move |cluster| cluster.count_failure_reports(&id), Reply::count)
        })
        .doc("3.0.0", PER_NODE, "Counts the primaries that suspect a node."),
    ]
}

fn replicas(cx: &mut Control<'_>) -> Outcome {
    let (id, is_tls) = (cx.args.at(2).to_vec(), cx.client().peer.is_tls());
    ask(cx, move |cluster| cluster.replicas(&id, is_tls), Reply::bulks)
}

fn slots(reply: &mut Reply, (ranges, is_tls): (Vec<SlotRange>, bool)) {
    reply.array(ranges.len());
    for SlotRange { first, last, nodes } in ranges {
        reply.array(2 + nodes.len());
        [first, last].iter().for_each(|slot| reply.count(slot.index()));
        for Endpoint { id, address, hostname, preferred } in nodes {
            reply.array(4);
            reply.bulk_or_null(preferred.as_ref());
            reply.count(address.client_port(is_tls).into());
            reply.bulk(id.as_str());
            // Whichever of its names has not been given.
            let is_other = |name: &str| preferred.as_deref() != Some(name);
            let names = [("ip", address.host.as_str()), ("hostname", &hostname)];
            let others = names
                .iter()
                .filter(|(kind, name)| is_other(name) && (*kind == "ip" || !name.is_empty()));
            reply.map(others.clone().count());
            others.flat_map(|(kind, name)| [kind, name]).for_each(|word| reply.bulk(word));
        }
    }
}

enum Field<'a> {
    Text(&'a str),
    Number(u64),
}

fn fields<'a>(reply: &mut Reply, fields: impl IntoIterator<Item = (&'a str, Field<'a>)>) {
    let fields: Vec<_> = fields.into_iter().collect();
    reply.map(fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        match value {
            Field::Text(text) => reply.bulk(text),
            Field::Number(number) => reply.integer(number as i64),
        }
    }
}

fn shards(reply: &mut Reply, shards: Vec<Shard>) {
    reply.array(shards.len());
    for Shard { slots, nodes } in shards {
        reply.map(2);
        reply.bulk("slots");
        reply.array(2 * slots.ranges().count());
        slots
            .ranges()
            .flat_map(|(first, last)| [first, last])
            .for_each(|slot| reply.count(slot.index()));
        reply.bulk("nodes");
        reply.array(nodes.len());
        for ShardNode { endpoint, role, replication_offset, health } in nodes {
            let Endpoint { id, address, hostname, preferred } = &endpoint;
            let port = |name, port: u16| (port != 0).then_some((name, Field::Number(port.into())));
            let all = [
                Some(("id", Field::Text(id.as_str()))),
                port("port", address.port),
                port("tls-port", address.tls_port),
                Some(("ip", Field::Text(address.host.as_str()))),
                Some(("endpoint", Field::Text(preferred.as_deref().unwrap_or("")))),
                (!hostname.is_empty()).then_some(("hostname", Field::Text(hostname))),
                Some(("role", Field::Text(role))),
                Some(("replication-offset", Field::Number(replication_offset))),
                Some(("health", Field::Text(health))),
            ];
            fields(reply, all.into_iter().flatten());
        }
    }
}

fn links(reply: &mut Reply, links: Vec<LinkReport>) {
    reply.array(links.len());
    for LinkReport { direction, node, created_at, events, unsent } in links {
        let all = [
            ("direction", Field::Text(direction)),
            ("node", Field::Text(node.as_str())),
            ("create-time", Field::Number(created_at)),
            ("events", Field::Text(events)),
            ("send-buffer-allocated", Field::Number(unsent as u64)),
            ("send-buffer-used", Field::Number(unsent as u64)),
        ];
        fields(reply, all);
    }
}

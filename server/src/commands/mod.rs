//! The commands, a file or folder per family. Each declares its commands beside their handlers.

mod acl;
mod arrays;
mod bitmaps;
mod bloom;
mod client;
mod cluster;
mod connection;
mod debug;
mod dump;
mod expiry;
mod geo;
mod hashes;
mod hotkeys;
mod hyperloglog;
mod introspection;
mod keys;
mod latency;
mod lists;
mod lolwut;
mod memory;
mod migrate;
mod modules;
mod object;
mod persistence;
mod pubsub;
mod replication;
mod scripting;
mod server;
mod sets;
mod shared;
mod sort;
mod sorted_sets;
mod streams;
mod strings;
mod transactions;

use crate::command::Family;

pub fn all() -> Vec<Family> {
    vec![
        strings::family(),
        lists::family(),
        hashes::family(),
        sets::family(),
        bitmaps::family(),
        hyperloglog::family(),
        bloom::family(),
        arrays::family(),
        streams::family(),
        sorted_sets::family(),
        geo::family(),
        keys::family(),
        sort::family(),
        expiry::family(),
        object::family(),
        memory::family(),
        transactions::family(),
        scripting::family(),
        pubsub::family(),
        connection::family(),
        client::family(),
        debug::family(),
        latency::family(),
        hotkeys::family(),
        modules::family(),
        lolwut::family(),
        acl::family(),
        server::family(),
        persistence::family(),
        cluster::family(),
        replication::family(),
        replication::waiting_family(),
        introspection::family(),
    ]
}

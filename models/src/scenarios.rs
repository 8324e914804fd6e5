//! No timer ends a sleep here, so each scenario ends only if no wake-up is lost.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ring::Options;

use crate::config::Config;
use crate::mail::{Batch, Outbox};
use crate::net::{Network, Shared};

/// The order of the server's main loop, with an engine that echoes, until there is news.
fn serve(network: &mut Network) {
    let (mut batch, mut outboxes) = (Batch::new(), [Outbox::new()]);
    loop {
        network.wait(Duration::MAX);
        if network.receive(0, &mut batch) {
            outboxes[0].append(&mut batch);
        }
        network.send(&mut outboxes);
        if network.shared().has_news.load(Relaxed) {
            return;
        }
    }
}

/// Without requests, the news comes from a background thread.
fn explore(is_inline: bool, requests: u8, preemptions: Option<usize>) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = preemptions;
    model.check(move || {
        let (shared, options) = (Shared::new(is_inline), Options { requests });
        let mut network = Network::start(&Config::default(), &options, shared.clone()).unwrap();
        let background = (requests == 0).then(|| {
            loom::thread::spawn(move || {
                shared.has_news.store(true, Relaxed);
                shared.waker.wake();
            })
        });
        serve(&mut network);
        network.stop();
        background.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_background_thread_wakes_the_main_thread_in_its_ring() {
    explore(true, 0, None);
}

#[test]
fn a_background_thread_wakes_the_parked_main_thread() {
    explore(false, 0, Some(3));
}

#[test]
fn a_request_crosses_to_the_main_thread_and_its_reply_back() {
    explore(false, 1, Some(3));
}

#[test]
fn requests_and_replies_get_through_full_lanes() {
    explore(false, 2, Some(2));
}

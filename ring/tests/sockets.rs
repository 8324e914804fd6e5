//! Both drivers against real sockets, with roomy and with tiny queues.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ringkv_ring::{Backend, Doorbell, Event, Options, Ring, SocketId};

fn every_setup() -> Vec<Options> {
    let tiny = |backend| Options {
        queue_entries: 2,
        buffer_count: 2,
        buffer_size: 512,
        ..Options::new(backend)
    };
    let plain = Options {
        defer_taskrun: false,
        no_iowait: false,
        multishot_receive: false,
        ..Options::new(Backend::IoUring)
    };
    let undeferred = Options { defer_taskrun: false, ..tiny(Backend::IoUring) };
    let backends = [Backend::IoUring, Backend::Epoll];
    [&backends.map(Options::new)[..], &backends.map(tiny), &[plain, undeferred]].concat()
}

fn listening_ring(options: &Options) -> (Ring, SocketAddr) {
    let mut ring = Ring::new(options, Arc::new(Doorbell::new().unwrap())).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    ring.listen(listener.into());
    (ring, address)
}

/// Echoes, alternating copies and chunks and now and then pausing or lending a buffer, until `clients` have closed.
fn echo(ring: &mut Ring, clients: usize) {
    let mut ended: HashMap<SocketId, bool> = HashMap::new();
    let (mut closed, mut count, mut lent) = (0, 0, HashSet::new());
    while closed < clients {
        let (mut accepted, mut received) = (Vec::new(), Vec::new());
        ring.turn(None, |event| match event {
            Event::Accepted { socket, .. } => accepted.push(socket),
            Event::AcceptFailed(error) => panic!("{error}"),
            Event::Received(id, bytes) => received.push((id, bytes.to_vec())),
            Event::Filled(id, buffer) => {
                assert!(lent.remove(&id));
                received.push((id, buffer));
            }
            Event::EndOfInput(id) => drop(ended.insert(id, true)),
            Event::Sent(..) => {}
            Event::Closed(id) => {
                assert!(ended.remove(&id).is_some());
                lent.remove(&id);
                closed += 1;
            }
        })
        .unwrap();
        for (id, bytes) in received.into_iter().filter(|(id, _)| ended.contains_key(id)) {
            count += 1;
            if count % 40 == 0 && lent.insert(id) {
                ring.receive_into(id, Vec::new(), count % 3000 + 1);
            }
            match count % 3 {
                0 => ring.send_chunk(id, Arc::new(bytes)),
                _ => ring.send(id, &bytes),
            }
        }
        for (&id, &ended) in &ended {
            ring.set_receiving(id, ring.unsent(id) < 4096);
            if ended && ring.unsent(id) == 0 {
                ring.close(id);
            }
        }
        ended.extend(accepted.into_iter().map(|socket| (ring.adopt(socket), false)));
    }
}

#[test]
fn every_byte_comes_back_in_order() {
    for options in every_setup() {
        let (mut ring, address) = listening_ring(&options);
        let client = move |seed: usize| {
            let sent: Vec<u8> = (0..seed * seed * 1000).map(|i| (i / 7 + seed) as u8).collect();
            let stream = TcpStream::connect(address).unwrap();
            let mut echoed = Vec::new();
            thread::scope(|scope| {
                scope.spawn(|| {
                    (&stream).write_all(&sent).unwrap();
                    stream.shutdown(Shutdown::Write).unwrap();
                });
                (&stream).read_to_end(&mut echoed).unwrap();
            });
            assert!(echoed == sent);
        };
        let clients: Vec<_> = (0..24).map(|seed| thread::spawn(move || client(seed))).collect();
        echo(&mut ring, clients.len());
        clients.into_iter().for_each(|client| client.join().unwrap());
    }
}

#[test]
fn a_reset_closes_the_socket_whatever_is_in_flight() {
    for options in every_setup() {
        let (mut ring, address) = listening_ring(&options);
        let clients = thread::spawn(move || {
            for len in [0, 1, 100_000, 50_000_000] {
                let mut stream = TcpStream::connect(address).unwrap();
                stream.set_nonblocking(true).unwrap();
                let _ = stream.write(&vec![7; len]);
                socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
            }
        });
        echo(&mut ring, 4);
        clients.join().unwrap();
    }
}

#[test]
fn dropping_a_ring_with_a_stuck_send_frees_its_port() {
    for options in every_setup() {
        let (mut ring, address) = listening_ring(&options);
        let _silent_reader = TcpStream::connect(address).unwrap();
        let mut accepted = None;
        while accepted.is_none() {
            let keep = |event: Event<'_>| {
                if let Event::Accepted { socket, .. } = event {
                    accepted = Some(socket);
                }
            };
            ring.turn(None, keep).unwrap();
        }
        let id = ring.adopt(accepted.unwrap());
        ring.send_chunk(id, Arc::new(vec![0; 64 << 20]));
        for _ in 0..5 {
            ring.turn(Some(Duration::from_millis(1)), |_| {}).unwrap();
        }
        assert!(ring.unsent(id) > 0);
        drop(ring);
        assert!(TcpStream::connect(address).is_err());
    }
}

#[test]
fn the_doorbell_ends_every_wait() {
    for options in every_setup() {
        let doorbell = Arc::new(Doorbell::new().unwrap());
        let mut ring = Ring::new(&options, doorbell.clone()).unwrap();
        let (send, receive) = std::sync::mpsc::sync_channel(1);
        let bell = doorbell.clone();
        let ringer = thread::spawn(move || {
            for number in 0..2000 {
                send.send(number).unwrap();
                bell.ring();
            }
        });
        let mut expected = 0;
        while expected < 2000 {
            doorbell.arm();
            match receive.try_recv() {
                Ok(number) => {
                    assert_eq!(number, expected);
                    expected += 1;
                }
                Err(_) => ring.turn(None, |_| {}).unwrap(),
            }
            doorbell.disarm();
        }
        ringer.join().unwrap();
    }
}

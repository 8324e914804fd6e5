//! The bus thread over real sockets and files.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use ringkv_cluster::bus::{self, Event, Handle, Options, StartError};
use ringkv_cluster::wire::Publication;
use ringkv_cluster::*;

const PATIENCE: Duration = Duration::from_secs(30);

struct Node {
    handle: Handle,
    bus_port: u16,
    woken: Receiver<()>,
}

impl Node {
    fn start(conf_path: &Path, settings: Settings) -> Result<Self, StartError> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let bus_port = listener.local_addr().unwrap().port();
        let (wake, woken) = mpsc::channel();
        let handle = bus::start(Options {
            settings: Settings { bus_port, ..settings },
            conf_path: conf_path.into(),
            listeners: vec![listener.into()],
            source: None,
            tls: None,
            wake: Box::new(move || _ = wake.send(())),
        })?;
        Ok(Self { handle, bus_port, woken })
    }

    fn run<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Cluster) -> T + Send + 'static,
    ) -> T {
        self.handle.run(operation).wait().unwrap()
    }

    fn wait_for<T>(&mut self, wanted: impl Fn(Event) -> Option<T>) -> T {
        loop {
            match self.handle.next_event().map(&wanted) {
                Some(Some(found)) => return found,
                Some(None) => {}
                None => self.woken.recv_timeout(PATIENCE).unwrap(),
            }
        }
    }

    fn wait_until(&self, done: fn(&Cluster) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !self.run(move |cluster| done(cluster)) {
            assert!(Instant::now() < deadline);
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn two_nodes_meet_publish_and_hand_over() {
    let dir = tempfile::tempdir().unwrap();
    let by_name =
        Settings { announce_ip: Host::parse(b"localhost").unwrap(), ..Settings::default() };
    let mut first = Node::start(&dir.path().join("first.conf"), by_name).unwrap();
    let mut second = Node::start(&dir.path().join("second.conf"), Settings::default()).unwrap();
    first.run(|node| node.add_slots(&[(Slot::FIRST, Slot::LAST)])).unwrap();
    assert!(std::fs::read_to_string(dir.path().join("first.conf")).unwrap().contains(" 0-16383\n"));
    let (port, id) = (second.bus_port.into(), first.run(|node| node.my_id()));
    first.run(move |node| node.meet(b"127.0.0.1", 6379, Some(port))).unwrap();
    second.wait_until(|node| node.routing().is_up());
    second.run(move |node| node.replicate(id.as_str().as_bytes(), false)).unwrap();
    first.wait_until(|node| node.shards().len() == 1);

    let mut stranger = TcpStream::connect(("127.0.0.1", second.bus_port)).unwrap();
    stranger.set_read_timeout(Some(PATIENCE)).unwrap();
    stranger.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(stranger.read(&mut [0]).unwrap(), 0);

    let message = Publication { sharded: true, channel: b"c".into(), payload: vec![7; 10 << 20] };
    first.handle.publish(message.clone());
    let delivered = second.wait_for(|event| match event {
        Event::Act(Action::Deliver(message)) => Some(message),
        _ => None,
    });
    assert!(delivered == message);

    second.handle.set_primary_link(PrimaryLink::Up { heard_at: second.handle.now() });
    second.run(|node| node.failover(Failover::Coordinated)).unwrap();
    let pause = first.wait_for(|event| match event {
        Event::Act(Action::PauseWrites(pause)) => Some(pause),
        _ => None,
    });
    first.run(move |node| node.writes_paused(pause, 42));
    second.handle.set_replication_offset(42);
    second.wait_for(|event| matches!(event, Event::Act(Action::BecomePrimary)).then_some(()));
    assert!(second.handle.routing().is_mine(Slot::FIRST));
    first.wait_for(|event| matches!(event, Event::Act(Action::ResumeWrites)).then_some(()));
    assert!(first.handle.routing().is_replicated(Slot::FIRST));
}

#[test]
fn the_file_is_locked_across_saves_and_keeps_the_identity() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("nodes.conf");
    let start = || Node::start(&path, Settings::default());
    let node = start().unwrap();
    node.handle.save_config().wait().unwrap().unwrap();
    assert!(matches!(start(), Err(StartError::Locked(_))));
    let id = node.handle.routing().myself().id;
    drop(node);
    assert_eq!(start().unwrap().handle.routing().myself().id, id);

    std::fs::write(&path, "\nnonsense\n").unwrap();
    let error = start().err().unwrap().to_string();
    assert!(
        error.ends_with("nodes.conf is invalid: line 2: a node needs 8 fields, not 1"),
        "{error}"
    );
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "\nnonsense\n");
}

#[test]
fn an_epoch_that_cannot_be_saved_stops_the_bus() {
    let dir = tempfile::tempdir().unwrap();
    let mut node = Node::start(&dir.path().join("nodes.conf"), Settings::default()).unwrap();
    dir.close().unwrap();
    assert!(matches!(node.handle.save_config().wait(), Ok(Err(Error::Save(_)))));
    assert_eq!(node.handle.run(Cluster::bump_epoch).wait(), Err(bus::Stopped));
    node.wait_for(|event| matches!(event, Event::Failed(_)).then_some(()));
}

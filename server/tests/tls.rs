//! TLS for clients, replicas and the cluster bus.

use std::fs;
use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::cluster::form;
use testkit::{Launch, PATIENCE, Reply, Server, encode, eventually, free_port, matches};
use tls::{Connector, Identity, Settings, Stream};

use crate::support::{BINARY, Bystander, MB, Process, on_every_setup, ringkv, wait_for_clients};

on_every_setup!(
    requests_of_every_size_are_answered,
    broken_handshakes_hold_up_no_one,
    a_killed_client_is_told_that_its_session_ends
);

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tls").join(name)
}

/// The fixtures' paths are put in for words that end in `.crt` or `.key`.
fn words(text: &str) -> Vec<String> {
    let word = |word: &str| match word.ends_with(".crt") || word.ends_with(".key") {
        true => fixture(word).display().to_string(),
        false => word.to_owned(),
    };
    text.split_whitespace().map(word).collect()
}

const FILES: &str = "--tls-cert-file server.crt --tls-key-file ec.key --tls-ca-cert-file ca.crt";

/// Returns its TLS port too.
fn secured(launch: Launch, more: &str) -> (Launch, u16) {
    let port = free_port();
    (launch.args(words(&format!("--tls-port {port} {FILES} {more}"))), port)
}

fn start(more: &str) -> (Server, u16) {
    let (launch, port) = secured(ringkv(), more);
    (launch.start(), port)
}

fn nobody() -> Settings {
    Settings { ca_cert_file: Some(fixture("ca.crt")), ..Settings::default() }
}

fn showing(certificate: &str, key: &str) -> Settings {
    let (cert_file, key_file) = (Some(fixture(certificate)), Some(fixture(key)));
    Settings { identity: Identity { cert_file, key_file, ..Identity::default() }, ..nobody() }
}

fn alice() -> Settings {
    showing("alice.crt", "ec.key")
}

struct Secure(Stream);

impl Secure {
    fn try_connect(port: u16, settings: &Settings) -> io::Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Stream::open(socket, Some(&Connector::load(settings).unwrap())).map(Self)
    }

    fn connect(port: u16) -> Self {
        Self::try_connect(port, &alice()).unwrap()
    }

    fn try_call(&mut self, command: &str) -> io::Result<Reply> {
        (&self.0).write_all(&encode(&words(command)))?;
        Reply::read(&mut self.0)
    }

    #[track_caller]
    fn check(&mut self, command: &str, pattern: &str) {
        let reply = self.try_call(command).unwrap();
        assert!(matches(pattern, &reply), "{command}: expected {pattern}, got {reply}");
    }

    fn text(&mut self, command: &str) -> String {
        String::from_utf8_lossy(self.try_call(command).unwrap().bytes()).into()
    }
}

fn is_served(port: u16, settings: &Settings) -> bool {
    Secure::try_connect(port, settings).and_then(|mut client| client.try_call("PING")).is_ok()
}

fn requests_of_every_size_are_answered(launch: Launch) {
    let (launch, port) = secured(launch, "");
    let (server, mut client) = (launch.start(), Secure::connect(port));
    let (mut requests, mut expected) = (Vec::new(), Vec::new());
    let mut rng = fastrand::Rng::with_seed(7);
    for size in [0, 1, 4097, 16_370, 16_384, 16_385, 65_537, 300_000, MB + 1] {
        let value: Vec<_> = (0..size).map(|_| rng.u8(..)).collect();
        requests.extend(encode(&[b"SET", &b"k"[..], &value]));
        expected.extend(b"+OK\r\n");
        for _ in 0..(MB / (size + 1)).clamp(2, 600) {
            requests.extend(encode(&["GET", "k"]));
            expected.extend([format!("${size}\r\n").as_bytes(), &value, b"\r\n"].concat());
        }
    }
    let list: Vec<_> = (0..20_000).map(|number| format!("{number:040}")).collect();
    requests.extend(encode(&[&words("RPUSH list")[..], &list].concat()));
    requests.extend(encode(&words("LRANGE list 0 -1")));
    expected.extend([&b":20000\r\n"[..], &encode(&list)].concat());

    // Nothing is read before all is written, and the end of input loses no reply.
    (&client.0).write_all(&requests).unwrap();
    client.0.socket().shutdown(Shutdown::Write).unwrap();
    let mut received = Vec::new();
    client.0.read_to_end(&mut received).unwrap();
    assert!(received == expected, "{} bytes of {}", received.len(), expected.len());
    wait_for_clients(&mut server.connect(), 1);
}

fn broken_handshakes_hold_up_no_one(launch: Launch) {
    let (launch, port) = secured(launch, "");
    let server = launch.start();
    let (_bystander, mut observer) = (Bystander::of(&server), server.connect());
    let open = |bytes: &[u8]| {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        // The server may close before it has all.
        socket.write_all(bytes).ok();
        socket
    };
    let mut hello = Vec::new();
    Connector::load(&alice()).unwrap().connect().unwrap().send(&[], &mut hello).unwrap();
    let slow: Vec<_> = (0..=hello.len()).rev().step_by(23).map(|len| open(&hello[..len])).collect();
    let endless = [&[22, 3, 1, 0, 4, 1, 0, 255, 255][..], &[22, 3, 1, 0, 1, 0].repeat(30_000)];
    for bytes in [&b"PING\r\n"[..], &endless.concat(), &[&hello[..], &[23; 20_000]].concat()] {
        let end = open(bytes).read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(io::ErrorKind::ConnectionReset)), "{end:?}");
    }
    let mut client = Secure::connect(port);
    client.check("PING", "+PONG");
    client.0.socket().write_all(&[23, 3, 3, 0, 23].repeat(6)).unwrap();
    assert!(client.0.fill_buf().unwrap_err().to_string().contains("BadRecordMac"));
    drop(slow);
    wait_for_clients(&mut observer, 2);
}

fn a_killed_client_is_told_that_its_session_ends(launch: Launch) {
    let (launch, port) = secured(launch, "");
    let (server, mut client) = (launch.start(), Secure::connect(port));
    client.check("PING", "+PONG");
    server.connect().check("CLIENT KILL TYPE normal", ":1");
    assert_eq!(client.0.fill_buf().unwrap(), b"");
    assert!(client.0.into_parts().1.unwrap().input_ended());
}

#[test]
fn the_oldest_stalled_handshake_on_the_bus_gives_way() {
    let nodes = form(&[&secured(ringkv(), "--tls-cluster yes").0], &[]);
    let bus_port = nodes[0].view_of(&nodes[0])[1].split('@').nth(1).unwrap().parse().unwrap();
    let open = |_| TcpStream::connect(("127.0.0.1", bus_port)).unwrap();
    let stalled: Vec<_> = (0..257).map(open).collect();
    stalled[0].set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(stalled[0].peek(&mut [0]).unwrap(), 0);
    // A timeout would have taken the next one too.
    stalled[1].set_read_timeout(Some(std::time::Duration::from_millis(50))).unwrap();
    assert_eq!(stalled[1].peek(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
    assert!(Secure::try_connect(bus_port, &alice()).is_ok());
}

#[test]
fn a_client_that_reads_nothing_has_little_encrypted_for_it() {
    let (server, port) = start("");
    let mut plain = server.connect();
    plain.check("SETRANGE k 67108863 x", ":67108864");
    let (before, mut client) = (Process::of(&server).peak_resident(), Secure::connect(port));
    (&client.0).write_all(b"GET k\r\n").unwrap();
    assert!(client.0.fill_buf().unwrap().starts_with(b"$67108864\r\n"));
    plain.check("PING", "+PONG");
    assert!(Process::of(&server).peak_resident() < before + 24 * MB);
}

#[test]
fn only_certificates_of_a_trusted_authority_are_let_in() {
    let (server, port) = start("");
    for protocols in ["TLSv1.2", "TLSv1.3"] {
        for (certificate, key, is_trusted) in [
            ("alice.crt", "ec.key", true),
            ("v1.crt", "rsa.key", true),
            ("chain.crt", "ec.key", true),
            ("stranger.crt", "ec.key", false),
            ("expired.crt", "ec.key", false),
            ("forged.crt", "ec.key", false),
            ("own.crt", "own.key", false),
        ] {
            let settings = Settings { protocols: protocols.into(), ..showing(certificate, key) };
            assert_eq!(is_served(port, &settings), is_trusted, "{certificate} over {protocols}");
        }
    }
    let mut plain = server.connect();
    let mut set =
        |pairs: &str| plain.check(&format!("CONFIG SET {}", words(pairs).join(" ")), "+OK");
    let stranger = showing("stranger.crt", "ec.key");
    for (mode, served) in [("yes", [false; 2]), ("optional", [true, false]), ("no", [true; 2])] {
        set(&format!("tls-auth-clients {mode}"));
        assert_eq!([&nobody(), &stranger].map(|it| is_served(port, it)), served, "{mode}");
    }
    set("tls-auth-clients yes tls-ca-cert-file other.crt");
    assert!(is_served(port, &stranger) && !is_served(port, &alice()));
    // A certificate that is no authority's vouches for no other.
    set("tls-ca-cert-file server.crt");
    assert!(!is_served(port, &showing("forged.crt", "ec.key")));

    set("tls-cert-file own.crt tls-key-file own.key tls-ca-cert-file own.crt");
    let own = showing("own.crt", "own.key");
    assert!(!is_served(port, &own));
    assert!(is_served(port, &Settings { ca_cert_file: Some(fixture("own.crt")), ..own }));
}

#[test]
fn a_client_beyond_the_limit_is_closed_before_its_handshake() {
    let (server, port) = start("");
    let mut plain = server.connect();
    plain.check("CONFIG SET maxclients 1", "+OK");
    assert!(Secure::try_connect(port, &alice()).is_err());
    assert_eq!(plain.info::<u32>("rejected_connections"), 1);
}

#[test]
fn a_certificate_can_name_its_user() {
    let (server, port) = start("--tls-auth-clients-user CN --requirepass secret");
    let mut plain = server.connect();
    plain.check("AUTH secret", "+OK");
    plain.check("ACL SETUSER alice off +@all ~*", "+OK");
    Secure::connect(port).check("PING", "-NOAUTH (...)");
    assert_eq!(plain.info::<u32>("acl_access_denied_tls_cert"), 1);
    plain.check("ACL SETUSER alice on", "+OK");
    let mut client = Secure::connect(port);
    client.check(&format!("SET k {}", "larger-than-a-guest-may-send".repeat(1000)), "+OK");
    assert_eq!(client.text("ACL WHOAMI"), "alice");
}

#[test]
fn keys_open_in_every_form_and_their_passphrase_stays_secret() {
    let (server, port) = start("--loglevel debug --slowlog-log-slower-than 0");
    let (mut monitor, mut client) = (server.connect(), Secure::connect(port));
    monitor.check("MONITOR", "+OK");
    for (certificate, key) in [
        ("v1.crt", "pkcs8-aes.key"),
        ("v1.crt", "traditional-des.key"),
        ("chain.crt", "traditional-aes.key"),
    ] {
        let mut set = |passphrase, reply| {
            let [certificate, key] = [certificate, key].map(|name| {
                let text = fs::read_to_string(fixture(name)).unwrap().replace('\n', "\r\n");
                fs::write(server.dir().join(format!("{name}.pem")), format!("\u{feff}{text}"))
                    .unwrap();
                format!("{name}.pem")
            });
            let files = format!("tls-cert-file {certificate} tls-key-file {key}");
            client.check(&format!("CONFIG SET {files} tls-key-file-pass {passphrase}"), reply);
        };
        set("sesame?", "-ERR CONFIG SET failed (...)");
        assert!(is_served(port, &alice()));
        set("sesame", "+OK");
        assert!(is_served(port, &alice()), "{key}");
    }
    let slowlog = client.try_call("SLOWLOG GET 100").unwrap().to_string();
    assert!(slowlog.contains("tls-key-file-pass") && !slowlog.contains("sesame"));
    client.check("ECHO last", "(...)");
    let lines = std::iter::repeat_with(|| monitor.read().to_string());
    assert!(!lines.take_while(|line| !line.contains("last")).any(|line| line.contains("sesame")));
    assert!(server.log().contains("does not open") && !server.log().contains("sesame"));
}

#[test]
fn what_cannot_work_is_refused_with_the_fix() {
    for (more, fix) in [
        ("--tls-key-file absent.key", "correct the path"),
        ("--tls-key-file server.crt", "with a PRIVATE KEY"),
        ("--tls-cert-file ec.key", "with BEGIN CERTIFICATE"),
        ("--tls-key-file rsa.key", "the key that belongs to the first certificate"),
        ("--tls-key-file traditional-aes.key", "set `tls-key-file-pass`"),
        ("--tls-key-file pkcs12-des.key --tls-key-file-pass sesame", "openssl pkcs8 -topk8"),
        ("--tls-key-file p521.key", "P-256 or P-384"),
        ("--tls-client-cert-file alice.crt", "and `tls-client-key-file`"),
        ("--tls-protocols TLSv1.1", "TLSv1.2 TLSv1.3"),
        ("--tls-ciphers AES256-SHA", "ECDHE-RSA-AES128-GCM-SHA256"),
    ] {
        let mut server = secured(ringkv(), more).0.spawn().unwrap();
        assert!(
            !server.wait_for_exit().success() && server.log().contains(fix),
            "{}",
            server.log()
        );
        let arguments = words(&format!("--check --tls-port 1 {FILES} {more}"));
        let check = Command::new(BINARY).args(arguments).output().unwrap();
        assert!(!check.status.success() && String::from_utf8_lossy(&check.stdout).contains(fix));
    }
}

#[test]
fn config_set_opens_moves_and_renews() {
    let (server, [first, second]) = (ringkv().start(), [free_port(), free_port()]);
    let mut plain = server.connect();
    let refusal = |name, why| {
        format!(
            "-ERR CONFIG SET failed (possibly related to argument '{name}') - Unable to {why}. Check server logs."
        )
    };
    let open = format!("CONFIG SET tls-port {first}");
    plain.check(&open, &refusal("tls-port", "update TLS configuration"));
    let install = |from, to| fs::copy(fixture(from), server.dir().join(to)).unwrap();
    fs::create_dir(server.dir().join("trusted")).unwrap();
    install("ca.crt", "trusted/0123abcd.0");
    install("other.crt", "trusted/unhashed.pem");
    install("server.crt", "cert");
    install("ec.key", "key");
    plain.check("CONFIG SET tls-cert-file cert tls-key-file key tls-ca-cert-dir trusted", "+OK");
    plain.check(&open, "+OK");
    let mut client = Secure::connect(first);
    assert!(!is_served(first, &showing("stranger.crt", "ec.key")));

    let taken = format!("CONFIG SET tls-port {}", server.port());
    client.check(&taken, &refusal("tls-port", "listen on this port"));
    assert!(is_served(first, &alice()));
    client.check(&format!("CONFIG SET tls-port {second} tls-protocols TLSv1.2"), "+OK");
    assert!(is_served(second, &alice()) && !is_served(first, &alice()));
    assert!(!is_served(second, &Settings { protocols: "TLSv1.3".into(), ..alice() }));
    assert!(plain.info::<String>("listener2").ends_with(&format!(",port={second}")));

    install("stranger.crt", "cert");
    assert!(is_served(second, &alice()));
    client.check("CONFIG SET tls-cert-file cert", "+OK");
    assert!(!is_served(second, &alice()));
    client.check("QUIT", "+OK");
    assert_eq!(client.0.fill_buf().unwrap(), b"");
}

#[test]
fn a_replica_follows_only_a_primary_that_it_trusts() {
    let (primary, port) = start("--repl-diskless-sync-delay 0 --tls-cert-file chain.crt");
    let mut writer = primary.connect();
    writer.check("SETRANGE before 3000000 x", ":3000001");
    let (replica, replica_port) = start(&format!(
        "--replicaof 127.0.0.1 {port} --tls-replication yes --tls-ca-cert-file own.crt \
         --tls-client-cert-file v1.crt --tls-client-key-file rsa.key"
    ));
    eventually("it refuses the primary", || replica.log().contains("UnknownIssuer"));
    let mut reader = replica.connect();
    reader.check(&words("CONFIG SET tls-ca-cert-file ca.crt").join(" "), "+OK");
    eventually("it is in sync", || reader.info::<String>("master_link_status") == "up");
    writer.check(&format!("SET after {}", "x".repeat(2 * MB)), "+OK");
    writer.check("WAIT 1 0", ":1");
    reader.check("STRLEN before", ":3000001");
    reader.check("STRLEN after", &format!(":{}", 2 * MB));
    assert!(writer.info::<String>("slave0").contains(&format!("port={replica_port},")));
}

#[test]
fn a_cluster_gives_each_client_the_port_that_suits_it() {
    let more = "--tls-cluster yes --tls-auth-clients no --cluster-ping-interval 300";
    let [(one, port), (other, other_port)] = [(); 2].map(|()| secured(ringkv(), more));
    let nodes = form(&[&one, &other], &[]);
    let (mut client, plain_address) = (Secure::connect(port), nodes[1].address());
    nodes[0].check("GET a", &format!("-MOVED 15495 {plain_address}"));
    client.check("GET a", &format!("-MOVED 15495 127.0.0.1:{other_port}"));
    let listing = client.text("CLUSTER NODES");
    assert!(listing.contains(&format!(":{other_port}@")) && !listing.contains(&plain_address));
    assert!(
        client.try_call("CLUSTER SLOTS").unwrap().to_string().contains(&format!(":{other_port}"))
    );

    let (mut subscriber, message) = (nodes[1].connect(), "m".repeat(100_000));
    subscriber.check("SUBSCRIBE news", "(...)");
    client.check(&format!("PUBLISH news {message}"), ":0");
    assert_eq!(
        subscriber.read(),
        Reply::read(&mut &encode(&["message", "news", &message])[..]).unwrap()
    );

    client.check("SET b 1", "+OK");
    nodes[1].check(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", nodes[0].id), "+OK");
    nodes[0].check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", nodes[1].id), "+OK");
    client.check(&format!("MIGRATE 127.0.0.1 {other_port} b 0 60000"), "+OK");
    client.check("GET b", &format!("-ASK 3300 127.0.0.1:{other_port}"));

    let bus_port = nodes[0].view_of(&nodes[0])[1].split('@').nth(1).unwrap().parse().unwrap();
    let mut guest = Secure::try_connect(bus_port, &nobody()).unwrap();
    assert!(!guest.0.fill_buf().is_ok_and(|bytes| !bytes.is_empty()));
    eventually("it is refused", || nodes[0].log().contains("no certificates"));
}

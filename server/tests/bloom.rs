//! Bloom filters that are too large for a transcript.

use testkit::{Client, Reply};

use crate::support::ringkv;

fn dump(client: &mut Client, key: &str) -> Vec<(i64, Vec<u8>)> {
    let mut cursor = 0;
    let next_piece = || {
        let reply = client.call(&format!("BF.SCANDUMP {key} {cursor}"));
        cursor = reply.items()[0].integer().unwrap();
        (cursor != 0).then(|| (cursor, reply.items()[1].bytes().to_vec()))
    };
    std::iter::from_fn(next_piece).collect()
}

fn load(client: &mut Client, key: &str, cursor: i64, piece: &[u8]) {
    let cursor = cursor.to_string();
    client.send_raw(testkit::encode(&[b"BF.LOADCHUNK", key.as_bytes(), cursor.as_bytes(), piece]));
    client.expect("+OK");
}

#[test]
fn a_filter_of_several_layers_is_copied_in_pieces() {
    let server = ringkv().start();
    let mut client = server.connect();
    let items = (0..500).map(|item| format!(" item{item}")).collect::<String>();
    client.check("BF.RESERVE f 0.001 100 EXPANSION 3000", "+OK");
    client.call(&format!("BF.MADD f{items}"));
    client.check("BF.INFO f FILTERS", "[:2]");

    let pieces = dump(&mut client, "f");
    assert!(pieces.len() > 4);
    pieces.iter().for_each(|(cursor, piece)| load(&mut client, "copy", *cursor, piece));
    assert!(dump(&mut client, "copy") == pieces);
    assert_eq!(
        client.call(&format!("BF.MEXISTS copy{items}")).items(),
        vec![Reply::Integer(1); 500]
    );

    // RedisBloom sends a layer of this size as one piece.
    pieces[..2].iter().for_each(|(cursor, piece)| load(&mut client, "whole", *cursor, piece));
    let layer: Vec<u8> = pieces[2..].iter().flat_map(|(_, piece)| piece).copied().collect();
    load(&mut client, "whole", pieces.last().unwrap().0, &layer);
    assert!(dump(&mut client, "whole") == pieces);
}

#[test]
fn a_filter_that_could_never_fit_is_refused() {
    let server = ringkv().args(["--maxmemory", "200mb"]).start();
    let mut client = server.connect();
    client.check("BF.RESERVE huge 1e-12 100000000", "-ERR Insufficient memory to create filter");
    client.check("EXISTS huge", ":0");
    client.check("BF.RESERVE f 1e-100 100 EXPANSION 32768", "+OK");
    (0..100).for_each(|item| client.check(&format!("BF.ADD f {item}"), ":1"));
    client.check("CONFIG SET maxmemory 100mb", "+OK");
    client.check("BF.ADD f more", "-ERR problem inserting into filter");
    client.check("BF.INFO f FILTERS", "[:1]");
}

#[test]
fn a_write_without_an_event_still_fails_a_watcher() {
    let server = ringkv().start();
    let (mut watcher, mut writer) = (server.connect(), server.connect());
    writer.check("PFADD h a", ":1");
    for (write, changes) in [
        ("BF.RESERVE f 0.01 100", true),
        ("BF.ADD f a", true),
        ("BF.ADD f a", false),
        ("BF.MADD f b", true),
        ("PFCOUNT h", true),
        ("PFCOUNT h", false),
    ] {
        watcher.check("WATCH f h", "+OK");
        writer.call(write);
        watcher.check("MULTI", "+OK");
        watcher.check("PING", "+QUEUED");
        assert_eq!(watcher.call("EXEC").items().is_empty(), changes, "{write}");
    }
}

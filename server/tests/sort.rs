//! The memory that SORT takes.

use crate::support::{MB, Process, ringkv};

#[test]
fn a_long_weight_is_held_once_however_often_its_element_occurs() {
    let server = ringkv().start();
    let mut client = server.connect();
    client.check(&format!("RPUSH l{}", " a b c".repeat(100)), ":300");
    for (key, last) in [("w_a", "2"), ("w_b", "1")] {
        client.try_call(&["SET", key, &("0".repeat(MB) + last)]).unwrap();
    }
    let before = Process::of(&server).peak_resident();
    for order in ["ALPHA", "ASC"] {
        let sorted = client.call(&format!("SORT l BY w_* {order}"));
        let sorted: String = sorted.items().iter().map(|item| item.text()).collect();
        assert_eq!(sorted, ["c", "b", "a"].map(|element| element.repeat(100)).concat());
    }
    assert!(Process::of(&server).peak_resident() < before + 32 * MB);
}

#[test]
fn a_result_far_larger_than_its_source_is_refused() {
    let server = ringkv().args(["--proto-max-bulk-len", "1mb"]).start();
    let mut client = server.connect();
    client.check(&format!("RPUSH l{}", " 1".repeat(1000)), ":1000");
    client.check("SETRANGE v_1 9999 x", ":10000");
    client.check("SET kept 1", "+OK");
    for gets in [" GET v_*".to_owned(), " GET absent_*".repeat(200)] {
        for store in ["", " STORE kept"] {
            let reply = client.call(&format!("SORT l{gets}{store}")).to_string();
            assert!(reply.contains("ERR SORT result exceeds"), "{reply:.80}");
        }
    }
    client.check("GET kept", r#""1""#);
    assert_eq!(client.call("SORT l LIMIT 0 200 GET v_*").items().len(), 200);
    (0..8).for_each(|_| _ = client.try_call(&["RPUSH", "long", &"x".repeat(MB / 2)]).unwrap());
    client.check("SORT long ALPHA STORE kept", ":8");
}

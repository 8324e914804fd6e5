//! A client library that others wrote.

use std::collections::{BTreeSet, HashMap};

use redis::{Commands, ErrorKind, SetExpiry, SetOptions};

use crate::support::ringkv;

#[test]
fn the_redis_crate_works_in_both_protocols() -> redis::RedisResult<()> {
    for protocol in ["resp2", "resp3"] {
        let server = ringkv().args(["--requirepass", "secret"]).start();
        let connect = |password| {
            let url =
                format!("redis://:{password}@127.0.0.1:{}/3?protocol={protocol}", server.port());
            redis::Client::open(url)?.get_connection()
        };
        let mut connection = connect("secret")?;
        assert!(connect("guess").is_err());

        let for_a_while = SetOptions::default().with_expiration(SetExpiry::EX(1000));
        let () = connection.set_options("session", b"\x00\xff", for_a_while)?;
        assert_eq!(connection.get::<_, Vec<u8>>("session")?, b"\x00\xff");
        assert!((900..=1000).contains(&connection.ttl::<_, i64>("session")?));
        assert_eq!(connection.get::<_, Option<String>>("absent")?, None);
        let refusal = connection.incr::<_, _, i64>("session", 1).unwrap_err();
        assert!(matches!(refusal.kind(), ErrorKind::Server(_)), "{refusal}");

        let mut pipeline = redis::pipe();
        for number in 0..500 {
            pipeline.incr(format!("n:{number}"), number);
        }
        assert_eq!(pipeline.query::<Vec<i64>>(&mut connection)?, Vec::from_iter(0..500));
        let keys =
            connection.scan_match::<_, String>("n:*")?.collect::<Result<BTreeSet<_>, _>>()?;
        assert_eq!(keys.len(), 500);

        let settings: HashMap<String, u32> =
            redis::cmd("CONFIG").arg(&["GET", "databases"]).query(&mut connection)?;
        assert_eq!(settings["databases"], 16);
        let info: redis::InfoDict = redis::cmd("INFO").query(&mut connection)?;
        assert_eq!(info.get::<String>("redis_version").unwrap(), "8.8.0");
        assert_eq!(info.get::<String>("ringkv_version").unwrap(), env!("CARGO_PKG_VERSION"));
        assert!(info.get::<String>("db3").unwrap().starts_with("keys=501,expires=1,"));
    }
    Ok(())
}

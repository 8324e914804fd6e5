use std::collections::HashSet;

use crate::config::directive::{Directive, Flags};
use crate::config::table::DIRECTIVES;
use crate::config::{Config, SetError};

fn set(pairs: &[(&str, &str)]) -> Result<Config, SetError> {
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect();
    Config::default().with(&pairs, false)
}

fn refusal(pairs: &[(&str, &str)]) -> SetError {
    set(pairs).err().expect("a refusal")
}

fn get(config: &Config, patterns: &[&str]) -> Vec<String> {
    let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.as_bytes()).collect();
    let show = |(name, value): (&str, Vec<u8>)| format!("{name}={}", value.escape_ascii());
    config.get(&patterns).into_iter().map(show).collect()
}

#[test]
fn names_are_unique() {
    let mut seen = HashSet::new();
    for (_, name) in Directive::all_names() {
        assert!(seen.insert(name), "{name}");
    }
}

#[test]
fn every_default_can_be_set_as_it_reads_back() {
    let mut config = Config::default();
    for directive in DIRECTIVES.iter() {
        let printed = directive.field.print(&config);
        directive.field.update(&mut config, &printed).unwrap();
        assert!(directive.field.equals(&config, directive.default), "{}", directive.name);
        assert_eq!(directive.verify(&config), Ok(()), "{}", directive.name);
    }
}

#[test]
fn any_value_is_refused_or_reads_back_as_itself() {
    let pieces = [
        "",
        " ",
        "0",
        "1",
        "-",
        "9999999999",
        "kb",
        "%",
        "yes",
        "normal",
        "\0",
        "\"",
        "é",
        ":",
        ",",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    // `bind` would ask the network about each name.
    let settable = |d: &&Directive| !d.flags.contains(Flags::FILE_ONLY) && d.name != "bind";
    for directive in DIRECTIVES.iter().filter(settable) {
        let mut config = Config::default();
        for _ in 0..200 {
            let text: String =
                (0..random.usize(..5)).filter_map(|_| random.choice(pieces)).collect();
            if directive.field.update(&mut config, text.as_bytes()).is_ok() {
                let printed = String::from_utf8(directive.field.print(&config)).unwrap();
                assert!(directive.field.equals(&config, &printed), "{} {text:?}", directive.name);
            }
        }
    }
}

#[test]
fn get_takes_names_and_patterns() {
    let config = Config::default();
    assert_eq!(get(&config, &["TIMEOUT", "timeout", "H[z]"]), ["TIMEOUT=0", "hz=10"]);
    assert_eq!(
        get(&config, &["hash-max-*-value"]),
        ["hash-max-listpack-value=64", "hash-max-ziplist-value=64"]
    );
    assert_eq!(
        get(&config, &["save", "appendonly"]),
        ["save=3600 1 300 100 60 10000", "appendonly=yes"]
    );
    assert_eq!(get(&config, &["key-load-delay"]), ["key-load-delay=0"]);
    assert!(get(&config, &["key-load-*", "include", "user*", "nope", "h\\z"]).is_empty());
}

#[test]
fn values_read_back_as_in_redis() {
    for (name, value, expected) in [
        ("maxmemory", "01KB", "1024"),
        ("maxmemory", "2g", "2000000000"),
        ("maxmemory", "99999999999999999999999", "18446744073709551615"),
        ("protected-mode", "NO", "no"),
        ("loglevel", "Warning", "warning"),
        ("bind", "127.0.0.1 -::1 * ::* localhost", "127.0.0.1 -::1 * ::* localhost"),
        ("bind", "", ""),
        ("hz", "1000", "500"),
        ("repl-backlog-size", "1", "16384"),
        ("maxmemory-clients", "0%", "0"),
        ("shutdown-on-sigint", "now default nosave", "nosave now"),
        ("latency-tracking-info-percentiles", "50.0 1e1", "50 10"),
        (
            "client-output-buffer-limit",
            "replica 1mb 1k 1",
            "normal 0 0 0 slave 1048576 1000 1 pubsub 33554432 8388608 60",
        ),
    ] {
        let config = set(&[(name, value)]).unwrap();
        assert_eq!(get(&config, &[name]), [format!("{name}={expected}")]);
    }
}

#[test]
fn bad_values_get_redis_reasons() {
    for (name, value, reason) in [
        ("timeout", "01", "argument couldn't be parsed into an integer"),
        ("port", "70000", "argument must be between 0 and 65535 inclusive"),
        ("maxmemory", "1.5g", "argument must be a memory value"),
        ("maxmemory", "-1", "argument must be a memory value"),
        (
            "proto-max-bulk-len",
            "1k",
            "argument must be between 1048576 and 9223372036854775807 inclusive",
        ),
        ("protected-mode", "1", "argument must be 'yes' or 'no'"),
        ("appendfsync", "x", "argument(s) must be one of the following: everysec, always, no"),
        ("save", "1 2 3", "Invalid save parameters"),
        ("array-slice-size", "300", "array-slice-size must be a power of two"),
        ("array-sparse-kmin", "10", "array-sparse-kmin must be less than array-sparse-kmax"),
        ("DATABASES", "1", "can't set immutable config"),
        ("dir", "/", "can't set protected config"),
    ] {
        assert_eq!(refusal(&[(name, value)]), SetError::failed(name, reason));
    }
}

#[test]
fn names_are_judged_before_values() {
    assert_eq!(
        refusal(&[("timeout", "x"), ("a\r\nb", "1")]).to_string(),
        "ERR Unknown option or number of arguments for CONFIG SET - 'a  b'"
    );
    assert_eq!(
        refusal(&[("timeout", "x"), ("TIMEOUT", "2")]).to_string(),
        "ERR CONFIG SET failed (possibly related to argument 'TIMEOUT') - duplicate parameter"
    );
    assert_eq!(
        refusal(&[("include", "x")]).to_string(),
        "ERR Unknown option or number of arguments for CONFIG SET - 'include'"
    );
}

#[test]
fn a_value_that_asks_for_an_absent_feature_is_refused() {
    for (name, asks, asks_nothing) in
        [("watchdog-period", "1", "0"), ("locale-collate", "de_DE", "C")]
    {
        assert!(refusal(&[(name, asks)]).to_string().contains("does not support"), "{name}");
        assert!(set(&[(name, asks_nothing)]).is_ok(), "{name}");
    }
}

#[test]
fn dir_moves_like_cd() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    std::fs::create_dir(root.join("data")).unwrap();
    std::fs::write(root.join("file"), "").unwrap();
    let config = Config { dir: root.clone(), ..Config::default() };
    let cd = |to: &str| config.with(&[(b"dir", to.as_bytes())], true).map(|config| config.dir);
    assert_eq!(cd("./data/"), Ok(root.join("data")));
    assert_eq!(cd("file"), Err(SetError::failed("dir", "Not a directory")));
    assert_eq!(cd("absent"), Err(SetError::failed("dir", "No such file or directory")));
}

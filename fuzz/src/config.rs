//! A configuration that loads is rewritten, over another file, as one that means the same.

use std::fs;

use ringkv_server::acl::{self, Acl};
use ringkv_server::config::{Config, Rewritten, from_command_line};

use crate::{REGISTRY, SCRATCH, Target, files, lines};

pub const TARGET: Target = Target { check, seeds };

/// With these, an input would open other files or look up host names.
const OUTWARD: [&[u8]; 3] = [b"include", b"bind", b"aclfile"];

fn check(text: &[u8]) {
    if reaches_out(text) {
        return;
    }
    let path = SCRATCH.join("ringkv.conf");
    let load = || from_command_line(vec![path.clone().into()]).map(|loaded| loaded.config);
    fs::write(&path, text).unwrap();
    let Ok(config) = load() else { return };
    let Ok(users) = acl::load(&config, *REGISTRY) else { return };
    let mut acl = Acl::new(&config, *REGISTRY);
    users.into_values().for_each(|user| acl.put(user));
    fs::write(&path, "").unwrap();
    let mut file = Rewritten::of(&path, &config).unwrap();
    if acl.rewrite(&mut file, &config, *REGISTRY).is_ok() {
        fs::write(&path, file.text()).unwrap();
        let again = load().unwrap_or_else(|error| panic!("the rewritten file is refused: {error}"));
        values(&config).iter().zip(values(&again)).for_each(|(old, new)| assert_eq!(*old, new));
    }
}

fn values(config: &Config) -> Vec<(&str, Vec<u8>)> {
    config.get(&[b"*"])
}

fn reaches_out(text: &[u8]) -> bool {
    let lines = lines(text).map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
    let mut words = lines.filter_map(resp::split_arguments).flatten();
    words.any(|word| OUTWARD.iter().any(|name| word.eq_ignore_ascii_case(name)))
}

fn seeds() -> Vec<Vec<u8>> {
    let line = |(name, value): (&str, Vec<u8>)| [name.as_bytes(), b" ", &value, b"\n"].concat();
    let defaults = values(&Config::default()).into_iter().map(line).collect();
    let others = [
        "user a on >b ~c* (+get %R~d)\n",
        "rename-command get \"a\\x00\"\n",
        "replicaof host 1\nrequirepass 'a b'\n",
        "notify-keyspace-events KEA\nserver-cpulist 0-7:2,9\nmaxmemory-clients 5%\nmaxmemory 1gb\n",
    ];
    [files("config", "conf"), defaults, others.map(Vec::from).into()].concat()
}

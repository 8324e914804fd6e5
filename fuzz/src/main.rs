//! One libFuzzer program for all targets. `RINGKV_FUZZ` names the target, and `RINGKV_SEEDS` a
//! folder that gets its first inputs.
#![no_main]

mod acl;
mod aof;
mod bus;
#[path = "../../server/crates/tls/src/certificate.rs"]
mod certificate;
mod config;
mod glob;
mod requests;
mod restore;
#[allow(dead_code, reason = "the server's tests use the rest")]
#[path = "../../server/tests/engine/rig.rs"]
mod rig;
mod snapshot;
mod x509;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use ringkv_server::command::Registry;

struct Target {
    /// Panics at an input that shows a fault.
    check: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
}

static TARGET: LazyLock<Target> =
    LazyLock::new(|| match &env::var("RINGKV_FUZZ").expect("RINGKV_FUZZ names a target")[..] {
        "resp" => requests::TARGET,
        "rdb" => snapshot::TARGET,
        "restore" => restore::TARGET,
        "aof" => aof::COMMANDS,
        "manifest" => aof::MANIFEST,
        "config" => config::TARGET,
        "acl" => acl::TARGET,
        "glob" => glob::TARGET,
        "bus" => bus::MESSAGES,
        "nodes-conf" => bus::NODES_CONF,
        "x509" => x509::TARGET,
        other => panic!("there is no target {other}"),
    });

static REGISTRY: LazyLock<&Registry> =
    LazyLock::new(|| Registry::new(ringkv_server::commands::all()));

/// For the parsers that take a path. It lies under `TMPDIR`, which the script removes.
static SCRATCH: LazyLock<PathBuf> =
    LazyLock::new(|| tempfile::tempdir().expect("there is a temporary folder").keep());

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));

fn write_seeds() {
    let Some(folder) = env::var_os("RINGKV_SEEDS") else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).expect("it is writable");
    }
}

/// The files of a folder of this repository whose names have this ending.
fn files(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let paths = fs::read_dir(folder).expect("the folder exists").map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == ending));
    paths.map(|path| fs::read(path).unwrap()).collect()
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

//! An AOF's commands, and its manifest.

use std::fs;
use std::sync::Arc;

use ringkv_server::persistence::aof::Folder;
use ringkv_server::persistence::disk::RealDisk;
use ringkv_server::persistence::steps::Steps;

use crate::{REGISTRY, SCRATCH, Target, files};

const FIXTURE: &str = "server/tests/fixtures/aof/appendonlydir";

pub const COMMANDS: Target = Target { check: check_commands, seeds: command_seeds };
pub const MANIFEST: Target = Target { check: check_manifest, seeds: || files(FIXTURE, "manifest") };

/// Any split of the bytes gives the same whole steps, and the log cut after those is sound.
fn check_commands(input: &[u8]) {
    let &[piece, ref log @ ..] = input else { return };
    let (whole, commands, is_sound) = read(log, usize::MAX);
    assert_eq!(read(log, usize::from(piece) + 1), (whole, commands, is_sound));
    assert_eq!(read(&log[..whole], usize::MAX), (whole, commands, true));
}

fn read(log: &[u8], piece: usize) -> (usize, usize, bool) {
    let (mut steps, mut commands) = (Steps::new(*REGISTRY, 0), 0);
    let is_sound = log.chunks(piece).all(|piece| {
        let outcome = steps.feed(piece);
        commands += steps.take().map_or(0, |work| work.calls.len());
        outcome.is_ok()
    });
    (steps.whole as usize, commands, is_sound)
}

fn command_seeds() -> Vec<Vec<u8>> {
    let remarks = b"#TS:1\r\n*1\r\n$5\r\nMULTI\r\n#x\r\n*1\r\n$4\r\nEXEC\r\n".to_vec();
    files(FIXTURE, "aof").into_iter().chain([remarks]).map(|log| [vec![6], log].concat()).collect()
}

/// A manifest that is accepted is written as one that means the same.
fn check_manifest(text: &[u8]) {
    let folder = Folder { disk: Arc::new(RealDisk), path: SCRATCH.clone(), stem: b"a".into() };
    let read = |text: &[u8]| {
        fs::write(folder.manifest_path(), text).unwrap();
        folder.read_manifest().ok().flatten()
    };
    if let Some(manifest) = read(text) {
        assert_eq!(read(&manifest.encode()), Some(manifest));
    }
}

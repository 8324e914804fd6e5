//! `--check-aof [--fix] FILE`, for a manifest or for one file of an AOF.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::manifest::Manifest;
use super::reader::{self, Visitor};
use crate::command::Registry;
use crate::mail::Work;
use crate::persistence::check_rdb;
use crate::persistence::claim::Claim;
use crate::persistence::disk::{Disk, Reader, RealDisk, about};
use crate::persistence::steps::Unreadable;

#[derive(Default)]
struct Tally {
    keys: u64,
    commands: usize,
}

impl Visitor for Tally {
    fn snapshot(&mut self, input: Reader) -> io::Result<u64> {
        let summary = check_rdb::examine(io::BufReader::new(input)).map_err(io::Error::other)?;
        self.keys = summary.keys;
        Ok(summary.bytes)
    }

    fn commands(&mut self, work: Work, _: u64) -> io::Result<()> {
        self.commands += work.calls.len();
        Ok(())
    }
}

/// Reports on each file, and returns whether the AOF is now valid. With `fix`, a bad end of the
/// last file is moved to a file beside it.
pub fn check(
    path: &Path,
    fix: bool,
    registry: &'static Registry,
    out: &mut impl Write,
) -> io::Result<bool> {
    let disk: &dyn Disk = &RealDisk;
    let path = &std::path::absolute(path)?;
    let mut paths = vec![path.clone()];
    if path.extension().is_some_and(|ending| ending == "manifest") {
        let text = std::fs::read(path).map_err(about(path))?;
        let manifest = Manifest::parse(&text).map_err(io::Error::other).map_err(about(path))?;
        paths =
            manifest.parts().map(|it| path.with_file_name(OsStr::from_bytes(&it.name))).collect();
    }
    for (index, part) in paths.iter().enumerate() {
        let file = disk.open(part, false)?;
        let mut tally = Tally::default();
        let ending = reader::read(&file, registry, &mut tally).map_err(about(part))?;
        let (name, Tally { keys, commands }) = (part.display(), tally);
        let Some(problem) = ending.problem() else {
            writeln!(out, "{name} is valid: {keys} keys in a snapshot, and {commands} commands")?;
            continue;
        };
        let lost = ending.size - ending.whole;
        writeln!(out, "{name} {problem}")?;
        if index + 1 < paths.len() || matches!(ending.fault, Some((_, Unreadable::Unknown(_)))) {
            writeln!(
                out,
                "--fix does not mend that: it only cuts a damaged end off the last file"
            )?;
            return Ok(false);
        } else if !fix {
            writeln!(
                out,
                "--fix would keep its first {commands} commands, and cut off {lost} bytes"
            )?;
            return Ok(false);
        }
        let _claim = claim(path)?;
        let kept = part.with_added_extension(format!("cut-at-{}", ending.whole));
        let mut tail = Reader::new(file, ending.whole..ending.size);
        disk.write_new(&kept, false, |out| io::copy(&mut tail, out).map(drop))?;
        let file = disk.open(part, true)?;
        file.truncate(ending.whole).and_then(|()| file.sync()).map_err(about(part))?;
        writeln!(out, "Cut off {lost} bytes, and kept them in {}", kept.display())?;
    }
    writeln!(out, "The AOF is valid").map(|()| true)
}

/// Cutting the file of a running server would leave a hole in it.
fn claim(path: &Path) -> io::Result<Option<Claim>> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let parts = if name.ends_with(b".manifest") { 2 } else { 4 };
    let stem = name.rsplitn(parts, |&byte| byte == b'.').last().unwrap_or_default();
    let stem = path.with_file_name(OsStr::from_bytes(stem));
    let Some(folder) = path.ancestors().nth(2) else { return Ok(None) };
    let claim = Claim::take(folder, stem.strip_prefix(folder).unwrap_or(&stem))?;
    claim.map(Some).ok_or(io::Error::other("a server is using this AOF; stop it first"))
}

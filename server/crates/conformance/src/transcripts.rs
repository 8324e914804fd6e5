//! Runs transcript files against a server.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Error, Result, ensure};
use testkit::Launch;
use testkit::transcript::Transcript;

use crate::catalog::Catalog;

/// Runs `files` against `server`, or against `redis` if there is none.
pub fn run(files: &[PathBuf], server: Option<&Launch>, redis: &Launch) -> Result<()> {
    let launch = server.unwrap_or(redis);
    let (catalog, reference) = (Catalog::of(launch)?, Catalog::of(redis)?);
    let (mut passed, mut failed, mut not_run) = (0, 0, 0);
    for file in files {
        for case in Transcript::load(file).map_err(Error::msg)?.cases {
            let absent: BTreeSet<_> =
                case.commands().filter_map(|command| catalog.lacks(command, &reference)).collect();
            if server.is_none() && case.is_ringkv_only() {
                not_run += 1;
                println!("not run: {}", case.title);
            } else if !absent.is_empty() {
                not_run += 1;
                println!("not run: {} (needs {})", case.title, Vec::from_iter(absent).join(", "));
            } else if let Err(failure) = case.run(launch) {
                failed += 1;
                println!("FAILED {failure}");
            } else {
                passed += 1;
            }
        }
    }
    println!("{passed} cases passed, {failed} failed, {not_run} not run");
    ensure!(failed == 0, "some cases failed");
    Ok(())
}

//! A disk that can be made slow for any server, by a preloaded library.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::compare::servers::Server;

pub struct SlowDisk(TempDir);

impl SlowDisk {
    pub fn build() -> Result<Self> {
        let this = Self(tempfile::tempdir()?);
        let source = this.library().with_extension("c");
        fs::write(&source, include_str!("slow_disk.c"))?;
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o"]).args([this.library(), source]);
        ensure!(compiler.status().context("cannot run cc")?.success(), "cc has failed");
        Ok(this)
    }

    pub fn library(&self) -> PathBuf {
        self.0.path().join("slow_disk.so")
    }

    /// For the rest of the server's life.
    pub fn afflict(server: &Server) -> Result<()> {
        Ok(fs::write(server.folder().join("slow-disk"), "")?)
    }
}

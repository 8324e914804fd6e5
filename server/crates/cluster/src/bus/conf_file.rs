//! nodes.conf on the disk: replaced atomically, and locked the way Redis locks it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use super::StartError;
use crate::NodesConf;

/// Past this many, the one who saves closes an old version itself.
const MOST_UNCLOSED: usize = 4;

pub struct ConfFile {
    path: PathBuf,
    /// Holds the lock. Each new version is locked before it takes the name.
    locked: File,
    /// Closing a replaced version frees its blocks, which takes longer than the rest of a save.
    closer: SyncSender<File>,
}

impl ConfFile {
    pub fn open(path: &Path, tls: bool) -> Result<(Self, Option<NodesConf>), StartError> {
        let unusable = |error| StartError::File(path.into(), error);
        let mut locked = lock(path).map_err(|error| match error {
            TryLockError::WouldBlock => StartError::Locked(path.into()),
            TryLockError::Error(error) => unusable(error),
        })?;
        let mut text = Vec::new();
        locked.read_to_end(&mut text).map_err(unusable)?;
        let conf = NodesConf::parse(&text, tls)
            .map_err(|error| StartError::Invalid(path.into(), error))?;
        let (closer, replaced) = mpsc::sync_channel(MOST_UNCLOSED);
        let close = move || replaced.into_iter().for_each(drop);
        thread::Builder::new().name("cluster-closer".into()).spawn(close)?;
        // The server may change its directory later.
        Ok((Self { path: path.canonicalize().map_err(unusable)?, locked, closer }, conf))
    }

    pub fn save(&mut self, conf: &NodesConf, sync: bool) -> io::Result<()> {
        let temporary = self.path.with_added_extension("tmp");
        let mut file = File::create(&temporary)?;
        file.try_lock()?;
        file.set_permissions(self.locked.metadata()?.permissions())?;
        file.write_all(conf.to_string().as_bytes())?;
        if sync {
            file.sync_all()?;
        }
        fs::rename(&temporary, &self.path)?;
        let _ = self.closer.try_send(std::mem::replace(&mut self.locked, file));
        match self.path.parent() {
            Some(directory) if sync => File::open(directory)?.sync_all(),
            _ => Ok(()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn lock(path: &Path) -> Result<File, TryLockError> {
    let file = File::options().read(true).append(true).create(true).open(path);
    let file = file.map_err(TryLockError::Error)?;
    file.try_lock()?;
    // If the name has passed to another file meanwhile, a running server has just saved.
    let inode =
        |metadata: io::Result<fs::Metadata>| metadata.map(|m| m.ino()).map_err(TryLockError::Error);
    if inode(file.metadata())? == inode(fs::metadata(path))? {
        Ok(file)
    } else {
        Err(TryLockError::WouldBlock)
    }
}

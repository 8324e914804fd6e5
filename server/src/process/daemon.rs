//! Running in the background.

use std::path::PathBuf;
use std::{fs, io};

use crate::config::Config;

/// Where init scripts written for Redis look.
const DEFAULT_PID_FILE: &str = "/var/run/redis.pid";

/// Goes on in a child with its own session and with `/dev/null` as its standard
/// streams; the parent exits. No other thread survives this, not even the allocator's.
pub fn daemonize() -> io::Result<()> {
    let (keep_folder, keep_streams) = (true, false);
    Ok(nix::unistd::daemon(keep_folder, keep_streams)?)
}

/// A file that holds the process id until this is dropped.
pub struct PidFile(PathBuf);

impl PidFile {
    /// Writes the file, if `config` asks for one. As in Redis, failing to is only a warning.
    #[must_use = "dropping it removes the file"]
    pub fn create(config: &Config) -> Option<Self> {
        let default = config.daemonize.then(|| DEFAULT_PID_FILE.into());
        let path = config.dir.join(config.pidfile.clone().or(default)?);
        fs::write(&path, format!("{}\n", std::process::id()))
            .inspect_err(|error| {
                tracing::warn!("Cannot write the pid file {}: {error}", path.display())
            })
            .ok()?;
        Some(Self(path))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            tracing::warn!("Cannot remove the pid file {}: {error}", self.0.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pid_file_lasts_as_long_as_its_value() {
        assert!(PidFile::create(&Config::default()).is_none());
        let folder = tempfile::tempdir().unwrap();
        let config = Config {
            dir: folder.path().into(),
            pidfile: Some("server.pid".into()),
            ..Config::default()
        };
        let (file, path) = (PidFile::create(&config), folder.path().join("server.pid"));
        assert_eq!(fs::read_to_string(&path).unwrap(), format!("{}\n", std::process::id()));
        drop(file);
        assert!(!path.exists());
    }
}

//! The sessions that clients may resume.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::server::{ServerSessionMemoryCache, StoresServerSessions};

/// Also what a size of zero stands for.
const MOST_SESSIONS: usize = 1 << 18;

/// rustls' cache, with each value preceded by the second in which it expires.
#[derive(Debug)]
pub struct Cache {
    sessions: Arc<ServerSessionMemoryCache>,
    started: Instant,
    lifetime: Duration,
}

impl Cache {
    pub fn new(size: usize, lifetime: Duration) -> Self {
        let size = if size == 0 { MOST_SESSIONS } else { size.min(MOST_SESSIONS) };
        // It holds one less than it is asked to.
        let sessions = ServerSessionMemoryCache::new(size + 1);
        Self { sessions, started: Instant::now(), lifetime }
    }

    fn unless_expired(&self, stored: Vec<u8>) -> Option<Vec<u8>> {
        let (expiry, value) = stored.split_first_chunk()?;
        (self.started.elapsed().as_secs() < u64::from_le_bytes(*expiry)).then(|| value.to_vec())
    }
}

impl StoresServerSessions for Cache {
    fn put(&self, key: Vec<u8>, value: Vec<u8>) -> bool {
        let expiry = (self.started.elapsed() + self.lifetime).as_secs();
        self.sessions.put(key, [&expiry.to_le_bytes()[..], &value].concat())
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.sessions.get(key)?)
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.sessions.take(key)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_kept_for_its_lifetime() {
        let mut cache = Cache::new(1, Duration::from_secs(300));
        cache.put(b"key".into(), b"value".into());
        assert_eq!(cache.get(b"key"), Some(b"value".into()));
        cache.started -= Duration::from_secs(300);
        assert_eq!(cache.take(b"key"), None);
    }
}

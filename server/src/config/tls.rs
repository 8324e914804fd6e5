//! From the `tls-*` directives to the context that connections use.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tls::{Authentication, Connector, Context, Identity, Problem, Settings};

use super::Config;

impl Config {
    /// Reads the certificates and keys anew, if anything uses TLS.
    pub fn load_tls(&mut self) -> Result<(), Problem> {
        if self.tls_port != 0 || self.tls_replication || self.tls_cluster {
            let context = Context::load(&self.tls_settings())?;
            context.warning.iter().for_each(|warning| tracing::warn!("TLS: {warning}"));
            self.tls = Some(context.into());
        }
        Ok(())
    }

    /// For the cluster bus, if it uses TLS. MIGRATE follows it, as in Redis.
    pub fn cluster_tls(&self) -> Option<Arc<Context>> {
        self.tls.clone().filter(|_| self.tls_cluster)
    }

    pub fn replication_tls(&self) -> Option<Connector> {
        self.tls.as_ref().filter(|_| self.tls_replication).map(|it| it.connector.clone())
    }

    /// The port that this server, as a replica, tells its primary.
    pub fn replica_port(&self) -> u16 {
        match self.replica_announce_port {
            0 if self.tls_replication && self.tls_port != 0 => self.tls_port,
            0 => self.port,
            announced => announced,
        }
    }

    fn tls_settings(&self) -> Settings {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| self.dir.join(path));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let lifetime = Duration::from_secs(self.tls_session_cache_timeout.into());
        Settings {
            identity: Identity {
                cert_file: path(&self.tls_cert_file),
                key_file: path(&self.tls_key_file),
                passphrase: self.tls_key_file_pass.clone(),
            },
            client_identity: Identity {
                cert_file: path(&self.tls_client_cert_file),
                key_file: path(&self.tls_client_key_file),
                passphrase: self.tls_client_key_file_pass.clone(),
            },
            ca_cert_file: path(&self.tls_ca_cert_file),
            ca_cert_dir: path(&self.tls_ca_cert_dir),
            auth_clients: match self.tls_auth_clients {
                "no" => Authentication::No,
                "optional" => Authentication::Optional,
                _ => Authentication::Required,
            },
            has_peers: self.tls_replication || self.tls_cluster,
            protocols: text(&self.tls_protocols),
            ciphers: text(&self.tls_ciphers),
            ciphersuites: text(&self.tls_ciphersuites),
            prefer_server_ciphers: self.tls_prefer_server_ciphers,
            session_cache: (self.tls_session_caching && !lifetime.is_zero())
                .then_some((self.tls_session_cache_size as usize, lifetime)),
        }
    }
}

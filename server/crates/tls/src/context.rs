//! The one place where settings and files become rustls configurations.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::{Resumption, UnbufferedClientConnection};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::UnixTime;
use rustls::server::{NoServerSessionStorage, UnbufferedServerConnection};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ALL_VERSIONS, ClientConfig, ServerConfig, SupportedProtocolVersion};

use crate::cache::Cache;
use crate::certificate::{Certificate, Role};
use crate::diagnosis::diagnose;
use crate::files::Source;
use crate::session::Side;
use crate::trust::{Authorities, Verifier};
use crate::{Error, Problem, Session, ciphers, keys};

/// It has no `Debug`, because it holds a passphrase.
#[derive(Clone, Default)]
pub struct Identity {
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub passphrase: Vec<u8>,
}

/// Whether clients show a certificate.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Authentication {
    No,
    Optional,
    #[default]
    Required,
}

/// A field without a comment is the directive of its name with `tls-` in front.
#[derive(Clone, Default)]
pub struct Settings {
    /// `tls-cert-file` and its key.
    pub identity: Identity,
    /// `tls-client-cert-file` and its key.
    pub client_identity: Identity,
    pub ca_cert_file: Option<PathBuf>,
    pub ca_cert_dir: Option<PathBuf>,
    pub auth_clients: Authentication,
    /// Whether replication or the cluster bus uses TLS.
    pub has_peers: bool,
    pub protocols: String,
    pub ciphers: String,
    pub ciphersuites: String,
    pub prefer_server_ciphers: bool,
    /// The size and the timeout, unless `tls-session-caching` is off.
    pub session_cache: Option<(usize, Duration)>,
}

/// Starts sessions to servers.
#[derive(Clone)]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    /// For a program that only connects, and so needs no certificate of its own.
    pub fn load(settings: &Settings) -> Result<Self, Problem> {
        let parts = Parts::load(settings, true)?;
        let identity = settings.identity.cert_file.is_some().then_some(&settings.identity);
        Ok(parts.connector(identity.map(|it| parts.identity(it, "tls")).transpose()?))
    }

    pub fn connect(&self) -> Result<Session, Error> {
        // An address is not sent as a server name, and the verifier does not look at it.
        let name = std::net::IpAddr::from(Ipv4Addr::UNSPECIFIED).into();
        Session::new(Side::Client(UnbufferedClientConnection::new(self.0.clone(), name)?))
    }
}

/// A server's certificates and choices. A session keeps the context that it began with.
pub struct Context {
    for_clients: Arc<ServerConfig>,
    for_nodes: Arc<ServerConfig>,
    pub connector: Connector,
    /// What stops no start, but will stop a peer that verifies this server.
    pub warning: Option<Problem>,
}

impl Context {
    pub fn load(settings: &Settings) -> Result<Self, Problem> {
        let verifies = settings.has_peers || settings.auth_clients != Authentication::No;
        let parts = Parts::load(settings, verifies)?;
        let identity = parts.identity(&settings.identity, "tls")?;
        let outgoing = match &settings.client_identity {
            Identity { cert_file: None, key_file: None, .. } => identity.clone(),
            other => parts.identity(other, "tls-client")?,
        };
        let mut chain_warning = None;
        if verifies {
            let has_own = settings.client_identity.cert_file.is_some();
            let directive = if has_own { "tls-client-cert-file" } else { "tls-cert-file" };
            let served =
                diagnose(&parts.authorities, &identity.cert, "tls-cert-file", Role::Server)?;
            let shown = diagnose(&parts.authorities, &outgoing.cert, directive, Role::Client)?;
            chain_warning = served.or(shown.filter(|_| settings.has_peers));
        }
        let mut for_clients = parts.acceptor(&identity, settings.auth_clients);
        if let Some((size, lifetime)) = settings.session_cache {
            for_clients.session_storage = Arc::new(Cache::new(size, lifetime));
            for_clients.send_tls13_tickets = 1;
        }
        let expiry_warning =
            [&identity, &outgoing].into_iter().any(|it| has_expired(it)).then(|| {
                let fix = "renew it, and load it with CONFIG SET tls-cert-file";
                Problem::new("this server's TLS certificate has expired", fix)
            });
        Ok(Self {
            for_clients: for_clients.into(),
            for_nodes: parts.acceptor(&identity, Authentication::Required).into(),
            connector: parts.connector(Some(outgoing)),
            warning: expiry_warning.or(chain_warning),
        })
    }

    pub fn accept_client(&self) -> Result<Session, Error> {
        Session::new(Side::Server(UnbufferedServerConnection::new(self.for_clients.clone())?))
    }

    /// A node on the cluster bus must show a certificate, whatever clients must.
    pub fn accept_node(&self) -> Result<Session, Error> {
        Session::new(Side::Server(UnbufferedServerConnection::new(self.for_nodes.clone())?))
    }
}

fn has_expired(identity: &CertifiedKey) -> bool {
    let validity = Certificate::parse(&identity.cert[0]).and_then(|it| it.validity());
    validity.is_some_and(|[_, end]| end.as_secs() < UnixTime::now().as_secs())
}

/// What all configurations share.
struct Parts {
    provider: Arc<CryptoProvider>,
    versions: Vec<&'static SupportedProtocolVersion>,
    authorities: Arc<Authorities>,
    prefers_own_ciphers: bool,
}

impl Parts {
    fn load(settings: &Settings, verifies: bool) -> Result<Self, Problem> {
        let cipher_suites = ciphers::choose(settings)?;
        let mut versions = ALL_VERSIONS.to_vec();
        versions.retain(|&version| cipher_suites.iter().any(|suite| suite.version() == version));
        #[allow(deprecated, reason = "it has no post-quantum key exchange, as the manual says")]
        let provider = CryptoProvider { cipher_suites, ..rustls::crypto::ring::default_provider() };

        let mut trusted = Vec::new();
        if let Some(path) = &settings.ca_cert_file {
            trusted = Source { directive: "tls-ca-cert-file", path }.certificates()?;
        }
        if let Some(path) = &settings.ca_cert_dir {
            trusted.extend(Source { directive: "tls-ca-cert-dir", path }.certificates_in_folder()?);
        }
        let has_any = !trusted.is_empty();
        let authorities = Authorities::new(trusted, provider.signature_verification_algorithms);
        if verifies && authorities.is_empty() {
            return Err(match has_any {
                true => Problem::new(
                    "no trusted authority has a key that is supported",
                    "use RSA (not RSA-PSS) of 2048 bits or more, ECDSA on P-256 or P-384, or Ed25519",
                ),
                false => Problem::new(
                    "`tls-auth-clients`, `tls-replication` and `tls-cluster` need an authority",
                    "set `tls-ca-cert-file`, or `tls-ca-cert-dir` after `openssl rehash` on it",
                ),
            });
        }
        Ok(Self {
            provider: provider.into(),
            versions,
            authorities: authorities.into(),
            prefers_own_ciphers: settings.prefer_server_ciphers,
        })
    }

    /// The names of its directives begin with `prefix`.
    fn identity(&self, files: &Identity, prefix: &str) -> Result<Arc<CertifiedKey>, Problem> {
        let names = ["cert", "key"].map(|kind| format!("{prefix}-{kind}-file"));
        let (Some(cert_path), Some(key_path)) = (&files.cert_file, &files.key_file) else {
            let fix = format!("set both `{}` and `{}`", names[0], names[1]);
            return Err(Problem::new("TLS needs a certificate and its key", fix));
        };
        let cert_file = Source { directive: &names[0], path: cert_path };
        let key_file = Source { directive: &names[1], path: key_path };
        let (chain, key) = (cert_file.certificates()?, keys::read(key_file, &files.passphrase)?);
        let key = self.provider.key_provider.load_private_key(key);
        let key = key.map_err(|_| keys::unusable(key_file))?;
        let certified = Certificate::parse(&chain[0]).and_then(|it| it.public_key());
        if certified.as_deref() != key.public_key().as_deref() {
            let fix =
                format!("name the key that belongs to the first certificate in `{}`", names[0]);
            return Err(key_file.problem("does not match the certificate", fix));
        }
        Ok(CertifiedKey::new(chain, key).into())
    }

    fn verifier(&self, insists: bool) -> Arc<Verifier> {
        Arc::new(Verifier { authorities: self.authorities.clone(), insists })
    }

    fn acceptor(&self, identity: &Arc<CertifiedKey>, clients: Authentication) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&self.versions)
            .expect("each version has a suite");
        let builder = match clients {
            Authentication::No => builder.with_no_client_auth(),
            Authentication::Optional => builder.with_client_cert_verifier(self.verifier(false)),
            Authentication::Required => builder.with_client_cert_verifier(self.verifier(true)),
        };
        let mut config =
            builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())));
        config.ignore_client_order = self.prefers_own_ciphers;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config
    }

    fn connector(&self, identity: Option<Arc<CertifiedKey>>) -> Connector {
        let builder = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&self.versions)
            .expect("each version has a suite")
            .dangerous()
            .with_custom_certificate_verifier(self.verifier(true));
        let mut config = match identity {
            Some(it) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(it))),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Connector(config.into())
    }
}

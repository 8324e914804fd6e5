//! Verifies a peer against the trusted authorities. As in Redis, its host name plays no part.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName,
    SignatureVerificationAlgorithm, TrustAnchor, UnixTime, alg_id,
};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme,
};
use webpki::{EndEntityCert, KeyUsage, RequiredEkuNotFoundContext, VerifiedPath};

use crate::certificate::{Certificate, Restated, Role};

const SHORTEST_RSA_KEY: usize = 2048 / 8;

#[derive(Debug)]
pub struct Authorities {
    anchors: Vec<TrustAnchor<'static>>,
    /// That of each anchor.
    certificates: Vec<CertificateDer<'static>>,
    /// As in OpenSSL, these complete a chain, but only a root ends one.
    intermediates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Authorities {
    /// Leaves out those whose signatures cannot be checked: a system's bundle has some.
    pub fn new(all: Vec<CertificateDer<'static>>, algorithms: WebPkiSupportedAlgorithms) -> Self {
        let is_root =
            |it: &CertificateDer<'_>| Certificate::parse(it).is_some_and(|it| it.is_self_issued());
        let (roots, intermediates): (Vec<_>, _) = all.into_iter().partition(is_root);
        let usable = |certificate: CertificateDer<'static>| {
            let (kind, length) = Certificate::parse(&certificate)?.key_kind()?;
            let is_known = algorithms.all.iter().any(|it| *it.public_key_alg_id() == *kind);
            let is_short = *alg_id::RSA_ENCRYPTION == *kind && length < SHORTEST_RSA_KEY;
            let anchor = webpki::anchor_from_trusted_cert(&certificate).ok()?.to_owned();
            (is_known && !is_short).then_some((anchor, certificate))
        };
        let (anchors, certificates) = roots.into_iter().filter_map(usable).unzip();
        Self { anchors, certificates, intermediates, algorithms }
    }

    pub fn is_empty(&self) -> bool {
        self.anchors.is_empty() && self.intermediates.is_empty()
    }

    pub fn has_root(&self) -> bool {
        !self.anchors.is_empty()
    }

    pub fn verify(
        &self,
        peer: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        role: Role,
        now: UnixTime,
    ) -> Result<(), webpki::Error> {
        let restated = restated(peer);
        let checkers = self.algorithms.all.iter().map(|&it| AsSigned(it, restated.as_ref()));
        let checkers: Vec<_> = checkers.collect();
        let algorithms: Vec<&dyn SignatureVerificationAlgorithm> =
            checkers.iter().map(|checker| checker as _).collect();
        let known = self.intermediates.iter().filter(|it| parse(it).is_ok_and(|it| it.may_issue()));
        let intermediates: Vec<_> = known.chain(intermediates).map(|it| it[..].into()).collect();
        let judge = |path: &VerifiedPath<'_>| self.judge(path, peer, role, now);
        EndEntityCert::try_from(&shown(peer, &restated))?
            .verify_for_usage(
                &algorithms,
                &self.anchors,
                &intermediates,
                now,
                usage(role),
                None,
                Some(&judge),
            )
            .map(drop)
    }

    /// What OpenSSL checks and webpki does not: key usages, and the root's own limits.
    fn judge(
        &self,
        path: &VerifiedPath<'_>,
        peer: &CertificateDer<'_>,
        role: Role,
        time: UnixTime,
    ) -> Result<(), webpki::Error> {
        let position = self.anchors.iter().position(|it| std::ptr::eq(it, path.anchor()));
        let root_bytes = &self.certificates[position.ok_or(webpki::Error::UnknownIssuer)?];
        let root = parse(root_bytes)?;
        let between: Vec<_> = path.intermediate_certificates().map(|it| it.der()).collect();
        let between = between.iter().map(|it| parse(it)).collect::<Result<Vec<_>, _>>()?;
        let depth = between.iter().filter(|it| !it.is_self_issued()).count();
        let validity = root.validity().ok_or(webpki::Error::BadDerTime)?;
        let [not_before, not_after] = validity.map(UnixTime::since_unix_epoch);
        if time < not_before {
            Err(webpki::Error::CertNotValidYet { time, not_before })
        } else if time > not_after {
            Err(webpki::Error::CertExpired { time, not_after })
        } else if root_bytes != peer && !between.iter().chain([&root]).all(Certificate::may_issue) {
            Err(webpki::Error::EndEntityUsedAsCa)
        } else if root.longest_path().is_some_and(|longest| depth > longest) {
            Err(webpki::Error::PathLenConstraintViolated)
        } else if !root.has_purpose(role) || !parse(peer)?.may_act_as(role) {
            let context = RequiredEkuNotFoundContext { required: usage(role), present: Vec::new() };
            Err(webpki::Error::RequiredEkuNotFoundContext(context))
        } else {
            Ok(())
        }
    }
}

fn parse(bytes: &[u8]) -> Result<Certificate<'_>, webpki::Error> {
    Certificate::parse(bytes).ok_or(webpki::Error::BadDer)
}

fn usage(role: Role) -> KeyUsage {
    match role {
        Role::Server => KeyUsage::server_auth(),
        Role::Client => KeyUsage::client_auth(),
    }
}

fn restated(peer: &CertificateDer<'_>) -> Option<Restated> {
    Certificate::parse(peer)?.restated()
}

fn shown<'a>(peer: &'a [u8], restated: &'a Option<Restated>) -> CertificateDer<'a> {
    restated.as_ref().map_or(peer, |it| &it.certificate).into()
}

/// Checks the signature on a restated certificate against the bytes that its issuer signed.
#[derive(Debug)]
struct AsSigned<'a>(&'a dyn SignatureVerificationAlgorithm, Option<&'a Restated>);

impl SignatureVerificationAlgorithm for AsSigned<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let signed = self.1.filter(|it| it.shown == message).map_or(message, |it| &it.signed);
        self.0.verify_signature(public_key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0.signature_alg_id()
    }
}

/// It decides which alert the peer is sent.
fn refusal(error: webpki::Error) -> Error {
    match error {
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        webpki::Error::CertExpired { .. } => CertificateError::Expired,
        webpki::Error::CertNotValidYet { .. } => CertificateError::NotValidYet,
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        other => CertificateError::Other(OtherError(Arc::new(other))),
    }
    .into()
}

#[derive(Debug)]
pub struct Verifier {
    pub authorities: Arc<Authorities>,
    /// Whether a client must show a certificate.
    pub insists: bool,
}

/// The methods that rustls' two traits have in common.
macro_rules! handshake_signatures {
    ($($name:ident),*) => {
        $(fn $name(
            &self,
            message: &[u8],
            peer: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.authorities.algorithms;
            crypto::$name(message, &shown(peer, &restated(peer)), signature, algorithms)
        })*

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.authorities.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        peer: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verdict = self.authorities.verify(peer, intermediates, Role::Server, now);
        verdict.map(|()| ServerCertVerified::assertion()).map_err(refusal)
    }

    handshake_signatures!(verify_tls12_signature, verify_tls13_signature);
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.insists
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        peer: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verdict = self.authorities.verify(peer, intermediates, Role::Client, now);
        verdict.map(|()| ClientCertVerified::assertion()).map_err(refusal)
    }

    handshake_signatures!(verify_tls12_signature, verify_tls13_signature);
}

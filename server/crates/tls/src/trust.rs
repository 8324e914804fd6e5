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
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};

use crate::certificate::{Certificate, Restated};

const SHORTEST_RSA_KEY: usize = 2048 / 8;

#[derive(Debug)]
pub struct Authorities {
    anchors: Vec<TrustAnchor<'static>>,
    /// That of each anchor.
    certificates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Authorities {
    /// Leaves out those whose signatures cannot be checked: a system's bundle has some.
    pub fn new(all: Vec<CertificateDer<'static>>, algorithms: WebPkiSupportedAlgorithms) -> Self {
        let usable = |certificate: CertificateDer<'static>| {
            let (kind, length) = Certificate::parse(&certificate)?.key_kind()?;
            let is_known = algorithms.all.iter().any(|it| *it.public_key_alg_id() == *kind);
            let is_short = *alg_id::RSA_ENCRYPTION == *kind && length < SHORTEST_RSA_KEY;
            let anchor = webpki::anchor_from_trusted_cert(&certificate).ok()?.to_owned();
            (is_known && !is_short).then_some((anchor, certificate))
        };
        let (anchors, certificates) = all.into_iter().filter_map(usable).unzip();
        Self { anchors, certificates, algorithms }
    }

    pub fn is_empty(&self) -> bool {
        self.anchors.is_empty()
    }

    pub fn verify(
        &self,
        peer: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<(), webpki::Error> {
        let restated = restated(peer);
        let checkers = self.algorithms.all.iter().map(|&it| AsSigned(it, restated.as_ref()));
        let checkers: Vec<_> = checkers.collect();
        let algorithms: Vec<&dyn SignatureVerificationAlgorithm> =
            checkers.iter().map(|checker| checker as _).collect();
        let judge = |path: &VerifiedPath<'_>| self.judge_anchor(path.anchor(), peer, now);
        EndEntityCert::try_from(&shown(peer, &restated))?
            .verify_for_usage(
                &algorithms,
                &self.anchors,
                intermediates,
                now,
                usage,
                None,
                Some(&judge),
            )
            .map(drop)
    }

    /// webpki takes an anchor on trust, even one that has expired or is no authority.
    fn judge_anchor(
        &self,
        anchor: &TrustAnchor<'_>,
        peer: &CertificateDer<'_>,
        time: UnixTime,
    ) -> Result<(), webpki::Error> {
        let position = self.anchors.iter().position(|it| std::ptr::eq(it, anchor));
        let bytes = &self.certificates[position.ok_or(webpki::Error::UnknownIssuer)?];
        let certificate = Certificate::parse(bytes).ok_or(webpki::Error::BadDer)?;
        match certificate.expiry().map(UnixTime::since_unix_epoch) {
            Some(not_after) if not_after < time => {
                Err(webpki::Error::CertExpired { time, not_after })
            }
            _ if certificate.may_issue() || bytes == peer => Ok(()),
            _ => Err(webpki::Error::EndEntityUsedAsCa),
        }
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
        let verdict = self.authorities.verify(peer, intermediates, KeyUsage::server_auth(), now);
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
        let verdict = self.authorities.verify(peer, intermediates, KeyUsage::client_auth(), now);
        verdict.map(|()| ClientCertVerified::assertion()).map_err(refusal)
    }

    handshake_signatures!(verify_tls12_signature, verify_tls13_signature);
}

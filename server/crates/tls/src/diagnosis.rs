//! Tries a server's own certificate as a peer would, since its peers' are likely made alike.

use rustls::pki_types::{CertificateDer, UnixTime};
use webpki::Error;

use crate::Problem;
use crate::certificate::Role;
use crate::trust::Authorities;

/// 1.2.840.113549.1.1.10, with its tag and length.
const RSA_PSS: &[u8] = &[6, 9, 42, 134, 72, 134, 247, 13, 1, 1, 10];

/// Fails at a signature that cannot be checked. Any other fault is returned as a warning, because
/// Redis starts with it and some peers may still be served.
pub fn diagnose(
    authorities: &Authorities,
    chain: &[CertificateDer<'_>],
    directive: &str,
    role: Role,
) -> Result<Option<Problem>, Problem> {
    if !authorities.has_root() {
        let fault = "the trusted authorities include no usable root, so no certificate is accepted";
        return Ok(Some(Problem::new(fault, "add the self-signed root to `tls-ca-cert-file`")));
    }
    let (own, intermediates) = chain.split_first().expect("at least one was read");
    let problem = |fault: &str, fix| Problem::new(format!("`{directive}` {fault}"), fix);
    let (fault, fix) = match authorities.verify(own, intermediates, role, UnixTime::now()) {
        // Peers may trust other authorities than this server does.
        Ok(()) | Err(Error::UnknownIssuer) => return Ok(None),
        Err(Error::UnsupportedSignatureAlgorithmContext(it)) => {
            return Err(match it.signature_algorithm_id.starts_with(RSA_PSS) {
                true => problem(
                    "is signed with RSA-PSS parameters that are not supported",
                    "sign it and the peers' anew, with -sha256 -sigopt rsa_pss_saltlen:digest",
                ),
                false => problem(
                    "is signed with an algorithm, such as SHA-1, that is not supported",
                    "sign it and the peers' certificates anew, with -sha256",
                ),
            });
        }
        Err(Error::UnsupportedCriticalExtension) => (
            "or its chain has a critical extension, such as certificatePolicies, that ringkv \
             refuses in a peer",
            "issue it and the peers' certificates anew, with that extension not critical",
        ),
        Err(Error::NameConstraintViolation | Error::UnsupportedNameType) => (
            "is under name constraints that it breaks, or that ringkv cannot check, such as \
             directoryName",
            "use an authority that constrains only DNS names and addresses, and keep within them",
        ),
        Err(Error::RequiredEkuNotFoundContext(_)) => match role {
            Role::Server => (
                "or its chain has key usages that rule out a server",
                "issue it anew, with digitalSignature and serverAuth",
            ),
            Role::Client => (
                "or its chain has key usages that rule out outgoing links",
                "set `tls-client-cert-file` to one with digitalSignature and clientAuth",
            ),
        },
        Err(Error::CertExpired { .. } | Error::CertNotValidYet { .. }) => (
            "or one of its authorities has expired or is not valid yet",
            "renew that certificate, or correct the clock",
        ),
        Err(Error::EndEntityUsedAsCa | Error::PathLenConstraintViolated) => (
            "has an issuer that may not issue it",
            "give each authority CA:TRUE, keyCertSign and a pathlen that is long enough",
        ),
        Err(other) => {
            let fault = format!("does not pass verification ({other})");
            return Ok(Some(problem(&fault, "look at its chain with `openssl verify`")));
        }
    };
    Ok(Some(problem(fault, fix)))
}

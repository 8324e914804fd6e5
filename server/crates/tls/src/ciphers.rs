//! Protocol versions and cipher lists, as OpenSSL spells them.

use rustls::crypto::ring::cipher_suite::*;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use crate::{Problem, Settings};

/// A name, the groups that it is in, and the suite.
type Entry = (&'static str, &'static str, SupportedCipherSuite);

const GROUPS_OF_ALL: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

#[rustfmt::skip]
static FOR_TLS_12: [Entry; 6] = [
    ("ECDHE-ECDSA-AES256-GCM-SHA384", "ECDSA aECDSA AES AES256 AESGCM", TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-RSA-AES256-GCM-SHA384", "aRSA AES AES256 AESGCM", TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", "ECDSA aECDSA CHACHA20", TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-RSA-CHACHA20-POLY1305", "aRSA CHACHA20", TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", "ECDSA aECDSA AES AES128 AESGCM", TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-RSA-AES128-GCM-SHA256", "aRSA AES AES128 AESGCM", TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
];

static FOR_TLS_13: [Entry; 3] = [
    ("TLS_AES_256_GCM_SHA384", "", TLS13_AES_256_GCM_SHA384),
    ("TLS_CHACHA20_POLY1305_SHA256", "", TLS13_CHACHA20_POLY1305_SHA256),
    ("TLS_AES_128_GCM_SHA256", "", TLS13_AES_128_GCM_SHA256),
];

/// The suites of the versions on offer, in order of preference.
pub fn choose(settings: &Settings) -> Result<Vec<SupportedCipherSuite>, Problem> {
    let mut suites = Vec::new();
    for version in versions(&settings.protocols)? {
        let (directive, list, known) = match version == &TLS13 {
            true => ("tls-ciphersuites", &settings.ciphersuites, &FOR_TLS_13[..]),
            false => ("tls-ciphers", &settings.ciphers, &FOR_TLS_12[..]),
        };
        let chosen = select(if list.is_empty() { "DEFAULT" } else { list }, known);
        if chosen.is_empty() {
            let names: Vec<_> = known.iter().map(|entry| entry.0).collect();
            let fault = format!("`{directive}` leaves no cipher that is supported");
            return Err(Problem::new(fault, format!("choose from {}", names.join(":"))));
        }
        suites.extend(chosen.iter().map(|entry| entry.2));
    }
    Ok(suites)
}

fn versions(list: &str) -> Result<Vec<&'static SupportedProtocolVersion>, Problem> {
    let fix = "use \"TLSv1.2\", \"TLSv1.3\" or \"TLSv1.2 TLSv1.3\"";
    let mut versions = if list.is_empty() { vec![&TLS13, &TLS12] } else { Vec::new() };
    for word in list.split_whitespace() {
        match word.to_ascii_lowercase().as_str() {
            "tlsv1.3" => versions.push(&TLS13),
            "tlsv1.2" => versions.push(&TLS12),
            "tlsv1" | "tlsv1.1" => {}
            _ => return Err(Problem::new(format!("`tls-protocols` has {word:?}"), fix)),
        }
    }
    match versions.is_empty() {
        true => Err(Problem::new("`tls-protocols` has only versions that are not supported", fix)),
        false => Ok(versions),
    }
}

/// A rule adds what it matches; with `-` it removes, with `!` for good, and with `+` moves to the
/// end. A name that is not known here matches nothing.
fn select(rules: &str, known: &'static [Entry]) -> Vec<&'static Entry> {
    let (mut chosen, mut left): (Vec<&Entry>, Vec<&Entry>) = (Vec::new(), known.iter().collect());
    for rule in rules.split([':', ',', ' ']) {
        let terms = rule.trim_start_matches(['!', '-', '+']).split('@').next().unwrap_or_default();
        let matches = |(name, groups, _): &&Entry| {
            let is_in = |term| {
                GROUPS_OF_ALL.split(' ').chain(groups.split_whitespace()).any(|it| it == term)
            };
            terms.split('+').all(|term| term == *name || is_in(term))
        };
        match rule.bytes().next() {
            Some(b'!') => {
                [&mut chosen, &mut left].into_iter().for_each(|list| list.retain(|it| !matches(it)))
            }
            Some(b'-') => left.extend(chosen.extract_if(.., |it| matches(it))),
            Some(b'+') => chosen.sort_by_key(matches),
            _ => chosen.extend(left.extract_if(.., |it| matches(it))),
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_openssl_reads_them() {
        for (rules, positions) in [
            ("DEFAULT:!MEDIUM", &[0, 1, 2, 3, 4, 5][..]),
            ("HIGH:!aNULL:!ECDSA:+AES256:@STRENGTH", &[3, 5, 1]),
            ("EECDH+AESGCM+aRSA, DHE-RSA-AES128-SHA", &[1, 5]),
            ("DEFAULT@SECLEVEL=2:-AES:!AES256:ECDHE-RSA-AES128-GCM-SHA256:AES256", &[2, 3, 5]),
            ("AES256-SHA:RC4::", &[]),
        ] {
            let names: Vec<_> = select(rules, &FOR_TLS_12).iter().map(|entry| entry.0).collect();
            assert_eq!(names, Vec::from_iter(positions.iter().map(|&at| FOR_TLS_12[at].0)));
        }
    }
}

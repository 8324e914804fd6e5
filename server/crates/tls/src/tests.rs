//! Which chains are trusted, on certificates that are made from a few words each.

use der::asn1::AnyRef;
use der::{Encode, Tag, TagNumber};
use rustls::SignatureScheme;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime, alg_id};

use crate::certificate::{Certificate, Role};
use crate::diagnosis::diagnose;
use crate::trust::Authorities;

#[allow(deprecated, reason = "the server uses it")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn value(tag: Tag, content: &[u8]) -> Vec<u8> {
    AnyRef::new(tag, content).unwrap().to_der().unwrap()
}

fn sequence(members: &[&[u8]]) -> Vec<u8> {
    value(Tag::Sequence, &members.concat())
}

fn field(number: u32, content: &[u8]) -> Vec<u8> {
    value(Tag::ContextSpecific { constructed: true, number: TagNumber(number) }, content)
}

fn name(tag: Tag, text: &str) -> Vec<u8> {
    let attribute = sequence(&[&[6, 3, 85, 4, 3], &value(tag, text.as_bytes())]);
    sequence(&[&value(Tag::Set, &attribute)])
}

fn extension(word: &str) -> Option<Vec<u8>> {
    let purpose = |last| sequence(&[&[6, 8, 43, 6, 1, 5, 5, 7, 3, last]]);
    let (identifier, content) = match word {
        "ca" => (19, sequence(&[&[1, 1, 255]])),
        "ca0" => (19, sequence(&[&[1, 1, 255, 2, 1, 0]])),
        "ca1" => (19, sequence(&[&[1, 1, 255, 2, 1, 1]])),
        "leaf" => (19, sequence(&[])),
        "signs" => (15, vec![3, 2, 7, 0x80]),
        "enciphers" => (15, vec![3, 2, 5, 0x20]),
        "agrees" => (15, vec![3, 2, 3, 0x08]),
        "certifies" => (15, vec![3, 2, 2, 0x04]),
        "server" => (37, purpose(1)),
        "client" => (37, purpose(2)),
        "mail" => (37, purpose(4)),
        "policies" => (32, sequence(&[&sequence(&[&[6, 2, 42, 3]])])),
        "directory" => {
            let subtree = sequence(&[&field(4, &name(Tag::Utf8String, "a"))]);
            (30, sequence(&[&field(0, &subtree)]))
        }
        _ => return None,
    };
    Some(sequence(&[&[6, 3, 85, 29, identifier, 1, 1, 255], &value(Tag::OctetString, &content)]))
}

/// The words are a subject, an issuer and traits. All certificates have the same key.
fn make(text: &str) -> CertificateDer<'static> {
    let words: Vec<_> = text.split(' ').collect();
    let has = |word| words.contains(&word);
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("../../../tests/fixtures/tls/ec.key"));
    let key = provider().key_provider.load_private_key(key.unwrap()).unwrap();
    let algorithm = match has("pss") {
        true => sequence(&[&[6, 9, 42, 134, 72, 134, 247, 13, 1, 1, 10], &sequence(&[])]),
        false => sequence(&[&alg_id::ECDSA_SHA256]),
    };
    let years = [if has("future") { 2998 } else { 2020 }, if has("expired") { 2021 } else { 2999 }];
    let [start, end] =
        years.map(|year| value(Tag::GeneralizedTime, format!("{year}0101000000Z").as_bytes()));
    let extensions: Vec<_> = words.iter().filter_map(|word| extension(word)).flatten().collect();
    let signed = sequence(&[
        &if has("v1") { Vec::new() } else { field(0, &[2, 1, 2]) },
        &[2, 1, 1],
        &algorithm,
        &name(Tag::Utf8String, words[1]),
        &sequence(&[&start, &end]),
        &name(if has("bmp") { Tag::BmpString } else { Tag::Utf8String }, words[0]),
        &key.public_key().unwrap(),
        &if extensions.is_empty() { Vec::new() } else { field(3, &sequence(&[&extensions])) },
    ]);
    let signer = key.choose_scheme(&[SignatureScheme::ECDSA_NISTP256_SHA256]).unwrap();
    let signature = [vec![0], signer.sign(&signed).unwrap()].concat();
    sequence(&[&signed, &algorithm, &value(Tag::BitString, &signature)]).into()
}

/// An empty chain stands for the first trusted certificate itself.
fn load(trusted: &str, chain: &str) -> (Authorities, Vec<CertificateDer<'static>>) {
    let [trusted, mut chain] =
        [trusted, chain].map(|list| Vec::from_iter(list.split_terminator(", ").map(make)));
    if chain.is_empty() {
        chain.push(trusted[0].clone());
    }
    (Authorities::new(trusted, provider().signature_verification_algorithms), chain)
}

#[test]
fn each_certificate_of_a_chain_keeps_its_limits() {
    let [both, neither, server, client] = [[true; 2], [false; 2], [true, false], [false, true]];
    for (trusted, chain, expected) in [
        ("r r ca", "a r", both),
        ("r r v1", "a r", both),
        ("r r certifies", "a r", both),
        ("r r", "a r", neither),
        ("r r signs", "a r", neither),
        ("r r leaf certifies", "a r", neither),
        ("r r", "", both),
        ("r r leaf signs", "", both),
        ("r r ca signs", "a r", neither),
        ("r r ca", "a i, i r ca certifies", both),
        ("r r ca", "a i, i r ca signs", neither),
        ("r r ca", "a r signs", both),
        ("r r ca", "a r agrees", both),
        ("r r ca", "a r enciphers", server),
        ("r r ca", "a r certifies", neither),
        ("r r ca future", "a r", neither),
        ("r r ca expired", "a r", neither),
        ("r r ca0", "a r", both),
        ("r r ca0", "a i, i r ca", neither),
        ("r r ca1", "a i, i r ca", both),
        ("r r ca mail", "a r", neither),
        ("r r ca client", "a r", client),
        ("i r ca", "a i", neither),
        ("i r ca, r r ca", "a i", both),
        ("i r ca server, r r ca", "a i", server),
        ("i r ca, r r ca expired", "a i", neither),
        ("i r ca, r r ca0", "a i", neither),
    ] {
        let (authorities, shown) = load(trusted, chain);
        let verdicts = [Role::Server, Role::Client]
            .map(|role| authorities.verify(&shown[0], &shown[1..], role, UnixTime::now()));
        let passes = verdicts.each_ref().map(Result::is_ok);
        assert_eq!(passes, expected, "{chain} under {trusted}: {verdicts:?}");
    }
}

#[test]
fn an_own_certificate_that_cannot_work_is_explained() {
    for (trusted, chain, start, cause) in [
        ("r r ca", "a r", "Ok(None", ""),
        ("r r ca", "a stranger", "Ok(None", ""),
        ("r r ca", "a r policies", "Ok(Some", "certificatePolicies"),
        ("r r ca directory", "a r", "Ok(Some", "directoryName"),
        ("r r ca", "a r server", "Ok(Some", "clientAuth"),
        ("r r ca expired", "a r", "Ok(Some", "has expired"),
        ("r r", "a r", "Ok(Some", "CA:TRUE"),
        ("i r ca", "a i", "Ok(Some", "self-signed root"),
        ("r r ca", "a r pss", "Err", "RSA-PSS"),
    ] {
        let (authorities, shown) = load(trusted, chain);
        let said = format!("{:?}", diagnose(&authorities, &shown, "file", Role::Client));
        assert!(said.starts_with(start) && said.contains(cause), "{chain}: {said}");
    }
}

#[test]
fn a_common_name_in_a_wide_encoding_names_no_one() {
    assert_eq!(Certificate::parse(&make("bobb r")).unwrap().common_name(), Some(&b"bobb"[..]));
    assert_eq!(Certificate::parse(&make("bobb r bmp")).unwrap().common_name(), None);
}

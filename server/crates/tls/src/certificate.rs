//! The few fields of an X.509 certificate that webpki does not give out.

use std::time::Duration;

use der::asn1::{AnyRef, GeneralizedTime, UtcTime};
use der::{Decode, Encode, Reader, SliceReader, Tag, TagNumber, Tagged};

const VERSION: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
const EXTENSIONS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(3) };
const VERSION_3: &[u8] = &[0xa0, 3, 2, 1, 2];
/// Object identifiers, as they are encoded: 2.5.4.3 and 2.5.29.19.
const COMMON_NAME: &[u8] = &[85, 4, 3];
const BASIC_CONSTRAINTS: &[u8] = &[85, 29, 19];

pub struct Certificate<'a> {
    /// The signed part, the algorithm and the signature.
    parts: [AnyRef<'a>; 3],
    is_version_1: bool,
    /// Serial number, algorithm, issuer, validity, subject and public key.
    fields: [AnyRef<'a>; 6],
    extensions: Vec<AnyRef<'a>>,
}

/// A certificate in a form that webpki accepts at the end of a chain.
#[derive(Debug)]
pub struct Restated {
    pub certificate: Vec<u8>,
    /// The signed part as it now stands, and as its issuer signed it.
    pub shown: Vec<u8>,
    pub signed: Vec<u8>,
}

impl<'a> Certificate<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let parts: [_; 3] = children(AnyRef::from_der(bytes).ok()?)?.try_into().ok()?;
        let all = children(parts[0])?;
        let is_version_1 = all.first()?.tag() != VERSION;
        let (fields, rest) = all[usize::from(!is_version_1)..].split_first_chunk()?;
        let extensions = match rest.iter().find(|field| field.tag() == EXTENSIONS) {
            Some(field) => children(AnyRef::from_der(field.value()).ok()?)?,
            None => Vec::new(),
        };
        Some(Self { parts, is_version_1, fields: *fields, extensions })
    }

    /// The first, if the subject has several.
    pub fn common_name(&self) -> Option<&'a [u8]> {
        let attributes = children(self.fields[4])?.into_iter().filter_map(children).flatten();
        attributes.filter_map(|it| value_of(it, COMMON_NAME)).next()
    }

    /// As a whole `SubjectPublicKeyInfo`.
    pub fn public_key(&self) -> Option<Vec<u8>> {
        self.fields[5].to_der().ok()
    }

    /// The encoded algorithm of the public key, and the key's length in bytes.
    pub fn key_kind(&self) -> Option<(&'a [u8], usize)> {
        let [algorithm, key] = children(self.fields[5])?.try_into().ok()?;
        Some((algorithm.value(), key.value().len()))
    }

    /// Since the Unix epoch.
    pub fn expiry(&self) -> Option<Duration> {
        let time = *children(self.fields[3])?.get(1)?;
        let short = time.decode_as::<UtcTime>().map(|time| time.to_unix_duration());
        short.or_else(|_| time.decode_as::<GeneralizedTime>().map(|it| it.to_unix_duration())).ok()
    }

    /// Old roots do not say, and are known by being their own issuer.
    pub fn may_issue(&self) -> bool {
        self.says_authority().unwrap_or(self.fields[2] == self.fields[4])
    }

    /// OpenSSL lets a peer show an X.509 v1 certificate, or an authority's own, and webpki refuses
    /// both. So these are restated as version 3, without basic constraints. `None` for any other.
    pub fn restated(&self) -> Option<Restated> {
        if !self.is_version_1 && self.says_authority() != Some(true) {
            return None;
        }
        let kept = self.extensions.iter().filter(|&&it| value_of(it, BASIC_CONSTRAINTS).is_none());
        let mut body = [VERSION_3, &joined(&self.fields)?].concat();
        if let extensions @ [_, ..] = &joined(kept)?[..] {
            body.extend(wrapped(EXTENSIONS, &wrapped(Tag::Sequence, extensions)?)?);
        }
        let shown = wrapped(Tag::Sequence, &body)?;
        let whole = [&shown[..], &joined(&self.parts[1..])?].concat();
        let (certificate, signed) = (wrapped(Tag::Sequence, &whole)?, self.parts[0].to_der().ok()?);
        Some(Restated { certificate, shown, signed })
    }

    fn says_authority(&self) -> Option<bool> {
        let value = self.extensions.iter().find_map(|&it| value_of(it, BASIC_CONSTRAINTS))?;
        let flag = AnyRef::from_der(value).ok().and_then(|it| children(it)?.first().copied());
        Some(flag.is_some_and(|flag| flag.decode_as() == Ok(true)))
    }
}

fn children(parent: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let mut reader = SliceReader::new(parent.value()).ok()?;
    std::iter::from_fn(|| (!reader.is_finished()).then(|| reader.decode().ok())).collect()
}

/// The value of an attribute or extension, if it has this identifier.
fn value_of<'a>(entry: AnyRef<'a>, identifier: &[u8]) -> Option<&'a [u8]> {
    match children(entry)?[..] {
        [first, .., last] if first.value() == identifier => Some(last.value()),
        _ => None,
    }
}

fn joined<'a>(values: impl IntoIterator<Item = &'a AnyRef<'a>>) -> Option<Vec<u8>> {
    let encoded: Option<Vec<_>> = values.into_iter().map(|value| value.to_der().ok()).collect();
    Some(encoded?.concat())
}

fn wrapped(tag: Tag, content: &[u8]) -> Option<Vec<u8>> {
    AnyRef::new(tag, content).ok()?.to_der().ok()
}

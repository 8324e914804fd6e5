//! The few fields of an X.509 certificate that webpki does not give out.

use std::time::Duration;

use der::asn1::{AnyRef, BitStringRef, GeneralizedTime, UtcTime};
use der::{Decode, Encode, Reader, SliceReader, Tag, TagNumber, Tagged};

const VERSION: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
const EXTENSIONS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(3) };
const VERSION_3: &[u8] = &[0xa0, 3, 2, 1, 2];
/// Object identifiers, as they are encoded: 2.5.4.3, and 2.5.29.15, 19 and 37.
const COMMON_NAME: &[u8] = &[85, 4, 3];
const KEY_USAGE: &[u8] = &[85, 29, 15];
const BASIC_CONSTRAINTS: &[u8] = &[85, 29, 19];
const EXTENDED_KEY_USAGE: &[u8] = &[85, 29, 37];
/// Bits of a key usage's first byte.
const DIGITAL_SIGNATURE: u8 = 0x80;
const KEY_ENCIPHERMENT: u8 = 0x20;
const KEY_AGREEMENT: u8 = 0x08;
const KEY_CERT_SIGN: u8 = 0x04;

/// The number is the last of the role's identifier in an extended key usage.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Server = 1,
    Client = 2,
}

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

    /// The first, if the subject has several. In a wider encoding its bytes would spell another
    /// name, so that counts as none.
    pub fn common_name(&self) -> Option<&'a [u8]> {
        let mut attributes = children(self.fields[4])?.into_iter().filter_map(children).flatten();
        let name = attributes.find_map(|it| value_of(it, COMMON_NAME))?;
        matches!(name.tag(), Tag::Utf8String | Tag::PrintableString | Tag::Ia5String)
            .then(|| name.value())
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

    /// Its first and last moment, since the Unix epoch.
    pub fn validity(&self) -> Option<[Duration; 2]> {
        let times: [_; 2] = children(self.fields[3])?.try_into().ok()?;
        let [start, end] = times.map(|time| match time.decode_as::<UtcTime>() {
            Ok(short) => Some(short.to_unix_duration()),
            Err(_) => time.decode_as::<GeneralizedTime>().ok().map(|it| it.to_unix_duration()),
        });
        // The library reads no time before 1970.
        Some([start.unwrap_or_default(), end?])
    }

    pub fn is_self_issued(&self) -> bool {
        self.fields[2] == self.fields[4]
    }

    /// Without basic constraints, it takes a key usage that says so, or a root of version 1.
    pub fn may_issue(&self) -> bool {
        let is_old_root = self.is_version_1 && self.is_self_issued();
        self.allows(KEY_CERT_SIGN)
            && self.says_authority().unwrap_or(is_old_root || self.extension(KEY_USAGE).is_some())
    }

    /// How many authorities may stand between it and a peer, if it has a limit.
    pub fn longest_path(&self) -> Option<usize> {
        let limit = *self.members_of(BASIC_CONSTRAINTS)?.get(1)?;
        Some(limit.decode_as::<u32>().unwrap_or(0) as usize)
    }

    /// Whether its key usage lets it end a chain.
    pub fn may_act_as(&self, role: Role) -> bool {
        self.allows(match role {
            Role::Server => DIGITAL_SIGNATURE | KEY_AGREEMENT | KEY_ENCIPHERMENT,
            Role::Client => DIGITAL_SIGNATURE | KEY_AGREEMENT,
        })
    }

    /// Whether its extended key usage lets it stand in a chain.
    pub fn has_purpose(&self, role: Role) -> bool {
        let wanted = [43, 6, 1, 5, 5, 7, 3, role as u8];
        let purposes = self.members_of(EXTENDED_KEY_USAGE);
        purposes.is_none_or(|all| all.iter().any(|it| it.value() == wanted))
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
        let constraints = self.members_of(BASIC_CONSTRAINTS)?;
        Some(constraints.first().is_some_and(|flag| flag.decode_as() == Ok(true)))
    }

    /// Whether it has one of these key usages, or names none at all.
    fn allows(&self, usages: u8) -> bool {
        self.extension(KEY_USAGE).is_none_or(|value| {
            let bits = BitStringRef::from_der(value).map(|bits| bits.raw_bytes().first());
            matches!(bits, Ok(Some(first)) if first & usages != 0)
        })
    }

    /// An extension that is a sequence. A damaged one is empty, and so permits nothing.
    fn members_of(&self, identifier: &[u8]) -> Option<Vec<AnyRef<'a>>> {
        let sequence = AnyRef::from_der(self.extension(identifier)?);
        Some(sequence.ok().and_then(children).unwrap_or_default())
    }

    fn extension(&self, identifier: &[u8]) -> Option<&'a [u8]> {
        self.extensions.iter().find_map(|&it| value_of(it, identifier)).map(|it| it.value())
    }
}

fn children(parent: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let mut reader = SliceReader::new(parent.value()).ok()?;
    std::iter::from_fn(|| (!reader.is_finished()).then(|| reader.decode().ok())).collect()
}

/// The value of an attribute or extension, if it has this identifier.
fn value_of<'a>(entry: AnyRef<'a>, identifier: &[u8]) -> Option<AnyRef<'a>> {
    match children(entry)?[..] {
        [first, .., last] if first.value() == identifier => Some(last),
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

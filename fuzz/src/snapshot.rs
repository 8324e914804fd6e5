//! An RDB file is refused, or gives keys that can be written and read again.

use rdb::{Item, LoadOptions, NEWEST_VERSION, WriteOptions, Writer};
use ringkv_server::config::Config;
use store::{Entry, Parcel};

use crate::{Target, files};

pub const TARGET: Target = Target { check, seeds };

thread_local! {
    static FORMS: rdb::Forms = Config::default().forms();
}

fn check(file: &[u8]) {
    // The parallel reader finds the ends of values by a grammar of its own.
    let parcels = read(file, 0);
    let count = |parcels: &Vec<Parcel>| parcels.iter().flat_map(Parcel::iter).count();
    if file.len().is_multiple_of(8) {
        assert_eq!(parcels.as_ref().map(count), read(file, 1).as_ref().map(count));
    }
    let Some(parcels) = parcels else { return };
    let again = read(&write(parcels.iter().flat_map(Parcel::iter)), 0).expect("our own file");
    assert_eq!(count(&parcels), count(&again));
}

/// The checksum is not verified, since it would stop every mutation.
fn read(file: &[u8], threads: usize) -> Option<Vec<Parcel>> {
    let options = LoadOptions {
        forms: FORMS.with(|forms| *forms),
        databases: 16,
        verifies_checksum: false,
        drops_before: None,
        threads,
        access: &|_| 0,
    };
    let mut parcels = Vec::new();
    let outcome = rdb::load(file, &options, |item| {
        if let Item::Keys { parcel, .. } = item {
            parcels.push(parcel);
        }
        Ok(())
    });
    outcome.ok().map(|_| parcels)
}

fn write<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<u8> {
    let options = WriteOptions { version: NEWEST_VERSION, compress: false, checksum: false };
    let mut writer = Writer::new(Vec::new(), options);
    writer.select(0).unwrap();
    entries.for_each(|entry| writer.entry(entry, None).unwrap());
    writer.finish().unwrap()
}

fn fixtures() -> Vec<Vec<u8>> {
    files("server/tests/fixtures/rdb", "rdb")
}

/// Each key of the fixtures, as `encode` writes it, if that is short.
pub fn each_key(encode: impl Fn(Entry<'_>) -> Vec<u8>) -> Vec<Vec<u8>> {
    let parcels: Vec<_> = fixtures().iter().flat_map(|file| read(file, 0).unwrap()).collect();
    parcels.iter().flat_map(Parcel::iter).map(encode).filter(|it| it.len() < 4096).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    // What no release of ringkv writes: a ziplist as a list, a sorted set and a hash, and a zipmap.
    let ziplist = b"\x01k\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf2\xff";
    let old =
        [(10, &ziplist[..]), (12, ziplist), (13, ziplist), (9, b"\x01k\x07\x01\x01a\x01\0b\xff")];
    let old = old.map(|(kind, record)| [b"REDIS0004", &[kind][..], record, b"\xff"].concat());
    [fixtures(), each_key(|entry| write([entry].into_iter())), old.into()].concat()
}

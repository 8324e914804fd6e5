use std::ops::Range;

use fastrand::Rng;
use ringkv_store::bitmap::{self, Field, Operator};
use ringkv_store::string::{self, CHUNK_SIZE, Rope, Text};
use ringkv_store::{Database, Key};

use crate::{for_seeds, in_plain_and_vector_code, open};

fn bit(bytes: &[u8], at: u64) -> bool {
    bytes.get(at as usize / 8).is_some_and(|byte| byte << (at % 8) >= 0x80)
}

/// Stretches of zeros, of ones and of noise, on either side of a chunk's length.
fn stretches(rng: &mut Rng) -> Vec<u8> {
    let len = [0, 30, 1000, CHUNK_SIZE - 30][rng.usize(..4)] + rng.usize(..60);
    let mut bytes = vec![0; len];
    for stretch in bytes.chunks_mut(rng.usize(1..=len + 1)) {
        match rng.u8(..3) {
            0 => rng.fill(stretch),
            1 => stretch.fill(0xff),
            _ => {}
        }
    }
    bytes
}

fn range_within(rng: &mut Rng, bits: u64) -> Range<u64> {
    let start = if rng.bool() { rng.u64(..=bits) } else { bits - rng.u64(..=bits.min(900)) };
    let longest = [12, 5000, bits][rng.usize(..3)];
    start..bits.min(start + rng.u64(..=longest))
}

#[test]
fn counts_and_searches_match_reading_bit_by_bit() {
    for_seeds(60, |rng| {
        let bytes = stretches(rng);
        let rope = Rope::from_bytes(&bytes);
        let text = Text::Object(&rope);
        for _ in 0..20 {
            let (bits, wanted) = (range_within(rng, bytes.len() as u64 * 8), rng.bool());
            let ones = bits.clone().filter(|&at| bit(&bytes, at)).count() as u64;
            let first = bits.clone().find(|&at| bit(&bytes, at) == wanted);
            in_plain_and_vector_code(|| {
                assert_eq!(bitmap::count(text, bits.clone()), ones);
                assert_eq!(bitmap::find(text, bits.clone(), wanted), first);
            });
        }
    });
}

#[test]
fn operators_match_their_definitions() {
    /// From the first source's bit, the ones among all sources, and the number of sources.
    type Definition = fn(bool, usize, usize) -> bool;
    let definitions: [(Operator, Definition); 8] = [
        (Operator::And, |_, ones, all| ones == all),
        (Operator::Or, |_, ones, _| ones > 0),
        (Operator::Xor, |_, ones, _| ones % 2 == 1),
        (Operator::Not, |first, _, _| !first),
        (Operator::FirstOnly, |first, ones, _| first && ones == 1),
        (Operator::OthersOnly, |first, ones, _| !first && ones > 0),
        (Operator::FirstAndOther, |first, ones, _| first && ones > 1),
        (Operator::One, |_, ones, _| ones == 1),
    ];
    for_seeds(12, |rng| {
        let all: Vec<_> = (0..rng.usize(1..5)).map(|_| stretches(rng)).collect();
        let ropes: Vec<_> = all.iter().map(|bytes| Rope::from_bytes(bytes)).collect();
        for (operator, definition) in definitions {
            let sources = &all[..if operator == Operator::Not { 1 } else { all.len() }];
            let texts: Vec<_> = ropes[..sources.len()].iter().map(Text::Object).collect();
            let len = sources.iter().map(Vec::len).max().unwrap();
            in_plain_and_vector_code(|| {
                let result = bitmap::combine(operator, &texts);
                assert_eq!(result.len(), len);
                let bits = len as u64 * 8;
                for at in (0..bits).step_by(251).chain(bits.saturating_sub(600)..bits) {
                    let ones = sources.iter().filter(|source| bit(source, at)).count();
                    let expected = definition(bit(&sources[0], at), ones, sources.len());
                    assert_eq!(bitmap::get(Text::Object(&result), at), expected, "{operator:?}");
                }
            });
        }
    });
}

#[test]
fn fields_match_their_bits_and_a_frozen_copy_never_changes() {
    for_seeds(10, |rng| {
        let (mut database, mut model, mut frozen) = (Database::default(), Vec::new(), Vec::new());
        for around in [10, string::PACKED_LIMIT, CHUNK_SIZE] {
            for _ in 0..40 {
                let offset = around as u64 * 8 - 70 + rng.u64(..90);
                let (field, value) = (Field { offset, width: rng.u32(1..=64) }, rng.u64(..));
                let (mut slot, len) = (open(&mut database, b"k"), field.end().div_ceil(8) as usize);
                assert_eq!(bitmap::reserve(&mut slot, field.end()), Ok(len > model.len()));
                model.resize(model.len().max(len), 0);

                let old = field.read(string::peek(&slot).unwrap().unwrap());
                let bits = offset..field.end();
                assert_eq!(old, bits.clone().fold(0, |n, at| n << 1 | u64::from(bit(&model, at))));
                field.flip(&mut slot, value);
                for (place, at) in bits.rev().enumerate() {
                    model[at as usize / 8] ^= ((value >> place & 1) as u8) << (7 - at % 8);
                }
                drop(slot);

                let entry = database.get(Key::new(b"k")).unwrap();
                assert!(string::read(entry).unwrap().equals(&model));
                frozen.extend(entry.freeze::<Rope>().map(|rope| (rope, model.clone())));
            }
        }
        assert!(!frozen.is_empty());
        assert!(frozen.iter().all(|(rope, model)| Text::Object(rope).equals(model)));
    });
}

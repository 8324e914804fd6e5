use fastrand::Rng;
use ringkv_store::hyperloglog::{self, Fault, REGISTERS, Registers};
use ringkv_store::string::{self, Rope, Text};
use ringkv_store::{Database, Slot};

use crate::{for_seeds, in_plain_and_vector_code, open};

/// Returns whether a register rose.
fn observe(model: &mut Registers, element: &[u8]) -> bool {
    let hash = murmur2::murmur64a(element, 0xadc8_3b19);
    let rank = (14..64).take_while(|bit| hash >> bit & 1 == 0).count() as u8 + 1;
    let register = &mut model[hash as usize & 0x3fff];
    let rises = rank > *register;
    *register = rank.max(*register);
    rises
}

fn add(slot: &mut Slot<'_>, elements: &[[u8; 8]], limit: usize) -> Result<bool, Fault> {
    hyperloglog::add(slot, elements.iter().map(|element| &element[..]), limit)
}

fn elements(rng: &mut Rng, count: usize) -> Vec<[u8; 8]> {
    (0..count).map(|_| rng.u64(..).to_le_bytes()).collect()
}

fn registers(slot: &Slot<'_>) -> Result<Registers, Fault> {
    hyperloglog::read(slot.entry().unwrap())?.registers()
}

fn bytes(slot: &Slot<'_>) -> Vec<u8> {
    string::peek(slot).unwrap().unwrap().contiguous().into()
}

#[test]
fn both_forms_match_plain_registers_and_a_frozen_copy_never_changes() {
    for_seeds(2, |rng| {
        let batches: Vec<_> = (0..16).map(|step| elements(rng, step * step * 2)).collect();
        for limit in [0, 3000, 20_000] {
            in_plain_and_vector_code(|| {
                let (mut database, mut model) = (Database::default(), [0; REGISTERS]);
                let (mut slot, mut frozen) = (open(&mut database, b"k"), Vec::new());
                assert_eq!(add(&mut slot, &[], limit), Ok(true));
                for batch in &batches {
                    let risen = batch.iter().filter(|element| observe(&mut model, *element));
                    assert_eq!(add(&mut slot, batch, limit), Ok(risen.count() > 0));
                    assert!(registers(&slot) == Ok(model));
                    let rope = slot.entry().unwrap().freeze::<Rope>();
                    frozen.extend(rope.map(|rope| (rope, bytes(&slot))));
                }
                assert_eq!(add(&mut slot, &batches[9], limit), Ok(false));
                let count = hyperloglog::refresh_count(&mut slot).unwrap();
                assert_eq!(count, hyperloglog::count_registers(&model));
                assert!(count.abs_diff(batches.concat().len() as u64) < count / 25);

                let sketch = hyperloglog::read(slot.entry().unwrap()).unwrap();
                assert_eq!((sketch.cached_count(), sketch.is_dense()), (Some(count), limit < 9999));
                assert!(frozen.iter().all(|(rope, bytes)| Text::Object(rope).equals(bytes)));
            });
        }
    });
}

#[test]
fn a_union_holds_the_higher_of_each_register() {
    for_seeds(8, |rng| {
        let (mut database, mut model) = (Database::default(), [0; REGISTERS]);
        let (mut union, as_dense) = ([0; REGISTERS], rng.bool());
        for key in [b"a", b"b", b"c"] {
            let (mut slot, count) = (open(&mut database, key), rng.usize(..900));
            let batch = elements(rng, count);
            batch.iter().for_each(|element| _ = observe(&mut model, element));
            add(&mut slot, &batch, if rng.bool() { 0 } else { 3000 }).unwrap();
            hyperloglog::read(slot.entry().unwrap()).unwrap().merge_into(&mut union).unwrap();
        }
        let mut slot = open(&mut database, b"c");
        hyperloglog::store_union(&mut slot, &union, as_dense, 3000).unwrap();
        assert!(registers(&slot) == Ok(model));
    });
}

#[test]
fn damage_is_survived_and_a_refused_add_changes_nothing() {
    let refusals = std::cell::Cell::new(0);
    for_seeds(300, |rng| {
        let mut database = Database::default();
        let (mut slot, count) = (open(&mut database, b"k"), rng.usize(..80));
        add(&mut slot, &elements(rng, count), 3000).unwrap();
        let mut damaged = bytes(&slot);
        for _ in 0..rng.usize(1..6) {
            let (at, byte) = (rng.usize(16..=damaged.len()), rng.u8(0x30..0x90));
            match rng.u8(..4) {
                0 => damaged.truncate(at),
                _ => _ = damaged.splice(at..at, vec![byte; rng.usize(1..4)]),
            }
        }
        string::set(&mut slot, &damaged, None);
        let is_whole = registers(&slot).is_ok();
        assert_eq!(hyperloglog::read(slot.entry().unwrap()).unwrap().count().is_ok(), is_whole);
        if add(&mut slot, &elements(rng, 10), 200).is_err() {
            assert!(!is_whole && bytes(&slot) == damaged);
            refusals.set(refusals.get() + 1);
        }
    });
    assert!(refusals.get() > 50);
}

#[test]
fn runs_that_no_edit_would_write_are_edited_correctly() {
    for_seeds(20, |rng| {
        // Long zero runs side by side, whose second bytes look like first ones.
        let (mut text, mut left) = (b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80".to_vec(), REGISTERS);
        while left > 0 {
            let len = rng.usize(1..=left.min(140));
            text.extend([0x40, len as u8 - 1]);
            left -= len;
        }
        let (mut database, mut model) = (Database::default(), [0; REGISTERS]);
        let (mut slot, batch) = (open(&mut database, b"k"), elements(rng, 200));
        string::set(&mut slot, &text, None);
        batch.iter().for_each(|element| _ = observe(&mut model, element));
        assert_eq!(add(&mut slot, &batch, 3000), Ok(true));
        assert!(registers(&slot) == Ok(model));
    });
}

#[test]
fn forged_registers_give_a_count_that_fits_the_cache() {
    for value in [0, 50, 51, 63] {
        assert!(i64::try_from(hyperloglog::count_registers(&[value; REGISTERS])).is_ok());
    }
}

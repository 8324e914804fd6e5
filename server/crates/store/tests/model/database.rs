use std::collections::{BTreeMap, HashMap, HashSet};

use ringkv_store::string::Rope;
use ringkv_store::{Database, Key, Kind, Millis, Value};

use crate::{for_seeds, open, random_bytes};

const START: Millis = 1_800_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    body: Vec<u8>,
    deadline: Option<Millis>,
    member_deadline: Option<Millis>,
}

fn read(database: &Database, key: &[u8]) -> Option<Model> {
    let entry = database.get(Key::new(key))?;
    let Ok(Value::<Rope>::Packed(body)) = entry.value(Kind::Hash) else { panic!("not packed") };
    let (deadline, member_deadline) = (entry.deadline(), entry.member_deadline());
    Some(Model { body: body.to_vec(), deadline, member_deadline })
}

fn name(number: usize) -> Vec<u8> {
    format!("key:{number}").into_bytes()
}

fn filled(keys: impl Iterator<Item = usize>) -> Database {
    let mut database = Database::default();
    for number in keys {
        open(&mut database, &name(number)).put_packed(Kind::Hash, false, None, 0);
    }
    database
}

#[test]
fn blocks_keep_their_contents_through_every_change_of_shape() {
    for_seeds(4, |rng| {
        let keys: Vec<_> = (0..60).map(|_| random_bytes(rng, 6000)).collect();
        let (mut database, mut model) = (Database::default(), HashMap::<&[u8], Model>::new());
        let empty = database.footprint();
        for _ in 0..20_000 {
            let key = &keys[rng.usize(..keys.len())][..];
            let time = rng.bool().then(|| START + rng.u64(..1000));
            let bytes = random_bytes(rng, 5000);
            let mut slot = open(&mut database, key);
            match (rng.u8(..10), model.get_mut(key)) {
                (0, _) => assert_eq!(slot.remove(), model.remove(key).is_some()),
                (1, _) | (_, None) => {
                    slot.put_packed(Kind::Hash, false, time, bytes.len()).copy_from_slice(&bytes);
                    model.insert(key, Model { body: bytes, deadline: time, member_deadline: None });
                }
                (2, Some(model)) => {
                    slot.set_deadline(time);
                    model.deadline = time;
                }
                (3, Some(model)) => {
                    slot.set_member_deadline(time);
                    model.member_deadline = time;
                }
                (4, Some(model)) => {
                    slot.convert_to_object(Rope::from_bytes(&bytes));
                    slot.convert_to_packed(false, &model.body);
                }
                (_, Some(model)) => {
                    let start = rng.usize(..=model.body.len());
                    let range = start..rng.usize(start..=model.body.len());
                    slot.splice(range.clone(), bytes.len()).copy_from_slice(&bytes);
                    model.body.splice(range, bytes);
                }
            }
            drop(slot);
            database.release_idle_page();
            for key in [key, &keys[rng.usize(..keys.len())]] {
                assert_eq!(read(&database, key).as_ref(), model.get(key));
            }
        }
        let with_deadline = model.values().filter(|model| model.deadline.is_some()).count();
        assert_eq!((database.len(), database.keys_with_deadline()), (model.len(), with_deadline));
        for key in &keys {
            open(&mut database, key).remove();
        }
        assert_eq!(database.footprint(), empty);
    });
}

#[test]
fn a_scan_sees_each_lasting_key_once_while_the_table_grows_and_shrinks() {
    for_seeds(2, |rng| {
        let mut database = filled(0..3000);
        let (mut cursor, mut seen, mut extra) = (0, HashSet::new(), 3000..3000);
        for round in 0.. {
            cursor = database.scan(cursor, rng.usize(1..400), |entry| {
                assert!(seen.insert(entry.key().to_vec()));
            });
            assert!(cursor < 1 << 53);
            if cursor == 0 {
                break;
            }
            for _ in 0..2000 {
                if round % 20 < 10 {
                    open(&mut database, &name(extra.end)).put_packed(Kind::Hash, false, None, 0);
                    extra.end += 1;
                } else {
                    assert!(open(&mut database, &name(extra.next().unwrap())).remove());
                }
            }
        }
        assert!((0..3000).all(|number| seen.contains(&name(number))));
    });
}

#[test]
fn a_sweep_finds_exactly_the_keys_that_are_due() {
    for_seeds(3, |rng| {
        let (mut database, mut model, mut now) = (Database::default(), BTreeMap::new(), START);
        for _ in 0..60 {
            for _ in 0..400 {
                let key = name(rng.usize(..12_000));
                let reach = [100, 10_000, 100_000_000][rng.usize(..3)];
                let deadline = (rng.u8(..4) > 0).then(|| now + rng.u64(..reach));
                open(&mut database, &key).put_packed(Kind::Hash, false, deadline, 0);
                model.insert(key, deadline);
            }
            // Clocks also leap, in both directions.
            now = now.strict_add_signed([1, 50, 3000, 9_000_000, -5_000_000][rng.usize(..5)]);
            let (mut found, mut more) = (Vec::new(), true);
            while more {
                let removed = found.len();
                more = database.sweep(now, 20, |key| found.push(key.to_vec()));
                found[removed..].iter().for_each(|key| assert!(open(&mut database, key).remove()));
            }
            found.sort();
            let due = model.extract_if(.., |_, deadline| deadline.is_some_and(|time| time < now));
            assert_eq!(found, due.map(|(key, _)| key).collect::<Vec<_>>());
        }
    });
}

#[test]
fn the_table_stays_small_at_every_size() {
    let mut database = filled(0..20_000);
    for number in 20_000..60_000 {
        open(&mut database, &name(number)).put_packed(Kind::Hash, false, None, 0);
        assert!(database.table_footprint() <= 10 * database.len());
    }
    for number in 100..60_000 {
        open(&mut database, &name(number)).remove();
    }
    assert!(database.table_footprint() < 10_000);
}

#[test]
fn random_keys_are_drawn_evenly() {
    for_seeds(1, |rng| {
        let database = filled(0..8000);
        let mut draws = HashMap::<_, u32>::new();
        for _ in 0..8000 * 30 {
            *draws.entry(database.random(rng).unwrap().key()).or_default() += 1;
        }
        assert_eq!(draws.len(), 8000);
        assert!(draws.values().all(|&count| count < 80));
    });
}

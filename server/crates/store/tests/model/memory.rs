use std::collections::{HashMap, HashSet};

use ringkv_store::{Among, Database, Key, Kind, Mover, Object, Pass, string};

use crate::{for_seeds, open, random_bytes};

fn name(number: usize) -> Vec<u8> {
    format!("key:{number}").into_bytes()
}

fn value(database: &Database, key: &[u8]) -> Option<Vec<u8>> {
    Some(string::read(database.get(Key::new(key))?).unwrap().contiguous().into())
}

/// Moves every buffer that can move, and returns how many did.
pub fn relocate_all(database: &mut Database) -> u64 {
    let (mut mover, mut pass) = (Mover::new(&|_| true), Some(Pass::default()));
    while let Some(step) = pass {
        pass = database.relocate(step, &mut mover);
    }
    mover.moved
}

pub fn relocate_object(object: &mut impl Object) {
    let (mut mover, mut part) = (Mover::new(&|_| true), Some(0));
    while let Some(next) = part {
        part = object.relocate(next, &mut mover);
    }
}

#[test]
fn compaction_keeps_every_key_and_what_a_walk_owes() {
    for_seeds(3, |rng| {
        let (mut database, mut model) = (Database::default(), HashMap::new());
        for number in 0..20_000 {
            let bytes = random_bytes(rng, 6000);
            string::set(&mut open(&mut database, &name(number)), &bytes, rng.bool().then_some(9));
            model.insert(name(number), bytes);
        }
        let (mut owed, mut walk) = (model.clone(), database.begin_walk());
        let (mut mover, mut pass) = (Mover::new(&|_| true), Pass::default());
        for step in 0..25_000 {
            let key = name(rng.usize(..20_000));
            if let Some(found) = database.find(Key::new(&key)) {
                if database.take_owed(&mut walk, found).is_some() {
                    assert_eq!(owed.remove(&key).as_ref(), model.get(&key));
                }
                assert_eq!(value(&database, &key), model.remove(&key));
                open(&mut database, &key).remove();
            }
            if step % 2000 == 0 {
                database.compact_page();
                database.release_idle_page();
                pass = database.relocate(pass, &mut mover).unwrap_or_default();
            }
        }
        let (live, holes) = (database.pages().live, database.pages().holes);
        while database.compact_page().is_some() {}
        assert!(database.pages().live == live && database.pages().holes < holes);
        assert!(relocate_all(&mut database) > 0);
        assert!(database.table_footprint() < 14 * database.len());
        while !walk.is_done() {
            database.step_walk(&mut walk, |entry| {
                let bytes = string::read(entry).unwrap().contiguous().to_vec();
                assert_eq!(owed.remove(entry.key()), Some(bytes));
                true
            });
        }
        assert!(owed.is_empty());
        assert!(model.iter().all(|(key, bytes)| value(&database, key).as_ref() == Some(bytes)));
    });
}

#[test]
fn compaction_leaves_less_than_a_page_of_holes_in_a_class() {
    for_seeds(2, |rng| {
        let mut database = Database::default();
        for number in 10_000..60_000 {
            string::set(&mut open(&mut database, &name(number)), &[0; 49], None);
        }
        for number in (10_000..60_000).filter(|_| rng.u8(..10) < 7) {
            open(&mut database, &name(number)).remove();
        }
        while database.compact_page().is_some() {}
        assert!(database.pages().holes < 64 << 10);
    });
}

#[test]
fn samples_reach_every_key_that_qualifies_and_no_other() {
    for_seeds(2, |rng| {
        for (keys, every) in [(1, 1), (30, 7), (9000, 1), (9000, 10), (9000, 3000)] {
            let mut database = Database::default();
            for number in 0..keys {
                let key = name(number);
                let mut slot = open(&mut database, &key);
                slot.put_packed(Kind::Hash, false, (number % every == 0).then_some(9), 0);
                slot.set_member_deadline((number % 50 == 1).then_some(9));
            }
            for among in [Among::All, Among::WithDeadline] {
                let mut seen = HashSet::new();
                // The hash is keyed per process, and a key can lie where few runs reach.
                for round in 0..100 + 10 * database.count(among) {
                    if round >= 100 && seen.len() == database.count(among) {
                        break;
                    }
                    database.sample(among, 80, rng, |sample| {
                        let entry = database.sampled(sample);
                        assert!(among == Among::All || entry.deadline().is_some());
                        seen.insert(entry.key());
                    });
                }
                assert_eq!(seen.len(), database.count(among));
            }
        }
    });
}

#[test]
fn a_candidate_is_lost_once_its_key_is_used_or_made_to_last() {
    for_seeds(1, |rng| {
        let changes: [fn(&mut Database); 3] = [
            |database| database.touch(database.find(Key::new(b"k")).unwrap(), 1),
            |database| open(database, b"k").set_deadline(None),
            |database| _ = open(database, b"k").remove(),
        ];
        for change in changes {
            let (mut database, mut candidate) = (Database::default(), None);
            string::set(&mut open(&mut database, b"k"), b"v", Some(9));
            database.sample(Among::All, 5, rng, |it| candidate = Some(database.candidate(it)));
            assert!(database.find_candidate(&candidate.unwrap()).is_some());
            change(&mut database);
            assert!(database.find_candidate(&candidate.unwrap()).is_none());
        }
    });
}

#[test]
fn a_sweep_that_is_interrupted_by_growth_and_shrinking_misses_nothing() {
    for_seeds(3, |rng| {
        let (mut database, mut due) = (Database::default(), HashSet::new());
        for round in 1..=6 {
            let (now, mut extra) = (round * 1000, 0..0);
            for number in 0..30_000 {
                let deadline = (rng.u32(..100) == 0).then_some(now - 1);
                deadline.inspect(|_| _ = due.insert(name(number)));
                string::set(&mut open(&mut database, &name(number)), b"", deadline);
            }
            let mut found = Vec::new();
            while database.sweep(now, 10, |key| found.push(key.to_vec())) {
                for key in found.drain(..) {
                    assert!(due.remove(&key) && open(&mut database, &key).remove());
                }
                extra = extra.end..30_000.min(extra.end + 4000);
                for key in extra.clone().map(name).filter(|key| !due.contains(key)) {
                    match round % 2 {
                        0 => _ = open(&mut database, &key).remove(),
                        _ => string::set(
                            &mut open(&mut database, &[&key, &b"+"[..]].concat()),
                            b"",
                            None,
                        ),
                    }
                    if round % 2 == 0 {
                        open(&mut database, &[&key, &b"+"[..]].concat()).remove();
                    }
                }
            }
            assert!(due.is_empty());
        }
    });
}

//! A database that is divided into parts, against a model. Dividing holds for a whole process, so
//! this is a test binary of its own.

use std::collections::BTreeSet;

use ringkv_store::{Database, Key, string};

/// A quarter of the keys share the last part, so that it splits and merges.
fn name_of(number: u32) -> Vec<u8> {
    match number % 4 {
        0 => format!("{{39296}}{number}").into(),
        _ => format!("{{{}}}{number}", number % 300).into(),
    }
}

fn part_of(name: &[u8]) -> usize {
    Key::part_of(Key::new(name).hash)
}

#[test]
fn parts_scans_and_walks_agree_with_a_model() {
    Key::divide_into_parts();
    assert_eq!(part_of(&name_of(0)), Key::PARTS - 1);
    let (mut database, mut model) = (Database::default(), BTreeSet::<Vec<u8>>::new());
    let mut rng = fastrand::Rng::with_seed(5);
    for (keep_percent, changes) in [(100, 0), (100, 50), (95, 60_000), (2, 200_000), (50, 5_000)] {
        for _ in 0..changes {
            let name = name_of(rng.u32(..50_000));
            let key = Key::new(&name);
            let mut slot = database.slot(key, database.find(key), 0);
            if rng.u32(..100) < keep_percent {
                string::set(&mut slot, b"value", None);
                model.insert(name.clone());
            } else {
                assert_eq!(slot.remove(), model.remove(&name[..]));
            }
        }
        let expected: Vec<_> = model.iter().cloned().collect();
        let assert_all = |mut names: Vec<Vec<u8>>| {
            names.sort();
            assert!(names == expected);
        };

        let mut names = Vec::new();
        for part in 0..Key::PARTS {
            let before = names.len();
            database.visit_part(part, usize::MAX, |entry| names.push(entry.key().to_vec()));
            assert_eq!(names.len() - before, database.len_of_part(part));
            assert!(names[before..].iter().all(|name| part_of(name) == part));
        }
        assert_all(names);

        let (mut names, mut cursor) = (Vec::new(), 0);
        loop {
            let (before, earlier) = (names.len(), cursor);
            cursor = database.scan(cursor, 37, |entry| names.push(entry.key().to_vec()));
            for key in names[before..].iter().map(|name| Key::new(name)) {
                assert!(!database.scan_has_passed(earlier, key));
                assert!(cursor == 0 || (cursor < 1 << 53 && database.scan_has_passed(cursor, key)));
            }
            if cursor == 0 {
                break;
            }
        }
        assert_all(names);

        let (mut names, mut walk) = (Vec::new(), database.begin_walk());
        while !walk.is_done() {
            database.step_walk(&mut walk, |entry| {
                names.push(entry.key().to_vec());
                names.len() % 500 != 0
            });
        }
        assert_all(names);
        let drawn = database.random(&mut rng).map(|entry| entry.key().to_vec());
        assert!(drawn.map_or(model.is_empty(), |name| model.contains(&name)));
    }
}

use ringkv_store::number::parse_integer;
use ringkv_store::string::{self, Rope, Text};
use ringkv_store::{Database, Key};

use crate::{for_seeds, open, random_bytes};

#[test]
fn a_string_matches_a_vector_and_a_frozen_copy_never_changes() {
    for_seeds(20, |rng| {
        let (mut database, mut model, mut frozen) = (Database::default(), Vec::new(), Vec::new());
        for step in 0..40 {
            let (offset, bytes) =
                (rng.usize(..10 << (step / 2).min(15)), random_bytes(rng, step * step * 50));
            string::write(&mut open(&mut database, b"k"), offset, &bytes).unwrap();
            model.resize(model.len().max(offset + bytes.len()), 0);
            model[offset..][..bytes.len()].copy_from_slice(&bytes);

            let entry = database.get(Key::new(b"k")).unwrap();
            assert!(string::read(entry).unwrap().equals(&model));
            frozen.extend(entry.freeze::<Rope>().map(|rope| (rope, model.clone())));
        }
        assert!(!frozen.is_empty());
        assert!(frozen.iter().all(|(rope, model)| Text::Object(rope).contiguous() == *model));
    });
}

#[test]
fn only_the_canonical_spelling_is_an_integer() {
    for number in [0, 7, -7, i64::MAX, i64::MIN] {
        assert_eq!(parse_integer(number.to_string().as_bytes()), Some(number));
    }
    for text in [
        "",
        "-",
        "-0",
        "01",
        "+1",
        " 1",
        "1 ",
        "1.0",
        "9223372036854775808",
        "-9223372036854775809",
    ] {
        assert_eq!(parse_integer(text.as_bytes()), None, "{text}");
    }
}

use std::collections::BTreeMap;

use ringkv_store::members::Members;
use ringkv_store::{Key, Millis, Object};

use crate::{for_seeds, random_bytes};

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<Millis>)>;

fn assert_holds(members: &Members, model: &Model) {
    let held =
        members.iter().map(|member| (member.name.into(), (member.payload.into(), member.deadline)));
    assert!(held.collect::<Model>() == *model);
    assert_eq!(members.len(), model.len());
}

#[test]
fn members_match_a_map_and_a_frozen_copy_never_changes() {
    for_seeds(3, |rng| {
        let (mut members, mut model, mut frozen) = (Members::default(), Model::new(), Vec::new());
        for step in 0..40_000 {
            let name = format!("{:1$}", rng.u32(..3000), [1, 40, 400][rng.usize(..3)]).into_bytes();
            let removals = if step < 20_000 { 1 } else { 9 };
            if rng.u8(..10) < removals {
                assert_eq!(members.remove(Key::new(&name)), model.remove(&name).is_some());
            } else {
                let payload = random_bytes(rng, 600);
                let deadline = (rng.u8(..4) == 0).then(|| step + rng.u64(..20_000));
                let added = members.insert(Key::new(&name), &payload, deadline);
                assert_eq!(added, model.insert(name, (payload, deadline)).is_none());
            }
            if step % 5000 == 0 {
                frozen.push((members.clone(), model.clone()));
                while members.expire(step, 10, &mut Vec::new(), |name| {
                    assert!(model.remove(name).unwrap().1 < Some(step))
                }) {}
                let earliest = model.values().filter_map(|(_, deadline)| *deadline).min();
                assert!(earliest.is_none_or(|earliest| earliest >= step));
                assert!(members.earliest_deadline() <= earliest);
            }
        }
        assert_holds(&members, &model);
        frozen.iter().for_each(|(members, model)| assert_holds(members, model));
        model.keys().for_each(|name| assert!(members.remove(Key::new(name))));
        assert!(members.footprint() < 2000);
    });
}

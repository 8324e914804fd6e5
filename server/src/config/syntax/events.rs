//! The letters of `notify-keyspace-events`.

use bitflags::bitflags;

use super::{Parsed, Syntax};

/// One for each flag, in the order in which they are printed.
const LETTERS: &[u8] = b"g$lshzxetdanocKEmSTIV";

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClasses: u32 {
        const GENERIC = 1 << 0;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const ARRAY = 1 << 10;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const KEY_MISS = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
    }
}

impl EventClasses {
    /// What `A` stands for.
    const ALL_TYPES: Self = Self::from_bits_retain(Self::NEW.bits() - 1);
    pub const SUBKEYS: Self = Self::from_bits_retain(0b1111 * Self::SUBKEYSPACE.bits());
}

pub struct EventLetters;

impl Syntax<EventClasses> for EventLetters {
    fn parse(&self, text: &[u8]) -> Parsed<EventClasses> {
        let class = |&letter: &u8| match LETTERS.iter().position(|&known| known == letter) {
            Some(bit) => Ok(EventClasses::from_bits_retain(1 << bit)),
            None if letter == b'A' => Ok(EventClasses::ALL_TYPES),
            None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.".into()),
        };
        text.iter().map(class).collect()
    }

    fn print(&self, &classes: &EventClasses) -> Vec<u8> {
        let has_all = classes.contains(EventClasses::ALL_TYPES);
        // Beside `A`, Redis prints no class below `K`, though `A` does not include them all.
        let unprinted = EventClasses::from_bits_retain(EventClasses::KEYSPACE.bits() - 1);
        let rest = if has_all { classes - unprinted } else { classes };
        let letters = rest.iter().map(|class| LETTERS[class.bits().ilog2() as usize]);
        has_all.then_some(b'A').into_iter().chain(letters).collect()
    }

    fn describe(&self) -> String {
        "event class letters".into()
    }
}

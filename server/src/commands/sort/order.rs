//! Putting elements in order.
//!
//! Each gets a 64-bit key that orders as its weight does, so most comparisons touch no text.

use std::cmp::Ordering;
use std::slice;

use ahash::AHashMap;
use store::string::Text;

use super::{Options, Pattern, Texts, look_up};
use crate::command::float::parse_double;
use crate::command::prelude::*;
use crate::engine::Keyspace;

/// A longer weight is copied or parsed only once, however often its element occurs.
const SHORT_WEIGHT: usize = 64;

/// The indexes of the elements that LIMIT keeps, in order. Elements whose BY texts are equal stay
/// in their order, unless `breaks_ties` has their own texts decide.
pub fn sort(
    keys: &mut Keyspace,
    elements: &Texts,
    options: &Options<'_>,
    breaks_ties: bool,
) -> Outcome<Vec<usize>> {
    let by_element = |a, b| elements.get(a).cmp(elements.get(b));
    if !options.alpha {
        let error = || Error::new("ERR One or more scores can't be converted into double");
        let numbers = weigh(keys, elements, options, |text| number_key(text).ok_or_else(error))?;
        return Ok(arrange(numbers.into_iter(), by_element, options));
    }
    if options.by.is_none() {
        return Ok(arrange(text_keys(elements), by_element, options));
    }
    let mut weights = Texts::default();
    // A leading byte puts even an empty weight after an absent one.
    let places = weigh(keys, elements, options, |weight| {
        weights.push_with(|text| {
            if let Some(weight) = weight {
                text.push(0);
                weight.pieces(0..weight.len()).for_each(|piece| text.extend(piece));
            }
        });
        Ok(weights.len() - 1)
    })?;
    let compare = |a, b| if a == b { Ordering::Equal } else { weights.get(a).cmp(weights.get(b)) };
    let by_weight = |a: usize, b: usize| match compare(places[a], places[b]) {
        Ordering::Equal if breaks_ties => by_element(a, b),
        Ordering::Equal if options.descending => b.cmp(&a),
        order => order.then(a.cmp(&b)),
    };
    let weight_keys: Vec<_> = text_keys(&weights).collect();
    Ok(arrange(places.iter().map(|&place| weight_keys[place]), by_weight, options))
}

/// What `convert` makes of each element's weight.
fn weigh<T: Copy>(
    keys: &mut Keyspace,
    elements: &Texts,
    options: &Options<'_>,
    mut convert: impl FnMut(Option<Text<'_>>) -> Outcome<T>,
) -> Outcome<Vec<T>> {
    let by = slice::from_ref(options.by.as_ref().unwrap_or(&Pattern::Element));
    let (mut converted, mut long) = (Vec::with_capacity(elements.len()), AHashMap::new());
    look_up(keys, elements.iter(), by, options.destination.is_some(), |element, weight| {
        converted.push(match weight.is_some_and(|weight| weight.len() > SHORT_WEIGHT) {
            false => convert(weight)?,
            true => long.entry(element).or_insert_with(|| convert(weight)).clone()?,
        });
        Ok(())
    })?;
    Ok(converted)
}

/// Sorts no more than the window needs. `tie` compares two indexes whose keys are equal.
fn arrange(
    keys: impl Iterator<Item = u64>,
    tie: impl Fn(usize, usize) -> Ordering,
    options: &Options<'_>,
) -> Vec<usize> {
    let flip = if options.descending { u64::MAX } else { 0 };
    let mut items: Vec<_> = keys.map(|key| key ^ flip).enumerate().collect();
    let compare = |&(a, a_key): &(usize, u64), &(b, b_key): &(usize, u64)| {
        a_key.cmp(&b_key).then_with(|| if options.descending { tie(b, a) } else { tie(a, b) })
    };
    let window = options.window(items.len());
    if window.is_empty() {
        return Vec::new();
    }
    if window.end < items.len() {
        items.select_nth_unstable_by(window.end, compare);
    }
    if window.start > 0 {
        items[..window.end].select_nth_unstable_by(window.start, compare);
    }
    let items = &mut items[window];
    items.sort_unstable_by(compare);
    items.iter().map(|&(index, _)| index).collect()
}

/// An absent weight counts as zero.
fn number_key(weight: Option<Text<'_>>) -> Option<u64> {
    let number = weight.map_or(Some(0.0), |text| parse_double(&text.contiguous()))?;
    // Adding zero makes a negative zero positive.
    let bits = (number + 0.0).to_bits();
    Some(if number < 0.0 { !bits } else { bits | 1 << 63 })
}

/// The eight bytes of each text that follow what all but the empty ones begin with.
fn text_keys(texts: &Texts) -> impl Iterator<Item = u64> {
    let common = texts.iter().filter(|text| !text.is_empty()).reduce(|common, text| {
        &common[..common.iter().zip(text).take_while(|(a, b)| a == b).count()]
    });
    let skipped = common.map_or(0, <[u8]>::len);
    texts.iter().map(move |text| {
        let mut key = [0; 8];
        key.iter_mut().zip(text.iter().skip(skipped)).for_each(|(to, from)| *to = *from);
        u64::from_be_bytes(key)
    })
}

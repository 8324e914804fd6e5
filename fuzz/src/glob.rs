//! Patterns agree with a matcher that tries every length for each star. An input is a pattern, a
//! line break, and a text.

use store::glob::{matches, matches_ignoring_case};

use crate::{Target, lines};

pub const TARGET: Target = Target { check, seeds };

fn check(input: &[u8]) {
    let mut lines = lines(input);
    let (Some(pattern), Some(text @ [_, ..])) = (lines.next(), lines.next()) else { return };
    matches_ignoring_case(pattern, text);
    // Whether the tokens so far can take exactly this many bytes.
    let mut fits: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    let mut rest = pattern;
    while let Some(token) = rest.split_off(..token_length(rest)).filter(|token| !token.is_empty()) {
        if token == b"*" {
            (1..fits.len()).for_each(|length| fits[length] |= fits[length - 1]);
        } else {
            let takes = text.iter().zip(&fits).map(|(&byte, &fit)| fit && matches(token, &[byte]));
            fits = [false].into_iter().chain(takes).collect();
        }
    }
    assert_eq!(matches(pattern, text), fits[text.len()]);
}

fn token_length(pattern: &[u8]) -> usize {
    let mut rest = match pattern {
        [b'[', b'^', class @ ..] | [b'[', class @ ..] => class,
        [b'\\', _, ..] => return 2,
        _ => return pattern.len().min(1),
    };
    loop {
        rest = match rest {
            [] => return pattern.len(),
            [b']', after @ ..] => return pattern.len() - after.len(),
            [b'\\', _, after @ ..] | [_, b'-', _, after @ ..] | [_, after @ ..] => after,
        };
    }
}

fn seeds() -> Vec<Vec<u8>> {
    ["a*b?c*\naxbbyc", "*[a-c\\]][^x]\\*\nzz]y*"].map(Vec::from).into()
}

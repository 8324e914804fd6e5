//! Boolean operations on whole bitmaps.

use store::bitmap::{self, Operator};
use store::string::{self, Text};

use crate::command::prelude::*;

pub fn command() -> Command {
    Command::data("bitop", -4, WRITE | DENYOOM, bitop)
        .key(2, OW | UPDATE)
        .keys(KeySpec::at(3, RO | ACCESS).through(-1, 1))
        .doc("2.6.0", "O(N) in the sources' bytes", "Combines strings bit by bit into another key.")
        .syntax("<AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> destkey:key key...")
}

fn parse_operator(word: &[u8], sources: usize) -> Outcome<Operator> {
    Ok(match word {
        b"NOT" if sources > 1 => {
            return Err(Error::new("ERR BITOP NOT must be called with a single source key."));
        }
        b"DIFF" | b"DIFF1" | b"ANDOR" if sources < 2 => {
            let rule = " must be called with at least two source keys.";
            return Err(Error::quoting("ERR BITOP ", word, rule));
        }
        b"AND" => Operator::And,
        b"OR" => Operator::Or,
        b"XOR" => Operator::Xor,
        b"NOT" => Operator::Not,
        b"DIFF" => Operator::FirstOnly,
        b"DIFF1" => Operator::OthersOnly,
        b"ANDOR" => Operator::FirstAndOther,
        b"ONE" => Operator::One,
        _ => return Err(Error::SYNTAX),
    })
}

fn bitop(cx: &mut Context<'_>) -> Outcome {
    let operator = parse_operator(&cx.args.word(1), cx.args.len() - 3)?;
    let sources = (cx.keys.read_all(cx.args.keys(3)).into_iter())
        .map(|entry| entry.map_or(Ok(Text::EMPTY), string::read))
        .collect::<Result<Vec<_>, _>>()?;
    let longest = sources.iter().map(|text| text.len()).max().unwrap_or(0);
    cx.leeway.allow(longest * (sources.len() + 1) / Leeway::BYTES_PER_STEP)?;
    let result = bitmap::combine(operator, &sources);
    cx.reply.count(result.len());
    cx.keys.write(cx.args.key(2), |slot| {
        if result.is_empty() {
            return Ok(Change::DELETED.when(slot.remove()));
        }
        string::set_rope(slot, result, None);
        string::mark_edited(slot);
        Ok(Change::new(Class::String, "set"))
    })?;
    Ok(())
}

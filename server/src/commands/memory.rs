//! Where the memory goes.

use super::introspection::help;
use crate::command::prelude::*;

pub fn family() -> Family {
    let memory = Command::container("memory", "4.0.0", "Reports on memory.").subcommands([
        Command::data("memory|usage", -3, READONLY, usage)
            .key(2, RO)
            .doc(
                "4.0.0",
                "O(1)",
                "Counts the bytes of a key, its value and its share of the table.",
            )
            .syntax("key [SAMPLES count:integer]"),
        help("memory|help", "4.0.0"),
    ]);
    Family { group: "server", category: Category::empty(), commands: vec![memory] }
}

fn usage(cx: &mut Context<'_>) -> Outcome {
    // Every value knows its whole size, which is what any number of samples estimates.
    for index in (3..cx.args.len()).step_by(2) {
        let is_samples = &*cx.args.word(index) == b"SAMPLES" && index + 1 < cx.args.len();
        if !is_samples || cx.args.integer(index + 1)? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    match cx.keys.peek(cx.args.key(2)).map(|entry| entry.footprint()) {
        Some(bytes) => {
            let database = cx.keys.database();
            cx.reply.count(bytes + database.table_footprint() / database.len());
        }
        None => cx.reply.null(),
    }
    Ok(())
}

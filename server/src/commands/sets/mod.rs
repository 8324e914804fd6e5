//! Sets.

mod algebra;
mod read;
mod write;

use crate::command::prelude::*;

const ANY_ORDER: &[&str] = &["nondeterministic_output_order"];
const ANY_OUTPUT: &[&str] = &["nondeterministic_output"];

pub fn family() -> Family {
    let commands = [read::commands(), write::commands(), algebra::commands()];
    Family {
        group: "set",
        category: Category::SET,
        commands: commands.into_iter().flatten().collect(),
    }
}

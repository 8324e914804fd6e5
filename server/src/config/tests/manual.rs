//! Generates the tables of `docs/configuration.md` from the declarations.

use crate::config::directive::{Directive, Flags, Status};
use crate::config::table::DIRECTIVES;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");
const MARKER: &str = "<!-- The rest is generated from server/src/config/table.rs. -->\n";

#[test]
fn the_manual_is_current() {
    let manual = std::fs::read_to_string(MANUAL).unwrap();
    let (introduction, _) = manual.split_once(MARKER).unwrap();
    let current = format!("{introduction}{MARKER}{}", tables());
    if std::env::var_os("RINGKV_UPDATE_DOCS").is_some() {
        std::fs::write(MANUAL, current).unwrap();
    } else {
        assert!(
            manual == current,
            "docs/configuration.md is stale: run this test with RINGKV_UPDATE_DOCS=1"
        );
    }
}

fn tables() -> String {
    let mut text = String::new();
    for section in DIRECTIVES.chunk_by(|a, b| a.section == b.section) {
        text += &format!("\n### {}\n\n", section[0].section);
        text += "| Directive | Default | Values | Meaning | Status |\n|---|---|---|---|---|\n";
        text.extend(section.iter().map(row));
    }
    text
}

fn row(directive: &Directive) -> String {
    let aliases: String = directive.aliases.iter().map(|alias| format!(", `{alias}`")).collect();
    let default = match directive.default {
        "" => String::new(),
        text => format!("`{text}`"),
    };
    let (name, values, summary) =
        (&directive.name, directive.field.describe(), directive.summary.trim());
    format!("| `{name}`{aliases} | {default} | {values} | {summary} | {} |\n", status(directive))
}

fn status(directive: &Directive) -> String {
    let mut text = match directive.status {
        Status::Works => "**Works**".into(),
        Status::NoEffect(reason) => format!("No effect: {reason}"),
        Status::Tunes(feature) => format!("No effect without {feature}"),
        Status::NotBuilt(_) | Status::NotBuiltUnless(..) => match directive.accepted_values() {
            Some(values) => format!("Not built; accepts {}", values.replace('*', "\\*")),
            None => "Not built".into(),
        },
    };
    let notes = [
        (Flags::IMMUTABLE, "; at start only"),
        (Flags::FILE_ONLY, "; not in CONFIG"),
        (Flags::PROTECTED, "; protected"),
    ];
    text.extend(
        notes.iter().filter(|(flag, _)| directive.flags.contains(*flag)).map(|(_, note)| *note),
    );
    text
}

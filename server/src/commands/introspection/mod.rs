//! COMMAND, and each container's HELP: the declarations, told to clients.

mod docs;
mod info;

use resp::Arguments;
use store::glob;

use crate::command::prelude::*;
use crate::command::{Extent, Flags, Registry, Start};

const UNORDERED: &[&str] = &["nondeterministic_output_order"];

pub fn family() -> Family {
    let declare = |name, arity, handler| Command::control(name, arity, LOADING | STALE, handler);
    let command = declare("command", -1, |cx| describe_each(cx, 1))
        .tips(UNORDERED)
        .doc("2.8.13", "O(N) in the commands", "Describes every command.")
        .subcommands([
            declare("command|count", 2, count).doc("2.8.13", "O(1)", "Counts the commands."),
            declare("command|info", -2, |cx| describe_each(cx, 2))
                .tips(UNORDERED)
                .doc(
                    "2.8.13",
                    "O(N) in the commands",
                    "Gives the arity, flags and keys of commands.",
                )
                .syntax("[command-name...]"),
            declare("command|docs", -2, document_each)
                .tips(UNORDERED)
                .doc(
                    "7.0.0",
                    "O(N) in the commands",
                    "Gives the summary and arguments of commands.",
                )
                .syntax("[command-name...]"),
            declare("command|list", -2, list)
                .tips(UNORDERED)
                .doc("7.0.0", "O(N) in the commands", "Names the commands.")
                .syntax("[FILTERBY <MODULE module-name|ACLCAT category|PATTERN pattern:pattern>]"),
            declare("command|getkeys", -3, |cx| getkeys(cx, false))
                .secrets(|_, index| index > 2)
                .doc("2.8.13", "O(N) in the arguments", "Picks the keys out of a request.")
                .syntax("command [arg...]"),
            declare("command|getkeysandflags", -3, |cx| getkeys(cx, true))
                .secrets(|_, index| index > 2)
                .doc(
                    "7.0.0",
                    "O(N) in the arguments",
                    "Picks the keys out of a request, with their use.",
                )
                .syntax("command [arg...]"),
            help("command|help", "5.0.0"),
        ]);
    Family { group: "server", category: Category::CONNECTION, commands: vec![command] }
}

/// The HELP subcommand of the container in `name`.
pub fn help(name: &'static str, since: &'static str) -> Command {
    Command::control(name, 2, LOADING | STALE, reply_help).doc(
        since,
        "O(1)",
        "Lists the subcommands.",
    )
}

fn reply_help(cx: &mut Control<'_>) -> Outcome {
    let name = cx.args.command().name.split('|').next().unwrap_or_default();
    let container = cx.engine.registry.declared(name.as_bytes()).expect("HELP is inside it");
    cx.reply.array(1 + 2 * container.subcommands.len());
    cx.reply.simple(format!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        name.to_uppercase()
    ));
    for subcommand in &container.subcommands {
        cx.reply.simple(&subcommand.usage()[name.len() + 1..]);
        cx.reply.simple(format!("    {}", subcommand.docs.summary));
    }
    Ok(())
}

fn count(cx: &mut Control<'_>) -> Outcome {
    cx.reply.count(cx.engine.registry.top_level().len());
    Ok(())
}

/// The commands named from `start` on, or all if none is.
fn chosen(registry: &Registry, args: Args<'_>, start: usize) -> Vec<Option<&'static Command>> {
    match args.tail(start) {
        names if names.is_empty() => registry.top_level().iter().copied().map(Some).collect(),
        names => names.iter().map(|name| registry.find(name)).collect(),
    }
}

fn describe_each(cx: &mut Control<'_>, start: usize) -> Outcome {
    let commands = chosen(cx.engine.registry, cx.args, start);
    cx.reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => info::describe(cx.reply, command),
            None => cx.reply.null(),
        }
    }
    Ok(())
}

fn document_each(cx: &mut Control<'_>) -> Outcome {
    let commands: Vec<_> = chosen(cx.engine.registry, cx.args, 2).into_iter().flatten().collect();
    docs::document_all(cx.reply, commands.into_iter());
    Ok(())
}

fn list(cx: &mut Control<'_>) -> Outcome {
    let args = cx.args;
    let mut commands: Vec<_> = cx.engine.registry.all().collect();
    if args.len() > 2 {
        if args.len() != 5 || *args.word(2) != *b"FILTERBY" {
            return Err(Error::SYNTAX);
        }
        match &*args.word(3) {
            b"MODULE" => commands.clear(),
            b"ACLCAT" => {
                let category = Category::named(args.at(4));
                commands
                    .retain(|command| category.is_some_and(|one| command.categories.contains(one)));
            }
            b"PATTERN" => {
                commands.retain(|command| {
                    glob::matches_ignoring_case(args.at(4), command.name.as_bytes())
                });
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    cx.reply.bulks(commands.iter().map(|command| command.name));
    Ok(())
}

fn getkeys(cx: &mut Control<'_>, with_flags: bool) -> Outcome {
    let request = cx.args.tail(2);
    let command = cx.engine.registry.resolve_exactly(request);
    let command = command.ok_or(Error::new("ERR Invalid command specified"))?;
    if command.key_specs.iter().all(|spec| spec.flags.contains(NOT_KEY)) {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !command.accepts(request.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let keys = command
        .find_keys(request)
        .or_else(|| loosely_counted(command, request))
        .unwrap_or_default();
    if keys.is_empty() && !command.flags.contains(Flags::NO_MANDATORY_KEYS) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    cx.reply.array(keys.len());
    for (index, flags) in keys {
        if with_flags {
            cx.reply.array(2);
        }
        cx.reply.bulk(request.at(index));
        if with_flags {
            info::key_flags(cx.reply, flags);
        }
    }
    Ok(())
}

/// Redis gives a malformed count of keys a second reading, as C's `atoi` would, and no flags.
fn loosely_counted(command: &Command, request: Arguments<'_>) -> Option<Vec<(usize, KeyFlags)>> {
    let (last, fixed) = command.key_specs.split_last()?;
    let (Start::Index(at), Extent::Counted { step: 1 }) = (last.start, last.extent) else {
        return None;
    };
    let text = request.get(at)?.trim_ascii_start();
    let digits =
        text.strip_prefix(b"+").unwrap_or(text).split(|byte| !byte.is_ascii_digit()).next()?;
    let count = str::from_utf8(digits).ok()?.parse().ok();
    let count = count.filter(|count| (1..request.len() - at).contains(count))?;
    let keys = (at + 1..).take(count).chain(fixed.iter().filter_map(KeySpec::fixed_first));
    Some(keys.map(|index| (index, KeyFlags::empty())).collect())
}

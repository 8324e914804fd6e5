//! A command as COMMAND DOCS gives it. redis-cli builds its hints from this.

use super::info::names;
use crate::command::prelude::*;
use crate::command::syntax::{self, Argument};

/// A map whose size is known only once it is written.
struct Fields<'a> {
    reply: &'a mut Reply,
    count: usize,
}

impl Fields<'_> {
    fn write(reply: &mut Reply, fill: impl FnOnce(&mut Fields<'_>)) {
        let start = reply.mark();
        let mut fields = Fields { reply, count: 0 };
        fill(&mut fields);
        let count = fields.count;
        reply.insert(start, |reply| reply.map(count));
    }

    fn add(&mut self, name: &str) -> &mut Reply {
        self.count += 1;
        self.reply.bulk(name);
        self.reply
    }

    fn add_flags(&mut self, name: &str, flags: &[(&str, bool)]) {
        let mut set = flags.iter().filter(|flag| flag.1).map(|flag| flag.0.to_owned()).peekable();
        if set.peek().is_some() {
            names(self.add(name), set);
        }
    }
}

pub fn document_all<'a>(reply: &mut Reply, commands: impl ExactSizeIterator<Item = &'a Command>) {
    reply.map(commands.len());
    for command in commands {
        reply.bulk(command.name);
        Fields::write(reply, |fields| document(fields, command));
    }
}

fn document(fields: &mut Fields<'_>, command: &Command) {
    let docs = &command.docs;
    fields.add("summary").bulk(docs.summary);
    fields.add("since").bulk(docs.since);
    fields.add("group").bulk(docs.group);
    fields.add("complexity").bulk(docs.complexity);
    fields.add_flags(
        "doc_flags",
        &[("deprecated", docs.deprecation.is_some()), ("syscmd", docs.is_internal)],
    );
    if let Some((since, replacement)) = docs.deprecation {
        fields.add("deprecated_since").bulk(since);
        fields.add("replaced_by").bulk(replacement);
    }
    if !docs.syntax.is_empty() {
        // Keys take the specs in order, and any further keys share the last.
        let last = command.key_specs.len().saturating_sub(1);
        let mut specs = (0..last).chain(std::iter::repeat(last));
        arguments(fields.add("arguments"), &syntax::parse(docs.syntax), &mut specs);
    }
    if !command.subcommands.is_empty() {
        document_all(fields.add("subcommands"), command.subcommands.iter());
    }
}

fn arguments(reply: &mut Reply, list: &[Argument], specs: &mut dyn Iterator<Item = usize>) {
    reply.array(list.len());
    for argument in list {
        Fields::write(reply, |fields| {
            fields.add("name").bulk(&argument.name);
            fields.add("type").bulk(argument.kind);
            if argument.children.is_empty() {
                fields.add("display_text").bulk(&argument.name);
            }
            if argument.kind == "key" {
                fields.add("key_spec_index").count(specs.next().unwrap_or(0));
            }
            if let Some(token) = argument.token {
                fields.add("token").bulk(token);
            }
            let Argument { optional, multiple, multiple_token, .. } = *argument;
            let flags = [
                ("optional", optional),
                ("multiple", multiple),
                ("multiple_token", multiple_token),
            ];
            fields.add_flags("flags", &flags);
            if !argument.children.is_empty() {
                arguments(fields.add("arguments"), &argument.children, specs);
            }
        });
    }
}

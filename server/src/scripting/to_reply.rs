//! What a script returns or raises, as a reply.

use lua::{MAX_DEPTH, Scope, Table, Value, to_c_integer};
use resp::{Protocol, Reply};

use super::from_reply::COUNTED;
use crate::command::{Error, Outcome, until_zero};
use crate::engine::Stats;

pub(super) struct Writer<'w> {
    pub reply: &'w mut Reply,
    pub stats: &'w mut Stats,
    /// The one that the script has chosen.
    pub protocol: Protocol,
    /// The weight of `reply` that is too much. A table can hold another many times over.
    pub limit: usize,
    pub has_errors: bool,
}

impl Writer<'_> {
    #[inline]
    pub fn value<'a>(&mut self, scope: Scope<'a>, value: Value<'a>, depth: usize) -> Outcome {
        match value {
            Value::Number(number) => self.reply.integer(to_c_integer(number)),
            Value::String(text) => self.reply.bulk(text.bytes()),
            Value::Boolean(value) if self.protocol == Protocol::Resp3 => self.reply.boolean(value),
            Value::Boolean(true) => self.reply.flag(true),
            Value::Table(table) => self.table(scope, table, depth + 1)?,
            _ => self.reply.null(),
        }
        Ok(())
    }

    pub fn error(&mut self, error: &Error, is_counted: bool) {
        self.reply.error(error.text());
        self.has_errors = true;
        if !is_counted {
            self.stats.count_error(error);
        }
    }

    fn table<'a>(&mut self, scope: Scope<'a>, table: Table<'a>, depth: usize) -> Outcome {
        if depth > MAX_DEPTH {
            self.error(&Error::new("ERR reached lua stack limit"), false);
            return Ok(());
        }
        if table.may_have_fields() && self.typed(scope, table, depth)? {
            return Ok(());
        }
        self.reply.array(table.elements().count());
        self.items(scope, table.elements(), depth)
    }

    fn items<'a>(
        &mut self,
        scope: Scope<'a>,
        items: impl Iterator<Item = Value<'a>>,
        depth: usize,
    ) -> Outcome {
        for item in items {
            if self.reply.weight() > self.limit {
                return Err(Error::new("ERR the script's reply is larger than lua-memory-limit"));
            }
            self.value(scope, item, depth)?;
        }
        Ok(())
    }

    /// An empty place takes time and adds no weight, so each counts as a byte.
    fn count_pairs(&mut self, table: Table<'_>) -> usize {
        let count = table.pairs().count();
        self.limit = self.limit.saturating_sub(table.places() - count);
        count
    }

    /// Returns false if the table has none of the fields that name a type of reply.
    fn typed<'a>(&mut self, scope: Scope<'a>, table: Table<'a>, depth: usize) -> Outcome<bool> {
        let text = |table, name| scope.field(table, name).as_bytes();
        let inner = |name| scope.field(table, name).as_table();
        if let Some(error) = text(table, "err") {
            self.error(&Error::quoting("", error, ""), is_counted(scope, table.into()));
        } else if let Some(status) = text(table, "ok") {
            self.reply.simple(until_zero(status));
        } else if let Value::Number(number) = scope.field(table, "double") {
            self.reply.double(number);
        } else if let Some(digits) = text(table, "big_number") {
            self.reply.big_number_text(digits);
        } else if let Some(verbatim) = inner("verbatim_string")
            && let Some((format, text)) = text(verbatim, "format").zip(text(verbatim, "string"))
        {
            let letter =
                |at: usize| format.get(at).copied().filter(|&byte| byte != 0).unwrap_or(b' ');
            self.reply.verbatim_as(std::array::from_fn(letter), text);
        } else if let Some(map) = inner("map") {
            let count = self.count_pairs(map);
            self.reply.map(count);
            self.items(scope, map.pairs().flat_map(<[_; 2]>::from), depth)?;
        } else if let Some(set) = inner("set") {
            let count = self.count_pairs(set);
            self.reply.set(count);
            self.items(scope, set.pairs().map(|(member, _)| member), depth)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// The text of a raised value, with its error code.
pub(super) fn error_text<'a>(scope: Scope<'a>, error: Value<'a>) -> Vec<u8> {
    match error {
        Value::Table(table) => {
            scope.field(table, "err").to_text().map_or("ERR unknown error".into(), Vec::from)
        }
        other => [b"ERR ", &other.describe()[..]].concat(),
    }
}

pub(super) fn is_counted<'a>(scope: Scope<'a>, error: Value<'a>) -> bool {
    matches!(error.as_table().map(|table| scope.field(table, COUNTED)), Some(Value::Boolean(true)))
}

//! SORT: the elements of a list, set or sorted set, in order of their own or of other keys' values.

mod allowance;
mod options;
mod order;
mod pattern;
mod texts;

use std::ops::Range;

use allowance::Allowance;
use options::Options;
use pattern::{Pattern, look_up};
use store::list::{self, Deque, Element, End};
use store::set;
use store::sorted_set::{self, Order};
use store::string::Text;
use texts::Texts;

use super::strings;
use crate::command::prelude::*;
use crate::commands::shared::destination::store_result;

pub fn family() -> Family {
    let categories = Category::SET | Category::SORTEDSET | Category::DANGEROUS;
    let sorter = |name, flags, handler| {
        let command = Command::data(name, -2, flags, handler).key(1, RO | ACCESS);
        command.keys(KeySpec::unknown(RO | ACCESS)).category(categories)
    };
    let complexity = "O(N + M log M) in the elements of the key and those returned";
    let commands = vec![
        sorter("sort", WRITE | DENYOOM, |cx| sort(cx, true))
            .keys(KeySpec::unknown(OW | UPDATE))
            .key_finder(|request| {
                let destination = options::destination(request).map(|index| (index, OW | UPDATE));
                [(1, RO | ACCESS)].into_iter().chain(destination).collect()
            })
            .doc("1.0.0", complexity, "Sorts a list, set or sorted set, and can store the result.")
            .syntax(
                "key [BY pattern:pattern] [LIMIT (offset:integer count:integer)] \
                 [GET pattern:pattern...*] [<ASC|DESC>] [ALPHA] [STORE destination:key]",
            ),
        sorter("sort_ro", READONLY, |cx| sort(cx, false))
            .key_finder(|_| vec![(1, RO | ACCESS)])
            .doc("7.0.0", complexity, "Reads a list, set or sorted set in sorted order.")
            .syntax(
                "key [BY pattern:pattern] [LIMIT (offset:integer count:integer)] \
                 [GET pattern:pattern...*] [<ASC|DESC>] [ALPHA]",
            ),
    ];
    Family { group: "generic", category: Category::LIST, commands }
}

fn sort(cx: &mut Context<'_>, may_store: bool) -> Outcome {
    let mut options = Options::parse(cx, may_store)?;
    let entry = cx.keys.read(cx.args.key(1));
    // The order in which a set is read differs between servers, so it must not reach stored data.
    let needs_fixed_order = entry.is_some_and(|entry| entry.kind() == Kind::Set)
        && (options.destination.is_some() || cx.in_script);
    if needs_fixed_order && !options.sorts {
        (options.sorts, options.alpha, options.by) = (true, true, None);
    }
    // Keys that only a pattern names cannot be frozen ahead.
    let leeway = match options.by.iter().chain(&options.gets).any(Pattern::names_keys) {
        true => Leeway::None,
        false => cx.leeway,
    };
    let elements = entry.map_or(Ok(Texts::default()), |entry| gather(entry, &options, leeway))?;
    let order = match options.sorts {
        true => order::sort(cx.keys, &elements, &options, needs_fixed_order)?,
        false => (0..elements.len()).collect(),
    };

    let gets = if options.gets.is_empty() { &[Pattern::Element] } else { &options.gets[..] };
    let wanted = order.iter().map(|&index| elements.get(index));
    let items = order.len().saturating_mul(gets.len());
    let mut allowance = Allowance::new(cx.config, &elements, items)?;
    let Some(destination) = options.destination else {
        cx.reply.array(items);
        return look_up(cx.keys, wanted, gets, false, |_, text| {
            allowance.spend(text).map(|()| strings::reply_text(cx.reply, text))
        });
    };
    let mut result = Deque::default();
    look_up(cx.keys, wanted, gets, true, |_, text| {
        allowance.spend(text)?;
        result.push(
            End::Back,
            match text.unwrap_or(Text::EMPTY) {
                Value::Packed(bytes) => Element::new(bytes),
                Value::Object(rope) => Element::from_chunks(rope.chunks()),
            },
        );
        Ok(())
    })?;
    let (key, limit) = (cx.args.key(destination), cx.config.list_limit());
    store_result(
        cx,
        key,
        result.len(),
        Change::new(Class::List, "sortstore").counting(result.len()),
        |slot| {
            list::put(slot, result, None, limit);
        },
    )
}

/// All of the elements if they are to be sorted, and otherwise those of the answer, in its order.
fn gather(entry: Entry<'_>, options: &Options<'_>, leeway: Leeway) -> Outcome<Texts> {
    let backwards = options.descending && !options.sorts;
    let window = |len| if options.sorts { 0..len } else { options.window(len) };
    let ranks = |len| -> Range<usize> {
        let Range { start, end } = window(len);
        if backwards { len - end..len - start } else { start..end }
    };
    let allow = |members, len| leeway.allow(Leeway::weigh(members, len, entry.footprint()));
    let mut texts = Texts::default();
    match entry.kind() {
        Kind::List => {
            let (list, from) = (list::read(entry)?, if backwards { End::Back } else { End::Front });
            allow(window(list.len()).len(), list.len())?;
            for element in list.walk(ranks(list.len()), from) {
                texts.push_with(|text| element.write_text(text));
            }
        }
        Kind::SortedSet => {
            let set = sorted_set::read(Some(entry))?;
            allow(window(set.len()).len(), set.len())?;
            let order = if backwards { Order::Descending } else { Order::Ascending };
            set.range(ranks(set.len()), order).for_each(|member| texts.push(member.name));
        }
        _ => {
            let set = set::read(entry)?;
            let Range { start, end } = window(set.len());
            allow(end, set.len())?;
            set.iter().take(end).skip(start).for_each(|name| texts.push(&name));
        }
    }
    Ok(texts)
}

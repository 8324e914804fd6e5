//! Changing the inside of a list.

use store::list::{self, End};

use super::read::{SEEK, allow_search, directed_count, or_unlimited};
use super::{change, element, rank};
use crate::command::prelude::*;
use crate::commands::shared::ranks;

pub fn commands() -> Vec<Command> {
    const SEARCH: &str = "O(N) in the elements searched";
    vec![
        Command::data("lset", 4, WRITE | DENYOOM, lset)
            .key(1, RW | UPDATE)
            .doc("1.0.0", SEEK, "Replaces the element at an index of a list.")
            .syntax("key index:integer element"),
        Command::data("linsert", 5, WRITE | DENYOOM, linsert)
            .key(1, RW | INSERT)
            .doc("2.2.0", SEARCH, "Adds an element to a list next to another.")
            .syntax("key <BEFORE|AFTER> pivot element"),
        Command::data("lrem", 4, WRITE, lrem)
            .key(1, RW | DELETE)
            .doc("1.0.0", SEARCH, "Removes the elements of a list that equal a value.")
            .syntax("key count:integer element"),
        Command::data("ltrim", 4, WRITE, ltrim)
            .key(1, RW | DELETE)
            .doc(
                "1.0.0",
                "O(N) in the megabytes removed",
                "Keeps only the elements between two indexes of a list.",
            )
            .syntax("key start:integer stop:integer"),
    ]
}

fn lset(cx: &mut Context<'_>) -> Outcome {
    cx.keys.write(cx.args.key(1), |slot| {
        let len = list::peek(slot)?.ok_or(Error::NO_SUCH_KEY)?.len();
        let rank = rank(cx.args.integer(2)?, len).ok_or(Error::new("ERR index out of range"))?;
        list::set(slot, rank, element(cx.args, 3), cx.config.list_limit());
        Ok(change("lset"))
    })?;
    cx.reply.ok();
    Ok(())
}

fn linsert(cx: &mut Context<'_>) -> Outcome {
    let offset = match &*cx.args.word(2) {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let mut answer = 0;
    cx.keys.write(cx.args.key(1), |slot| {
        let Some(list) = list::peek(slot)? else { return Ok(Change::NONE) };
        let pivot = element(cx.args, 3);
        allow_search(cx.leeway, list, pivot, (End::Front, usize::MAX), 1)?;
        let Some(pivot) = list.find(pivot, End::Front, usize::MAX).next() else {
            answer = -1;
            return Ok(Change::NONE);
        };
        answer = list.len() as i64 + 1;
        list::insert(slot, pivot + offset, element(cx.args, 4), cx.config.list_limit());
        Ok(change("linsert"))
    })?;
    cx.reply.integer(answer);
    Ok(())
}

fn lrem(cx: &mut Context<'_>) -> Outcome {
    let ((from, most), unwanted) = (directed_count(cx.args, 2)?, element(cx.args, 3));
    cx.keys.write(cx.args.key(1), |slot| {
        let removed = match list::peek(slot)? {
            Some(list) => {
                allow_search(cx.leeway, list, unwanted, (from, usize::MAX), or_unlimited(most))?;
                list::remove_equal(slot, unwanted, from, or_unlimited(most), cx.config.list_limit())
            }
            None => 0,
        };
        cx.reply.count(removed);
        Ok(change("lrem").times(removed))
    })?;
    Ok(())
}

fn ltrim(cx: &mut Context<'_>) -> Outcome {
    let (start, stop, limit) = (cx.args.integer(2)?, cx.args.integer(3)?, cx.config.list_limit());
    cx.keys.write(cx.args.key(1), |slot| {
        let Some(len) = list::peek(slot)?.map(|list| list.len()) else { return Ok(Change::NONE) };
        let kept = ranks::resolve(start, stop, len);
        list::remove(slot, End::Front, kept.start, limit);
        list::remove(slot, End::Back, len - kept.end, limit);
        // Redis announces a trim that removes nothing, but does not propagate it.
        if kept.len() == len {
            cx.effects.omit_request();
        }
        Ok(change("ltrim").counting(len - kept.len()))
    })?;
    cx.reply.ok();
    Ok(())
}

//! Moving an element from one list to another.

use std::iter::once;

use store::list::{self, Element, End};
use store::string::Chunk;

use super::pop::popped;
use super::push::pushed;
use super::{parse_end, reply_element};
use crate::command::prelude::*;

const BACK_TO_FRONT: [End; 2] = [End::Back, End::Front];

pub fn commands() -> Vec<Command> {
    let mover = |name, arity, flags, handler| {
        let command = Command::data(name, arity, flags, handler);
        command.key(1, RW | ACCESS | DELETE).key(2, RW | INSERT)
    };
    let (at_once, blocking) = (WRITE | DENYOOM, WRITE | DENYOOM | BLOCKING);
    vec![
        mover("lmove", 5, at_once, |cx| move_or_null(cx, parse_ends(cx.args)?))
            .doc("6.2.0", "O(1)", "Moves an element from an end of one list to an end of another.")
            .syntax("source:key destination:key <LEFT|RIGHT> <LEFT|RIGHT>"),
        mover("rpoplpush", 3, at_once, |cx| move_or_null(cx, BACK_TO_FRONT))
            .doc("1.2.0", "O(1)", "Moves the back element of one list to the front of another.")
            .syntax("source:key destination:key")
            .deprecated("6.2.0", "`LMOVE` with `RIGHT` and `LEFT`"),
        mover("blmove", 6, blocking, |cx| move_or_wait(cx, parse_ends(cx.args)?, "LMOVE"))
            .doc("6.2.0", "O(1)", "Moves an element between lists, or waits for one to move.")
            .syntax("source:key destination:key <LEFT|RIGHT> <LEFT|RIGHT> timeout:double"),
        mover("brpoplpush", 4, blocking, |cx| move_or_wait(cx, BACK_TO_FRONT, "RPOPLPUSH"))
            .doc(
                "2.2.0",
                "O(1)",
                "Moves the back element of one list to the front of another, or waits for one.",
            )
            .syntax("source:key destination:key timeout:double")
            .deprecated("6.2.0", "`BLMOVE` with `RIGHT` and `LEFT`"),
    ]
}

fn parse_ends(args: Args<'_>) -> Outcome<[End; 2]> {
    let end = |index| parse_end(&args.word(index)).ok_or(Error::SYNTAX);
    Ok([end(3)?, end(4)?])
}

fn move_or_null(cx: &mut Context<'_>, ends: [End; 2]) -> Outcome {
    if !move_element(cx, ends)? {
        cx.reply.null();
    }
    Ok(())
}

/// `plain` is the command that takes the same arguments but for the timeout.
fn move_or_wait(cx: &mut Context<'_>, ends: [End; 2], plain: &str) -> Outcome {
    let (args, last) = (cx.args, cx.args.len() - 1);
    let timeout = args.timeout_seconds(last, cx.now)?;
    if move_element(cx, ends)? {
        cx.effects.instead(|effect| {
            effect.array(last);
            effect.bulk(plain);
            (1..last).for_each(|index| effect.argument(*args, index));
        });
    } else if cx.leeway.may_wait() {
        cx.block(Block::new(1..2, Kind::List, timeout));
    } else {
        // Unlike a timeout, which is a null array.
        cx.reply.null();
    }
    Ok(())
}

/// Replies with the element, if there is one to move.
fn move_element(cx: &mut Context<'_>, [from, to]: [End; 2]) -> Outcome<bool> {
    let (source, destination, limit) = (cx.args.key(1), cx.args.key(2), cx.config.list_limit());
    let Some(list) = cx.keys.peek(source).map(list::read).transpose()? else { return Ok(false) };
    let mut holder = Holder { short: [0; _], long: Vec::new(), chunks: Vec::new() };
    let element = holder.copy(list.get(from.distance(list.len(), 0)));
    if source.is(destination.bytes) {
        cx.keys.write(source, |slot| {
            list::rotate(slot, element, from, to, limit);
            Ok(pushed(to).and(popped(from)))
        })?;
    } else {
        cx.keys.write(destination, |slot| {
            list::push(slot, to, once(element), limit)?;
            Ok(pushed(to))
        })?;
        cx.keys.write(source, |slot| {
            list::remove(slot, from, 1, limit);
            Ok(popped(from).counting(0))
        })?;
    }
    reply_element(cx.reply, element);
    Ok(true)
}

/// Keeps an element while the keyspace changes, without allocating for a short one.
struct Holder {
    short: [u8; 128],
    long: Vec<u8>,
    chunks: Vec<Chunk>,
}

impl Holder {
    fn copy(&mut self, element: Element<'_>) -> Element<'_> {
        match element {
            Element::Integer(value) => Element::Integer(value),
            Element::Bytes(bytes) => match self.short.get_mut(..bytes.len()) {
                Some(short) => {
                    short.copy_from_slice(bytes);
                    Element::Bytes(short)
                }
                None => {
                    self.long = bytes.to_vec();
                    Element::Bytes(&self.long)
                }
            },
            Element::Chunks(chunks) => {
                self.chunks = chunks.to_vec();
                Element::Chunks(&self.chunks)
            }
        }
    }
}

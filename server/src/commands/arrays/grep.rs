//! Finding the elements that pass some tests.

use store::array::Array;

use super::predicate::{Form, Predicate};
use super::span::{ENCODING, EXAMINING, STEP_BUDGET, Span, answer_in_steps};
use super::{lookup, parse_index, parse_limit, reply_index, reply_item};
use crate::command::prelude::*;

const MOST_PREDICATES: usize = 250;
const LONGEST_EXPRESSION: usize = 2048;

pub fn commands() -> Vec<Command> {
    vec![
        Command::data("argrep", -6, READONLY, argrep)
            .key(1, RO | ACCESS)
            .doc(
                "8.8.0",
                "O(log N + M*P) for M values and P tests",
                "Finds the values in a range that equal, contain or match some texts.",
            )
            .syntax(
                "key start end <(EXACT string)|(MATCH string)|(GLOB pattern)|(RE pattern)>... \
                 [<AND|OR|LIMIT limit:integer|WITHVALUES|NOCASE>...]",
            ),
    ]
}

struct Query {
    predicates: Vec<Predicate>,
    needs_all: bool,
    ignores_case: bool,
    limit: usize,
    with_values: bool,
}

impl Query {
    fn parse(args: Args<'_>) -> Outcome<Self> {
        let (mut needs_all, mut ignores_case, mut with_values) = (false, false, false);
        let (mut tests, mut limit, mut indexes) = (Vec::new(), usize::MAX, 4..args.len());
        while let Some(index) = indexes.next() {
            let mut operand = || indexes.next().ok_or(Error::SYNTAX);
            match &*args.word(index) {
                b"AND" => needs_all = true,
                b"OR" => needs_all = false,
                b"NOCASE" => ignores_case = true,
                b"WITHVALUES" => with_values = true,
                b"LIMIT" => limit = parse_limit(args, operand()?)?,
                word => {
                    let form = Form::from_word(word).ok_or(Error::SYNTAX)?;
                    let text = args.at(operand()?);
                    if tests.len() == MOST_PREDICATES {
                        let most = MOST_PREDICATES;
                        return Err(format!("ERR too many predicates, maximum is {most}").into());
                    } else if form == Form::Expression && text.len() > LONGEST_EXPRESSION {
                        return Err(Error::from(format!(
                            "ERR regular expression is too long, maximum is {LONGEST_EXPRESSION} bytes"
                        )));
                    }
                    tests.push((form, text));
                }
            }
        }
        if tests.is_empty() {
            return Err(Error::SYNTAX);
        }
        let predicates = Predicate::compile_all(&tests, ignores_case)?;
        Ok(Self { predicates, needs_all, ignores_case, limit, with_values })
    }

    fn accepts(&self, text: &[u8], lowered: &mut Vec<u8>) -> bool {
        let folded = if self.ignores_case {
            lowered.clear();
            lowered.extend(text.iter().map(u8::to_ascii_lowercase));
            lowered
        } else {
            text
        };
        let mut results = self.predicates.iter().map(|predicate| predicate.holds(text, folded));
        if self.needs_all { results.all(|holds| holds) } else { results.any(|holds| holds) }
    }
}

/// The reply begins with the number of matches, so all are found before any is sent.
struct Search {
    query: Query,
    span: Span,
    found: Vec<u64>,
    /// How many have been sent; `None` while the search goes on.
    sent: Option<usize>,
}

impl Search {
    fn step(&mut self, array: Array<'_>, reply: &mut Reply) -> Progress {
        if self.sent.is_none() {
            if self.find(array) == Progress::More {
                return Progress::More;
            }
            reply.array(self.found.len());
        }
        let (sent, mut spent) = (self.sent.get_or_insert(0), 0);
        while let Some(&index) = self.found.get(*sent) {
            if spent >= STEP_BUDGET {
                return Progress::More;
            }
            let element = self.query.with_values.then(|| array.get(index)).flatten();
            match element {
                Some(_) => reply_item(reply, index, element),
                None => reply_index(reply, index),
            }
            spent += ENCODING + element.map_or(0, |element| element.size());
            *sent += 1;
        }
        Progress::Done
    }

    fn find(&mut self, array: Array<'_>) -> Progress {
        let (query, mut lowered) = (&self.query, Vec::new());
        self.span.step_elements(array, EXAMINING * query.predicates.len(), |index, element| {
            if element.with_text(|text| query.accepts(text, &mut lowered)) {
                self.found.push(index);
            }
            if self.found.len() == query.limit { Progress::Done } else { Progress::More }
        })
    }
}

fn argrep(cx: &mut Context<'_>) -> Outcome {
    // `None` is the highest index in use.
    let bound = |index| match cx.args.at(index) {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        text => parse_index(text).map(Some),
    };
    let (first, last, query) = (bound(2)?, bound(3)?, Query::parse(cx.args)?);
    let array = lookup(cx.keys, cx.args)?;
    let highest = array.end().saturating_sub(1);
    let span = Span::between(first.unwrap_or(highest), last.unwrap_or(highest));
    let (range, limit) = (span.range.clone(), query.limit);
    let mut search = Search { query, span, found: Vec::new(), sent: None };
    let elements = || array.count_in(&range).min(limit);
    answer_in_steps(cx.reply, array, elements, move |array, reply| search.step(array, reply));
    Ok(())
}

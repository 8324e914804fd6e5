//! Finding the elements that pass some tests.

use store::array::{Array, Element};

use super::predicate::{Form, Predicate};
use super::span::{ENCODING, STEP_BUDGET, Span, answer_in_steps, encoding_cost, examining_cost};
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
    /// The bytes of the values to be sent.
    value_bytes: usize,
}

impl Search {
    fn step(&mut self, array: Array<'_>, reply: &mut Reply) -> Progress {
        let (query, mut lowered) = (&self.query, Vec::new());
        let tests: usize = query.predicates.iter().map(Predicate::slowness).sum();
        let cost = |element: Element<'_>| examining_cost(element) * tests;
        let progress = self.span.step_elements(array, cost, |index, element| {
            if element.with_text(|text| query.accepts(text, &mut lowered)) {
                self.found.push(index);
                self.value_bytes += if query.with_values { element.size() } else { 0 };
            }
            if self.found.len() == query.limit { Progress::Done } else { Progress::More }
        });
        if progress == Progress::Done {
            self.reply_found(array, reply);
        }
        progress
    }

    fn reply_found(&mut self, array: Array<'_>, reply: &mut Reply) {
        let (found, with_values) = (std::mem::take(&mut self.found), self.query.with_values);
        reply.array(found.len());
        let (size, mut unsent) = (size_of_val(&found[..]) + self.value_bytes, found.into_iter());
        let step = move |array: Array<'_>, reply: &mut Reply| {
            let mut spent = 0;
            while spent < STEP_BUDGET {
                let Some(index) = unsent.next() else { return Progress::Done };
                let element = with_values.then(|| array.get(index)).flatten();
                match element {
                    Some(_) => reply_item(reply, index, element),
                    None => reply_index(reply, index),
                }
                spent += element.map_or(ENCODING, encoding_cost);
            }
            Progress::More
        };
        answer_in_steps(reply, array, || size, step);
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
    let mut search = Search { query, span, found: Vec::new(), value_bytes: 0 };
    answer_in_steps(cx.reply, array, || 0, move |array, reply| search.step(array, reply));
    Ok(())
}

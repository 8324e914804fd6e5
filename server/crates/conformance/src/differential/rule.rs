//! How far two replies to one command may differ. `families/README.md` lists the rules.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use testkit::Reply;

#[derive(Default)]
pub enum Rule {
    #[default]
    Exact,
    /// The elements of the aggregate at `path` come in any order, `group` at a time.
    Unordered {
        group: usize,
        path: Path,
    },
    /// The integers at these paths may be anything of the same sign.
    Except(Vec<Path>),
    /// Positive integers below `exact_from` may be `tolerance` apart.
    Near {
        tolerance: u64,
        exact_from: i64,
    },
    Shape,
    Kind,
    /// A random selection from the previous reply, `group` elements at a time.
    Pick {
        group: usize,
        distinct: bool,
    },
}

/// Leads into a reply, by positions, field names and `*`.
type Path = Vec<String>;

impl Rule {
    pub fn parse(text: &str) -> Result<Self> {
        let path = |text: &&str| text.split('/').map(str::to_owned).collect();
        let words: Vec<_> = text.split_whitespace().collect();
        Ok(match words.as_slice() {
            [] => Self::Exact,
            [name @ ("unordered" | "pairs"), at @ ..] if at.len() <= 1 => Self::Unordered {
                group: if *name == "pairs" { 2 } else { 1 },
                path: at.first().map(path).unwrap_or_default(),
            },
            ["except", paths @ ..] => Self::Except(paths.iter().map(path).collect()),
            ["near", tolerance] => {
                Self::Near { tolerance: tolerance.parse()?, exact_from: i64::MAX }
            }
            ["near", tolerance, "below", limit] => {
                Self::Near { tolerance: tolerance.parse()?, exact_from: limit.parse()? }
            }
            ["shape"] => Self::Shape,
            ["kind"] => Self::Kind,
            ["pick", how @ ..] if how.iter().all(|word| ["distinct", "pairs"].contains(word)) => {
                let group = if how.contains(&"pairs") { 2 } else { 1 };
                Self::Pick { group, distinct: how.contains(&"distinct") }
            }
            _ => bail!("no such rule: {text}"),
        })
    }

    /// `previous` is Redis' reply to the command before this one.
    pub fn accepts(&self, expected: &Reply, got: &Reply, previous: &Reply) -> bool {
        if expected == got {
            return true;
        }
        let (expected, got) = (self.normalised(expected), self.normalised(got));
        match *self {
            Self::Near { tolerance, exact_from } => alike(&expected, &got, &|a, b| match (a, b) {
                (&Reply::Integer(a @ 1..), &Reply::Integer(b @ 1..)) if a < exact_from => {
                    a.abs_diff(b) <= tolerance
                }
                _ => a == b,
            }),
            Self::Shape => same_shape(&expected, &got),
            Self::Kind => expected.kind() == got.kind() && !matches!(got, Reply::Error(_)),
            Self::Pick { group, distinct } => {
                let (pool, picks) = (strings(previous), strings(&got));
                let pool: BTreeSet<_> = pool.chunks(group).collect();
                let different: BTreeSet<_> = picks.chunks(group).collect();
                same_shape(&expected, &got)
                    && different.is_subset(&pool)
                    && (!distinct || different.len() * group == picks.len())
            }
            _ => expected == got,
        }
    }

    /// A transcript pattern that holds whenever this rule accepts a reply.
    pub fn pattern(&self, expected: &Reply) -> String {
        match (self, expected) {
            (Self::Exact, _) | (_, Reply::Error(_) | Reply::Integer(..=0)) => expected.to_string(),
            (Self::Unordered { group, path }, Reply::Array(_)) if path.is_empty() => {
                format!("(unordered{}) {expected}", if *group == 2 { " pairs" } else { "" })
            }
            (Self::Unordered { path, .. }, _) if path.is_empty() => expected.to_string(),
            _ => format!("(any {})", expected.kind()),
        }
    }

    fn normalised(&self, reply: &Reply) -> Reply {
        let mut reply = reply.clone();
        match self {
            Self::Unordered { group, path } => {
                visit(&mut reply, path, &|reply| sort(reply, *group))
            }
            Self::Except(paths) => paths.iter().for_each(|path| visit(&mut reply, path, &blur)),
            _ if matches!(reply, Reply::Set(_)) => sort(&mut reply, 1),
            _ => {}
        }
        reply
    }
}

fn visit(reply: &mut Reply, path: &[String], change: &impl Fn(&mut Reply)) {
    let Some((segment, path)) = path.split_first() else {
        return change(reply);
    };
    let items = reply.items_mut();
    for index in 0..items.len() {
        let is_named = index % 2 == 1 && items[index - 1].bytes() == segment.as_bytes();
        if segment == "*" || segment.parse() == Ok(index) || is_named {
            visit(&mut items[index], path, change);
        }
    }
}

fn sort(reply: &mut Reply, group: usize) {
    match group {
        2 => reply.items_mut().as_chunks_mut::<2>().0.sort(),
        _ => reply.items_mut().sort(),
    }
}

fn blur(reply: &mut Reply) {
    if let Reply::Integer(number @ 0..) = reply {
        *number = 0;
    }
}

/// Whether the replies have one structure, and `leaves` holds wherever they are not aggregates.
fn alike(a: &Reply, b: &Reply, leaves: &impl Fn(&Reply, &Reply) -> bool) -> bool {
    a.kind() == b.kind()
        && a.items().len() == b.items().len()
        && a.items().iter().zip(b.items()).all(|(a, b)| alike(a, b, leaves))
        && (!a.items().is_empty() || leaves(a, b))
}

fn same_shape(a: &Reply, b: &Reply) -> bool {
    alike(a, b, &|a, b| a == b || !matches!(a, Reply::Error(_)))
}

fn strings(reply: &Reply) -> Vec<&[u8]> {
    match reply {
        Reply::Bulk(_) | Reply::Double(_) => vec![reply.bytes()],
        _ => reply.items().iter().flat_map(strings).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An array with an integer for each number among `words`, and a string for each other word.
    fn array(words: &str) -> Reply {
        let item = |word: &str| word.parse().map_or(Reply::bulk(word), Reply::Integer);
        Reply::Array(words.split(' ').map(item).collect())
    }

    #[test]
    fn each_rule_allows_only_its_own_freedom() {
        let cases = [
            ("", "a b", "a b", "b a"),
            ("unordered", "a b", "b a", "a a"),
            ("pairs", "a 1 b 2", "b 2 a 1", "a 2 b 1"),
            ("except idle", "idle 1 n 2", "idle 9 n 2", "idle 1 n 3"),
            ("except 0", "1 2", "0 2", "-1 2"),
            ("near 5", "10 -1", "15 -1", "16 -1"),
            ("near 5", "10 -1", "5 -1", "10 -2"),
            ("near 5 below 100", "10 100", "11 100", "10 101"),
            ("shape", "a 1", "b 2", "a b"),
            ("pick", "a b", "x x", "a z"),
            ("pick distinct", "a b", "x a", "x x"),
            ("pick pairs", "a x", "b y", "a y"),
        ];
        let pool = array("a x b y");
        for (text, expected, good, bad) in cases {
            let rule = Rule::parse(text).unwrap();
            assert!(rule.accepts(&array(expected), &array(good), &pool), "{text}: {good}");
            assert!(!rule.accepts(&array(expected), &array(bad), &pool), "{text}: {bad}");
        }
    }
}

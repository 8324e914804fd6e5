//! Sends the same random commands to a server and to Redis, and compares replies and contents.

mod effects;
mod family;
mod generator;
mod grammar;
mod pair;
mod referee;
mod rule;
mod shrink;
mod workload;

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use testkit::Launch;
use testkit::notation::{abridge, format_command};

use self::family::{SOURCES, Step};
use self::generator::{Generator, request};
use self::pair::{Difference, Pair};
pub use self::referee::Referee;
use self::rule::Rule;
pub use self::workload::Workload;
use crate::catalog::Catalog;

/// The databases that the families use.
const DATABASES: [&str; 3] = ["0", "1", "15"];
/// A transcript with more lines goes to a file.
const LONGEST_PRINTED: usize = 80;

#[derive(Args)]
pub struct Options {
    /// The families to run [default: all that the server has]
    #[arg(long = "family", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(SOURCES.iter().map(|(name, _)| name)))]
    families: Vec<String>,
    /// The seed of the first episode; each later one takes the next number
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop after the episode that reaches this many commands
    #[arg(long, default_value_t = 100_000)]
    commands: usize,
    /// Also compare the keyspace events and the invalidations that each command causes
    #[arg(long)]
    listen: bool,
    /// Instead of replies, compare what each server makes of its own AOF and of the other's
    #[arg(long, conflicts_with_all = ["listen", "changes"])]
    replay: bool,
    /// Instead of replies, compare the changes that each command counts towards a save
    #[arg(long, conflicts_with = "listen")]
    changes: bool,
    /// Stop after this many unlike differences
    #[arg(long, default_value_t = 5)]
    differences: usize,
}

pub fn run(options: &Options, server: &Launch, redis: &Launch) -> Result<()> {
    if options.replay {
        return effects::compare_replays(options, server, redis);
    } else if options.changes {
        return effects::compare_changes(options, server, redis);
    }
    let generator = Generator::new(&options.families, &Catalog::of(server)?, &Catalog::of(redis)?)?;
    let mut pair = Pair::start(server, redis)?;
    let mut signatures = BTreeSet::new();
    let (start, mut seed, mut compared) = (Instant::now(), options.seed, 0);
    while compared < options.commands && signatures.len() < options.differences {
        let mut steps = generator.episode(seed);
        if options.listen {
            listen(&mut steps);
        }
        let length = steps.iter().flatten().count();
        let difference = play_episode(&mut pair, &generator, steps)
            .map_err(|error| error.context(format!("seed {seed}")))?;
        compared += difference.as_ref().map_or(length, |each| each.expected.len().min(length));
        if let Some(difference) = difference
            && signatures.insert(difference.signature())
        {
            print_transcript(seed, &shrink::shrink(&mut pair, difference))?;
        }
        seed = seed.wrapping_add(1);
    }
    let (families, elapsed) = (generator.names().join(", "), start.elapsed());
    println!("compared {compared} commands in {elapsed:.1?}: {families}");
    ensure!(signatures.is_empty(), "{} unlike differences", signatures.len());
    Ok(())
}

/// Has the connection hear of its own commands. What one causes arrives before the next reply.
fn listen(steps: &mut Vec<Step>) {
    let start = [
        request(&[b"HELLO", b"3"], Rule::Kind),
        request(&[b"CONFIG", b"SET", b"notify-keyspace-events", b"KSAnoc"], Rule::Exact),
        request(&[b"CLIENT", b"TRACKING", b"ON"], Rule::Exact),
        request(&[b"PSUBSCRIBE", b"*"], Rule::Exact),
    ];
    steps.insert(0, start.into());
    steps.push(vec![request(&[b"PING"], Rule::Exact)]);
}

/// Plays `steps`, then reads everything that they left behind.
fn play_episode(
    pair: &mut Pair,
    generator: &Generator,
    mut steps: Vec<Step>,
) -> Result<Option<Difference>> {
    if let Some(difference) = pair.play_afresh(&steps)? {
        return Ok(Some(difference));
    }
    let reads = final_reads(pair, generator)?;
    let Some(late) = pair.play(&reads)? else {
        return Ok(None);
    };
    // Played again as one script, which is what shrinking and the transcript need.
    steps.extend(late.steps.iter().cloned());
    Ok(pair.play_afresh(&steps)?.or(Some(late)))
}

/// The steps that read every key that Redis holds.
fn final_reads(pair: &mut Pair, generator: &Generator) -> Result<Vec<Step>> {
    let mut reads = Vec::new();
    for database in DATABASES {
        reads.push(vec![request(&[b"SELECT", database.as_bytes()], Rule::Exact)]);
        reads.push(vec![request(&[b"KEYS", b"*"], Rule::Unordered { group: 1, path: Vec::new() })]);
        for (key, kind) in pair.keys_in_redis(database)? {
            reads.extend(generator.readers(&key, &kind));
        }
    }
    Ok(reads)
}

fn print_transcript(seed: u64, difference: &Difference) -> Result<()> {
    let mut lines = Vec::new();
    for (request, reply) in difference.steps.iter().flatten().zip(&difference.expected) {
        lines.push(format!("A> {}", format_command(&request.command)));
        lines.push(format!("A< {}", abridge(request.rule.pattern(reply))));
    }
    let title = format!("== differs from Redis, with --seed {seed}");
    println!("\n{title}");
    if lines.len() > LONGEST_PRINTED {
        let path = std::env::temp_dir().join(format!("ringkv-{}-{seed}.txt", std::process::id()));
        std::fs::write(&path, format!("{title}\n{}\n", lines.join("\n")))?;
        println!("# This did not shrink well. It is the end of {}", path.display());
        lines.drain(..lines.len() - 2);
    }
    lines.extend(difference.expected.last().map(|reply| format!("# Redis:  {}", abridge(reply))));
    lines.push(match &difference.got {
        Ok(reply) => format!("# server: {}", abridge(reply)),
        Err(problem) => format!("# server: {}", problem.replace('\n', "\n# ")),
    });
    println!("{}\n", lines.join("\n"));
    Ok(())
}

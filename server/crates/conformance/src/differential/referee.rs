//! Episodes on a server that others use meanwhile, in databases other than the families'.

use anyhow::{Result, bail};
use testkit::{Launch, Server};

use super::family::{Request, Step};
use super::generator::{Generator, request};
use super::pair::Pair;
use super::rule::Rule;
use super::{DATABASES, final_reads, print_transcript};

/// They would reach the other users, or set the server apart from its replica.
const LEFT_OUT: [&[u8]; 2] = [b"FLUSHALL", b"CONFIG"];

pub struct Referee {
    pair: Pair,
    generator: Generator,
}

impl Referee {
    pub fn start(server: &Launch, redis: &Launch) -> Result<Self> {
        Ok(Self { generator: Generator::about_data(server)?, pair: Pair::start(server, redis)? })
    }

    pub fn server(&mut self) -> &mut Server {
        self.pair.server()
    }

    pub fn redis(&self) -> &Server {
        self.pair.redis()
    }

    /// Returns the number of replies that it compared with Redis'.
    pub fn play(&mut self, seed: u64) -> Result<usize> {
        let is_left_out = |request: &Request| {
            LEFT_OUT.iter().any(|name| request.command[0].eq_ignore_ascii_case(name))
        };
        let mut steps = self.generator.episode(seed);
        steps.retain(|step| !step.iter().any(is_left_out));
        self.clear()?;
        self.compare(seed, &steps)?;
        let reads = final_reads(&mut self.pair, &self.generator)?;
        self.compare(seed, &reads)?;
        Ok(steps.iter().chain(&reads).flatten().count())
    }

    /// Empties the families' databases.
    pub fn clear(&mut self) -> Result<()> {
        let mut step = vec![request(&[b"RESET"], Rule::Exact)];
        for database in DATABASES.into_iter().rev() {
            step.push(request(&[b"SELECT", database.as_bytes()], Rule::Exact));
            step.push(request(&[b"FLUSHDB"], Rule::Exact));
        }
        self.compare(0, &[step])
    }

    fn compare(&mut self, seed: u64, steps: &[Step]) -> Result<()> {
        if let Some(difference) = self.pair.play(steps)? {
            print_transcript(seed, &difference)?;
            bail!("a reply differs from Redis'");
        }
        Ok(())
    }
}

//! What a server holds of the machine at each checkpoint, and whether that levels off.

use std::{fmt, fs};

use anyhow::{Result, ensure};
use testkit::{Server, eventually};

const KB: usize = 1 << 10;
/// Fewer checkpoints show no trend.
const LEAST_CHECKPOINTS: usize = 8;
/// Each gauge, with how far it may rise between the second quarter of the run and the last.
const GAUGES: [(&str, usize); 5] = [
    ("used KB", 512),
    ("allocated KB", 2 * KB),
    ("resident KB", 4 * KB),
    ("descriptors", 0),
    // So many worker threads may start late, and stay.
    ("threads", 4),
];

pub struct Levels {
    role: &'static str,
    checkpoints: Vec<[usize; GAUGES.len()]>,
}

impl Levels {
    pub fn new(role: &'static str) -> Self {
        Self { role, checkpoints: Vec::new() }
    }

    pub fn measure(&mut self, server: &Server) -> Result<()> {
        let mut client = server.connect();
        for work in
            ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "lazyfree_pending_objects"]
        {
            eventually(&format!("{work} is 0"), || client.info::<u64>(work) == 0);
        }
        for outcome in ["rdb_last_bgsave_status", "aof_last_bgrewrite_status"] {
            ensure!(client.info::<String>(outcome) == "ok", "{outcome}:\n{}", server.log());
        }
        let [used, allocated, resident] = ["used_memory", "allocator_allocated", "used_memory_rss"]
            .map(|field| client.info::<usize>(field) / KB);
        let count =
            |list| fs::read_dir(format!("/proc/{}/{list}", server.pid())).map(|it| it.count());
        self.checkpoints.push([used, allocated, resident, count("fd")?, count("task")?]);
        Ok(())
    }

    pub fn judge(&self) -> Result<()> {
        ensure!(self.checkpoints.len() >= LEAST_CHECKPOINTS, "too few checkpoints for a trend");
        let mut rising = Vec::new();
        for (index, (name, allowance)) in GAUGES.into_iter().enumerate() {
            let series: Vec<_> = self.checkpoints.iter().map(|gauges| gauges[index]).collect();
            let (early, late) = early_and_late(&series);
            println!("{}, {name}: {early}, then {late}", self.role);
            if late > early + allowance {
                rising.push(name);
            }
        }
        ensure!(rising.is_empty(), "the {} does not level off in {}", self.role, rising.join(", "));
        Ok(())
    }
}

/// The medians of the second quarter, which is past the warm-up, and of the last.
fn early_and_late(series: &[usize]) -> (usize, usize) {
    let quarter = series.len() / 4;
    let median =
        |start: usize| *series[start..][..quarter].to_vec().select_nth_unstable(quarter / 2).1;
    (median(quarter), median(series.len() - quarter))
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.role)?;
        let latest = self.checkpoints.last().into_iter().flatten();
        latest.zip(GAUGES).try_for_each(|(level, (name, _))| write!(f, " {level} {name},"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(descriptors: impl Fn(usize) -> usize) -> Result<()> {
        let checkpoints = (0..40).map(|round| [0, 0, 0, descriptors(round), 0]).collect();
        Levels { role: "primary", checkpoints }.judge()
    }

    #[test]
    fn a_slow_leak_fails_but_a_warm_up_or_a_spike_does_not() {
        assert!(judge(|round| 30 + round / 15).is_err());
        assert!(judge(|round| 30 + round.min(9)).is_ok());
        assert!(judge(|round| if round == 37 { 90 } else { 30 }).is_ok());
    }
}

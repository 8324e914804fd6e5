//! Lists of CPUs.

use std::fmt;
use std::str::FromStr;

use nix::sched::CpuSet;

/// CPU numbers and ranges with an optional step, such as `0-7:2,9`. Empty means no pinning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList {
    text: String,
    cpus: Vec<usize>,
}

impl CpuList {
    pub fn numbers(&self) -> &[usize] {
        &self.cpus
    }

    pub fn is_empty(&self) -> bool {
        self.cpus.is_empty()
    }
}

impl FromStr for CpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut cpus = std::collections::BTreeSet::new();
        for item in text.split_terminator(',') {
            cpus.extend(parse_range(item).ok_or_else(|| {
                format!("each item must be N, N-M or N-M:STEP, with N <= M < {}", CpuSet::count())
            })?);
        }
        Ok(Self { text: text.into(), cpus: cpus.into_iter().collect() })
    }
}

fn parse_range(item: &str) -> Option<impl Iterator<Item = usize>> {
    let (range, step) = item.split_once(':').unwrap_or((item, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let [first, last, step] = [first, last, step].map(|number| number.trim().parse::<usize>().ok());
    let (first, last, step) = (first?, last?, step?);
    (first <= last && last < CpuSet::count() && step > 0).then(|| (first..=last).step_by(step))
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_ranges_and_steps() {
        let list: CpuList = "0-7:2,9,3-4".parse().unwrap();
        assert_eq!(list.cpus, [0, 2, 3, 4, 6, 9]);
        assert_eq!(list.to_string(), "0-7:2,9,3-4");
        for bad in ["x", "3-1", "0-3:0", "1,,2", "-1", "1-", "0-99999999999"] {
            assert!(bad.parse::<CpuList>().is_err(), "{bad}");
        }
    }
}

//! Lists of CPUs, and pinning threads to them.

use std::str::FromStr;
use std::sync::LazyLock;
use std::{fmt, io};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The CPUs that the process had before any thread was pinned.
static UNPINNED: LazyLock<nix::Result<CpuSet>> = LazyLock::new(|| sched_getaffinity(THIS_THREAD));

/// CPU numbers and ranges with an optional step, such as `0-7:2,9`. Empty means no pinning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList {
    text: String,
    cpus: Vec<usize>,
}

impl CpuList {
    pub fn is_empty(&self) -> bool {
        self.cpus.is_empty()
    }

    /// Confines the calling thread to these CPUs. The empty list undoes any
    /// pinning that the thread inherited from the one that started it.
    pub fn pin_current_thread(&self) -> io::Result<()> {
        if self.is_empty() && LazyLock::get(&UNPINNED).is_none() {
            return Ok(());
        }
        let unpinned = (*UNPINNED)?;
        let mut listed = CpuSet::new();
        self.cpus.iter().try_for_each(|&cpu| listed.set(cpu))?;
        let set = if self.is_empty() { unpinned } else { listed };
        Ok(sched_setaffinity(THIS_THREAD, &set)?)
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
    use crate::process::threads;

    #[test]
    fn reads_ranges_and_steps() {
        let list: CpuList = "0-7:2,9,3-4".parse().unwrap();
        assert_eq!(list.cpus, [0, 2, 3, 4, 6, 9]);
        assert_eq!(list.to_string(), "0-7:2,9,3-4");
        for bad in ["x", "3-1", "0-3:0", "1,,2", "-1", "1-", "0-99999999999"] {
            assert!(bad.parse::<CpuList>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_thread_does_not_inherit_its_parents_pinning() {
        let allowed = || {
            let set = sched_getaffinity(THIS_THREAD).unwrap();
            (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu).unwrap()).collect::<Vec<_>>()
        };
        let all = allowed();
        let one: CpuList = all[0].to_string().parse().unwrap();
        let parent = threads::spawn("pinned", &one, move || {
            let child = threads::spawn("free", &CpuList::default(), allowed).unwrap();
            (allowed(), child.join().unwrap())
        });
        assert_eq!(parent.unwrap().join().unwrap(), (vec![all[0]], all));
    }
}

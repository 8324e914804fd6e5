//! Cuts a failing script down to the steps and arguments that matter.

use std::time::{Duration, Instant};

use super::family::Step;
use super::pair::{Difference, Pair};

const BUDGET: Duration = Duration::from_secs(60);

pub fn shrink(pair: &mut Pair, difference: Difference) -> Difference {
    let mut shrinker = Shrinker { pair, best: difference, deadline: Instant::now() + BUDGET };
    shrinker.drop_steps();
    shrinker.drop_arguments();
    shrinker.drop_steps();
    shrinker.best
}

struct Shrinker<'a> {
    pair: &'a mut Pair,
    best: Difference,
    deadline: Instant,
}

impl Shrinker<'_> {
    /// Keeps `steps` if they still show the same difference.
    fn adopt(&mut self, steps: &[Step]) -> bool {
        if Instant::now() < self.deadline
            && let Ok(Some(difference)) = self.pair.play_afresh(steps)
            && difference.signature() == self.best.signature()
        {
            self.best = difference;
            return true;
        }
        false
    }

    fn drop_steps(&mut self) {
        let mut span = self.best.steps.len();
        while span > 1 {
            span = span.div_ceil(2);
            let mut start = 0;
            while start + 1 < self.best.steps.len() {
                let mut steps = self.best.steps.clone();
                steps.drain(start..(start + span).min(steps.len() - 1));
                if !self.adopt(&steps) {
                    start += span;
                }
            }
        }
    }

    fn drop_arguments(&mut self) {
        for span in [64, 16, 4, 3, 2, 1] {
            let (mut index, mut start) = (0, 2);
            while let Some(step) = self.best.steps.get(index) {
                if step[0].is_fragile || start + span > step[0].command.len() {
                    (index, start) = (index + 1, 2);
                    continue;
                }
                let mut steps = self.best.steps.clone();
                steps[index][0].command.drain(start..start + span);
                if !self.adopt(&steps) {
                    start += if span > 4 { span } else { 1 };
                }
            }
        }
    }
}

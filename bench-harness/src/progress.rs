//! The progress bar. It is drawn on standard error, and only if that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(label: impl Into<String>) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%")
            .expect("the template is valid");
        let bar = ProgressBar::new(STEPS).with_style(style).with_message(label.into());
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn set(&self, share: f64) {
        self.0.set_position((share * STEPS as f64) as u64);
    }
}

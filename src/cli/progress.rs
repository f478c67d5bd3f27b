//! What a command is waiting for, on stderr. Each step is a plain line, and a terminal also gets a
//! spinner below the last one.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::telemetry::logging;

#[derive(Default)]
pub struct Progress {
    last: String,
    spinner: Option<ProgressBar>,
}

impl Progress {
    pub fn of(step: &str) -> Self {
        let mut progress = Self::default();
        progress.say(step);
        progress
    }

    /// It says nothing twice in a row.
    pub fn say(&mut self, step: &str) {
        if self.last != step {
            self.last = step.into();
            let spinner = self
                .spinner
                .get_or_insert_with(|| bar(ProgressBar::new_spinner(), "{spinner} {elapsed}"));
            spinner.suspend(|| logging::note(step));
        }
    }
}

/// It shows only on a terminal.
pub fn bytes(total: u64) -> ProgressBar {
    bar(
        ProgressBar::new(total),
        "{bytes}/{total_bytes} {wide_bar} {eta}",
    )
}

fn bar(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is ours");
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

//! A bar on stderr, once a read has taken long enough to wonder about.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(400);

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Bar {
        let style = ProgressStyle::with_template("reading {bar:40} {bytes} of {total_bytes}");
        Bar(ProgressBar::hidden()
            .with_style(style.expect("a valid template"))
            .with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, done: u64, total: u64) {
        if self.0.is_hidden() && self.0.elapsed() > PATIENCE {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.update(|state| {
            state.set_len(total);
            state.set_pos(done.max(state.pos()));
        });
    }
}

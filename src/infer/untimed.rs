//! Starts for calls that have no time.

use crate::text::plural;
use crate::units::{Duration, Time};
use crate::warning::{Warning, WarningKind};

const BACK_TO_BACK: Duration = Duration::from_millis(1);

/// Is shown the calls of each log in turn, and puts one without a time right after the one before.
#[derive(Default)]
pub(super) struct Clock {
    /// The latest start in this log, if it has any times.
    in_log: Option<Time>,
    /// The latest start in all logs without times.
    in_untimed_logs: Time,
    untimed: usize,
}

impl Clock {
    pub fn open_log(&mut self, first_time: Option<Time>) {
        self.in_log = first_time;
    }

    pub fn start(&mut self, time: Option<Time>) -> Time {
        if let Some(time) = time {
            return *self.in_log.insert(time);
        }
        self.untimed += 1;
        let latest = self.in_log.as_mut().unwrap_or(&mut self.in_untimed_logs);
        *latest = *latest + BACK_TO_BACK;
        *latest
    }

    pub fn warning(&self) -> Option<Warning> {
        let calls = plural(self.untimed, "call");
        let message = format!(
            "no time on {calls}: taken as back to back, so nothing expires. Log `timestamp` to see the gaps"
        );
        (self.untimed > 0).then(|| Warning::new(WarningKind::NoTimes, message))
    }
}

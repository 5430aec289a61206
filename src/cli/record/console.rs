//! Showing notices without spoiling the screen of the program that is being recorded.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cachereplay::Notice;

use super::output;

/// Beyond this many different warnings, the summary's counts say enough.
const MOST_WARNINGS: usize = 100;

pub struct Console {
    has_command: bool,
    warnings: Mutex<Warnings>,
}

#[derive(Default)]
struct Warnings {
    seen: HashSet<String>,
    held: Vec<String>,
}

impl Console {
    pub fn new(has_command: bool) -> Console {
        Console {
            has_command,
            warnings: Mutex::default(),
        }
    }

    /// A warning is shown once. While the command owns the terminal it waits, and a miss is left to `explain`.
    pub fn show(&self, notice: Notice) {
        let is_free = !(self.has_command && is_terminal_taken());
        match notice {
            Notice::Miss(line) if is_free => output::say(&format!("miss: {line}")),
            Notice::Warning(line) => {
                let mut warnings = self.warnings();
                if warnings.seen.len() < MOST_WARNINGS && warnings.seen.insert(line.clone()) {
                    warnings.held.push(line);
                }
            }
            _ => {}
        }
        if is_free {
            self.release();
        }
    }

    /// Shows the warnings that have waited.
    pub fn release(&self) {
        for line in self.warnings().held.drain(..) {
            output::say(&format!("warning: {line}"));
        }
    }

    fn warnings(&self) -> MutexGuard<'_, Warnings> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A program that draws its own screen, as the agents do, turns the terminal's line editing off.
#[cfg(unix)]
fn is_terminal_taken() -> bool {
    use rustix::termios::{LocalModes, tcgetattr};
    tcgetattr(std::io::stderr()).is_ok_and(|it| !it.local_modes.contains(LocalModes::ICANON))
}

#[cfg(not(unix))]
fn is_terminal_taken() -> bool {
    std::io::IsTerminal::is_terminal(&std::io::stderr())
}

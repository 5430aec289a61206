//! A setting in the form in which it is copied.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Snippet {
    /// Where the lines go, as in "in Claude Code's settings.json".
    pub place: String,
    pub lines: Vec<String>,
}

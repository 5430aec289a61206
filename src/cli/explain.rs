use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::input::Input;
use super::output::Output;
use crate::analysis::Selection;
use crate::analysis::explain::{Extras, explain_with};
use crate::read::Depth;
use crate::report::view;

const SHOWN: usize = 5;

/// What broke the cache, and what is the fix worth?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay explain --demo support-bot --show-text\n  cachereplay explain calls.jsonl --session chat-01"
)]
pub struct Args {
    /// Explain this session only, with a timeline of its fingerprints. The start of its id will do
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Show prompt text: a short diff of each change
    #[arg(long)]
    show_text: bool,
    /// List every miss, not only the dearest of each kind
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.input.load(Depth::Text)?;
        let selection = match &self.session {
            Some(id) => session(&loaded.selection(), id)?,
            None => loaded.selection(),
        };
        let extras = Extras { text: self.show_text, timeline: self.session.is_some() };
        let explanation = explain_with(&selection, extras)?;
        let shown = if self.all { usize::MAX } else { SHOWN };
        self.output.show(&explanation, &loaded.warnings(&explanation.warnings), |result| {
            view::explain(result, shown, &loaded.zone)
        })
    }
}

/// The requests of the session with this id, or of the only one whose id begins with it.
fn session<'a>(selection: &Selection<'a>, id: &str) -> Result<Selection<'a>> {
    let all: BTreeSet<&str> =
        selection.requests().map(|(_, it)| &*selection.trace.thread(it).session).collect();
    let fitting: Vec<&str> = all.iter().copied().filter(|name| name.starts_with(id)).collect();
    let listed = |names: &[&str]| {
        let more = if names.len() > SHOWN { " and more" } else { "" };
        format!("{}{more}", names[..names.len().min(SHOWN)].join(", "))
    };
    match fitting[..] {
        [] => bail!("no session is called `{id}`. The logs have {}", listed(&Vec::from_iter(all))),
        [first, _, ..] if first != id => bail!("`{id}` could be {}", listed(&fitting)),
        [name, ..] => {
            Ok(selection.only(|request| *selection.trace.thread(request).session == *name))
        }
    }
}

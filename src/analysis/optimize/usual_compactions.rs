//! What a design would cost if its compactions went as the client's usually do.
//!
//! The search writes compactions as a strategy file does by default: a short summary, and nothing
//! read again. Real ones leave far more, which can turn the cheapest limit into the dearest.

use serde::Serialize;

use super::design::Design;
use super::layout::Section;
use crate::analysis::Selection;
use crate::analysis::context::CompactionModel;
use crate::error::Result;
use crate::replay::Replay;
use crate::units::{Money, Tokens};

#[derive(Debug, Serialize)]
pub struct UsualCompactions {
    /// The whole prompt just after one, for the client that leaves most.
    pub after: Tokens,
    /// How many compactions of the logs that comes from. With none it is assumed.
    pub own_compactions: usize,
    pub usd: Money,
}

/// `None` for a design that does not compact.
pub fn price(
    design: &Design,
    sections: &[Section],
    selection: &Selection<'_>,
    replay: Replay<'_>,
) -> Result<Option<UsualCompactions>> {
    let (rewriting, compactions) = design.rewriting.split_off_compactions();
    if compactions.is_empty() {
        return Ok(None);
    }
    let rest = Design {
        rewriting,
        ..design.clone()
    };
    let model = CompactionModel::of(selection);
    let mut file = format!("version = 1\n{}", rest.rules(sections));
    for client in &model.clients {
        file.extend(
            compactions
                .iter()
                .map(|&it| client.rule_with(it, client.reread)),
        );
    }
    let usd = selection.totals(&replay.run_file(&file.parse()?)?).usd;
    let fullest = model.clients.iter().max_by_key(|client| client.after);
    Ok(fullest.map(|client| UsualCompactions {
        after: client.after,
        own_compactions: client.own_compactions,
        usd,
    }))
}

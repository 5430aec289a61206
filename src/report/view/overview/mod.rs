//! The report: a screen of answers, and the whole story behind them.

mod answer;
mod groups;
mod options;
mod spend;
mod trust;
mod waste;

use std::path::Path;

pub use options::{compare_figures, ttl_figures};

use crate::analysis::overview::Overview;
use crate::replay::Totals;
use crate::report::chart::{Bar, Color};
use crate::report::{Item, Page};
use crate::units::Money;

const NO_BILLS: &str =
    "These logs hold no bills. Log `response.usage` with each request to see this.";
const NO_PRICES: &str = "No model in these logs has a price. Add one with `--prices` to see this.";

type Section = fn(&Overview, &mut Page);

/// `saved` is where the whole report went.
pub fn summary(overview: &Overview, saved: Option<&Path>) -> Page {
    let mut page = Page::default();
    answer::headline(overview, &mut page);
    answer::changes(overview, &mut page);
    let next = match saved {
        Some(path) => format!("Wrote {}", path.display()),
        None => "For the whole story, with charts, add -o report.html".to_owned(),
    };
    page.note_lines([
        format!("Dollars are list prices. {}", trust::score(overview)),
        next,
    ]);
    page
}

pub fn whole(overview: &Overview) -> Page {
    let mut page = Page::default();
    answer::headline(overview, &mut page);
    page.heading("What to change");
    answer::changes(overview, &mut page);
    answer::caveats(overview, &mut page);
    page.items.push(Item::Contents);
    let sections: [(&str, Section); 9] = [
        ("Where the money went", spend::spend),
        ("Why spend changed", spend::shift),
        ("What broke the cache", waste::waste),
        ("Pauses and the TTL", options::ttl),
        ("Other strategies", options::strategies),
        ("Other providers", options::providers),
        ("The dearest sessions", groups::sessions),
        ("By model, project and agent", groups::tables),
        ("How far to trust this", trust::trust),
    ];
    for (heading, section) in sections {
        page.heading(heading);
        section(overview, &mut page);
    }
    page
}

fn has_prices(totals: &Totals) -> bool {
    totals.unpriced < totals.requests
}

/// Why billed dollars cannot be shown, if they cannot.
fn without_dollars(overview: &Overview) -> Option<&'static str> {
    let totals = &overview.cost.totals;
    (!has_prices(totals)).then_some(if totals.requests == 0 {
        NO_BILLS
    } else {
        NO_PRICES
    })
}

fn bar(label: impl ToString, usd: Money, color: Color) -> Bar {
    Bar {
        label: label.to_string(),
        length: usd.usd(),
        value: usd.to_string(),
        color,
    }
}

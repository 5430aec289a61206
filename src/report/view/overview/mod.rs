//! The report: a screen of answers, and the whole story behind them.

mod answer;
mod changes;
mod context;
mod groups;
mod rankings;
mod sessions;
mod shift;
mod spend;
mod trust;
mod ttl;
mod waste;

use std::path::Path;

use changes::Explained;
pub use rankings::compare_figures;
pub use ttl::ttl_figures;

use crate::analysis::overview::Overview;
use crate::analysis::snippet::Snippet;
use crate::analysis::unpriced::Shares;
use crate::replay::Totals;
use crate::report::chart::{Bar, Color};
use crate::report::words::capitalized;
use crate::report::{Code, Item, Page, view};
use crate::units::Money;

const NO_BILLS: &str =
    "These logs hold no bills. Log `response.usage` with each request to see this.";
const NO_PRICES: &str = "No model in these logs has a price. Add one with `--prices` to see this.";
const AS_RECORDED: &str = "as recorded";
const TTL_HEADING: &str = "How long to keep the cache";
const CONTEXT_HEADING: &str = "What fills the prompts";

type Section = fn(&Overview, &mut Page);

/// The first screen alone. `saved` is where the whole report went.
pub fn summary(overview: &Overview, shares: Option<&Shares>, saved: Option<&Path>) -> Page {
    let mut page = Page::default();
    answer::headline(overview, &mut page);
    changes::changes(overview, Explained::Headline, &mut page);
    // Shares that add no advice to the dollars are left to the whole report.
    if let Some(shares) = shares.filter(|shares| shares.advise()) {
        page.items.extend(view::shares(shares).items);
    }
    page.note(match saved {
        Some(path) => format!("Wrote {}", path.display()),
        None => "For the whole story, with charts, add -o report.html".to_owned(),
    });
    page
}

/// `shares` is what was found for the models without a price.
pub fn whole(overview: &Overview, shares: Option<&Shares>) -> Page {
    let mut page = Page::default();
    answer::headline(overview, &mut page);
    if has_prices(&overview.strategies.recorded) {
        page.heading("What to do");
        changes::changes(overview, Explained::All, &mut page);
        page.items.push(Item::Contents);
    }
    page.items.extend(
        shares
            .into_iter()
            .filter(|it| it.advise())
            .flat_map(|it| view::shares(it).items),
    );
    let sections: [(&str, Section); 9] = [
        ("Where the money went", spend::spend),
        ("The dearest sessions", sessions::sessions),
        (CONTEXT_HEADING, context::context),
        ("Why spend changed", shift::shift),
        ("Why the cache missed", waste::waste),
        (TTL_HEADING, ttl::ttl),
        ("Other strategies", rankings::strategies),
        ("Other providers", rankings::providers),
        ("By model, project and agent", groups::tables),
    ];
    for (heading, section) in sections {
        page.heading(heading);
        section(overview, &mut page);
    }
    page.items.extend(
        shares
            .into_iter()
            .filter(|it| !it.advise())
            .flat_map(|it| view::shares(it).items),
    );
    page.heading("How far to trust this");
    trust::trust(overview, &mut page);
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

/// `$410.04 (58%)`. Every share of money in a report is written here, so all are of one total.
fn with_share(usd: Money, overview: &Overview) -> String {
    match usd.share_of(overview.spent.usd) {
        Some(share) if share >= 0.005 => format!("{usd} ({:.0}%)", share * 100.0),
        _ => usd.to_string(),
    }
}

/// Plain "as recorded" is always the cost of all requests, so one client of several gets other words.
fn recorded_label(clients: usize) -> &'static str {
    if clients > 1 {
        "this client as recorded"
    } else {
        AS_RECORDED
    }
}

fn bar(label: impl ToString, usd: Money, color: Color) -> Bar {
    Bar {
        label: label.to_string(),
        length: usd.usd(),
        value: usd.to_string(),
        color,
        marks: Vec::new(),
    }
}

fn code(snippet: &Snippet) -> Code {
    Code {
        place: format!("{}:", capitalized(&snippet.place)),
        lines: snippet.lines.clone(),
        note: None,
    }
}

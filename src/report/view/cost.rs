use jiff::tz::TimeZone;

use crate::analysis::cost::Cost;
use crate::report::words::{LIST_PRICES, dollars, percent};
use crate::report::{Page, Table};
use crate::text::plural;
use crate::units::Money;

pub fn cost(cost: &Cost, zone: &TimeZone) -> Page {
    let mut page = Page::default();
    let totals = &cost.totals;
    let saved = cost.spend.saved_usd;
    let dates = cost
        .first
        .zip(cost.last)
        .map(|(first, last)| [first, last].map(|at| at.local(zone).date()));
    let period = dates.map_or(String::new(), |[first, last]| {
        format!(", {first} to {last}")
    });
    page.lead(format!(
        "{} for {}{period}",
        dollars(totals),
        plural(totals.requests, "request")
    ));
    let rate = percent(totals.hit_rate());
    let plain = totals.usd + saved;
    page.text(match totals.hit_rate() {
        None => "These logs do not say what was cached, so every prompt is priced as plain input.".to_owned(),
        Some(_) if totals.unpriced == totals.requests => format!("The cache served {rate} of prompt tokens."),
        Some(_) if saved < Money::ZERO => {
            format!("The cache served {rate} of prompt tokens and cost {} more than no cache would have.", saved.abs())
        }
        Some(_) => format!("The cache served {rate} of prompt tokens and saved {saved} of {plain}."),
    });

    let tokens = totals.tokens;
    let usd = cost.spend.usd_by_kind;
    let mut kinds = Table::new(&["kind", ">tokens", ">cost", ">share"]);
    for (name, tokens, usd) in [
        ("uncached input", tokens.uncached, usd.uncached),
        ("cache reads", tokens.read, usd.read),
        ("writes, short TTL", tokens.write_short, usd.write_short),
        ("writes, long TTL", tokens.write_long, usd.write_long),
        ("output", tokens.output, usd.output),
    ] {
        kinds.row(&[&name, &tokens, &usd, &percent(usd.share_of(totals.usd))]);
    }
    page.table(kinds);

    let by: Vec<String> = cost
        .by
        .iter()
        .map(|by| format!("{by:?}").to_lowercase())
        .collect();
    let mut groups = Table::new(&[
        &by.join(", "),
        ">requests",
        ">prompt",
        ">hit rate",
        ">cost",
        ">saved",
    ]);
    for group in &cost.groups {
        let totals = &group.totals;
        let saved = if totals.unpriced == totals.requests {
            "-".to_owned()
        } else {
            group.spend.saved_usd.to_string()
        };
        groups.row(&[
            &group.key,
            &totals.requests,
            &totals.tokens.prompt(),
            &percent(totals.hit_rate()),
            &dollars(totals),
            &saved,
        ]);
    }
    page.table(groups);
    page.note(LIST_PRICES);
    page
}

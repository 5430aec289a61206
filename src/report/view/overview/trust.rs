//! The check against the bills, and what was assumed or skipped.

use crate::analysis::overview::Overview;
use crate::report::view::validate::blind_dollars;
use crate::report::words::{LIST_PRICES, agreement, capitalized, share};
use crate::report::{Item, Page, Stat};
use crate::text::plural;

/// So that a folder of bad files cannot swell the page.
const NOTES: usize = 40;

pub fn trust(overview: &Overview, page: &mut Page) {
    accuracy(overview, page);
    assumptions(overview, page);
}

fn accuracy(overview: &Overview, page: &mut Page) {
    let all = overview.grounds.validation;
    let reading = overview.grounds.reading;
    if all.compared == 0 {
        page.lead("No bill here can check the simulation. Log `response.usage` with each request of a conversation.");
    } else {
        page.lead("The savings above are simulated. As a check, the simulation predicted each request's cache read in these logs before seeing its bill.");
        let of = |count| format!("of {}", plural(count, "request"));
        page.items.push(Item::Stats(vec![
            Stat::new(
                "Exact to the token",
                share(all.exact, all.compared),
                of(all.compared),
            ),
            Stat::new(
                "Within 1% of the prompt",
                share(all.close, all.compared),
                of(all.compared),
            ),
            Stat::new(
                "Exact, among hits",
                share(reading.exact, reading.compared),
                of(reading.compared) + " that hit",
            ),
        ]));
    }
    if let Some(dollars) = blind_dollars(&all) {
        page.text(dollars);
    }
    if let Some(checked) = overview.strategies.agreement {
        let fitted =
            " Prefixes are inferred from these bills, so that proves less than the scores.";
        let caveat = if overview.layered { "" } else { fitted };
        page.text(agreement(checked) + caveat);
    }
}

/// These name files and quote parsers, so they stay closed until a reader asks.
fn assumptions(overview: &Overview, page: &mut Page) {
    let grounds = &overview.grounds;
    let mut list = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            let items = vec![Item::List(lines)];
            page.closed(title, Page { items });
        }
    };
    let warnings = &overview.warnings;
    let notes = warnings
        .iter()
        .take(NOTES)
        .map(|warning| sentence(&warning.message));
    let more = (warnings.len() > NOTES).then(|| {
        format!(
            "And {} more, which the command prints.",
            warnings.len() - NOTES
        )
    });
    list(
        &format!(
            "What was skipped or assumed in these logs: {}",
            plural(warnings.len(), "note")
        ),
        notes.chain(more).collect(),
    );

    let prices = grounds.prices.iter().map(|price| {
        let checked = price
            .checked
            .map_or("undated".to_owned(), |date| format!("checked on {date}"));
        format!(
            "From {}, {checked}.",
            price.source.as_deref().unwrap_or("a price list")
        )
    });
    let mut prices: Vec<String> = [LIST_PRICES.to_owned()].into_iter().chain(prices).collect();
    prices.dedup();
    list("Where the prices come from", prices);
    for rules in &grounds.providers {
        let checked = rules
            .checked
            .as_ref()
            .map_or(String::new(), |date| format!(", checked on {date}"));
        list(
            &format!(
                "What is assumed of the cache at {}{checked}",
                rules.provider
            ),
            rules.assumptions.clone(),
        );
    }
}

/// A message that opens with a file's or a model's name keeps its spelling.
fn sentence(message: &str) -> String {
    let opening = message.split(' ').next().unwrap_or_default();
    let is_word = opening.chars().all(char::is_alphabetic);
    format!(
        "{}.",
        if is_word {
            capitalized(message)
        } else {
            message.to_owned()
        }
    )
}

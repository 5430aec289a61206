//! Figures as a reader wants them.

use jiff::civil::Date;

use super::Page;
use crate::analysis::interval::{Estimate, Unit};
use crate::analysis::what_if::Agreement;
use crate::replay::Totals;
use crate::strategy::Effect;
use crate::units::Money;

pub const LIST_PRICES: &str = "Dollars are list prices on each request's date. On a subscription they are equivalents, not charges.";

pub const COSTS_MORE: &str = " On this traffic that costs more than it saves.";

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".to_owned(), |share| format!("{:.1}%", share * 100.0))
}

pub fn share(part: usize, whole: usize) -> String {
    percent((whole > 0).then(|| part as f64 / whole as f64))
}

/// A total that says so when models without a price are missing from it.
pub fn dollars(totals: &Totals) -> String {
    match totals.unpriced {
        0 => totals.usd.to_string(),
        all if all == totals.requests => "no price".to_owned(),
        _ => format!("≥{}", totals.usd),
    }
}

pub fn signed(amount: Money) -> String {
    format!("{}{amount}", if amount > Money::ZERO { "+" } else { "" })
}

/// `$12.00 (95% interval $9.10 to $15.30 over 40 sessions)`.
pub fn estimate(estimate: &Estimate) -> String {
    let Some(interval) = estimate.interval else {
        return format!("{} (one session, so no interval)", estimate.usd);
    };
    let unit = if interval.over == Unit::People {
        "people"
    } else {
        "sessions"
    };
    format!(
        "{} (95% interval {} to {} over {} {unit})",
        estimate.usd, interval.low, interval.high, interval.units
    )
}

/// How far a replay of the recorded settings is from the bill.
pub fn agreement(checked: Agreement) -> String {
    let Agreement {
        requests,
        whole,
        replayed_usd,
        billed_usd,
        ..
    } = checked;
    let distance = checked.excess().abs() * 100.0;
    if whole {
        return format!(
            "Replayed as recorded, this traffic costs {replayed_usd}; its bill was {billed_usd}, {distance:.2}% away."
        );
    }
    format!(
        "Not every request has a bill. For the {requests} with one, the replay is {distance:.2}% {} the bill of {billed_usd}.",
        if replayed_usd > billed_usd {
            "over"
        } else {
            "under"
        },
    )
}

/// Says so, before any saving, where the baseline is far from the bill or the cache cannot be predicted.
pub fn caution(checked: Option<Agreement>, page: &mut Page) {
    if let Some(far) = checked.filter(Agreement::is_far) {
        page.text(format!(
            "Take the savings below as rough. {}",
            agreement(far)
        ));
    }
    if checked.is_some_and(|checked| checked.best_effort) {
        page.text(
            "Some or all of this traffic goes to a cache that can miss even an unchanged prompt, \
             so a change may save less than is shown.",
        );
    }
}

/// What a change does to what the model sees, as a sentence.
pub fn effect(effect: Effect) -> &'static str {
    match effect {
        Effect::None => "The model sees the same prompt.",
        Effect::Moves => "The model sees the same content, in another place or form.",
        Effect::Freezes => "The model sees an older version of what had changed.",
        Effect::Removes => "The model sees less.",
    }
}

/// A name of at most `length` characters. The middle goes, since paths and ids differ at their ends.
pub fn clipped(name: &str, length: usize) -> String {
    let count = name.chars().count();
    if count <= length {
        return name.to_owned();
    }
    let head = length / 2;
    let tail = length.saturating_sub(1) / 2;
    name.chars()
        .take(head)
        .chain(['…'])
        .chain(name.chars().skip(count - tail))
        .collect()
}

/// `1 Jun 2026`, `1 to 5 Jun 2026`, `30 Dec 2025 to 5 Jan 2026`.
pub fn days([first, last]: [Date; 2]) -> String {
    let opening = match (first.year() == last.year(), first.month() == last.month()) {
        _ if first == last => "",
        (true, true) => "%-d to ",
        (true, false) => "%-d %b to ",
        (false, _) => "%-d %b %Y to ",
    };
    format!("{}{}", first.strftime(opening), last.strftime("%-d %b %Y"))
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

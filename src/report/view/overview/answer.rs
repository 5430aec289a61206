//! The top of the report: what was spent, how much can be saved, and how sure that is. Its words
//! need no knowledge of caching.

use super::{has_prices, with_share};
use crate::analysis::overview::{Overview, Purpose, Saving};
use crate::report::words::days;
use crate::report::{Item, Page};
use crate::strategy::Effect;
use crate::text::listed;
use crate::text::plural;
use crate::warning::WarningKind;

/// Where the simulation predicts a smaller share of the bills closely, its savings are rough.
const MOSTLY_RIGHT: f64 = 0.8;

pub fn headline(overview: &Overview, page: &mut Page) {
    page.items.push(Item::Title(
        "Prompt cache report".to_owned(),
        scope(overview),
    ));
    if !has_prices(&overview.strategies.recorded) {
        page.lead("No model in these logs has a price, so their cost is unknown.");
        return page.text("Add a price with `--prices` to see dollars.");
    }
    page.lead(format!("{}\n{}", spent(overview), savable(overview)));
    let sentences: Vec<String> = [roughness(overview), largest_part(overview), terms(overview)]
        .into_iter()
        .flatten()
        .collect();
    if !sentences.is_empty() {
        page.text(sentences.join(" "));
    }
    page.note(meaning_of_dollars(overview).join(" "));
}

fn warns(overview: &Overview, kind: WarningKind) -> bool {
    overview.warnings.iter().any(|warning| warning.kind == kind)
}

/// `120 requests in 4 sessions, 1 to 5 Jun 2026 (UTC)`.
fn scope(overview: &Overview) -> String {
    let noun = if warns(overview, WarningKind::Demo) {
        "synthetic request"
    } else {
        "request"
    };
    let period = overview.dates.map_or(String::new(), |dates| {
        format!(", {} ({})", days(dates), overview.time_zone)
    });
    format!(
        "{} in {}{period}",
        plural(overview.requests, noun),
        plural(overview.session_count, "session")
    )
}

fn spent(overview: &Overview) -> String {
    let usd = overview.spent.usd;
    if overview.spent.simulated == overview.requests {
        format!("These requests would cost about {usd}.")
    } else if overview.spent.simulated > 0 || warns(overview, WarningKind::PossibleCopies) {
        format!("You spent about {usd}.")
    } else if !omissions(overview).is_empty() {
        format!("You spent at least {usd}.")
    } else {
        format!("You spent {usd}.")
    }
}

fn savable(overview: &Overview) -> String {
    match overview.savings.last() {
        Some(most) => format!(
            "About {} of it can be saved.",
            with_share(most.usd, overview)
        ),
        None if overview.ttl.clients.iter().any(|it| it.is_mostly_unpriced) => {
            "Many requests have no price, so their savings are given as shares.".to_owned()
        }
        None if overview.context.clients.iter().any(|it| it.is_limited) => {
            "What a compaction limit could have saved of it is past.".to_owned()
        }
        None => "Nothing that was tried would save much of it.".to_owned(),
    }
}

fn largest_part(overview: &Overview) -> Option<String> {
    let [(purpose, usd), ..] = overview.spent.purposes?.ranked();
    // Bills that are a small part of the total say little of where it went.
    if overview.spent.simulated * 2 > overview.requests {
        return None;
    }
    let what = match purpose {
        Purpose::Reread => {
            "reading old text again, since each request resends all that came before"
        }
        Purpose::Resent => {
            "repeated text that the provider could have reused at a discount, and did not"
        }
        Purpose::NewText => "text that was sent for the first time",
        Purpose::Output => "the model's replies",
    };
    Some(format!(
        "The largest part, {}, paid for {what}.",
        with_share(usd, overview)
    ))
}

/// What the headline's saving takes, and what is left of it for a reader who will not pay that price.
fn terms(overview: &Overview) -> Option<String> {
    let most = overview.savings.last()?;
    let takes = format!("The saving comes from {}", numbers(most));
    let price = match most.effect {
        Effect::None => return Some(format!("{takes}, and the model sees the same prompts.")),
        Effect::Moves => {
            return Some(format!(
                "{takes}, and the model still sees all that it does now."
            ));
        }
        Effect::Freezes => "leaves part of the prompt as it was when a session began",
        Effect::Removes => "shows the model less of its history",
    };
    let harmless = overview
        .savings
        .iter()
        .rfind(|it| it.effect <= Effect::Moves);
    let otherwise = match harmless {
        Some(saving) => format!(
            "Without that, {} can be saved, by {}.",
            with_share(saving.usd, overview),
            numbers(saving)
        ),
        None => "Without that, little can be saved.".to_owned(),
    };
    Some(format!("{takes}, and {price}. {otherwise}"))
}

/// `change 1`, or `changes 1 and 3`.
fn numbers(saving: &Saving) -> String {
    let numbers = saving.changes.iter().map(|place| (place + 1).to_string());
    let noun = if saving.changes.len() == 1 {
        "change"
    } else {
        "changes"
    };
    format!("{noun} {}", listed(numbers.collect()))
}

/// Why the savings are rough, if they are.
fn roughness(overview: &Overview) -> Option<String> {
    let score = overview.grounds.validation;
    let reason = match overview.strategies.agreement {
        None => "no bill in these logs can check the simulation".to_owned(),
        Some(far) if far.is_far() => format!(
            "the simulation puts a bill of {} at {}",
            far.billed_usd, far.replayed_usd
        ),
        Some(_) if (score.close as f64) < MOSTLY_RIGHT * score.compared as f64 => format!(
            "the simulation came close to only {} of {}",
            score.close,
            plural(score.compared, "bill")
        ),
        Some(_) if !overview.ttl.timed => "the logs do not say when requests were sent".to_owned(),
        Some(_) if warns(overview, WarningKind::GuessedPrompts) => {
            "which calls share a system prompt is a guess, so there may be none".to_owned()
        }
        Some(_) => return None,
    };
    Some(format!("Take the savings as rough: {reason}."))
}

/// What the total leaves out.
fn omissions(overview: &Overview) -> Vec<String> {
    let mut omissions = Vec::new();
    if let unpriced @ 1.. = overview.strategies.recorded.unpriced {
        omissions.push(format!("{} without a price", plural(unpriced, "request")));
    }
    // A logged request without a bill raises this warning too, and is simulated.
    if warns(overview, WarningKind::LowerBound) && overview.spent.simulated == 0 {
        omissions.push("calls whose cost was not logged".to_owned());
    }
    if warns(overview, WarningKind::BadLines) || warns(overview, WarningKind::Unreadable) {
        omissions.push("parts of the logs that could not be read".to_owned());
    }
    omissions
}

fn meaning_of_dollars(overview: &Overview) -> Vec<String> {
    let billed = &overview.cost.totals;
    let mut sentences = vec!["Dollars are list prices.".to_owned()];
    if !overview.is_application {
        sentences.push("On a subscription they are equivalents, not charges.".to_owned());
    }
    match overview.spent.simulated {
        0 => {}
        _ if billed.requests == 0 => sentences.push("The logs hold no bills.".to_owned()),
        all if all == overview.requests => sentences.push(format!(
            "The logs do not say what was cached, so that is simulated; with no cache the cost is {}.",
            billed.usd
        )),
        some => sentences.push(format!(
            "The bills come to {}, and the rest is simulated for {} without one.",
            billed.usd,
            plural(some, "request")
        )),
    }
    let omissions = omissions(overview);
    if warns(overview, WarningKind::PossibleCopies) {
        sentences.push("Some calls may be counted twice.".to_owned());
    }
    if !omissions.is_empty() {
        sentences.push(format!(
            "The total is a lower bound: it leaves out {}.",
            listed(omissions)
        ));
    }
    sentences
}

//! The top of the report: the verdict, three figures, and what to change.

use super::has_prices;
use crate::analysis::explain::Cause;
use crate::analysis::overview::{Change, Overview, Remedy};
use crate::report::words::{capitalized, caution, days, dollars, effect, percent};
use crate::report::{Item, Page, Stat};
use crate::text::plural;
use crate::units::Money;
use crate::warning::WarningKind;

/// Less than this share of the bill is no headline.
const HEADLINE: f64 = 0.02;

pub fn headline(overview: &Overview, page: &mut Page) {
    let is_demo = overview
        .warnings
        .iter()
        .any(|warning| warning.kind == WarningKind::Demo);
    let counts = format!(
        "{} in {}",
        plural(
            overview.requests,
            if is_demo {
                "synthetic request"
            } else {
                "request"
            }
        ),
        plural(overview.session_count, "session")
    );
    let about = overview
        .dates
        .map_or(counts.clone(), |dates| format!("{counts}, {}", days(dates)));
    page.items
        .push(Item::Title("Prompt cache report".to_owned(), about));
    caution(overview.strategies.agreement, page);
    page.lead(verdict(overview));
    page.items.push(Item::Stats(stats(overview)));
}

fn verdict(overview: &Overview) -> String {
    let (recorded, cost) = (&overview.strategies.recorded, &overview.cost);
    if !has_prices(recorded) {
        return "No model in these logs has a price, so only tokens are counted.".to_owned();
    }
    let share = |usd: Money, of: Money| usd.share_of(of).unwrap_or(0.0);
    let whole = |share: f64| format!("{:.0}%", share * 100.0);
    let saved = share(cost.spend.saved_usd, cost.totals.usd + cost.spend.saved_usd);
    let so_far = match cost.totals.hit_rate().filter(|_| has_prices(&cost.totals)) {
        None => "These logs do not say what was cached.".to_owned(),
        Some(_) if saved <= -0.005 => format!("Caching added {} to this bill.", whole(-saved)),
        Some(_) if saved < 0.005 => "Caching made no difference to this bill.".to_owned(),
        Some(_) => format!("Caching cut this bill by {}.", whole(saved)),
    };
    let bill = recorded.usd;
    let lost = share(overview.waste.lost_usd, bill);
    let first_uses = overview
        .waste
        .causes
        .iter()
        .find(|group| group.cause == Cause::Cold);
    let cold = first_uses.map_or(0.0, |group| share(group.usd, bill));
    let best = overview.changes.iter().find(|change| !change.ceiling);
    let what = match best.map(|change| &change.remedy) {
        Some(Remedy::Strategy { .. }) => "A better strategy",
        _ => "One change",
    };
    let ahead = match best.map(|change| share(change.usd, bill)) {
        Some(gain) if gain >= HEADLINE && saved >= 0.005 => {
            format!("{what} would take {} off the rest.", whole(gain))
        }
        Some(gain) if gain >= HEADLINE => format!("{what} would save {}.", whole(gain)),
        _ if lost - cold < HEADLINE => "No change that was tried would save much.".to_owned(),
        _ if saved >= 0.005 => format!("Misses make up {} of the rest.", whole(lost)),
        _ => format!("Misses make up {} of the cost.", whole(lost)),
    };
    format!("{so_far} {ahead}")
}

fn stats(overview: &Overview) -> Vec<Stat> {
    let (cost, waste, recorded) = (
        &overview.cost,
        &overview.waste,
        &overview.strategies.recorded,
    );
    let rate = |rate| format!("{} of prompt tokens read from the cache", percent(rate));
    let (totals, saved) = (&cost.totals, cost.spend.saved_usd);
    let priced = |usd: Money| {
        if has_prices(recorded) {
            usd.to_string()
        } else {
            "-".to_owned()
        }
    };
    let tokens = match totals.unpriced {
        some if some > 0 && has_prices(totals) => {
            format!("and more for {} without a price", plural(some, "request"))
        }
        _ if totals.requests < recorded.requests && has_prices(totals) => {
            let unbilled = plural(recorded.requests - totals.requests, "request");
            format!("and more for {unbilled} without a bill")
        }
        _ => format!(
            "for {} tokens in and {} out",
            totals.tokens.prompt(),
            totals.tokens.output
        ),
    };
    let misses = format!(
        "over the price of hits, in {}",
        plural(waste.misses, "request")
    );
    let [spent, saved] = match totals.hit_rate() {
        None => [
            match totals.requests {
                0 => Stat::new("Spent", "-", "the logs hold no bills"),
                _ => Stat::new("With no cache", dollars(totals), tokens),
            },
            Stat::new(
                "With a simulated cache",
                dollars(recorded),
                rate(recorded.hit_rate()),
            ),
        ],
        hit_rate => [
            Stat::new("Spent", dollars(totals), tokens),
            match saved < Money::ZERO {
                true => Stat::new("Added by caching", saved.abs(), rate(hit_rate)),
                false => Stat::new("Saved by caching", priced(saved), rate(hit_rate)),
            },
        ],
    };
    vec![
        spent,
        saved,
        Stat::new("Wasted on misses", priced(waste.lost_usd), misses),
    ]
}

pub fn changes(overview: &Overview, page: &mut Page) {
    if !has_prices(&overview.strategies.recorded) {
        page.text("Add a price with `--prices` to see what each change is worth.");
    } else if overview.changes.is_empty() {
        page.text("No other TTL, and no fix for a miss, would save enough to be worth the change.");
    } else {
        let steps = overview
            .changes
            .iter()
            .map(|change| step(change, overview.layered));
        page.items.push(Item::Steps(steps.collect()));
    }
    ttl_kept(overview)
        .into_iter()
        .for_each(|text| page.text(text));
}

fn ttl_kept(overview: &Overview) -> Option<String> {
    let [only] = overview.ttl.weighed().collect::<Vec<_>>()[..] else {
        return None;
    };
    let advice = &only.advice;
    let is_kept = advice.recorded_usd > Money::ZERO && advice.saving.usd <= Money::ZERO;
    // A whole strategy names its TTLs itself.
    let is_fix = matches!(overview.changes.first()?.remedy, Remedy::Fix { .. });
    let best = advice.best()?;
    (is_kept && is_fix)
        .then(|| format!("No TTL setting saves anything. The best is {}.", best.about))
}

fn step(change: &Change, layered: bool) -> Stat {
    let worth = format!(
        "saves {}{}",
        if change.ceiling { "up to " } else { "" },
        change.usd
    );
    match &change.remedy {
        Remedy::Strategy { rearranges } => {
            let label = if *rearranges {
                "Lay the prompt out for the cache"
            } else {
                "Cache other parts of the prompt"
            };
            Stat::new(
                label,
                worth,
                format!("{} {}", change.setting, effect(change.effect)),
            )
        }
        Remedy::Ttl {
            about, sure, title, ..
        } => {
            let doubt = if *sure {
                ""
            } else {
                " The saving rests on few sessions."
            };
            Stat::new(
                format!("In {title}, use {about}"),
                worth,
                format!("Set {}.{doubt}", change.setting),
            )
        }
        Remedy::Fix {
            cause,
            misses,
            layer,
        } => {
            let place = layer
                .as_ref()
                .filter(|_| layered)
                .map_or(String::new(), |layer| format!(", chiefly `{layer}`"));
            let seen = format!(
                "{}: {}{place}.",
                capitalized(cause.about()),
                plural(*misses, "request")
            );
            // A fix stands first here, so it must say which value or layer it means.
            let mut fix = change.setting.trim_end_matches('.').to_owned();
            for (name, noun) in layer
                .iter()
                .flat_map(|name| [(name, "value"), (name, "layer")])
            {
                fix = fix.replace(&format!("the {noun} "), &format!("the {name} {noun} "));
            }
            Stat::new(fix, worth, seen)
        }
    }
}

pub fn caveats(overview: &Overview, page: &mut Page) {
    let changes = &overview.changes;
    let notes = [
        (
            !changes.is_empty(),
            "Dollars are list prices, for the whole period.",
        ),
        (
            changes.iter().any(|change| change.ceiling),
            "“Up to” is all that those misses cost.",
        ),
        (
            changes.len() > 1,
            "Each saving is for that change alone, so they do not add up.",
        ),
    ];
    let notes: Vec<&str> = notes
        .iter()
        .filter(|note| note.0)
        .map(|note| note.1)
        .collect();
    if !notes.is_empty() {
        page.note(notes.join(" "));
    }
}

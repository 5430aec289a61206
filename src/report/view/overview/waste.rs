//! Misses by cause and by layer.

use super::{CONTEXT_HEADING, TTL_HEADING, bar, has_prices};
use crate::analysis::explain::{Cause, Group};
use crate::analysis::overview::Overview;
use crate::report::chart::{Bar, Bars, Chart, Color};
use crate::report::words::capitalized;
use crate::report::{Figure, Item, Page, Table};
use crate::text::plural;
use crate::units::Money;

pub fn cause_name(cause: Cause) -> String {
    cause.to_string().replace('_', " ")
}

pub fn waste(overview: &Overview, page: &mut Page) {
    let waste = &overview.waste;
    if waste.causes.is_empty() {
        return page.lead("It never did: no request paid again for what an earlier one had sent.");
    }
    let priced = has_prices(&overview.strategies.recorded);
    let mut lead = format!(
        "A miss is a request that pays in full for text that a cache could have held. These logs have {}.",
        waste.misses
    );
    if priced {
        lead += &format!(
            " They cost {} more than hits would have. What a fix can save of that is given with each cause.",
            waste.lost_usd
        );
    }
    page.lead(lead);
    page.figure(by_cause(&waste.causes, priced));
    let fixes = waste.causes.iter().map(|group| {
        let about = capitalized(group.cause.about());
        (
            cause_name(group.cause),
            format!("{about}. {}", advice(group, priced)),
        )
    });
    page.items.push(Item::Terms(fixes.collect()));
    if !overview.layered {
        return page.note("These logs do not show what is in a prompt. Log request bodies to see which part of it changed.");
    }
    let mut layers = Table::new(&["part of the prompt", "cause", ">misses", ">extra cost"]);
    for group in &waste.causes {
        for loss in &group.layers {
            let usd = amount(Some(loss.usd), priced);
            layers.row(&[&loss.layer, &cause_name(group.cause), &loss.count, &usd]);
        }
    }
    if !layers.rows.is_empty() {
        page.table(layers);
    }
    page.note("`cachereplay explain` lists each miss, with the first byte that differed.");
}

fn amount(usd: Option<Money>, priced: bool) -> String {
    match usd {
        Some(usd) if priced => usd.to_string(),
        _ => "-".to_owned(),
    }
}

/// A fix that would cost more than it saves is no advice, and TTLs and compaction are each
/// advised in one place only.
fn advice(group: &Group, priced: bool) -> String {
    match (group.cause, group.saving_usd) {
        (Cause::Cold, _) => "It needs no fix.".to_owned(),
        (Cause::Compaction, _) => format!(
            "That is the price of a shorter history, which is weighed under “{CONTEXT_HEADING}”."
        ),
        (Cause::Expired, Some(_)) => {
            format!("Whether a longer TTL would pay is weighed under “{TTL_HEADING}”.")
        }
        (_, Some(loss)) if loss < Money::ZERO => {
            "Leave it: on these logs its fix would cost more than it saves.".to_owned()
        }
        (_, Some(saving)) if priced && saving > Money::ZERO => {
            format!("{} That saves {saving}.", group.fix)
        }
        _ => match group.fix.strip_prefix("None") {
            Some(rest) => format!("No fix{rest}"),
            None => group.fix.clone(),
        },
    }
}

fn by_cause(causes: &[Group], priced: bool) -> Figure {
    let mut table = Table::new(&["cause", ">misses", ">extra cost", ">its fix saves"]);
    let mut bars = Vec::new();
    for group in causes {
        let name = cause_name(group.cause);
        let saving = match group.saving_usd {
            Some(loss) if priced && loss < Money::ZERO => "nothing".to_owned(),
            saving => amount(saving, priced),
        };
        table.row(&[
            &name,
            &group.count,
            &amount(Some(group.usd), priced),
            &saving,
        ]);
        let color = if group.cause == Cause::Cold {
            Color::Grey
        } else {
            Color::Red
        };
        let count = plural(group.count, "request");
        let (length, value) = if priced {
            (group.usd.usd(), format!("{} in {count}", group.usd))
        } else {
            (group.count as f64, count)
        };
        bars.push(Bar {
            length,
            value,
            ..bar(name, group.usd, color)
        });
    }
    let legend = vec![(Color::Red, "paid again"), (Color::Grey, "first use")];
    Figure {
        title: "Misses by cause".to_owned(),
        chart: Chart::Bars(Bars { bars, legend }),
        table,
    }
}

//! Misses by cause and by layer.

use super::{bar, has_prices};
use crate::analysis::explain::{Cause, Group};
use crate::analysis::overview::Overview;
use crate::report::chart::{Bar, Chart, Color};
use crate::report::words::{COSTS_MORE, capitalized};
use crate::report::{Figure, Item, Page, Table};
use crate::text::plural;
use crate::units::Money;

pub fn waste(overview: &Overview, page: &mut Page) {
    let waste = &overview.waste;
    if waste.causes.is_empty() {
        return page.lead("Nothing did: no request paid again for what an earlier one had sent.");
    }
    let priced = has_prices(&overview.strategies.recorded);
    let cost = format!(", which cost {} more than hits would have", waste.lost_usd);
    let fault = match waste.causes.iter().find(|group| group.cause != Cause::Cold) {
        Some(chief) => format!("The chief fault was {}.", chief.cause.about()),
        None => "Nothing broke it: every prompt has to be paid for once.".to_owned(),
    };
    let (misses, cost) = (
        plural(waste.misses, "request"),
        if priced { &cost } else { "" },
    );
    page.lead(format!("{misses} missed the cache{cost}. {fault}"));
    let name = |group: &Group| group.cause.to_string().replace('_', " ");
    let or_dash = |usd: Option<Money>| {
        usd.filter(|_| priced)
            .map_or("-".to_owned(), |usd| usd.to_string())
    };
    let mut table = Table::new(&["cause", ">requests", ">wasted", ">its fix saves"]);
    let mut layers = Table::new(&["layer", "cause", ">requests", ">wasted"]);
    let (mut bars, mut fixes) = (Vec::new(), Vec::new());
    for group in &waste.causes {
        table.row(&[
            &name(group),
            &group.count,
            &or_dash(Some(group.usd)),
            &or_dash(group.saving_usd),
        ]);
        let color = if group.cause == Cause::Cold {
            Color::Grey
        } else {
            Color::Red
        };
        let (bar, count) = (
            bar(name(group), group.usd, color),
            plural(group.count, "request"),
        );
        bars.push(match priced {
            true => Bar {
                value: format!("{} in {count}", group.usd),
                ..bar
            },
            false => Bar {
                value: count,
                length: group.count as f64,
                ..bar
            },
        });
        let about = capitalized(group.cause.about());
        let fix = if group.cause == Cause::Cold {
            "It needs no fix."
        } else {
            &group.fix
        };
        let is_loss = group.saving_usd.is_some_and(|saving| saving < Money::ZERO);
        let caveat = if is_loss { COSTS_MORE } else { "" };
        fixes.push((name(group), format!("{about}. {fix}{caveat}")));
        for loss in &group.layers {
            layers.row(&[
                &loss.layer,
                &name(group),
                &loss.count,
                &or_dash(Some(loss.usd)),
            ]);
        }
    }
    page.figure(Figure {
        title: "Waste by cause".to_owned(),
        chart: Chart::Bars(bars),
        table,
    });
    page.items.push(Item::Terms(fixes));
    if !layers.rows.is_empty() {
        page.table(layers);
    }
    page.note(match overview.layered {
        true => "`cachereplay explain` lists each miss, with the first byte that differed.",
        false => "These logs do not show what is in a prompt. Log request bodies to see which layer broke it.",
    });
}

use crate::analysis::compare::{Cell, Comparison};
use crate::replay::Totals;
use crate::report::words::{
    LIST_PRICES, agreement, caution, dollars, effect, estimate, percent, signed,
};
use crate::report::{Page, Table};
use crate::strategy::Effect;
use crate::text::plural;
use crate::units::Money;

pub fn compare(comparison: &Comparison) -> Page {
    let mut page = Page::default();
    match &comparison.against {
        Some(other) => {
            let each = |totals: &Totals| totals.usd.times(1.0 / totals.requests as f64);
            let first = each(&comparison.recorded);
            let second = each(&other.recorded);
            page.lead(format!("As recorded, a request costs {first:.4} in the first recording and {second:.4} in the second"));
            for (name, part) in [("First", comparison), ("Second", other)] {
                page.heading(format!(
                    "{name} recording: {}",
                    plural(part.recorded.requests, "request")
                ));
                caution(part.agreement, &mut page);
                ranking(part, &mut page);
            }
        }
        None => {
            caution(comparison.agreement, &mut page);
            winner(comparison, &mut page);
            ranking(comparison, &mut page);
        }
    }
    page.note(format!(
        "Costs are simulated. Tokens recomputed stand in for latency. {LIST_PRICES}"
    ));
    page
}

fn winner(comparison: &Comparison, page: &mut Page) {
    let keeps_context = |cell: &&Cell| !cell.is_floor && cell.effect <= Effect::Moves;
    let Some(best) = comparison.rows.iter().find(keeps_context) else {
        return;
    };
    let name = label(best, comparison);
    let recorded = dollars(&comparison.recorded);
    match best.vs_recorded {
        _ if best.totals.unpriced == best.totals.requests => {
            page.lead("Without prices, only tokens can be compared");
            page.text(
                "Give the models a price with --prices, or price them as another with --model.",
            );
        }
        Some(change) if change.usd >= Money::ZERO => {
            page.lead(format!(
                "Nothing here that keeps all context beats the recorded {recorded}"
            ));
        }
        None if best.totals.unpriced > comparison.recorded.unpriced => {
            page.lead("Some models have no price, so these costs cannot be ranked");
        }
        change => {
            let cost = dollars(&best.totals);
            page.lead(format!(
                "Cheapest with all context kept: {name}, {cost} against {recorded} as recorded"
            ));
            if let Some(change) = change {
                page.text(format!(
                    "The change is {}. {}",
                    estimate(&change),
                    effect(best.effect)
                ));
            }
        }
    }
}

/// The parts of a cell's name in which the rows differ.
pub fn label(cell: &Cell, comparison: &Comparison) -> String {
    let parts: [fn(&Cell) -> &str; 4] = [
        |cell| &cell.strategy,
        |cell| &cell.provider,
        |cell| &cell.model,
        |cell| &cell.ttl,
    ];
    let varies = |part: &fn(&Cell) -> &str| {
        comparison
            .rows
            .iter()
            .any(|other| part(other) != part(cell))
    };
    let names: Vec<&str> = parts
        .into_iter()
        .filter(varies)
        .map(|part| part(cell))
        .collect();
    if names.is_empty() {
        cell.strategy.clone()
    } else {
        names.join(" ")
    }
}

fn ranking(comparison: &Comparison, page: &mut Page) {
    let mut table = Table::new(&[
        "",
        ">cost",
        ">hit rate",
        ">recomputed",
        ">change",
        ">±95%",
        ">vs floor",
    ]);
    let mut removed = Table::new(&[
        "~ removes context, so an estimate",
        ">tokens removed",
        ">change",
    ]);
    for cell in &comparison.rows {
        let name = format!("{}{}", label(cell, comparison), sign(cell.effect));
        let or_dash = |text: Option<String>| text.unwrap_or("-".to_owned());
        let difference = or_dash(cell.vs_recorded.map(|difference| signed(difference.usd)));
        let spread = cell
            .vs_recorded
            .and_then(|difference| difference.interval)
            .map(|range| (range.high - range.low).times(0.5).to_string());
        let over = cell
            .over_hindsight_usd
            .and_then(|over| over.share_of(cell.totals.usd - over))
            .map(|share| format!("{:+.0}%", share * 100.0));
        let hit_rate = format!(
            "{}{}",
            if cell.ceiling { "≤" } else { "" },
            percent(cell.totals.hit_rate())
        );
        table.row(&[
            &name,
            &dollars(&cell.totals),
            &hit_rate,
            &cell.recomputed_tokens,
            &difference,
            &or_dash(spread),
            &or_dash(over),
        ]);
        if !cell.removed_tokens.is_zero() {
            removed.row(&[&label(cell, comparison), &cell.removed_tokens, &difference]);
        }
    }
    page.table(table);
    if !removed.rows.is_empty() {
        page.table(removed);
    }
    let mut notes = vec![
        "The change is from a replay as recorded. The floor is hindsight on the recorded prompts; a better layout can go below it."
            .to_owned(),
    ];
    for seen in [Effect::Moves, Effect::Freezes] {
        if comparison.rows.iter().any(|cell| cell.effect == seen) {
            notes.push(format!("{} {}", sign(seen), effect(seen)));
        }
    }
    notes.extend(
        comparison
            .agreement
            .filter(|it| !it.is_far())
            .map(agreement),
    );
    page.note_lines(notes);
}

/// What follows a row's name, to show its effect.
fn sign(effect: Effect) -> &'static str {
    match effect {
        Effect::None => "",
        Effect::Moves => "*",
        Effect::Freezes => "^",
        Effect::Removes => "~",
    }
}

//! What other strategies and providers would have cost. `compare --plot` draws the same figures.

use super::{AS_RECORDED, NO_PRICES, bar, has_prices};
use crate::analysis::compare::{Cell, Comparison};
use crate::analysis::optimize::{Part, PromptOutline};
use crate::analysis::overview::Overview;
use crate::replay::Totals;
use crate::report::chart::{Bar, Bars, Chart, Color};
use crate::report::view::compare::label;
use crate::report::words::{dollars, effect, estimate, percent};
use crate::report::{Code, Figure, Item, Page, Table};
use crate::strategy::{Effect, StrategyFile};

const ESTIMATE: &str = "estimate";
const BEST_CASE: &str = "best case";

struct Row<'a> {
    name: String,
    totals: &'a Totals,
    marks: Vec<&'static str>,
    color: Color,
}

pub fn compare_figures(comparison: &Comparison) -> Vec<Figure> {
    let parts = match &comparison.against {
        Some(other) => vec![
            ("Cost of the first recording", comparison),
            ("Cost of the second", other),
        ],
        None => vec![("Simulated cost, cheapest first", comparison)],
    };
    let priced = parts
        .into_iter()
        .filter(|(_, part)| part.rows.iter().any(|cell| has_prices(&cell.totals)));
    priced
        .map(|(title, part)| ranking(title, part, |cell| label(cell, part)))
        .collect()
}

fn is_recorded(cell: &Cell, comparison: &Comparison) -> bool {
    cell.strategy == "recorded" && cell.totals == comparison.recorded
}

/// What sets a row apart from a plain saving.
fn marks(cell: &Cell) -> Vec<&'static str> {
    let seen = match cell.effect {
        Effect::None => None,
        Effect::Moves => Some("changes what the model sees: order"),
        Effect::Freezes => Some("changes what the model sees: older text"),
        Effect::Removes => Some("changes what the model sees: less text"),
    };
    let is_estimate = cell.other_model || !cell.removed_tokens.is_zero();
    let is_best_case =
        cell.is_floor || cell.provider == "ideal" || (cell.ceiling && cell.strategy != "none");
    [
        seen,
        is_estimate.then_some(ESTIMATE),
        is_best_case.then_some(BEST_CASE),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// What was recorded stands out, and the yardsticks stand back.
fn ranking(title: &str, comparison: &Comparison, name: impl Fn(&Cell) -> String) -> Figure {
    let priced = comparison.rows.iter().filter(|it| has_prices(&it.totals));
    let mut rows: Vec<Row<'_>> = priced
        .map(|cell| {
            let is_yardstick = cell.is_floor || cell.strategy == "none" || cell.provider == "ideal";
            let (color, marks) = if is_recorded(cell, comparison) {
                (Color::Orange, Vec::new())
            } else if is_yardstick {
                (Color::Grey, marks(cell))
            } else {
                (Color::Blue, marks(cell))
            };
            Row {
                name: name(cell),
                totals: &cell.totals,
                marks,
                color,
            }
        })
        .collect();
    if has_prices(&comparison.recorded) && rows.iter().all(|row| row.color != Color::Orange) {
        rows.push(Row {
            name: AS_RECORDED.to_owned(),
            totals: &comparison.recorded,
            marks: Vec::new(),
            color: Color::Orange,
        });
    }
    rows.sort_by_key(|row| row.totals.usd);
    let mut table = Table::new(&["", ">cost", ">hit rate", "note"]);
    let mut bars = Vec::new();
    for Row {
        name,
        totals,
        marks,
        color,
    } in rows
    {
        let value = dollars(totals);
        table.row(&[
            &name,
            &value,
            &percent(totals.hit_rate()),
            &marks.join("; "),
        ]);
        bars.push(Bar {
            value,
            marks,
            ..bar(name, totals.usd, color)
        });
    }
    let legend = vec![
        (Color::Orange, "what happened"),
        (Color::Blue, "an alternative"),
        (Color::Grey, "a yardstick"),
    ];
    Figure {
        title: title.to_owned(),
        chart: Chart::Bars(Bars { bars, legend }),
        table,
    }
}

pub fn strategies(overview: &Overview, page: &mut Page) {
    let comparison = &overview.strategies;
    if !has_prices(&comparison.recorded) {
        return page.note(NO_PRICES);
    }
    page.lead("A strategy is how a client orders a prompt and which parts it asks the provider to cache. Each was replayed on these requests.");
    let name = |cell: &Cell| match &*cell.strategy {
        "recorded" => AS_RECORDED.to_owned(),
        name => name.to_owned(),
    };
    page.figure(ranking("Cost under each strategy", comparison, name));
    let presets = comparison
        .rows
        .iter()
        .filter(|it| it.strategy != "recorded");
    let described = presets.filter_map(|cell| {
        let about = StrategyFile::listed(&cell.strategy).ok()?.about;
        Some((cell.strategy.clone(), about + "."))
    });
    page.items.push(Item::Terms(described.collect()));
    if let Some(optimum) = &overview.optimum
        && !optimum.changes.is_empty()
    {
        page.text(format!(
            "The best strategy that `cachereplay optimize` finds costs {}. It saves {}. {}",
            dollars(&optimum.best),
            estimate(&optimum.saving),
            effect(optimum.effect)
        ));
        page.items.push(Item::List(optimum.changes.clone()));
        if let Some(freeze) = optimum.freezing.iter().max_by_key(|it| it.saving_usd) {
            page.text(format!(
                "Freezing {} for the length of a session would save {} more, but the model would miss its later changes. `cachereplay optimize --allow-freeze` searches that.",
                freeze.layer, freeze.saving_usd
            ));
        }
        outlines(&optimum.outlines, page);
        let file = Code {
            place: "For `--strategy`, or `cachereplay plan`:".to_owned(),
            lines: optimum.strategy.lines().map(str::to_owned).collect(),
            note: None,
        };
        page.closed(
            "Its strategy file",
            Page {
                items: vec![Item::Code(file)],
            },
        );
    }
    page.note(if overview.layered {
        "Hindsight is the floor for the prompts as they were sent; a better order can go below it."
    } else {
        "These logs do not show a prompt's layers, so only markers were varied, and some caches need none. To rank whole layouts, log request bodies or pass `--profile`."
    });
}

/// A typical request of each prompt, part by part, with a column for each layout.
fn outlines(outlines: &[PromptOutline], page: &mut Page) {
    let cell = |part: Option<&Part>| {
        part.map_or(String::new(), |part| {
            let marker = part
                .marker
                .map_or(String::new(), |ttl| format!(" ◂ cached to here for {ttl}"));
            format!("{} ({}){marker}", part.name, part.tokens)
        })
    };
    for outline in outlines {
        let mut table = Table::new(&["now (tokens)", "with the best strategy"]);
        for row in 0..outline.before.len().max(outline.after.len()) {
            table.row(&[
                &cell(outline.before.get(row)),
                &cell(outline.after.get(row)),
            ]);
        }
        let title = format!("A typical request before and after ({})", outline.prompt);
        page.closed(
            title,
            Page {
                items: vec![Item::Table(table)],
            },
        );
    }
}

pub fn providers(overview: &Overview, page: &mut Page) {
    page.lead("The same tokens at the same times, under each provider's cache rules and prices.");
    let name = |cell: &Cell| match (&*cell.provider, &*cell.model) {
        ("ideal", _) => "ideal: nothing expires".to_owned(),
        (provider, _) if is_recorded(cell, &overview.providers) => {
            format!("{provider}, {AS_RECORDED}")
        }
        (provider, "recorded") => provider.to_owned(),
        (provider, model) => format!("{provider}: {model}"),
    };
    page.figure(ranking("Cost at each provider", &overview.providers, name));
    page.note("Most of these differences are the price of another model, whose answers would differ. An estimate counts tokens for another model. A best case takes a cache that promises nothing to work every time. `cachereplay compare --provider` takes more.");
}

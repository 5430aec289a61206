use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use crate::analysis::listing::{ModelEntry, Models, Providers};
use crate::price::{Period, Rates};
use crate::provider::{Mechanism, Rules};
use crate::report::{Page, Table};
use crate::units::{Rate, Time, Tokens};

/// With no more models than this, each is shown with its tiers and its history.
const IN_FULL: usize = 4;
const LONGER_THAN_ANY_PROMPT: Tokens = Tokens(1_000_000_000);
const RATES: [&str; 5] = [">input", ">output", ">read", ">write", ">long write"];

pub fn providers(result: &Providers<'_>) -> Page {
    let mut page = Page::default();
    let mut table = Table::new(&[
        "provider",
        "cache",
        "lifetime",
        ">minimum",
        "for the model",
        "checked",
    ]);
    for provider in &result.providers {
        let inherits = !provider.like.is_empty() && provider.default_model.is_none();
        let [cache, lifetime, minimum] = if inherits {
            ["the maker's", "", ""].map(str::to_owned)
        } else {
            summary(&provider.rules)
        };
        let model = provider.default_model.unwrap_or("as recorded");
        let checked = provider.checked.as_deref().unwrap_or("-");
        table.row(&[
            &provider.name,
            &cache,
            &lifetime,
            &minimum,
            &model,
            &checked,
        ]);
    }
    page.table(table);
    page.note_lines([
        "* Best effort: a simulated hit is a ceiling.",
        "Rules differ by model. `cachereplay providers NAME` prints them all, with their sources and \
         assumptions, as TOML that --provider reads.",
    ]);
    page
}

fn summary(rules: &Rules) -> [String; 3] {
    if rules.tail >= LONGER_THAN_ANY_PROMPT {
        return ["none", "", ""].map(str::to_owned);
    }
    let kind = match rules.mechanism {
        Mechanism::Breakpoints if rules.implicit => "breakpoints",
        Mechanism::Breakpoints => "markers",
        Mechanism::Automatic => "automatic",
        Mechanism::Lru => "block LRU",
    };
    let lifetime = match (rules.short, rules.long, rules.capacity) {
        (Some(short), Some(long), _) => format!("{short}, {long}"),
        (Some(short), ..) => short.to_string(),
        (.., Some(_)) => "till full".to_owned(),
        _ => "for ever".to_owned(),
    };
    [
        format!("{kind}{}", if rules.best_effort { "*" } else { "" }),
        lifetime,
        rules.minimum.max(rules.step).0.to_string(),
    ]
}

pub fn models(result: &Models<'_>) -> Page {
    let mut page = Page::default();
    let all = result.models.iter();
    if result.asked.is_empty() {
        let (main, rest): (Vec<_>, Vec<_>) = all.partition(|entry| is_main(entry));
        in_brief(&main, &mut page);
        page.text(format!(
            "{} more are aliases, have no cache, or are priced as at a host. \
             `cachereplay models TEXT` finds them.",
            rest.len()
        ));
    } else {
        let is_few = result.models.len() <= IN_FULL;
        let (full, brief): (Vec<_>, Vec<_>) =
            all.partition(|entry| is_few || entry.name == result.asked);
        full.iter().for_each(|entry| in_full(entry, &mut page));
        if !full.is_empty() && !brief.is_empty() {
            page.heading("Similar names");
        }
        if !brief.is_empty() {
            in_brief(&brief, &mut page);
        }
    }
    page.note("US dollars per million tokens. A dash: no price of its own.");
    page
}

/// Whether a model belongs in the list of all models, which would otherwise run to many screens.
fn is_main(entry: &ModelEntry<'_>) -> bool {
    let is_certain = entry
        .model
        .periods
        .iter()
        .any(|period| period.note.is_none());
    entry.is_added || (is_certain && entry.price.usd.read < entry.price.usd.input)
}

fn in_brief(entries: &[&ModelEntry<'_>], page: &mut Page) {
    let mut table = rate_table("model");
    for entry in entries {
        let Period {
            usd,
            long_context,
            off_peak,
            note,
            ..
        } = entry.price;
        let varies =
            entry.model.periods.len() > 1 || !long_context.is_empty() || off_peak.is_some();
        let mark = if varies || note.is_some() { "*" } else { "" };
        rate_row(&mut table, format!("{}{mark}", entry.name), *usd);
    }
    page.table(table);
    page.text(
        "* Its price varies by date, hour, prompt size or host: `cachereplay models NAME` shows how.",
    );
    let sources: BTreeSet<String> = entries.iter().map(|entry| source(entry)).collect();
    page.note_lines(sources);
}

fn in_full(entry: &ModelEntry<'_>, page: &mut Page) {
    page.heading(entry.name);
    let mut table = rate_table("");
    for (index, period) in entry.model.periods.iter().enumerate() {
        let next = entry
            .model
            .periods
            .get(index + 1)
            .and_then(|next| next.from);
        let when = match (period.from, next) {
            (Some(from), _) => format!("from {}", date(from)),
            (None, Some(next)) => format!("before {}", date(next)),
            (None, None) => "standard".to_owned(),
        };
        rate_row(&mut table, when, period.usd);
        for tier in &period.long_context {
            rate_row(&mut table, format!("· over {}", tier.over), tier.usd);
        }
        if let Some(off_peak) = &period.off_peak {
            rate_row(
                &mut table,
                "· off peak".to_owned(),
                period.usd.times(off_peak.prompt, off_peak.output),
            );
        }
    }
    page.table(table);
    let Period {
        batch,
        batch_read,
        fast,
        ultrafast,
        regional,
        marked_read,
        ..
    } = *entry.price;
    let factors = [
        ("batch", batch),
        (
            "batch reads",
            batch_read.filter(|&read| Some(read) != batch),
        ),
        ("fast", fast),
        ("ultrafast", ultrafast),
        ("regional", regional),
        ("marked reads", marked_read),
        ("token counts", entry.model.tokenizer),
    ];
    let factors = factors
        .iter()
        .filter_map(|&(name, factor)| Some(format!("{name} {}x", rounded(factor?))));
    let factors = factors.collect::<Vec<_>>().join(", ");
    let cache = entry
        .provider
        .zip(entry.rules.as_ref())
        .map(|(provider, rules)| {
            let [kind, lifetime, minimum] = summary(rules);
            let kind = kind.replace('*', ", best effort");
            format!("At {provider}: {kind}; {lifetime}; from {minimum} tokens.")
        });
    let factors = (!factors.is_empty()).then(|| format!("Multipliers: {factors}."));
    let note = entry
        .price
        .note
        .as_ref()
        .map(|note| format!("Note: {note}."));
    let lines: Vec<String> = [cache, factors, note, Some(source(entry))]
        .into_iter()
        .flatten()
        .collect();
    page.text_lines(lines);
}

fn rate_table(first: &str) -> Table {
    Table::new(&[&[first][..], &RATES].concat())
}

fn rate_row(table: &mut Table, label: String, rates: Rates) {
    let [input, output] = [rates.input, rates.output].map(|rate| rounded(rate.usd_per_million()));
    let own = |rate: Rate, usual: Rate| {
        if rate == usual {
            "-".to_owned()
        } else {
            rounded(rate.usd_per_million()).to_string()
        }
    };
    table.row(&[
        &label,
        &input,
        &output,
        &own(rates.read, rates.input),
        &own(rates.write_short, rates.input),
        &own(rates.write_long, rates.write_short),
    ]);
}

fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

fn source(entry: &ModelEntry<'_>) -> String {
    let checked = entry
        .model
        .checked
        .map(|at| format!(", checked {}", date(at)));
    format!(
        "Source{}: {}.",
        checked.unwrap_or_default(),
        entry.model.source
    )
}

fn date(at: Time) -> jiff::civil::Date {
    at.local(&TimeZone::UTC).date()
}

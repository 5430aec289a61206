//! The project's own price file.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use toml::value::Datetime;

use super::off_peak::{OffPeak, Window};
use super::{Model, Period, Rates, Tier};
use crate::config::Document;
use crate::error::Result;
use crate::trace::Name;
use crate::units::{Rate, Time, Tokens};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u32,
    source: Option<Name>,
    checked: Option<Day>,
    price: Vec<Spanned<Price>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    models: Vec<String>,
    from: Option<Day>,
    usd: PerMillion,
    #[serde(default)]
    long_context: Vec<LongContext>,
    off_peak: Option<Discount>,
    batch: Option<Amount>,
    batch_read: Option<Amount>,
    fast: Option<Amount>,
    ultrafast: Option<Amount>,
    regional: Option<Amount>,
    window: Option<Tokens>,
    tokenizer: Option<Amount>,
    note: Option<Name>,
    source: Option<Name>,
    checked: Option<Day>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PerMillion {
    input: Amount,
    output: Amount,
    read: Option<Amount>,
    read_marked: Option<Amount>,
    write_short: Option<Amount>,
    write_long: Option<Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LongContext {
    over: Tokens,
    input: Amount,
    output: Amount,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Discount {
    factor: Amount,
    when: Vec<Window>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;
    fn try_from(amount: f64) -> Result<Amount, Self::Error> {
        if (0.0..=1e6).contains(&amount) {
            Ok(Amount(amount))
        } else {
            Err("expected a number from 0 to 1,000,000")
        }
    }
}

impl Amount {
    fn rate(self) -> Rate {
        Rate::from_usd_per_million(self.0)
    }
}

/// The start of a day in UTC.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Datetime")]
struct Day(Time);

impl TryFrom<Datetime> for Day {
    type Error = String;
    fn try_from(date: Datetime) -> Result<Day, String> {
        date.to_string().parse().map(Day)
    }
}

impl Price {
    fn period(&self) -> Period {
        let PerMillion {
            input,
            output,
            read,
            read_marked,
            write_short,
            write_long,
        } = self.usd;
        let usd = Rates {
            input: input.rate(),
            output: output.rate(),
            read: read.unwrap_or(input).rate(),
            write_short: write_short.unwrap_or(input).rate(),
            write_long: write_long.or(write_short).unwrap_or(input).rate(),
        };
        let tiers = self.long_context.iter();
        let mut long_context: Vec<_> = tiers
            .map(|tier| Tier {
                over: tier.over,
                usd: usd.tier(tier.input.rate(), tier.output.rate()),
            })
            .collect();
        long_context.sort_by_key(|tier| tier.over);
        let off_peak = self
            .off_peak
            .as_ref()
            .map(|Discount { factor, when }| OffPeak {
                prompt: factor.0,
                output: factor.0,
                when: when.clone(),
            });
        let marked_read = read_marked
            .map(|marked| marked.0 / read.unwrap_or(input).0)
            .filter(|factor| factor.is_finite());
        let factor = |amount: Option<Amount>| Some(amount?.0);
        Period {
            from: self.from.map(|day| day.0),
            usd,
            long_context,
            off_peak,
            marked_read,
            batch: factor(self.batch),
            batch_read: factor(self.batch_read),
            fast: factor(self.fast),
            ultrafast: factor(self.ultrafast),
            regional: factor(self.regional),
            note: self.note.clone(),
        }
    }
}

pub(super) fn parse(document: Document<'_>) -> Result<BTreeMap<String, Model>> {
    let file: File = document.parse()?;
    let source = file.source.unwrap_or_else(|| document.origin.into());
    let mut models = BTreeMap::new();
    for entry in &file.price {
        let price = entry.get_ref();
        for name in &price.models {
            let model = models.entry(name.to_lowercase()).or_insert_with(|| Model {
                periods: Vec::new(),
                window: price.window,
                tokenizer: price
                    .tokenizer
                    .map(|factor| factor.0)
                    .filter(|&factor| factor > 0.0),
                source: price.source.as_ref().unwrap_or(&source).clone(),
                checked: price.checked.or(file.checked).map(|day| day.0),
            });
            let period = price.period();
            if model.periods.iter().any(|other| other.from == period.from) {
                let message = "a model here has a price already; give the later one a `from` date";
                return Err(document.error(entry.span(), message));
            }
            model.periods.push(period);
            model.periods.sort_by_key(|period| period.from);
        }
    }
    Ok(models)
}

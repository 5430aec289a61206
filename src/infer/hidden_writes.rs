//! Cache writes that a call's own counts do not show, but its cost or the rest of its log does.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rayon::prelude::*;

use crate::catalog::Catalog;
use crate::price::{Model, Rates};
use crate::read::{HiddenWrites, Log, Part, Record};
use crate::units::{Duration, Money, Rate, Time, Tokens, Usage};

/// Exports round their costs to this many dollars.
const ROUNDING_USD: f64 = 1e-6;
/// A logger may be upgraded, so a call shows how it counts only up to this long afterwards.
const SAME_LOGGER: Duration = Duration::from_mins(60);

pub(super) fn recover(logs: &mut [Log], catalog: &Catalog) {
    let has_signs = |log: &&mut Log| {
        log.records
            .iter()
            .any(|record| record.hidden_writes.is_some())
    };
    let mut logs: Vec<&mut Log> = logs.par_iter_mut().filter(has_signs).collect();
    // A logger's files may be cut by day or by call, so one file's proof holds for its folder.
    let mut beside_until: HashMap<PathBuf, Time> = HashMap::default();
    for log in &logs {
        let proofs = log.records.iter().filter(|record| is_proof(record));
        let last = proofs
            .map(|it| it.time.unwrap_or_default() + SAME_LOGGER)
            .max();
        if let Some(last) = last {
            let known = beside_until.entry(folder(log).to_owned()).or_insert(last);
            *known = last.max(*known);
        }
    }
    logs.par_iter_mut()
        .for_each(|log| recover_in(log, beside_until.get(folder(log)).copied(), catalog));
}

fn is_proof(record: &Record) -> bool {
    matches!(
        record.hidden_writes.as_deref(),
        Some(HiddenWrites::BesidePrompt)
    )
}

fn folder(log: &Log) -> &Path {
    Path::new(&*log.path).parent().unwrap_or(Path::new(""))
}

fn recover_in(log: &mut Log, beside_until: Option<Time>, catalog: &Catalog) {
    let mut prices = HashMap::default();
    for record in &mut log.records {
        let (Some(sign), Some(bill)) = (&record.hidden_writes, &mut record.bill) else {
            continue;
        };
        match **sign {
            HiddenWrites::MaybeBesidePrompt
                if beside_until.is_some() && record.time <= beside_until =>
            {
                bill.usage.uncached += bill.usage.written();
            }
            HiddenWrites::BesidePrompt | HiddenWrites::MaybeBesidePrompt => {}
            HiddenWrites::InCacheCost(usd) => {
                let price = prices
                    .entry(record.model.clone())
                    .or_insert_with(|| price_of(&record.model, catalog));
                let Some(price) = price else { continue };
                let rates = price.rates(record.time, bill.usage.prompt(), bill.tariff);
                bill.usage = with_writes(bill.usage, usd, &rates).unwrap_or(bill.usage);
            }
        }
    }
}

pub(super) fn recover_in_part(part: &mut Part, catalog: &Catalog) {
    if !part.has_cache_costs() {
        return;
    }
    let mut prices = HashMap::default();
    for index in 0..part.rows.len() {
        let row = &part.rows[index];
        let Some((usd, bill)) = part.cache_cost(row).zip(part.bill(row)) else {
            continue;
        };
        let model = &part.labels[row.labels()].model;
        let price = prices
            .entry(row.labels())
            .or_insert_with(|| price_of(model, catalog));
        let Some(price) = price else { continue };
        let rates = price.rates(row.time, bill.usage.prompt(), bill.tariff);
        if let Some(usage) = with_writes(bill.usage, usd, &rates) {
            part.set_usage(index, usage);
        }
    }
}

fn price_of<'a>(spelling: &str, catalog: &'a Catalog) -> Option<&'a Model> {
    catalog.prices.get(&catalog.prices.resolve(spelling))
}

/// `cache_cost` is what the writes cost over plain input, less what the reads saved. The writes are
/// taken as short, unless the prompt has too few tokens for that.
fn with_writes(usage: Usage, cache_cost: Money, rates: &Rates) -> Option<Usage> {
    let surcharge = cache_cost + rates.input * usage.read - rates.read * usage.read;
    let rounding = Money::from_usd(ROUNDING_USD);
    if surcharge <= rounding {
        return None;
    }
    let written_at = |rate: Rate| {
        let at_most = rate * usage.uncached - rates.input * usage.uncached;
        let share = surcharge.share_of(at_most)?.min(1.0);
        let written = Tokens((usage.uncached.0 as f64 * share).round() as u64);
        (surcharge <= at_most + rounding).then_some(written)
    };
    if let Some(write_short) = written_at(rates.write_short) {
        return Some(Usage {
            uncached: usage.uncached - write_short,
            write_short,
            ..usage
        });
    }
    let write_long = written_at(rates.write_long)?;
    Some(Usage {
        uncached: usage.uncached - write_long,
        write_long,
        ..usage
    })
}

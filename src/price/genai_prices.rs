//! genai-prices' `data.json`: providers with their models' dated prices, in dollars per million tokens.

use jiff::civil;
use serde::Deserialize;
use serde_json::Value;

use super::off_peak::{Hours, OffPeak, Window};
use super::offers::Offer;
use super::{Period, Prices, Rates, Tier};
use crate::error::{Error, Result};
use crate::model_name;
use crate::trace::Tariff;
use crate::units::{Rate, Time, Tokens};

/// The key whose value is not what the format has there.
struct BadKey(&'static str);

pub(super) fn offers(providers: &Value, origin: &str, known: &Prices) -> Result<Vec<Offer>> {
    let mut offers = Vec::new();
    for (provider, provider_number) in items(providers).iter().zip(1..) {
        let seller = provider["id"].as_str().unwrap_or_default();
        for (model, number) in items(&provider["models"]).iter().zip(1..) {
            let invalid = |BadKey(key)| {
                Error::Invalid(format!(
                    "{origin}: `{key}` of model {number} of provider {provider_number} is not as genai-prices writes it"
                ))
            };
            let id = model["id"].as_str().ok_or(BadKey("id")).map_err(invalid)?;
            let mut periods = periods(model, id).map_err(invalid)?;
            if periods.is_empty() {
                continue;
            }
            // The format has no regional factors, so those that we know still hold.
            let before = known.get(&model_name::normalize(id));
            for period in &mut periods {
                period.regional = before.and_then(|before| before.period(None).regional);
            }
            offers.extend(
                [id].into_iter()
                    .chain(exact_names(&model["match"]))
                    .map(|name| Offer {
                        seller: Some(seller.to_owned()),
                        name: format!("{seller}/{name}").to_lowercase(),
                        periods: periods.clone(),
                        window: model["context_window"].as_u64().map(Tokens),
                    }),
            );
        }
    }
    if offers.is_empty() {
        return Err(Error::Invalid(format!(
            "{origin}: no model has `input_mtok` and `output_mtok`, so this is not genai-prices' file"
        )));
    }
    Ok(offers)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The names that a rule matches whole. A rule such as `starts_with` is not followed, since it
/// would give a new model an older one's price.
fn exact_names(rule: &Value) -> Vec<&str> {
    let alternatives = items(&rule["or"]).iter().flat_map(exact_names);
    rule["equals"]
        .as_str()
        .into_iter()
        .chain(alternatives)
        .collect()
}

/// Empty for a model that is not priced by its tokens.
fn periods(model: &Value, id: &str) -> Result<Vec<Period>, BadKey> {
    let mut periods = Vec::new();
    let mut by_hour = Vec::new();
    if model["prices"].is_object() {
        periods.extend(period(&model["prices"], id)?);
    }
    for conditional in items(&model["prices"]) {
        let Some(period) = period(&conditional["prices"], id)? else {
            return Ok(Vec::new());
        };
        let constraint = &conditional["constraint"];
        if constraint.get("start_time").is_some() {
            let hours = Hours(utc(constraint, "start_time")?, utc(constraint, "end_time")?);
            by_hour.push((hours, period.usd));
        } else {
            periods.push(Period {
                from: start(constraint)?,
                ..period
            });
        }
    }
    periods.sort_by_key(|period| period.from);
    // The format gives hours no dates. They belong to the newest price.
    if let Some(newest) = periods.last_mut() {
        add_hours(newest, &by_hour);
    }
    add_tiers(&mut periods, items(&model["price_variants"]))?;
    Ok(periods)
}

fn start(constraint: &Value) -> Result<Option<Time>, BadKey> {
    Option::deserialize(&constraint["start_date"]).map_err(|_| BadKey("start_date"))
}

fn utc(constraint: &Value, key: &'static str) -> Result<civil::Time, BadKey> {
    let text = constraint[key].as_str().ok_or(BadKey(key))?;
    let at: Time = format!("2000-01-01T{text}")
        .parse()
        .map_err(|_| BadKey(key))?;
    Ok(at.local(&jiff::tz::TimeZone::UTC).time())
}

fn period(prices: &Value, id: &str) -> Result<Option<Period>, BadKey> {
    let Some(usd) = rates(prices, id, 0)? else {
        return Ok(None);
    };
    let mut long_context = Vec::new();
    for tier in items(&prices["input_mtok"]["tiers"]) {
        let over = tier["start"].as_u64().ok_or(BadKey("start"))?;
        let usd = rates(prices, id, over.saturating_add(1))?.unwrap_or(usd);
        long_context.push(Tier {
            over: Tokens(over),
            usd,
        });
    }
    long_context.sort_by_key(|tier| tier.over);
    Ok(Some(Period {
        usd,
        long_context,
        ..Period::default()
    }))
}

/// The rates for a prompt of `size` tokens.
fn rates(prices: &Value, id: &str, size: u64) -> Result<Option<Rates>, BadKey> {
    let rate = |key| rate(prices, key, size);
    let Some((input, output)) = rate("input_mtok")?.zip(rate("output_mtok")?) else {
        return Ok(None);
    };
    let write_short = rate("cache_write_mtok")?
        .filter(|&rate| rate > Rate::ZERO)
        .unwrap_or(input);
    // Where writes have a surcharge, OpenAI's 12h costs 2.5x input and Anthropic's 1h costs 2x.
    let multiple = if id.contains("gpt") { 2.5 } else { 2.0 };
    let usual_long = if write_short > input {
        input.times(multiple)
    } else {
        write_short
    };
    Ok(Some(Rates {
        input,
        output,
        read: rate("cache_read_mtok")?.unwrap_or(input),
        write_short,
        write_long: rate("cache_write_1h_mtok")?.unwrap_or(usual_long),
    }))
}

/// A price is a number, or a `base` with `tiers` that each `start` at a size.
fn rate(prices: &Value, key: &'static str, size: u64) -> Result<Option<Rate>, BadKey> {
    let price = &prices[key];
    if price.is_null() {
        return Ok(None);
    }
    let tier = items(&price["tiers"])
        .iter()
        .rfind(|tier| tier["start"].as_u64() < Some(size));
    let usd = tier.map_or(price.get("base").unwrap_or(price), |tier| &tier["price"]);
    let usd = usd
        .as_f64()
        .filter(|usd| (0.0..=1e6).contains(usd))
        .ok_or(BadKey(key))?;
    Ok(Some(Rate::from_usd_per_million(usd)))
}

fn ratio(rate: Rate, base: Rate) -> Option<f64> {
    (base > Rate::ZERO).then(|| rate.usd_per_million() / base.usd_per_million())
}

/// Makes the dearer of a period's own rates and those of some hours its standard ones.
fn add_hours(period: &mut Period, by_hour: &[(Hours, Rates)]) {
    let Some(&(_, mut off_peak)) = by_hour.first() else {
        return;
    };
    let mut hours: Vec<Hours> = by_hour.iter().map(|&(hours, _)| hours).collect();
    if off_peak.input > period.usd.input {
        std::mem::swap(&mut off_peak, &mut period.usd);
        hours = Hours::outside(&hours);
    }
    period.off_peak = Some(OffPeak {
        prompt: ratio(off_peak.input, period.usd.input).unwrap_or(1.0),
        output: ratio(off_peak.output, period.usd.output).unwrap_or(1.0),
        when: hours.into_iter().map(Window::daily).collect(),
    });
}

/// A variant prices a tier from some date on. Its ratio to the standard price on that date is taken
/// as the tier's factor at all dates.
fn add_tiers(periods: &mut [Period], variants: &[Value]) -> Result<(), BadKey> {
    for variant in variants {
        let from = start(&variant["constraint"])?;
        let standard = periods
            .iter()
            .rfind(|period| period.from <= from)
            .or(periods.first());
        let Some(standard) = standard.map(|period| period.usd) else {
            break;
        };
        let factor =
            |key, base| Ok(rate(&variant["prices"], key, 0)?.and_then(|it| ratio(it, base)));
        let input = factor("input_mtok", standard.input)?;
        // A rate that a variant leaves out stays the standard one.
        let read = factor("cache_read_mtok", standard.read)?.or(Some(1.0));
        let conditions = ["service_tier", "processing", "speed"];
        let tier = conditions
            .iter()
            .find_map(|key| variant["when"][key].as_str());
        let tariff = Tariff::of_tier(tier.unwrap_or_default());
        for period in &mut *periods {
            if tariff.batch {
                period.batch = period.batch.or(input);
                period.batch_read = period.batch_read.or(read);
            } else if tariff.ultrafast {
                period.ultrafast = period.ultrafast.or(input);
            } else if tariff.fast {
                period.fast = period.fast.or(input);
            }
        }
    }
    Ok(())
}

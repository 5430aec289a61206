//! LiteLLM's `model_prices_and_context_window.json`: today's prices, in dollars per token.

use serde_json::{Map, Value, json};

use super::off_peak::OffPeak;
use super::offers::Offer;
use super::{Period, Rates, Tier};
use crate::config::without_values;
use crate::error::{Error, Result};
use crate::units::{Rate, Tokens};

const INPUT: &str = "input_cost_per_token";
const READ: &str = "cache_read_input_token_cost";
const WRITE: &str = "cache_creation_input_token_cost";

pub(super) fn offers(entries: &Map<String, Value>, origin: &str) -> Result<Vec<Offer>> {
    let mut offers = Vec::new();
    for (name, entry) in entries {
        let invalid = |key: &str, cause: &str| {
            let [key, name] = [key, name].map(str::escape_debug);
            Error::Invalid(format!("{origin}: `{key}` of `{name}`: {cause}"))
        };
        let is_bad = |(key, value): &(&String, &Value)| {
            key.contains("_token")
                && key.contains("cost")
                && !value.is_null()
                && !value.as_f64().is_some_and(|usd| usd >= 0.0)
        };
        if let Some((key, _)) = entry.as_object().and_then(|keys| keys.iter().find(is_bad)) {
            return Err(invalid(key, "expected a number, 0 or more"));
        }
        let off_peak = off_peak(entry)
            .map_err(|error| invalid("off_peak_pricing", &without_values(&error.to_string())))?;
        if let Some(period) = period(entry, off_peak) {
            offers.push(Offer {
                seller: entry["litellm_provider"].as_str().map(str::to_owned),
                name: name.to_lowercase(),
                periods: vec![period],
                window: entry["max_input_tokens"].as_u64().map(Tokens),
            });
        }
    }
    if offers.is_empty() {
        return Err(Error::Invalid(format!(
            "{origin}: no model has `{INPUT}` and `output_cost_per_token`, so this is not LiteLLM's price file"
        )));
    }
    Ok(offers)
}

fn off_peak(entry: &Value) -> serde_json::Result<Option<OffPeak>> {
    let discount = &entry["off_peak_pricing"];
    let ratio =
        |key: &str| Some(discount[key].as_f64()? / entry[key].as_f64().filter(|&usd| usd > 0.0)?);
    let Some(prompt) = ratio(INPUT) else {
        return Ok(None);
    };
    let list = |value: &Value| match value {
        Value::Null => Vec::new(),
        Value::Array(many) => many.clone(),
        one => vec![one.clone()],
    };
    let daily = discount.get("hours_utc").map(|_| discount.clone());
    let when = list(&discount["windows"]).into_iter().chain(daily).map(
        |window| json!({"days": list(&window["weekdays"]), "hours": list(&window["hours_utc"])}),
    );
    let when = serde_json::from_value(when.collect())?;
    Ok(Some(OffPeak {
        prompt,
        output: ratio("output_cost_per_token").unwrap_or(1.0),
        when,
    }))
}

fn period(entry: &Value, off_peak: Option<OffPeak>) -> Option<Period> {
    let ranges = entry["tiered_pricing"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let usd = rates(entry, "", None).or_else(|| rates(ranges.first()?, "", None))?;
    let by_suffix = entry.as_object()?.keys().filter_map(|key| {
        let suffix = key.strip_prefix(INPUT)?;
        let thousands: u32 = suffix
            .strip_prefix("_above_")?
            .strip_suffix("k_tokens")?
            .parse()
            .ok()?;
        Some(Tier {
            over: Tokens(u64::from(thousands) * 1_000),
            usd: rates(entry, suffix, Some(usd))?,
        })
    });
    let by_range = ranges.iter().skip(1).filter_map(|range| {
        Some(Tier {
            over: Tokens(range["range"][0].as_f64()? as u64),
            usd: rates(range, "", Some(usd))?,
        })
    });
    let mut long_context: Vec<_> = by_suffix.chain(by_range).collect();
    long_context.sort_by_key(|tier| tier.over);

    let ratio = |key: &str, base: &str| {
        Some(entry[key].as_f64()? / entry[base].as_f64().filter(|&usd| usd > 0.0)?)
    };
    let special = |key: &str| entry["provider_specific_entry"][key].as_f64();
    Some(Period {
        from: None,
        usd,
        long_context,
        off_peak,
        marked_read: ratio(&format!("explicit_{READ}"), READ),
        batch: ratio(&format!("{INPUT}_batches"), INPUT),
        batch_read: ratio(&format!("{READ}_batches"), READ),
        ultrafast: ratio(&format!("{INPUT}_ultrafast"), INPUT),
        note: None,
        fast: special("fast").or(ratio(&format!("{INPUT}_priority"), INPUT)),
        regional: special("us")
            .or(entry["regional_processing_uplift_multiplier_us"].as_f64())
            .or(entry["regional_endpoint_uplift_multiplier"].as_f64()),
    })
}

/// The rates under the keys that end in `suffix`. Those left out follow `base`, or the input rate.
fn rates(entry: &Value, suffix: &str, base: Option<Rates>) -> Option<Rates> {
    let rate = |key: &str| {
        Some(Rate::from_usd_per_million(
            entry[format!("{key}{suffix}")].as_f64()? * 1e6,
        ))
    };
    // A write cost of 0 means no surcharge, not free tokens.
    let write = |ttl: &str| rate(&format!("{WRITE}{ttl}")).filter(|&rate| rate > Rate::ZERO);
    let input = rate(INPUT)?;
    let output = rate("output_cost_per_token").or(base.map(|base| base.output))?;
    let scaled = base.map(|base| base.tier(input, output));
    let write_short = write("")
        .or(scaled.map(|rates| rates.write_short))
        .unwrap_or(input);
    let write_long = write("_above_1hr")
        .or(write("_above_12hr"))
        .or(scaled.map(|rates| rates.write_long));
    // Where the 1h rate is missing, a 1.25x short write is Anthropic's, whose long write is 2x.
    let usual_long = if write_short > input {
        input.times(2.0)
    } else {
        input
    };
    Some(Rates {
        input,
        output,
        read: rate(READ)
            .or(scaled.map(|rates| rates.read))
            .unwrap_or(input),
        write_short,
        write_long: write_long.unwrap_or(usual_long),
    })
}

//! The usage object of a response. Its keys show whose it is, whatever the request's dialect was.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::read::json::ParseError;
use crate::read::record::{Bill, HiddenWrites};
use crate::read::usage::{AnthropicUsage, Count, inclusive};
use crate::trace::{Name, Tariff};
use crate::units::{Money, Tokens, Ttl, Usage};

#[derive(Default)]
pub(crate) struct Bills {
    pub own: Option<Bill>,
    pub stated_usd: Option<Money>,
    pub hidden_writes: Option<HiddenWrites>,
    /// The model that took over when the one in the request declined.
    pub fallback: Option<Name>,
    /// Calls that the server made and billed apart, each with its model if that differs.
    pub inner: Vec<(Option<Name>, Bill)>,
}

pub(super) fn of(
    usage: Map<String, Value>,
    tier: Option<&str>,
    ttl: Ttl,
) -> Result<Bills, ParseError> {
    let usage = Value::Object(usage);
    let has = |keys: &[&str]| keys.iter().any(|key| usage.get(key).is_some());
    let mut bills = Bills::default();
    // Gemini names the tier in the usage, and Vertex has other words for it.
    let tiers =
        ["serviceTier", "service_tier", "trafficType", "traffic_type"].map(|key| &usage[key]);
    let tier = tier.or(tiers.iter().find_map(|tier| tier.as_str()));
    let tariff = tier.map(Tariff::of_tier).unwrap_or_default();
    let bill = if has(&[
        "promptTokenCount",
        "prompt_token_count",
        "total_input_tokens",
    ]) {
        Bill {
            tariff,
            ..gemini(&usage)?
        }
    } else if has(&["input_token_details", "inputTokenDetails"]) {
        framework(&usage, tariff, ttl)?
    } else if has(&["inputTokens"]) {
        // Bedrock's priority tier is not the makers' fast mode.
        Bill {
            tariff: Tariff {
                fast: false,
                ..tariff
            },
            ..converse(&usage, ttl)?
        }
    } else if has(&["prompt_tokens", "input_tokens_details"]) {
        let (bill, hidden_writes) = openai(&usage, ttl)?;
        bills.hidden_writes = hidden_writes;
        Bill { tariff, ..bill }
    } else {
        let text = usage.to_string();
        let counts: AnthropicUsage<'_> = serde_json::from_str(&text)?;
        bills.inner.extend(
            counts
                .extra_bills()
                .map(|(model, bill)| (model.map(Name::from), bill)),
        );
        bills.fallback = counts.fallback().map(Name::from);
        let mut bill = counts.bill();
        if ttl == Ttl::Long && !has(&["cache_creation", "iterations"]) {
            std::mem::swap(&mut bill.usage.write_short, &mut bill.usage.write_long);
        }
        bill
    };
    if bill.usage.cached().is_zero()
        && let Some(key) = cache_count(&usage)
    {
        let advice = "Log the provider's own usage object";
        return Err(
            format!("`{key}` counts cached tokens in a way that is not known. {advice}").into(),
        );
    }
    // With a key of the user's own, OpenRouter's `cost` is only its fee.
    if usage["is_byok"] != true {
        bills.stated_usd = usage["cost"].as_f64().map(Money::from_usd);
    }
    Ok(Bills {
        own: (!bill.usage.prompt().is_zero()).then_some(bill),
        ..bills
    })
}

/// A key that seems to count tokens which were cached, with more than none.
fn cache_count(object: &Value) -> Option<&str> {
    object.as_object()?.iter().find_map(|(key, value)| {
        let name = key.to_lowercase().replace('_', "");
        let is_other = ["uncached", "nocache", "miss", "cost"]
            .iter()
            .any(|it| name.contains(it));
        let counts = name.contains("cache") && !is_other && value.as_u64() > Some(0);
        if counts {
            Some(&**key)
        } else {
            cache_count(value)
        }
    })
}

/// The largest count at any of `paths`: gateways repeat one under several names, or leave some at 0.
fn count(object: &Value, paths: &[&str]) -> Result<Option<Tokens>, ParseError> {
    let mut values = paths
        .iter()
        .filter_map(|path| object.pointer(path))
        .filter(|it| !it.is_null());
    values.try_fold(None, |most, value| {
        Ok(most.max(Some(Count::deserialize(value)?.0)))
    })
}

fn tokens(object: &Value, paths: &[&str]) -> Result<Tokens, ParseError> {
    count(object, paths).map(Option::unwrap_or_default)
}

/// Splits `written` tokens by TTL. If the log does not say how many are `long`, all have `ttl`.
fn writes(written: Tokens, long: Option<Tokens>, ttl: Ttl) -> Usage {
    let write_long = long.unwrap_or(if ttl == Ttl::Long {
        written
    } else {
        Tokens::ZERO
    });
    Usage {
        write_short: written - write_long,
        write_long,
        ..Usage::default()
    }
}

/// OpenAI's two APIs and their imitators: DeepSeek, Kimi, Qwen, OpenRouter, LiteLLM and vLLM.
fn openai(usage: &Value, ttl: Ttl) -> Result<(Bill, Option<HiddenWrites>), ParseError> {
    let details = usage
        .get("prompt_tokens_details")
        .unwrap_or(&usage["input_tokens_details"]);
    let input = tokens(usage, &["/prompt_tokens", "/input_tokens"])?;
    let read = count(details, &["/cached_tokens"])?.max(count(
        usage,
        &[
            "/prompt_cache_hit_tokens",
            "/cached_tokens",
            "/cache_read_input_tokens",
        ],
    )?);
    let written = tokens(
        details,
        &[
            "/cache_write_tokens",
            "/cache_creation_tokens",
            "/cache_creation_input_tokens",
        ],
    )?
    .max(tokens(usage, &["/cache_creation_input_tokens"])?);
    let long = [
        "/cache_write_tokens_details/ttl_12h_tokens",
        "/cache_creation/ephemeral_1h_input_tokens",
        "/cache_creation_token_details/ephemeral_1h_input_tokens",
        "/cache_creation_token_details/ephemeral_12h_input_tokens",
    ];
    // OpenRouter stores a marked Gemini prefix and reads it in the same call, and counts it as both.
    let is_both = read == Some(written) && written + written > input;
    // xAI and Gemini count reasoning beside the output, which shows in the total.
    let output = tokens(usage, &["/completion_tokens", "/output_tokens"])?;
    let with_reasoning = output + tokens(usage, &["/completion_tokens_details/reasoning_tokens"])?;
    let is_beside = count(usage, &["/total_tokens"])? == Some(input + with_reasoning);
    let cached = Usage {
        read: if is_both {
            Tokens::ZERO
        } else {
            read.unwrap_or_default()
        },
        output: if is_beside { with_reasoning } else { output },
        ..writes(written, count(details, &long)?, ttl)
    };
    let cache_counts = read.is_some() || !written.is_zero();
    // LiteLLM passes Anthropic's own keys on, and in 2025 left the writes out of the prompt.
    let has_anthropic_keys = usage.get("cache_creation_input_tokens").is_some();
    let hidden_writes = if !has_anthropic_keys || written.is_zero() {
        None
    } else if cached.cached() > input {
        Some(HiddenWrites::BesidePrompt)
    } else {
        Some(HiddenWrites::MaybeBesidePrompt)
    };
    let prompt = match hidden_writes {
        Some(HiddenWrites::BesidePrompt) => input + written,
        _ => input,
    };
    Ok((
        Bill {
            cache_counts,
            ..Bill::of(inclusive(prompt, cached)?)
        },
        hidden_writes,
    ))
}

/// LangChain and Vercel's AI SDK, whose input count includes reads and writes at every provider.
fn framework(usage: &Value, tariff: Tariff, ttl: Ttl) -> Result<Bill, ParseError> {
    let details = usage
        .get("input_token_details")
        .unwrap_or(&usage["inputTokenDetails"]);
    // On a tier such as `flex`, LangChain's keys are `flex_cache_read`, `flex_cache_creation` and `flex`.
    let keys = details.as_object().into_iter().flat_map(Map::keys);
    let tier = keys
        .map(|key| key.split_once("_cache_").map_or(&**key, |(tier, _)| tier))
        .find(|tier| Tariff::of_tier(tier) != Tariff::default());
    let prefix = tier.map(|tier| format!("{tier}_")).unwrap_or_default();
    let long = count(details, &["/ephemeral_1h_input_tokens"])?;
    let split = tokens(details, &["/ephemeral_5m_input_tokens"])? + long.unwrap_or_default();
    let written = tokens(
        details,
        &[
            &format!("/{prefix}cache_creation"),
            "/cache_creation",
            "/cacheWriteTokens",
        ],
    )?
    .max(split);
    let cached = Usage {
        read: tokens(
            details,
            &[
                &format!("/{prefix}cache_read"),
                "/cache_read",
                "/cacheReadTokens",
            ],
        )?,
        output: tokens(usage, &["/output_tokens", "/outputTokens"])?,
        ..writes(written, long, ttl)
    };
    let usage = inclusive(tokens(usage, &["/input_tokens", "/inputTokens"])?, cached)?;
    Ok(Bill {
        tariff: tier.map_or(tariff, Tariff::of_tier),
        ..Bill::of(usage)
    })
}

/// Bedrock's input count leaves out reads and writes. Nova's InvokeModel says `TokenCount`.
fn converse(usage: &Value, ttl: Ttl) -> Result<Bill, ParseError> {
    let written = tokens(
        usage,
        &["/cacheWriteInputTokens", "/cacheWriteInputTokenCount"],
    )?;
    let details = usage["cacheDetails"]
        .as_array()
        .filter(|details| !details.is_empty());
    let long = details.map(|details| {
        let long = details.iter().filter(|detail| detail["ttl"] == "1h");
        long.map(|detail| tokens(detail, &["/inputTokens"]))
            .sum::<Result<Tokens, ParseError>>()
    });
    Ok(Bill::of(Usage {
        uncached: tokens(usage, &["/inputTokens"])?,
        read: tokens(
            usage,
            &["/cacheReadInputTokens", "/cacheReadInputTokenCount"],
        )?,
        output: tokens(usage, &["/outputTokens"])?,
        ..writes(written, long.transpose()?, ttl)
    }))
}

/// Gemini's prompt includes reads. Thoughts are counted beside the output, and what its built-in
/// tools fetched beside the prompt. The Python SDK and the Interactions API each spell the keys
/// their own way.
fn gemini(usage: &Value) -> Result<Bill, ParseError> {
    let cached = Usage {
        read: tokens(
            usage,
            &[
                "/cachedContentTokenCount",
                "/cached_content_token_count",
                "/total_cached_tokens",
            ],
        )?,
        output: tokens(
            usage,
            &[
                "/candidatesTokenCount",
                "/candidates_token_count",
                "/total_output_tokens",
            ],
        )? + tokens(
            usage,
            &[
                "/thoughtsTokenCount",
                "/thoughts_token_count",
                "/total_thought_tokens",
            ],
        )?,
        ..Usage::default()
    };
    let input = tokens(
        usage,
        &[
            "/promptTokenCount",
            "/prompt_token_count",
            "/total_input_tokens",
        ],
    )?;
    let own = inclusive(input, cached)?;
    let uncached = tokens(
        usage,
        &[
            "/toolUsePromptTokenCount",
            "/tool_use_prompt_token_count",
            "/total_tool_use_tokens",
        ],
    )?;
    let fetched = Usage {
        uncached,
        ..Usage::default()
    };
    Ok(Bill {
        extra_usage: (!uncached.is_zero()).then(|| Box::new(fetched)),
        ..Bill::of(own + fetched)
    })
}

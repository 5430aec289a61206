//! Providers' usage objects, turned into five disjoint counts.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

use super::json::Text;
use super::record::Bill;
use crate::trace::Tariff;
use crate::units::{Tokens, Usage};

/// Far above any context window, and far below what could overflow a total.
pub(crate) const MAX_TOKENS: u64 = 1_000_000_000;

/// One call's token count. Null is zero; a negative, fractional or absurd count is an error.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count(pub Tokens);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Count, D::Error> {
        struct Whole;
        impl de::Visitor<'_> for Whole {
            type Value = Count;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a token count from 0 to {MAX_TOKENS}")
            }
            fn visit_unit<E>(self) -> Result<Count, E> {
                Ok(Count::default())
            }
            fn visit_u64<E: de::Error>(self, count: u64) -> Result<Count, E> {
                match count {
                    ..=MAX_TOKENS => Ok(Count(Tokens(count))),
                    _ => Err(E::invalid_value(de::Unexpected::Unsigned(count), &self)),
                }
            }
            fn visit_f64<E: de::Error>(self, count: f64) -> Result<Count, E> {
                if count >= 0.0 && count.fract() == 0.0 {
                    return self.visit_u64(count as u64);
                }
                Err(E::invalid_value(de::Unexpected::Float(count), &self))
            }
        }
        deserializer.deserialize_any(Whole)
    }
}

/// A count that every call has, so that null is an error too.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Option<Count>")]
pub(crate) struct Stated(pub Tokens);

impl TryFrom<Option<Count>> for Stated {
    type Error = &'static str;
    fn try_from(count: Option<Count>) -> Result<Stated, Self::Error> {
        count
            .map(|count| Stated(count.0))
            .ok_or("`input_tokens` or `output_tokens` has no value")
    }
}

/// Anthropic's `usage`. Its input count leaves out reads and writes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AnthropicUsage<'a> {
    input_tokens: Option<Count>,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    cache_creation: Option<WritesByTtl>,
    output_tokens: Option<Count>,
    #[serde(borrow)]
    service_tier: Option<Text<'a>>,
    speed: Option<Text<'a>>,
    inference_geo: Option<Text<'a>>,
    iterations: Option<Vec<AnthropicUsage<'a>>>,
    /// In an iteration only, as is `model`.
    r#type: Option<Text<'a>>,
    model: Option<Text<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct WritesByTtl {
    ephemeral_5m_input_tokens: Count,
    ephemeral_1h_input_tokens: Count,
}

impl AnthropicUsage<'_> {
    fn counts(&self) -> Usage {
        let by_ttl = self.cache_creation.unwrap_or_default();
        let write_long = by_ttl.ephemeral_1h_input_tokens.0;
        // Writes that the split does not cover predate the 1h TTL.
        let unsplit = self.cache_creation_input_tokens.0 - write_long;
        Usage {
            uncached: self.input_tokens.unwrap_or_default().0,
            read: self.cache_read_input_tokens.0,
            write_short: by_ttl.ephemeral_5m_input_tokens.0.max(unsplit),
            write_long,
            output: self.output_tokens.unwrap_or_default().0,
        }
    }

    /// A stream's events each hold some of the counts, but a finished reply has these two.
    pub fn check_whole(&self) -> Result<(), &'static str> {
        match (self.input_tokens, self.output_tokens) {
            (None, _) => Err("the usage has no `input_tokens`"),
            (_, None) => Err("the usage has no `output_tokens`"),
            _ => Ok(()),
        }
    }

    fn tariff(&self) -> Tariff {
        Tariff {
            batch: self.service_tier.as_deref() == Some("batch"),
            fast: self.speed.as_deref() == Some("fast"),
            regional: self.inference_geo.as_deref() == Some("us"),
            ..Tariff::default()
        }
    }

    fn is_message(&self) -> bool {
        self.r#type
            .as_deref()
            .is_none_or(|kind| matches!(kind, "message" | "fallback_message"))
    }

    /// The model that took over when the one in the request declined.
    pub fn fallback(&self) -> Option<&str> {
        let is_fallback = |call: &&Self| call.r#type.as_deref() == Some("fallback_message");
        self.iterations
            .iter()
            .flatten()
            .rfind(is_fallback)?
            .model
            .as_deref()
    }

    /// Whether the top level counts an iteration. After a fallback it is the last model's alone.
    fn sums(&self, call: &Self) -> bool {
        call.is_message()
            && self
                .fallback()
                .is_none_or(|model| call.model.as_deref() == Some(model))
    }

    /// The top level sums the `message` iterations, of which the last is the prompt that lives on.
    pub fn bill(&self) -> Bill {
        let usage = self.counts();
        let messages: Vec<_> = self
            .iterations
            .iter()
            .flatten()
            .filter(|call| self.sums(call))
            .collect();
        let extra_usage = match messages[..] {
            [_, .., last] => Some(Box::new(usage - last.counts())),
            _ => None,
        };
        Bill {
            extra_usage,
            tariff: self.tariff(),
            ..Bill::of(usage)
        }
    }

    /// The iterations that the top level leaves out, each with its own model: advisors, compactions
    /// and attempts that declined. One that declined before any output is free.
    pub fn extra_bills(&self) -> impl Iterator<Item = (Option<&str>, Bill)> {
        let is_free = |call: &Self| call.is_message() && call.counts().output.is_zero();
        self.iterations
            .iter()
            .flatten()
            .filter(move |call| !self.sums(call) && !is_free(call))
            .map(|call| {
                let usage = call.counts();
                let bill = Bill {
                    extra_usage: Some(Box::new(usage)),
                    tariff: self.tariff(),
                    ..Bill::of(usage)
                };
                (call.model.as_deref(), bill)
            })
    }
}

/// Counts of a provider whose `input` includes reads and writes.
pub(crate) fn inclusive(input: Tokens, cached: Usage) -> Result<Usage, String> {
    if cached.cached() > input {
        let part = cached.cached().0;
        let whole = input.0;
        return Err(format!(
            "{part} cached tokens exceed the {whole} input tokens that should include them"
        ));
    }
    Ok(Usage {
        uncached: input - cached.cached(),
        ..cached
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(json: &str) -> [u64; 5] {
        let usage = serde_json::from_str::<AnthropicUsage<'_>>(json)
            .unwrap()
            .bill()
            .usage;
        [
            usage.uncached,
            usage.read,
            usage.write_short,
            usage.write_long,
            usage.output,
        ]
        .map(|count| count.0)
    }

    #[test]
    fn the_documented_usage_sample_splits_its_writes() {
        let sample = r#"{"input_tokens":2048,"cache_read_input_tokens":1800,"cache_creation_input_tokens":248,
            "output_tokens":503,"cache_creation":{"ephemeral_5m_input_tokens":148,"ephemeral_1h_input_tokens":100}}"#;
        assert_eq!(counts(sample), [2048, 1800, 148, 100, 503]);
    }

    #[test]
    fn a_write_without_a_split_is_short() {
        assert_eq!(
            counts(r#"{"input_tokens":8,"cache_creation_input_tokens":5120}"#),
            [8, 0, 5120, 0, 0]
        );
    }

    #[test]
    fn impossible_counts_are_refused() {
        for count in ["-1", "1.5", "1e30", "18446744073709551615", "\"many\""] {
            assert!(serde_json::from_str::<Count>(count).is_err(), "{count}");
        }
    }
}

//! The JSON of Anthropic's and OpenAI's usage APIs: pages of time buckets, each with a sum for every
//! group of calls.

use std::sync::Arc;

use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::json::{self, ParseError, Text};
use super::record::{MAX_TOTAL_TOKENS, Names, Refusal};
use super::usage::inclusive;
use super::{Bill, Context, Detector, Format, Input, Log, Origin, Record};
use crate::trace::{Evidence, Tariff, Thread};
use crate::units::{Time, Tokens, Usage};
use crate::warning::{Warning, WarningKind};

pub(super) const FORMAT: Format = Format {
    name: "usage-report",
    detector: Detector::Head(|input, _| is_report(&input.head)),
    read,
    default_locations: &[],
};

/// The first bucket opens within this many bytes, however the file is indented.
const OPENING_BYTES: usize = 512;

/// A cost report has the same buckets without the counts, and is not read.
fn is_report(head: &[u8]) -> bool {
    let has = |text, key: &str| memmem::find(text, format!("\"{key}\"").as_bytes()).is_some();
    let opening = &head[..head.len().min(OPENING_BYTES)];
    matches!(opening.trim_ascii_start().first(), Some(b'{' | b'['))
        && has(opening, "results")
        && (has(head, "starting_at") || has(head, "start_time"))
        && (has(head, "uncached_input_tokens") || has(head, "num_model_requests"))
}

/// A page with its buckets in `data`, or a bucket with its sums in `results`.
#[derive(Deserialize)]
#[serde(expecting = "a page or a bucket of a usage report")]
struct Container<'a> {
    #[serde(borrow)]
    data: Option<Vec<&'a RawValue>>,
    has_more: Option<bool>,
    #[serde(alias = "starting_at")]
    start_time: Option<Time>,
    results: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a result")]
struct Sum<'a> {
    #[serde(borrow)]
    model: Option<Text<'a>>,
    #[serde(alias = "workspace_id")]
    project_id: Option<Text<'a>>,
    #[serde(alias = "account_id")]
    user_id: Option<Text<'a>>,
    api_key_id: Option<Text<'a>>,
    service_tier: Option<Text<'a>>,
    output_tokens: Total,

    // Anthropic's keys.
    uncached_input_tokens: Option<Total>,
    cache_read_input_tokens: Total,
    cache_creation: Option<WritesByTtl>,
    speed: Option<Text<'a>>,
    inference_geo: Option<Text<'a>>,
    context_window: Option<Text<'a>>,

    // OpenAI's keys. Its input includes reads and writes, and its writes include the long ones.
    input_tokens: Option<Total>,
    input_cached_tokens: Total,
    input_cache_write_tokens: Total,
    input_cache_write_30m_tokens: Total,
    input_cache_write_12h_tokens: Total,
    input_audio_tokens: Total,
    output_audio_tokens: Total,
    batch: Option<bool>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct WritesByTtl {
    ephemeral_5m_input_tokens: Total,
    ephemeral_1h_input_tokens: Total,
}

/// The tokens of many calls. Null is zero.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Option<f64>")]
struct Total(Tokens);

impl TryFrom<Option<f64>> for Total {
    type Error = String;
    fn try_from(count: Option<f64>) -> Result<Total, String> {
        let count = count.unwrap_or_default();
        if count.fract() != 0.0 || !(0.0..=MAX_TOTAL_TOKENS as f64).contains(&count) {
            return Err(format!(
                "expected a token count from 0 to {MAX_TOTAL_TOKENS}"
            ));
        }
        Ok(Total(Tokens(count as u64)))
    }
}

impl Sum<'_> {
    fn bill(&self) -> Result<Bill, String> {
        let mut tariff = self
            .service_tier
            .as_deref()
            .map(Tariff::of_tier)
            .unwrap_or_default();
        let output = self.output_tokens.0;
        let usage = if let Some(Total(uncached)) = self.uncached_input_tokens {
            // Anthropic's priority tier is not its fast mode.
            tariff.fast = self.speed.as_deref() == Some("fast");
            tariff.regional = self.inference_geo.as_deref() == Some("us");
            tariff.long_context = self.context_window.as_deref() == Some("200k-1M");
            let writes = self.cache_creation.unwrap_or_default();
            Usage {
                uncached,
                read: self.cache_read_input_tokens.0,
                write_short: writes.ephemeral_5m_input_tokens.0,
                write_long: writes.ephemeral_1h_input_tokens.0,
                output,
            }
        } else {
            tariff.batch |= self.batch == Some(true);
            let Total(input) = self.input_tokens.ok_or("a result counts no input tokens")?;
            let write_long = self.input_cache_write_12h_tokens.0;
            let write_short = self
                .input_cache_write_30m_tokens
                .0
                .max(self.input_cache_write_tokens.0 - write_long);
            let read = self.input_cached_tokens.0;
            inclusive(
                input,
                Usage {
                    read,
                    write_short,
                    write_long,
                    output,
                    ..Usage::default()
                },
            )?
        };
        Ok(Bill {
            tariff,
            ..Bill::of(usage)
        })
    }
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let thread = Thread::new(FORMAT.name, Evidence::Usage, input.name.clone());
    let document = match input.whole() {
        Ok(document) => document,
        Err(cause) => return Log::refused(Refusal::Unreadable(cause.to_string())),
    };
    let mut reader = Reader {
        rest: &document,
        line: 1,
        thread,
        names: Names::default(),
        has_more: false,
        log: Log::default(),
    };
    let outcome = json::each(&document, |value: &RawValue| {
        if !value.get().starts_with('[') {
            return reader.add_container(value, true);
        }
        let items: Vec<&RawValue> = serde_json::from_str(value.get())?;
        items
            .into_iter()
            .try_for_each(|item| reader.add_container(item, true))
    });
    let Reader {
        mut log,
        line,
        has_more,
        ..
    } = reader;
    if let Err(bad) = outcome {
        log.bad_lines.stopped = Some((line, bad.reason));
    }
    if has_more {
        let message = "a usage report ends in a page with `has_more`, so its totals are whole only if the later pages are read too";
        log.warn(Warning::new(WarningKind::MissingCounts, message));
    }
    log.aggregated_rows = log.records.len();
    log
}

struct Reader<'a> {
    /// The document from the latest value on, which starts at `line`.
    rest: &'a [u8],
    line: u64,
    thread: Thread,
    names: Names,
    /// Whether the latest page says that another follows.
    has_more: bool,
    log: Log,
}

impl<'a> Reader<'a> {
    fn parse<T: Deserialize<'a>>(&mut self, value: &'a RawValue) -> Result<T, ParseError> {
        let offset = value
            .get()
            .as_ptr()
            .addr()
            .saturating_sub(self.rest.as_ptr().addr());
        let (passed, rest) = self.rest.split_at(offset);
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.rest = rest;
        serde_json::from_str(value.get()).map_err(|error| ParseError::from(error).unplaced())
    }

    fn add_container(&mut self, value: &'a RawValue, may_be_page: bool) -> Result<(), ParseError> {
        let container: Container<'_> = self.parse(value)?;
        if let (Some(buckets), true) = (container.data, may_be_page) {
            self.has_more = container.has_more == Some(true);
            return buckets
                .into_iter()
                .try_for_each(|bucket| self.add_container(bucket, false));
        }
        for sum in container
            .results
            .ok_or("expected a bucket with `results`")?
        {
            if let Err(bad) = self.add_sum(sum, container.start_time) {
                self.log.bad_lines.add(self.line, bad.reason);
            }
        }
        Ok(())
    }

    fn add_sum(&mut self, value: &'a RawValue, time: Option<Time>) -> Result<(), ParseError> {
        let sum: Sum<'_> = self.parse(value)?;
        let bill = sum.bill()?;
        if !(sum.input_audio_tokens.0 + sum.output_audio_tokens.0).is_zero() {
            let message = "a usage report counts audio tokens, whose own prices are not applied";
            self.log
                .warn(Warning::new(WarningKind::MissingCounts, message));
        }
        if bill.usage == Usage::default() {
            return Ok(());
        }
        let thread = Thread {
            project: self.names.optional(sum.project_id),
            user: self.names.optional(sum.user_id),
            ..self.thread.clone()
        };
        let model = self.names.optional(sum.model).unwrap_or_default();
        // A record's line stands in for its id, so the sums of a one-line page count on from it.
        let line = self
            .log
            .records
            .last()
            .map_or(0, |last| last.line + 1)
            .max(self.line);
        let record = Record {
            origin: Origin::Sum,
            payer: sum.api_key_id.map_or(0, |key| xxh3_64(key.as_bytes())),
            time,
            ..Record::new(line, Arc::new(thread), model)
        };
        self.log.records.push(record.standalone(bill));
        Ok(())
    }
}

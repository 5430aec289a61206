//! A span's token counts, and what its producer means by them.

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::dialect::{Fact, MissingCount};
use super::facts::Facts;
use super::langfuse_usage;
use super::span::Span;
use crate::read::Bill;
use crate::read::body::Reply;
use crate::read::json::{self, ParseError};
use crate::read::usage::inclusive;
use crate::trace::{Name, Tariff};
use crate::units::{Tokens, Ttl, Usage};
use crate::warning::{Warning, WarningKind};

#[derive(Clone, Debug, Default)]
pub(super) struct Counts {
    /// Until [`settle`] has run, `uncached` is the input count as it was logged.
    pub bill: Bill,
    /// Whether that count is yet to be told from the cached tokens.
    is_unsettled: bool,
    pub has_writes: bool,
    pub has_split: bool,
    /// Whether it is the provider's own usage object.
    pub is_providers: bool,
    /// Calls that the server made and billed apart, each with its model if that differs.
    pub inner: Vec<(Option<Name>, Bill)>,
    /// The model that took over when the one in the request declined.
    pub fallback: Option<Name>,
}

impl Counts {
    /// The counts of a span, if it has any for a prompt.
    pub fn of(facts: &Facts<'_>) -> Result<Option<Counts>, ParseError> {
        let stated = match facts.text(Fact::LangfuseUsage) {
            Some(details) => langfuse_usage::counts(object(&details)?)?,
            None => None,
        };
        let stated = stated.map_or_else(|| Counts::of_attributes(facts), |it| Ok(Some(it)))?;
        // A limit on length may have cut the object, and the attributes then still hold.
        let whole = facts.all(Fact::Usage).find_map(|usage| object(&usage).ok());
        let whole = match whole.map(Counts::of_usage).transpose() {
            Ok(whole) => whole.flatten(),
            Err(bad) if stated.is_none() => return Err(bad),
            Err(_) => None,
        };
        // A stream's usage object may be the one from its start.
        let output = stated.as_ref().map(|stated| stated.bill.usage.output);
        let Some(mut counts) = whole.or(stated) else {
            return Ok(None);
        };
        let bill = &mut counts.bill;
        bill.usage.output = bill.usage.output.max(output.unwrap_or_default());
        bill.tariff = bill.tariff | tariff(facts);
        Ok(Some(counts))
    }

    /// Disjoint counts. `has_reads` says whether the producer logged a count of reads.
    pub fn disjoint(usage: Usage, has_reads: bool, has_writes: bool, has_split: bool) -> Counts {
        Counts {
            bill: Bill {
                cache_counts: has_reads,
                ..Bill::of(usage)
            },
            has_writes,
            has_split,
            ..Counts::default()
        }
    }

    pub fn of_usage(usage: Map<String, Value>) -> Result<Option<Counts>, ParseError> {
        let mentions = |words: &[&str]| mentions(&usage, words);
        let has_split = mentions(&["ephemeral_", "cacheDetails", "ttl_"]);
        let has_writes = has_split || mentions(&["cache_creation", "cache_write", "cacheWrite"]);
        let bills = Reply::default().or_usage(Some(usage)).bills(Ttl::Short)?;
        Ok(bills.own.map(|bill| Counts {
            bill,
            has_writes,
            has_split,
            is_providers: true,
            inner: bills.inner,
            fallback: bills.fallback,
            ..Counts::default()
        }))
    }

    fn of_attributes(facts: &Facts<'_>) -> Result<Option<Counts>, ParseError> {
        let uncached = facts.tokens(Fact::Uncached)?;
        let Some(input) = uncached.or(facts.tokens(Fact::Input)?) else {
            return Ok(None);
        };
        let read = facts.tokens(Fact::Read)?;
        let written = facts.tokens(Fact::Write)?;
        let tokens = |fact| facts.tokens(fact).map(Option::unwrap_or_default);
        let write_short = tokens(Fact::WriteShort)?;
        let write_long = tokens(Fact::WriteLong)?;
        let usage = Usage {
            uncached: input,
            read: read.unwrap_or_default(),
            write_short: write_short.max(written.unwrap_or_default() - write_long),
            write_long,
            output: tokens(Fact::Output)?,
        };
        let producer = facts.producer;
        let is_uncached = uncached.is_some()
            || facts.text(Fact::Provider).is_some_and(|provider| {
                let mut names = producer.input_is_uncached_at.iter();
                names.any(|name| provider.starts_with(name))
            });
        let compaction = Usage {
            uncached: tokens(Fact::CompactionInput)?,
            output: tokens(Fact::CompactionOutput)?,
            ..Usage::default()
        };
        let compaction = (!compaction.uncached.is_zero()).then(|| Bill {
            extra_usage: Some(Box::new(compaction)),
            ..Bill::of(compaction)
        });
        let has_split = producer.keeps_split || !(write_short + write_long).is_zero();
        Ok((!usage.prompt().is_zero()).then(|| Counts {
            is_unsettled: !is_uncached,
            inner: compaction.map(|bill| (None, bill)).into_iter().collect(),
            ..Counts::disjoint(usage, read.is_some(), written.is_some(), has_split)
        }))
    }

    pub fn prompt(&self) -> Tokens {
        self.bill.usage.prompt()
    }

    /// Of two spans of one call, the one with more of this has the better counts.
    pub fn detail(&self) -> impl Ord + use<> {
        let has_reads = self.bill.cache_counts;
        (
            self.has_split,
            has_reads,
            self.has_writes,
            self.is_providers,
        )
    }
}

fn object(text: &str) -> Result<Map<String, Value>, ParseError> {
    // LiteLLM writes Python's spelling. A usage object has no free text that this could spoil.
    if text.starts_with("{'") {
        let spellings = [
            ("'", "\""),
            ("None", "null"),
            ("True", "true"),
            ("False", "false"),
        ];
        let respell = |text: String, (python, json)| text.replace(python, json);
        return object(&spellings.into_iter().fold(text.to_owned(), respell));
    }
    json::lenient(text).map_err(|bad| format!("in the usage: {}", bad.unplaced().reason).into())
}

/// Whether any key with a value, at any depth, holds one of the `words`.
fn mentions(object: &Map<String, Value>, words: &[&str]) -> bool {
    object.iter().any(|(key, value)| {
        (!value.is_null() && words.iter().any(|word| key.contains(word)))
            || value.as_object().is_some_and(|it| mentions(it, words))
    })
}

fn tariff(facts: &Facts<'_>) -> Tariff {
    let tier = facts.text(Fact::Tier);
    let tier = tier.map(|tier| Tariff::of_tier(&tier)).unwrap_or_default();
    // Anthropic's priority tier is not its fast mode.
    let is_claude = || {
        facts
            .text(Fact::Model)
            .is_some_and(|it| it.contains("claude"))
    };
    Tariff {
        fast: facts.text(Fact::Speed).as_deref() == Some("fast") || (tier.fast && !is_claude()),
        ..tier
    }
}

/// What all the calls of one scope, to one kind of model, show of how it counts.
#[derive(Default)]
struct Habits {
    logs_cache_counts: bool,
    /// Whether the meaning of an input count changes any total.
    has_cached_tokens: bool,
    has_more_cached_than_input: bool,
}

/// Makes every span's counts disjoint, and says where the producer did not settle how.
pub(super) fn settle(spans: &mut [Span]) -> Vec<Warning> {
    // One instrumentation may pass on each provider's own count, and only Claude's is uncached.
    let key = |span: &Span| (span.scope.clone(), span.is_claude());
    let mut habits: HashMap<_, Habits> = HashMap::default();
    for span in spans.iter().filter(|span| span.is_call()) {
        let Some(counts) = &span.counts else { continue };
        let usage = counts.bill.usage;
        let habits = habits.entry(key(span)).or_default();
        habits.logs_cache_counts |= counts.bill.cache_counts || counts.has_writes;
        habits.has_cached_tokens |= counts.is_unsettled && !usage.cached().is_zero();
        habits.has_more_cached_than_input |= counts.is_unsettled && usage.cached() > usage.uncached;
    }
    let mut warnings = Vec::new();
    for span in spans.iter_mut().filter(|span| span.is_call()) {
        let (Some(habits), Some(counts)) = (habits.get_mut(&key(span)), &mut span.counts) else {
            continue;
        };
        let bill = &mut counts.bill;
        bill.cache_counts |= match span.producer.missing_count {
            Some(meaning) => meaning == MissingCount::Zero,
            None => habits.logs_cache_counts,
        };
        if !std::mem::take(&mut counts.is_unsettled) {
            continue;
        }
        if !habits.has_more_cached_than_input {
            bill.usage = inclusive(bill.usage.uncached, bill.usage).unwrap_or(bill.usage);
        }
        if std::mem::take(&mut habits.has_cached_tokens) {
            warnings.extend(doubt(span, habits));
        }
    }
    warnings
}

fn doubt(span: &Span, habits: &Habits) -> Option<Warning> {
    let scope = &span.scope;
    let message = match (
        span.producer.is_inclusive,
        habits.has_more_cached_than_input,
    ) {
        (true, false) => return None,
        (_, true) => format!(
            "some calls of the scope `{scope}` have more cached tokens than input tokens, so its input \
             counts for such models are taken to leave the cached tokens out"
        ),
        (false, false) => format!(
            "the scope `{scope}` is not a producer that is known here. Its input counts are taken to \
             hold the cached tokens, as OpenTelemetry's conventions say"
        ),
    };
    Some(Warning::new(WarningKind::InputMeaning, message))
}

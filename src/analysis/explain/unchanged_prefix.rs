//! Why a prefix that was sent again, byte for byte, was not read.

use super::cause::Special;
use super::context::ExplainContext;
use super::finding::{Finding, HISTORY};
use super::{Cause, blocks, from_usage};
use crate::provider::Miss;
use crate::replay::ScopeRun;
use crate::trace::{Boundary, Kind, Prefix, RequestId, Surprise};
use crate::units::{Time, Tokens};

/// How far over the minimum an estimated size can be, and the true one still under it.
const NEAR_MINIMUM: f64 = 1.5;

/// What kept a request from reading what it shares with `source`, and the prefix that is about.
pub(super) fn diagnose(
    index: RequestId,
    source: RequestId,
    cache: &mut ScopeRun<'_>,
    context: &ExplainContext<'_>,
) -> Option<(Finding, Prefix)> {
    let chains = &context.trace.chains;
    let request = context.request(index);
    let shared = chains.common(request.prompt, context.request(source).prompt);
    let repeated = chains.tokens(shared).min(request.size);
    let read = context.paid(index).read;
    if repeated <= read {
        return None;
    }
    let entry = context.entry(source, shared);
    let marked = entry.map_or(Tokens::ZERO, |entry| chains.tokens(entry.at));
    let cacheable = |tokens: Tokens| {
        context.readable(
            index,
            tokens
                .min(context.cached(source))
                .min(context.cached(index)),
        )
    };
    let is_short = |tokens: Tokens| tokens - read > context.slack(index, tokens);
    let miss = cache.why_missed(index, source, shared);
    let mut expiry = Finding::expiry(miss, index, source, context);

    // The earlier requests of the source's conversation left entries too. If its last one is gone, so
    // are they.
    let before = context.request(source);
    let last_miss = cache.why_missed(index, source, before.prompt);
    let last_expiry = Finding::expiry(last_miss, index, source, context);
    let is_gone = before.parent.is_some() && last_expiry.is_some();
    if is_gone {
        expiry = last_expiry;
    }
    let held = cacheable(if is_gone { repeated } else { marked });
    if is_short(held) {
        let at = entry.map_or(shared, |entry| entry.at);
        let is_unmarked =
            context.is_notable(index, read + (context.readable(index, repeated) - held));
        let finding = expiry.or_else(|| while_alive(miss, index, source, at, held, context))?;
        return Some((
            finding
                .and(is_unmarked.then_some(Cause::Unmarked))
                .losing(held - read),
            at,
        ));
    }

    // A message that is sent anew branches off after a reply, which no request had cause to mark.
    let is_retry = request.parent.is_some()
        && context.cached(source) > repeated
        && read >= context.paid(source).read
        && !read.is_zero()
        && matches!(
            chains.block_at(shared.last_node()).kind,
            Kind::Assistant | Kind::ToolUse
        );
    if is_retry {
        return None;
    }

    let minimum = context.rules(index).minimum;
    let own = context
        .entry(index, request.prompt)
        .map(|entry| chains.tokens(entry.at));
    let is_refused =
        context.needs_markers(index) && own.is_some() && context.cached(index).is_zero();
    if own.is_none() && repeated < minimum {
        return None;
    }
    let is_notable = context.is_notable(index, repeated);
    let asked = own.unwrap_or(repeated).min(repeated);
    let (finding, at) = if (asked < minimum && (is_notable || (is_refused && entry.is_some())))
        || (is_refused && is_notable && asked < minimum.times(NEAR_MINIMUM))
    {
        let detail = if asked < minimum {
            format!(
                "about {} tokens could be cached, and this model's minimum is {}",
                asked.0, minimum.0
            )
        } else {
            format!(
                "nothing was cached, so the prefix, estimated at {} tokens, seems to fall short of this model's minimum of {}",
                asked.0, minimum.0
            )
        };
        let at = chains.within(shared, asked);
        (Finding::new(Cause::BelowMinimum, detail), at)
    } else if !is_notable || !context.rules(index).bills_writes() {
        return None;
    } else if context.is_notable(
        index,
        read + (repeated - marked.min(own.unwrap_or_default()).max(read)),
    ) {
        let detail = match own {
            None => "the request has no marker",
            _ if context
                .entry(source, context.request(source).prompt)
                .is_none() =>
            {
                "the request that it repeats had no marker"
            }
            _ if context.cached(source) >= repeated => {
                "no marker stands where the shared part ends"
            }
            _ => "the repeated part lies behind the last marker",
        };
        let layer = match chains.block_at(shared.last_node()).layer {
            None if !shared.is_in_head() => HISTORY,
            _ => blocks::layer_of(chains.id_at(shared.last_node()), context.trace),
        };
        let mut finding = Finding::new(Cause::Unmarked, detail).within(layer);
        if own.is_some() {
            finding = finding.special(Special::MarkerElsewhere);
        }
        (finding, shared)
    } else if context.cached(source).is_zero() || context.cached(index).is_zero() {
        (
            Finding::new(Cause::Unexplained, "the prefix was marked, yet not cached")
                .special(Special::UnchangedPrompt),
            shared,
        )
    } else {
        return None;
    };
    Some((
        finding
            .and(expiry.map(|it| it.cause))
            .losing(repeated - read),
        at,
    ))
}

/// Why an `entry` of `held` tokens, which had not expired, was missed. `None` where it turns out that
/// there may have been nothing to read.
fn while_alive(
    miss: Option<Miss>,
    index: RequestId,
    source: RequestId,
    entry: Prefix,
    held: Tokens,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let lag = context.request(index).start - context.request(source).start;
    // The source read what no request before it had written. So this one wrote it, and comes second
    // only by another host's clock.
    let correction = context.trace.calibration.correction(source);
    if lag <= Time::CLOCK_SKEW
        && context.request(index).parent.is_none()
        && context.paid(index).read.is_zero()
        && correction.is_some_and(|it| it.reason == Surprise::WarmedOutside)
    {
        return None;
    }
    let replay_missed = held - context.simulated(index).read > context.slack(index, held);
    match if replay_missed { miss } else { None } {
        Some(Miss::NotReadableYet) => {
            let lag = lag.millis();
            let detail = format!("it began {lag} ms after the request that was writing its prefix");
            Some(Finding::new(Cause::Concurrent, detail))
        }
        Some(Miss::OutOfReach) if let Some(distance) = blocks_to_marker(index, entry, context) => {
            let detail = format!(
                "its marker stands {distance} blocks after the cached prefix, and the provider looks at {}",
                context.rules(index).lookback
            );
            Some(Finding::new(Cause::Lookback, detail).within(HISTORY))
        }
        miss => from_usage::settings(miss, index, source, context)
            .or_else(|| Finding::narrow_expiry(index, source, context))
            .or_else(|| unexplained(index, source, entry, context)),
    }
}

fn unexplained(
    index: RequestId,
    source: RequestId,
    entry: Prefix,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let last = context.request(index).prompt.last_node();
    if context.trace.chains.block_at(last).content.is_none() {
        let detail = "the layers were the same and the cache alive; the messages are not logged";
        let unknown = Finding::new(Cause::Unexplained, detail);
        return from_usage::shrunk(index, source, context).or(Some(unknown));
    }
    if !context.needs_markers(index) && is_mostly_from_server(entry, context) {
        return None;
    }
    let special = if context.rules(index).best_effort {
        Special::BestEffort
    } else {
        Special::UnchangedPrompt
    };
    let detail = "the logged prefix was unchanged and within its TTL, yet it was not read";
    Some(Finding::new(Cause::Unexplained, detail).special(special))
}

/// Whether a prefix was billed for far more tokens than it has bytes. The server then added the rest,
/// such as search results, and nothing shows that those were sent twice.
fn is_mostly_from_server(prefix: Prefix, context: &ExplainContext<'_>) -> bool {
    context.logged_tokens(prefix).times(2.0) < context.trace.chains.tokens(prefix)
}

/// How many content blocks lie between an entry and the first breakpoint that could find it.
fn blocks_to_marker(
    index: RequestId,
    entry: Prefix,
    context: &ExplainContext<'_>,
) -> Option<usize> {
    let chains = &context.trace.chains;
    let call = context.call(index);
    let places = context
        .rules(index)
        .breakpoints(&call)
        .map(|point| point.marker.at);
    let next = places
        .filter(|&at| chains.contains(at, entry))
        .min_by_key(|&at| chains.order(at))?;
    let after = chains
        .prefixes(next)
        .take_while(|&(prefix, _)| prefix != entry);
    Some(
        after
            .filter(|(_, block)| block.opens != Boundary::Cut)
            .count(),
    )
}

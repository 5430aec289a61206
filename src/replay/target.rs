//! Where a replay sends the requests of one recorded route, and what that assumes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashSet;

use super::Replay;
use crate::error::{Error, Result};
use crate::price::{Model, Rates};
use crate::provider::{Call, Provider, Readable, Rules, scaled};
use crate::trace::{Chains, Markers, Request, Route, Sent, Tariff, Trace};
use crate::units::{Time, Tokens, Ttl, Usage};
use crate::warning::{Warning, WarningKind};

/// The provider that keeps every prefix for ever.
pub(crate) const IDEAL: &str = "ideal";

pub(crate) struct Target<'a> {
    pub provider: &'a dyn Provider,
    pub model: String,
    pub rules: Rules,
    /// What `rules` leave to a request to Chat Completions, if that is less.
    chat_rules: Option<Rules>,
    pub recorded_rules: Rules,
    pub price: Option<&'a Model>,
    /// This model's tokens for each of the recorded model's, where their tokenizers differ.
    pub scale: Option<f64>,
    /// Whether the cache takes markers in another way than the recorded one, so that the recorded
    /// markers give way to the usual ones.
    pub other_mechanism: bool,
    /// Whether the cache is so unlike the recorded one that the bills say nothing of its misses.
    /// Another host of the same model, under the same mechanism, is not.
    pub other_cache: bool,
    /// Whether requests stay with their recorded provider, and so with the API that they used.
    same_provider: bool,
    /// Whether a fast request stays fast. One maker's priority tier is not another's fast mode.
    keeps_fast: bool,
    /// What the name of the model that was asked for adds, as `:batch` does.
    named: Tariff,
    /// Whether a request that went to a regional endpoint still does.
    keeps_region: bool,
    /// Whether the replay has asked for a long TTL where there is none.
    clamped: AtomicBool,
    /// Whether it has asked for one in a request to Chat Completions, which alone lacks it.
    clamped_on_chat: AtomicBool,
}

impl<'a> Target<'a> {
    pub(super) fn of(route: &Route, replay: &Replay<'a>) -> Result<Target<'a>> {
        let catalog = replay.catalog;
        let recorded = catalog.provider_of(route);
        let asked = replay.model.map(|model| catalog.prices.resolve(model));
        let elsewhere = asked
            .as_deref()
            .filter(|&model| !catalog.offers(recorded, model));
        let named = replay
            .provider
            .or(elsewhere.and_then(|model| catalog.maker_of(model)));
        let (provider, capacity) =
            named.map_or(Ok((recorded, None)), |name| catalog.sized_provider(name))?;
        let same = provider.name() == recorded.name();
        let model = asked.unwrap_or_else(|| match provider.model_for(&route.model) {
            default if !same && default != &*route.model => catalog.prices.resolve(default),
            _ => route.model.to_string(),
        });
        let tokenizer = |model: &str| {
            catalog
                .prices
                .get(model)
                .map(|price| price.tokenizer.unwrap_or(1.0))
        };
        let scale = tokenizer(&model)
            .zip(tokenizer(&route.model))
            .map(|(to, from)| to / from);
        let mut rules = provider.rules(&model);
        let recorded_rules = recorded.rules(&route.model);
        rules.capacity = capacity.or(rules.capacity);
        let other_mechanism = !rules.works_like(&recorded_rules);
        let is_alike = same || model == *route.model || rules.needs_markers();
        // Traffic that moves to another provider's mechanism is rewritten, for the API that has the long TTL.
        let stays_on_chat = same || !other_mechanism;
        Ok(Target {
            chat_rules: if stays_on_chat { rules.on_chat() } else { None },
            clamped_on_chat: AtomicBool::new(false),
            same_provider: same,
            other_mechanism,
            other_cache: other_mechanism || capacity.is_some() || !is_alike,
            keeps_fast: catalog.maker_of(&model) == catalog.maker_of(&route.model),
            named: replay
                .model
                .map(|asked| catalog.prices.tariff(asked))
                .unwrap_or_default(),
            // A cache without models of its own stands in for the recorded endpoint's.
            keeps_region: same || (provider.model_for("").is_empty() && replay.model.is_none()),
            clamped: AtomicBool::new(replay.ttl.is_some_and(|asked| asked.ttl == Ttl::Long)),
            price: catalog.prices.get(&model),
            scale: scale.filter(|&scale| scale != 1.0),
            provider,
            model,
            rules,
            recorded_rules,
        })
    }

    pub fn size<'r>(&self, request: impl Into<Sent<'r>>) -> Tokens {
        scaled(request.into().size, self.scale)
    }

    #[inline]
    pub fn rates<'r>(&self, request: impl Into<Sent<'r>>) -> Option<Rates> {
        let sent = request.into();
        let request = sent.recorded;
        let tariff = Tariff {
            fast: request.tariff.fast && self.keeps_fast,
            regional: request.tariff.regional && self.keeps_region,
            ..request.tariff
        };
        let rates = self
            .price?
            .rates(request.billed_at, self.size(sent), tariff | self.named);
        let is_marked =
            self.rules.bills_writes() && (self.other_mechanism || !sent.markers.is_empty());
        if !is_marked {
            return Some(rates);
        }
        let factor = self.price?.period(request.billed_at).marked_read;
        Some(factor.map_or(rates, |factor| Rates {
            read: rates.read.times(factor),
            ..rates
        }))
    }

    /// The part of a request's bill that no cache decides: its output, and any inner calls.
    pub fn fixed(&self, request: &Request) -> Usage {
        let output = Usage {
            output: scaled(request.output(), self.scale),
            ..Usage::default()
        };
        request
            .extra_usage
            .as_deref()
            .map_or(output, |&extra_usage| output + extra_usage)
    }

    /// Whether warmth from outside the logs reaches this cache too.
    pub fn keeps_warmth(&self) -> bool {
        !self.other_cache || self.provider.name() == IDEAL
    }

    /// Whether short writes are billed as such. Codex's subscription backend reports none, nor does
    /// a cache that unmarked requests fall back on.
    pub fn bills_short_writes(&self, request: &Request, trace: &Trace) -> bool {
        let waived = || {
            trace.is_transcript(request)
                && request
                    .prompt_bill()
                    .is_some_and(|billed| billed.written().is_zero())
        };
        let needs_no_markers = self.rules.implicit || self.rules.automatic_unmarked;
        self.rules.bills_writes() && !(needs_no_markers && !self.other_cache && waived())
    }

    /// The TTL that a request asks for under another mechanism. One that asked Anthropic for 1h gets
    /// OpenAI's default 30m, not 12h, which costs twice as much to write.
    pub fn carried_ttl(&self, sent: Sent<'_>) -> Ttl {
        let longs = self.rules.long.zip(self.recorded_rules.long);
        if longs.is_some_and(|(here, there)| here != there) {
            Ttl::Short
        } else {
            sent.ttl()
        }
    }

    /// The rules within which a request is marked, which depend on its API.
    pub fn rules_for<'r>(&self, request: impl Into<Sent<'r>>) -> &Rules {
        let sent = request.into();
        // A request that asked for the long TTL and was served went through a gateway that takes it.
        let was_served_long =
            || self.same_provider && sent.recorded.billed.is_some() && sent.ttl() == Ttl::Long;
        match &self.chat_rules {
            Some(rules) if sent.recorded.is_chat && !was_served_long() => rules,
            _ => &self.rules,
        }
    }

    pub fn takes_long_ttl(&self, request: &Request) -> bool {
        self.rules_for(request).long.is_some()
    }

    /// The key that sets a TTL in a request.
    pub fn ttl_key(&self, request: &Request) -> String {
        if request.is_converse && self.same_provider {
            return "cachePoint.ttl".to_owned();
        }
        self.rules.ttl_key()
    }

    /// Remembers that a request was to ask for the long TTL and cannot, for [`warnings`].
    pub fn note_clamped(&self) {
        let flag = match self.rules.long {
            Some(_) => &self.clamped_on_chat,
            None => &self.clamped,
        };
        flag.store(true, Ordering::Relaxed);
    }

    pub fn call<'c>(&self, chains: &'c Chains, sent: Sent<'_>, markers: &'c Markers) -> Call<'c> {
        let request = sent.recorded;
        Call {
            chains,
            prompt: sent.prompt,
            markers: &markers.placed,
            implicit: markers.implicit,
            start: request.start,
            readable: if sent.answers_at_once {
                request.start
            } else {
                self.readable(request)
            },
            scale: self.scale,
        }
    }

    pub fn readable(&self, request: &Request) -> Time {
        match self.rules.readable {
            Readable::Start => request.start,
            Readable::FirstToken => request.first_token,
            Readable::End => request.end,
        }
    }
}

/// Fails where every request goes to a bounded cache, since no marker or ping decides what that keeps.
pub(super) fn check_floor(targets: &[Target<'_>]) -> Result<()> {
    match targets {
        [first, ..] if targets.iter().all(|target| target.rules.capacity.is_some()) => {
            Err(Error::Invalid(format!(
                "{} is bounded by capacity, so it has no hindsight floor; --provider ideal is its limit",
                first.provider.name()
            )))
        }
        _ => Ok(()),
    }
}

/// What a replay that has run to these targets assumed.
pub(super) fn warnings(replay: &Replay<'_>, targets: &[Target<'_>]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut said = HashSet::default();
    let mut clamped: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for (route, target) in replay.trace.routes.iter().zip(targets) {
        let provider = target.provider.name();
        let model = &target.model;
        let rules = &target.rules;
        let mut warn = |code, message: String| {
            if said.insert(message.clone()) {
                warnings.push(Warning::new(code, message));
            }
        };
        let from = &*route.model;
        if target.price.is_none() && model != from {
            warn(
                WarningKind::UnknownModel,
                format!("{model} has no price, so its dollars are missing; add one with --prices"),
            );
        }
        let makers = replay
            .catalog
            .maker_of(from)
            .zip(replay.catalog.maker_of(model));
        if target.scale.is_some() || makers.is_some_and(|(old, new)| old != new) {
            let scale = target.scale.unwrap_or(1.0);
            warn(
                WarningKind::Tokenizer,
                format!(
                    "token counts of {from} are scaled by {scale:.2} for the tokenizer of {model}: an estimate"
                ),
            );
        }
        if let (Some(short), None) = (rules.short, rules.long)
            && target.clamped.load(Ordering::Relaxed)
        {
            clamped.entry((provider, short)).or_default().insert(model);
        }
        if target.clamped_on_chat.load(Ordering::Relaxed) {
            let [short, long] = [Ttl::Short, Ttl::Long].map(|ttl| rules.lifetime(ttl));
            warn(
                WarningKind::TtlClamped,
                format!(
                    "requests to Chat Completions at {provider} cannot ask for {long}, so they keep {short}"
                ),
            );
        }
        if let Some(message) = replay.ttl.and_then(|asked| rules.stand_in(asked, provider)) {
            warn(WarningKind::TtlDiffers, message);
        }
        if rules.best_effort {
            let idle = rules
                .short
                .map(|short| format!(", and assumes a lifetime of {short}"));
            warn(
                WarningKind::BestEffort,
                format!(
                    "the cache of {provider} is best effort: a simulated hit is a ceiling, not a promise{}",
                    idle.unwrap_or_default()
                ),
            );
        }
    }
    warnings.extend(clamped.into_iter().map(|((provider, short), models)| {
        let models = Vec::from_iter(models).join(", ");
        let message =
            format!("{provider} has no long TTL for {models}, so it is clamped to {short}");
        Warning::new(WarningKind::TtlClamped, message)
    }));
    warnings
}

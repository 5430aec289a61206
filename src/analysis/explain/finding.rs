//! The diagnosis of one request.

use serde::Serialize;

use super::Cause;
use super::cause::Special;
use super::context::ExplainContext;
use crate::provider::Miss;
use crate::trace::{Name, RequestId};
use crate::units::{Time, Tokens};

// What is blamed where a prompt has no layer.
pub(super) const SYSTEM: &str = "system";
pub(super) const SETTINGS: &str = "settings";
pub(super) const HISTORY: &str = "history";

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub layer: Option<Name>,
    /// Where the prompt first differs from the one that it repeats.
    #[serde(flatten)]
    pub place: Option<Place>,
    /// What was seen, without prompt text.
    pub detail: String,
    /// What would have broken the cache if the cause had not.
    pub also: Vec<Cause>,
    pub lost_tokens: Tokens,
    /// Prompt text, so only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Diff>,
    #[serde(skip)]
    pub(super) special: Option<Special>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Place {
    /// `tools`, `system` or `messages`.
    pub part: &'static str,
    /// The tool or content block of that part, from 0.
    pub block: usize,
    /// From 0, and unknown where the log holds only a hash.
    pub byte: Option<usize>,
}

/// The text around the first differing byte.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub before: String,
    pub after: String,
}

impl Finding {
    pub(super) fn new(cause: Cause, detail: impl Into<String>) -> Finding {
        Finding {
            cause,
            layer: None,
            place: None,
            detail: detail.into(),
            also: Vec::new(),
            lost_tokens: Tokens::ZERO,
            diff: None,
            special: None,
        }
    }

    pub(super) fn cold() -> Finding {
        Finding::new(Cause::Cold, "no recent request began in the same way")
    }

    /// A finding if what an `earlier` request left was gone, the cache having answered with `miss`.
    pub(super) fn expiry(
        miss: Option<Miss>,
        index: RequestId,
        earlier: RequestId,
        context: &ExplainContext<'_>,
    ) -> Option<Finding> {
        let request = context.request(index);
        let source = context.request(earlier);
        let lifetime = context.rules(earlier).lifetime(source.markers.ttl());
        // The cache has decided whether the entry was gone. The pause is worked out to put that into
        // words, and for a prompt that left no entry to ask about.
        let uses = request
            .renewed
            .filter(|&at| at > source.start)
            .into_iter()
            .chain([source.start]);
        let idle = uses
            .map(|used| request.start - used)
            .find(|&idle| idle > lifetime);
        let detail = match (miss?, idle) {
            (Miss::Evicted, _) => "the cache was full, and evicted it".to_owned(),
            // Where nothing was cached, the pause still shows that a marker alone would not help.
            (Miss::Expired | Miss::NotCached, Some(idle)) => {
                format!("idle for {idle}, where the cache lasts {lifetime}")
            }
            (Miss::Expired, None) => "its entry had been written with a shorter TTL".to_owned(),
            _ => return None,
        };
        let mut finding = Finding::new(Cause::Expired, detail);
        if context.was_denied_long_ttl(earlier) {
            finding.detail += "; the long TTL was asked for, and the short one billed";
        }
        Some(finding)
    }

    /// A finding if the pause since an `earlier` request is so near the TTL that only the clocks'
    /// error speaks for a live entry.
    ///
    /// The cache has said that the entry was alive, and the bill that it was not, so the question is
    /// one of the log's clock. Asking the cache about a later time would expire entries for good.
    pub(super) fn narrow_expiry(
        index: RequestId,
        earlier: RequestId,
        context: &ExplainContext<'_>,
    ) -> Option<Finding> {
        let request = context.request(index);
        let source = context.request(earlier);
        let lifetime = context.rules(earlier).lifetime(source.markers.ttl());
        let used = request.renewed.unwrap_or(source.start).max(source.start);
        let idle = request.start - used;
        let is_narrow = idle <= lifetime && (request.start + Time::CLOCK_SKEW) - used > lifetime;
        is_narrow.then(|| {
            let detail =
                format!("idle for {idle} by the log's clock, where the cache lasts {lifetime}");
            Finding::new(Cause::Expired, detail)
        })
    }

    pub(super) fn special(self, special: Special) -> Finding {
        Finding {
            special: Some(special),
            ..self
        }
    }

    /// The first, with the causes of the others.
    pub(super) fn first_of(findings: impl IntoIterator<Item = Finding>) -> Option<Finding> {
        findings
            .into_iter()
            .reduce(|first, other| first.and([other.cause]).and(other.also))
    }

    pub(super) fn and(mut self, causes: impl IntoIterator<Item = Cause>) -> Finding {
        for cause in causes {
            if !self.involves(cause) {
                self.also.push(cause);
            }
        }
        self
    }

    pub(super) fn within(self, layer: &str) -> Finding {
        Finding {
            layer: Some(layer.into()),
            ..self
        }
    }

    pub(super) fn losing(self, lost_tokens: Tokens) -> Finding {
        Finding {
            lost_tokens,
            ..self
        }
    }

    /// Whether `cause` broke the cache, or would have.
    pub fn involves(&self, cause: Cause) -> bool {
        self.cause == cause || self.also.contains(&cause)
    }
}

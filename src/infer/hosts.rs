//! Deciding whose cache served each request.

use std::sync::LazyLock;

use regex::Regex;

use crate::catalog::Catalog;
use crate::read::{ContentStore, Prompt, Record};
use crate::text::pattern;
use crate::trace::{Route, RouteId, Trace};

pub(super) const NO_MODEL: &str = "unknown";
/// These providers' rules stand in for those of a model that no provider lists.
const STAND_IN_WITH_MARKERS: &str = "anthropic";
const STAND_IN_AUTOMATIC: &str = "other";
const SELF_HOSTED: &str = "self-hosted";

/// Where a record's request went. The provider is empty if neither the log nor the model shows it.
pub(super) fn route(record: &Record, catalog: &Catalog) -> Route {
    let logged = record.provider.as_deref();
    let exact = logged.filter(|name| record.provider_is_exact && catalog.provider(name).is_ok());
    route_at(record.url.as_deref(), &record.model, logged, exact, catalog)
}

/// The same for a call that has only a model, and perhaps what its log calls the provider.
pub(super) fn route_by_names(model: &str, provider: Option<&str>, catalog: &Catalog) -> Route {
    route_at(None, model, provider, None, catalog)
}

fn route_at(
    url: Option<&str>,
    spelling: &str,
    logged: Option<&str>,
    exact: Option<&str>,
    catalog: &Catalog,
) -> Route {
    let mut model = catalog.prices.resolve(spelling);
    if model.is_empty() {
        model = NO_MODEL.to_owned();
    }
    // A cloud's own id for a model, such as Bedrock's, names the host as a URL does.
    let mut addresses = [url, Some(spelling)].into_iter().flatten();
    let provider = catalog
        .host
        .as_deref()
        .or(exact)
        .or_else(|| catalog.provider_called(logged?))
        .or_else(|| addresses.find_map(|address| catalog.provider_at(address)))
        .or_else(|| is_self_hosted(url?, spelling).then_some(SELF_HOSTED))
        .or_else(|| catalog.maker_of(&model));
    Route {
        provider: provider.unwrap_or_default().into(),
        model: model.into(),
    }
}

/// Gives each route without a provider a kind of cache: one with markers if any request has a
/// marker or was billed for a write, and an automatic one if not. Calibrating fits it to the reads.
pub(super) fn choose_stand_ins(
    trace: &mut Trace,
    prompts: &[(usize, Prompt)],
    store: &ContentStore,
) {
    if trace.routes.iter().all(|route| !route.provider.is_empty()) {
        return;
    }
    let mut uses_markers = vec![false; trace.routes.len()];
    for request in &trace.requests {
        let has_written = request.billed.is_some_and(|bill| !bill.written().is_zero());
        uses_markers[request.route] |= has_written;
    }
    for (index, prompt) in prompts {
        let is_marked = matches!(prompt, Prompt::Body(body) if body.last_marker(store).is_some());
        uses_markers[trace.requests[*index].route] |= is_marked;
    }
    for (index, route) in trace.routes.iter_mut().enumerate() {
        if give_stand_in(route, uses_markers[index]) {
            trace.calibration.unlisted.push(RouteId(index as u32));
        }
    }
}

/// Gives a route a provider if it has none. Returns whether that stands in for an unlisted model's.
pub(super) fn give_stand_in(route: &mut Route, uses_markers: bool) -> bool {
    if !route.provider.is_empty() {
        return false;
    }
    // A trace that names no model is only a workload, which a what-if sends somewhere.
    let has_model = *route.model != *NO_MODEL;
    route.provider = if uses_markers || !has_model {
        STAND_IN_WITH_MARKERS.into()
    } else {
        STAND_IN_AUTOMATIC.into()
    };
    has_model
}

/// Whether the model runs on a server of the user's own.
fn is_self_hosted(url: &str, model: &str) -> bool {
    static LOCAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^https?://(localhost|\[::1\]|(127|10|0|192\.168)(\.\d+)+)([:/]|$)")
    });
    // A local address is as often a gateway, which shows in a model that nobody can run at home.
    static CLOSED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)claude|gemini|grok|codex|gpt-\d|(^|/)o\d"));
    LOCAL.is_match(url) && !CLOSED.is_match(model)
}

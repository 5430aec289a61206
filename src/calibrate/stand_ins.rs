//! The cache of a model that no provider lists: of a few stand-ins, the one that best predicts the
//! reads in its bills.
//!
//! For example, a chat reads its whole history after pauses of 20 minutes. A cache that lasts five
//! minutes predicts none of those reads, and one of an hour or a day predicts them all, so the hour
//! is taken. If its bills showed no read even after 20 seconds, it would get no cache.

use foldhash::HashSet;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::replay::Replay;
use crate::trace::{Name, RouteId, Trace};
use crate::units::{Tokens, Usage};
use crate::warning::{Warning, WarningKind};

/// Automatic caches, shortest-lived first, so that none lasts longer than the bills show.
const AUTOMATIC: [&str; 3] = ["other", "other-1h", "other-24h"];
const NO_CACHE: &str = "no-cache";

/// The search for one route's stand-in.
struct Trial {
    route: RouteId,
    /// The sum of its bills.
    total: Option<Usage>,
    /// Those that are yet to be tried, the next one last.
    candidates: Vec<Name>,
    best: Name,
    least_error: Option<Tokens>,
}

pub(super) fn fit(trace: &mut Trace, catalog: &Catalog) -> Result<()> {
    let mut trials = trials(trace);
    // A fleet may have thousands of such models, so each replay tries a candidate for all of them.
    loop {
        let mut wanted = vec![false; trace.routes.len()];
        let mut models = HashSet::default();
        for trial in trials.iter_mut().filter(|it| !it.candidates.is_empty()) {
            // Two routes of one model take turns, since on one stand-in they would share a cache.
            let route = &mut trace.routes[trial.route];
            if models.insert(route.model.clone())
                && let Some(provider) = trial.candidates.pop()
            {
                route.provider = provider;
                wanted[trial.route] = true;
            }
        }
        if models.is_empty() {
            break;
        }
        let errors = read_errors(&wanted, trace, catalog)?;
        for trial in trials.iter_mut().filter(|it| wanted[it.route]) {
            let error = errors[trial.route];
            if trial.least_error.is_none_or(|least| error < least) {
                trial.least_error = Some(error);
                trial.best = trace.routes[trial.route].provider.clone();
            }
        }
    }
    for trial in trials {
        let route = &mut trace.routes[trial.route];
        trace.warnings.push(trial.warning(&route.model));
        route.provider = trial.best;
    }
    Ok(())
}

fn trials(trace: &Trace) -> Vec<Trial> {
    let unlisted = &trace.calibration.unlisted;
    if unlisted.is_empty() {
        return Vec::new();
    }
    let mut totals: Vec<Option<Usage>> = vec![None; trace.routes.len()];
    for request in &trace.requests {
        if let Some(bill) = request.prompt_bill() {
            let total = totals[request.route].get_or_insert_default();
            *total += bill;
        }
    }
    let trial = |&route: &RouteId| {
        let first = &trace.routes[route].provider;
        Trial {
            route,
            total: totals[route],
            candidates: candidates(first, totals[route]),
            best: first.clone(),
            least_error: None,
        }
    };
    unlisted.iter().map(trial).collect()
}

impl Trial {
    fn warning(&self, model: &str) -> Warning {
        let best = &self.best;
        let evidence = match self.total {
            None => "No bill says what it cached",
            Some(total) if !total.written().is_zero() => "Its bills show paid writes",
            Some(total) if !total.read.is_zero() => "Its bills show reads and no paid write",
            Some(_) if **best == *NO_CACHE => "Its bills show no read even where a prompt repeats",
            Some(_) => "Its bills show no read, but no prompt repeats in time for one",
        };
        let message = format!(
            "no provider lists {model}. {evidence}, so it is simulated by the rules of `{best}`. The commands \
             replay, ttl, compare, optimize and validate can take your host's own, with --provider FILE"
        );
        Warning::new(WarningKind::UnlistedModel, message)
    }
}

/// The stand-ins to try for bills that add up to `total`, from the last to the `first`. That one is
/// a guess from the markers, and wins a tie.
fn candidates(first: &str, total: Option<Usage>) -> Vec<Name> {
    let mut names = match total {
        Some(total) if total.cached().is_zero() => vec![first, NO_CACHE],
        Some(total) if total.written().is_zero() => [first].into_iter().chain(AUTOMATIC).collect(),
        _ => Vec::new(),
    };
    names.dedup();
    names.into_iter().rev().map(Name::from).collect()
}

/// By how many tokens the predicted reads of each `wanted` route differ from the billed ones.
fn read_errors(wanted: &[bool], trace: &Trace, catalog: &Catalog) -> Result<Vec<Tokens>> {
    let predictions = super::predict(Replay {
        routes: Some(wanted),
        ..Replay::new(trace, catalog)
    })?;
    let mut errors = vec![Tokens::ZERO; wanted.len()];
    for (request, predicted) in trace.requests.iter().zip(predictions) {
        if let Some((predicted, bill)) = predicted.zip(request.prompt_bill()) {
            errors[request.route] += predicted.read.distance(bill.read);
        }
    }
    Ok(errors)
}

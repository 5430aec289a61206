//! The cache of a model that no provider lists: of a few stand-ins, the one that best predicts the
//! reads in its bills.
//!
//! For example, a chat reads its whole history after pauses of 20 minutes. A cache that lasts five
//! minutes predicts none of those reads, and one of an hour or a day predicts them all, so the hour
//! is taken. If its bills showed no read even after 20 seconds, it would get no cache.

use crate::catalog::Catalog;
use crate::error::Result;
use crate::replay::Replay;
use crate::trace::{Name, RouteId, Trace};
use crate::units::{Tokens, Usage};
use crate::warning::{Warning, WarningKind};

/// Automatic caches, shortest-lived first, so that none lasts longer than the bills show.
const AUTOMATIC: [&str; 3] = ["other", "other-1h", "other-24h"];
const NO_CACHE: &str = "no-cache";

pub(super) fn fit(trace: &mut Trace, catalog: &Catalog) -> Result<()> {
    for route in trace.calibration.unlisted.clone() {
        let requests = trace.requests.iter().filter(|it| it.route == route);
        let bills = requests.filter_map(|request| request.prompt_bill());
        let total = bills.reduce(|sum, bill| sum + bill);
        let mut best = trace.routes[route].provider.clone();
        let mut least = None;
        for provider in candidates(&best, total) {
            trace.routes[route].provider = provider.clone();
            let error = read_error(route, trace, catalog)?;
            if least.is_none_or(|least| error < least) {
                least = Some(error);
                best = provider;
            }
        }
        let evidence = match total {
            None => "No bill says what it cached",
            Some(total) if !total.written().is_zero() => "Its bills show paid writes",
            Some(total) if !total.read.is_zero() => "Its bills show reads and no paid write",
            Some(_) if *best == *NO_CACHE => "Its bills show no read even where a prompt repeats",
            Some(_) => "Its bills show no read, but no prompt repeats in time for one",
        };
        let message = format!(
            "no provider lists {}. {evidence}, so it is simulated by the rules of `{best}`. The commands \
             replay, ttl, compare, optimize and validate can take your host's own, with --provider FILE",
            trace.routes[route].model
        );
        trace.routes[route].provider = best;
        trace
            .warnings
            .push(Warning::new(WarningKind::UnlistedModel, message));
    }
    Ok(())
}

/// The stand-ins to try for bills that add up to `total`. The `first` guess, from the markers, wins a tie.
fn candidates(first: &str, total: Option<Usage>) -> Vec<Name> {
    let mut names = match total {
        Some(total) if total.cached().is_zero() => vec![first, NO_CACHE],
        Some(total) if total.written().is_zero() => [first].into_iter().chain(AUTOMATIC).collect(),
        _ => Vec::new(),
    };
    names.dedup();
    names.into_iter().map(Name::from).collect()
}

/// By how many tokens the predicted reads of a route differ from the billed ones.
fn read_error(route: RouteId, trace: &Trace, catalog: &Catalog) -> Result<Tokens> {
    let mut wanted = vec![false; trace.routes.len()];
    wanted[route] = true;
    let predictions = super::predict(Replay {
        routes: Some(&wanted),
        ..Replay::new(trace, catalog)
    })?;
    let errors = trace
        .requests
        .iter()
        .zip(predictions)
        .filter_map(|(request, predicted)| {
            Some(predicted?.read.distance(request.prompt_bill()?.read))
        });
    Ok(errors.sum())
}

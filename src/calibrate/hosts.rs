//! Whether the hosts that a log names have caches of their own.
//!
//! Two deployments share no cache, while two gateways in front of one account do, and a URL does not
//! say which it is. The bill of a request that arrives at an unused host, while another host is warm,
//! does. For example, a chat caches 2,900 tokens through one host, and 30 seconds later reads none of
//! them through another: those two are apart.

use foldhash::HashMap;

use crate::catalog::Catalog;
use crate::trace::{Name, Request, RouteId, Trace};
use crate::units::{Time, Tokens, Ttl};

/// Removes the hosts' names from each route, unless most arrivals at a new host missed.
pub(super) fn keep_if_apart(trace: &mut Trace, catalog: &Catalog) {
    let lifetime = |route| catalog.rules_of(route).lifetime(Ttl::Long);
    let lifetimes: Vec<_> = trace.routes.iter().map(lifetime).collect();
    let mut misses_over_hits = vec![0_i64; trace.routes.len()];
    let mut route_used: Vec<Option<Time>> = vec![None; trace.routes.len()];
    let mut host_used: HashMap<(RouteId, &Name), Time> = HashMap::default();
    for request in &trace.requests {
        let Some(host) = &request.host else {
            continue;
        };
        let route = request.route;
        let is_recent = |used: Time| request.start - used <= lifetimes[route];
        let is_warm_here = host_used
            .insert((route, host), request.start)
            .is_some_and(is_recent);
        let is_warm_somewhere = route_used[route]
            .replace(request.start)
            .is_some_and(is_recent);
        if is_warm_somewhere
            && !is_warm_here
            && let Some(has_missed) = has_missed(request, trace)
        {
            misses_over_hits[route] += if has_missed { 1 } else { -1 };
        }
    }
    if host_used.is_empty() {
        return;
    }
    for request in &mut trace.requests {
        if misses_over_hits[request.route] <= 0 {
            request.host = None;
        }
    }
}

/// Whether a request failed to read what its parent had cached, or anything at all if it has no
/// parent. `None` without a bill.
fn has_missed(request: &Request, trace: &Trace) -> Option<bool> {
    let read = request.prompt_bill()?.read;
    let before = trace.parent(request).and_then(Request::prompt_bill);
    let cached = before.map_or(Tokens::ZERO, |bill| bill.cached());
    Some(read.is_zero() || read + Tokens::FRAMING < cached)
}

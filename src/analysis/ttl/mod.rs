//! Which TTL to set. Each client is advised apart: every policy is replayed on its traffic alone.

mod advice;
mod asked;
mod hidden;
mod policy;
mod traffic;

use std::cmp::Reverse;

pub use advice::{Advice, KeepAliveLimit, TtlOption};
use advice::{Adviser, PricedPolicy};
pub use asked::Asked;
use foldhash::HashMap;
pub use hidden::HIDDEN_TTL;
pub use policy::Policy;
use rayon::prelude::*;
use serde::Serialize;
use traffic::ClientTraffic;

use super::ceiling::{Ceiling, ceilings};
use super::gaps::{self, Gaps};
use super::what_if::{Agreement, AsRecorded, WhatIf};
use super::{By, Selection};
use crate::error::Result;
use crate::replay::{Ledger, Replay, Target};
use crate::trace::{Name, RequestId};
use crate::units::{Duration, Money, Tokens};
use crate::warning::Warning;

#[derive(Debug, Serialize)]
pub struct TtlReport {
    /// That of `clients` which most dollars are under. Empty where no provider offers two TTLs.
    #[serde(flatten)]
    pub main: ClientAdvice,
    /// Those of `clients` whose providers offer another pair of TTLs than the main one's.
    pub other_providers: Vec<ClientAdvice>,
    /// Dearest first, but those without a choice last. A client that used providers or APIs with
    /// different TTLs or settings has an entry for each.
    pub clients: Vec<ClientAdvice>,
    /// False where no request has a time. The gaps are then made up, and nothing is advised.
    pub timed: bool,
    pub gaps: Gaps,
    pub best_effort: Vec<Ceiling>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ClientAdvice {
    /// As in the exported ledger.
    pub client: Option<Name>,
    /// The client's name in a sentence.
    #[serde(skip)]
    pub title: &'static str,
    /// The client's setting for pings of its own, which is not among the options.
    #[serde(skip)]
    pub own_keep_alive: Option<&'static str>,
    pub requests: usize,
    #[serde(skip)]
    pub indices: Vec<RequestId>,
    pub ttls: Option<[Duration; 2]>,
    /// Whether the requests' API can ask for the longer of `ttls`. If not, no option has it.
    pub takes_long: bool,
    #[serde(flatten)]
    pub advice: Advice,
    /// Whether the client's latest requests follow the recommended option already.
    pub is_set: bool,
    /// Whether it seems to ask for the long TTL although its log cannot show that. It gets no advice.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hides_ttl: bool,
    /// Whether most of its tokens have no price, so that the choice is made in shares.
    pub is_mostly_unpriced: bool,
    pub agreement: Option<Agreement>,
    /// The share of the cached prefix that was lost over a person's pause although it was alive.
    pub break_rate: Option<f64>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub key: String,
    #[serde(flatten)]
    pub advice: Advice,
}

impl ClientAdvice {
    /// Whether its dollars choose its TTL. Where prices are missing, shares do.
    pub fn has_verdict(&self) -> bool {
        self.advice.recommended.is_some()
            && self.advice.recorded_usd > Money::ZERO
            && !self.is_mostly_unpriced
    }
}

impl TtlReport {
    /// A client whose tokens mostly have no price takes its choice from the same report at assumed
    /// prices. Those dollars stay unknown.
    pub fn adopt_choices(&mut self, assumed: &TtlReport) {
        let all = [&mut self.main]
            .into_iter()
            .chain(&mut self.other_providers)
            .chain(&mut self.clients);
        for own in all.filter(|own| own.is_mostly_unpriced) {
            let is_same = |it: &&ClientAdvice| own.indices.binary_search(&it.indices[0]).is_ok();
            let Some(other) = assumed.clients.iter().find(is_same) else {
                continue;
            };
            own.advice.adopt_choice(&other.advice);
            own.is_set = other.is_set;
            for group in &mut own.groups {
                if let Some(other) = other.groups.iter().find(|it| it.key == group.key) {
                    group.advice.adopt_choice(&other.advice);
                }
            }
        }
    }
    /// The clients for which there was more than one option to weigh.
    pub fn weighed(&self) -> impl Iterator<Item = &ClientAdvice> + Clone {
        self.clients
            .iter()
            .filter(|client| client.advice.recommended.is_some())
    }
}

/// `replay` says which provider and model the requests go to.
pub fn ttl(selection: &Selection<'_>, replay: Replay<'_>, by: &[By]) -> Result<TtlReport> {
    let baseline = selection.as_recorded(replay)?;
    let (clients, mut gaps) = rayon::join(
        || advise_clients(selection, replay, &baseline, Some(by)),
        || gaps::gaps(selection),
    );
    let clients = clients?;
    let mut with_choice = clients.iter().filter(|client| client.ttls.is_some());
    let main = with_choice.next().cloned().unwrap_or_default();
    // The bills say nothing of how long another cache would have lasted.
    let best_effort = if replay.targets()?.iter().any(|target| target.other_cache) {
        gaps.buckets
            .iter_mut()
            .for_each(|bucket| bucket.hit_rate = None);
        Vec::new()
    } else {
        ceilings(selection, &gaps)
    };
    Ok(TtlReport {
        other_providers: with_choice
            .filter(|other| other.ttls != main.ttls)
            .cloned()
            .collect(),
        main,
        clients,
        best_effort,
        timed: selection.is_timed(),
        gaps,
        warnings: baseline.ledger.warnings.clone(),
    })
}

/// Without `groups_by`, only what each client can set is priced, which is all that a fix needs.
pub(super) fn advise_clients(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    baseline: &AsRecorded,
    groups_by: Option<&[By]>,
) -> Result<Vec<ClientAdvice>> {
    if !selection.is_timed() {
        return Ok(Vec::new());
    }
    let targets = replay.targets()?;
    let all = traffic::by_client(selection, &targets);
    let has_choice = |traffic: &ClientTraffic<'_>| {
        let settable = traffic
            .policies()
            .into_iter()
            .filter(|&policy| traffic.can_set(policy));
        traffic.lifetimes.long.is_some() || settable.count() > 1
    };
    let wants_floor = groups_by.is_some() && all.iter().any(has_choice);
    let floor = wants_floor.then(|| selection.floor(replay)).transpose()?;

    let mut clients = Vec::new();
    for traffic in &all {
        let own = &traffic.selection;
        let mut client = ClientAdvice {
            client: Some(traffic.name.clone()),
            title: &traffic.client.title,
            own_keep_alive: traffic.client.own_keep_alive.as_deref(),
            requests: own.indices.len(),
            indices: own.indices.clone(),
            ttls: traffic
                .lifetimes
                .long
                .map(|long| [traffic.lifetimes.short, long]),
            takes_long: traffic.takes_long,
            is_mostly_unpriced: own.is_mostly_unpriced(&baseline.ledger),
            agreement: baseline.agreement(own),
            hides_ttl: hidden::hides_long_ttl(traffic),
            ..ClientAdvice::default()
        };
        if has_choice(traffic) && !client.hides_ttl {
            client.break_rate = break_rate(own, baseline);
            let mut policies = traffic.policies();
            policies.retain(|&policy| groups_by.is_some() || traffic.can_set(policy));
            let price = |policy| {
                let ledger = traffic.replay(policy, replay)?;
                let rate = client.break_rate.unwrap_or(0.0);
                let hidden_breaks = hidden_breaks(own, &ledger, baseline, &targets, rate);
                Ok(PricedPolicy {
                    policy,
                    hidden_breaks,
                    what_if: WhatIf::of(&ledger),
                })
            };
            let policies = policies.into_par_iter().map(price).collect::<Result<_>>()?;
            let adviser = Adviser {
                traffic,
                policies,
                baseline,
                hindsight: floor.as_deref(),
            };
            let groups = groups_by.map(|by| own.groups(by)).unwrap_or_default();
            let advise = |(key, group)| Group {
                key,
                advice: adviser.advise(&group),
            };
            (client.advice, client.groups) = rayon::join(
                || adviser.advise(own),
                || groups.into_par_iter().map(advise).collect(),
            );
            let best = client.advice.best().and_then(|best| best.policy);
            client.is_set = best.is_some_and(|policy| asked::follows(own, policy));
        } else {
            client.advice.recorded_usd = own.totals(&baseline.ledger).usd;
        }
        clients.push(client);
    }
    clients.sort_by_key(|it| Reverse((it.advice.recommended.is_some(), it.advice.recorded_usd)));
    Ok(clients)
}

/// In a transcript, a read that the recorded TTL had let expire is taken on trust, since a break may
/// hide behind the expiry. This is what such reads would add if they broke at `rate`.
fn hidden_breaks(
    selection: &Selection<'_>,
    ledger: &Ledger,
    baseline: &AsRecorded,
    targets: &[Target<'_>],
    rate: f64,
) -> HashMap<RequestId, Money> {
    let trusted = selection.requests().filter_map(|(id, request)| {
        let usage = ledger.rows[id].usage;
        let gained = usage.read - baseline.ledger.rows[id].usage.read;
        if gained.is_zero() || !selection.trace.is_transcript(request) {
            return None;
        }
        let rates = targets[request.route].rates(request)?;
        let write = if usage.write_long.is_zero() {
            rates.write_short
        } else {
            rates.write_long
        };
        Some((id, (write * gained - rates.read * gained).times(rate)))
    });
    trusted.collect()
}

fn break_rate(selection: &Selection<'_>, baseline: &AsRecorded) -> Option<f64> {
    let mut lost = Tokens::ZERO;
    let mut alive = Tokens::ZERO;
    for (id, request) in selection.requests() {
        let was_alive = baseline.ledger.rows[id].miss.is_none();
        let before = selection
            .trace
            .parent(request)
            .and_then(|parent| parent.prompt_bill());
        if let Some((before, bill)) = before.zip(request.prompt_bill())
            && was_alive
            && request.turn
            // A prompt that was compacted or has shrunk shows its break with or without an expiry.
            && !request.compacted
            && bill.prompt() >= before.cached()
        {
            alive += before.cached();
            lost += before.cached() - bill.read;
        }
    }
    lost.share_of(alive)
}

//! Which TTL to set. Each client is advised apart: every policy is replayed on its traffic alone.

mod advice;
mod asked;
mod client;
mod hidden;
mod policy;
mod pricing;
mod settings;
mod traffic;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use advice::{Advice, KeepAliveLimit, TtlOption};
pub use asked::Asked;
use client::ClientTally;
pub use hidden::HIDDEN_TTL;
pub use policy::Policy;
use pricing::{Pricer, Pricing};
use serde::Serialize;
use traffic::Kind;

use super::ceiling::{Ceiling, CeilingTally};
use super::gaps::{GapTally, Gaps};
use super::what_if::Agreement;
use super::{By, Selection};
use crate::error::Result;
use crate::merge::tally;
use crate::replay::Replay;
use crate::trace::{Agent, Name};
use crate::units::{Duration, Money};
use crate::warning::{Warning, WarningKind, Warnings};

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
    kind: Kind,
    #[serde(skip)]
    pub agents: Vec<AgentTtl>,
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

/// Which TTL a kind of agent asks for now, and how long its requests lie apart.
#[derive(Clone, Debug, Serialize)]
pub struct AgentTtl {
    pub agent: Agent,
    pub requests: usize,
    pub now: Asked,
    pub gaps: Gaps,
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
            let Some(other) = assumed.clients.iter().find(|it| it.kind == own.kind) else {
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

tally! {
    pub struct TtlTally {
        clients: BTreeMap<Kind, ClientTally>,
        gaps: GapTally,
        ceilings: CeilingTally,
        /// Whether requests go to a cache of which the bills say nothing.
        has_other_cache: bool,
        is_timed: bool,
        warnings: Warnings,
    }
}

impl TtlTally {
    /// `replay` says which provider and model the requests go to.
    pub fn of(selection: &Selection<'_>, replay: Replay<'_>, by: &[By]) -> Result<TtlTally> {
        TtlTally::with(selection, replay, Pricing::All(by))
    }

    /// Pings take half of a report's time, so that of a shard tries only those that can be set.
    pub fn for_report(
        selection: &Selection<'_>,
        replay: Replay<'_>,
        by: &[By],
    ) -> Result<TtlTally> {
        if selection.trace.is_shard() {
            return TtlTally::with(selection, replay, Pricing::FewerPings(by));
        }
        TtlTally::of(selection, replay, by)
    }

    /// Prices only what each client can set, which is all that a fix needs.
    pub fn of_settings(selection: &Selection<'_>) -> Result<TtlTally> {
        TtlTally::with(selection, selection.replay(), Pricing::Settable)
    }

    fn with(
        selection: &Selection<'_>,
        replay: Replay<'_>,
        pricing: Pricing<'_>,
    ) -> Result<TtlTally> {
        let baseline = selection.as_recorded(replay)?;
        let targets = replay.targets()?;
        let previous = selection.trace.previous();
        let kinds = traffic::by_kind(selection, &targets);
        let mut pricer = Pricer {
            replay,
            targets: &targets,
            baseline: &baseline,
            pricing,
            floor: None,
        };
        let mut clients = BTreeMap::new();
        let mut warnings = baseline.ledger.warnings.clone();
        for (kind, own) in kinds {
            let client = ClientTally::of(&kind, &own, &previous, &mut pricer)?;
            clients.insert(kind, client);
        }
        if clients.values().any(ClientTally::lacks_pings) {
            let message = "a report on so much traffic leaves out keep-alive pings where no setting is known \
                           to send them. `cachereplay ttl` prices them";
            warnings.push(Warning::new(WarningKind::PingsSkipped, message));
        }
        Ok(TtlTally {
            clients,
            gaps: GapTally::of(selection, &previous),
            ceilings: CeilingTally::of(selection, &previous),
            has_other_cache: targets.iter().any(|target| target.other_cache),
            is_timed: selection.is_timed(),
            warnings: Warnings::of(&warnings),
        })
    }

    pub fn conclude(&self) -> TtlReport {
        let timed = self.clients.iter().filter(|_| self.is_timed);
        let mut clients: Vec<ClientAdvice> = timed.map(|(kind, own)| own.conclude(kind)).collect();
        clients
            .sort_by_key(|it| Reverse((it.advice.recommended.is_some(), it.advice.recorded_usd)));
        let mut with_choice = clients.iter().filter(|client| client.ttls.is_some());
        let main = with_choice.next().cloned().unwrap_or_default();
        let mut gaps = self.gaps.conclude();
        let mut best_effort = self.ceilings.conclude();
        // The bills say nothing of how long another cache would have lasted.
        if self.has_other_cache {
            gaps.buckets
                .iter_mut()
                .for_each(|bucket| bucket.hit_rate = None);
            best_effort.clear();
        }
        TtlReport {
            other_providers: with_choice
                .filter(|other| other.ttls != main.ttls)
                .cloned()
                .collect(),
            main,
            clients,
            best_effort,
            timed: self.is_timed,
            gaps,
            warnings: self.warnings.conclude(),
        }
    }
}

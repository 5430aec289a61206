//! One client's requests: their tally, and the advice that follows from it.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::advice::Adviser;
use super::asked::{self, AskedTally};
use super::hidden::Pauses;
use super::pricing::{Priced, Pricer};
use super::settings::Settings;
use super::traffic::{Kind, Sender};
use super::{AgentTtl, ClientAdvice, Group};
use crate::analysis::Selection;
use crate::analysis::gaps::GapTally;
use crate::analysis::what_if::{AsRecorded, Recorded};
use crate::error::Result;
use crate::merge::{First, tally};
use crate::trace::{Agent, RequestId};
use crate::units::Tokens;

tally! {
    pub(super) struct ClientTally {
        sender: Option<First<Sender>>,
        recorded: Recorded,
        /// Whether a request has a marker, or goes to a cache that needs none of the client's.
        is_marked: bool,
        pauses: Pauses,
        breaks: Breaks,
        agents: BTreeMap<Agent, AgentTally>,
        /// `None` where there is no choice.
        priced: Option<Priced>,
    }
}

tally! {
    struct AgentTally {
        requests: usize,
        asked: AskedTally,
        gaps: GapTally,
    }
}

tally! {
    /// The cached prefixes that were alive at the end of a person's pause, and what was lost of them.
    struct Breaks {
        alive: Tokens,
        lost: Tokens,
    }
}

impl ClientTally {
    /// `previous` has, for each request of the trace, the one before it in its thread.
    pub fn of(
        kind: &Kind,
        own: &Selection<'_>,
        previous: &[Option<RequestId>],
        pricer: &mut Pricer<'_>,
    ) -> Result<ClientTally> {
        let first = &own.trace.requests[own.indices[0]];
        let sender = Sender::of(first, own, &pricer.targets[first.route]);
        let is_marked = own.requests().any(|(_, request)| {
            let target = &pricer.targets[request.route];
            !target.rules.needs_markers()
                || target.other_mechanism
                || !request.markers.placed.is_empty()
        });
        let settings = Settings::of(kind, &sender, !is_marked);
        let of_agent = |agent| {
            let requests = own.only(|request| own.trace.thread(request).agent == agent);
            let tally = AgentTally {
                requests: requests.indices.len(),
                asked: AskedTally::of(&requests),
                gaps: GapTally::of(&requests, previous),
            };
            (agent, tally)
        };
        let priced = settings
            .has_choice()
            .then(|| pricer.price(&kind.name, &settings, own));
        Ok(ClientTally {
            priced: priced.transpose()?,
            sender: Some(First(sender)),
            recorded: pricer.baseline.tally(own),
            is_marked,
            pauses: Pauses::of(own, kind.lifetimes),
            breaks: Breaks::of(own, pricer.baseline),
            agents: own.agents().into_iter().map(of_agent).collect(),
        })
    }

    pub fn lacks_pings(&self) -> bool {
        self.priced.as_ref().is_some_and(|it| it.lacks_pings)
    }

    pub fn conclude(&self, kind: &Kind) -> ClientAdvice {
        let Some(First(sender)) = &self.sender else {
            return ClientAdvice::default();
        };
        let settings = Settings::of(kind, sender, !self.is_marked);
        let agents = self.agents.iter().map(|(&agent, own)| AgentTtl {
            agent,
            requests: own.requests,
            now: own.asked.conclude(),
            gaps: own.gaps.conclude(),
        });
        let mut client = ClientAdvice {
            client: Some(kind.name.clone()),
            title: &settings.client.title,
            own_keep_alive: settings.client.own_keep_alive.as_deref(),
            requests: self.recorded.totals.requests,
            kind: kind.clone(),
            agents: agents.collect(),
            ttls: kind.lifetimes.long.map(|long| [kind.lifetimes.short, long]),
            takes_long: kind.takes_long,
            is_mostly_unpriced: self.recorded.is_mostly_unpriced(),
            agreement: self.recorded.agreement(),
            hides_ttl: self.pauses.hide_long_ttl(),
            ..ClientAdvice::default()
        };
        let Some(priced) = self.priced.as_ref().filter(|_| !client.hides_ttl) else {
            client.advice.recorded_usd = self.recorded.totals.usd;
            return client;
        };
        client.break_rate = self.breaks.lost.share_of(self.breaks.alive);
        let adviser = Adviser {
            settings: &settings,
            agents: &Vec::from_iter(self.agents.keys().copied()),
            policies: priced.on_all_requests(&settings),
            break_rate: client.break_rate.unwrap_or(0.0),
        };
        client.advice = adviser.advise(&priced.all);
        let groups = priced.groups.par_iter().map(|(key, costs)| Group {
            key: key.name(),
            advice: if priced.groups.len() == 1 {
                client.advice.clone()
            } else {
                adviser.advise(costs)
            },
        });
        client.groups = groups.collect();
        let best = client.advice.best().and_then(|best| best.policy);
        client.is_set = best.is_some_and(|policy| asked::follows(&client.agents, policy));
        client
    }
}

impl Breaks {
    fn of(selection: &Selection<'_>, baseline: &AsRecorded) -> Breaks {
        let mut breaks = Breaks::default();
        for (id, request) in selection.requests().filter(|(_, request)| request.turn) {
            let was_alive = baseline.ledger.rows[id].miss.is_none();
            let before = selection
                .trace
                .parent(request)
                .and_then(|parent| parent.prompt_bill());
            if let Some((before, bill)) = before.zip(request.prompt_bill())
                && was_alive
                // A prompt that was compacted or has shrunk shows its break with or without an expiry.
                && !request.compacted
                && bill.prompt() >= before.cached()
            {
                breaks.alive += before.cached();
                breaks.lost += before.cached() - bill.read;
            }
        }
        breaks
    }
}

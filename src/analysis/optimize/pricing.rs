//! What each design costs. A design is replayed once, however often the searches ask.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;

use super::design::Design;
use super::layout::Section;
use crate::analysis::Selection;
use crate::error::Result;
use crate::replay::{Ledger, Replay};
use crate::strategy::{Effect, StrategyFile};
use crate::trace::{Agent, RequestId};
use crate::units::Money;

/// Which sessions a search may look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sessions {
    All,
    NotHeldOut,
}

pub struct Price {
    /// By kind of agent: the cost of the sessions that are not held out, and of those that are.
    costs: Vec<[Money; 2]>,
    pub effect: Effect,
    /// Whether it gains from a rule that the provider does not document.
    pub is_doubtful: bool,
}

impl Price {
    /// `agent` is a place in [`Pricer::agents`].
    pub fn of_agent(&self, agent: usize, sessions: Sessions) -> Money {
        let [seen, held_out] = self.costs[agent];
        match sessions {
            Sessions::All => seen + held_out,
            Sessions::NotHeldOut => seen,
        }
    }

    pub fn total(&self, sessions: Sessions) -> Money {
        let agents = 0..self.costs.len();
        agents.map(|agent| self.of_agent(agent, sessions)).sum()
    }
}

pub struct Pricer<'a> {
    selection: &'a Selection<'a>,
    replay: Replay<'a>,
    pub sections: &'a [Section],
    pub agents: Vec<Agent>,
    /// In order.
    held_out: &'a [RequestId],
    /// Whether a provider is taken to extend a warm short entry to the long TTL for a read's price.
    upgrades_cheaply: bool,
    /// By the design's rules.
    known: Mutex<HashMap<String, Arc<Price>>>,
}

impl<'a> Pricer<'a> {
    pub fn new(
        selection: &'a Selection<'a>,
        replay: Replay<'a>,
        sections: &'a [Section],
        held_out: &'a [RequestId],
        upgrades_cheaply: bool,
    ) -> Pricer<'a> {
        Pricer {
            selection,
            replay,
            sections,
            agents: selection.agents(),
            held_out,
            upgrades_cheaply,
            known: Mutex::default(),
        }
    }

    /// The price of each design. Neighbours that send the same prompts share one assembly.
    pub fn prices(&self, designs: &[Design]) -> Result<Vec<Arc<Price>>> {
        let alike = designs.par_chunk_by(Design::assembles_like);
        let prices: Result<Vec<_>> = alike.map(|designs| self.prices_alike(designs)).collect();
        Ok(prices?.concat())
    }

    fn prices_alike(&self, designs: &[Design]) -> Result<Vec<Arc<Price>>> {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let texts: Vec<String> = designs.iter().map(|it| it.rules(self.sections)).collect();
        let mut new: Vec<&String> = texts.iter().collect();
        new.retain(|&text| !known().contains_key(text));
        new.sort_unstable();
        new.dedup();
        if let Some(first) = new.first() {
            let file = |text: &str| format!("version = 1\n{text}").parse::<StrategyFile>();
            let layout = file(first)?;
            let assembled = self.replay.strategy(&layout).assembled(&mut Vec::new())?;
            new.par_iter().try_for_each(|&text| -> Result<()> {
                let ledger = self
                    .replay
                    .strategy(&file(text)?)
                    .run_assembled(assembled.as_ref())?;
                let price = Arc::new(self.sum_up(&ledger));
                known().insert(text.clone(), price);
                Ok(())
            })?;
        }
        let known = known();
        Ok(texts.iter().map(|text| known[text].clone()).collect())
    }

    fn sum_up(&self, ledger: &Ledger) -> Price {
        let mut price = Price {
            costs: vec![[Money::ZERO; 2]; self.agents.len()],
            effect: ledger.effects.effect,
            is_doubtful: false,
        };
        let mut held_out = self.held_out.iter().peekable();
        for (id, request) in self.selection.requests() {
            let kind = self.selection.trace.thread(request).agent;
            let agent = self.agents.iter().position(|&it| it == kind).unwrap_or(0);
            let is_held_out = held_out.next_if_eq(&&id).is_some();
            let row = &ledger.rows[id];
            price.costs[agent][usize::from(is_held_out)] += self.selection.weighed(id, row.cost);
            price.is_doubtful |= self.upgrades_cheaply && row.upgraded;
        }
        price
    }
}

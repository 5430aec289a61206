//! Finding a cheap design by improving one part at a time.
//!
//! Each effect starts from the winner of the milder one. Its own part is searched first (the layout,
//! or the rewriting), and then the markers, TTLs and pings again, since the best of those depend on
//! the prompts. Candidates are listed simplest first, and the first that is about as cheap as the
//! cheapest wins, so that no step is advised for a crumb.

use super::design::Design;
use super::layout::{Layout, Placement, largest_volatile};
use super::marking::Marking;
use super::pricing::{Pricer, Sessions};
use super::rewriting::Rewriting;
use crate::error::Result;
use crate::strategy::{Effect, KeepAlive};
use crate::units::{Duration, Money, Tokens, Ttl};

/// A change is worth making only if it saves this share; more for one that the model would see.
const WORTH_A_SETTING: f64 = 0.002;
pub const WORTH_A_LAYOUT: f64 = 0.005;
/// People may come back to a long conversation sooner than to a short one, so pings are also tried
/// on large prompts alone.
const LARGE_PROMPTS: [Tokens; 2] = [Tokens(50_000), Tokens(100_000)];

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub pricer: &'a Pricer<'a>,
    pub sessions: Sessions,
    /// The TTLs that can be asked for, each with its lifetime where the provider promises one.
    pub ttls: &'a [(Ttl, Option<Duration>)],
    pub largest_prompt: Tokens,
    /// Whether a layer file pins the tools.
    pub tools_are_pinned: bool,
    /// Whether pings and forks are ruled out, since no planner can make them.
    pub only_plannable: bool,
}

impl Search<'_> {
    /// The best design at each of `effects`, which are in order and begin with [`Effect::None`].
    pub fn frontier(&self, effects: &[Effect]) -> Result<Vec<Design>> {
        let mut best = Design::recorded(self.pricer.sections, &self.pricer.agents);
        let mut frontier = Vec::new();
        for &effect in effects {
            let (found, worth) = match effect {
                Effect::None => (self.with_best_markings(&best)?, WORTH_A_SETTING),
                Effect::Moves | Effect::Freezes => (self.laid_out(&best, effect)?, WORTH_A_LAYOUT),
                Effect::Removes => (self.rewritten(&best)?, WORTH_A_LAYOUT),
            };
            // The parts were judged apart, so the whole must still beat the milder winner.
            best = self.cheapest(vec![best, found], effect, worth)?;
            frontier.push(best.clone());
        }
        Ok(frontier)
    }

    fn laid_out(&self, start: &Design, allowed: Effect) -> Result<Design> {
        let sections = self.pricer.sections;
        if sections.is_empty() {
            return Ok(start.clone());
        }
        // One volatile layer that stays behind hides the gain of moving another, so all move first.
        let all_at = |wanted: &[Placement]| {
            let placements = sections.iter().map(|section| {
                let open = section.placements(allowed);
                let first_open = wanted.iter().find(|it| open.contains(it));
                first_open.copied().unwrap_or(Placement::InSystem)
            });
            Layout {
                placements: placements.collect(),
                ..start.layout.clone()
            }
        };
        let mut openings = vec![start.layout.clone()];
        for wanted in [
            &[][..],
            &[Placement::AtTail],
            &[Placement::WithTurn, Placement::AtTail],
            &[Placement::Frozen, Placement::AtTail],
        ] {
            openings.extend([false, true].map(|tiered| Layout {
                tiered,
                ..all_at(wanted)
            }));
        }
        // Traffic with long gaps shows what a layout is worth only under the long TTL. Where an
        // application sends text after its last marker, only its own markers stay clear of that.
        let designs = openings.into_iter().flat_map(|layout| {
            let design = start.laid_out(layout);
            let ttls = self.ttls.iter();
            let usual = ttls.map(|&(ttl, _)| design.marked(|_| Marking::usual(ttl)));
            let mut designs = Vec::from_iter(usual);
            designs.push(design);
            designs
        });
        let mut best = self.cheapest(designs.collect(), allowed, WORTH_A_LAYOUT)?;

        let mut improve = |variants: &dyn Fn(&Layout) -> Vec<Layout>| -> Result<()> {
            let layouts = variants(&best.layout).into_iter();
            let designs = layouts.map(|layout| best.laid_out(layout)).collect();
            best = self.cheapest(designs, allowed, WORTH_A_LAYOUT)?;
            Ok(())
        };
        for place in largest_volatile(sections) {
            let placements = sections[place].placements(allowed);
            improve(&|layout| {
                placements
                    .iter()
                    .map(|&it| layout.with(place, it))
                    .collect()
            })?;
        }
        let both = |set: fn(&mut Layout, bool)| {
            move |layout: &Layout| {
                let mut layouts = vec![layout.clone(); 2];
                set(&mut layouts[0], false);
                set(&mut layouts[1], true);
                layouts
            }
        };
        improve(&both(|layout, on| layout.tiered = on))?;
        if !self.tools_are_pinned {
            improve(&both(|layout, on| layout.sorted_tools = on))?;
        }
        if self.pricer.agents.len() > 1 && !self.only_plannable {
            improve(&both(|layout, on| layout.forks = on))?;
        }
        if best.layout == start.layout {
            return Ok(start.clone());
        }
        self.with_best_markings(&best)
    }

    fn rewritten(&self, start: &Design) -> Result<Design> {
        let improve = |design: Design, variants: &dyn Fn(Rewriting) -> Vec<Rewriting>| {
            let designs = variants(design.rewriting).into_iter().map(|it| Design {
                rewriting: it,
                ..design.clone()
            });
            self.cheapest(designs.collect(), Effect::Removes, WORTH_A_SETTING)
        };
        let pauses: Vec<Duration> = self.ttls.iter().rev().filter_map(|ttl| ttl.1).collect();
        let mut best = improve(start.clone(), &Rewriting::with_limits)?;
        best = self.with_best_markings(&best)?;
        best = improve(best, &|it| it.with_pauses(&pauses))?;
        best = improve(best, &|it| it.with_pruning(&pauses))?;
        best = improve(best, &Rewriting::with_limits)?;
        self.with_best_markings(&best)
    }

    fn with_best_markings(&self, design: &Design) -> Result<Design> {
        let ttls: Vec<Ttl> = self.ttls.iter().map(|ttl| ttl.0).collect();
        let plain = Marking::all(&ttls, !self.pricer.sections.is_empty());
        let mut finalists = vec![self.best_for_each_agent(design, |_| plain.clone())?];
        // A ping's gain in a best-effort cache would rest on an assumed lifetime, so none is tried.
        for &(ttl, lifetime) in self.ttls {
            let Some(lifetime) = lifetime.filter(|_| !self.only_plannable) else {
                continue;
            };
            let mut bases = plain.clone();
            bases.retain(|marking| marking.history_ttl() == Some(ttl));
            finalists.push(self.with_best_pings(design, ttl, lifetime, &bases)?);
        }
        self.mix_best(design, &finalists)
    }

    /// Without pings the best markers may be none at all, so the pings are chosen first.
    fn with_best_pings(
        &self,
        design: &Design,
        ttl: Ttl,
        lifetime: Duration,
        bases: &[Marking],
    ) -> Result<Design> {
        let choices = KeepAlive::choices(lifetime).map(Some);
        let choices = || [None].into_iter().chain(choices);
        let large = LARGE_PROMPTS
            .into_iter()
            .filter(|&size| size < self.largest_prompt);
        let mut openings = Vec::new();
        for pings_over in [Tokens::ZERO].into_iter().chain(large) {
            let marking = Marking::usual(ttl).pinging_over(pings_over);
            openings.extend(choices().map(|pings| marking.pinging(pings, pings)));
        }
        let mut best = self.best_for_each_agent(design, |_| openings.clone())?;
        best = self.best_for_each_agent(&best, |own| {
            let with_own_pings = |base: &Marking| {
                base.pinging(own.running, own.idle)
                    .pinging_over(own.pings_over)
            };
            Vec::from_iter(bases.iter().map(with_own_pings))
        })?;
        best = self.best_for_each_agent(&best, |own| {
            let others = choices().map(|idle| own.pinging(own.running, idle));
            [own].into_iter().chain(others).collect()
        })?;
        self.best_for_each_agent(&best, |own| {
            let others = choices().map(|running| own.pinging(running, own.idle));
            [own].into_iter().chain(others).collect()
        })
    }

    /// Tries the `variants` of each agent's marking. One replay tries a variant for every agent.
    fn best_for_each_agent(
        &self,
        design: &Design,
        variants: impl Fn(Marking) -> Vec<Marking>,
    ) -> Result<Design> {
        let by_agent: Vec<_> = design.markings.iter().map(|it| variants(it.1)).collect();
        let count = by_agent.first().map_or(0, Vec::len);
        let designs = (0..count).map(|number| design.marked(|agent| by_agent[agent][number]));
        self.mix_best(design, &designs.collect::<Vec<_>>())
    }

    /// Gives each kind of agent its marking from the candidate that is best for that kind.
    fn mix_best(&self, design: &Design, candidates: &[Design]) -> Result<Design> {
        let prices = self.pricer.prices(candidates)?;
        Ok(design.marked(|agent| {
            let costs = prices
                .iter()
                .map(|it| (!it.is_doubtful).then(|| it.of_agent(agent, self.sessions)));
            candidates[first_about_as_cheap(costs.collect(), WORTH_A_SETTING)].markings[agent].1
        }))
    }

    fn cheapest(&self, mut designs: Vec<Design>, allowed: Effect, worth: f64) -> Result<Design> {
        let prices = self.pricer.prices(&designs)?;
        let costs = prices.iter().map(|price| {
            let is_allowed = price.effect <= allowed && !price.is_doubtful;
            is_allowed.then(|| price.total(self.sessions))
        });
        Ok(designs.swap_remove(first_about_as_cheap(costs.collect(), worth)))
    }
}

/// The place of the first cost that is within `worth` of the least. `None` rules a candidate out.
fn first_about_as_cheap(costs: Vec<Option<Money>>, worth: f64) -> usize {
    let least = costs.iter().flatten().min().copied().unwrap_or_default();
    let is_close = |cost: Money| cost - least <= least.times(worth);
    let first = costs.iter().position(|cost| cost.is_some_and(is_close));
    first.unwrap_or(0)
}

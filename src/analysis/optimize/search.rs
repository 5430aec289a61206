//! Improving one part of a design at a time: layout, then markers and TTLs, then pings.

use rayon::prelude::*;

use super::design::{Design, Layout, MARKER_SETS, Marking, Point, VolatilePlacement};
use crate::analysis::Selection;
use crate::analysis::layers::LayerUse;
use crate::error::Result;
use crate::provider::{Rules, Upgrade};
use crate::replay::Replay;
use crate::strategy::{KeepAlive, StrategyFile};
use crate::trace::{Agent, Changes};
use crate::units::{Money, Ttl};

/// A change is worth making only if it saves this share; more for one that the model would see.
const WORTH_A_SETTING: f64 = 0.002;
const WORTH_A_LAYOUT: f64 = 0.005;

pub struct Search<'a> {
    /// The sessions to choose on.
    pub selection: &'a Selection<'a>,
    pub replay: Replay<'a>,
    pub layers: &'a [LayerUse],
    pub rules: Vec<Rules>,
    pub agents: Vec<Agent>,
}

impl Search<'_> {
    pub fn best(&self, rewriters: &[String]) -> Result<Design> {
        let layout = self.layout()?;
        let laid_out = self.uniform(layout, Marking::RECORDED);
        // Marking moves no layer, so the prompts are assembled once for all the markings.
        let file = self.file(&laid_out)?;
        let assembled = self.replay.strategy(&file).assembled(&mut Vec::new())?;
        let replay = assembled.as_ref().map_or(self.replay, |(trace, _)| Replay {
            trace,
            ..self.replay
        });
        let marked = Design {
            markings: self.markings(replay)?,
            ..laid_out
        };

        let rewritten = rewriters.iter().map(|preset| Design {
            rewrites_as: Some(preset.clone()),
            ..marked.clone()
        });
        // Agents were judged apart, and the whole must still beat changing nothing.
        self.cheapest(
            [self.unchanged(), marked.clone()]
                .into_iter()
                .chain(rewritten)
                .collect(),
            WORTH_A_SETTING,
        )
    }

    pub fn unchanged(&self) -> Design {
        self.uniform(Layout::default(), Marking::RECORDED)
    }

    fn file(&self, design: &Design) -> Result<StrategyFile> {
        format!("version = 1\n{}", design.rules(self.layers)).parse()
    }

    fn uniform(&self, layout: Layout, marking: Marking) -> Design {
        Design {
            layout,
            markings: self.agents.iter().map(|&agent| (agent, marking)).collect(),
            rewrites_as: None,
        }
    }

    fn layout(&self) -> Result<Layout> {
        if self.layers.is_empty() {
            return Ok(Layout::default());
        }
        let ways = |changes: Changes| match self.layers.iter().any(|layer| layer.changes == changes)
        {
            true => &[
                VolatilePlacement::InSystem,
                VolatilePlacement::AtTail,
                VolatilePlacement::WithTurn,
                VolatilePlacement::Frozen,
            ][..],
            false => &[VolatilePlacement::InSystem],
        };
        let mut layouts = Vec::new();
        for &each_turn in ways(Changes::Turn) {
            for &each_request in ways(Changes::Request) {
                layouts.extend([false, true].map(|tiered| Layout {
                    tiered,
                    each_turn,
                    each_request,
                    ..Layout::default()
                }));
            }
        }
        let choose = |layouts: Vec<Layout>| {
            // Traffic with long gaps shows what a layout is worth only under the long TTL.
            let markings = self.ttls().map(|ttl| Marking {
                ttls: Some([ttl; 2]),
                ..Marking::USUAL
            });
            let designs = layouts.into_iter().flat_map(|layout| {
                markings
                    .clone()
                    .map(move |marking| self.uniform(layout, marking))
            });
            self.cheapest(designs.collect(), WORTH_A_LAYOUT)
                .map(|design| design.layout)
        };
        let placed = choose(layouts)?;
        let extras = [(false, false), (true, false), (false, true), (true, true)].into_iter();
        let extras = extras.filter(|&(_, forks)| !forks || self.agents.len() > 1);
        choose(
            extras
                .map(|(sorted_tools, forks)| Layout {
                    sorted_tools,
                    forks,
                    ..placed
                })
                .collect(),
        )
    }

    fn ttls(&self) -> impl Iterator<Item = Ttl> + Clone {
        [Ttl::Short].into_iter().chain(
            self.rules
                .iter()
                .any(|rules| rules.long.is_some())
                .then_some(Ttl::Long),
        )
    }

    fn markings(&self, replay: Replay<'_>) -> Result<Vec<(Agent, Marking)>> {
        let mut markings = vec![Marking::RECORDED];
        let needs_layers = |point: &Point| matches!(point, Point::Project | Point::Scaffold);
        for &points in MARKER_SETS
            .iter()
            .filter(|points| !self.layers.is_empty() || !points.iter().any(needs_layers))
        {
            let can_mix =
                points.len() > 1 && matches!(points.last(), Some(Point::Last | Point::LastTwo));
            let pairs = self
                .ttls()
                .flat_map(|head| self.ttls().map(move |history| [head, history]));
            let pairs =
                pairs.filter(|[head, history]| head == history || (can_mix && head > history));
            markings.extend(pairs.map(|ttls| Marking {
                points,
                ttls: Some(ttls),
                warm: None,
            }));
        }
        let mut tried = self.price_markings(replay, markings)?;

        // A best-effort cache promises no lifetime, so a ping's gain would rest on an assumed one.
        let lifetimes = self
            .rules
            .iter()
            .map(|rules| rules.short.filter(|_| !rules.best_effort));
        if let Some(lifetime) = lifetimes.min().flatten() {
            let short: Vec<_> = tried
                .iter()
                .filter(|(marking, _)| marking.ttls.is_some_and(|ttls| ttls[1] == Ttl::Short))
                .cloned()
                .collect();
            let mut bases: Vec<Marking> = (0..self.agents.len())
                .map(|agent| best_for(agent, &short))
                .collect();
            bases.dedup();
            let warmed = bases.into_iter().flat_map(|base| {
                KeepAlive::choices(lifetime).map(move |warm| Marking {
                    warm: Some(warm),
                    ..base
                })
            });
            tried.extend(self.price_markings(replay, warmed.collect())?);
        }
        Ok(self
            .agents
            .iter()
            .enumerate()
            .map(|(number, &agent)| (agent, best_for(number, &tried)))
            .collect())
    }

    fn price_markings(
        &self,
        replay: Replay<'_>,
        markings: Vec<Marking>,
    ) -> Result<Vec<(Marking, Vec<Money>)>> {
        let price = |marking| {
            Ok((
                marking,
                self.costs(replay, &self.uniform(Layout::default(), marking))?,
            ))
        };
        markings.into_par_iter().map(price).collect()
    }

    fn cheapest(&self, designs: Vec<Design>, worth: f64) -> Result<Design> {
        let price = |design| Ok((self.costs(self.replay, &design)?.into_iter().sum(), design));
        Ok(first_that_is_worth(
            designs.into_par_iter().map(price).collect::<Result<_>>()?,
            worth,
        ))
    }

    /// For each kind of agent. A design that gains from an undocumented rule is priced out.
    fn costs(&self, replay: Replay<'_>, design: &Design) -> Result<Vec<Money>> {
        let ledger = replay.run_file(&self.file(design)?)?;
        let is_lenient = self
            .rules
            .iter()
            .any(|rules| rules.upgrade == Upgrade::Read);
        let mut costs = vec![Money::ZERO; self.agents.len()];
        for (index, request) in self.selection.requests() {
            let agent = self
                .agents
                .iter()
                .position(|&agent| agent == self.selection.trace.thread(request).agent);
            let row = &ledger.rows[index];
            costs[agent.unwrap_or(0)] += if is_lenient && row.upgraded {
                Money::from_usd(1e9)
            } else {
                row.cost
            };
        }
        Ok(costs)
    }
}

fn best_for(agent: usize, tried: &[(Marking, Vec<Money>)]) -> Marking {
    first_that_is_worth(
        tried
            .iter()
            .map(|(marking, costs)| (costs[agent], *marking))
            .collect(),
        WORTH_A_SETTING,
    )
}

/// The first of some candidates, simplest first, that is within `worth` of the cheapest.
fn first_that_is_worth<T>(mut priced: Vec<(Money, T)>, worth: f64) -> T {
    let least = priced
        .iter()
        .map(|(cost, _)| *cost)
        .min()
        .unwrap_or_default();
    let first = priced
        .iter()
        .position(|(cost, _)| *cost - least <= least.times(worth));
    priced.swap_remove(first.unwrap_or(0)).1
}

//! The cheapest strategy for a trace at each effect, and a check that the search did not just fit
//! the sessions that it saw.

mod conditions;
mod design;
mod layout;
mod marking;
mod outline;
mod pricing;
mod rewriting;
mod search;
mod usual_compactions;

pub use conditions::Conditions;
use design::Design;
use layout::{Layout, Placement, Section};
pub use outline::{Part, PromptOutline};
use pricing::{Pricer, Sessions};
use search::{Search, WORTH_A_LAYOUT};
use serde::Serialize;
pub use usual_compactions::UsualCompactions;

use super::Selection;
use super::interval::Estimate;
use super::what_if::{Agreement, WhatIf};
use crate::client::Client;
use crate::error::Result;
use crate::provider::{Rules, Upgrade};
use crate::replay::{Replay, Totals};
use crate::strategy::{Effect, OPTIMIZED, StrategyFile, needs_comment};
use crate::text::one_line;
use crate::trace::{Layer, Numbering, RequestId};
use crate::units::{Duration, Money, Tokens, Ttl};
use crate::warning::{Warning, WarningKind};

/// Every third session is held out, once there are enough to spare any.
const HOLD_OUT_EVERY: u32 = 3;
const FEWEST_SESSIONS: usize = 4;

/// What the search may do beyond moving content.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowed {
    pub freezing: bool,
    pub rewriting: bool,
    /// Whether it keeps to what a planner can apply.
    pub only_plannable: bool,
}

#[derive(Debug, Serialize)]
pub struct Optimum {
    /// On all sessions.
    pub best: Totals,
    pub recorded: Totals,
    pub agreement: Option<Agreement>,
    pub saving: Estimate,
    /// The check: the same search on some sessions only, and what its winner costs on the others.
    pub chosen_on: Fit,
    pub held_out: Option<Fit>,
    pub hindsight_usd: Option<Money>,
    /// What to change, in plain words.
    pub changes: Vec<String>,
    /// What came closest, where it is not advised because its saving may be luck.
    pub rejected: Vec<String>,
    pub effect: Effect,
    pub rearranges: bool,
    pub removed_tokens: Tokens,
    /// What the winner would cost if its compactions went as the client's usually do.
    pub with_usual_compactions: Option<UsualCompactions>,
    /// The strategy file.
    pub strategy: String,
    /// The layer or profile files whose names the strategy uses, and which a replay must be given.
    pub needs: Vec<String>,
    /// The best that was found at each effect that was allowed, mildest first.
    pub frontier: Vec<BestAtEffect>,
    /// What freezing a layer would save on top, where freezing was not allowed.
    pub freezing: Vec<Freeze>,
    pub outlines: Vec<PromptOutline>,
    /// `None` where there is nothing to apply, or the logs are not an application's own.
    #[serde(skip)]
    pub planning: Option<Planning>,
    /// The model and provider that every request was sent to, in words, if either was given.
    #[serde(skip)]
    pub destination: Option<String>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

/// How much of the winner a planner can carry out.
#[derive(Debug)]
pub struct Planning {
    /// What it does that no planner can, in words.
    pub left_out: Option<String>,
    /// In how many requests its layers were looked for as a planner does, and in how many found.
    pub tried: usize,
    pub found: usize,
}

#[derive(Debug, Serialize)]
pub struct Fit {
    pub sessions: usize,
    pub recorded_usd: Money,
    pub found_usd: Money,
}

#[derive(Debug, Serialize)]
pub struct BestAtEffect {
    /// The most that the strategy was allowed to do.
    pub effect: Effect,
    pub usd: Money,
    pub saving: Estimate,
    pub removed_tokens: Tokens,
    pub changes: Vec<String>,
    pub strategy: String,
}

#[derive(Debug, Serialize)]
pub struct Freeze {
    pub layer: String,
    pub saving_usd: Money,
}

/// `replay` says which provider and model the requests go to.
pub fn optimize(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    allowed: Allowed,
) -> Result<Optimum> {
    let baseline = selection.as_recorded(replay)?;
    let rules = rules_in_use(selection, replay)?;
    let sections = layout::sections(selection, allowed.only_plannable);
    let (session_count, held_out) = held_out(selection);
    let upgrades_cheaply = rules.iter().any(|it| it.upgrade == Upgrade::Read);
    let pricer = Pricer::new(selection, replay, &sections, &held_out, upgrades_cheaply);
    let search = Search {
        pricer: &pricer,
        sessions: Sessions::All,
        ttls: &ttl_choices(&rules),
        largest_prompt: selection
            .requests()
            .map(|(_, it)| it.size)
            .max()
            .unwrap_or_default(),
        tools_are_pinned: selection.trace.layers.is_pinned(Layer::TOOLS),
        only_plannable: allowed.only_plannable,
    };
    let mut effects = vec![Effect::None, Effect::Moves];
    effects.extend(allowed.freezing.then_some(Effect::Freezes));
    effects.extend((allowed.rewriting && !allowed.only_plannable).then_some(Effect::Removes));

    let with_choice = rules.iter().find(|it| it.long.is_some());
    let writer = Writer {
        selection,
        sections: &sections,
        lifetimes: [Ttl::Short, Ttl::Long]
            .map(|ttl| with_choice.unwrap_or(&rules[0]).lifetime(ttl)),
    };
    let unchanged = Design::recorded(&sections, &pricer.agents);
    let designs = search.frontier(&effects)?;
    let mut frontier = Vec::new();
    for (&effect, design) in effects.iter().zip(&designs) {
        let strategy = writer.file(design);
        let ledger = replay.run_file(&strategy.parse()?)?;
        frontier.push(BestAtEffect {
            effect,
            usd: selection.totals(&ledger).usd,
            saving: WhatIf::of(&ledger).saving(selection, &baseline),
            removed_tokens: selection.removed(&ledger),
            changes: writer.steps(design),
            strategy,
        });
    }
    let found = designs.last().unwrap_or(&unchanged);
    let (chosen_on, held_out) = check(search, &effects, &unchanged, found, session_count)?;

    let fails_check = held_out
        .as_ref()
        .is_some_and(|fit| fit.found_usd > fit.recorded_usd);
    let interval = frontier.last().and_then(|it| it.saving.interval);
    let is_luck = fails_check && interval.is_none_or(|it| it.low < Money::ZERO);
    let (winner, rejected) = if is_luck {
        (&unchanged, writer.steps(found))
    } else {
        (found, Vec::new())
    };

    let strategy = writer.file(winner);
    let file: StrategyFile = strategy.parse()?;
    let best = replay.run_file(&file)?;
    let changes = writer.steps(winner);
    let mut warnings = best.warnings.clone();
    warnings.extend(limits_of_advice(selection, !changes.is_empty()));
    if sections
        .iter()
        .any(|it| it.lacks_session && it.is_volatile())
    {
        let message = "freezing a layer and sending it with the turn were not searched where calls name \
                       no session. Record them with the header `x-cachereplay-session` to search that";
        warnings.push(Warning::new(WarningKind::PlacementSkipped, message));
    }
    let floor = selection.floor(replay).ok();
    Ok(Optimum {
        best: selection.totals(&best),
        recorded: selection.totals(&baseline.ledger),
        agreement: baseline.agreement(selection),
        saving: WhatIf::of(&best).saving(selection, &baseline),
        chosen_on,
        held_out,
        hindsight_usd: floor.map(|floor| selection.totals(&floor).usd),
        changes,
        rejected,
        effect: best.effects.effect,
        rearranges: best.effects.rearranged,
        removed_tokens: selection.removed(&best),
        with_usual_compactions: usual_compactions::price(winner, &sections, selection, replay)?,
        strategy,
        needs: writer.needs(winner),
        frontier,
        freezing: if allowed.freezing {
            Vec::new()
        } else {
            freezing(&pricer, winner)?
        },
        outlines: outline::outlines(selection, replay, winner, &sections, &file)?,
        planning: None,
        destination: match (replay.model, replay.provider) {
            (Some(model), Some(provider)) => Some(format!("{model} at {provider}")),
            (model, provider) => model.or(provider).map(String::from),
        },
        warnings,
    })
}

impl Optimum {
    /// What applying the winner asks of the application. `None` where there is nothing to apply.
    pub fn conditions(&self) -> Option<Conditions> {
        self.planning.as_ref()?;
        Some(Conditions::of(&self.strategy.parse().ok()?))
    }
    /// Without prices all strategies tie at nothing, so the winner is taken from the same search at
    /// assumed prices. The dollars stay unknown.
    pub fn adopt_strategy(&mut self, assumed: &Optimum) {
        self.best.tokens = assumed.best.tokens;
        self.best.uncounted = assumed.best.uncounted;
        self.changes = assumed.changes.clone();
        self.effect = assumed.effect;
        self.rearranges = assumed.rearranges;
        self.removed_tokens = assumed.removed_tokens;
        self.strategy = assumed.strategy.clone();
        self.needs = assumed.needs.clone();
        self.outlines = assumed.outlines.clone();
        self.frontier.clear();
        self.warnings = assumed.warnings.clone();
    }
}

/// Turns a design into what a user reads and keeps.
struct Writer<'a> {
    selection: &'a Selection<'a>,
    sections: &'a [Section],
    /// The provider's short and long TTL.
    lifetimes: [Duration; 2],
}

impl Writer<'_> {
    fn steps(&self, design: &Design) -> Vec<String> {
        design.steps(self.sections, self.lifetimes)
    }

    /// A layer file also decides where `stable` markers go, so any change may rest on it.
    fn needs(&self, design: &Design) -> Vec<String> {
        if self.steps(design).is_empty() {
            return Vec::new();
        }
        let files = self.selection.trace.layer_files.iter();
        files.map(|path| path.display().to_string()).collect()
    }

    fn file(&self, design: &Design) -> String {
        let mut comments = self.steps(design);
        comments.extend(self.needs(design).iter().map(|file| needs_comment(file)));
        let comments: String = comments
            .iter()
            .map(|comment| format!("# {}\n", one_line(comment)))
            .collect();
        let rules = design.rules(self.sections);
        format!("version = 1\nabout = \"{OPTIMIZED}\"\n{comments}{rules}")
    }
}

/// The rules of each cache that a selected request goes to, without a TTL that its API lacks.
fn rules_in_use(selection: &Selection<'_>, replay: Replay<'_>) -> Result<Vec<Rules>> {
    let targets = replay.targets()?;
    let mut used = std::collections::BTreeMap::new();
    for (_, request) in selection.requests() {
        let rules = targets[request.route].rules_for(request);
        used.insert((request.route, rules.long), rules);
    }
    Ok(used.into_values().cloned().collect())
}

/// The TTLs that can be asked for, each with the shortest lifetime that a provider promises for it.
fn ttl_choices(rules: &[Rules]) -> Vec<(Ttl, Option<Duration>)> {
    let reliable = || rules.iter().filter(|it| !it.best_effort);
    let mut choices = vec![(Ttl::Short, reliable().filter_map(|it| it.short).min())];
    if rules.iter().any(|it| it.long.is_some()) {
        choices.push((Ttl::Long, reliable().filter_map(|it| it.long).min()));
    }
    choices
}

/// The number of sessions, and the requests of those that the check holds out.
fn held_out(selection: &Selection<'_>) -> (usize, Vec<RequestId>) {
    let session_of = selection.trace.number_threads(|thread| &thread.session);
    let mut order = Numbering::default();
    let mut held_out = Vec::new();
    for (id, request) in selection.requests() {
        if order.of(session_of[request.thread]) % HOLD_OUT_EVERY == HOLD_OUT_EVERY - 1 {
            held_out.push(id);
        }
    }
    let sessions = order.into_values().len();
    if sessions < FEWEST_SESSIONS {
        held_out.clear();
    }
    (sessions, held_out)
}

/// Searches again without the held-out sessions, and prices that winner on both parts.
fn check(
    search: Search<'_>,
    effects: &[Effect],
    unchanged: &Design,
    found: &Design,
    session_count: usize,
) -> Result<(Fit, Option<Fit>)> {
    let holds_out = session_count >= FEWEST_SESSIONS;
    let mut designs = vec![unchanged.clone(), found.clone()];
    if holds_out {
        let blind = Search {
            sessions: Sessions::NotHeldOut,
            ..search
        };
        designs.splice(1.., blind.frontier(effects)?.pop());
    }
    let prices = search.pricer.prices(&designs)?;
    let seen = |design: usize| prices[design].total(Sessions::NotHeldOut);
    let unseen = |design: usize| prices[design].total(Sessions::All) - seen(design);
    let held_out = holds_out.then(|| Fit {
        sessions: session_count / HOLD_OUT_EVERY as usize,
        recorded_usd: unseen(0),
        found_usd: unseen(1),
    });
    let chosen_on = Fit {
        sessions: session_count - held_out.as_ref().map_or(0, |fit| fit.sessions),
        recorded_usd: seen(0),
        found_usd: seen(1),
    };
    Ok((chosen_on, held_out))
}

/// What freezing each layer by itself would save on top of `winner`, where that is worth a step.
fn freezing(pricer: &Pricer<'_>, winner: &Design) -> Result<Vec<Freeze>> {
    let mut places = layout::largest_volatile(pricer.sections);
    places.retain(|&place| pricer.sections[place].may_freeze());
    let frozen = |&place: &usize| -> Layout { winner.layout.with(place, Placement::Frozen) };
    let mut designs = vec![winner.clone()];
    designs.extend(places.iter().map(|place| winner.laid_out(frozen(place))));
    let prices = pricer.prices(&designs)?;
    let before = prices[0].total(Sessions::All);
    let freezes = places
        .iter()
        .zip(&prices[1..])
        .map(|(&place, price)| Freeze {
            layer: pricer.sections[place].title(),
            saving_usd: before - price.total(Sessions::All),
        });
    Ok(freezes
        .filter(|it| it.saving_usd > before.times(WORTH_A_LAYOUT))
        .collect())
}

/// Warnings of what was not searched, and of who could follow the advice.
fn limits_of_advice(selection: &Selection<'_>, has_changes: bool) -> Vec<Warning> {
    let trace = selection.trace;
    let mut warnings = Vec::new();
    if selection.requests().any(|(_, it)| trace.hides_layers(it)) {
        let message = "placement was not searched where the logs show no layers. Describe the \
                       system prompt with --profile to search it";
        warnings.push(Warning::new(WarningKind::PlacementSkipped, message));
    }
    let mut clients = selection
        .requests()
        .map(|(_, it)| Client::of(trace.thread(it)));
    if has_changes && let Some(agent) = clients.find(|client| client.is_agent()) {
        let message = format!(
            "only the makers of {} can change its markers, pings or layout. `cachereplay ttl` and \
             `cachereplay context` price what its users can set",
            agent.title
        );
        warnings.push(Warning::new(WarningKind::NotASetting, message));
    }
    warnings
}

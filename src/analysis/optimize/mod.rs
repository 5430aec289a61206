//! The best strategy for a trace, chosen on some sessions and checked on the others.

mod design;
mod search;

use design::Design;
use search::Search;
use serde::Serialize;

use super::Selection;
use super::interval::Estimate;
use super::layers::layers;
use super::what_if::{Agreement, WhatIf};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::replay::{Replay, Totals};
use crate::strategy::{Effect, StrategyFile};
use crate::trace::{Numbering, RequestId};
use crate::units::{Money, Tokens, Ttl};
use crate::warning::{Warning, WarningKind};

/// Every third session is held out, once there are enough to spare any.
const HOLD_OUT_EVERY: u32 = 3;
const FEWEST_SESSIONS: u32 = 4;
/// Presets that each rewrite history in another way.
const REWRITERS: [&str; 3] = ["hermes", "hermes-micro", "openclaw"];

#[derive(Debug, Serialize)]
pub struct Optimum {
    /// On all sessions.
    pub best: Totals,
    pub recorded: Totals,
    pub agreement: Option<Agreement>,
    pub saving: Estimate,
    pub chosen_on: Fit,
    pub held_out: Option<Fit>,
    pub hindsight_usd: Option<Money>,
    /// What to change, in plain words.
    pub changes: Vec<String>,
    /// What was found, where it lost more on the held-out sessions than it gained on the others.
    pub rejected: Vec<String>,
    pub effect: Effect,
    pub rearranges: bool,
    pub removed_tokens: Tokens,
    /// The strategy file.
    pub strategy: String,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Serialize)]
pub struct Fit {
    pub sessions: usize,
    pub recorded_usd: Money,
    pub found_usd: Money,
}

/// `replay` says which provider and model the requests go to.
pub fn optimize(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    may_rewrite: bool,
) -> Result<Optimum> {
    let baseline = selection.as_recorded(replay)?;
    let recorded = &baseline.ledger;
    if selection.totals(recorded).unpriced == selection.indices.len() {
        return Err(Error::Invalid(
            "no request has a price to optimize; add one with --prices, or set --model".to_owned(),
        ));
    }
    let (chosen_on, held_out) = split(selection);
    let layers = layers(selection).layers;
    let mut targets = replay.targets()?;
    for (_, request) in selection.requests() {
        if !targets[request.route].takes_long_ttl(request) {
            targets[request.route].rules.long = None;
        }
    }
    let rules: Vec<_> = targets.into_iter().map(|target| target.rules).collect();
    let with_choice = rules
        .iter()
        .find(|rules| rules.long.is_some())
        .unwrap_or(&rules[0]);
    let lifetimes = [Ttl::Short, Ttl::Long].map(|ttl| with_choice.lifetime(ttl));
    let search = Search {
        selection: &chosen_on.0,
        replay,
        layers: &layers,
        rules,
        agents: selection.agents(),
    };
    let design = search
        .best(&REWRITERS.map(String::from)[..if may_rewrite { REWRITERS.len() } else { 0 }])?;

    let write = |design: &Design| {
        let changes = design.sentences(&layers, lifetimes);
        let comments: String = changes
            .iter()
            .map(|sentence| format!("# {}\n", sentence.replace(char::is_control, " ")))
            .collect();
        let text = format!(
            "{comments}version = 1\nabout = \"Found by cachereplay optimize\"\n{}",
            design.rules(&layers)
        );
        replay
            .run_file(&text.parse::<StrategyFile>()?)
            .map(|ledger| (changes, text, ledger))
    };
    let mut found = write(&design)?;
    let fit = |(part, sessions): &(Selection<'_>, usize)| Fit {
        sessions: *sessions,
        recorded_usd: part.totals(recorded).usd,
        found_usd: part.totals(&found.2).usd,
    };
    let (chosen_on, held_out) = (fit(&chosen_on), held_out.as_ref().map(fit));
    let mut rejected = Vec::new();
    if selection.totals(&found.2).usd > selection.totals(recorded).usd {
        rejected = std::mem::replace(&mut found, write(&search.unchanged())?).0;
    }
    let (changes, strategy, best) = found;
    let mut warnings = best.warnings.clone();
    if selection
        .requests()
        .any(|(_, request)| selection.trace.hides_layers(request))
    {
        let message = "placement was not searched where the logs show no layers. Describe the system prompt with --profile to search it";
        warnings.push(Warning::new(WarningKind::PlacementSkipped, message));
    }
    let mut clients = selection
        .requests()
        .map(|(_, it)| Client::of(selection.trace.thread(it)));
    if let Some(agent) = clients.find(|client| client.is_agent())
        && !changes.is_empty()
    {
        let message = format!(
            "only the makers of {} can change its markers, pings or layout. `cachereplay ttl` prices what its users can set",
            agent.title
        );
        warnings.push(Warning::new(WarningKind::NotASetting, message));
    }
    Ok(Optimum {
        best: selection.totals(&best),
        recorded: selection.totals(recorded),
        agreement: baseline.agreement(selection),
        saving: WhatIf::of(&best).saving(selection, &baseline),
        chosen_on,
        held_out,
        rejected,
        effect: best.effects.effect,
        hindsight_usd: selection
            .floor(replay)
            .ok()
            .map(|floor| selection.totals(&floor).usd),
        changes,
        rearranges: best.effects.rearranged,
        removed_tokens: selection.removed(&best),
        strategy,
        warnings,
    })
}

/// The sessions to choose on and those to hold out, each with their number.
fn split<'a>(
    selection: &Selection<'a>,
) -> ((Selection<'a>, usize), Option<(Selection<'a>, usize)>) {
    let of_thread = selection.trace.number_threads(|thread| &thread.session);
    let mut order = Numbering::default();
    let numbered: Vec<(RequestId, u32)> = selection
        .requests()
        .map(|(index, request)| (index, order.of(of_thread[request.thread])))
        .collect();
    let sessions = order.into_values().len();
    if sessions < FEWEST_SESSIONS as usize {
        return ((selection.clone(), sessions), None);
    }
    let part = |held: bool| {
        selection.of(numbered
            .iter()
            .filter(|(_, session)| (session % HOLD_OUT_EVERY == HOLD_OUT_EVERY - 1) == held)
            .map(|&(index, _)| index)
            .collect())
    };
    let held = sessions / HOLD_OUT_EVERY as usize;
    ((part(false), sessions - held), Some((part(true), held)))
}

//! The words of each fix: true of the misses at hand, and of what their client lets its user do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cause::Special;
use super::context::ExplainContext;
use super::undo::Rewritten;
use super::{Cause, Group, Miss};
use crate::analysis::ttl::{ClientAdvice, HIDDEN_TTL, TtlOption};
use crate::client::Client;
use crate::strategy::Effect;
use crate::trace::{Evidence, Thread};
use crate::units::{Money, Tokens};

/// Words the fix for the kind of miss, and the client, that lost most. Returns whether there is a
/// change to price.
pub(super) fn fit_to_misses(
    group: &mut Group,
    misses: &[&Miss],
    context: &ExplainContext<'_>,
) -> bool {
    let mut losses: BTreeMap<_, (Money, Tokens)> = BTreeMap::new();
    for miss in misses {
        let client = Client::of(context.trace.thread(context.request(miss.request)));
        let agent = client.is_agent().then_some(&*client.title);
        let (usd, tokens) = losses.entry((agent, miss.finding.special)).or_default();
        *usd += miss.usd;
        *tokens += miss.finding.lost_tokens;
    }
    let Some(((agent, special), _)) = losses.into_iter().max_by_key(|&(_, loss)| loss) else {
        return false;
    };
    let special_fix = special.and_then(Special::fix);
    if let Some(fix) = special_fix {
        group.fix = fix.to_owned();
    }
    if let Some(agent) = agent {
        group.sends_updates = false;
        match special_fix.or(group.cause.habit()) {
            Some(habit) if special.is_none_or(Special::suits_agents) => {
                group.fix = habit.to_owned()
            }
            _ => {
                group.fix = format!("Only the makers of {agent} can do this: {}", group.fix);
                group.is_possible = false;
            }
        }
    }
    if group.cause == Cause::Unexplained {
        suggest_bodies(group, misses, context);
    }
    !matches!(
        group.cause,
        Cause::Cold | Cause::Compaction | Cause::Unexplained
    ) && !special.is_some_and(Special::is_unavoidable)
}

/// Says how to see all that was sent, for the kind of log that lost most without showing that.
fn suggest_bodies(group: &mut Group, misses: &[&Miss], context: &ExplainContext<'_>) {
    const REBUILT: &str = "Telemetry seldom shows all that was sent, so a tool or a setting may have \
        changed. Run the application under `cachereplay record` to see.";

    let mut losses: BTreeMap<&str, Tokens> = BTreeMap::new();
    for miss in misses {
        let thread = context.trace.thread(context.request(miss.request));
        let how = match (thread.evidence, &Client::of(thread).log_bodies) {
            (Evidence::Usage, Some(how)) => how,
            _ if &*thread.client == Thread::TELEMETRY
                && miss.finding.special != Some(Special::BestEffort) =>
            {
                REBUILT
            }
            _ => continue,
        };
        *losses.entry(how).or_default() += miss.finding.lost_tokens;
    }
    if let Some((how, _)) = losses.into_iter().max_by_key(|&(_, tokens)| tokens) {
        group.fix = how.to_owned();
    }
}

/// Says of each rewritten layer what the replay does with it.
pub(super) fn on_layers(group: &mut Group, rewritten: &Rewritten<'_>) {
    let listed = |names: &BTreeSet<&str>| {
        let quoted: Vec<String> = names.iter().map(|name| format!("`{name}`")).collect();
        quoted.join(", ")
    };
    let mut steps = Vec::new();
    if !rewritten.moved.is_empty() {
        let names = listed(&rewritten.moved);
        steps.push(format!(
            "Send what changes in {names} with the newest message, after the last marker."
        ));
        group.effect = Effect::Moves;
    }
    if !rewritten.amended.is_empty() {
        let names = listed(&rewritten.amended);
        steps.push(format!(
            "Keep {names} as the conversation began, and add each update to the history."
        ));
        group.effect = Effect::Freezes;
        group.sends_updates = true;
    }
    if !steps.is_empty() {
        group.fix = steps.join(" ");
    }
}

/// Repeats what `ttl` recommends to each client that had an expiry, if that keeps entries longer and
/// saves something. Otherwise the expiries are the cheaper choice.
pub(super) fn on_expiry(
    group: &mut Group,
    misses: &[&Miss],
    advised: &[ClientAdvice],
    context: &ExplainContext<'_>,
) {
    let client_name = |miss: &&Miss| &context.trace.thread(context.request(miss.request)).client;
    let clients: BTreeSet<_> = misses.iter().map(client_name).collect();
    let advised = advised.iter().filter(|it| {
        it.client
            .as_ref()
            .is_some_and(|name| clients.contains(name))
    });
    let is_longer = |option: &&TtlOption| option.lengthens && option.setting.is_some();
    let recommended = advised.clone().filter_map(|it| it.advice.best());
    let mut paying: Vec<&TtlOption> = recommended
        .filter(|option| is_longer(option) && option.saving_usd > Money::ZERO)
        .collect();
    paying.sort_by_key(|option| Reverse(option.saving_usd));
    if paying.is_empty() {
        let longer = advised
            .clone()
            .flat_map(|it| &it.advice.options)
            .filter(is_longer);
        let best = longer.map(|option| option.saving_usd).max();
        let hides_ttl = advised.clone().any(|it| it.hides_ttl);
        group.fix = match best {
            _ if hides_ttl => HIDDEN_TTL,
            Some(_) => "None pays: keeping the cache for longer would cost more than these misses.",
            None => "None: no setting keeps this cache for longer.",
        }
        .to_owned();
        group.saving_usd = best.filter(|&saving| saving <= Money::ZERO && !hides_ttl);
        group.is_possible = false;
        return;
    }
    let mut steps = Vec::new();
    if misses
        .iter()
        .any(|miss| context.was_denied_long_ttl(miss.request))
    {
        let gateway = "The client asks for the long TTL and is billed for the short one, \
                       so first have the gateway in between pass `ttl` on.";
        steps.push(gateway.to_owned());
    }
    let settings = paying.iter().filter_map(|option| option.setting.as_ref());
    steps.extend(settings.map(|setting| format!("Set {setting}.")));
    group.fix = steps.join(" ");
    group.saving_usd = Some(paying.iter().map(|option| option.saving_usd).sum());
}

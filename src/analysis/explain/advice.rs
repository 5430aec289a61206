//! The misses of each cause, and the words of its fix: true of the misses at hand, and of what their client lets its user do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cause::Special;
use super::fixes::Fixes;
use super::undo::Rewritten;
use super::{Cause, Group, LayerLoss, Miss};
use crate::analysis::ttl::{ClientAdvice, HIDDEN_TTL, TtlOption};
use crate::analysis::what_if::Recorded;
use crate::client::Client;
use crate::error::Result;
use crate::merge::{Merge, tally};
use crate::strategy::Effect;
use crate::trace::{Evidence, Name, Thread};
use crate::units::{Money, Tokens};

tally! {
    /// The misses of one cause.
    pub(super) struct CauseTally {
        by_layer: BTreeMap<Option<Name>, Loss>,
        also: BTreeSet<Cause>,
        /// By the title of the agent that had them, if one did, and by their kind.
        by_kind: BTreeMap<(Option<String>, Option<Special>), Loss>,
        /// By the advice on how to see all that was sent.
        by_way_to_see: BTreeMap<String, Loss>,
        clients: BTreeSet<Name>,
        was_denied_long_ttl: bool,
        /// The rewritten layers, by what the fix does with them.
        moved: BTreeSet<String>,
        amended: BTreeSet<String>,
        /// `None` for a cause that has no fix to replay.
        saving: Option<Money>,
    }
}

tally! {
    #[derive(Copy)]
    pub(super) struct Loss {
        pub count: usize,
        pub usd: Money,
        pub tokens: Tokens,
    }
}

impl CauseTally {
    pub fn of(cause: Cause, fixes: &Fixes<'_>) -> Result<CauseTally> {
        let context = fixes.context;
        let mut tally = CauseTally {
            saving: fixes.saving(cause)?,
            ..CauseTally::default()
        };
        let mut by_kind: BTreeMap<_, Loss> = BTreeMap::new();
        let mut by_way_to_see: BTreeMap<&str, Loss> = BTreeMap::new();
        for miss in fixes.misses_with(cause) {
            let finding = &miss.finding;
            let loss = Loss {
                count: 1,
                usd: miss.usd,
                tokens: finding.lost_tokens,
            };
            let thread = context.trace.thread(context.request(miss.request));
            let client = Client::of(thread);
            let agent = client.is_agent().then_some(&*client.title);
            tally
                .by_layer
                .entry(finding.layer.clone())
                .or_default()
                .merge(loss);
            by_kind
                .entry((agent, finding.special))
                .or_default()
                .merge(loss);
            if let Some(way) =
                way_to_see(miss, thread, client).filter(|_| cause == Cause::Unexplained)
            {
                by_way_to_see.entry(way).or_default().merge(loss);
            }
            tally.also.extend(&finding.also);
            tally.clients.insert(thread.client.clone());
            tally.was_denied_long_ttl |= context.was_denied_long_ttl(miss.request);
        }
        let owned = |((agent, special), loss): ((Option<&str>, _), _)| {
            ((agent.map(String::from), special), loss)
        };
        tally.by_kind = by_kind.into_iter().map(owned).collect();
        tally.by_way_to_see = by_way_to_see
            .into_iter()
            .map(|(way, loss)| (way.to_owned(), loss))
            .collect();
        if cause == Cause::LayerChanged {
            let rewritten = Rewritten::of(fixes.diagnoses, context.trace);
            tally.moved = rewritten.moved.into_iter().map(String::from).collect();
            tally.amended = rewritten.amended.into_iter().map(String::from).collect();
        }
        Ok(tally)
    }

    /// Adds a loss that blames no layer.
    pub fn add(&mut self, loss: Loss) {
        self.by_layer.entry(None).or_default().merge(loss);
    }

    /// `ttl` is the TTL advice for the same requests.
    pub fn conclude(&self, cause: Cause, recorded: &Recorded, ttl: &[ClientAdvice]) -> Group {
        let mut all = Loss::default();
        self.by_layer.values().for_each(|&loss| all.merge(loss));
        let layers = self.by_layer.iter().filter_map(|(layer, loss)| {
            Some(LayerLoss {
                layer: layer.clone()?,
                count: loss.count,
                usd: loss.usd,
            })
        });
        let mut group = Group {
            cause,
            count: all.count,
            lost_tokens: all.tokens,
            usd: all.usd,
            layers: layers.collect(),
            also: self.also.clone(),
            fix: cause.fix().to_owned(),
            effect: cause.effect(),
            is_possible: self.saving.is_some(),
            sends_updates: false,
            saving_usd: self.saving.map(|saving| recorded.capped(saving)),
        };
        group.layers.sort_by_key(|layer| Reverse(layer.usd));
        if cause == Cause::Expired {
            self.on_expiry(&mut group, ttl);
        } else {
            self.on_layers(&mut group);
            self.fit_to_misses(&mut group);
        }
        group
    }

    /// Words the fix for the kind of miss, and the client, that lost most.
    fn fit_to_misses(&self, group: &mut Group) {
        let worst = self
            .by_kind
            .iter()
            .max_by_key(|(_, loss)| (loss.usd, loss.tokens));
        let Some(((agent, special), _)) = worst else {
            return;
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
        if let Some((way, _)) = self
            .by_way_to_see
            .iter()
            .max_by_key(|(_, loss)| loss.tokens)
        {
            group.fix = way.clone();
        }
        if special.is_some_and(Special::is_unavoidable) {
            group.is_possible = false;
            group.saving_usd = None;
        }
    }

    /// Says of each rewritten layer what the replay does with it.
    fn on_layers(&self, group: &mut Group) {
        let listed = |names: &BTreeSet<String>| {
            let quoted: Vec<String> = names.iter().map(|name| format!("`{name}`")).collect();
            quoted.join(", ")
        };
        let mut steps = Vec::new();
        if !self.moved.is_empty() {
            let names = listed(&self.moved);
            steps.push(format!(
                "Send what changes in {names} with the newest message, after the last marker."
            ));
            group.effect = Effect::Moves;
        }
        if !self.amended.is_empty() {
            let names = listed(&self.amended);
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
    fn on_expiry(&self, group: &mut Group, advised: &[ClientAdvice]) {
        let advised = advised.iter().filter(|it| {
            it.client
                .as_ref()
                .is_some_and(|name| self.clients.contains(name))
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
                Some(_) => {
                    "None pays: keeping the cache for longer would cost more than these misses."
                }
                None => "None: no setting keeps this cache for longer.",
            }
            .to_owned();
            group.saving_usd = best.filter(|&saving| saving <= Money::ZERO && !hides_ttl);
            return;
        }
        group.is_possible = true;
        let mut steps = Vec::new();
        if self.was_denied_long_ttl {
            let gateway = "The client asks for the long TTL and is billed for the short one, \
                       so first have the gateway in between pass `ttl` on.";
            steps.push(gateway.to_owned());
        }
        let settings = paying.iter().filter_map(|option| option.setting.as_ref());
        steps.extend(settings.map(|setting| format!("Set {setting}.")));
        group.fix = steps.join(" ");
        group.saving_usd = Some(paying.iter().map(|option| option.saving_usd).sum());
    }
}

/// How to see all that was sent, for a kind of log that does not show that.
fn way_to_see(miss: &Miss, thread: &Thread, client: &'static Client) -> Option<&'static str> {
    const REBUILT: &str = "Telemetry seldom shows all that was sent, so a tool or a setting may have \
        changed. Run the application under `cachereplay record` to see.";
    let is_rebuilt =
        &*thread.client == Thread::TELEMETRY && miss.finding.special != Some(Special::BestEffort);
    match (thread.evidence, &client.log_bodies) {
        (Evidence::Usage, Some(how)) => Some(how),
        _ => is_rebuilt.then_some(REBUILT),
    }
}

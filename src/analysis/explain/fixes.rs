//! What each fix is worth: a replay as recorded, less a replay with the fix.

use super::context::ExplainContext;
use super::from_content::Diagnosis;
use super::{Cause, Group, Miss, apply_fix};
use crate::analysis::Selection;
use crate::analysis::ttl::Freedom;
use crate::error::Result;
use crate::replay::Replay;
use crate::strategy::{KeepAlive, Outline, Strategy};
use crate::trace::Thread;
use crate::units::{Money, Ttl};

/// What a client can simply stop doing.
const CHANGES: [Cause; 8] = [
    Cause::Timestamp,
    Cause::ToolsChanged,
    Cause::Reordered,
    Cause::Whitespace,
    Cause::Formatting,
    Cause::LayerChanged,
    Cause::HistoryRewritten,
    Cause::SettingsChanged,
];
const PINGS: &str = "Ping the cache just before it expires, up to three times in a pause.";
const NO_SETTING: &str = "No setting keeps this cache longer: compact before a long pause.";

pub(super) struct Fixes<'a> {
    pub selection: &'a Selection<'a>,
    pub context: &'a ExplainContext<'a>,
    pub diagnoses: &'a [(usize, Diagnosis)],
    pub misses: &'a [Miss],
}

impl Fixes<'_> {
    pub fn price(&self, group: &mut Group) -> Result<()> {
        let is_agents = |at| self.context.is_transcript(at) && *self.thread(at).client != *"table";
        if self.requests_with(group.cause).all(is_agents) {
            group.fix = group.cause.habit().unwrap_or(group.fix);
        }
        match group.cause {
            Cause::Cold | Cause::Compaction | Cause::Unexplained => {}
            Cause::Expired => self.price_expiry(group)?,
            cause => group.saving_usd = Some(self.mending(cause)?),
        }
        Ok(())
    }

    /// The better of the long TTL and pings, as far as the clients and providers allow them.
    fn price_expiry(&self, group: &mut Group) -> Result<()> {
        let expired = || self.requests_with(Cause::Expired);
        let freedom = expired().map(|at| Freedom::of(self.thread(at))).max();
        let has_long = expired().any(|at| self.context.rules(at).long.is_some());
        let can_lengthen = has_long && freedom > Some(Freedom::Nothing);
        let can_ping = freedom == Some(Freedom::Anything);
        let replay = self.selection.replay();
        let (long, pinged) = rayon::join(
            || can_lengthen.then(|| self.saving(replay.ttl(Ttl::Long))).transpose(),
            || can_ping.then(|| self.saving(replay.strategy(&Pings))).transpose(),
        );
        let (long, pinged) = (long?, pinged?);
        group.saving_usd = long.max(pinged);
        if pinged > long {
            group.fix = PINGS;
        } else if long.is_none() {
            group.fix = NO_SETTING;
        }
        Ok(())
    }

    fn requests_with(&self, cause: Cause) -> impl Iterator<Item = usize> {
        self.misses.iter().filter(move |miss| miss.finding.cause == cause).map(|miss| miss.request)
    }

    fn thread(&self, index: usize) -> &Thread {
        self.context.trace.thread(self.context.request(index))
    }

    /// What undoing every change to a prompt saves, where one kind of change hides another.
    pub fn together(&self) -> Result<Option<Money>> {
        let is_change = |cause: &Cause| CHANGES.contains(cause);
        let hides = |Miss { finding, request, .. }: &Miss| {
            !self.context.is_transcript(*request)
                && is_change(&finding.cause)
                && finding.also.iter().any(is_change)
        };
        if !self.misses.iter().any(hides) {
            return Ok(None);
        }
        let mut trace = self.context.trace.clone();
        apply_fix::undo_changes(&CHANGES, self.diagnoses, &mut trace, self.context);
        self.saving(Replay { trace: &trace, ..self.selection.replay() }).map(Some)
    }

    /// Where a bill was lower than its replay, as when calls outside the logs had warmed the cache,
    /// a fix is not credited with the difference.
    fn saving(&self, fixed: Replay<'_>) -> Result<Money> {
        let (context, fixed) = (self.context, fixed.run()?);
        let each = self.selection.indices.iter().map(|&index| {
            let saved = context.recorded.rows[index].cost - fixed.rows[index].cost;
            let unpaid = match context.bill(index) {
                Some(bill) if saved > Money::ZERO && !context.is_transcript(index) => {
                    context.cost(index, &context.simulated(index)) - context.cost(index, &bill)
                }
                _ => return saved,
            };
            saved - unpaid.clamp(Money::ZERO, saved)
        });
        Ok(each.sum())
    }

    fn mending(&self, cause: Cause) -> Result<Money> {
        let is_mended = |miss: &&Miss| {
            let found = self.diagnoses.binary_search_by_key(&miss.request, |&(index, _)| index);
            found.is_ok_and(|place| self.diagnoses[place].1.is_mended_by(cause))
        };
        let own = self.misses.iter().filter(|miss| miss.finding.cause == cause);
        let (fixed, others): (Vec<&Miss>, Vec<&Miss>) = own.partition(is_mended);
        // With no prompt to mend, the fix makes hits of the misses that had nothing else in the way.
        let sole = others.iter().filter(|miss| miss.finding.also.is_empty()).map(|it| it.usd).sum();
        if fixed.is_empty() {
            return Ok(sole);
        }
        let trace = &apply_fix::with_fix(cause, self.diagnoses, self.context);
        Ok(sole + self.saving(Replay { trace, ..self.selection.replay() })?)
    }
}

struct Pings;

impl Strategy for Pings {
    fn name(&self) -> &str {
        "pings"
    }

    fn warm(&self, prompt: &Outline<'_>, _idle: bool) -> Option<KeepAlive> {
        let ttl = prompt.recorded().last().map_or(Ttl::Short, |marker| marker.ttl);
        let [_, _, three, ..] = KeepAlive::choices(prompt.rules().lifetime(ttl));
        prompt.rules().short.map(|_| three)
    }
}

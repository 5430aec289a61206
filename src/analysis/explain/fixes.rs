//! What each fix is worth, priced as every other change is.

use super::context::ExplainContext;
use super::from_content::Diagnosis;
use super::{Cause, Group, Miss, apply_fix};
use crate::analysis::Selection;
use crate::analysis::ttl::{ClientAdvice, advise_clients};
use crate::analysis::what_if::WhatIf;
use crate::client::Client;
use crate::error::Result;
use crate::replay::Replay;
use crate::trace::{RequestId, Thread, Trace};
use crate::units::Money;

/// The changes to a prompt that a client can simply stop making.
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
const NO_SETTING: &str = "No setting keeps this cache longer: compact before a long pause.";

pub(super) struct Fixes<'a> {
    pub selection: &'a Selection<'a>,
    pub context: &'a ExplainContext<'a>,
    pub diagnoses: &'a [(RequestId, Diagnosis)],
    pub misses: &'a [Miss],
    /// The TTL advice, where the caller has it already.
    pub ttl: Option<&'a [ClientAdvice]>,
}

impl Fixes<'_> {
    pub fn price(&self, group: &mut Group) -> Result<()> {
        let cause = group.cause;
        if self
            .threads_with(cause)
            .all(|thread| Client::of(thread).is_agent())
        {
            group.is_possible = cause.habit().is_some();
            group.fix = match cause.habit() {
                Some(habit) => habit.to_owned(),
                None => format!("Only the client's makers can do this: {}", cause.fix()),
            };
        }
        match cause {
            Cause::Cold | Cause::Compaction | Cause::Unexplained => {}
            Cause::Expired => self.price_expiry(group)?,
            _ => group.saving_usd = Some(self.saving(&self.without(cause)?)),
        }
        Ok(())
    }

    /// Takes, from the TTL advice for each client that had an expiry, the best option that keeps
    /// entries longer.
    fn price_expiry(&self, group: &mut Group) -> Result<()> {
        let (selection, baseline) = (self.selection, &self.context.baseline);
        let advised = match self.ttl {
            Some(known) => known,
            None => &advise_clients(selection, selection.replay(), baseline, None)?,
        };
        let had_expiry = |advice: &&ClientAdvice| {
            self.threads_with(Cause::Expired)
                .any(|it| Some(&it.client) == advice.client.as_ref())
        };
        let best = advised.iter().filter(had_expiry).filter_map(|client| {
            let longer = client
                .advice
                .options
                .iter()
                .filter(|option| option.lengthens);
            let settable = longer.filter_map(|option| Some((option, option.setting.as_ref()?)));
            settable.min_by_key(|(option, _)| option.usd)
        });
        let mut best: Vec<_> = best.collect();
        best.sort_by_key(|(option, _)| std::cmp::Reverse(option.saving_usd));
        // A client that would lose by it is left as it is, unless all would.
        best.truncate(
            best.partition_point(|(it, _)| it.saving_usd > Money::ZERO)
                .max(1),
        );
        if best.is_empty() {
            group.fix = NO_SETTING.to_owned();
            return Ok(());
        }
        let settings: Vec<String> = best.iter().map(|(_, it)| format!("Set {it}.")).collect();
        group.fix = settings.join(" ");
        group.saving_usd = Some(best.iter().map(|(option, _)| option.saving_usd).sum());
        Ok(())
    }

    fn misses_with(&self, cause: Cause) -> impl Iterator<Item = &Miss> + Clone {
        self.misses
            .iter()
            .filter(move |miss| miss.finding.cause == cause)
    }

    fn threads_with(&self, cause: Cause) -> impl Iterator<Item = &Thread> {
        let context = self.context;
        self.misses_with(cause)
            .map(|miss| context.trace.thread(context.request(miss.request)))
    }

    /// What undoing every change to a prompt saves, where one kind of change hides another.
    pub fn together(&self) -> Result<Option<Money>> {
        let is_change = |cause: &Cause| CHANGES.contains(cause);
        let hides = |Miss {
                         finding, request, ..
                     }: &Miss| {
            !self.context.is_transcript(*request)
                && is_change(&finding.cause)
                && finding.also.iter().any(is_change)
        };
        if !self.misses.iter().any(hides) {
            return Ok(None);
        }
        let mut trace = self.context.trace.clone();
        apply_fix::undo_changes(&CHANGES, self.diagnoses, &mut trace, self.context);
        Ok(Some(self.saving(&self.replayed(&trace)?)))
    }

    fn saving(&self, what_if: &WhatIf) -> Money {
        what_if.saving_usd(self.selection, &self.context.baseline)
    }

    fn replayed(&self, trace: &Trace) -> Result<WhatIf> {
        Ok(WhatIf::of(
            &Replay {
                trace,
                ..self.selection.replay()
            }
            .run()?,
        ))
    }

    /// The traffic with the fix for one cause.
    fn without(&self, cause: Cause) -> Result<WhatIf> {
        let can_replay = |miss: &&Miss| match self
            .diagnoses
            .binary_search_by_key(&miss.request, |&(id, _)| id)
        {
            Ok(place) => self.diagnoses[place].1.is_fixed_by(cause),
            Err(_) => cause == Cause::Unmarked,
        };
        let (replayed, others): (Vec<&Miss>, Vec<&Miss>) =
            self.misses_with(cause).partition(can_replay);
        let mut what_if = if replayed.is_empty() {
            WhatIf::of(&self.context.baseline.ledger)
        } else {
            self.replayed(&apply_fix::with_fix(
                cause,
                self.diagnoses,
                &replayed,
                self.context,
            ))?
        };
        // With no prompt to change, the fix makes hits of the misses that had nothing else in the way.
        for miss in others
            .into_iter()
            .filter(|miss| miss.finding.also.is_empty())
        {
            what_if.spare(miss.request, miss.usd);
        }
        Ok(what_if)
    }
}

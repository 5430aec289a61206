//! What each fix is worth, priced as every other change is.

use super::advice;
use super::cause::Special;
use super::context::ExplainContext;
use super::from_content::Diagnosis;
use super::undo::{Rewritten, undo_changes};
use super::{Cause, Group, Miss, apply_fix};
use crate::analysis::Selection;
use crate::analysis::ttl::{ClientAdvice, advise_clients};
use crate::analysis::what_if::WhatIf;
use crate::error::Result;
use crate::replay::Replay;
use crate::trace::{RequestId, Trace};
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
        let misses: Vec<&Miss> = self.misses_with(cause).collect();
        if cause == Cause::Expired {
            let selection = self.selection;
            let advised = match self.ttl {
                Some(known) => known,
                None => {
                    &advise_clients(selection, selection.replay(), &self.context.baseline, None)?
                }
            };
            advice::on_expiry(group, &misses, advised, self.context);
            return Ok(());
        }
        if cause == Cause::LayerChanged {
            advice::on_layers(group, &Rewritten::of(self.diagnoses, self.context.trace));
        }
        if advice::fit_to_misses(group, &misses, self.context) {
            group.saving_usd = Some(self.saving(&self.without(cause)?));
        } else {
            group.is_possible = false;
        }
        Ok(())
    }

    fn misses_with(&self, cause: Cause) -> impl Iterator<Item = &Miss> + Clone {
        self.misses
            .iter()
            .filter(move |miss| miss.finding.cause == cause)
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
        undo_changes(&CHANGES, self.diagnoses, &mut trace, self.context);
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
            Ok(place) if cause == Cause::HostChanged => {
                // A replay can join the hosts of one provider, but not two providers or workspaces.
                let request = self.context.request(miss.request);
                let pair = self.diagnoses[place].1.pair.filter(|pair| pair.continues);
                let old = pair.map_or(request, |pair| self.context.request(pair.old));
                let workspace = |request| &self.context.trace.thread(request).workspace;
                old.route == request.route && workspace(old) == workspace(request)
            }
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
            .filter(|miss| miss.finding.also.is_empty() && !is_unavoidable(miss))
        {
            what_if.spare(miss.request, miss.usd);
        }
        Ok(what_if)
    }
}

fn is_unavoidable(miss: &Miss) -> bool {
    miss.finding.special.is_some_and(Special::is_unavoidable)
}

//! What each fix is worth, priced as every other change is.

use super::cause::Special;
use super::context::ExplainContext;
use super::from_content::Diagnosis;
use super::undo::undo_changes;
use super::{Cause, Miss, apply_fix};
use crate::analysis::Selection;

use crate::analysis::what_if::WhatIf;
use crate::error::Result;
use crate::trace::{Edited, RequestId};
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
}

impl Fixes<'_> {
    /// What the fix for a cause saves, if there is one to replay. `ttl` prices that for expiries.
    pub fn saving(&self, cause: Cause) -> Result<Option<Money>> {
        if matches!(
            cause,
            Cause::Cold | Cause::Compaction | Cause::Unexplained | Cause::Expired
        ) {
            return Ok(None);
        }
        Ok(Some(self.saved_by(&self.without(cause)?)))
    }

    pub fn misses_with(&self, cause: Cause) -> impl Iterator<Item = &Miss> + Clone {
        self.misses
            .iter()
            .filter(move |miss| miss.finding.cause == cause)
    }

    /// The misses that a change to a logged prompt caused.
    fn changes(&self) -> impl Iterator<Item = &Miss> {
        let is_change = |miss: &&Miss| {
            CHANGES.contains(&miss.finding.cause) && !self.context.is_transcript(miss.request)
        };
        self.misses.iter().filter(is_change)
    }

    /// Whether one kind of change to a prompt hides another.
    pub fn hides_changes(&self) -> bool {
        self.changes()
            .any(|miss| miss.finding.also.iter().any(|it| CHANGES.contains(it)))
    }

    /// What undoing every change to a prompt saves. That is shown only where one hides another,
    /// which a shard cannot know of the others.
    pub fn together(&self) -> Result<Money> {
        let may_be_shown = self.context.trace.is_shard() && self.changes().next().is_some();
        if !may_be_shown && !self.hides_changes() {
            return Ok(Money::ZERO);
        }
        let mut trace = Edited::new(self.context.trace);
        undo_changes(&CHANGES, self.diagnoses, &mut trace, self.context);
        Ok(self.saved_by(&self.replayed(&trace)?))
    }

    fn saved_by(&self, what_if: &WhatIf) -> Money {
        let saved = |&id: &RequestId| self.context.baseline.cost(id) - what_if.cost(id);
        self.selection.indices.iter().map(saved).sum()
    }

    fn replayed(&self, trace: &Edited<'_>) -> Result<WhatIf> {
        Ok(WhatIf::of(&self.selection.replay().edited(trace).run()?))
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

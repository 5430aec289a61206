//! What a user can do where no setting of the client pays: ask for a compaction at the right time.

use serde::Serialize;

use super::limits::moderate;
use super::outcome::ClientTraffic;
use super::{Habit, Outcome, PricedHabit, Threshold};
use crate::analysis::interval::Estimate;
use crate::strategy::Effect;
use crate::units::{Duration, Tokens};

#[derive(Clone, Debug, Serialize)]
pub struct ByHand {
    /// A larger prompt is compacted,
    pub over: Tokens,
    /// and with this, only after a longer pause.
    pub idle: Option<Duration>,
    pub saving: Estimate,
    pub effect: Effect,
    pub compactions: usize,
    /// What to do and when, as a sentence without its full stop.
    pub instruction: String,
}

/// A moderate limit or compacting after an expiry, whichever saves more, if that is worthwhile.
pub(super) fn best(
    traffic: &ClientTraffic<'_>,
    thresholds: &[Threshold],
    habits: &[PricedHabit],
) -> Option<ByHand> {
    let action = traffic.model.client.compaction.by_hand.as_ref();
    let action = action.filter(|_| !traffic.is_mostly_unpriced)?;
    let by_hand = |over: Tokens, idle: Option<Duration>, outcome: &Outcome| {
        let size = over.in_thousands();
        ByHand {
            over,
            idle,
            saving: outcome.saving,
            effect: outcome.effect,
            compactions: outcome.compactions,
            instruction: match idle {
                Some(idle) => format!(
                    "{action} when a conversation of over {size} tokens resumes after more than {idle}"
                ),
                None => format!("{action} when a conversation passes {size} tokens"),
            },
        }
    };
    let at_limit = moderate(thresholds, traffic.recorded_usd, |_| true)
        .map(|limit| by_hand(limit.over, None, &limit.outcome));
    let after_expiry = habits
        .iter()
        .filter(|habit| habit.key == Habit::CompactAfterExpiry)
        .filter(|habit| habit.outcome.is_worthwhile(traffic.recorded_usd))
        .map(|habit| by_hand(traffic.model.lowest_limit(), habit.idle, &habit.outcome));
    after_expiry.chain(at_limit).max_by_key(|it| it.saving.usd)
}

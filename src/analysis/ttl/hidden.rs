//! Noticing a client that asks for the long TTL where its log cannot show that. Its writes are then
//! priced as short and its late reads taken as luck, so the short TTL would seem the cheapest.

use super::policy::Lifetimes;
use crate::analysis::Selection;
use crate::merge::tally;
use crate::trace::Surprise;

pub const HIDDEN_TTL: &str = "These logs lack the TTL of cache writes, and calls read their cache after \
    pauses that the short TTL does not outlast. So the client may ask for the long one already, at a \
    higher cost than is shown. Record the TTL split, and ask again.";

/// A late read now and then may be the provider's grace, or a call that the logs lack.
const TELLING_SHARE: f64 = 0.1;

tally! {
    /// The pauses that only the long TTL outlasts, in logs that lack the TTL of their writes.
    pub(super) struct Pauses {
        count: usize,
        outlasted: usize,
    }
}

impl Pauses {
    pub fn of(selection: &Selection<'_>, lifetimes: Lifetimes) -> Pauses {
        let mut pauses = Pauses::default();
        let trace = selection.trace;
        let is_between = |gap| lifetimes.short < gap && Some(gap) <= lifetimes.long;
        for (id, request) in selection.requests() {
            let lost_split =
                || request.lost_split || trace.parent(request).is_some_and(|it| it.lost_split);
            if request.gap.is_some_and(is_between) && lost_split() {
                let surprise = trace.calibration.correction(id).map(|it| it.reason);
                pauses.count += 1;
                pauses.outlasted += usize::from(matches!(
                    surprise,
                    Some(Surprise::WarmedOutside | Surprise::Outlived { .. })
                ));
            }
        }
        pauses
    }

    pub fn hide_long_ttl(&self) -> bool {
        self.outlasted > 0 && self.outlasted as f64 >= TELLING_SHARE * self.count as f64
    }
}

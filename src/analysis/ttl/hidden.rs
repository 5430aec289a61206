//! Noticing a client that asks for the long TTL where its log cannot show that. Its writes are then
//! priced as short and its late reads taken as luck, so the short TTL would seem the cheapest.

use super::traffic::ClientTraffic;
use crate::trace::Surprise;

pub const HIDDEN_TTL: &str = "These logs lack the TTL of cache writes, and calls read their cache after \
    pauses that the short TTL does not outlast. So the client may ask for the long one already, at a \
    higher cost than is shown. Record the TTL split, and ask again.";

/// A late read now and then may be the provider's grace, or a call that the logs lack.
const TELLING_SHARE: f64 = 0.1;

pub(super) fn hides_long_ttl(traffic: &ClientTraffic<'_>) -> bool {
    let (short, Some(long)) = (traffic.lifetimes.short, traffic.lifetimes.long) else {
        return false;
    };
    let trace = traffic.selection.trace;
    let mut pauses = 0;
    let mut outlasted = 0;
    for (id, request) in traffic.selection.requests() {
        let lost_split =
            request.lost_split || trace.parent(request).is_some_and(|it| it.lost_split);
        if lost_split && request.gap.is_some_and(|gap| short < gap && gap <= long) {
            let surprise = trace.calibration.correction(id).map(|it| it.reason);
            pauses += 1;
            outlasted += u32::from(matches!(
                surprise,
                Some(Surprise::WarmedOutside | Surprise::Outlived { .. })
            ));
        }
    }
    outlasted > 0 && f64::from(outlasted) >= TELLING_SHARE * f64::from(pauses)
}

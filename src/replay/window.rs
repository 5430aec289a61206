//! The context windows against which a strategy's rewriting rules are measured.

use super::{Replay, Target};
use crate::error::Result;
use crate::provider::scaled;
use crate::trace::Route;
use crate::units::Tokens;

const USUAL_WINDOW: Tokens = Tokens(200_000);
const LONG_WINDOW: Tokens = Tokens(1_000_000);

/// The context window for each route, in the tokens of its recorded model.
pub(super) fn windows(replay: &Replay<'_>) -> Result<Vec<Tokens>> {
    let mut largest = vec![Tokens::ZERO; replay.trace.routes.len()];
    for request in &replay.trace.requests {
        largest[request.route] = request.size.max(largest[request.route]);
    }
    let window = |((target, route), largest): ((Target<'_>, &Route), Tokens)| {
        let listed = target
            .price
            .and_then(|price| price.window)
            .unwrap_or(USUAL_WINDOW);
        // A prompt past the listed window shows that the long one was switched on.
        let is_extended = largest > listed && *target.model == *route.model;
        scaled(
            if is_extended {
                largest.max(LONG_WINDOW)
            } else {
                listed
            },
            target.scale.map(f64::recip),
        )
    };
    Ok(replay
        .targets()?
        .into_iter()
        .zip(&replay.trace.routes)
        .zip(largest)
        .map(window)
        .collect())
}

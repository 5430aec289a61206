//! Which sessions are the sample, and how many each stands for.
//!
//! Most come from a few stretches of the row, so that they share the cache as they did. But a few
//! large sessions can be most of a bill, and stretches would miss them. So those are drawn one by
//! one, by a chance that follows their size.

use serde::{Deserialize, Serialize};

use super::row::{Row, Session, Stretch, Volume};
use crate::trace::{Seat, Trace};

const STRETCHES: u64 = 8;
/// A few long sessions say little of the others, so a sample grows until it has so many.
const SESSIONS: f64 = 2_000.0;
/// It stops at so many calls, unless shards are larger, since it has to fit in memory too.
const MOST_CALLS: u64 = 200_000;
/// A session is large if its size gives it so many times the chance of lying in a stretch.
const LARGE: f64 = 4.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sample {
    stretches: Vec<Stretch>,
    all: Volume,
    /// The share of the calls that the stretches are meant to hold.
    share: f64,
    /// A large session's chance is so many times its share of all tokens.
    draws: f64,
}

impl Sample {
    pub fn of(row: &Row, all: Volume, shard_calls: u64) -> Sample {
        let sessions = row
            .posts()
            .map(|(post, calls)| calls as f64 / post.volume.calls.max(1) as f64);
        let for_enough_sessions = all.calls as f64 * SESSIONS / sessions.sum::<f64>().max(1.0);
        let calls =
            (for_enough_sessions as u64).clamp(shard_calls / 4, shard_calls.max(MOST_CALLS));
        let share = calls as f64 / all.calls as f64;
        if share >= 1.0 || row.len() == 0 {
            return Sample {
                stretches: vec![row.stretch(0..row.len(), 0..0)],
                all,
                share: 1.0,
                draws: 0.0,
            };
        }

        let each = calls / STRETCHES;
        let stretch = |number: u64| {
            // Even steps could land on one hour of every day. Multiples of the golden ratio never do.
            let offset = (0.5 + number as f64 * 0.618_034).fract() * (1.0 - share);
            let [from, until] = [offset, offset + share]
                .map(|it| row.post_at((number as f64 + it) / STRETCHES as f64));
            let from = from.min(row.len() - 1);
            row.stretch(from..until.max(from + 1), each / 8..each * 2)
        };
        let mut sample = Sample {
            stretches: (0..STRETCHES).map(stretch).collect(),
            all,
            share,
            draws: SESSIONS,
        };
        while sample.drawn_calls(row) > calls.max(shard_calls) as f64 / 2.0 {
            sample.draws /= 2.0;
        }
        sample
    }

    /// About how many calls the drawn sessions have.
    fn drawn_calls(&self, row: &Row) -> f64 {
        let drawn = |(post, calls)| Some(calls as f64 / stands_for(self.odds(post)?));
        row.posts().filter_map(drawn).sum()
    }

    /// For a large session, the power of 2 of which one in so many is drawn.
    fn odds(&self, session: &Session) -> Option<u8> {
        let chance = session.volume.tokens.share_of(self.all.tokens)? * self.draws;
        let power = (-chance.log2()).ceil().clamp(0.0, 63.0) as u8;
        (power == 0 || stands_for(power) * self.share * LARGE <= 1.0).then_some(power)
    }

    pub fn seat(&self, session: &Session) -> Option<Seat> {
        let seats = self
            .stretches
            .iter()
            .filter_map(|it| it.seat(session.place));
        let in_stretch = seats.min_by_key(|&seat| seat != Seat::Own);
        match self.odds(session) {
            Some(power) if session.place.id.leading_zeros() >= power.into() => {
                Some(Seat::Drawn(power))
            }
            Some(_) => in_stretch.map(|_| Seat::Guest),
            None => in_stretch,
        }
    }

    /// Notes in the sample's trace how many requests each stands for.
    pub fn weigh(&self, trace: &mut Trace) {
        if self.share >= 1.0 {
            return;
        }
        let drawn = |seat| match seat {
            Seat::Drawn(power) => Some(stands_for(power)),
            _ => None,
        };
        let seats = || trace.requests.iter().map(|request| request.seat);
        let rest = self.all.calls as f64 - seats().filter_map(drawn).sum::<f64>();
        let in_stretches = seats().filter(|&seat| seat == Seat::Own).count();
        // Where drawn sessions stand for nearly all calls, the rest is mostly the luck of the draw.
        let usual = (rest / in_stretches.max(1) as f64).max(1.0_f64.max(0.25 / self.share));
        let weights = seats().map(|seat| drawn(seat).unwrap_or(usual)).collect();
        trace.surroundings.get_or_insert_default().weights = weights;
    }
}

fn stands_for(power: u8) -> f64 {
    (1_u64 << power) as f64
}

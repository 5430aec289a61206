//! Where traffic is cut.
//!
//! A shard is a stretch of the [row](super::row) of sessions. So no history is cut, and what a shard
//! lacks is only the warmth that other sessions give to shared prefixes. For that it takes in the
//! sessions on either side as guests: they are replayed, but count in their own shard.

use serde::{Deserialize, Serialize};

use super::row::{Row, Session, Stretch, Volume};
use super::sample::Sample;
use crate::trace::{Seat, Trace};
use crate::warning::{Warning, WarningKind};

/// Guests alone will do until this share of the calls is in sessions that they do not cover.
const FEW_STRANDED: f64 = 0.01;
/// Past this share, what a change saves by making prompts equal is clearly too low.
const MANY_STRANDED: f64 = 0.05;

/// How some traffic is cut into shards, and which of it is the sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cut {
    shards: Vec<Stretch>,
    sample: Sample,
    stranded_share: f64,
}

impl Cut {
    /// Cuts `all` into shards of about `shard_calls`, given the sessions that are
    /// [posts](Session::is_post), in any order.
    pub fn new(all: Volume, shard_calls: u64, posts: impl IntoIterator<Item = Session>) -> Cut {
        let size = shard_calls.max(1);
        let row = Row::of(posts, size);
        let count = all.calls.div_ceil(size).max(1);
        let shares = (1..count).map(|shard| row.post_at(shard as f64 / count as f64));
        let mut starts = vec![0];
        starts.extend(shares.filter(|&post| post < row.len()));
        starts.dedup();
        let ends = starts[1..].iter().copied().chain([row.len()]);
        let stretch = |(&from, until)| row.stretch(from..until, size / 32..size / 2);
        let shards: Vec<Stretch> = starts.iter().zip(ends).map(stretch).collect();
        let stranded: u64 = shards.iter().map(|shard| shard.stranded).sum();
        Cut {
            shards,
            sample: Sample::of(&row, all, size),
            stranded_share: stranded as f64 / all.calls.max(1) as f64,
        }
    }

    /// The number of shards.
    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// Whether the shards have to tell one another their [runs](super::warmth::Run).
    pub fn needs_warmth(&self) -> bool {
        self.stranded_share > FEW_STRANDED
    }

    /// Whether shards can tell what it saves to make prompts equal. Runs know only of those that are.
    pub fn suits_new_layouts(&self) -> bool {
        self.stranded_share <= MANY_STRANDED
    }

    /// The shards that need a session, by their numbers from 0. It is the own of exactly one.
    pub fn seats(&self, session: &Session) -> impl Iterator<Item = (usize, Seat)> + use<'_> {
        let place = session.place;
        let own = self.shards.partition_point(|it| it.begins_by(place)) - 1;
        let seat = move |shard: usize| Some((shard, self.shards[shard].seat(place)?));
        let earlier = (0..own).rev().map_while(seat);
        earlier.chain((own..self.shards.len()).map_while(seat))
    }

    /// What a session is to the sample, if that needs it.
    pub fn in_sample(&self, session: &Session) -> Option<Seat> {
        self.sample.seat(session)
    }

    /// Notes in the trace of the sample how many requests each stands for.
    pub fn weigh_sample(&self, trace: &mut Trace) {
        self.sample.weigh(trace);
    }

    /// Says that the figures come from shards, and what that does to them.
    pub(crate) fn warning(&self) -> Option<Warning> {
        let shards = self.shards();
        let message = format!(
            "the traffic was replayed in {shards} shards. Billed figures are exact; simulated ones can differ \
             a little from those of one replay, which a --shard-calls above the number of requests gives"
        );
        (shards > 1).then(|| Warning::new(WarningKind::Sharded, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shard::row::Place;
    use crate::units::{Duration, Time, Tokens};

    /// Sessions of ten calls in a minute, one every so many seconds.
    fn sessions(count: u64, seconds_apart: u64) -> Vec<Session> {
        let session = |number: u64| {
            let start = Time::default() + Duration::from_secs(number * seconds_apart);
            Session {
                place: Place {
                    workspace: 0,
                    start,
                    id: Session::hash(&number.to_le_bytes()),
                },
                end: start + Duration::from_mins(1),
                volume: Volume {
                    calls: 10,
                    tokens: Tokens(10_000),
                },
            }
        };
        (0..count).map(session).collect()
    }

    fn cut(sessions: &[Session], shard_calls: u64) -> Cut {
        let volumes = sessions.iter().map(|it| it.volume);
        let all = volumes.fold(Volume::default(), Volume::and);
        let posts = sessions.iter().filter(|it| it.is_post(shard_calls));
        Cut::new(all, shard_calls, posts.copied())
    }

    #[test]
    fn each_session_counts_in_one_shard_and_shards_are_about_even() {
        let sessions = sessions(100_000, 20);
        let cut = cut(&sessions, 100_000);
        let mut own = vec![0_u32; cut.shards()];
        for session in &sessions {
            let seats = Vec::from_iter(cut.seats(session).filter(|&(_, seat)| seat == Seat::Own));
            assert_eq!(seats.len(), 1);
            own[seats[0].0] += 10;
        }
        // 512 posts give a shard's size to within 1/√512, or 4.4%. This allows four times that.
        assert_eq!(own.len(), 10);
        assert!(
            own.iter().all(|calls| calls.abs_diff(100_000) < 18_000),
            "{own:?}"
        );
    }

    #[test]
    fn a_shard_is_warmed_by_the_hour_before_it() {
        // An hour holds 1,800 sessions, which is more than the least overlap and less than the most.
        let sessions = sessions(30_000, 2);
        let cut = cut(&sessions, 100_000);
        let has = |session: &Session, seat| cut.seats(session).any(|it| it == (1, seat));
        let first = sessions.iter().position(|it| has(it, Seat::Own)).unwrap();
        let hour = &sessions[first - 1_800..first];
        assert!(hour.iter().all(|it| has(it, Seat::Guest)));
        assert!(!has(&sessions[first - 2_500], Seat::Guest));
        assert!(!cut.needs_warmth());
    }

    #[test]
    fn guests_will_not_do_for_a_burst_or_for_sessions_that_people_return_to() {
        let burst = cut(&sessions(30_000, 0), 100_000);
        assert_eq!(burst.shards(), 3);
        assert!(burst.needs_warmth());

        let mut sessions = sessions(30_000, 2);
        for session in sessions.iter_mut().step_by(10) {
            session.end = session.end + Duration::from_mins(24 * 60);
        }
        assert!(cut(&sessions, 100_000).needs_warmth());
    }

    #[test]
    fn the_sample_is_a_quarter_of_a_shard_or_else_has_enough_sessions() {
        let sampled = |sessions: &[Session], shard_calls| {
            let cut = cut(sessions, shard_calls);
            let seats = sessions.iter().filter_map(|it| cut.in_sample(it));
            seats.filter(|&seat| seat != Seat::Guest).count()
        };
        let many = sessions(200_000, 20);
        assert!(sampled(&many, 400_000).abs_diff(10_000) < 3_000);
        assert!(sampled(&many, 20_000).abs_diff(2_000) < 400);
        assert_eq!(sampled(&many[..1_500], 1_000), 1_500);
    }

    #[test]
    fn a_large_session_is_drawn_by_its_share_of_the_tokens() {
        // Beside 2,000 million tokens in small sessions, one has 10 million, and 1,000 have 500,000.
        let mut sessions = sessions(200_000, 20);
        sessions[7].volume.tokens = Tokens(10_000_000);
        for session in sessions.iter_mut().step_by(200) {
            session.volume.tokens = Tokens(500_000);
        }
        let cut = cut(&sessions, 100_000);
        assert_eq!(cut.in_sample(&sessions[7]), Some(Seat::Drawn(0)));
        // 2,000 draws give each of the 1,000 a chance of 0.4, which is rounded down to a quarter.
        let seats = sessions.iter().step_by(200).map(|it| cut.in_sample(it));
        let drawn = seats.clone().filter(|&it| it == Some(Seat::Drawn(2)));
        assert!(drawn.count().abs_diff(250) < 50);
        assert!(seats.flatten().all(|seat| seat != Seat::Own));
    }
}

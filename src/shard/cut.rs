//! Where traffic is cut.
//!
//! Sessions stand in a row, by workspace and then by start, and a shard is a stretch of that row. So
//! no history is cut, and what a shard lacks is only the warmth that other sessions give to shared
//! prefixes. For that it takes in the sessions on either side as guests: they are replayed, but
//! count in their own shard.
//!
//! The row is never sorted whole. About one call in every `step` makes its session a *post*, and
//! the posts stand for the row. So a cluster needs to collect only those, and cuts where one
//! machine would.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::units::{Duration, Time};
use crate::warning::{Warning, WarningKind};

/// Guests reach so far, as the entries of the usual long TTL do.
const OVERLAP: Duration = Duration::from_mins(60);
const POSTS_IN_A_SHARD: u64 = 512;
/// A sample is so many stretches, spread over the row.
const STRETCHES: u64 = 8;
/// A few long sessions say little of the others, so a sample grows until it has so many.
const SAMPLED_SESSIONS: f64 = 2_000.0;
/// It stops at so many calls, unless shards are larger, since it has to fit in memory too.
const SAMPLED_CALLS: u64 = 200_000;

/// A session, as far as cutting traffic needs to know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    pub(super) place: Place,
    pub(super) calls: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    pub workspace: u64,
    pub start: Time,
    pub id: u64,
}

impl Session {
    /// `workspace` and `id` are hashes of the names, and `start` is that of its first call.
    pub fn new(workspace: u64, id: u64, start: Time, calls: u64) -> Session {
        Session {
            place: Place {
                workspace,
                start,
                id,
            },
            calls,
        }
    }

    pub(crate) fn hash(name: &[u8]) -> u64 {
        xxh3_64(name)
    }

    /// Whether [`Cut::new`] needs it, for shards of so many calls.
    pub fn is_post(&self, shard_calls: u64) -> bool {
        self.place.id % step(shard_calls) < self.calls
    }
}

fn step(shard_calls: u64) -> u64 {
    (shard_calls / POSTS_IN_A_SHARD).max(1)
}

/// What a session is to a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It counts here.
    Own,
    /// It only warms the cache.
    Guest,
}

/// A stretch of the row. An open end reaches to the end of the row.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stretch {
    own: [Option<Place>; 2],
    with_guests: [Option<Place>; 2],
    /// How far back the guests go, if they had to stop short of [`OVERLAP`].
    short_overlap: Option<Duration>,
}

impl Stretch {
    fn role(&self, place: Place) -> Option<Role> {
        let holds = |[from, until]: [Option<Place>; 2]| {
            from <= Some(place) && until.is_none_or(|until| place < until)
        };
        if holds(self.own) {
            return Some(Role::Own);
        }
        holds(self.with_guests).then_some(Role::Guest)
    }
}

/// How some traffic is cut into shards, and which of it is the sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cut {
    shards: Vec<Stretch>,
    sample: Vec<Stretch>,
}

impl Cut {
    /// Cuts `calls` in all into shards of about `shard_calls`, given the sessions that are
    /// [posts](Session::is_post), in any order.
    pub fn new(calls: u64, shard_calls: u64, posts: impl IntoIterator<Item = Session>) -> Cut {
        let size = shard_calls.max(1);
        let row = Row::of(posts, step(size));
        let count = calls.div_ceil(size).max(1);
        let shares = (1..count).map(|shard| row.post_at(shard as f64 / count as f64));
        let mut starts = Vec::from_iter(
            [0].into_iter()
                .chain(shares.filter(|&it| it < row.posts.len())),
        );
        starts.dedup();
        let ends = starts[1..].iter().copied().chain([row.posts.len()]);
        let shards = starts
            .iter()
            .zip(ends)
            .map(|(&from, until)| row.stretch(from..until, size / 32..size / 2));

        let for_enough_sessions = (calls as f64 * SAMPLED_SESSIONS / row.sessions.max(1.0)) as u64;
        let sampled = for_enough_sessions.clamp(size / 4, size.max(SAMPLED_CALLS));
        Cut {
            shards: shards.collect(),
            sample: row.sample(sampled as f64 / calls as f64, sampled / STRETCHES),
        }
    }

    /// The number of shards.
    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// The shards that need a session, by their numbers from 0. It is the own of exactly one.
    pub fn seats(&self, session: Session) -> impl Iterator<Item = (usize, Role)> {
        let place = session.place;
        let own = self
            .shards
            .partition_point(|shard| shard.own[0] <= Some(place))
            - 1;
        let seat = move |shard: usize| Some((shard, self.shards[shard].role(place)?));
        let earlier = (0..own).rev().map_while(seat);
        earlier.chain((own..self.shards.len()).map_while(seat))
    }

    /// What a session is to the sample, if that needs it.
    pub fn in_sample(&self, session: Session) -> Option<Role> {
        let roles = self
            .sample
            .iter()
            .filter_map(|stretch| stretch.role(session.place));
        roles.min_by_key(|&role| role != Role::Own)
    }

    /// Says that the figures come from shards, and what that does to them.
    pub(crate) fn warning(&self) -> Option<Warning> {
        let shards = self.shards();
        let mut message = format!(
            "the traffic was replayed in {shards} shards of whole sessions. Billed figures are exact; simulated ones \
             can differ a little from those of one replay, which a --shard-calls above the number of requests gives"
        );
        if let Some(overlap) = self.shards.iter().filter_map(|it| it.short_overlap).min() {
            message += &format!(
                ". It is so dense that a shard is warmed by as little as {overlap} of the sessions before it, so \
                 what a long TTL saves on prompts that sessions share only now and then may be too low"
            );
        }
        (shards > 1).then(|| Warning::new(WarningKind::Sharded, message))
    }
}

/// The posts in order.
struct Row {
    posts: Vec<Place>,
    /// About how many calls come before each post, and at last how many there are.
    before: Vec<u64>,
    /// About how many sessions there are.
    sessions: f64,
}

impl Row {
    fn of(posts: impl IntoIterator<Item = Session>, step: u64) -> Row {
        let mut posts = Vec::from_iter(posts);
        posts.sort_unstable_by_key(|post| (post.place, post.calls));
        // A short session is a post by the chance calls/step, so each such post stands for a step.
        let weight = |post: &Session| post.calls.max(step);
        let after = posts.iter().scan(0, |sum, post| {
            *sum += weight(post);
            Some(*sum)
        });
        Row {
            before: [0].into_iter().chain(after).collect(),
            sessions: posts
                .iter()
                .map(|post| weight(post) as f64 / post.calls.max(1) as f64)
                .sum(),
            posts: posts.iter().map(|post| post.place).collect(),
        }
    }

    /// The first post that has this share of all calls before it.
    fn post_at(&self, share: f64) -> usize {
        let calls = self.before[self.posts.len()] as f64 * share;
        self.before
            .partition_point(|&before| (before as f64) < calls)
            .min(self.posts.len())
    }

    /// The stretch of these posts. On each side its guests have the least of `guests` calls, and
    /// as many more as the overlap takes. Those after it only warm the ends of its last sessions,
    /// so they get a quarter of the room.
    fn stretch(&self, own: Range<usize>, guests: Range<u64>) -> Stretch {
        let calls = |from: usize, until: usize| self.before[until] - self.before[from];
        // A session that began more than the overlap earlier, or in another workspace, is far enough.
        let within_overlap = |earlier: usize, later: usize| {
            let (earlier, later) = (self.posts[earlier], self.posts[later]);
            Some(later.start - earlier.start)
                .filter(|&it| it < OVERLAP && earlier.workspace == later.workspace)
        };
        let overlap_from = |post: usize| within_overlap(post, own.start);
        let mut from = own.start;
        while from > 0
            && calls(from - 1, own.start) <= guests.end
            && (calls(from, own.start) < guests.start || overlap_from(from).is_some())
        {
            from -= 1;
        }
        let mut until = own.end;
        while until < self.posts.len()
            && calls(own.end, until + 1) <= guests.end / 4
            && (calls(own.end, until) < guests.start || within_overlap(own.end, until).is_some())
        {
            until += 1;
        }
        let bounds = |from: usize, until: usize| {
            [
                (from > 0).then(|| self.posts[from]),
                self.posts.get(until).copied(),
            ]
        };
        Stretch {
            own: bounds(own.start, own.end),
            with_guests: bounds(from, until),
            short_overlap: (from > 0 && overlap_from(from - 1).is_some())
                .then(|| overlap_from(from))
                .flatten(),
        }
    }

    /// Stretches that together hold this `share` of the calls, about `each` in one.
    fn sample(&self, share: f64, each: u64) -> Vec<Stretch> {
        if share >= 1.0 || self.posts.is_empty() {
            return vec![self.stretch(0..self.posts.len(), 0..0)];
        }
        let stretch = |number: u64| {
            // Even steps could land on one hour of every day. Multiples of the golden ratio never do.
            let offset = (0.5 + number as f64 * 0.618_034).fract() * (1.0 - share);
            let [from, until] = [offset, offset + share]
                .map(|it| self.post_at((number as f64 + it) / STRETCHES as f64));
            let from = from.min(self.posts.len() - 1);
            self.stretch(from..until.max(from + 1), each / 8..each * 2)
        };
        (0..STRETCHES).map(stretch).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sessions of ten calls, one every so many seconds.
    fn sessions(count: u64, seconds_apart: u64) -> Vec<Session> {
        let session = |number: u64| {
            let start = Time::default() + Duration::from_secs(number * seconds_apart);
            Session::new(0, Session::hash(&number.to_le_bytes()), start, 10)
        };
        (0..count).map(session).collect()
    }

    fn cut(sessions: &[Session], shard_calls: u64) -> Cut {
        let posts = sessions
            .iter()
            .copied()
            .filter(|it| it.is_post(shard_calls));
        Cut::new(sessions.iter().map(|it| it.calls).sum(), shard_calls, posts)
    }

    #[test]
    fn each_session_counts_in_one_shard_and_shards_are_about_even() {
        let sessions = sessions(100_000, 20);
        let cut = cut(&sessions, 100_000);
        let mut own = vec![0_u32; cut.shards()];
        for &session in &sessions {
            let seats = Vec::from_iter(cut.seats(session).filter(|&(_, role)| role == Role::Own));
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
        let first = sessions
            .iter()
            .position(|&it| cut.seats(it).any(|seat| seat == (1, Role::Own)))
            .unwrap();
        let is_guest = |&session: &Session| cut.seats(session).any(|seat| seat == (1, Role::Guest));
        assert!(sessions[first - 1_800..first].iter().all(is_guest));
        assert!(!is_guest(&sessions[first - 2_500]));
        assert!(!cut.warning().unwrap().message.contains("dense"));
    }

    #[test]
    fn a_burst_is_cut_too_and_says_that_the_overlap_is_short() {
        let cut = cut(&sessions(30_000, 0), 100_000);
        assert_eq!(cut.shards(), 3);
        assert!(cut.warning().unwrap().message.contains("as little as 0s"));
    }

    #[test]
    fn the_sample_is_a_quarter_of_a_shard_or_else_has_enough_sessions() {
        let sampled = |sessions: &[Session], shard_calls| {
            let cut = cut(sessions, shard_calls);
            sessions
                .iter()
                .filter(|&&it| cut.in_sample(it) == Some(Role::Own))
                .count()
        };
        let many = sessions(200_000, 20);
        assert!(sampled(&many, 400_000).abs_diff(10_000) < 3_000);
        assert!(sampled(&many, 20_000).abs_diff(2_000) < 400);
        assert_eq!(sampled(&many[..1_500], 1_000), 1_500);
    }
}

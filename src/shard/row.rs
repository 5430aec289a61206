//! Sessions stand in a row, by workspace and then by start, and a shard is a stretch of that row.
//!
//! The row is never sorted whole. About one call in every `step` makes its session a *post*, and
//! the posts stand for the row. So a cluster needs to collect only those, and cuts where one
//! machine would.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::trace::Seat;
use crate::units::{Duration, Time, Tokens};

/// Guests reach so far, as the entries of the usual long TTL do.
const OVERLAP: Duration = Duration::from_mins(60);
const POSTS_IN_A_SHARD: u64 = 512;

/// A session, as far as cutting traffic needs to know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    /// Where it stands in the row.
    pub place: Place,
    /// When its last call starts.
    pub end: Time,
    /// How much it sends.
    pub volume: Volume,
}

/// What the row is in order of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// A hash of the name.
    pub workspace: u64,
    /// That of the first call.
    pub start: Time,
    /// A hash of the session's name.
    pub id: u64,
}

/// How much some traffic sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    /// How many calls.
    pub calls: u64,
    /// The sum of their prompts.
    pub tokens: Tokens,
}

impl Volume {
    pub(super) fn and(self, more: Volume) -> Volume {
        Volume {
            calls: self.calls + more.calls,
            tokens: self.tokens + more.tokens,
        }
    }
}

impl Session {
    /// The hash by which a [`Place`] knows a name.
    pub fn hash(name: &[u8]) -> u64 {
        xxh3_64(name)
    }

    /// Whether a [`Cut`](super::Cut) into shards of so many calls needs it.
    pub fn is_post(&self, shard_calls: u64) -> bool {
        self.place.id % step(shard_calls) < self.volume.calls
    }
}

fn step(shard_calls: u64) -> u64 {
    (shard_calls / POSTS_IN_A_SHARD).max(1)
}

/// A stretch of the row. An open end reaches to the end of the row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stretch {
    own: [Option<Place>; 2],
    with_guests: [Option<Place>; 2],
    /// About how many of its calls have others just before them that are no guests: because their
    /// session outlasts the guests, or because the guests had to stop short of [`OVERLAP`].
    pub stranded: u64,
}

impl Stretch {
    pub fn begins_by(&self, place: Place) -> bool {
        self.own[0] <= Some(place)
    }

    pub fn seat(&self, place: Place) -> Option<Seat> {
        let holds = |[from, until]: [Option<Place>; 2]| {
            from <= Some(place) && until.is_none_or(|until| place < until)
        };
        if holds(self.own) {
            return Some(Seat::Own);
        }
        holds(self.with_guests).then_some(Seat::Guest)
    }
}

/// The posts in order.
pub(super) struct Row {
    posts: Vec<Session>,
    /// About how many calls come before each post, and at last how many there are.
    before: Vec<u64>,
}

impl Row {
    pub fn of(posts: impl IntoIterator<Item = Session>, shard_calls: u64) -> Row {
        let mut posts = Vec::from_iter(posts);
        posts.sort_unstable_by_key(|post| (post.place, post.volume.calls));
        // A short session is a post by the chance calls/step, so each such post stands for a step.
        let after = posts.iter().scan(0, |sum, post| {
            *sum += post.volume.calls.max(step(shard_calls));
            Some(*sum)
        });
        Row {
            before: [0].into_iter().chain(after).collect(),
            posts,
        }
    }

    pub fn len(&self) -> usize {
        self.posts.len()
    }

    /// Each post, with the calls that it stands for.
    pub fn posts(&self) -> impl Iterator<Item = (&Session, u64)> {
        let calls = self.before.windows(2).map(|pair| pair[1] - pair[0]);
        self.posts.iter().zip(calls)
    }

    /// The first post that has this share of all calls before it.
    pub fn post_at(&self, share: f64) -> usize {
        let calls = self.before[self.len()] as f64 * share;
        self.before
            .partition_point(|&before| (before as f64) < calls)
            .min(self.len())
    }

    /// The stretch of these posts. On each side its guests have the least of `guests` calls, and
    /// as many more as the overlap takes. Those after it only warm the ends of its last sessions,
    /// so they get a quarter of the room.
    pub fn stretch(&self, own: Range<usize>, guests: Range<u64>) -> Stretch {
        let calls = |from: usize, until: usize| self.before[until] - self.before[from];
        let place = |post: usize| self.posts[post].place;
        // A session that began more than the overlap earlier, or in another workspace, is far enough.
        let are_near = |earlier: usize, later: usize| {
            let (earlier, later) = (place(earlier), place(later));
            later.start - earlier.start < OVERLAP && earlier.workspace == later.workspace
        };
        let mut from = own.start;
        while from > 0
            && calls(from - 1, own.start) <= guests.end
            && (calls(from, own.start) < guests.start || are_near(from, own.start))
        {
            from -= 1;
        }
        let mut until = own.end;
        while until < self.len()
            && calls(own.end, until + 1) <= guests.end / 4
            && (calls(own.end, until) < guests.start || are_near(own.end, until))
        {
            until += 1;
        }

        let next = self.posts.get(until).map(|post| post.place);
        let is_stranded = |&post: &usize| {
            let Session { place, end, .. } = self.posts[post];
            let outlasts = next.is_some_and(|it| it.workspace == place.workspace && end > it.start);
            outlasts || (from > 0 && are_near(from - 1, post))
        };
        let stranded = own.clone().filter(is_stranded);
        let bounds = |from: usize, until: usize| {
            let until = self.posts.get(until).map(|post| post.place);
            [(from > 0).then(|| place(from)), until]
        };
        Stretch {
            own: bounds(own.start, own.end),
            with_guests: bounds(from, until),
            stranded: stranded.map(|post| calls(post, post + 1)).sum(),
        }
    }
}
